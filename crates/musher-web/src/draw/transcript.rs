//! One agent's conversation, and the form that talks to it.

use std::borrow::Cow;

use maud::{Markup, PreEscaped, html};
use musher_protocol::{AgentId, Source, Status, TodoStatus, text::shorten};
use musher_view::{Agent, Body, Call, Item, Mark, Tone, units};
use serde_json::Value;

use super::{Scene, about, badge, diff, dot, inbox, verbatim};
use crate::{place::Screen, prose::to_html};

/// Entries that a tab gets of a transcript's end, and at most once it has scrolled back.
const LATEST_ENTRIES: usize = 80;
const MAX_ENTRIES: usize = 800;
/// Sub-agents in a row that are listed one by one.
const MAX_LISTED_CHILDREN: usize = 8;
/// Bytes that a tab gets of one text. A file has it whole.
const MAX_TEXT_BYTES: usize = 128 << 10;
/// A longer diff starts folded.
const MAX_OPEN_DIFF_LINES: usize = 40;

pub(super) fn pane(scene: &Scene, agent: &Agent) -> Markup {
    let Scene { view, summary, place, .. } = *scene;
    let models = if agent.used_models.is_empty() {
        agent.model.clone()
    } else {
        agent.used_models.join(", ")
    };
    let is_below = |id| view.lineage(id).any(|it| it.id == agent.id);
    html! { section.detail id=(agent.id) aria-label="Transcript" {
        header.about {
            a.back href=(scene.link(Screen::Agents, None)) aria-label="Back to the agents" { "‹" }
            div.lines {
                span.cut { b { (agent.title()) } " " (agent.goal) }
                small.cut {
                    (models) " · " (units::usage(agent.spend.into()))
                    @if !agent.id.is_root() {
                        " · " (agent.id) ", child of "
                        a href=(scene.link(Screen::Agents, Some(agent.parent))) { (view.agent(agent.parent).title()) }
                    }
                }
            }
            @if agent.worktree.is_some() && !agent.is_live() { a.button href=(scene.link(Screen::Review, Some(agent.id))) { "Review" } }
            (badge(agent.status))
        }
        (scene.part(format_args!("entries-{}", agent.id), entries(scene, agent)))
        (checklist(agent))
        @if place.is_some() {
            @if let Some(request) = inbox::asked(view).find(|it| is_below(it.asker)) {
                div.asked { (inbox::card(scene.parts, summary, view, request)) }
            }
            (composer(scene, agent))
        }
    } }
}

/// Each item is one entry, but sub-agents in a row share one.
fn grouped(items: &[Item]) -> impl DoubleEndedIterator<Item = &[Item]> {
    items.chunk_by(|a, b| matches!((&a.body, &b.body), (Body::Child { .. }, Body::Child { .. })))
}

fn entries(scene: &Scene, agent: &Agent) -> Markup {
    let items = agent.transcript.items();
    let back_from = |end: usize| {
        end - grouped(&items[..end]).rev().take(LATEST_ENTRIES).map(<[_]>::len).sum::<usize>()
    };
    let (start, limit) = scene.place.map_or((0, usize::MAX), |place| {
        (
            place.from.filter(|&from| from < items.len()).unwrap_or_else(|| back_from(items.len())),
            MAX_ENTRIES,
        )
    });
    let (mut next, mut drawn) = (start, Vec::new());
    for group in grouped(&items[start..]).take(limit) {
        let id = format!("{}-{}-{next}", scene.summary.id, agent.id);
        drawn.push(match &group[0] {
            Item { body: Body::Child { .. }, .. } => scene.parts.part(id, children(scene, group)),
            Item { body, revision, .. } => scene.parts.versioned(
                id,
                *revision,
                || html! { div.entry { (entry(scene, agent.id, body)) } },
            ),
        });
        next += group.len();
    }
    html! { div.scroll.entries tabindex="0" data-start=(start) data-cut[next < items.len()] {
        @if start > 0 { button.more #earlier type="button" data-from=(back_from(start)) { "Show earlier" } }
        @for entry in drawn { (entry) }
        @if next < items.len() { button.more #later type="button" data-from=(back_from(next)) { "Show later" } }
    } }
}

fn bounded<'a>(scene: &Scene, text: &'a str) -> Cow<'a, str> {
    shorten(text, if scene.place.is_some() { MAX_TEXT_BYTES } else { usize::MAX })
}

fn entry(scene: &Scene, agent: AgentId, body: &Body) -> Markup {
    let prose = |text| PreEscaped(to_html(&bounded(scene, text)));
    let folded = |name: &str, subject: &str, text| {
        html! { details.call { summary { b { (name) } span.cut { (subject) } } (verbatim(&bounded(scene, text))) } }
    };
    html! { @match body {
        Body::Message { source: Source::Subagents, text, .. } => (folded("Results from sub-agents", "", text)),
        Body::Message { source: source @ (Source::Task | Source::Steer), text, attachments } => div.said {
            h3 { @if *source == Source::Steer { "Steer" } @else if agent.is_root() { "Prompt" } @else { "Brief" } }
            p.text { (bounded(scene, text.trim())) }
            @for name in attachments { small { "Attached: " (name) } }
        },
        Body::Message { text, .. } => (folded("From Musher", text.lines().next().unwrap_or_default(), text)),
        Body::Reply { reasoning, text } => {
            @if !reasoning.trim().is_empty() { details.reasoning.prose { summary { "Reasoning" } (prose(reasoning)) } }
            @if !text.trim().is_empty() { div.prose { (prose(text)) } }
        },
        Body::Call(it) => (call(scene, it)),
        Body::Command(run) => (folded("The user ran", &run.command, &run.output)),
        Body::MissedSteer(text) => p.note.warning { "A steer did not land: " (text) },
        Body::Note(tone, text) => p.note.warning[*tone == Tone::Warning].error[*tone == Tone::Error] { (text) },
        Body::Mark(mark) => p.note { @match mark {
            Mark::Unmerged(text) => (text),
            Mark::Forked => "It starts from its parent's history.",
            Mark::Halted => "The user interrupted this turn.",
            Mark::Suspended => "The session was suspended.",
            Mark::Undone => "The user undid what came after this.",
        } },
        Body::Child { .. } => {},
    } }
}

