//! The tree of agents, each beside its timeline.

use std::fmt::Write;

use maud::{Markup, html};
use musher_protocol::{AgentId, Status};
use musher_view::{Agent, Phase, Timeline, units};

use super::{Scene, dot, filter, rows::rows, spent};
use crate::place::Screen;

/// The steps into which a timeline is cut.
const STEPS: f64 = 300.0;
/// The deepest indent in the style sheet.
const MAX_INDENT: u32 = 5;
/// Each group's name, and the status whose colour it has.
const GROUPS: [(&str, Status); 6] = [
    ("asking", Status::Asking),
    ("running", Status::Running),
    ("waiting", Status::Queued),
    ("done", Status::Completed),
    ("stopped", Status::Interrupted),
    ("failed", Status::Failed),
];
const LANES: [&str; 4] = ["model", "tools", "answer", "waiting"];

fn group(status: Status) -> usize {
    match status {
        Status::Asking => 0,
        Status::Running => 1,
        Status::Queued | Status::Suspended => 2,
        Status::Completed => 3,
        Status::Interrupted => 4,
        Status::Failed | Status::Timeout | Status::BudgetExhausted => 5,
    }
}

pub(super) fn pane(scene: &Scene, agents: &[&Agent], timeline: &Timeline) -> Markup {
    let mut counts = [0_usize; GROUPS.len()];
    agents.iter().for_each(|agent| counts[group(agent.status)] += 1);
    let is_shown = |it: &&Agent| {
        scene.place.is_none_or(|place| {
            (place.group.is_empty() || place.group == GROUPS[group(it.status)].0)
                && place.admits(|| format!("{} {} {}", it.id, it.title(), it.goal))
        })
    };
    let shown = Vec::from_iter(agents.iter().copied().filter(is_shown));
    let row =
        |agent: &&Agent| scene.part(format_args!("row-{}", agent.id), row(scene, agent, timeline));
    html! { section.list aria-label="Agents" {
        div.narrowing {
            @for ((name, status), count) in GROUPS.into_iter().zip(counts) {
                @let is_chosen = scene.place.is_some_and(|place| place.group == name);
                @let label = html! { i.dot.(status) {} b { (count) } (name) };
                @if count == 0 && !is_chosen {}
                @else if scene.place.is_none() { span.chip { (label) } }
                @else { button.chip id={ "group-" (name) } type="button" data-group=(name) aria-pressed=(is_chosen) { (label) } }
            }
            @if scene.place.is_some() { (filter("Filter")) }
        }
        (rows(&format!("agents-{}", scene.summary.id), scene.place, &shown, row))
        div.legend {
            @for lane in LANES { span { i.(lane) {} (lane) } }
            span.number { "0 to " (units::span(timeline.working_s())) }
        }
    } }
}

fn row(scene: &Scene, agent: &Agent, timeline: &Timeline) -> Markup {
    let is_chosen = scene.place.is_some_and(|it| it.agent().unwrap_or(AgentId::ROOT) == agent.id);
    html! { a.row.agent href=(scene.link(Screen::Agents, Some(agent.id))) data-depth=(agent.depth.min(MAX_INDENT))
        aria-current=[is_chosen.then_some("true")] {
        (dot(agent.status))
        span.lines {
            span.cut title=(agent.goal) { (agent.goal) }
            small.cut {
                b { (agent.title()) } " · " (agent.doing())
                @if let Some(seconds) = agent.elapsed_s(scene.now_s).filter(|_| agent.status != Status::Suspended) { " · " (units::span(seconds)) }
                @if let Some(error) = &agent.error { " · " (error) }
                @else if let Some(stat) = agent.diffstat().filter(|it| !it.is_empty()) { " · " (stat) }
            }
        }
        (bars(agent, timeline))
        small.number { (spent(&agent.spend)) }
    } }
}

/// One path for each lane. However long the agent has worked, they hold at most [`STEPS`] bars.
fn bars(agent: &Agent, timeline: &Timeline) -> Markup {
    let step = |seconds: f64| (STEPS * seconds / timeline.working_s().max(0.001)).round() as u32;
    let (mut paths, mut drawn_to) = (LANES.map(|_| String::new()), None);
    for stretch in timeline.stretches(&agent.phases) {
        let lane = match stretch.phase {
            Phase::Model => 0,
            Phase::Tool => 1,
            Phase::Answer => 2,
            Phase::Queued | Phase::Children | Phase::Idle => 3,
        };
        let start = step(stretch.start).max(drawn_to.unwrap_or(0));
        // Even the briefest agent leaves a mark.
        let end = step(stretch.end).max(drawn_to.map_or(start + 1, |_| 0));
        if start < end {
            _ = write!(paths[lane], "M{start} 6H{end}");
            drawn_to = Some(end);
        }
    }
    html! { svg.bars viewBox={ "0 0 " (STEPS) " 12" } preserveAspectRatio="none" aria-hidden="true" {
        @for (lane, path) in LANES.iter().zip(paths) { @if !path.is_empty() { path.(lane) d=(path) {} } }
    } }
}
