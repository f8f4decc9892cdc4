//! Tells the Unix sockets of a room's programs from the host's, which no mount can hide for good.
//!
//! The [broker](super::broker) makes each of a program's connections. The kernel lists the sockets of
//! the room's network with the identity of each one's file, so it does not matter when or by what
//! path one was bound.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    process,
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, open, statx},
    io::Errno,
    net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, netlink, socket_with},
};

use super::{checked, listeners, stores::path_of, tree::Tree};
use crate::{Level, walls::Walls};

// From the kernel's `sock_diag.h`, `unix_diag.h` and `tcp_states.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
const LISTENING: u8 = 10;
const ALL_STATES: u32 = !0;
/// The kernel sends a list in parts of at most this size.
const MAX_PART_BYTES: usize = 32 << 10;

/// A socket that has a file, and takes connections or datagrams.
struct Bound {
    inode: u32,
    file: Identity,
}

/// A file system's device, and the low half of an inode's number in it.
type Identity = (u32, u32);

/// Whether this can be done for a program inside `walls`. Call it in the room's network.
pub(super) fn can_be_told(walls: &Walls) -> bool {
    walls.level == Level::Namespaces && !walls.access.has_network && bound_in_room(0).is_ok()
}

/// What a program may connect to.
pub(super) enum Peer {
    /// A `sockaddr` that names no file, and so stays in the room's network.
    Address(Vec<u8>),
    /// The file of one of the program's own sockets.
    Own(OwnedFd),
    /// That of another program of the session.
    Neighbour(OwnedFd),
}

impl Peer {
    /// Judges the `sockaddr` that `thread` gave. To it, nothing listens on a socket of the host.
    pub(super) fn at(address: Vec<u8>, thread: u32, walls: &Walls) -> Result<Self, Errno> {
        let Some(path) = path_in(&address, thread) else { return Ok(Self::Address(address)) };
        let file = open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let mount_of = |path: &Path| statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID);
        let is_temporary =
            mount_of(&path_of(&file))?.stx_mnt_id == mount_of(walls.temporary_inside())?.stx_mnt_id;
        let (identity, bound) = (identity_of(&file), bound_in_room(ALL_STATES).unwrap_or_default());
        let socket = bound.into_iter().find(|it| Some(it.file) == identity);
        let own = || listeners::sockets_of(&Tree::read().descendants_of(process::id()));
        match socket {
            Some(socket) if own().contains(&socket.inode.into()) => Ok(Self::Own(file)),
            Some(_) if is_writable(&file, walls) => Ok(Self::Neighbour(file)),
            _ if is_temporary => Ok(Self::Neighbour(file)),
            _ => Err(Errno::CONNREFUSED),
        }
    }

    pub(super) fn connect(&self, socket: &OwnedFd) -> Result<(), Errno> {
        match self {
            Self::Own(file) | Self::Neighbour(file) => {
                connect(socket, &SocketAddrUnix::new(path_of(file))?)
            }
            Self::Address(bytes) => {
                let (address, length) = (bytes.as_ptr().cast(), bytes.len() as libc::socklen_t);
                // SAFETY: the kernel copies that many bytes, and needs no alignment.
                checked(unsafe { libc::connect(socket.as_raw_fd(), address, length) }).map(drop)
            }
        }
    }
}

/// The file that a `sockaddr` names, by a path that means the same here as in `thread`.
fn path_in(address: &[u8], thread: u32) -> Option<PathBuf> {
    let name = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    let name = name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())?;
    let (name, process) = (Path::new(OsStr::from_bytes(name)), format!("/proc/{thread}"));
    // Programs go through `/proc/self/fd` when a path is too long for an address.
    Some(match name.strip_prefix("/proc/self") {
        Ok(rest) => Path::new(&process).join(rest),
        Err(_) => Path::new(&process).join("cwd").join(name),
    })
}

fn is_writable(file: &OwnedFd, walls: &Walls) -> bool {
    let mirrored = |top| walls.access.view.mirrored(top).into_iter().chain([top.into()]);
    let mut tops = walls.writable().flat_map(mirrored);
    fs::read_link(path_of(file)).is_ok_and(|real| tops.any(|top| real.starts_with(top)))
}

/// The device is taken from the mount, since Btrfs and overlays give their files other ones.
fn identity_of(file: &OwnedFd) -> Option<Identity> {
    let found = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::MNT_ID).ok()?;
    let (mounts, start) =
        (fs::read("/proc/self/mountinfo").ok()?, format!("{} ", found.stx_mnt_id));
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts.lines().find(|line| line.starts_with(&start))?;
    let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
    let device = (major.parse::<u32>().ok()? << 20) | minor.parse::<u32>().ok()?;
    Some((device, found.stx_ino as u32))
}

/// The sockets of this process's network that are in one of the set of `states`.
fn bound_in_room(states: u32) -> io::Result<Vec<Bound>> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let mut kernel =
        File::from(socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?);
    // A `nlmsghdr` and a `unix_diag_req`.
    let mut request = [0; 40];
    request[..4].copy_from_slice(&40_u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16] = libc::AF_UNIX as u8;
    request[20..24].copy_from_slice(&states.to_ne_bytes());
    request[28..32].copy_from_slice(&UDIAG_SHOW_VFS.to_ne_bytes());
    kernel.write_all(&request)?;

    let (mut bound, mut part) = (Vec::new(), vec![0; MAX_PART_BYTES]);
    loop {
        let length = kernel.read(&mut part)?;
        let mut rest = &part[..length];
        while let Some((message, later)) =
            word(rest, 0).and_then(|it| rest.split_at_checked(it as usize))
        {
            match half_word(message, 4) {
                Some(SOCK_DIAG_BY_FAMILY) => bound.extend(Bound::read(message)),
                Some(kind) if kind == libc::NLMSG_DONE as u16 => return Ok(bound),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            }
            rest = later;
        }
    }
}

impl Bound {
    /// From a `nlmsghdr`, a `unix_diag_msg` and its attributes, of which the file's comes first.
    fn read(message: &[u8]) -> Option<Self> {
        let is_server = *message.get(18)? == LISTENING || message[17] == libc::SOCK_DGRAM as u8;
        let socket =
            Self { inode: word(message, 20)?, file: (word(message, 40)?, word(message, 36)?) };
        (is_server && half_word(message, 34)? == UNIX_DIAG_VFS).then_some(socket)
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn half_word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}
