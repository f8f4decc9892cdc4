//! Gives each command the guard on its repository that the sandbox allows.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use futures_util::future::OptionFuture;
use musher_host::{
    Family, Overlay, Room,
    task::{self, Task},
};
use musher_protocol::lock;
use tokio::sync::{AcquireError, OnceCell, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::{
    Git, Identity, Notes, Repository,
    copy::Copy,
    draft::{Draft, Marks, Withholding},
};
use crate::tree::about;

/// One session's guards.
pub(crate) struct Guards {
    home: PathBuf,
    secrets: Vec<String>,
    /// Guards work one at a time, so that each sees what the last one did.
    turn: Semaphore,
    has_recovered: OnceCell<()>,
    /// By common git directory: its copy, or `None` where an overlay does instead.
    copies: Mutex<HashMap<PathBuf, Option<Arc<Copy>>>>,
    /// Removes the last finished draft, which no call need wait for.
    removal: Mutex<Option<Task<()>>>,
    /// The author that commands have set in git's settings.
    identity: Mutex<Identity>,
    marks: Arc<Marks>,
}

/// Filters one command's changes to its repository.
pub(crate) struct Guard {
    guards: Arc<Guards>,
    /// What the command must see in place of the git directory, if not the real one.
    pub(crate) overlay: Option<Overlay>,
    withholding: Withholding,
    /// `None` while it is [`Held`], and once the command is over.
    kind: Mutex<Option<Kind>>,
    holders: Semaphore,
}

/// The sole use of a guard's kind, which goes back however that use ends.
struct Held<'a> {
    kind: Option<Kind>,
    guard: &'a Guard,
    _permit: Result<SemaphorePermit<'a>, AcquireError>,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        *lock(&self.guard.kind) = self.kind.take();
    }
}

enum Kind {
    Draft(Box<Draft>),
    Copy(Arc<Copy>),
}

impl Guards {
    /// They keep their files in `home`. Git does not get the variables `secrets`.
    pub(crate) fn new(home: PathBuf, secrets: Vec<String>) -> Arc<Self> {
        let (has_recovered, copies, removal, identity, marks) = Default::default();
        Arc::new(Self {
            home,
            secrets,
            turn: Semaphore::new(1),
            has_recovered,
            copies,
            removal,
            identity,
            marks,
        })
    }

    /// The settings that hold for this session's commands, and are not the repository's.
    pub(crate) fn identity(&self) -> Identity {
        lock(&self.identity).clone()
    }