fn children(scene: &Scene, items: &[Item]) -> Markup {
    html! { div.entry.children {
        @for item in items.iter().take(MAX_LISTED_CHILDREN) { @if let Body::Child { id, name, goal, status, .. } = &item.body {
            a href=(scene.link(Screen::Agents, Some(*id))) {
                (dot(scene.view.find(*id).filter(|_| !status.has_ended()).map_or(*status, |it| it.status)))
                b { (name) } span.cut { (goal) }
            }
        } }
        @if items.len() > MAX_LISTED_CHILDREN { small { "and " (items.len() - MAX_LISTED_CHILDREN) " more in the tree" } }
    } }
}

fn call(scene: &Scene, call: &Call) -> Markup {
    let outcome = call.outcome.as_ref();
    let files = outcome.map_or(&[][..], |it| &it.files);
    let is_short = !files.is_empty() && diff::line_count(files) <= MAX_OPEN_DIFF_LINES;
    // The class makes it a new element once it has a diff, and the script leaves `open` alone.
    html! { details class=(if files.is_empty() { "call" } else { "edit call" }) open[is_short] {
        summary {
            b { (call.name) } span.cut { (call.subject) }
            @if outcome.is_none() { small { "no result yet" } }
            @if outcome.is_some_and(|it| it.has_failed) { (badge(Status::Failed)) }
        }
        // The summary names a single file.
        @if files.is_empty() { div.arguments { (verbatim(&bounded(scene, &readable(&call.arguments)))) } }
        @else { (diff::files(files, files.len() > 1)) }
        @match outcome.map(|it| &it.output) {
            // One line after a diff only says that the file was changed.
            Some(text) if !files.is_empty() && !text.contains('\n') => {},
            Some(text) if call.subagent_ids.is_empty() => (verbatim(&bounded(scene, text))),
            Some(results) => (verbatim(&bounded(scene, &readable(results)))),
            None => {},
        }
    } }
}

/// A JSON object as one field after another, with the line ends in its strings. Other text as it is.
fn readable(text: &str) -> String {
    let Ok(Value::Object(fields)) = serde_json::from_str(text) else { return text.into() };
    let line = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {text}\n"),
        _ => format!("{name}: {value:#}\n"),
    };
    if fields.is_empty() { text.into() } else { fields.iter().map(line).collect() }
}

fn checklist(agent: &Agent) -> Markup {
    let done = agent.todo.iter().filter(|it| it.status == TodoStatus::Completed).count();
    let next = agent.todo.iter().find(|it| it.status != TodoStatus::Completed);
    html! { @if !agent.todo.is_empty() { details.checklist {
        summary { b { (done) " of " (agent.todo.len()) " done" } span.cut { @if let Some(next) = next { (next.content) } } }
        @for item in &agent.todo { p {
            (dot(match item.status {
                TodoStatus::Pending => Status::Queued,
                TodoStatus::InProgress => Status::Running,
                TodoStatus::Completed => Status::Completed,
            }))
            (item.content)
        } }
    } } }
}

fn composer(scene: &Scene, agent: &Agent) -> Markup {
    let (session, id) = (scene.summary.id, agent.id);
    let is_suspended = scene.view.root().status == Status::Suspended;
    let hint = match (agent.is_live() && !is_suspended, id.is_root()) {
        (true, _) => format!("Steer {}", agent.title()),
        (false, true) => "The next prompt".into(),
        (false, false) => format!("A further task for {}", agent.title()),
    };
    html! {
        @for steer in &agent.queued_steers { form.queued id={ "steer-" (steer.steer_id) } {
            (about(session, id))
            input type="hidden" name="steer" value=(steer.steer_id);
            small { "Not heard yet" } span.cut { (steer.text) }
            @if !steer.is_from_ancestor && !is_suspended { button.plain name="do" value="withdraw" { "Take back" } }
        } }
        @if is_suspended && !id.is_root() { p.none { "Resume the session to talk to this agent." } }
        @else { form.composer.buttons {
            (about(session, id))
            textarea id={ "text-" (session) "-" (id) } name="text" rows="1" required data-key="m" aria-label=(hint) placeholder=(hint) {}
            @if agent.is_live() && !is_suspended {
                button.primary name="do" value="steer" title="It is heard before the next request" { "Steer" }
                button name="do" value="steer_now" title="Cancel the request under way, and send a running command to the background" { "Now" }
                @if !id.is_root() { button.danger name="do" value="stop" formnovalidate data-confirm="Stop this agent and its sub-agents?" { "Stop" } }
            } @else { button.primary name="do" value="prompt" { "Send" } }
        } }
    }
}
