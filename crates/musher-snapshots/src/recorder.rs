//! Opening and closing one session's spans.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Instant, SystemTime},
};

use musher_host::disk::outermost;

use crate::{
    Blob, Error, Lender, MAX_TIME, Snapshots,
    irreplaceable::Irreplaceable,
    item::Item,
    names::Names,
    nested,
    scan::{Entry, Scan},
    shelf::{self, Shelf, Snapshot, Span},
    take::Take,
    watch::Watcher,
};

/// The span of [`Recorder::prepare`], which keeps its snapshot on the shelf. No prompt has this number.
const PREPARATION: Span = Span { prompt: 0, is_shared: false, head: None };

/// Takes one session's snapshots. After the first, each looks only at what has changed.
pub struct Recorder {
    pub(crate) snapshots: Snapshots,
    pub(crate) lender: Arc<dyn Lender>,
    pub(crate) watcher: Watcher,
    /// The first snapshot of the span that is open.
    pub(crate) opening: Option<Snapshot>,
    has_taken: bool,
    names: Names,
    /// The files that found no room or time in the snapshot of [`Recorder::prepare`].
    crowded_out: usize,
    changed: Vec<PathBuf>,
}

/// What may have changed, as it is now.
struct Listing {
    began: SystemTime,
    tops: Vec<PathBuf>,
    entries: Vec<Entry>,
    /// What the lender has, if it has been asked since `began`.
    blobs: Option<HashMap<PathBuf, Blob>>,
}

impl Recorder {
    /// It stores nothing before the first [`Recorder::turn`] or [`Recorder::prepare`].
    pub fn new(snapshots: Snapshots, lender: Arc<dyn Lender>) -> Self {
        let watcher = Watcher::new(&snapshots.workspace);
        let (opening, has_taken, names, crowded_out, changed) = Default::default();
        Self { snapshots, lender, watcher, opening, has_taken, names, crowded_out, changed }
    }

    /// Takes the first snapshot ahead of the first span, which then looks only at what has changed.
    /// If it fails or is cancelled it stores nothing, and that span tries again.
    pub fn prepare(&mut self, is_cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
        if self.has_taken {
            return Ok(());
        }
        let (session, is_first) = (self.snapshots.session, !self.snapshots.shelf_path().exists());
        let go_on = || if is_cancelled() { Err(Error::Cancelled) } else { Ok(()) };
        let prepared = self.change(&self.snapshots.shelf()?, |recorder, shelf| {
            let listing = recorder.list_first(shelf, is_cancelled)?;
            go_on()?;
            let (snapshot, crowded_out) = recorder.store(shelf, listing, is_cancelled)?;
            go_on()?;
            shelf.add_span(session, &PREPARATION, Ok(snapshot))?;
            shelf.end_span(session, snapshot).map(|()| crowded_out)
        });
        self.has_taken = prepared.is_ok();
        self.make_room(is_first);
        prepared.map(|crowded_out| self.crowded_out = crowded_out)
    }

