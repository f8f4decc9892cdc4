//! One end's account of the files that the other end has, from which it works out what to send.
//!
//! A file is followed unless git would ignore it, and then for as long as it exists. It all blocks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    ffi::OsStr,
    fs::{self, Metadata},
    io::{self, ErrorKind, Write},
    mem,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use musher_host::{Place, disk, open, task::blocking};
use musher_protocol::{lock, path::is_absent};
use musher_snapshots::Watcher;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use super::object::{self, Blob, Kind, MAX_FILE_BYTES};
use crate::tree::{self, Stamp};

/// A batch is full with this much content.
const BATCH_BYTES: usize = 1 << 20;
/// Linux's own limit on a path.
const MAX_PATH_BYTES: usize = 4096;
/// A file system's clock is coarse, so what changed this lately may change again unnoticed.
const UNSETTLED: Duration = Duration::from_secs(2);
const IGNORE_FILE: &str = ".gitignore";

/// A path from the top of the workspace, as text whatever its bytes are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Name(String);

impl Name {
    fn of(path: &Path) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        Self(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    /// `None` unless it stays inside the workspace, and outside any repository's own files.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        let bytes = Vec::from_iter(percent_decode_str(&self.0));
        let is_plain = |part: &[u8]| {
            !matches!(part, b"" | b"." | b"..") && !part.eq_ignore_ascii_case(b".git")
        };
        let is_valid = bytes.len() <= MAX_PATH_BYTES && bytes.split(|&it| it == b'/').all(is_plain);
        is_valid.then(|| OsStr::from_bytes(&bytes).into())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) name: Name,
    /// `None` if the file is gone.
    pub(crate) blob: Option<Blob>,
    /// In base64. An offer leaves it empty.
    object: String,
}

impl Change {
    pub(crate) fn object(&self) -> io::Result<Vec<u8>> {
        BASE64_STANDARD.decode(&self.object).map_err(io::Error::other)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// How many of the receiver's batches the sender had taken.
    taken: u64,
    pub(crate) changes: Vec<Change>,
    /// Files that do not travel.
    pub(crate) too_large: Vec<Name>,
}

/// What the other end has at one path.
#[derive(Default)]
struct Entry {
    /// `None` if that is not known.
    blob: Option<Blob>,
    /// That of the file here, when it last had that content.
    stamp: Option<Stamp>,
    modified: Option<SystemTime>,
}

/// Says of a file and its content whether it may be sent.
pub(crate) type Screen = Box<dyn Fn(&Path, &[u8]) -> bool + Send>;

pub(crate) struct Ledger {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    /// Without one, only the paths that are marked are looked at.
    watcher: Option<Watcher>,
    marks: BTreeSet<PathBuf>,
    /// What the last scan found, and has yet to be sent. Removals come first.
    pending: VecDeque<PathBuf>,
    ignores: HashMap<PathBuf, Gitignore>,
    /// The rules that hold where no `.gitignore` has a match.
    excludes: Gitignore,
    /// Paths that no rule leaves out.
    named: Vec<PathBuf>,
    screen: Screen,
    /// What the other end has sent, which needs no screening to go back.
    received: HashMap<PathBuf, Blob>,
    /// The files that did not pass the screen. The other end cannot change them.
    pub(crate) withheld: BTreeSet<PathBuf>,
    pub(crate) too_large: BTreeSet<PathBuf>,
    given: u64,
    taken: u64,
}

impl Ledger {
    /// A worker's, which notices changes by itself. `excludes` is in the form of a `.gitignore`.
    pub(crate) fn watching(root: PathBuf, excludes: &str) -> Self {
        let (watcher, mut rules) = (Some(Watcher::new(&root)), GitignoreBuilder::new(&root));
        excludes.lines().for_each(|line| _ = rules.add_line(None, line));
        let excludes = rules.build().unwrap_or_else(|_| Gitignore::empty());
        Self { watcher, excludes, ..Self::screening(root, Vec::new(), Box::new(|_, _| true)) }
    }

