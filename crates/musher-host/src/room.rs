//! What a group of programs share: a temporary folder and, with namespaces, mounts and a loopback.

use std::{
    io,
    net::Shutdown,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::net::TcpSocket;

use crate::{
    Access, Cover, Family, Level, Overlay, Process,
    door::Door,
    keeper::{
        self,
        wire::{self, Errand, Plan, Report},
    },
    platform, task,
    walls::Walls,
};

/// The longest that a room's keeper may take over one errand.
const ERRAND_LIMIT: Duration = Duration::from_secs(60);

/// A place in which programs run. Clones are the same room.
#[derive(Debug, Clone)]
pub struct Room {
    level: Level,
    temporary: PathBuf,
    pub(crate) namespaces: Option<Arc<Namespaces>>,
}

/// A room's namespaces, and the keeper that stays in them to do what only works from inside.
#[derive(Debug)]
pub(crate) struct Namespaces {
    pub(crate) files: Vec<OwnedFd>,
    pid: u32,
    keeper: Mutex<Option<Process>>,
    /// The keeper ends when this closes.
    errands: Mutex<UnixStream>,
}

impl Room {
    pub(crate) async fn open(level: Level, temporary: PathBuf) -> io::Result<Self> {
        let namespaces = match level {
            Level::Namespaces => Some(Namespaces::make(&[]).await?),
            Level::Landlock | Level::Seatbelt => None,
        };
        Ok(Self { level, temporary, namespaces })
    }

    /// A room with this one's temporary folder and present mounts, and a loopback of its own.
    pub async fn annex(&self) -> io::Result<Self> {
        let Some(outer) = &self.namespaces else { return Ok(self.clone()) };
        Ok(Self { namespaces: Some(Namespaces::make(&outer.files).await?), ..self.clone() })
    }

    /// The kind of sandbox.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The session's temporary folder, as it is named outside.
    pub fn temporary_folder(&self) -> &Path {
        &self.temporary
    }

    /// Its network, if that is not the host's.
    pub fn loopback(&self) -> Option<Loopback> {
        self.namespaces.clone().map(Loopback)
    }

    /// Mounts `overlay` for every program that starts here from now on.
    pub async fn mount(&self, overlay: Overlay) -> io::Result<()> {
        let namespaces = self.namespaces.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        namespaces.ask(Errand::Mount(overlay)).await.map(drop)
    }

    /// As [`Room::mount`], and lets this process in too.
    pub async fn cover(&self, cover: Cover) -> io::Result<Door> {
        let namespaces = self.namespaces.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let folder = cover.0.place.clone();
        namespaces.ask(Errand::Cover(cover)).await.map(|_| Door::open(folder, namespaces.pid))
    }

    /// Whether `overlay` can be mounted. Not every file system can be one of its layers.
    pub async fn can_mount(&self, overlay: Overlay) -> bool {
        let Some(namespaces) = &self.namespaces else { return false };
        namespaces.ask(Errand::TryMount(overlay)).await.is_ok()
    }

    /// Makes the running sandboxed `program` see what has since changed in the layers of its own
    /// overlays at `places`.
    pub async fn refresh(&self, program: Family, places: &[PathBuf]) -> io::Result<()> {
        let namespaces = self.namespaces.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let places = places.iter().map(Into::into).collect();
        namespaces.ask(Errand::Refresh { keeper: program.keeper, places }).await.map(drop)
    }

    /// Readies the sandbox for one program. `None` if this kind cannot hold it to `access`.
    pub async fn confine(&self, access: Access) -> Option<Confinement> {
        let access = task::blocking(|| access.resolve()).await;
        if self.level == Level::Landlock && access.hidden.iter().any(|path| access.can_write(path))
        {
            return None;
        }
        let walls = Walls { level: self.level, temporary: self.temporary.clone(), access };
        Some(Confinement { walls, room: self.clone() })
    }

    /// Ends the room's keeper. Its mounts go with the last program and the last clone.
    pub async fn close(&self) {
        let Some(namespaces) = &self.namespaces else { return };
        let keeper = namespaces.keeper.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(mut keeper) = keeper {
            let namespaces = Arc::clone(namespaces);
            let _ = task::blocking(move || namespaces.errands().shutdown(Shutdown::Both)).await;
            keeper.stop(Duration::ZERO).await;
        }
    }
}

impl Namespaces {
    async fn make(outer: &[OwnedFd]) -> io::Result<Arc<Self>> {
        let (errands, keepers_end) = UnixStream::pair()?;
        errands.set_read_timeout(Some(ERRAND_LIMIT))?;
        let mut command = keeper::command()?;
        command.env_clear().stdout(Stdio::null()).stderr(Stdio::null());
        let plan = Plan { holds_room: true, has_input: true, ..Plan::default() };
        let files: Vec<_> = outer.iter().map(AsFd::as_fd).chain([keepers_end.as_fd()]).collect();
        let keeper = Process::start(command, &plan, &files).await?;
        let pid = keeper.family().keeper;
        let files = platform::open_namespaces(pid)?;
        Ok(Arc::new(Self { files, pid, keeper: Some(keeper).into(), errands: errands.into() }))
    }

    /// Has the keeper do `errand`, and gives the files that it sends back.
    async fn ask(self: &Arc<Self>, errand: Errand) -> io::Result<Vec<OwnedFd>> {
        let namespaces = Arc::clone(self);
        task::blocking(move || {
            let errands = namespaces.errands();
            wire::send(&errands, &serde_json::to_vec(&errand)?, &[])?;
            // A late answer must not pass for that of the next errand.
            let (mut answer, files) =
                wire::receive(&errands).inspect_err(|_| _ = errands.shutdown(Shutdown::Both))?;
            match Report::take_from(&mut answer) {
                Some(Report::Started) => Ok(files),
                Some(Report::Failed(error)) => Err(error),
                Some(Report::Exited(_)) | None => Err(io::Error::other("the sandbox has closed")),
            }
        })
        .await
    }

    fn errands(&self) -> std::sync::MutexGuard<'_, UnixStream> {
        self.errands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A room's own network, which has nothing but a loopback interface.
#[derive(Debug, Clone)]
pub struct Loopback(Arc<Namespaces>);

impl Loopback {
    /// A socket that binds and connects in that network.
    pub async fn socket(&self, is_ipv6: bool) -> io::Result<TcpSocket> {
        let socket = self.0.ask(Errand::Socket { is_ipv6 }).await?.pop();
        let socket = std::net::TcpStream::from(socket.ok_or(io::ErrorKind::InvalidData)?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// A process in that network.
    pub fn pid(&self) -> u32 {
        self.0.pid
    }
}

/// A sandbox that is ready for [`Program::confined`](crate::Program::confined).
#[derive(Debug, Clone)]
pub struct Confinement {
    pub(crate) walls: Walls,
    pub(crate) room: Room,
}

impl Confinement {
    /// Whether a file among those that the program may write is hidden behind a locked one, which
    /// has only its size and time.
    pub fn covers_a_file(&self) -> bool {
        let access = &self.walls.access;
        access.hidden.iter().any(|path| access.can_write(path) && path.is_file())
    }

    /// The paths in writable folders that a mount keeps the program from changing.
    pub fn read_only_paths(&self) -> &[PathBuf] {
        if self.walls.level == Level::Namespaces { &self.walls.access.protected } else { &[] }
    }

    /// The folder that the program can always write, as it sees it.
    pub fn temporary_folder(&self) -> &Path {
        self.walls.temporary_inside()
    }
}
