//! The keeper's thread that sees a program's system calls before the kernel does. It passes those
//! on files to [`stores`] and [`renames`], connects a program only to its [`neighbours`], and gives a
//! loopback to one that has no network namespace.
//!
//! There, each socket is TCP and tied to the loopback device. It connects only to the ports that the
//! program was given, and to servers of the same sandbox. The keeper makes the connection itself,
//! from its own copy of the address, so that the program cannot change what was judged.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{self, IoSlice, IoSliceMut},
    mem::{self, MaybeUninit},
    net::{IpAddr, SocketAddr},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    process, ptr,
    sync::Arc,
};

use ::landlock::RulesetCreated;
use libc::{c_int, c_ulong, seccomp_notif};
use rustix::{
    cmsg_space,
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{OFlags, fcntl_setfl},
    io::Errno,
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, SocketFlags, SocketType, connect, recvmsg, sendmsg,
        socket_with,
    },
    process::{Pid, PidfdFlags, PidfdGetfdFlags, getppid, pidfd_getfd, pidfd_open},
};
use seccompiler::BpfProgram;

use super::{
    checked, landlock, listeners,
    neighbours::{self, Peer},
    read_memory, renames,
    seccomp::{self, Brokered},
    stores,
    tree::Tree,
};
use crate::{Level, View, task, walls::Walls};

// From the kernel's `seccomp.h`.
const NOTIF_SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: c_ulong = 1;

/// Keeps a signal from having a connection made twice. It needs Linux 5.19.
const UNINTERRUPTED: c_ulong = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

/// The program's side of the broker, for use between `fork` and `exec`.
pub(super) struct Handover {
    to_keeper: UnixStream,
    brokered: BpfProgram,
    /// What holds instead, if the broker cannot start and was to guard the network.
    refused: Option<BpfProgram>,
    /// What holds as well, if the broker starts and connects the program to its neighbours.
    own_sockets: Option<RulesetCreated>,
    flags: c_ulong,
}

/// Starts the keeper's side, if a program inside `walls` needs one.
pub(super) fn start(walls: &Walls) -> io::Result<Option<Handover>> {
    let on_sockets = walls.level == Level::Landlock && !walls.access.has_network;
    let introduces = neighbours::can_be_told(walls) && can_connect_for_others();
    let own_sockets = ((introduces || on_sockets) && landlock::guards_unix_sockets())
        .then(|| landlock::own_sockets(walls));
    let own_sockets = own_sockets.transpose().map_err(io::Error::other)?;
    let wanted = Brokered {
        on_sockets,
        on_connect: on_sockets || introduces,
        on_files: walls.access.spares_stores,
        on_renames: walls.access.view.mirror.is_some(),
    };
    Ok(start_for(wanted, Some(walls))?.map(|handover| Handover { own_sockets, ..handover }))
}

/// The same for a program that has only the mounts of `view`.
pub(super) fn start_without_walls(view: &View) -> io::Result<Option<Handover>> {
    start_for(Brokered { on_renames: view.mirror.is_some(), ..Brokered::default() }, None)
}

fn start_for(wanted: Brokered, walls: Option<&Walls>) -> io::Result<Option<Handover>> {
    if wanted == Brokered::default() {
        return Ok(None);
    }
    let (brokered, refused) = seccomp::broker_filters(wanted).map_err(io::Error::other)?;
    let (to_keeper, from_program) = UnixStream::pair()?;
    let (walls, guards_unix_sockets) = (walls.cloned(), landlock::guards_unix_sockets());
    // It ends with the keeper.
    task::thread("broker", move || {
        let Some(calls) = receive_file(&from_program) else { return };
        Arc::new(Broker { calls, guards_unix_sockets }).serve(walls.as_ref());
    })?;
    let may_take_long = wanted.on_connect || (wanted.on_renames && can_finish_calls());
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | if may_take_long { UNINTERRUPTED } else { 0 };
    Ok(Some(Handover { to_keeper, brokered, refused, own_sockets: None, flags }))
}