    /// The command's git will take the tracked files among `hidden` to be unchanged.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        repository: Repository,
        hidden: &[PathBuf],
        room: &Room,
    ) -> Result<Guard, String> {
        self.has_recovered.get_or_init(|| self.recover()).await;
        let (home, common) = (self.home.clone(), repository.common.clone());
        let withholding = Withholding { hidden: hidden.into(), marks: Arc::clone(&self.marks) };
        let mut overlay = None;
        let kind = match self.copy_of(&repository, room).await? {
            None => {
                let draft = task::blocking(move || Draft::begin(&home, repository)).await;
                let mut draft = Box::new(draft.map_err(about(&common))?);
                // If this fails, git tells the command what is wrong with the index.
                _ = Box::pin(draft.withhold(&withholding, &self.git())).await;
                overlay = Some(draft.overlay());
                Kind::Draft(draft)
            }
            Some(copy) => {
                let _turn = self.turn.acquire().await;
                let refresh = move || copy.refresh(is_alone(&copy)).map(|()| copy);
                Kind::Copy(task::blocking(refresh).await.map_err(about(&common))?)
            }
        };
        Ok(Guard {
            guards: Arc::clone(self),
            overlay,
            withholding,
            kind: Some(kind).into(),
            holders: Semaphore::new(1),
        })
    }

    async fn copy_of(
        &self,
        repository: &Repository,
        room: &Room,
    ) -> Result<Option<Arc<Copy>>, String> {
        let common = &repository.common;
        if let Some(known) = lock(&self.copies).get(common) {
            return Ok(known.clone());
        }
        let trial = Draft::begin(&self.home, repository.clone()).map_err(about(common))?;
        let has_overlay = room.can_mount(trial.overlay()).await;
        self.remove(trial).await;
        let copy = (!has_overlay).then(|| Copy::new(&self.home, repository.clone()));
        let copy = copy.transpose().map_err(about(common))?.map(Arc::new);
        Ok(lock(&self.copies).entry(common.clone()).or_insert(copy).clone())
    }

    /// Settles what interrupted commands left behind, in this process or in one that crashed.
    pub(crate) async fn recover(&self) {
        let (_turn, git, home) = (self.turn.acquire().await, self.git(), self.home.clone());
        let find = move || (Draft::abandoned_in(&home), Copy::abandoned_in(&home));
        let (drafts, copies) = task::blocking(find).await;
        // What fails stays, and is tried again by the next session.
        for mut draft in drafts {
            if draft.settle(&git, true, &mut Notes::default()).await.is_ok() {
                self.remove(draft).await;
            }
        }
        for copy in copies.into_iter().map(Arc::new) {
            if Arc::clone(&copy).settle(&git, &mut Notes::default()).await.is_ok() {
                task::blocking(move || copy.scratch.remove()).await;
            }
        }
    }

    /// Forgets a git directory that is about to be removed or made afresh.
    pub(crate) fn forget(&self, common: &Path) {
        lock(&self.copies).remove(common).flatten().inspect(|copy| copy.scratch.remove());
    }

    /// Call it once the session's commands have ended.
    pub(crate) async fn close(&self) {
        if self.has_recovered.initialized() {
            lock(&self.copies).clear();
            self.recover().await;
            let last = lock(&self.removal).take();
            OptionFuture::from(last).await;
        }
    }

    async fn remove(&self, draft: Draft) {
        let folder = draft.finish();
        let removal = Task::spawn(task::blocking(move || folder.remove()));
        let earlier = lock(&self.removal).replace(removal);
        OptionFuture::from(earlier).await;
    }

    fn git(&self) -> Git {
        Git::searching_from(Path::new("/"), &self.secrets, &CancellationToken::new())
    }
}

/// Whether the session's table and one command are all that hold `copy`.
fn is_alone(copy: &Arc<Copy>) -> bool {
    Arc::strong_count(copy) <= 2
}

impl Guard {
    async fn hold(&self) -> Held<'_> {
        let _permit = self.holders.acquire().await;
        Held { kind: lock(&self.kind).take(), guard: self, _permit }
    }

    /// Whether the running `command` has git work that is ready to be settled.
    pub(crate) async fn has_finished_work(&self, command: Family) -> bool {
        let Some(Kind::Draft(draft)) = &self.hold().await.kind else { return false };
        draft.has_finished_work(command).await
    }

    /// Lets the running command see what others have done. `remount` refreshes its overlay.
    pub(crate) async fn refresh(&self, remount: impl Future<Output = io::Result<()>>) {
        if let Some(Kind::Draft(draft)) = &mut self.hold().await.kind {
            draft.refresh(&self.withholding, &self.guards.git(), remount).await;
        }
    }

    /// Makes the repository hold what the command has so far done and may do. Gives notes for the
    /// model. Call it for the last time with `is_over`, once all of its processes have gone.
    pub(crate) async fn settle(&self, is_over: bool) -> Vec<String> {
        let kind = &mut self.hold().await.kind;
        let (_turn, git) = (self.guards.turn.acquire().await, self.guards.git());
        let mut notes = Notes::default();
        let settled = match kind {
            Some(Kind::Draft(draft)) => draft.settle(&git, is_over, &mut notes).await,
            Some(Kind::Copy(copy)) => Arc::clone(copy).settle(&git, &mut notes).await,
            None => return Vec::new(),
        };
        match (kind.take_if(|_| is_over), settled) {
            (Some(_), Err(cause)) => {
                notes.lines.push(format!("Git's state may be incomplete: {cause}"))
            }
            (Some(Kind::Draft(draft)), _) => self.guards.remove(*draft).await,
            (Some(Kind::Copy(copy)), _) if is_alone(&copy) => copy.scratch.remove_note(),
            // What fails while the command runs is tried again.
            _ => {}
        }
        lock(&self.guards.identity).extend(notes.identity.clone());
        notes.finish()
    }
}
