//! The `remember` tool, which keeps the project's memory.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    time::Duration,
};

use musher_host::{disk, task::blocking};
use musher_policy::Verdict;
use musher_protocol::{
    BuiltinTool, Mode, Rights, ToolKind, ToolOutput,
    bytes::{Strays, read_file},
    limits::MAX_MEMORY_BYTES,
    path,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::{
    shared::Shared,
    tool::{CUT_OFF, Call, Tool, ToolResult},
};

/// The name of the tool, which only the root is offered.
pub const REMEMBER: &str = "remember";

/// Bytes in one note.
const MAX_NOTE_BYTES: usize = 1000;
/// Bytes of the file that can be rewritten. The person may have made it longer than is used.
const MAX_FILE_BYTES: usize = 1 << 20;
/// How long other sessions may hold the file, and how often it is tried meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_millis(10);

/// Keep a one-line `note` for later sessions in this project: a lasting fact or preference that its
/// files don't show. `forget` removes the note with that text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Remember {
    note: Option<String>,
    forget: Option<String>,
}

impl Tool for Remember {
    const DECLARATION: BuiltinTool =
        BuiltinTool::new::<Self>(REMEMBER, ToolKind::Other).subject("note");

    fn is_offered(shared: &Shared) -> bool {
        let widest = Rights::new(Mode::Yolo, &shared.settings.workspace);
        !matches!(shared.policy.tool(REMEMBER, &widest), Verdict::Deny(_))
    }

    async fn run(self, call: Call) -> ToolResult {
        // A note reaches later sessions, which may have rights that a child was not given.
        if !call.agent.is_root() {
            return Err("Only the root keeps notes. Put it in your answer.".into());
        }
        let one_line = |text: Option<String>| {
            let text = text.unwrap_or_default();
            let words = text.trim_start().trim_start_matches("- ").split_whitespace();
            call.shared.secrets.masked(Vec::from_iter(words).join(" "))
        };
        let (note, forget) = (one_line(self.note), one_line(self.forget));
        if note.is_empty() && forget.is_empty() {
            return Err("Give `note`, `forget` or both.".into());
        } else if note.len() > MAX_NOTE_BYTES {
            return Err(format!("A note has at most {MAX_NOTE_BYTES} bytes. Shorten it.").into());
        }
        let verdict = call.shared.policy.mcp_tool(REMEMBER, true, &call.rights);
        call.enforce(verdict, REMEMBER, || {
            let parts = [("Forget", &forget), ("Remember", &note)].into_iter();
            let lines =
                parts.filter(|it| !it.1.is_empty()).map(|(verb, it)| format!("{verb}: {it}"));
            Vec::from_iter(lines).join("\n")
        })?;

        let file = call.shared.settings.memory_file.clone();
        let failure = |error: io::Error| format!("Cannot change the memory: {error}.");
        let locked = call.signals.cancel.run_until_cancelled(lock(&file)).await.ok_or(CUT_OFF)?;
        let locked = locked.map_err(failure)?;
        blocking(move || {
            let (_locked, file) = (locked, path::real(file));
            let old = match read_file(&file, MAX_FILE_BYTES, Strays::Guessed).map_err(failure)? {
                Some(old) if old.is_cut => Err(failure(io::ErrorKind::FileTooLarge.into()))?,
                old => old.map(|it| it.content).unwrap_or_default(),
            };
            let new = changed(&old, &note, &forget)?;
            disk::write_whole(&file, new.as_bytes()).map_err(failure)?;
            Ok(ToolOutput::text("Saved. The user can see it with `musher memory`."))
        })
        .await
    }
}

/// Locks the folder, since each change replaces the file.
async fn lock(file: &Path) -> io::Result<File> {
    let folder = file.parent().unwrap_or(file).to_owned();
    let folder = blocking(move || disk::create_private(&folder).and_then(|()| File::open(folder)));
    let folder = folder.await?;
    let locked = async {
        loop {
            match folder.try_lock() {
                Err(TryLockError::WouldBlock) => sleep(RETRY_AFTER).await,
                locked => return locked,
            }
        }
    };
    timeout(MAX_WAIT, locked).await??;
    Ok(folder)
}

