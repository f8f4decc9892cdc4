//! `musher sessions`: the stored sessions, read without opening them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Subcommand, ValueEnum};
use musher_config::Home;
use musher_host::task::blocking;
use musher_protocol::{
    AgentId, MessageView, Role, SessionSummary, Snapshot,
    text::{headline, printable},
};
use musher_runtime::{Runtime, Stale, StoredSession};
use musher_view::{outline, units};
use serde_json::json;

use super::typed::Typed;
use crate::{
    args::Global,
    clock::now_s,
    context::Context,
    exit::{Exit, Failure},
    export::{self, Export, Format},
    output, progress,
    table::{print_lines, table},
    terminal::{Line, Style},
};

/// Lines of a tool's result that `show` prints without `--full`.
const MAX_RESULT_LINES: usize = 6;
/// Characters of a call's arguments, or of a line of its result, likewise.
const MAX_TOOL_LINE_CHARS: usize = 200;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List stored sessions, newest first
    List {
        /// List only this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print a session's conversation and its tree of sub-agents
    Show {
        /// The session's id or a unique prefix
        id: String,
        /// Print this sub-agent's history instead of the root agent's
        subagent_id: Option<String>,
        /// Do not shorten tool calls and their results
        #[arg(long)]
        full: bool,
    },
    /// Write a session with its tree, timeline, costs and every transcript
    Export {
        /// The session's id or a unique prefix (default: the latest in this directory)
        id: Option<String>,
        /// The format; by default from the file's extension, else Markdown
        #[arg(long, ignore_case = true, conflicts_with = "json")]
        format: Option<Format>,
        /// Write to this file instead of standard output
        #[arg(short, long, value_name = "FILE", value_parser = crate::args::path())]
        output: Option<PathBuf>,
    },
    /// Delete old, finished sessions
    Prune {
        /// Days since a session was last used
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
        /// List the sessions without deleting them
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete sessions
    Delete {
        /// The sessions' ids or unique prefixes
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let context = Context::new(global)?;
    let runtime = context.start_runtime()?;
    let Arguments { action, json: is_json } = arguments;
    let done = match action {
        Action::List { limit } => list(&runtime, limit.unwrap_or(usize::MAX), is_json).await,
        Action::Show { id, subagent_id, full } => {
            show(&runtime, &id, subagent_id.as_deref(), full, is_json).await
        }
        Action::Export { id, format, output } => {
            let format = if is_json { Some(Format::Json) } else { format };
            export(&runtime, &context.cwd, id, format, output.map(|it| context.cwd.join(it))).await
        }
        Action::Prune { older_than, dry_run } => {
            prune(&runtime, &context.home, older_than, dry_run, is_json).await
        }
        Action::Delete { ids } => delete(&runtime, &context.home, &ids, is_json).await,
    };
    runtime.shut_down().await;
    done.map(|()| Exit::Completed)
}

async fn list(runtime: &Runtime, limit: usize, is_json: bool) -> Result<(), Failure> {
    let sessions = runtime.list(limit).await?;
    if is_json {
        return output::print_json(&json!({ "sessions": sessions })).await;
    }
    if sessions.is_empty() {
        output::tell("No sessions are stored. `musher run PROMPT` starts one.").await;
        return Ok(());
    }
    print_table(&sessions).await
}

async fn print_table(sessions: &[SessionSummary]) -> Result<(), Failure> {
    let now_s = now_s();
    let heading =
        ["ID", "STATUS", "STARTED", "FOLDER", "TITLE"].map(|it| Line::new(Style::Dim, it));
    let cells = |session: &SessionSummary| {
        [
            Line::new(Style::Plain, session.id.to_string()),
            Line::new(progress::style(session.status), session.status.name()),
            Line::new(Style::Plain, units::age(now_s - session.started_at)),
            Line::new(Style::Plain, session.cwd.file_name().unwrap_or_default().to_string_lossy()),
            Line::new(Style::Plain, &session.title),
        ]
    };
    print_lines(&table([heading].into_iter().chain(sessions.iter().map(cells)).collect())).await
}

async fn show(
    runtime: &Runtime,
    prefix: &str,
    subagent_prefix: Option<&str>,
    is_full: bool,
    is_json: bool,
) -> Result<(), Failure> {
    let id = runtime.resolve(prefix).await?;
    let stored = runtime.inspect(id).await?;
    let agent = subagent_prefix.map_or(Ok(AgentId::ROOT), |prefix| find_agent(&stored, prefix))?;
    let messages = MessageView::of(&runtime.history(id, agent).await?);
    let StoredSession { summary, report, subagents } = &stored;
    if is_json {
        let shown = json!({
            "session": summary, "result": report, "subagents": subagents,
            "subagent_id": agent.as_subagent(), "messages": messages,
        });
        return output::print_json(&shown).await;
    }

    let (status, age) = (summary.status, units::age(now_s() - summary.started_at));
    let (cwd, usage) = (summary.cwd.display(), units::usage(report.usage));
    let mut lines = vec![
        Line::new(Style::Bold, format!("session {id}: {}", summary.title)),
        Line::new(Style::Dim, format!("{status} · started {age} in {cwd} · {usage}")),
    ];
    lines.extend(report.error.iter().map(|error| Line::new(Style::Red, error)));
    lines.extend(messages.iter().flat_map(|message| message_lines(message, agent, is_full)));
    if !subagents.is_empty() {
        lines.extend([Line::default(), Line::new(Style::Bold, "sub-agents")]);
        lines.extend(tree(subagents));
    }
    print_lines(&lines).await
}

fn find_agent(stored: &StoredSession, prefix: &str) -> Result<AgentId, Failure> {
    let ids = stored.subagents.iter().map(|agent| agent.subagent_id).chain([AgentId::ROOT]);
    let matches: Vec<_> = ids.filter(|id| id.starts_with(prefix)).collect();
    let session = stored.summary.id;
    match matches[..] {
        [id] => Ok(id),
        [] => Err(Failure::usage(format!(
            "session {session} has no sub-agent {prefix:?}; `musher sessions show {session}` \
             lists them"
        ))),
        [one, other, ..] => Err(Failure::usage(format!(
            "{prefix:?} matches several sub-agents, such as {one} and {other}; give more of the id"
        ))),
    }
}

fn message_lines(message: &MessageView, agent: AgentId, is_full: bool) -> Vec<Line> {
    let whole = |style, text: &str| Line::wrap(style, text, usize::MAX);
    let brief = |text: &str| match is_full || text.chars().nth(MAX_TOOL_LINE_CHARS).is_none() {
        true => text.to_owned(),
        false => headline(text, MAX_TOOL_LINE_CHARS),
    };
    let speaker = match message.role {
        Role::User => "user".to_owned(),
        Role::Assistant => agent.to_string(),
        Role::Tool => {
            let shown = if is_full { usize::MAX } else { MAX_RESULT_LINES };
            let text = printable(&message.text);
            let more = Some(text.lines().skip(shown).count()).filter(|&count| count > 0);
            let more = more.map(|count| format!("… {}", units::counted(count as u64, "more line")));
            let lines = text.lines().take(shown).map(brief).chain(more);
            return lines.map(|line| Line::new(Style::Dim, format!("    {line}"))).collect();
        }
    };
    let mut lines = vec![Line::default(), Line::new(Style::Bold, speaker + ":")];
    lines.extend(whole(Style::Plain, &message.text));
    for call in &message.tool_calls {
        lines.push(Line::new(Style::Cyan, format!("  > {} {}", call.name, brief(&call.arguments))));
    }
    lines
}

fn tree(subagents: &[Snapshot]) -> Vec<Line> {
    let cells = |(guides, agent): (String, &Snapshot)| {
        [
            Line::new(Style::Dim, guides).and(Style::Plain, agent.subagent_id.to_string()),
            Line::new(Style::Bold, &agent.agent),
            Line::new(progress::style(agent.status), agent.status.name()),
            Line::new(Style::Plain, &agent.goal),
        ]
    };
    table(outline(subagents, |it| (it.subagent_id, it.parent_id)).into_iter().map(cells).collect())
}

async fn export(
    runtime: &Runtime,
    cwd: &Path,
    prefix: Option<String>,
    format: Option<Format>,
    file: Option<PathBuf>,
) -> Result<(), Failure> {
    let id = match prefix {
        Some(prefix) => runtime.resolve(&prefix).await?,
        None => runtime.latest_in(cwd).await?.ok_or_else(|| {
            Failure::usage("no session has run in this folder; name one of `musher sessions list`")
        })?,
    };
    let implied = || Format::from_str(file.as_ref()?.extension()?.to_str()?, true).ok();
    let format = format.or_else(implied).unwrap_or(Format::Markdown);
    let (stored, journal) = runtime.without_secrets(runtime.inspect(id).await?).await?;
    let text = Export::new(stored, journal).render(format)?;
    let Some(file) = file else { return output::print(text).await };
    blocking(move || {
        let failure = |error| Failure::failed(format!("cannot write {}: {error}", file.display()));
        export::save(&file, &text).map_err(failure)
    })
    .await
}

async fn prune(
    runtime: &Runtime,
    home: &Home,
    days: u32,
    is_dry_run: bool,
    is_json: bool,
) -> Result<(), Failure> {
    let age = Duration::from_hours(24 * u64::from(days));
    let Stale { finished, unfinished } = runtime.stale(age).await?;
    let deleted =
        if is_dry_run { finished } else { prune_with_prompts(runtime, home, &finished).await? };
    if is_json {
        let ids = |sessions: &[SessionSummary]| Vec::from_iter(sessions.iter().map(|it| it.id));
        let shown =
            json!({ "deleted": ids(&deleted), "kept": ids(&unfinished), "dry_run": is_dry_run });
        return output::print_json(&shown).await;
    }
    if !deleted.is_empty() {
        print_table(&deleted).await?;
    }
    let verb = if is_dry_run { "Would delete" } else { "Deleted" };
    let count = units::counted(deleted.len() as u64, "session");
    output::tell(format!("{verb} {count} unused for {}.", units::counted(days.into(), "day")))
        .await;
    for SessionSummary { id, .. } in unfinished {
        let fix = format!("`musher sessions delete {id}` removes it");
        output::tell(format!("Kept {id}, which may hold unfinished or unmerged work; {fix}."))
            .await;
    }
    Ok(())
}

async fn prune_with_prompts(
    runtime: &Runtime,
    home: &Home,
    sessions: &[SessionSummary],
) -> Result<Vec<SessionSummary>, Failure> {
    let mut typed = HashMap::new();
    for session in sessions {
        typed.insert(session.id, Typed::of(runtime, home, session.id).await);
    }
    let deleted = runtime.prune(sessions).await?;
    for typed in deleted.iter().filter_map(|session| typed.remove(&session.id)) {
        typed.forget(home).await;
    }
    Ok(deleted)
}

/// Every id is looked up before anything is removed, so that a misspelt one removes nothing.
async fn delete(
    runtime: &Runtime,
    home: &Home,
    prefixes: &[String],
    is_json: bool,
) -> Result<(), Failure> {
    let mut ids = Vec::new();
    for prefix in prefixes {
        let id = runtime.resolve(prefix).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    for &id in &ids {
        // A damaged session cannot be inspected, and must still be removable.
        let agents = runtime.inspect(id).await.map(|it| it.report.agents).unwrap_or_default();
        let typed = Typed::of(runtime, home, id).await;
        runtime.delete(id).await?;
        typed.forget(home).await;
        if !is_json {
            output::print(format!("Deleted session {id}.\n")).await?;
        }
        for worktree in agents.iter().filter_map(|agent| agent.worktree.as_ref()) {
            let (branch, path) = (&worktree.branch, worktree.path.display());
            output::tell(format!("Its unmerged work stays at the git ref {branch}, and in {path}"))
                .await;
        }
    }
    if is_json { output::print_json(&json!({ "deleted": ids })).await } else { Ok(()) }
}
