//! The export as Markdown.

use std::fmt::{Formatter, Result};

use musher_protocol::text::fenced;
use musher_view::units;
use musher_web::prose::{inline, quoted};

use super::{
    Agent, Export, started,
    transcript::{Call, Content, speaker},
};

pub(super) fn write(out: &mut Formatter, export: &Export) -> Result {
    let Export { session, result, working_seconds, agents } = export;
    writeln!(out, "# {}\n", inline(&export.title()))?;
    writeln!(out, "- Session: {}, {}", session.id, inline(session.status.name()))?;
    writeln!(out, "- Started: {} in {}", started(session), inline(&session.cwd.to_string_lossy()))?;
    writeln!(out, "- Used: {} · {}", units::span(*working_seconds), units::usage(result.usage))?;
    if agents.len() > 1 {
        writeln!(out, "\n| Agent | Goal | Status | Model | From | To | Tokens | Cost |")?;
        writeln!(out, "|---|---|---|---|--:|--:|--:|--:|")?;
        agents.iter().try_for_each(|agent| row(out, agent))?;
    }
    agents.iter().try_for_each(|agent| transcript(out, agent))
}

fn title(agent: &Agent) -> String {
    if agent.id.is_root() {
        "root".into()
    } else {
        format!("{} {}", inline(&agent.agent), agent.id)
    }
}

fn row(out: &mut Formatter, agent: &Agent) -> Result {
    let cells = [
        "› ".repeat(agent.depth as usize) + &title(agent),
        inline(&agent.goal),
        inline(agent.status.name()),
        inline(&agent.used_models),
        agent.timeline.first().map(|it| units::span(it.start_seconds)).unwrap_or_default(),
        agent.timeline.last().map(|it| units::span(it.end_seconds)).unwrap_or_default(),
        units::tokens(agent.tokens()),
        inline(&units::cost(agent.usage.cost).unwrap_or_default()),
    ];
    writeln!(out, "| {} |", cells.join(" | "))
}

fn transcript(out: &mut Formatter, agent: &Agent) -> Result {
    writeln!(out, "\n## {}", title(agent))?;
    for item in &agent.transcript {
        match &item.content {
            Content::User { source, text, attachments } => {
                write!(out, "\n**{}**\n\n{}", speaker(*source, agent.id), quoted(text))?;
                attachments
                    .iter()
                    .try_for_each(|it| writeln!(out, "\nAttached: {}", inline(it)))?;
            }
            Content::Assistant { text, reasoning } => {
                for (label, text) in [("Reasoning", reasoning), ("Reply", text)] {
                    if !text.trim().is_empty() {
                        write!(out, "\n**{label}**\n\n{}", quoted(text))?;
                    }
                }
            }
            Content::Call(it) => call(out, it)?,
            Content::Note { text } => writeln!(out, "\n*{}*", inline(text.trim()))?,
        }
    }
    Ok(())
}

fn call(out: &mut Formatter, call: &Call) -> Result {
    let verdict = if call.is_error { " (failed)" } else { "" };
    writeln!(out, "\n**Call: {}**{verdict}\n", inline(&call.name))?;
    if let Some(diff) = &call.diff {
        write!(out, "{}", fenced("diff", diff))?;
    } else {
        write!(out, "{}", fenced("json", &call.arguments))?;
    }
    call.output.iter().try_for_each(|output| write!(out, "\n{}", fenced("text", output)))
}