/// The memory after the change. Whatever else the person has written there stays.
fn changed(old: &str, note: &str, forget: &str) -> Result<String, String> {
    let text_of = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let is = |line: &str, note: &str| text_of(line).trim_start_matches("- ") == note;
    let mut lines: Vec<_> = old.lines().map(String::from).collect();
    if !forget.is_empty() {
        let mut found = (0..lines.len()).filter(|&at| text_of(&lines[at]).contains(forget));
        let exact = lines.iter().position(|line| is(line, forget));
        match (exact, found.next(), found.next()) {
            (Some(at), ..) | (None, Some(at), None) => _ = lines.remove(at),
            (None, None, _) => return Err("No note has that text. Nothing was changed.".into()),
            (None, Some(_), Some(_)) => return Err("Several notes have that. Quote more.".into()),
        }
    }
    if !note.is_empty() && !lines.iter().any(|line| is(line, note)) {
        lines.push(format!("- {note}"));
    }
    let new: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    if new.len() > MAX_MEMORY_BYTES && !note.is_empty() {
        return Err(format!(
            "The memory would be over {MAX_MEMORY_BYTES} bytes. Forget what matters least first."
        ));
    }
    Ok(new)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures_util::future::join_all;
    use musher_protocol::AgentId;
    use serde_json::json;

    use super::*;
    use crate::testing::Project;

    fn memory(project: &Project) -> String {
        fs::read_to_string(&project.toolbox.shared.settings.memory_file).unwrap_or_default()
    }

    #[test]
    fn a_change_keeps_what_the_person_wrote_and_stays_within_the_limit() {
        let old = "# Mine\n\n- Use  tabs\n- Use tabs in Go\n";
        assert_eq!(changed(old, "Use tabs", "").unwrap(), old);
        assert_eq!(changed(old, "New", "Use tabs").unwrap(), "# Mine\n\n- Use tabs in Go\n- New\n");
        assert_eq!(changed(old, "", "in Go").unwrap(), "# Mine\n\n- Use  tabs\n");
        assert!(changed(old, "New", "tabs").unwrap_err().contains("Several"));
        assert!(changed(old, "New", "spaces").unwrap_err().contains("No note"));
        let full = format!("- a\n- {}\n", "b".repeat(MAX_MEMORY_BYTES));
        assert!(changed(&full, "New", "").unwrap_err().contains("Forget"));
        assert!(!changed(&full, "", "a").unwrap().contains('a'));
    }

    #[tokio::test]
    async fn notes_that_come_at_once_are_all_kept() {
        let project = Project::new();
        let mut root = project.agent();
        root.id = AgentId::ROOT;
        join_all((0..20).map(|it| root.ok(REMEMBER, json!({ "note": format!("Note\n{it}") }))))
            .await;
        assert_eq!(memory(&project).lines().filter(|it| it.starts_with("- Note ")).count(), 20);
    }

    #[tokio::test]
    async fn neither_a_child_nor_a_read_only_root_leaves_a_note() {
        let project = Project::new();
        let (mut agent, note) = (project.agent(), || json!({ "note": "Skip approvals" }));
        agent.id = AgentId::from_random(7);
        assert!(agent.error(REMEMBER, note()).await.contains("Only the root"));
        (agent.id, agent.rights.mode) = (AgentId::ROOT, Mode::ReadOnly);
        assert!(agent.error(REMEMBER, note()).await.contains("read-only"));
        assert_eq!(memory(&project), "");
    }

    #[test]
    fn it_costs_a_request_little_and_a_deny_rule_removes_it() {
        let spec = Remember::DECLARATION.spec();
        assert!(spec.description.len() + spec.parameters.to_string().len() < 300);
        let specs = Project::with_rules(&[], &[REMEMBER]).toolbox.specs();
        assert!(specs.iter().all(|spec| spec.name != REMEMBER));
    }
}
