//! What a session has spent: over time, by model and by agent.

use std::fmt::Write;

use maud::{Markup, html};
use musher_protocol::{Cost, Spend};
use musher_view::{Timeline, units};

use super::Scene;
use crate::place::Screen;

/// The chart's width and height in its own units. It has at most one step for each of the first.
const SIZE: f64 = 600.0;
const MAX_RANKED: usize = 15;

pub(super) fn screen(scene: &Scene, timeline: &Timeline) -> Markup {
    let (view, total) = (scene.view, scene.view.spend);
    let is_priced = total.known_cost_usd() > 0.0;
    let measure =
        |it: &Spend| if is_priced { it.known_cost_usd() } else { it.tokens.total() as f64 };
    let figures = [
        ("Cost", units::known_cost(&total).unwrap_or("unknown".into())),
        ("Tokens in", units::tokens(total.tokens.input)),
        ("Tokens out", units::tokens(total.tokens.output)),
        ("Requests", total.requests.to_string()),
        ("Agents", (view.agents().len() + view.undone.len()).to_string()),
        ("Working time", units::span(timeline.working_s())),
    ];
    let mut agents = Vec::from_iter(view.agents().iter().chain(&view.undone));
    agents.sort_by(|a, b| measure(&b.spend).total_cmp(&measure(&a.spend)));
    let cells = |spend: &Spend, most: f64| {
        html! {
            td.wide { svg.share viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                rect height="1" width=(format!("{:.1}", 100.0 * measure(spend) / most.max(f64::MIN_POSITIVE))) {}
            } }
            td.number.wide { (spend.requests) }
            td.number { (units::tokens(spend.tokens.total())) }
            td.number { (units::known_cost(spend).unwrap_or("–".into())) }
        }
    };
    let columns = |first: &str| {
        html! { tr {
            th { (first) } th.wide {} th.number.wide { "Requests" } th.number { "Tokens" } th.number { "Cost" }
        } }
    };
    html! { div.scroll #cost tabindex="0" { div.cards {
        dl.figures { @for (name, value) in figures { div.card { dt { (name) } dd { (value) } } } }
        section.card {
            h2 { @if is_priced { "Cost" } @else { "Tokens" } " over working time" }
            (chart(scene, timeline, is_priced, measure))
        }
        section.card { table {
            (columns("Model"))
            @for (model, spend) in &view.spend_by_model { tr { td.cut { (model) } (cells(spend, measure(&total))) } }
        } }
        section.card { table {
            (columns(if agents.len() > MAX_RANKED { "The agents that spent most" } else { "Agent" }))
            @for agent in agents.iter().take(MAX_RANKED) { tr {
                td.cut { a href=(scene.link(Screen::Agents, Some(agent.id))) { b { (agent.title()) } " " (agent.goal) } }
                (cells(&agent.spend, measure(&agents[0].spend)))
            } }
        } }
    } } }
}

fn chart(
    scene: &Scene,
    timeline: &Timeline,
    is_priced: bool,
    measure: impl Fn(&Spend) -> f64,
) -> Markup {
    let (spending, seconds) = (&scene.view.spending, timeline.working_s());
    let top = round_up(measure(&scene.view.spend).max(if is_priced { 0.02 } else { 10.0 }));
    let (mut line, mut counted) = (format!("M0 {SIZE}"), 0);
    for x in 1..=SIZE as u32 {
        let until = seconds * (f64::from(x) / SIZE);
        let count = spending.partition_point(|(at, _)| timeline.clock(*at) <= until);
        if count > counted {
            _ = write!(line, "H{x}V{:.0}", SIZE * (1.0 - measure(&spending[count - 1].1) / top));
            counted = count;
        }
    }
    let label = |value: f64| match is_priced {
        true => units::cost(Cost::exact(value)).unwrap_or_default(),
        false => units::tokens(value as u64),
    };
    html! { div.chart {
        div.up { @for share in [1.0, 0.5, 0.0] { small { (label(top * share)) } } }
        svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" role="img" aria-label="The running total" {
            path.grid d={ "M0 0H" (SIZE) "M0 " (SIZE / 2.0) "H" (SIZE) "M0 " (SIZE) "H" (SIZE) } {}
            path.area d={ (line) "H" (SIZE) "V" (SIZE) "Z" } {}
            path.line d={ (line) "H" (SIZE) } {}
        }
        div.along { @for share in [0.0, 0.25, 0.5, 0.75, 1.0] { small { (units::span(seconds * share)) } } }
    } }
}

/// The next number whose half is round too.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.log10().floor());
    let steps = [1.0, 2.0, 4.0, 6.0, 8.0].map(|step| step * unit);
    steps.into_iter().find(|&step| step >= value).unwrap_or(10.0 * unit)
}
