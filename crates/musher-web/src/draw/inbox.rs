//! Approvals and questions that wait for the person.

use maud::{Markup, html};
use musher_protocol::{Details, SessionSummary};
use musher_view::{Need, Request, View, units};

use super::{about, diff, folder, nothing, title, verbatim};
use crate::{
    board::{Followed, State},
    parts::Parts,
    place::Screen,
};

/// Requests that the inbox shows at once.
const MAX_CARDS: usize = 50;

pub(super) fn asked(view: &View) -> impl Iterator<Item = &Request> {
    view.requests.iter().filter(|request| request.is_for_person())
}

/// Oldest first, so that a new one moves no other.
pub(super) fn waiting(state: &State) -> Vec<(&Followed, &Request)> {
    let all = state.sessions().flat_map(|it| asked(&it.view).map(move |request| (it, request)));
    let mut all = Vec::from_iter(all);
    all.sort_by(|(_, a), (_, b)| a.at.total_cmp(&b.at));
    all
}

pub(super) fn screen(parts: &Parts, waiting: &[(&Followed, &Request)]) -> Markup {
    html! {
        header.top { div.heading {
            h1 { "Inbox" }
            p.facts { (units::counted(waiting.len() as u64, "request")) " from all sessions" }
        } }
        @if waiting.is_empty() { (nothing("Nothing waits for you", "Approvals and questions appear here.")) }
        @else { div.scroll { div.cards {
            @for (it, request) in waiting.iter().take(MAX_CARDS) { (card(parts, &it.summary, &it.view, request)) }
            @if waiting.len() > MAX_CARDS { p.none { (waiting.len() - MAX_CARDS) " more follow as you answer these." } }
        } } }
    }
}

/// What is approved is shown whole.
pub(super) fn card(
    parts: &Parts,
    summary: &SessionSummary,
    view: &View,
    request: &Request,
) -> Markup {
    let (id, asker) = (format!("{}-{}", summary.id, request.id), view.agent(request.asker));
    let draw = || {
        html! { form.card.request id=(id) tabindex="-1" {
            (about(summary.id, asker.id))
            input type="hidden" name="request" value=(request.id);
            div.from {
                span.badge.asking { @match &request.need {
                    Need::Approval { tool, .. } => (tool),
                    Need::Answer if request.is_from_server => "MCP server",
                    Need::Answer => "question",
                } }
                a.cut href=(Screen::Agents.link(Some(summary.id), Some(asker.id))) { b { (asker.title()) } " " (asker.goal) }
                small.cut title=(title(summary)) { (folder(&summary.cwd)) }
            }
            p.text { (request.text) }
            @match &request.need {
                Need::Answer => div.buttons {
                    textarea id={ "text-" (id) } name="text" rows="1" required data-key="m" aria-label="Your answer" placeholder="Your answer" {}
                    button.primary name="do" value="answer" { "Answer" }
                },
                Need::Approval { details, grants, .. } => {
                    @match details {
                        Some(Details::Diff { files }) => (diff::files(files, true)),
                        Some(other) => (verbatim(&other.to_string())),
                        None => {},
                    }
                    div.buttons {
                        button.primary name="choice" value="once" data-guard { "Allow once" }
                        @if !grants.is_empty() {
                            button name="choice" value="session" data-guard { "For this session" }
                            button name="choice" value="always" data-guard { "Always" }
                        }
                        textarea id={ "text-" (id) } name="text" rows="1" aria-label="Why you deny it" placeholder="Why not?" {}
                        button.danger name="choice" value="deny" data-default { "Deny" }
                    }
                    input type="hidden" name="do" value="approve";
                    @if !grants.is_empty() { small.text { "“For this session” and “Always” cover: " code { (grants.join(", ")) } } }
                },
            }
        } }
    };
    parts.versioned(id.clone(), 0, draw)
}