/// Whether the system lets the keeper finish a call that it has begun.
fn can_finish_calls() -> bool {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | UNINTERRUPTED;
    // The flags are checked before the filter is missed.
    set_filter(flags, None).is_err_and(|error| error == Errno::FAULT)
}

/// Whether it also lets the keeper take a program's socket.
fn can_connect_for_others() -> bool {
    let ptrace_scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    can_finish_calls()
        && !ptrace_scope.is_ok_and(|scope| scope.trim() == "3")
        && copy_of_file(process::id(), libc::STDERR_FILENO).is_some()
}

fn set_filter(flags: c_ulong, filter: Option<&libc::sock_fprog>) -> Result<c_int, Errno> {
    let (mode, filter) = (libc::SECCOMP_SET_MODE_FILTER, filter.map_or(ptr::null(), ptr::from_ref));
    // SAFETY: the kernel copies the instructions, which have the layout that it expects.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, filter) } as c_int)
}

impl Handover {
    /// Has this process's calls go to the keeper from now on.
    pub(super) fn apply(&mut self) -> io::Result<()> {
        let filter = libc::sock_fprog {
            len: self.brokered.len() as u16,
            filter: self.brokered.as_ptr().cast_mut().cast(),
        };
        let Ok(calls) = set_filter(self.flags, Some(&filter)) else {
            // A process has at most one broker, and Musher itself may be under one.
            let refuse = |filter: &BpfProgram| seccompiler::apply_filter(filter);
            return self.refused.iter().try_for_each(refuse).map_err(io::Error::other);
        };
        // SAFETY: the call has just opened it.
        let calls = unsafe { OwnedFd::from_raw_fd(calls) };
        let files = [calls.as_fd()];
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(&self.to_keeper, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
        self.own_sockets
            .take()
            .map(RulesetCreated::restrict_self)
            .transpose()
            .map_err(io::Error::other)?;
        Ok(())
    }
}

fn receive_file(socket: &UnixStream) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)
        .ok()?;
    match attached.drain().next()? {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }
}

struct Broker {
    calls: OwnedFd,
    guards_unix_sockets: bool,
}

/// How a call ends, unless it fails.
enum Answer {
    Returns(c_int),
    /// The kernel carries it out, and Landlock judges it.
    Proceeds,
    /// Another thread replies.
    Pending,
}

impl Broker {
    fn has_callers(&self) -> bool {
        let mut calls = [PollFd::new(&self.calls, PollFlags::IN)];
        _ = poll(&mut calls, Some(&Timespec::default()));
        !calls[0].revents().contains(PollFlags::HUP)
    }

