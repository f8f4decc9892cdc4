//! The namespaces of a sandbox: user for the session; mount, IPC and network for each room; PID
//! and a copy of the mounts for each program.

use std::{
    fs::{self, File},
    io, mem,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    process,
};

use rustix::{
    io::retry_on_intr,
    net::{AddressFamily, SocketType, socket},
    process::{Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal, wait},
    thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe},
};

use super::{mounts, sockets, view};
use crate::{Level, View, platform::Context, walls::Walls};

/// A room's namespaces. The first gives the right to enter the others. A program may take only
/// the first two, or the first three.
const SHARED: [&str; 4] = ["user", "mnt", "ipc", "net"];

/// Moves this process into new namespaces for a room, as the same user, with loopback up. They
/// start from the user and mounts of the `outer` room, if there is one.
pub(crate) fn make_namespaces(outer: &[OwnedFd]) -> io::Result<()> {
    if outer.is_empty() {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        unshare(UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    } else {
        enter(outer, 2)?;
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWNET)?;
    bring_up_loopback().context(|| "bring up loopback".into())
}

fn enter(namespaces: &[OwnedFd], count: usize) -> io::Result<()> {
    for namespace in namespaces.get(..count).ok_or(io::ErrorKind::InvalidInput)? {
        move_into_link_name_space(namespace.as_fd(), None).context(|| "enter it".into())?;
    }
    Ok(())
}

/// Gives this process a room's mounts and those of `view`, and restricts nothing.
pub(crate) fn enter_view(view: &View, namespaces: Vec<OwnedFd>) -> io::Result<()> {
    enter(&namespaces, 2)?;
    unshare(UnshareFlags::NEWNS)?;
    view::arrange(view)?;
    view.mirror.iter().try_for_each(view::bind)
}

/// The namespaces that process `pid` has made.
pub(crate) fn open_namespaces(pid: u32) -> io::Result<Vec<OwnedFd>> {
    let open = |name| File::open(format!("/proc/{pid}/ns/{name}")).map(OwnedFd::from);
    SHARED.into_iter().map(|name| open(name).context(|| "open a namespace".into())).collect()
}

/// Builds the sandbox. It returns in a new process, the first inside, which goes on as the keeper;
/// when that ends, the kernel kills all the others.
pub(crate) fn enter_sandbox(walls: &Walls, namespaces: Vec<OwnedFd>) -> io::Result<()> {
    if walls.level != Level::Namespaces {
        return Ok(());
    }
    let host_sockets = sockets::of_host(&walls.access);
    enter(&namespaces, SHARED.len() - usize::from(walls.access.has_network))?;
    let outer_pid = process::id();
    unshare(UnshareFlags::NEWPID)?;
    // SAFETY: a keeper has one thread, so its copy may go on running any code.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            spread_pids(outer_pid);
            unshare(UnshareFlags::NEWNS)?;
            mounts::build(walls, &host_sockets)
        }
        _inner => {
            let _ = retry_on_intr(|| wait(WaitOptions::empty()));
            process::exit(0)
        }
    }
}

/// Programs name temporary files after their pid, so sandboxes that share `/tmp` should not all
/// count from 2. A kernel that does not offer this costs only that.
fn spread_pids(seed: u32) {
    let last_pid = 1000 + seed.wrapping_mul(7919) % 30_000;
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", last_pid.to_string());
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing the table of open files, which no caller asks for.
    unsafe { unshare_unsafe(flags) }.context(|| "create a namespace".into())
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
