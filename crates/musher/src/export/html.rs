//! The export as one page, with no script and nothing to load.

use std::{
    collections::HashMap,
    fmt::{self, Display, Result, Write},
};

use musher_protocol::{AgentId, DiffLine, FileDiff, LineKind, Source, text::printable};
use musher_view::units;
use serde_json::Value;

use super::{
    Agent, Export,
    prose::to_html,
    transcript::{Call, Content, speaker},
};

/// A longer diff starts folded.
const MAX_OPEN_DIFF_LINES: usize = 40;
const STYLE: &str = include_str!("page.css");
/// Should anything slip through the escaping, it still could not run or load.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Text that stays text, between tags or in a quoted attribute.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> Result {
        printable(self.0).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            _ => f.write_char(c),
        })
    }
}

pub(super) fn write(out: &mut String, export: &Export) -> Result {
    let title = export.title();
    write!(
        out,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <meta name=referrer content=no-referrer>\n\
         <title>{}</title>\n<style>\n{STYLE}</style>\n<body>\n",
        Text(&title),
    )?;
    heading(out, export)?;
    tree(out, export)?;
    writeln!(out, "<h2>Transcripts</h2>")?;
    let by_id = export.agents.iter().map(|agent| (agent.id, agent)).collect();
    export.agents.iter().try_for_each(|agent| transcript(out, agent, &by_id))
}

fn heading(out: &mut String, export: &Export) -> Result {
    let Export { session, result, working_seconds, agents } = export;
    writeln!(
        out,
        "<header><h1>{}</h1>\n<p>{} <span>{}</span> <span>{}</span> <span>session {}</span></p>\n<dl>",
        Text(&export.title()),
        status(&agents[0]),
        export.started(),
        Text(&session.cwd.to_string_lossy()),
        session.id,
    )?;
    let figures = [
        ("Working time", units::span(*working_seconds)),
        ("Agents", agents.len().to_string()),
        ("Requests", result.usage.requests.to_string()),
        ("Tokens in", units::tokens(result.usage.input_tokens)),
        ("Tokens out", units::tokens(result.usage.output_tokens)),
        ("Cost", units::cost(result.usage.cost).unwrap_or("unknown".into())),
    ];
    for (name, value) in figures {
        writeln!(out, "<div><dt>{name}</dt><dd>{}</dd></div>", Text(&value))?;
    }
    writeln!(out, "</dl></header>")
}

fn status(agent: &Agent) -> String {
    format!("<span class=\"status {}\">{}</span>", agent.status, units::status(agent.status))
}

fn tree(out: &mut String, export: &Export) -> Result {
    writeln!(
        out,
        "<h2>Agents</h2>\n<div class=tree><table>\n<thead><tr><th>Agent<th>Status\
         <th class=time><div><span>0s</span><span>{}</span></div>\
         <th class=number>Tokens<th class=number>Cost</thead>",
        units::span(export.working_seconds)
    )?;
    let percent = |seconds: f64| 100.0 * seconds / export.working_seconds;
    for agent in &export.agents {
        let (id, depth, name, goal) =
            (agent.id, agent.depth, Text(agent.name()), Text(&agent.goal));
        write!(
            out,
            "<tr><td class=who style=\"--depth:{depth}\"><a href=\"#{id}\" title=\"{goal}\">\
             <b>{name}</b> {goal}</a><td>{}<td class=time><div>",
            status(agent)
        )?;
        for stretch in &agent.timeline {
            let class = stretch.activity;
            let seconds = stretch.end_seconds - stretch.start_seconds;
            let (left, width) = (percent(stretch.start_seconds), percent(seconds));
            let span = units::span(seconds);
            write!(
                out,
                "<i class={class} style=\"left:{left:.2}%;width:{width:.2}%\" title=\"{class}, {span}\"></i>"
            )?;
        }
        let cost = units::cost(agent.usage.cost).unwrap_or("–".into());
        let tokens = units::tokens(agent.tokens());
        writeln!(out, "</div><td class=number>{tokens}<td class=number>{}", Text(&cost))?;
    }
    writeln!(
        out,
        "</table></div>\n<p class=legend><i class=model></i> model <i class=tools></i> tools \
         <i class=waiting></i> waiting</p>"
    )
}

