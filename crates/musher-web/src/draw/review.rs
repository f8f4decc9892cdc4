//! The work in sub-agents' worktrees, to merge, drop or send back.

use maud::{Markup, PreEscaped, html};
use musher_protocol::{FileDiff, Status};
use musher_view::{Agent, View, parse_diff};

use super::{Scene, about, badge, diff, dot, filter, nothing, rows::rows, verbatim};
use crate::{
    place::{Place, Screen},
    prose::to_html,
};

/// Bytes of a diff that are shown.
const MAX_DIFF_BYTES: usize = 1 << 20;

/// A child's unmerged work, or why it cannot be read.
pub(crate) struct Diff {
    files: Result<Vec<FileDiff>, String>,
    is_cut: bool,
}

impl Diff {
    pub(crate) fn new(text: Result<String, String>) -> Self {
        let is_cut = text.as_ref().is_ok_and(|text| text.len() > MAX_DIFF_BYTES);
        let files = text.map(|text| parse_diff(&text[..text.floor_char_boundary(MAX_DIFF_BYTES)]));
        Self { files, is_cut }
    }
}

/// The sub-agents that have ended with work that is not merged, in the order of their ends, so that
/// a new one does not take the place of the one being read.
pub(super) fn unmerged(view: &View) -> impl Iterator<Item = &Agent> {
    let ended_at = |agent: &Agent| agent.phases.last().map_or(0.0, |(at, _)| *at);
    let mut all =
        Vec::from_iter(view.agents().iter().filter(|it| it.worktree.is_some() && !it.is_live()));
    all.sort_by(|a, b| ended_at(a).total_cmp(&ended_at(b)));
    all.into_iter()
}

/// The agent whose work a tab shows: the one that was chosen, or else the first.
pub(crate) fn reviewed<'a>(view: &'a View, place: &Place) -> Option<&'a Agent> {
    let chosen = place.agent().and_then(|id| view.find(id)).filter(|it| it.worktree.is_some());
    chosen.or_else(|| unmerged(view).next()).filter(|_| place.screen == Screen::Review)
}

pub(super) fn none() -> Markup {
    nothing("Nothing to review", "A sub-agent that has a worktree appears here when it ends.")
}

pub(super) fn screen(scene: &Scene, place: &Place, diff: Option<&Diff>) -> Markup {
    let Some(agent) = reviewed(scene.view, place) else { return none() };
    html! { div.review.panes.chosen[place.agent() == Some(agent.id)] {
        (scene.part(format_args!("unmerged"), list(scene, Some(agent))))
        (scene.part(format_args!("work"), work(scene, agent, diff)))
    } }
}

pub(super) fn list(scene: &Scene, chosen: Option<&Agent>) -> Markup {
    let words = |it: &Agent| format!("{} {} {} {}", it.id, it.name, it.goal, verdict(it).1);
    let is_shown = |it: &&Agent| scene.place.is_none_or(|place| place.admits(|| words(it)));
    let row = |agent: &&Agent| {
        let current = chosen.is_some_and(|it| it.id == agent.id).then_some("true");
        let (look, verdict) = verdict(agent);
        let row = html! { a.row.work href=(scene.link(Screen::Review, Some(agent.id))) aria-current=[current] {
            (dot(agent.status))
            span.lines {
                span.cut title=(agent.goal) { (agent.goal) }
                small.cut { b { (agent.title()) } " · " (agent.diffstat().unwrap_or_default()) }
            }
            span.badge.(look) { (verdict) }
        } };
        scene.part(format_args!("unmerged-{}", agent.id), row)
    };
    let shown = Vec::from_iter(unmerged(scene.view).filter(is_shown));
    html! { section.list aria-label="Unmerged work" {
        @if scene.place.is_some() { div.narrowing { (filter("Filter")) } }
        (rows(&format!("unmerged-{}", scene.summary.id), scene.place, &shown, row))
    } }
}

/// The status whose colour it has, and its words.
fn verdict(agent: &Agent) -> (Status, &'static str) {
    match &agent.verify {
        Some(run) if run.passed => (Status::Completed, "verify passed"),
        Some(_) => (Status::Failed, "verify failed"),
        None => (Status::Queued, "not verified"),
    }
}

pub(super) fn work(scene: &Scene, agent: &Agent, diff: Option<&Diff>) -> Markup {
    let (session, id) = (scene.summary.id, agent.id);
    let command = agent.worktree.as_ref().map(|it| format!("git diff {} {}", it.base, it.branch));
    let command = html! { code { (command.unwrap_or_default()) } };
    html! { section.detail id={ "review-" (id) } aria-label="Work to review" {
        header.about {
            a.back href=(scene.link(Screen::Review, None)) aria-label="Back to the list" { "‹" }
            div.lines {
                span.cut { b { (agent.title()) } " " (agent.goal) }
                small.cut { (agent.diffstat().unwrap_or_default()) " · " (id) }
            }
            a.button href=(scene.link(Screen::Agents, Some(id))) { "Transcript" }
            (badge(agent.status))
        }
        @if agent.is_live() { (nothing("It is at work", "Its diff appears here when it ends.")) }
        @else { div.scroll.changes tabindex="0" {
            @if let Some(error) = &agent.error { p.note.error { (error) } }
            @if let Some(reply) = agent.transcript.last_reply() { div.prose { (PreEscaped(to_html(reply))) } }
            @if let Some(run) = &agent.verify { details.call open[!run.passed] {
                @let (look, verdict) = verdict(agent);
                summary { span.badge.(look) { (verdict) } span.cut { @if let Some(code) = run.exit_code { "exit code " (code) } } }
                (verbatim(&run.output))
            } }
            @match diff {
                Some(Diff { files: Ok(files), is_cut }) => {
                    (scene.parts.versioned(format!("{session}-diff-{id}"), agent.task.seq, || html! { div { (diff::files(files, true)) } }))
                    @if *is_cut { p.note.warning { "The diff is cut here. See all of it with " (command) } }
                },
                Some(Diff { files: Err(cause), .. }) => p.note.error { "The diff cannot be read: " (cause) },
                None if scene.place.is_some() => p.none { "Reading the diff…" },
                None => { (verbatim(agent.worktree.as_ref().map_or("", |it| &it.diffstat))) p.note { "See it with " (command) } },
            }
        } }
        @if scene.place.is_some() && !agent.is_live() { form.composer.buttons {
            (about(session, id))
            input type="hidden" name="task" value=(agent.task.seq);
            textarea id={ "comment-" (session) "-" (id) } name="text" rows="1" required data-key="m" aria-label="Comment" placeholder="What should it change?" {}
            button name="do" value="prompt" data-default { "Send back" }
            button.danger name="do" value="drop" formnovalidate data-confirm="Delete this work? That cannot be undone." { "Drop" }
            @if diff.is_some() { button.primary #merge name="do" value="merge" formnovalidate data-guard { "Merge" } }
        } }
    } }
}