    /// Closes the span that is open and opens `next`, at one snapshot. Gives the number of files
    /// that found no room or time in it.
    pub fn turn(
        &mut self,
        next: Option<&Span>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<usize, Error> {
        let is_first = !self.snapshots.shelf_path().exists();
        let turned = match self.try_turn(next, is_cancelled) {
            // A power cut can do this, since nothing is synced.
            Err(error) if shelf::is_damage(&error) => {
                shelf::remove(&self.snapshots.shelf_path())?;
                self.try_turn(next, is_cancelled)
            }
            turned => turned,
        };
        let snapshots = &self.snapshots;
        if let (Err(error), Some(next)) = (&turned, next) {
            // All that it wrote has been rolled back. An undo is to tell why it knows nothing.
            _ = snapshots.shelf().and_then(|it| it.add_span(snapshots.session, next, Err(error)));
        }
        self.make_room(is_first);
        turned.map(|crowded_out| crowded_out + mem::take(&mut self.crowded_out))
    }

    /// A failure is no reason to do without the snapshot.
    fn make_room(&self, is_first: bool) {
        let snapshots = &self.snapshots;
        _ = if is_first { snapshots.make_room_among_others() } else { snapshots.make_room() };
    }

    /// The files that changed in the span which the last [`Recorder::turn`] closed.
    pub fn take_changed(&mut self) -> Vec<PathBuf> {
        mem::take(&mut self.changed)
    }

    fn try_turn(
        &mut self,
        next: Option<&Span>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<usize, Error> {
        let (session, opening) = (self.snapshots.session, self.opening.take());
        let (snapshot, crowded_out) =
            self.change(&self.snapshots.shelf()?, |recorder, shelf| {
                let (snapshot, crowded_out) = recorder.take(shelf, is_cancelled)?;
                opening.map(|_| shelf.end_span(session, snapshot)).transpose()?;
                let changes = opening.map(|it| shelf.changes(it, snapshot)).transpose()?;
                let is_file = |item: &Item| !item.is_folder() && *item != Item::Ignored;
                let files = changes.into_iter().flatten().filter(|(path, sides)| {
                    sides.iter().flatten().any(is_file) && nested::git_dir_of(path).is_none()
                });
                recorder.changed = files.map(|(path, _)| path).collect();
                next.map(|span| shelf.add_span(session, span, Ok(snapshot))).transpose()?;
                Ok((snapshot, crowded_out))
            })?;
        self.opening = next.map(|_| snapshot);
        Ok(crowded_out)
    }

    /// One transaction. If it is rolled back, what it had been told of is looked for again.
    pub(crate) fn change<T>(
        &mut self,
        shelf: &Shelf,
        work: impl FnOnce(&mut Self, &Shelf) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let changed = shelf.change(|shelf| work(self, shelf));
        changed.inspect_err(|_| self.watcher.mark(""))
    }

    pub(crate) fn take(
        &mut self,
        shelf: &Shelf,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(Snapshot, usize), Error> {
        let listing = self.list_changes(shelf, is_cancelled)?;
        self.store(shelf, listing, is_cancelled)
    }

    /// A repository's first snapshot needs the lender, which takes as long to answer as the listing.
    fn list_first(
        &mut self,
        shelf: &Shelf,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Listing, Error> {
        if shelf.keeps_a_span()? || !self.snapshots.workspace.join(".git").exists() {
            return self.list_changes(shelf, is_cancelled);
        }
        let (began, lender) = (SystemTime::now(), Arc::clone(&self.lender));
        thread::scope(|scope| {
            let blobs = scope.spawn(|| lender.blobs());
            let listing = self.list_changes(shelf, is_cancelled)?;
            Ok(Listing { began, blobs: blobs.join().ok(), ..listing })
        })
    }

    fn list_changes(
        &mut self,
        shelf: &Shelf,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Listing, Error> {
        // Without a span, the shelf may have dropped its latest versions.
        if !shelf.keeps_a_span()? || self.names.is_full() {
            self.watcher.mark("");
        }
        let (began, mut marks) = (SystemTime::now(), self.watcher.take_marks());
        let mut tops = tops_of(shelf, &marks)?;
        let mut entries = self.list(&tops, is_cancelled);
        if tops == [PathBuf::new()] {
            self.names = Names::of(&entries);
            return Ok(Listing { began, tops, entries, blobs: None });
        }
        let other_names = self.names.missing_from(&entries);
        if !other_names.is_empty() {
            marks.extend(other_names);
            tops = tops_of(shelf, &marks)?;
            entries = self.list(&tops, is_cancelled);
        }
        self.names.learn(&entries);
        Ok(Listing { began, tops, entries, blobs: None })
    }

    fn store(
        &mut self,
        shelf: &Shelf,
        Listing { began, tops, entries, blobs }: Listing,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(Snapshot, usize), Error> {
        let deadline = Instant::now() + MAX_TIME;
        let take = Take {
            workspace: &self.snapshots.workspace,
            shelf,
            lender: Some(&*self.lender),
            blobs,
            room_bytes: self.snapshots.room_bytes(),
            is_retrying: !mem::replace(&mut self.has_taken, true),
            began,
            is_over: &|| Instant::now() > deadline || is_cancelled(),
        };
        take.run(&tops, entries)
    }

    fn list(&mut self, tops: &[PathBuf], is_cancelled: &dyn Fn() -> bool) -> Vec<Entry> {
        if tops.is_empty() {
            return Vec::new();
        }
        let (workspace, deadline): (&Path, _) =
            (&self.snapshots.workspace, Instant::now() + MAX_TIME);
        let scan = Scan {
            workspace,
            excluded: &self.snapshots.own_files(),
            watcher: &mut self.watcher,
            selection: &mut Irreplaceable::of(workspace),
            is_over: &|| Instant::now() > deadline || is_cancelled(),
        };
        scan.list(tops)
    }
}

/// The outermost of `marks`. A folder that has been moved keeps its watch, also where it is not wanted.
fn tops_of(shelf: &Shelf, marks: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>, Error> {
    let mut tops = Vec::new();
    for top in outermost(marks.iter().cloned()) {
        let folder = top.parent().filter(|it| !it.as_os_str().is_empty());
        let above = folder.map(|folder| shelf.latest_at(folder)).transpose()?;
        tops.extend(above.is_none_or(|it| it.is_some_and(|it| it.item.is_folder())).then_some(top));
    }
    Ok(tops)
}
