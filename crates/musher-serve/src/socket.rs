//! Unix sockets that only this user can use, at paths of any length.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt, symlink},
        net::SocketAddr,
    },
    path::{self, Path, PathBuf},
};

use musher_host::{is_kept, task::blocking};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

/// A listening socket that only this user can use. Its file is removed when this is dropped.
#[derive(Debug)]
pub struct PrivateSocket {
    path: PathBuf,
    pub(crate) listener: UnixListener,
}

impl PrivateSocket {
    /// Listens at `path`. It replaces a socket that a crash left there, and nothing else.
    pub async fn at(path: &Path) -> io::Result<Self> {
        if connect(path).await?.is_some() {
            return Err(io::Error::other("another process listens there"));
        }
        if path.symlink_metadata().is_ok() {
            return Err(io::Error::other("a file of that name exists"));
        }
        Self::bind(path)
    }

    pub(crate) fn bind(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        let listener = UnixListener::bind(&ShortPath::to(&path)?.path)?;
        let socket = Self { path, listener };
        // Whoever connects before this is turned away by `admit`.
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        Ok(socket)
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn rename(&mut self, path: &Path) -> io::Result<()> {
        let path = path::absolute(path)?;
        fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }
}

impl Drop for PrivateSocket {
    fn drop(&mut self) {
        // One that stays is removed by the next process that tries it.
        _ = fs::remove_file(&self.path);
    }
}

/// Connects to the socket at `path`. Gives `None` if nothing listens there, and then removes the
/// socket that a crash left behind.
pub(crate) async fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    match UnixStream::connect(&ShortPath::to(path)?.path).await {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
                // Another process may have been quicker.
                _ = fs::remove_file(path);
            }
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Checks that the peer acts as this user, and is not a command that an agent runs.
///
/// It does not matter whose agent: one that could reach another Musher would get its rights.
pub(crate) async fn admit(stream: &UnixStream) -> Result<(), &'static str> {
    const UNKNOWN: &str = "the system does not say which process is calling";
    let peer = stream.peer_cred().map_err(|_| UNKNOWN)?;
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return Err("this socket belongs to another user");
    }
    let pid = peer.pid().ok_or(UNKNOWN)?.cast_unsigned();
    if blocking(move || is_kept(pid)).await {
        return Err("commands that an agent runs may not control Musher; use your own terminal");
    }
    Ok(())
}

/// A name for a socket that fits in a socket address, which holds about a hundred bytes.
struct ShortPath {
    path: PathBuf,
    _link_folder: Option<TempDir>,
}

impl ShortPath {
    fn to(path: &Path) -> io::Result<Self> {
        let (Err(_), Some(folder), Some(name)) =
            (SocketAddr::from_pathname(path), path.parent(), path.file_name())
        else {
            return Ok(Self { path: path.to_owned(), _link_folder: None });
        };
        // Not `TMPDIR`, which may be as long as the path itself.
        let private = Permissions::from_mode(0o700);
        let link_folder = tempfile::Builder::new().permissions(private).tempdir_in("/tmp")?;
        let link = link_folder.path().join("to");
        symlink(path::absolute(folder)?, &link)?;
        Ok(Self { path: link.join(name), _link_folder: Some(link_folder) })
    }
}