    /// A coordinator's.
    pub(crate) fn screening(root: PathBuf, named: Vec<PathBuf>, screen: Screen) -> Self {
        Self {
            root,
            entries: BTreeMap::new(),
            watcher: None,
            marks: BTreeSet::new(),
            pending: VecDeque::new(),
            ignores: HashMap::new(),
            excludes: Gitignore::empty(),
            named,
            screen,
            received: HashMap::new(),
            withheld: BTreeSet::new(),
            too_large: BTreeSet::new(),
            given: 0,
            taken: 0,
        }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn mark_all(&mut self) {
        self.marks.insert(PathBuf::new());
    }

    /// Follows `path`, even if git ignores it.
    pub(crate) fn follow(&mut self, path: PathBuf) {
        if Name::of(&path).path().is_some() && !self.entries.contains_key(&path) {
            self.doubt(path);
        }
    }

    /// Has the file at `path` sent, or removed there if it is not here.
    pub(crate) fn doubt(&mut self, path: PathBuf) {
        self.marks.insert(path.clone());
        self.entries.insert(path, Entry::default());
    }

    /// Every file, without its content, for an end that has none yet.
    pub(crate) fn offer(&mut self) -> Vec<Change> {
        self.entries.values_mut().for_each(|entry| *entry = Entry::default());
        (self.given, self.taken) = (0, 0);
        self.pending.clear();
        self.mark_all();
        let mut changes = self.pass_over();
        changes.retain(|change| change.blob.is_some());
        changes
    }

    /// The files that the other end is known to have.
    pub(crate) fn known(&self) -> BTreeMap<PathBuf, Blob> {
        self.entries
            .iter()
            .filter_map(|(path, it)| Some((path.clone(), it.blob.clone()?)))
            .collect()
    }

    /// Counts all changes so far as sent, and gives them without their content.
    pub(crate) fn pass_over(&mut self) -> Vec<Change> {
        self.scan();
        let (pending, mut batch) = (mem::take(&mut self.pending), Batch::default());
        pending.into_iter().for_each(|path| _ = self.add_change(&mut batch, path, false));
        batch.changes
    }

    /// The next changes to send. It looks for new ones unless it [has more](Self::has_more).
    pub(crate) fn next_batch(&mut self) -> Option<Batch> {
        if !self.has_more() {
            self.scan();
        }
        let (mut batch, mut bytes) = (Batch { taken: self.taken, ..Batch::default() }, 0);
        while bytes < BATCH_BYTES
            && let Some(path) = self.pending.pop_front()
        {
            bytes += self.add_change(&mut batch, path, true);
        }
        let has_news = !(batch.changes.is_empty() && batch.too_large.is_empty());
        self.given += u64::from(has_news);
        has_news.then_some(batch)
    }

    pub(crate) fn has_more(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Counts `batch` as taken, and tells whether it crossed one from this end on its way.
    pub(crate) fn begin_taking(&mut self, batch: &Batch) -> bool {
        self.taken += 1;
        batch.taken != self.given
    }

    /// Makes `path` as the other end has it. No link is followed.
    pub(crate) fn put(&mut self, path: &Path, file: Option<(&Blob, &[u8])>) -> io::Result<()> {
        let target = self.root.join(path);
        let Some((blob, content)) = file else {
            self.entries.remove(path);
            self.received.remove(path);
            return match Place::find(&target) {
                Ok(place) if !is_folder(&target) => disk::unless_gone(place.remove_file()),
                _ => Ok(()),
            };
        };
        let place = Place::make(&target)?;
        if is_folder(&target) && tree::walk(&target).all(|(_, found)| found.is_dir()) {
            disk::remove_all(&target)?;
        }
        place.with_draft(|draft| {
            match blob.kind {
                Kind::File => draft.create_file(0o666)?.write_all(content)?,
                Kind::Executable => draft.create_file(0o777)?.write_all(content)?,
                Kind::Link => draft.create_link(content)?,
            }
            draft.rename(&place)
        })?;
        self.received.insert(path.into(), blob.clone());
        let modified = target.symlink_metadata()?.modified().ok();
        self.entries.insert(path.into(), Entry { blob: Some(blob.clone()), stamp: None, modified });
        Ok(())
    }

    /// Adds the change at `path` to `batch`, if there is one. Gives about the bytes that it takes.
    fn add_change(&mut self, batch: &mut Batch, path: PathBuf, has_object: bool) -> usize {
        let name = Name::of(&path);
        let (blob, object) = match read(&self.root.join(&path)) {
            Ok((kind, content, found)) => {
                let (blob, stamp) = (Blob::of(kind, &content), settled(&found));
                let modified = found.modified().ok();
                if let Some(entry) = self.entries.get_mut(&path)
                    && entry.blob.as_ref() == Some(&blob)
                    // An agent resolves some conflicts with `touch`.
                    && (self.watcher.is_none() || entry.modified == modified)
                {
                    entry.stamp = stamp;
                    return 0;
                }
                if self.received.get(&path) != Some(&blob) && !(self.screen)(&path, &content) {
                    self.entries.remove(&path);
                    self.withheld.insert(path);
                    return 0;
                }
                let object = if has_object { object::pack(&content) } else { Ok(Vec::new()) };
                let Ok(object) = object else { return 0 };
                self.withheld.remove(&path);
                self.too_large.remove(&path);
                self.entries.insert(path, Entry { blob: Some(blob.clone()), stamp, modified });
                (Some(blob), BASE64_STANDARD.encode(object))
            }
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                batch.too_large.extend(self.too_large.insert(path).then_some(name));
                return 0;
            }
            Err(error) if is_absent(&error) && self.entries.remove(&path).is_some() => {
                (None, String::new())
            }
            // One that cannot be read now is looked at again when that changes.
            Err(_) => return 0,
        };
        let bytes = name.0.len() + object.len() + size_of::<Change>();
        batch.changes.push(Change { name, blob, object });
        bytes
    }

    fn scan(&mut self) {
        let mut marks = mem::take(&mut self.marks);
        marks.extend(self.watcher.iter_mut().flat_map(Watcher::take_marks));
        let widened = marks.into_iter().map(|mark| match mark.parent() {
            Some(folder) if mark.ends_with(IGNORE_FILE) => folder.to_owned(),
            _ => mark,
        });
        for top in disk::outermost(widened) {
            let mut files = BTreeMap::new();
            // A file that is followed by name may be in folders that nobody has listed.
            if self.entries.contains_key(&top) {
                top.ancestors().skip(1).for_each(|folder| self.watch(folder, &top));
            }
            if self.root.join(&top).parent().is_some_and(|it| open::directory(it).is_ok()) {
                self.list(top.clone(), &mut files);
            }
            let known = self.entries.range(top.clone()..).map(|(path, _)| path);
            let known = known.take_while(|path| path.starts_with(&top));
            for path in known.filter(|path| !files.contains_key(*path)) {
                self.pending.push_front(path.clone());
            }
            files.retain(|path, stamp| {
                self.entries.get(path).is_none_or(|entry| entry.stamp != Some(*stamp))
            });
            self.pending.extend(files.into_keys());
        }
    }

    /// Adds the files that are followed at or under `top`.
    fn list(&mut self, top: PathBuf, files: &mut BTreeMap<PathBuf, Stamp>) {
        let mut paths = vec![top];
        while let Some(path) = paths.pop() {
            let place = self.root.join(&path);
            let Ok(found) = place.symlink_metadata() else { continue };
            if !self.is_followed(&path, found.is_dir()) {
                continue;
            }
            if found.is_dir() {
                self.watch(&path, &path);
                self.ignores.remove(&path);
                let rules = place.join(IGNORE_FILE);
                if rules.symlink_metadata().is_ok_and(|found| found.is_file()) {
                    self.ignores.insert(path.clone(), Gitignore::new(rules).0);
                }
                paths.extend(disk::entries(place).map(|entry| path.join(entry.file_name())));
            } else if found.is_file() || found.is_symlink() {
                files.insert(path, tree::stamp(&found));
            }
        }
    }

    /// Where the system reports no changes to `folder`, every scan looks at `instead`.
    fn watch(&mut self, folder: &Path, instead: &Path) {
        if self.watcher.as_ref().is_some_and(|watcher| !watcher.watch(folder)) {
            self.marks.insert(instead.into());
        }
    }

    fn is_followed(&self, path: &Path, is_folder: bool) -> bool {
        let next = self.entries.range(path.to_owned()..).next();
        let is_named = |named: &PathBuf| path.starts_with(named) || named.starts_with(path);
        let mut steps = path.ancestors().filter(|step| !step.as_os_str().is_empty());
        if steps.clone().any(|step| step.ends_with(".git")) {
            return false;
        }
        next.is_some_and(|(known, _)| known == path || (is_folder && known.starts_with(path)))
            || self.named.iter().any(is_named)
            || !steps.any(|step| self.is_ignored(step, is_folder || step != path))
    }

    /// By its own name, whatever holds of the folders above it.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let rules = path.ancestors().skip(1).filter_map(|folder| self.ignores.get(folder));
        let whole = self.root.join(path);
        let mut matches = rules.chain([&self.excludes]).map(|it| it.matched(&whole, is_folder));
        matches.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }
}

/// A ledger for use on the blocking pool.
#[derive(Clone)]
pub(crate) struct SharedLedger(Arc<Mutex<Ledger>>);

impl SharedLedger {
    pub(crate) fn new(ledger: Ledger) -> Self {
        Self(Arc::new(Mutex::new(ledger)))
    }

    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger) -> T + Send + 'static,
    ) -> T {
        let ledger = Arc::clone(&self.0);
        blocking(move || work(&mut lock(&ledger))).await
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Anything but a file or a link that is reached through no link counts as absent.
fn read(path: &Path) -> io::Result<(Kind, Vec<u8>, Metadata)> {
    let absent = |error: io::Error| match error.kind() {
        ErrorKind::PermissionDenied => error,
        _ => ErrorKind::NotFound.into(),
    };
    let found = Place::find(path).map_err(absent).and_then(|_| path.symlink_metadata())?;
    let (kind, content) = if found.is_symlink() {
        (Kind::Link, fs::read_link(path)?.into_os_string().into_encoded_bytes())
    } else if found.is_file() {
        let kind = if found.mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
        (kind, open::read(path, MAX_FILE_BYTES)?)
    } else {
        return Err(ErrorKind::NotFound.into());
    };
    Ok((kind, content, found))
}

fn settled(found: &Metadata) -> Option<Stamp> {
    disk::changed_at(found).elapsed().is_ok_and(|age| age > UNSETTLED).then(|| tree::stamp(found))
}
