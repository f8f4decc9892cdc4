//! What Musher and a keeper say to each other. Both ends are the same build.
//!
//! Musher sends a [`Plan`] and, later, perhaps [`Order`]s. The keeper sends [`Report`]s. The
//! plan is not on the command line, where a program's `pkill -f` would match it.

use std::{
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use rustix::{
    cmsg_space,
    io::{FdFlags, fcntl_setfd, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Cover, Overlay, View,
    platform::{PASSING, is_passing},
    walls::Walls,
};

/// The open files that come with a plan: four namespaces and standard input.
const MAX_FILES: usize = 5;

/// What the keeper of a room is asked to do there.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Errand {
    Mount(Overlay),
    Cover(Cover),
    TryMount(Overlay),
    Refresh { keeper: u32, places: Vec<OsString> },
    Socket { is_ipv6: bool },
}

/// What a keeper is to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The program and its arguments.
    pub(crate) words: Vec<OsString>,
    pub(crate) directory: Option<OsString>,
    pub(crate) open_file_limit: Option<u64>,
    /// How long it is left alone once Musher has gone.
    pub(crate) linger: Duration,
    /// Whether the last of the files is the program's standard input.
    pub(crate) has_input: bool,
    /// Whether that input is a terminal, which is to control the program.
    pub(crate) has_terminal: bool,
    pub(crate) walls: Option<Walls>,
    /// The mounts of a program that has no walls.
    pub(crate) view: View,
    /// Run no program: make a room's namespaces, and do each [`Errand`] that comes as input.
    pub(crate) holds_room: bool,
    /// Whether the keeper waits for [`Order::Next`] once the program has ended and left nothing.
    pub(crate) stays: bool,
}

/// A further program for a keeper that stays. Its standard output and error follow the plan's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sequel {
    pub(crate) plan: Plan,
    /// All of it, since the keeper's own is that of its first program.
    pub(crate) environment: Vec<(OsString, OsString)>,
}

/// Reads a [`Plan`], a [`Sequel`] or an [`Errand`], and the files that come with it.
pub(super) fn receive_order<T: DeserializeOwned>(
    socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let (body, files) = receive(socket)?;
    let mismatch = "the supervisor process is from another build of Musher; restart Musher";
    Ok((serde_json::from_slice(&body).map_err(|_| io::Error::other(mismatch))?, files))
}

/// Sends a whole message, blocking until it has gone.
pub(crate) fn send(
    mut socket: &UnixStream,
    body: &[u8],
    files: &[BorrowedFd<'_>],
) -> io::Result<()> {
    send_header(socket, body.len(), files)?;
    socket.write_all(body)
}

/// Reads a header, the files that come with it and the body that follows.
pub(crate) fn receive(mut socket: &UnixStream) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut length = [0; size_of::<usize>()];
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let header = retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut attached, RecvFlags::WAITALL)
    })?;
    if header.bytes < length.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut files = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            files.extend(received);
        }
    }
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut body)?;
    Ok((body, files))
}

/// Announces a plan of `length` bytes. On an idle socket this cannot block.
pub(crate) fn send_header(
    socket: impl AsFd,
    length: usize,
    files: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(files)) {
        return Err(io::Error::other("too many open files to pass to a supervisor process"));
    }
    sendmsg(socket, &[IoSlice::new(&length.to_ne_bytes())], &mut attached, SendFlags::empty())?;
    Ok(())
}

/// What a keeper is to do with all of a running program's processes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Order {
    /// TERM, then KILL after this grace.
    Stop(Duration),
    Pause,
    Resume,
    /// None is left: take a [`Sequel`].
    Next,
}

impl Order {
    /// A letter, and a number of milliseconds.
    pub(crate) fn encode(self) -> [u8; 5] {
        let (letter, time) = match self {
            Self::Stop(grace) => (b'S', grace),
            Self::Pause => (b'P', Duration::ZERO),
            Self::Resume => (b'R', Duration::ZERO),
            Self::Next => (b'N', Duration::ZERO),
        };
        let [a, b, c, d] = u32::try_from(time.as_millis()).unwrap_or(u32::MAX).to_ne_bytes();
        [letter, a, b, c, d]
    }

    /// The next order, or `None` if Musher has gone.
    pub(super) fn receive(mut socket: &UnixStream) -> Option<Self> {
        let mut bytes = [0; 5];
        socket.read_exact(&mut bytes).ok()?;
        Some(match bytes {
            [b'P', ..] => Self::Pause,
            [b'R', ..] => Self::Resume,
            [b'N', ..] => Self::Next,
            [_, time @ ..] => Self::Stop(Duration::from_millis(u32::from_ne_bytes(time).into())),
        })
    }
}

/// News from a keeper.
#[derive(Debug)]
pub(crate) enum Report {
    Started,
    Failed(io::Error),
    Exited(Exit),
}

impl Report {
    /// A letter, the details and a NUL.
    pub(crate) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Started => "S\0".into(),
            Self::Failed(error) if error.kind() == io::ErrorKind::NotFound => format!("N{error}\0"),
            Self::Failed(error) if is_passing(error) => format!("P{error}\0"),
            Self::Failed(error) => format!("F{error}\0"),
            Self::Exited(Exit { code, has_leftovers: false }) => format!("E{code}\0"),
            Self::Exited(Exit { code, has_leftovers: true }) => format!("L{code}\0"),
        }
        .into_bytes()
    }

    /// Removes the first report from `bytes`, if all of it has arrived.
    pub(crate) fn take_from(bytes: &mut Vec<u8>) -> Option<Self> {
        let end = bytes.iter().position(|&byte| byte == 0)?;
        let report: Vec<u8> = bytes.drain(..=end).collect();
        let details = String::from_utf8_lossy(report.get(1..end).unwrap_or_default());
        Some(match (report[0], details.parse()) {
            (b'S', _) => Self::Started,
            (b'E', Ok(code)) => Self::Exited(Exit { code, has_leftovers: false }),
            (b'L', Ok(code)) => Self::Exited(Exit { code, has_leftovers: true }),
            (b'N', _) => Self::Failed(io::Error::new(io::ErrorKind::NotFound, details)),
            (b'P', _) => Self::Failed(io::Error::new(PASSING, details)),
            _ => Self::Failed(io::Error::other(details)),
        })
    }
}

/// How a program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit {
    /// Its exit code, or 128 plus the signal that ended it.
    pub code: i32,
    /// Whether something that it started was still running.
    pub has_leftovers: bool,
}

#[cfg(test)]
mod tests {
    use std::{os::unix::ffi::OsStringExt, path::PathBuf};

    use super::*;
    use crate::{Access, Level};

    #[test]
    fn a_plan_keeps_paths_that_are_not_text() {
        let path = PathBuf::from(OsString::from_vec(b"/caf\xe9".to_vec()));
        let access = Access { hidden: vec![path.clone()], ..Access::default() };
        let walls = Some(Walls { level: Level::Landlock, temporary: path, access });
        let plan = Plan { walls, ..Plan::default() };
        let (near, far) = UnixStream::pair().unwrap();
        send(&near, &serde_json::to_vec(&plan).unwrap(), &[]).unwrap();
        assert_eq!(receive_order::<Plan>(&far).unwrap().0.walls, plan.walls);
    }
}
