//! Signals, sessions and limits, which are the same on every supported system.

use std::{
    io,
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use rustix::{
    io::{Errno, FdFlags, fcntl_setfd},
    process::{Pid, Resource, Rlimit, getrlimit, setrlimit, setsid, test_kill_process},
};

use crate::disk;

/// The folder that lists this process's open files.
const OPEN_FILES: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
/// The soft limits on open files to try, in order. macOS refuses more than the second.
const OPEN_FILE_LIMITS: [u64; 2] = [65_536, 10_240];

static ORIGINAL_OPEN_FILE_LIMIT: OnceLock<u64> = OnceLock::new();
/// The socket that the handler of SIGCHLD writes to.
static CHILD_ENDED: AtomicI32 = AtomicI32::new(-1);

/// What a command's processes use.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Since it started.
    pub(crate) cpu: Duration,
    pub(crate) bytes: u64,
}

/// Lets this process open enough files for hundreds of agents.
///
/// Programs get the original limit back, because one that uses `select` breaks above it.
pub fn raise_open_file_limit() {
    let Rlimit { current: Some(original), maximum } = getrlimit(Resource::Nofile) else { return };
    let wanted = OPEN_FILE_LIMITS.map(|limit| limit.min(maximum.unwrap_or(u64::MAX)));
    if wanted.into_iter().any(|limit| limit > original && set_open_file_limit(limit).is_ok()) {
        ORIGINAL_OPEN_FILE_LIMIT.get_or_init(|| original);
    }
}

/// The soft limit on open files before [`raise_open_file_limit`] raised it.
pub(crate) fn original_open_file_limit() -> Option<u64> {
    ORIGINAL_OPEN_FILE_LIMIT.get().copied()
}

fn set_open_file_limit(limit: u64) -> rustix::io::Result<()> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) })
}

/// Whether process `pid` exists, whoever owns it.
pub(crate) fn is_running(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// Blocks every signal but SIGCHLD, so that only its socket tells a keeper to end.
pub(crate) fn block_signals() {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before the other calls read it.
    unsafe {
        libc::sigfillset(signals.as_mut_ptr());
        libc::sigdelset(signals.as_mut_ptr(), libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_SETMASK, signals.as_ptr(), ptr::null_mut());
    }
}

/// Closes the files that whoever started Musher left open, which would lead out of a sandbox.
pub(crate) fn close_inherited_files() {
    let entries = disk::entries(OPEN_FILES);
    let files: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for file in files.into_iter().filter(|&file| file > libc::STDERR_FILENO) {
        // SAFETY: a process calls this before it opens anything, so nothing owns these. The one
        // that listed them is closed already, and closing it again fails harmlessly.
        unsafe { libc::close(file) };
    }
}

/// Returns a socket that becomes readable whenever a child ends.
pub(crate) fn watch_children() -> io::Result<UnixStream> {
    extern "C" fn on_child_ended(_signal: libc::c_int) {
        // SAFETY: the socket was stored before this handler was set, and is never closed.
        let socket = unsafe { BorrowedFd::borrow_raw(CHILD_ENDED.load(Ordering::Relaxed)) };
        // A full socket is readable already.
        let _ = rustix::io::write(socket, &[0]);
    }
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    CHILD_ENDED.store(writer.into_raw_fd(), Ordering::Relaxed);
    // SAFETY: the handler makes one `write`, which is safe in a signal handler.
    unsafe { libc::signal(libc::SIGCHLD, on_child_ended as *const () as libc::sighandler_t) };
    Ok(reader)
}

/// Runs `step` in `command`'s process just before the program starts. Only a keeper may call this,
/// unless `step` makes nothing but system calls.
pub(super) fn before_exec(
    command: &mut Command,
    step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: a keeper has one thread, so no lock is held when it forks and any code may run.
    // System calls take no lock.
    unsafe { command.pre_exec(step) };
}

/// Opens a pseudo-terminal: the controlling end, and the program's.
pub(crate) fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut near, mut far) = (-1, -1);
    // SAFETY: the call takes null for the name, settings and size. If it succeeds, both numbers are
    // open files that nothing else owns.
    let ends = unsafe {
        let (name, settings, size) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        if libc::openpty(&raw mut near, &raw mut far, name, settings, size) != 0 {
            return Err(io::Error::last_os_error());
        }
        [OwnedFd::from_raw_fd(near), OwnedFd::from_raw_fd(far)]
    };
    ends.iter().try_for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC))?;
    Ok(ends.into())
}

/// Makes `command` start away from Musher's terminal, and with the signals and limits that programs
/// expect. If it `has_terminal` as its input, that controls it.
pub(crate) fn detach(command: &mut Command, open_file_limit: Option<u64>, has_terminal: bool) {
    before_exec(command, move || {
        setsid()?;
        if has_terminal {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        open_file_limit.map(set_open_file_limit).transpose()?;
        let mut none = MaybeUninit::uninit();
        // SAFETY: default actions run none of our code, and `sigemptyset` initialises the set.
        unsafe {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
        }
        Ok(())
    });
}
