//! macOS. It has no subreaper, so a keeper knows its program's process group and living
//! descendants, and loses a process that has left both.

use std::{
    env,
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::PathBuf,
    process::{self, Command},
    ptr,
};

use libc::c_int;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use super::{Usage, seatbelt};
use crate::{Level, Overlay, View, walls::Walls};

/// The kinds of sandbox, strongest first.
pub(crate) const LEVELS: &[Level] = &[Level::Seatbelt];

/// Children of one process that one sweep finds. The next sweep finds more.
const MAX_CHILDREN: usize = 4096;
/// The most that a process's arguments and environment take.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    env::current_exe()
}

pub(crate) fn relocate_environment() {}

pub(crate) fn conceal_variables(_names: &[String]) {}

pub(crate) fn command_lines_under(_keeper: u32) -> String {
    String::new()
}

pub(crate) fn listeners_under(_keeper: u32) -> Vec<std::net::SocketAddr> {
    Vec::new()
}

/// Nothing is measured here, so no command counts as heavy.
pub(crate) struct Census;

impl Census {
    pub(crate) fn take() -> Self {
        Self
    }

    pub(crate) fn under(&mut self, _keeper: u32) -> Self {
        Self
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage::default()
    }

    pub(crate) fn lower_priority(&self) -> bool {
        true
    }
}

pub(crate) fn is_from_agent(
    _local: std::net::SocketAddr,
    _peer: std::net::SocketAddr,
    _is_kept: fn(u32) -> bool,
) -> bool {
    false
}

pub(crate) fn adopt_orphans(_name: &str) -> io::Result<()> {
    Ok(())
}

/// Whether `program` has left orphans in its process group.
pub(crate) fn has_strays(program: Pid) -> bool {
    test_kill_process_group(program).is_ok()
}

/// Sends `signals` to `program`'s process group and every descendant of this process.
pub(crate) fn signal_descendants(program: Pid, signals: &[Signal]) {
    let mut found = Vec::new();
    let mut unvisited = children_of(process::id().cast_signed());
    while let Some(pid) = unvisited.pop() {
        found.extend(Pid::from_raw(pid));
        unvisited.extend(children_of(pid));
    }
    for &signal in signals {
        // An error means that it has ended since it was listed, or is another user's.
        let _ = kill_process_group(program, signal);
        for &pid in &found {
            let _ = kill_process(pid, signal);
        }
    }
}

fn children_of(parent: c_int) -> Vec<c_int> {
    let mut children = vec![0; MAX_CHILDREN];
    let bytes = size_of_val(children.as_slice()) as c_int;
    // SAFETY: the buffer has the size given.
    unsafe { libc::proc_listchildpids(parent, children.as_mut_ptr().cast(), bytes) };
    children.retain(|&pid| pid > 0);
    children
}

/// The parent of `pid`, which is 0 at the top.
pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    let bytes = size_of_val(&info) as c_int;
    // SAFETY: the buffer has the size given, and is read only if the call filled all of it.
    unsafe {
        let buffer = info.as_mut_ptr().cast();
        let filled =
            libc::proc_pidinfo(pid.cast_signed(), libc::PROC_PIDTBSDINFO, 0, buffer, bytes);
        (filled == bytes).then(|| info.assume_init().pbi_ppid)
    }
}

/// Whether `pid` was started with `words`.
pub(crate) fn has_command_line(pid: u32, words: &[&str]) -> bool {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    let mut bytes = vec![0_u8; MAX_ARGUMENT_BYTES];
    let mut length = bytes.len();
    // SAFETY: the name has three parts, and the buffer has the size in `length`.
    let result = unsafe {
        let buffer = bytes.as_mut_ptr().cast();
        libc::sysctl(name.as_mut_ptr(), 3, buffer, &raw mut length, ptr::null_mut(), 0)
    };
    // A count, the executable's path, padding, and then the arguments.
    let strings =
        bytes.get(size_of::<c_int>()..length).unwrap_or_default().split(|&byte| byte == 0);
    let arguments = strings.filter(|string| !string.is_empty()).skip(1).take(words.len());
    result == 0 && arguments.eq(words.iter().map(|word| word.as_bytes()))
}

pub(crate) fn make_namespaces(_outer: &[OwnedFd]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn open_namespaces(_pid: u32) -> io::Result<Vec<OwnedFd>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn enter_sandbox(_walls: &Walls, _namespaces: Vec<OwnedFd>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn enter_view(_view: &View, _namespaces: Vec<OwnedFd>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Only a trial tells, since no sandbox can start inside another.
pub(crate) fn has_own_sandbox() -> bool {
    false
}

pub(crate) fn mount_cover(_cover: &crate::Cover) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn mount_overlay(_overlay: &Overlay) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn refresh_overlays(_keeper: u32, _places: &[std::ffi::OsString]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn try_overlay(_overlay: &Overlay) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn unrestricted_command(program: &OsStr, _view: &View) -> io::Result<Command> {
    #[expect(clippy::disallowed_methods, reason = "only a keeper calls this")]
    Ok(Command::new(program))
}

/// A command that starts `program` under Seatbelt.
pub(crate) fn restricted_command(program: &OsStr, walls: &Walls) -> io::Result<Command> {
    #[expect(clippy::disallowed_methods, reason = "only a keeper calls this")]
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.args(seatbelt::arguments(walls)).arg(program).envs([seatbelt::folder_suffix(walls)]);
    Ok(command)
}
