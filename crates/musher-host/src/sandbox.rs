//! A session's sandbox: which kind this system offers, and what its commands share.

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{Access, Ending, Level, Output, Program, Room, Scratch, platform, task};

/// Names the one [`Level`] to try, or is `none`.
const LEVEL_VARIABLE: &str = "MUSHER_SANDBOX";
/// The longest that a trial of the sandbox may take.
const TRIAL_LIMIT: Duration = Duration::from_secs(60);
const TEMPORARY_PREFIX: &str = "musher-session-";

/// Whether `path` is in any session's temporary folder.
pub fn is_temporary(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()))
}

impl Level {
    /// The name that users see and write.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
        }
    }

    /// The strongest level that works here. The first call finds out by running a command in it.
    pub async fn available() -> io::Result<Option<Self>> {
        static AVAILABLE: OnceCell<Option<Level>> = OnceCell::const_new();
        AVAILABLE.get_or_try_init(Self::probe).await.copied()
    }

    /// Whether some level works here. A kernel that says it can sandbox is taken at its word, which
    /// spares a session that runs no command the trial.
    pub async fn is_expected() -> bool {
        let is_free = env::var_os(LEVEL_VARIABLE).is_none_or(|name| name.is_empty());
        // A trial that fails is made again for the first command.
        is_free && platform::has_own_sandbox() || !matches!(Self::available().await, Ok(None))
    }

    async fn probe() -> io::Result<Option<Self>> {
        let only = env::var_os(LEVEL_VARIABLE).filter(|name| !name.is_empty());
        let known = Vec::from_iter(platform::LEVELS.iter().map(|level| level.name()));
        if let Some(name) =
            only.as_ref().filter(|name| *name != "none" && known.iter().all(|it| name != it))
        {
            let (name, known) = (name.display(), known.join(", "));
            let fix = format!("{LEVEL_VARIABLE} is `{name}`; use {known} or none, or unset it");
            return Err(io::Error::other(fix));
        }
        for &level in platform::LEVELS {
            if only.as_ref().is_none_or(|name| name == level.name()) && level.works().await? {
                return Ok(Some(level));
            }
        }
        Ok(None)
    }

    /// Whether a command runs at this level. An error says nothing about the level.
    pub async fn works(self) -> io::Result<bool> {
        let sandbox = Sandbox::at(self);
        sandbox.temporary_folder()?;
        let trial = async {
            let room = sandbox.room_at(self).await?;
            let confinement = room.confine(Access::default()).await;
            let program = Program::new("/bin/sh").args(["-c", ":"]).current_dir("/");
            let program = program.confined(confinement.ok_or(io::ErrorKind::Unsupported)?);
            program.output(TRIAL_LIMIT, 0, &CancellationToken::new()).await
        };
        let trial = trial.await;
        sandbox.close().await;
        has_passed(trial)
    }
}

/// Whether a trial shows that its level works. A transient failure is an error, not a no.
fn has_passed(trial: io::Result<Output>) -> io::Result<bool> {
    match trial {
        Ok(Output { ending: Ending::TimedOut, .. }) => {
            Err(io::Error::new(io::ErrorKind::TimedOut, "the sandbox did not start in time"))
        }
        Ok(output) => Ok(output.is_success()),
        // A keeper's errors come as text, so one with a number is our own.
        Err(error) if error.raw_os_error().is_some() || platform::is_passing(&error) => Err(error),
        Err(_refused) => Ok(false),
    }
}

/// One session's sandbox. It costs nothing until it is first used.
#[derive(Debug, Default)]
pub struct Sandbox {
    level: Option<Level>,
    temporary: Mutex<Option<Scratch>>,
    room: OnceCell<Room>,
}

impl Sandbox {
    /// A sandbox of exactly this level. The default one takes [`Level::available`].
    pub fn at(level: Level) -> Self {
        Self { level: Some(level), ..Self::default() }
    }

    /// The session's temporary folder, as it is named outside.
    pub fn temporary_folder(&self) -> io::Result<PathBuf> {
        let mut held = self.temporary.lock().unwrap_or_else(PoisonError::into_inner);
        let with_fix = |error: io::Error| {
            io::Error::new(error.kind(), format!("{error}; set TMPDIR to a writable directory"))
        };
        let folder = match &*held {
            Some(folder) => folder,
            None => held.insert(
                Scratch::temporary_in(&env::temp_dir(), TEMPORARY_PREFIX).map_err(with_fix)?,
            ),
        };
        Ok(folder.path().into())
    }

    /// The session's own room. `None` if this system has no sandbox.
    pub async fn room(&self) -> io::Result<Option<&Room>> {
        let level = if self.level.is_some() { self.level } else { Level::available().await? };
        let Some(level) = level else { return Ok(None) };
        self.room_at(level).await.map(Some)
    }

    /// That room, if it has been asked for.
    pub fn opened(&self) -> Option<&Room> {
        self.room.get()
    }

    async fn room_at(&self, level: Level) -> io::Result<&Room> {
        self.room.get_or_try_init(async || Room::open(level, self.temporary_folder()?).await).await
    }

    /// Removes the session's temporary files, and those that a killed Musher left. Stop the
    /// session's programs first.
    pub async fn close(&self) {
        if let Some(room) = self.room.get() {
            room.close().await;
        }
        let own = self.temporary.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(own) = own else { return };
        task::blocking(move || {
            drop(own);
            Scratch::abandoned_in(&env::temp_dir(), TEMPORARY_PREFIX).for_each(|it| it.remove());
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{keeper::wire::Report, platform::Context};

    /// The verdict on a trial whose keeper met `error`.
    fn verdict(error: io::Error) -> Option<bool> {
        let error = Err::<(), _>(error).context(|| "set up the sandbox".into()).unwrap_err();
        let report = Report::take_from(&mut Report::Failed(error).encode());
        let Some(Report::Failed(error)) = report else { panic!("{report:?}") };
        has_passed(Err(error)).ok()
    }

    #[test]
    fn only_a_refusal_rules_a_level_out() {
        for refusal in [libc::EPERM, libc::ENOSPC, libc::ENOSYS] {
            assert_eq!(verdict(io::Error::from_raw_os_error(refusal)), Some(false));
        }
        for shortage in [libc::EAGAIN, libc::ENOMEM, libc::EMFILE, libc::ENFILE] {
            let error = || io::Error::from_raw_os_error(shortage);
            assert_eq!([error(), io::Error::other(error())].map(verdict), [None; 2]);
        }
        assert!(has_passed(Err(io::ErrorKind::TimedOut.into())).is_err());
        let (stdout, stderr) = Default::default();
        let slow = Output { ending: Ending::TimedOut, stdout, stderr, is_truncated: false };
        assert!(has_passed(Ok(slow)).is_err());
    }
}