    fn serve(self: &Arc<Self>, walls: Option<&Walls>) {
        // Until a call has been received, a signal makes it fail. This has the caller hand over its
        // processor, which shortens that time. It needs Linux 6.6.
        // SAFETY: this request takes a number.
        unsafe { libc::ioctl(self.calls.as_raw_fd(), NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        loop {
            // SAFETY: all zeroes is a valid request, and the kernel insists on them.
            let mut call: seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: this request fills a `seccomp_notif`.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
                Ok(_) => {}
                // Its caller has gone. Once all have, every further request fails at once.
                Err(Errno::INTR | Errno::NOENT) if self.has_callers() => continue,
                Err(_) => return,
            }
            let answer = match (call.data.nr.into(), walls) {
                (libc::SYS_socket, _) => self.make_socket(&call),
                (libc::SYS_connect, Some(walls)) if walls.level == Level::Namespaces => {
                    self.introduce(&call, walls)
                }
                (libc::SYS_connect, Some(walls)) => self.connect(&call, walls),
                (_, Some(walls)) if !renames::is_rename(&call) => {
                    stores::spare(&call, walls).map(|()| Answer::Proceeds)
                }
                _ => self.ready_rename(&call),
            };
            self.reply(call.id, answer);
        }
    }

    fn reply(&self, id: u64, answer: Result<Answer, Errno>) {
        let mut reply = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::Returns(value)) => reply.val = value.into(),
            Ok(Answer::Proceeds) => reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Pending) => return,
            Err(error) => reply.error = -error.raw_os_error(),
        }
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails if the caller has gone.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply) };
    }

    /// Connects the caller by the very address or file that was judged. Were the call to proceed,
    /// another thread could first turn it to a socket of the host.
    fn introduce(self: &Arc<Self>, call: &seccomp_notif, walls: &Walls) -> Result<Answer, Errno> {
        let peer = Peer::at(raw_address_in(call)?, call.pid, walls)?;
        // Where Landlock has the last word, a program's own servers can learn who is calling.
        if self.guards_unix_sockets && matches!(peer, Peer::Own(_)) {
            return Ok(Answer::Proceeds);
        }
        let socket = self.socket_in(call)?.ok_or(Errno::BADF)?;
        // A busy server keeps its callers waiting.
        self.later(call, move || peer.connect(&socket).map(|()| Answer::Returns(0)))
    }

    fn ready_rename(self: &Arc<Self>, call: &seccomp_notif) -> Result<Answer, Errno> {
        let Some(directory) = renames::directory_in(call) else { return Ok(Answer::Proceeds) };
        self.later(call, move || {
            // After a failure, the kernel says why it cannot be renamed.
            _ = renames::loosen(&directory);
            Ok(Answer::Proceeds)
        })
    }

    /// Has another thread find the `answer`, so that other calls need not wait for it.
    fn later(
        self: &Arc<Self>,
        call: &seccomp_notif,
        answer: impl FnOnce() -> Result<Answer, Errno> + Send + 'static,
    ) -> Result<Answer, Errno> {
        let (broker, id) = (Arc::clone(self), call.id);
        let helper = task::thread("answer", move || broker.reply(id, answer()));
        helper.map(|_| Answer::Pending).map_err(|_| Errno::AGAIN)
    }

    /// A copy of the socket that a call of `connect` names, where the system gives one.
    fn socket_in(&self, call: &seccomp_notif) -> Result<Option<OwnedFd>, Errno> {
        let (socket, mut id) = (copy_of_file(call.pid, call.data.args[0] as c_int), call.id);
        // SAFETY: this request reads an id. It shows that the pid was still the caller's.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(|_| socket)
    }

    fn make_socket(&self, call: &seccomp_notif) -> Result<Answer, Errno> {
        let [family, kind, protocol, ..] = call.data.args.map(|argument| argument as c_int);
        let flags = kind & (libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        // A datagram could reach the host's resolver, and a name can carry data out.
        if kind & !flags != libc::SOCK_STREAM || !matches!(protocol, 0 | libc::IPPROTO_TCP) {
            return Err(Errno::PROTONOSUPPORT);
        }
        let socket = loopback_socket(family == libc::AF_INET6, flags)?;
        self.hand_over(call, &socket, None, flags).map(Answer::Returns)
    }

    fn connect(&self, call: &seccomp_notif, walls: &Walls) -> Result<Answer, Errno> {
        let Some(address) = address_in(call) else {
            // Where Landlock guards Unix sockets, it also refuses any TCP address put in later.
            return if self.guards_unix_sockets { Ok(Answer::Proceeds) } else { Err(Errno::PERM) };
        };
        let host = address.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let port = address.port();
        if !walls.access.host_ports.contains(&port) && !is_served_from_inside(port) {
            return Err(Errno::CONNREFUSED);
        }
        let number = call.data.args[0] as c_int;
        if let Some(socket) = self.socket_in(call)? {
            return connect(socket, &address).map(|()| Answer::Returns(0));
        }
        // Containers forbid the copy. A new socket takes the place of the old, without its options.
        let flags = field_of(&format!("/proc/{}/fdinfo/{number}", call.pid), "flags:", 8);
        let flags = flags.ok_or(Errno::BADF)?;
        let socket = loopback_socket(address.is_ipv6(), flags)?;
        let outcome = connect(&socket, &address);
        self.hand_over(call, &socket, Some(number), flags)?;
        outcome.map(|()| Answer::Returns(0))
    }

    /// Gives the caller `socket`, under `number` or a free one, which is returned.
    fn hand_over(
        &self,
        call: &seccomp_notif,
        socket: &OwnedFd,
        number: Option<c_int>,
        flags: c_int,
    ) -> Result<c_int, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: socket.as_raw_fd().cast_unsigned(),
            newfd: number.unwrap_or(0).cast_unsigned(),
            newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// # Safety
    ///
    /// `T` is the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<c_int, Errno> {
        // SAFETY: the caller vouches for the type, and the value outlives the call.
        checked(unsafe { libc::ioctl(self.calls.as_raw_fd(), request, ptr::from_mut(argument)) })
    }
}

