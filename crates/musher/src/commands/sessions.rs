//! `musher sessions`: the stored sessions, read without opening them.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use clap::{Args, Subcommand, ValueEnum};

use musher_protocol::{
    AgentId, MessageView, Role, SessionSummary, Snapshot,
    text::{headline, printable},
};
use musher_runtime::{Runtime, Stale, StoredSession};
use musher_tui::{
    Spans, span,
    theme::{self, ACCENT, BAD, BOLD, DIM, PLAIN},
};
use musher_view::{outline, units};
use ratatui::style::Style;
use serde_json::json;

use super::typed::Typed;
use crate::{
    args::Global,
    clock::now_s,
    context::Context,
    exit::Failure,
    export::{self, Format},
    output,
    table::{print_lines, table},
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
        /// The format; by default from the file's extension, else Markdown. `atif` is Harbor's trajectory format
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

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<(), Failure> {
    let context = Context::new(global)?;
    let runtime = context.start_runtime()?;
    let sessions = Sessions { runtime: &runtime, context: &context, is_json: arguments.json };
    let done = match arguments.action {
        Action::List { limit } => sessions.list(limit.unwrap_or(usize::MAX)).await,
        Action::Show { id, subagent_id, full } => sessions.show(&id, subagent_id, full).await,
        Action::Export { id, format, output } => sessions.export(id, format, output).await,
        Action::Prune { older_than, dry_run } => sessions.prune(older_than, dry_run).await,
        Action::Delete { ids } => sessions.delete(&ids).await,
    };
    runtime.shut_down().await;
    done
}

struct Sessions<'a> {
    runtime: &'a Runtime,
    context: &'a Context,
    is_json: bool,
}

