//! Whether a command that the mode would ask about is already allowed, and what an answer grants.

use std::{collections::BTreeSet, path::Path};

use musher_protocol::{Rights, text::shell_word};

use super::Placement;
use crate::{
    Verdict,
    bash::{
        script::Script,
        word::{Command, Word},
    },
    resolve::Access,
    rules::Rules,
};

/// Everyday commands that do the same kind of thing whatever their arguments. Agreeing to one for
/// the session covers its other uses; any other command is granted word for word.
const FAMILIES: [(&str, &[&str]); 7] = [
    ("cargo", &["bench", "build", "check", "clippy", "doc", "fmt", "test", "tree"]),
    ("git", &["add", "blame", "commit", "diff", "log", "show", "status"]),
    ("go", &["build", "test", "vet"]),
    ("npm", &["test"]),
    ("pnpm", &["test"]),
    ("yarn", &["test"]),
    ("dotnet", &["build", "test"]),
];
/// The same, for programs without subcommands.
const PLAIN_FAMILIES: [&str; 9] =
    ["cat", "echo", "grep", "head", "ls", "pwd", "pytest", "tail", "wc"];

pub(super) fn judge(
    source: &str,
    script: &Script,
    directory: &Path,
    placement: Placement,
    allow: &Rules,
    rights: &Rights,
) -> Verdict {
    let reason = match placement {
        Placement::Sandboxed => "The mode `ask` asks before each command.",
        Placement::NoSandbox => {
            "This system has no sandbox, so the command would have all your rights."
        }
        Placement::Outside => {
            "The agent asks to run this outside the sandbox, with all your rights."
        }
    };
    let whole = || Verdict::ask(reason, vec![exact_grant(source, directory, placement)], rights);
    if placement == Placement::Outside {
        return whole();
    }
    if allows_everything(allow) {
        return Verdict::Allow;
    }
    if !is_only_commands(script) {
        return whole();
    }
    if allow.lines.iter().any(|rule| rule.pattern.covers(script)) {
        return Verdict::Allow;
    }
    let is_allowed =
        |command: &&Command| allow.commands.iter().any(|rule| rule.pattern.covers(command));
    let uncovered = script.commands.iter().filter(|command| !is_allowed(command));
    let grants: Option<BTreeSet<_>> =
        uncovered.map(|command| grant(command, directory, placement)).collect();
    let Some(grants) = grants else { return whole() };
    let grants = Vec::from_iter(grants.into_iter().filter(|it| !rights.grants.contains(it)));
    if grants.is_empty() { Verdict::Allow } else { Verdict::ask(reason, grants, rights) }
}

pub(super) fn allows_everything(allow: &Rules) -> bool {
    allow.naming("bash").is_some() || allow.commands.iter().any(|rule| rule.pattern.is_everything())
}

/// Whether the script does nothing that its commands would not do alone.
fn is_only_commands(script: &Script) -> bool {
    let reads_plain_file = |(target, access): &(Word, Access)| {
        // Bash opens a socket for `/dev/tcp/…`.
        *access == Access::Read && target.text().is_some_and(|path| !path.starts_with("/dev/"))
    };
    script.obstacle.is_none()
        && !script.assigns
        && !script.commands.is_empty()
        && script.redirections.iter().all(reads_plain_file)
}

/// `None` if the command's own words do not say what it does.
fn grant(command: &Command, directory: &Path, placement: Placement) -> Option<String> {
    let program = command.program.as_str();
    let first = command.arguments.first().and_then(|word| word.text()).unwrap_or_default();
    if PLAIN_FAMILIES.contains(&program) {
        return Some(format!("{}: {program} *", verb(placement)));
    }
    if FAMILIES.iter().any(|(name, subcommands)| *name == program && subcommands.contains(&first)) {
        return Some(format!("{}: {program} {first} *", verb(placement)));
    }
    let mut line = shell_word(program);
    for word in &command.arguments {
        line.extend([" ", &shell_word(word.text()?)]);
    }
    Some(exact_grant(&line, directory, placement))
}

/// In another directory the same words name other files, and perhaps another program.
pub(super) fn exact_grant(source: &str, directory: &Path, placement: Placement) -> String {
    match &*directory.to_string_lossy() {
        "" => format!("{} exactly: {source}", verb(placement)),
        directory => format!("{} in {} exactly: {source}", verb(placement), shell_word(directory)),
    }
}

fn verb(placement: Placement) -> &'static str {
    match placement {
        Placement::Sandboxed => "run",
        Placement::NoSandbox | Placement::Outside => "run unsandboxed",
    }
}
