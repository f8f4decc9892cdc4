//! One session's heading and tabs, around the screen that is chosen.

use maud::{Markup, html};
use musher_protocol::{AgentId, Status};
use musher_view::{Timeline, units};

use super::{
    Diff, Scene, about, badge, cost, inbox::asked, review, spent, title, transcript, tree,
};
use crate::place::{Place, Screen};

pub(super) fn screen(scene: &Scene, place: &Place, diff: Option<&Diff>) -> Markup {
    let (view, timeline) = (scene.view, Timeline::new(&scene.view.root().phases, scene.now_s));
    // On a phone there is room for the list or for what was chosen from it.
    let chosen = place.agent().and_then(|id| view.find(id));
    html! {
        (scene.part(format_args!("heading"), heading(scene, &timeline, "")))
        @match place.screen {
            Screen::Cost => (scene.part(format_args!("cost"), cost::screen(scene, &timeline))),
            Screen::Review => (review::screen(scene, place, diff)),
            _ => div.panes.chosen[chosen.is_some()] {
                @let agents = Vec::from_iter(view.tree().map(|(_, agent)| agent));
                (scene.part(format_args!("tree"), tree::pane(scene, &agents, &timeline)))
                (scene.part(format_args!("transcript"), transcript::pane(scene, chosen.unwrap_or(view.root()))))
            },
        }
    }
}

/// `started` is a date, for a file.
pub(super) fn heading(scene: &Scene, timeline: &Timeline, started: &str) -> Markup {
    let Scene { summary, view, place, .. } = *scene;
    let (status, asked) = (view.root().status, asked(view).count());
    let tab = |screen: Screen, key: &str, name: &str, count: usize| {
        let current = place.is_some_and(|it| it.screen == screen).then_some("page");
        html! { a href=(scene.link(screen, None)) data-key=(key) aria-current=[current] {
            (name) @if count > 0 { b.count { (count) } }
        } }
    };
    html! { header.top.tabbed {
        div.heading {
            h1.cut title=(title(summary)) { (title(summary)) }
            p.facts {
                (badge(status))
                @if asked > 0 && place.is_some() { a.badge.asking href=(Screen::Inbox.link(None, None)) { (asked) " to answer" } }
                span.cut { (view.cwd.display()) }
                span.wide { (view.chosen_model()) }
                span.wide { @if view.planning.is_some() { "planning" } @else { (view.effective_mode().name()) } }
                span.wide { (summary.id) }
                @if !started.is_empty() { span { (started) } }
            }
        }
        @if place.is_some() && view.root().is_live() { form.buttons #session {
            (about(summary.id, AgentId::ROOT))
            @if status == Status::Suspended { button.primary name="do" value="resume" { "Resume" } }
            button.danger name="do" value="stop" data-confirm="Stop every agent of this session?" { "Stop all" }
        } }
        nav.tabs aria-label="Session" {
            (tab(Screen::Agents, "1", "Agents", view.agents().len()))
            (tab(Screen::Review, "2", "Review", review::unmerged(view).count()))
            (tab(Screen::Cost, "3", "Cost", 0))
            small.number { span { (units::span(timeline.working_s())) } b { (spent(&view.spend)) } }
        }
    } }
}
