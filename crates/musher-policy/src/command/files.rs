//! Holding the paths that a command names against the path rules.
//!
//! A program can open files that its arguments do not name. Only the sandbox stops that.

use std::{
    fs,
    path::{Path, PathBuf},
};

use musher_protocol::text::matches_wildcard;

use crate::{
    Verdict,
    bash::{
        script::Script,
        word::{Command, Piece, Word},
    },
    path::Scope,
    resolve::{Access, Route},
};

/// Folders that `cd` may have led to.
const MAX_FOLDERS: usize = 32;
/// Paths judged, and entries looked at for globs, for one command line.
const MAX_LOOKUPS: usize = 200_000;

/// Programs whose arguments are text, not files.
pub(super) const PRINTERS: [&str; 2] = ["echo", "printf"];
/// Programs that change every file that they name.
const CHANGERS: [&str; 12] = [
    "chgrp", "chmod", "chown", "mkdir", "mv", "rm", "rmdir", "shred", "tee", "touch", "truncate",
    "unlink",
];
/// Programs that change the last file that they name.
const COPIERS: [&str; 4] = ["cp", "install", "ln", "rsync"];

/// The verdict on the paths in `script`, which starts in `directory`. `None` if there are too many
/// to judge.
pub(super) fn judge(
    script: &Script,
    directory: &Path,
    scope: &Scope,
    is_sandboxed: bool,
) -> Option<Verdict> {
    let mut survey = Survey {
        scope,
        is_sandboxed,
        folders: vec![scope.rights.workspace.join(directory)],
        lookups: 0,
        verdict: Verdict::Allow,
    };
    if !directory.as_os_str().is_empty() {
        survey.word(&Word::plain("."), Access::Read)?;
    }
    for command in &script.commands {
        survey.command(command)?;
    }
    for (word, access) in &script.redirections {
        survey.word(word, *access)?;
    }
    Some(survey.verdict)
}

struct Survey<'a> {
    scope: &'a Scope,
    is_sandboxed: bool,
    /// Every folder that a relative path could start from. Which `cd` ran is not known.
    folders: Vec<PathBuf>,
    lookups: usize,
    verdict: Verdict,
}

impl Survey<'_> {
    fn command(&mut self, command: &Command) -> Option<()> {
        let name = command.name();
        let name = name.as_str();
        if PRINTERS.contains(&name) {
            return Some(());
        }
        let is_option = |word: &Word| word.start().starts_with('-');
        let edits_in_place = matches!(name, "sed" | "perl")
            && command.arguments.iter().any(|word| {
                ["-i", "-pi", "--in-place"].iter().any(|flag| word.start().starts_with(flag))
            });
        let last_operand = command.arguments.iter().rposition(|word| !is_option(word));
        for (at, word) in command.arguments.iter().enumerate() {
            // As in `--file=PATH`, `of=PATH` and `@PATH`.
            if let Some(mark) =
                word.start().find(['=', '@']).filter(|_| !word.start().starts_with("--exclude"))
            {
                let is_output = name == "dd" && word.start().starts_with("of=");
                self.word(
                    &word.after(mark + 1),
                    if is_output { Access::Write } else { Access::Read },
                )?;
            }
            if !is_option(word) {
                let is_changed = edits_in_place
                    || CHANGERS.contains(&name)
                    || (COPIERS.contains(&name) && Some(at) == last_operand);
                self.word(word, if is_changed { Access::Write } else { Access::Read })?;
            }
        }
        if matches!(name, "cd" | "pushd") {
            let target = last_operand.map_or(Some("~".into()), |at| command.arguments[at].path());
            self.enter(&target.unwrap_or_default())?;
        }
        Some(())
    }

    fn enter(&mut self, target: &Path) -> Option<()> {
        for from in self.folders.clone() {
            let Ok(route) = Route::follow(target, &from) else { continue };
            if route.end.is_dir() && !self.folders.contains(&route.end) {
                self.folders.push(route.end);
            }
        }
        (self.folders.len() <= MAX_FOLDERS).then_some(())
    }

    fn word(&mut self, word: &Word, access: Access) -> Option<()> {
        let Some(path) = word.path() else { return Some(()) };
        for folder in self.folders.clone() {
            let paths = if word.pieces.contains(&Piece::Glob) {
                self.expand(&path, &folder)?
            } else {
                vec![path.clone()]
            };
            for path in paths {
                self.count_lookup()?;
                let Ok(route) = Route::follow(&path, &folder) else { continue };
                let verdict = match access {
                    // Most arguments are not paths, and what does not exist cannot be read.
                    Access::Read if !route.end.exists() => continue,
                    Access::Read => self.scope.by_rules(&route, access),
                    Access::Write if self.is_sandboxed && is_git_chore(&route, self.scope) => {
                        self.scope.by_rules(&route, access)
                    }
                    Access::Write => {
                        self.scope.by_rules(&route, access).and(self.scope.by_protection(&route))
                    }
                };
                self.verdict = std::mem::replace(&mut self.verdict, Verdict::Allow).and(verdict);
            }
        }
        Some(())
    }

    /// The paths that bash could put in place of `pattern`, in a fixed order.
    fn expand(&mut self, pattern: &Path, folder: &Path) -> Option<Vec<PathBuf>> {
        let mut found = vec![PathBuf::new()];
        for part in pattern.iter().map(|part| part.to_string_lossy()) {
            if !part.contains('*') {
                found.iter_mut().for_each(|path| path.push(&*part));
                continue;
            }
            for parent in std::mem::take(&mut found) {
                let Ok(route) = Route::follow(&parent, folder) else { continue };
                for entry in fs::read_dir(route.end).into_iter().flatten().flatten() {
                    self.count_lookup()?;
                    let name = entry.file_name();
                    let text = name.to_string_lossy();
                    if matches_wildcard(&part, &text)
                        && (part.starts_with('.') || !text.starts_with('.'))
                    {
                        found.push(parent.join(name));
                    }
                }
            }
        }
        found.sort_unstable();
        Some(found)
    }

    fn count_lookup(&mut self) -> Option<()> {
        self.lookups += 1;
        (self.lookups <= MAX_LOOKUPS).then_some(())
    }
}

/// Whether changing the path is routine work on a git directory: removing a stale lock or a nested
/// repository, or ignoring a file. The sandbox keeps history, hooks and settings safe meanwhile.
fn is_git_chore(route: &Route, scope: &Scope) -> bool {
    route.names().all(|path| {
        let is_in_git = path.iter().any(|name| name == ".git");
        let is_nested = path.ends_with(".git")
            && path
                .parent()
                .is_some_and(|top| top != scope.workspace && top.starts_with(&scope.workspace));
        let is_lock = path.extension().is_some_and(|ending| ending == "lock");
        is_nested || is_in_git && (is_lock || path.ends_with("info/exclude"))
    })
}
