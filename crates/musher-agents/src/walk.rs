//! Finding the files in the folders, within limits.

use std::{
    collections::HashSet,
    fs::{self, DirEntry, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_protocol::path::is_absent;

use crate::{
    Format, Problem,
    files::{MAX_FILE_BYTES, is_public_in},
    places::{Content, Source},
    problem::Fault,
};

/// Folders below a source.
const MAX_DEPTH: usize = 8;
/// Directory entries looked at in one source.
const MAX_ENTRIES: usize = 20_000;
/// Files taken from one source.
const MAX_FILES: usize = 2000;
/// Bytes in those files.
const MAX_TOTAL_BYTES: u64 = 32 << 20;

/// One version of one file. Two are equal only if nothing has touched it in between.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) source: Arc<Source>,
    size_bytes: u64,
    identity: (u64, u64),
    times: [(i64, i64); 2],
}

/// Everything that was found, in order of precedence.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    pub(crate) files: Vec<Found>,
    pub(crate) problems: Vec<Problem>,
}

pub(crate) fn scan(sources: &[Arc<Source>]) -> Scan {
    let mut scan = Scan::default();
    for source in sources {
        let mut walk = Walk {
            source,
            scan: &mut scan,
            visited: HashSet::new(),
            entries: 0,
            files: 0,
            bytes: 0,
        };
        match walk.follow(&source.folder) {
            Ok(Some(metadata)) if metadata.is_file() && source.plugin.is_some() => {
                walk.take(source.folder.clone(), &metadata);
            }
            Ok(Some(metadata)) => walk.enter(&source.folder, &metadata, 0),
            Err(error) if !is_absent(&error) => walk.cannot_read(&source.folder, &error),
            Ok(None) | Err(_) => {}
        }
        if walk.is_full() {
            let (folder, megabytes) = (&source.folder, MAX_TOTAL_BYTES >> 20);
            let limits = format!("{MAX_FILES} files, {megabytes} MiB or {MAX_ENTRIES} entries");
            walk.warn(folder, &format!("whatever is beyond {limits} is skipped; move some away"));
        }
    }
    // People link one program's folder to another's, and that is no clash of names.
    let mut seen = HashSet::new();
    scan.files.retain(|file| seen.insert(file.identity));
    scan
}

struct Walk<'a> {
    source: &'a Arc<Source>,
    scan: &'a mut Scan,
    visited: HashSet<(u64, u64)>,
    entries: usize,
    files: usize,
    bytes: u64,
}

impl Walk<'_> {
    fn is_full(&self) -> bool {
        self.entries >= MAX_ENTRIES || self.files >= MAX_FILES || self.bytes >= MAX_TOTAL_BYTES
    }

    /// What `path` leads to, unless that is somewhere a project may not point.
    fn follow(&mut self, path: &Path) -> io::Result<Option<Metadata>> {
        let metadata = fs::metadata(path)?;
        let Source { project, plugin, .. } = &**self.source;
        if let Some(root) = project.as_ref().or(plugin.as_ref().map(|plugin| &plugin.root))
            && !is_public_in(root, &path.canonicalize()?)
        {
            let cause = "skipped, as a link out of the project or plugin, or to a private file";
            self.warn(path, &format!("{cause}; put a copy in its place"));
            return Ok(None);
        }
        Ok(Some(metadata))
    }

    fn enter(&mut self, folder: &Path, metadata: &Metadata, depth: usize) {
        if !metadata.is_dir() || !self.visited.insert((metadata.dev(), metadata.ino())) {
            return;
        }
        if depth > MAX_DEPTH {
            return self.warn(folder, &format!("skipped, as over {MAX_DEPTH} deep; move it up"));
        }
        let mut entries: Vec<_> = match fs::read_dir(folder) {
            Ok(entries) => (entries.take(MAX_ENTRIES - self.entries).flatten())
                .map(|entry| (entry.file_name().to_string_lossy().to_lowercase(), entry))
                .collect(),
            Err(error) => return self.cannot_read(folder, &error),
        };
        self.entries += entries.len();
        entries.retain(|(name, _)| !name.starts_with('.') && name != "node_modules");
        entries.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.file_name().cmp(&b.1.file_name())));
        // The rest of a skill's folder is that skill's material.
        if self.source.content == Content::Skills && entries.iter().any(|(n, _)| self.wants(n)) {
            entries.retain(|(name, _)| self.wants(name));
        }
        for (name, entry) in entries {
            if self.files >= MAX_FILES || self.bytes >= MAX_TOTAL_BYTES {
                return;
            }
            if let Err(error) = self.visit(&entry, self.wants(&name), depth) {
                self.cannot_read(&entry.path(), &error);
            }
        }
    }

    fn visit(&mut self, entry: &DirEntry, is_wanted: bool, depth: usize) -> io::Result<()> {
        let (kind, path) = (entry.file_type()?, entry.path());
        if !(is_wanted || kind.is_dir() || (kind.is_symlink() && path.is_dir())) {
            return Ok(());
        }
        let metadata =
            if kind.is_symlink() { self.follow(&path)? } else { Some(entry.metadata()?) };
        let Some(metadata) = metadata else { return Ok(()) };
        if metadata.is_dir() {
            self.enter(&path, &metadata, depth + 1);
        } else if metadata.is_file() {
            self.take(path, &metadata);
        } else {
            self.warn(&path, "skipped, as it is not a regular file; remove it");
        }
        Ok(())
    }

    fn take(&mut self, path: PathBuf, metadata: &Metadata) {
        self.files += 1;
        self.bytes += metadata.len().min(MAX_FILE_BYTES as u64);
        self.scan.files.push(Found {
            path,
            source: self.source.clone(),
            size_bytes: metadata.len(),
            identity: (metadata.dev(), metadata.ino()),
            times: [
                (metadata.mtime(), metadata.mtime_nsec()),
                (metadata.ctime(), metadata.ctime_nsec()),
            ],
        });
    }

    fn wants(&self, lowercase_name: &str) -> bool {
        match self.source.content {
            Content::Skills => lowercase_name == "skill.md",
            Content::Agents(Format::Codex) => lowercase_name.ends_with(".toml"),
            Content::Rules => [".md", ".mdc"].iter().any(|end| lowercase_name.ends_with(end)),
            Content::Workflows => [".js", ".mjs"].iter().any(|end| lowercase_name.ends_with(end)),
            Content::Agents(_) | Content::Commands => lowercase_name.ends_with(".md"),
        }
    }

    fn warn(&mut self, path: &Path, text: &str) {
        self.scan.problems.push(Fault::whole(text).warning(path));
    }

    fn cannot_read(&mut self, path: &Path, error: &io::Error) {
        self.scan.problems.push(unreadable(error).error(path));
    }
}

pub(crate) fn unreadable(error: &io::Error) -> Fault {
    Fault::whole(format!("cannot be read: {error}; fix its permissions or its link"))
}
