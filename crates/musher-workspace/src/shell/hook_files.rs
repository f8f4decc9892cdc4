//! Keeps the logs and state that Claude Code's hooks write in `~/.claude`.
//!
//! A hook may run code that an agent wrote, and Claude Code runs or obeys much of that folder. So
//! hooks write to an overlay, and only plain data is copied to the real one.

use std::{
    collections::HashMap,
    fs::Metadata,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use musher_host::{Bind, Place, disk, open};
use musher_protocol::lock;
use rustix::fs::OFlags;

use super::Shell;
use crate::{
    git::NOT_KEPT,
    overlay::stamp_at,
    tree::{self, Stamp, stamp},
};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// Endings of files that grow by lines.
const LOGS: [&str; 6] = ["csv", "jsonl", "log", "ndjson", "tsv", "txt"];
/// Where Claude Code keeps data that it reads back.
#[rustfmt::skip]
const CLAUDES_OWN: [&str; 14] = [
    "backups", "file-history", "history.jsonl", "ide", "local", "output-styles", "plans", "projects",
    "rules", "session-env", "sessions", "tasks", "teams", "todos",
];

pub(super) struct HookFiles {
    pub(super) bind: Bind,
    /// The overlay's changes.
    upper: PathBuf,
    began: SystemTime,
    seen: Mutex<HashMap<PathBuf, Seen>>,
}

/// A hook's file when it was last looked at.
struct Seen {
    own: Stamp,
    length: usize,
    /// The real file, if it then held the same.
    twin: Option<Stamp>,
}

impl HookFiles {
    pub(super) fn new(bind: Bind, upper: PathBuf) -> Self {
        Self { bind, upper, began: SystemTime::now(), seen: Mutex::default() }
    }

    /// Copies what is new, and gives a note on what lasts only for the session. It blocks.
    pub(super) fn keep(&self, shell: &Shell) -> Option<String> {
        let (mut seen, mut dropped) = (lock(&self.seen), Vec::new());
        let session = shell.settings.session.to_string();
        for (path, found) in tree::walk(&self.upper).filter(|(_, found)| found.is_file()) {
            let (earlier, own) = (seen.get(&path), stamp(&found));
            if earlier.is_some_and(|it| it.own == own) {
                continue;
            }
            let real = self.bind.to.join(&path);
            // Many keep their log beside the script.
            let is_hooks_log = path.starts_with("hooks") && is_log(&path) && ending(&path) != "txt";
            let may_last = is_data(&path) && (is_hooks_log || !shell.policy.is_protected(&real));
            let kept = may_last.then(|| self.copy(&path, earlier).ok()).flatten();
            let name = real.display().to_string();
            // Nobody misses what was meant for this session.
            dropped.extend((kept.is_none() && !name.contains(&session)).then_some(name));
            let (length, twin) = kept.unwrap_or((earlier.map_or(0, |it| it.length), None));
            seen.insert(path, Seen { own, length, twin });
        }
        (!dropped.is_empty()).then(|| {
            format!(
                "[{NOT_KEPT} after this session: {}. A hook can keep only logs, and JSON files in a \
                 folder of its own.]",
                tree::list(&dropped)
            )
        })
    }

    /// Gives the file's length, and the real one's stamp if it now holds the same.
    fn copy(&self, path: &Path, earlier: Option<&Seen>) -> io::Result<(usize, Option<Stamp>)> {
        let real = self.bind.to.join(path);
        let new = open::read(&self.upper.join(path), MAX_FILE_BYTES)?;
        let old = match open::read(&real, MAX_FILE_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            old => old?,
        };
        let is_untouched = |found: Metadata| match earlier {
            Some(earlier) => earlier.twin == Some(stamp(&found)),
            None => disk::changed_at(&found) < self.began,
        };
        let place = Place::make(&real)?;
        let append = |bytes: &[u8]| {
            place.open(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE, 0o600)?.write_all(bytes)
        };
        if let Some(rest) = new.strip_prefix(&*old) {
            append(rest)?;
        } else if real.symlink_metadata().is_ok_and(is_untouched) {
            place.with_draft(|draft| {
                draft.create_file(0o600)?.write_all(&new)?;
                draft.rename(&place)
            })?;
        } else if is_log(path) {
            // Another session has added lines of its own.
            let start = earlier.map_or_else(|| shared_bytes(&old, &new), |it| it.length);
            append(new.get(start..).unwrap_or(&new))?;
            return Ok((new.len(), None));
        } else {
            return Err(io::Error::other("somebody else has changed it"));
        }
        Ok((new.len(), stamp_at(&real)))
    }
}

fn ending(path: &Path) -> &str {
    path.extension().or(path.file_name()).and_then(|it| it.to_str()).unwrap_or_default()
}

fn is_log(path: &Path) -> bool {
    LOGS.contains(&ending(path))
}

/// At the top, a JSON file may be one of Claude Code's settings.
fn is_data(path: &Path) -> bool {
    (is_log(path) || ending(path) == "json" && path.iter().count() > 1)
        && !CLAUDES_OWN.iter().any(|own| path.starts_with(own))
}

/// The length of the lines with which both begin.
fn shared_bytes(one: &[u8], other: &[u8]) -> usize {
    let [one, other] = [one, other].map(|text| text.split_inclusive(|&byte| byte == b'\n'));
    one.zip(other).take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
}
