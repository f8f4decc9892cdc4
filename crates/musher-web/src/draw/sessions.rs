//! All sessions: the navigation, their list, and the form that starts one.

use std::{collections::HashSet, path::Path};

use maud::{Markup, html};
use musher_protocol::{Mode, SessionSummary, Status};
use musher_view::{View, units};

use super::{dot, filter, folder, inbox::asked, nothing, rows::rows, spent, title};
use crate::{
    board::State,
    parts::Parts,
    place::{Place, Screen},
};

/// Sessions in the navigation, and folders that the form offers.
const MAX_AT_HAND: usize = 30;

pub(super) struct Listed<'a> {
    summary: &'a SessionSummary,
    view: Option<&'a View>,
    asked: usize,
    status: Status,
}

/// Those that wait for the person, the longest wait first; then those that work, and the rest,
/// newest first.
pub(super) fn by_need(state: &State) -> Vec<Listed<'_>> {
    let unfollowed = state.listed.iter().flatten().filter(|it| state.session(it.id).is_none());
    let followed = state.sessions().map(|it| (&it.summary, Some(&it.view)));
    let all = followed.chain(unfollowed.map(|summary| (summary, None))).map(|(summary, view)| {
        let asked = view.map_or(0, |view| asked(view).count());
        Listed {
            summary,
            view,
            asked,
            status: if asked > 0 { Status::Asking } else { summary.status },
        }
    });
    let mut all = Vec::from_iter(all);
    let asked_at =
        |it: &Listed| it.view.and_then(|view| asked(view).next()).map_or(0.0, |it| it.at);
    let rank = |it: &Listed| (it.status != Status::Asking, it.status != Status::Running);
    all.sort_by(|a, b| {
        let by_wait = asked_at(a).total_cmp(&asked_at(b));
        rank(a)
            .cmp(&rank(b))
            .then(by_wait)
            .then(b.summary.started_at.total_cmp(&a.summary.started_at))
    });
    all
}

pub(super) fn navigation(listed: &[Listed], place: &Place, waiting: usize) -> Markup {
    let entry = |screen: Screen, key: &str, name: &str, count: usize| {
        html! { a href=(screen.link(None, None)) data-key=(key) aria-current=[(place.screen == screen).then_some("page")] {
            (name) @if count > 0 { b.count.urgent { (count) } } kbd aria-hidden="true" { (key) }
        } }
    };
    html! { nav.side aria-label="Main" {
        div.brand { img src="icon.svg" alt=""; span { "Musher" } }
        div.screens {
            (entry(Screen::Sessions, "s", "Sessions", 0))
            (entry(Screen::Inbox, "i", "Inbox", waiting))
            (entry(Screen::New, "n", "New prompt", 0))
        }
        div.recent { @for it in listed.iter().take(MAX_AT_HAND) {
            @let id = it.summary.id;
            a id={ "recent-" (id) } href=(Screen::Agents.link(Some(id), None)) title=(title(it.summary))
                aria-current=[(place.session() == Some(id)).then_some("page")] {
                (dot(it.status)) span.cut { (title(it.summary)) }
            }
        } }
        div.foot {
            button.plain type="button" popovertarget="keys" data-key="?" { "Keys" }
            button.plain #theme type="button" data-key="t" { "Light or dark" }
        }
    } }
}

pub(super) fn screen(
    parts: &Parts,
    state: &State,
    listed: &[Listed],
    place: &Place,
    now_s: f64,
) -> Markup {
    let words = |it: &Listed| {
        let SessionSummary { id, title, cwd, .. } = it.summary;
        format!("{id} {title} {} {}", cwd.display(), it.status)
    };
    let shown = Vec::from_iter(listed.iter().filter(|it| place.admits(|| words(it))));
    let count = |status| listed.iter().filter(|it| it.status == status).count();
    let counts = [
        (Status::Asking, "waiting for you"),
        (Status::Running, "working"),
        (Status::Suspended, "suspended"),
    ];
    html! {
        header.top {
            div.heading {
                h1 { "Sessions" }
                p.facts {
                    span { (listed.len()) " in all" }
                    @for (status, what) in counts { @if count(status) > 0 { span { (count(status)) " " (what) } } }
                }
            }
            (filter("Filter sessions"))
        }
        @if let Some(cause) = &state.problem { (nothing("The sessions cannot be read", cause)) }
        @else if state.listed.is_none() { (nothing("Loading…", "")) }
        @else if listed.is_empty() { (nothing("No sessions yet", "Press n, or run `musher` in a terminal.")) }
        @else { (rows("sessions", Some(place), &shown, |it| parts.part(format!("{}-listed", it.summary.id), row(it, now_s)))) }
    }
}

fn row(Listed { summary, view, asked, status }: &Listed, now_s: f64) -> Markup {
    let view = view.filter(|_| summary.status == Status::Running);
    html! { a.row.session href=(Screen::Agents.link(Some(summary.id), None)) {
        (dot(*status))
        span.lines {
            b.cut { (title(summary)) }
            small.cut title=(summary.cwd.display()) {
                (folder(&summary.cwd)) " · " (view.map_or_else(|| units::status(*status), |it| it.root().doing()))
            }
        }
        span { @if *asked > 0 { span.badge.asking { (asked) " to answer" } } }
        small.wide { @if let Some(view) = view {
            (view.agents().iter().filter(|it| it.is_live()).count()) " of " (units::counted(view.agents().len() as u64, "agent"))
        } }
        small.wide.number { @if let Some(view) = view { (spent(&view.spend)) } }
        small.number { (units::age(now_s - summary.started_at)) }
    } }
}

pub(super) fn new_prompt(listed: &[Listed], cwd: &Path) -> Markup {
    let mut seen = HashSet::new();
    let folders = listed.iter().map(|it| &it.summary.cwd).filter(|cwd| seen.insert(*cwd));
    html! {
        header.top { div.heading {
            h1 { "New prompt" }
            p.facts { "It goes on if you close this page." }
        } }
        div.scroll { form.card.new #new {
            label { "Prompt" textarea #new-prompt name="text" rows="7" required data-key="m" data-first placeholder="What should be done?" {} }
            label { "Folder" input name="cwd" list="folders" value=(cwd.display()) required spellcheck="false"; }
            datalist #folders { @for cwd in folders.take(MAX_AT_HAND) { option value=(cwd.display()) {} } }
            div.pair {
                label { "Mode" select name="mode" {
                    option value="" { "As configured" }
                    @for mode in Mode::ALL { option value=(mode.name()) { (mode.name()) ": " (units::mode(mode)) } }
                } }
                label { "Model" input name="model" placeholder="As configured" spellcheck="false"; }
            }
            div.buttons { button.primary name="do" value="start" { "Start" } }
        } }
    }
}