fn transcript(out: &mut String, agent: &Agent, by_id: &HashMap<AgentId, &Agent>) -> Result {
    // A browser opens the `details` that holds a link's target.
    writeln!(
        out,
        "<details class=agent style=\"--depth:{depth}\"{}><summary><b>{}</b> <span class=subject>{}</span> {}</summary>\n\
         <p class=about id={id}>{} · {}",
        if agent.id.is_root() { " open" } else { "" },
        Text(agent.name()),
        Text(&agent.goal),
        status(agent),
        Text(&agent.model),
        Text(&units::usage(agent.usage)),
        id = agent.id,
        depth = agent.depth,
    )?;
    if let Some(parent) = agent.parent_id.and_then(|id| by_id.get(&id)) {
        write!(
            out,
            " · {}, child of <a href=\"#{}\">{}</a>",
            agent.id,
            parent.id,
            Text(parent.name())
        )?;
    }
    writeln!(out, "</p>")?;
    for item in &agent.transcript {
        match &item.content {
            Content::User { source: Source::Subagents, text, .. } => {
                let summary = "<summary><b>Results from sub-agents</b></summary>";
                writeln!(
                    out,
                    "<details class=call>{summary}<pre>\n{}</pre></details>",
                    Text(text)
                )?;
            }
            Content::User { source, text, attachments } => {
                let label = speaker(*source, agent.id);
                write!(out, "<div class=user><h3>{label}</h3><p>{}</p>", Text(text.trim()))?;
                attachments
                    .iter()
                    .try_for_each(|it| write!(out, "<p class=about>Attached: {}</p>", Text(it)))?;
                writeln!(out, "</div>")?;
            }
            Content::Assistant { text, reasoning } => {
                if !reasoning.trim().is_empty() {
                    let summary = "<summary>Reasoning</summary>";
                    writeln!(
                        out,
                        "<details class=\"reasoning prose\">{summary}{}</details>",
                        to_html(reasoning)
                    )?;
                }
                if !text.trim().is_empty() {
                    writeln!(out, "<div class=prose>{}</div>", to_html(text))?;
                }
            }
            Content::Call(it) => call(out, it, by_id)?,
            Content::Note { text } => writeln!(out, "<p class=note>{}</p>", Text(text))?,
        }
    }
    writeln!(out, "</details>")
}

fn call(out: &mut String, call: &Call, by_id: &HashMap<AgentId, &Agent>) -> Result {
    let verdict = match (&call.output, call.is_error) {
        (None, _) => "<span class=status>unfinished</span>",
        (_, true) => "<span class=\"status failed\">failed</span>",
        (_, false) => "",
    };
    write!(
        out,
        "<details class=call{}><summary><b>{}</b> <span class=subject>{}</span> {verdict}</summary>",
        if call.diff.as_ref().is_some_and(|it| it.lines().count() <= MAX_OPEN_DIFF_LINES) {
            " open"
        } else {
            ""
        },
        Text(&call.name),
        Text(&call.subject),
    )?;
    match (&call.details, &call.diff) {
        (Some(change), _) => diff(out, change.files())?,
        (None, Some(text)) => write!(out, "<pre>\n{}</pre>", Text(text))?,
        (None, None) => {
            write!(out, "<pre class=arguments>\n{}</pre>", Text(&readable(&call.arguments)))?
        }
    }
    match &call.output {
        // One line after a diff only says that the file was changed.
        Some(text) if call.diff.is_some() && !text.contains('\n') => {}
        Some(text) if call.subagent_ids.is_empty() => write!(out, "<pre>\n{}</pre>", Text(text))?,
        Some(results) => write!(out, "<pre>\n{}</pre>", Text(&readable(results)))?,
        None => {}
    }
    writeln!(out, "</details>")?;
    for child in call.subagent_ids.iter().filter_map(|id| by_id.get(id)) {
        let (id, name, goal, status) =
            (child.id, Text(child.name()), Text(&child.goal), status(child));
        writeln!(
            out,
            "<p class=child><a class=subject href=\"#{id}\"><b>{name}</b> {goal}</a> {status}</p>"
        )?;
    }
    Ok(())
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

fn diff(out: &mut String, files: &[FileDiff]) -> Result {
    write!(out, "<pre class=diff>")?;
    let mut row = |tag: &str, text: &str| write!(out, "<{tag}>{}</{tag}>", Text(text));
    for file in files {
        // The call's summary names a single file.
        if files.len() > 1 {
            row("b", &file.path)?;
        }
        for hunk in &file.hunks {
            row("small", &hunk.header())?;
            for line in &hunk.lines {
                let tag = match line.kind {
                    LineKind::Added => "ins",
                    LineKind::Removed => "del",
                    LineKind::Context => "span",
                };
                row(
                    tag,
                    &format!("{}{}", line.kind.sign(), line.text.lines().next().unwrap_or("")),
                )?;
                if line.lacks_newline() {
                    row("small", DiffLine::NO_NEWLINE)?;
                }
            }
        }
        if file.is_truncated {
            row("small", FileDiff::TRUNCATED)?;
        }
    }
    write!(out, "</pre>")
}
