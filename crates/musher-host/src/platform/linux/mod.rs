//! Linux.

mod broker;
mod callers;
mod environment;
mod landlock;
mod listeners;
mod mounts;
mod namespaces;
mod neighbours;
mod renames;
mod seccomp;
mod sockets;
mod stores;
mod tree;
mod usage;
mod view;

use std::{
    ffi::{CStr, OsStr, c_int},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

pub(crate) use self::landlock::has_own_sandbox;
pub(crate) use callers::is_from_agent;
pub(crate) use environment::{conceal_variables, relocate_environment};
pub(crate) use listeners::listeners_under;
pub(crate) use namespaces::{enter_sandbox, enter_view, make_namespaces, open_namespaces};
use rustix::{
    io::Errno,
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};
pub(crate) use tree::{
    adopt_orphans, command_lines_under, has_command_line, has_strays, parent_of, signal_descendants,
};
pub(crate) use usage::Census;
pub(crate) use view::{mount_cover, mount_overlay, refresh_overlays, try_overlay};

use crate::{Level, View, walls::Walls};

/// The kinds of sandbox, strongest first.
pub(crate) const LEVELS: &[Level] = &[Level::Namespaces, Level::Landlock];

/// The devices that a sandbox has. Root owns the disks, with or without capabilities.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Where the C library keeps named semaphores and shared memory.
const SHARED_MEMORY: &str = "/dev/shm";

/// The running binary, even after an upgrade has replaced or removed its file.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// A command that gives up its privileges for good before it starts `program`.
///
/// The keeper keeps its own, which is what stops the program from tracing it.
pub(crate) fn restricted_command(program: &OsStr, walls: &Walls) -> io::Result<Command> {
    let mut rules = landlock::rules(walls)?;
    let filter = seccomp::filter(walls).map_err(io::Error::other)?;
    let mut broker = broker::start(walls)?;
    #[expect(clippy::disallowed_methods, reason = "only a keeper calls this")]
    let mut command = Command::new(program);
    super::before_exec(&mut command, move || {
        // Without this, root would get its capabilities back from `exec`.
        set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        rules.take().map(|rules| rules.restrict_self()).transpose().map_err(io::Error::other)?;
        broker.as_mut().map(broker::Handover::apply).transpose()?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other)
    });
    Ok(command)
}

/// A command that starts `program` among the mounts of `view`, with all its rights.
pub(crate) fn unrestricted_command(program: &OsStr, view: &View) -> io::Result<Command> {
    #[expect(clippy::disallowed_methods, reason = "only a keeper calls this")]
    let mut command = Command::new(program);
    if let Some(mut broker) = broker::start_without_walls(view)? {
        super::before_exec(&mut command, move || broker.apply());
    }
    Ok(command)
}

/// What a C function returned, or else the error that it left.
fn checked(result: c_int) -> Result<c_int, Errno> {
    let error = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    if result < 0 { Err(error()) } else { Ok(result) }
}

/// Fills `bytes` from the memory of `thread`, as far as there is any. Gives their number. Unlike its
/// file in `/proc`, this serves for a program that forbids core dumps.
fn read_memory(thread: u32, address: u64, bytes: &mut [u8]) -> Result<usize, Errno> {
    let here = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let there = libc::iovec { iov_base: address as *mut _, ..here };
    // SAFETY: only `bytes` is written, and the kernel checks the other address.
    let read = unsafe { libc::process_vm_readv(thread.cast_signed(), &here, 1, &there, 1, 0) };
    checked(read as c_int).map(|count| count as usize)
}

/// The path that is argument `at` of `call`, as the keeper can reach it. The two share their mounts.
/// What comes before a path is the directory that it starts from.
fn path_in(call: &libc::seccomp_notif, at: usize) -> Option<PathBuf> {
    let (process, mut bytes) = (format!("/proc/{}", call.pid), [0; libc::PATH_MAX as usize]);
    read_memory(call.pid, call.data.args[at], &mut bytes).ok()?;
    let start = match call.data.args[..at].first().map(|&number| number as c_int) {
        None | Some(libc::AT_FDCWD) => format!("{process}/cwd"),
        Some(number) => format!("{process}/fd/{number}"),
    };
    let given = CStr::from_bytes_until_nul(&bytes).ok()?;
    Some(Path::new(&start).join(OsStr::from_bytes(given.to_bytes())))
}