impl Sessions<'_> {
    async fn list(&self, limit: usize) -> Result<(), Failure> {
        let sessions = self.runtime.list(limit).await?;
        if self.is_json {
            return output::print_json(&json!({ "sessions": sessions })).await;
        }
        if sessions.is_empty() {
            output::tell("No sessions are stored. `musher run PROMPT` starts one.").await;
            return Ok(());
        }
        print_table(&sessions).await
    }

    async fn show(
        &self,
        prefix: &str,
        subagent_prefix: Option<String>,
        is_full: bool,
    ) -> Result<(), Failure> {
        let id = self.runtime.resolve(prefix).await?;
        let stored = self.runtime.inspect(id).await?;
        let agent =
            subagent_prefix.map_or(Ok(AgentId::ROOT), |prefix| find_agent(&stored, &prefix))?;
        let messages = MessageView::of(&self.runtime.history(id, agent).await?);
        let StoredSession { summary, report, subagents } = &stored;
        if self.is_json {
            let shown = json!({
                "session": summary, "result": report, "subagents": subagents,
                "subagent_id": agent.as_subagent(), "messages": messages,
            });
            return output::print_json(&shown).await;
        }

        let (status, age) = (summary.status, units::age(now_s() - summary.started_at));
        let (cwd, usage) = (summary.cwd.display(), units::usage(report.usage));
        let mut lines = lines_of(&format!("session {id}: {}", summary.title), BOLD);
        lines.extend(lines_of(&format!("{status} · started {age} in {cwd} · {usage}"), DIM));
        lines.extend(lines_of(report.error.as_deref().unwrap_or_default(), BAD));
        lines.extend(messages.iter().flat_map(|message| message_lines(message, agent, is_full)));
        if !subagents.is_empty() {
            lines.extend(lines_of("\nsub-agents", BOLD));
            lines.extend(tree(subagents));
        }
        print_lines(&lines).await
    }

    async fn export(
        &self,
        prefix: Option<String>,
        format: Option<Format>,
        file: Option<PathBuf>,
    ) -> Result<(), Failure> {
        let id = match prefix {
            Some(prefix) => self.runtime.resolve(&prefix).await?,
            None => self.runtime.latest_in(&self.context.cwd).await?.ok_or_else(|| {
                Failure::usage(
                    "no session has run in this folder; name one of `musher sessions list`",
                )
            })?,
        };
        let implied = || Format::from_str(file.as_ref()?.extension()?.to_str()?, true).ok();
        let format = self
            .is_json
            .then_some(Format::Json)
            .or(format)
            .or_else(implied)
            .unwrap_or(Format::Markdown);
        let (stored, journal) =
            self.runtime.without_secrets(self.runtime.inspect(id).await?).await?;
        let text = export::render(stored, journal, format)?;
        let Some(file) = file else { return output::print(text).await };
        export::save(&self.context.cwd.join(&file), &text)
            .map_err(|error| Failure::failed(format!("cannot write {}: {error}", file.display())))
    }

    async fn prune(&self, days: u32, is_dry_run: bool) -> Result<(), Failure> {
        let age = Duration::from_hours(24 * u64::from(days));
        let Stale { finished, unfinished } = self.runtime.stale(age).await?;
        let deleted =
            if is_dry_run { finished } else { self.prune_with_prompts(&finished).await? };
        if self.is_json {
            let ids = |sessions: &[SessionSummary]| Vec::from_iter(sessions.iter().map(|it| it.id));
            let shown = json!({ "deleted": ids(&deleted), "kept": ids(&unfinished), "dry_run": is_dry_run });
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
        &self,
        sessions: &[SessionSummary],
    ) -> Result<Vec<SessionSummary>, Failure> {
        let mut typed = HashMap::new();
        for session in sessions {
            typed.insert(session.id, Typed::of(self.runtime, &self.context.home, session.id).await);
        }
        let deleted = self.runtime.prune(sessions).await?;
        for typed in deleted.iter().filter_map(|session| typed.remove(&session.id)) {
            typed.forget(&self.context.home).await;
        }
        Ok(deleted)
    }

    /// Every id is looked up before anything is removed, so that a misspelt one removes nothing.
    async fn delete(&self, prefixes: &[String]) -> Result<(), Failure> {
        let mut ids = Vec::new();
        for prefix in prefixes {
            let id = self.runtime.resolve(prefix).await?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        for &id in &ids {
            let typed = Typed::of(self.runtime, &self.context.home, id).await;
            let kept = self.runtime.delete(id).await?;
            typed.forget(&self.context.home).await;
            if !self.is_json {
                output::print(format!("Deleted session {id}.\n")).await?;
            }
            for worktree in &kept {
                let (branch, path) = (&worktree.branch, worktree.path.display());
                output::tell(format!(
                    "Its unmerged work stays at the git ref {branch}, and in {path}"
                ))
                .await;
            }
        }
        if self.is_json { output::print_json(&json!({ "deleted": ids })).await } else { Ok(()) }
    }
}

async fn print_table(sessions: &[SessionSummary]) -> Result<(), Failure> {
    let now_s = now_s();
    let heading = ["ID", "STATUS", "STARTED", "FOLDER", "TITLE"].map(|it| span(it, DIM));
    let cells = |session: &SessionSummary| {
        [
            span(session.id.to_string(), PLAIN),
            span(session.status.name(), theme::of_status(session.status)),
            span(units::age(now_s - session.started_at), PLAIN),
            span(session.cwd.file_name().unwrap_or_default().to_string_lossy(), PLAIN),
            span(&session.title, PLAIN),
        ]
    };
    print_lines(&table([heading].into_iter().chain(sessions.iter().map(cells)).collect())).await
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

fn lines_of(text: &str, style: Style) -> Vec<Spans> {
    text.lines().map(|line| vec![span(line, style)]).collect()
}

fn message_lines(message: &MessageView, agent: AgentId, is_full: bool) -> Vec<Spans> {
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
            return lines.map(|line| vec![span(format!("    {line}"), DIM)]).collect();
        }
    };
    let mut lines = lines_of(&format!("\n{speaker}:"), BOLD);
    lines.extend(lines_of(&message.text, PLAIN));
    for call in &message.tool_calls {
        lines.push(vec![span(format!("  > {} {}", call.name, brief(&call.arguments)), ACCENT)]);
    }
    lines
}

fn tree(subagents: &[Snapshot]) -> Vec<Spans> {
    let cells = |(guides, agent): (String, &Snapshot)| {
        [
            span(format!("{guides}{}", agent.subagent_id), PLAIN),
            span(&agent.agent, BOLD),
            span(agent.status.name(), theme::of_status(agent.status)),
            span(&agent.goal, PLAIN),
        ]
    };
    table(outline(subagents, |it| (it.subagent_id, it.parent_id)).into_iter().map(cells).collect())
}