/// A socket that no other machine reaches, even if it listens on every address. Only a privileged
/// process can untie it.
fn loopback_socket(is_ipv6: bool, flags: c_int) -> Result<OwnedFd, Errno> {
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    if flags & libc::O_NONBLOCK != 0 {
        fcntl_setfl(&socket, OFlags::NONBLOCK)?;
    }
    let (file, device) = (socket.as_raw_fd(), c"lo".as_ptr().cast());
    // SAFETY: the option is a name of two bytes, which are there.
    checked(unsafe { libc::setsockopt(file, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, device, 2) })?;
    Ok(socket)
}

/// The `sockaddr` that a call of `connect` names.
fn raw_address_in(call: &seccomp_notif) -> Result<Vec<u8>, Errno> {
    let [_, pointer, length, ..] = call.data.args;
    let length = length as u32 as usize;
    if length > size_of::<libc::sockaddr_storage>() {
        return Err(Errno::INVAL);
    }
    let mut bytes = vec![0; length];
    let read = read_memory(call.pid, pointer, &mut bytes)?;
    if read == length { Ok(bytes) } else { Err(Errno::FAULT) }
}

/// The internet address that a call of `connect` names.
fn address_in(call: &seccomp_notif) -> Option<SocketAddr> {
    let bytes = raw_address_in(call).ok()?;
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some((host, u16::from_be_bytes(*port)).into())
}

fn copy_of_file(thread: u32, number: c_int) -> Option<OwnedFd> {
    let process = Pid::from_raw(field_of(&format!("/proc/{thread}/status"), "Tgid:", 10)?)?;
    let process = pidfd_open(process, PidfdFlags::empty()).ok()?;
    pidfd_getfd(process, number, PidfdGetfdFlags::empty()).ok()
}

fn field_of(path: &str, name: &str, radix: u32) -> Option<c_int> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    c_int::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
}

/// Whether something listens on `port`, and only programs of this sandbox do. Their keepers are
/// the ones that have this keeper's parent and temporary folder.
fn is_served_from_inside(port: u16) -> bool {
    let mut servers = listeners::in_network_of("self");
    servers.retain(|(address, _)| address.port() == port);
    let (Some(musher), Some(temporary), false) =
        (getppid(), env::var_os("TMPDIR"), servers.is_empty())
    else {
        return false;
    };
    let is_of_sandbox = |keeper: &u32| {
        let variables = fs::read(format!("/proc/{keeper}/environ")).unwrap_or_default();
        let mut folders =
            variables.split(|&byte| byte == 0).filter_map(|it| it.strip_prefix(b"TMPDIR="));
        folders.any(|folder| OsStr::from_bytes(folder) == temporary)
    };
    let mut tree = Tree::read();
    let keepers =
        tree.children_of(musher.as_raw_pid().cast_unsigned()).into_iter().filter(is_of_sandbox);
    let programs = Vec::from_iter(keepers.flat_map(|keeper| tree.descendants_of(keeper)));
    let own = listeners::sockets_of(&programs);
    servers.iter().all(|(_, inode)| own.contains(inode))
}
