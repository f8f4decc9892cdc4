//! Which process owns a session.
//!
//! A lease is a lock on a range of one empty file. The locks belong to an open file description,
//! so they exclude each other within a process too, and the kernel drops them when it dies. They
//! can be looked at without being taken, and there is nothing to write or to clean up.
//!
//! The session's id gives the range's start. Its length is the holder's pid, which the kernel does
//! not report for this kind of lock.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    process,
    sync::Arc,
    time::Duration,
};

use musher_protocol::SessionId;
use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};
use tokio::time::{Instant, sleep};

use crate::{StoreError, database::create_private_folder};

/// The length of one session's part of the file. No pid on Linux or macOS is larger.
const SLOT_BYTES: i64 = 1 << 22;
/// How many parts fit a file offset. Two ids that shared one could only not be open at once.
const SLOTS: u64 = 1 << 40;
/// How long to wait for the lock of a killed process, which a child holds until its `exec`.
const MAX_AFTERLIFE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// The sole right to write to a session, held until this and its clones are dropped.
#[derive(Debug, Clone)]
pub struct Lease(Arc<Lock>);

impl Lease {
    /// The session.
    pub fn id(&self) -> SessionId {
        self.0.id
    }
}

#[derive(Debug)]
struct Lock {
    id: SessionId,
    file: File,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child shares the description from its fork until its exec. If
        // this fails, the lock goes then.
        let _ = control(&self.file, Request::Unlock, self.id);
    }
}

/// The leases on one store's sessions.
#[derive(Debug)]
pub(crate) struct Leases {
    path: PathBuf,
}

impl Leases {
    pub(crate) fn new(folder: &Path) -> Result<Self, StoreError> {
        create_private_folder(folder)?;
        Ok(Self { path: folder.join("sessions.lock") })
    }

    pub(crate) async fn take(&self, id: SessionId) -> Result<Lease, StoreError> {
        let deadline = Instant::now() + MAX_AFTERLIFE;
        let has_gone = |pid: u32| {
            Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
        };
        loop {
            match self.try_take(id, process::id()) {
                Err(StoreError::InUse { pid, .. })
                    if pid.is_none_or(has_gone) && Instant::now() < deadline =>
                {
                    sleep(RETRY_PAUSE).await
                }
                outcome => return outcome,
            }
        }
    }

    fn try_take(&self, id: SessionId, pid: u32) -> Result<Lease, StoreError> {
        let file = self.open()?;
        match control(&file, Request::Lock(pid), id) {
            Ok(_) => Ok(Lease(Arc::new(Lock { id, file }))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Err(StoreError::InUse { id, pid: self.holder(id)? })
            }
            Err(error) => Err(StoreError::io(&self.path, &error)),
        }
    }

    /// The pid of the process that holds the session, if one does.
    pub(crate) fn holder(&self, id: SessionId) -> Result<Option<u32>, StoreError> {
        let found = control(&self.open()?, Request::Look, id)
            .map_err(|error| StoreError::io(&self.path, &error))?;
        Ok((found.l_type != libc::F_UNLCK as libc::c_short).then_some(found.l_len as u32))
    }

    fn open(&self) -> Result<File, StoreError> {
        let file = File::options().append(true).create(true).mode(0o600).open(&self.path);
        file.map_err(|error| StoreError::io(&self.path, &error))
    }
}

#[derive(Clone, Copy)]
enum Request {
    /// For the process with this id.
    Lock(u32),
    Unlock,
    Look,
}

#[expect(unsafe_code, reason = "neither std nor rustix locks a range of a file")]
fn control(file: &File, request: Request, id: SessionId) -> io::Result<libc::flock> {
    let (command, kind) = match request {
        Request::Lock(_) => (libc::F_OFD_SETLK, libc::F_WRLCK),
        Request::Unlock => (libc::F_OFD_SETLK, libc::F_UNLCK),
        Request::Look => (libc::F_OFD_GETLK, libc::F_WRLCK),
    };
    let pid = if let Request::Lock(pid) = request { pid } else { process::id() };
    let mut range = libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: (id.bits() % SLOTS) as i64 * SLOT_BYTES,
        l_len: i64::from(pid).min(SLOT_BYTES),
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and these commands take a pointer to one `flock`, which
    // outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(range),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lock_that_has_outlived_its_process_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let (leases, id) = (Leases::new(folder.path()).unwrap(), SessionId::from_random(1));
        let left = leases.try_take(id, SLOT_BYTES as u32).unwrap();
        let (taken, ()) = tokio::join!(biased; leases.take(id), async { drop(left) });
        assert_eq!(taken.unwrap().id(), id);
    }
}
