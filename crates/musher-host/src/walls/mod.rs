//! What a sandbox allows, as plain data.

mod access;
mod raw_path;
mod view;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use access::Access;
pub use view::{Bind, Cover, Overlay, View};

/// The folder that commands see the session's temporary folder as, where mounts allow it.
pub const TMP: &str = "/tmp";

/// A kind of sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    /// Linux namespaces, with Landlock and seccomp as a second layer.
    Namespaces,
    /// Landlock and seccomp alone. It shares the host's loopback, and cannot restrict paths inside a writable
    /// folder.
    Landlock,
    /// The sandbox of macOS.
    Seatbelt,
}

/// What a keeper needs to know to build a sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Walls {
    pub(crate) level: Level,
    /// The session's temporary folder, as it is named outside.
    #[serde(with = "raw_path")]
    pub(crate) temporary: PathBuf,
    /// Resolved.
    pub(crate) access: Access,
}

impl Walls {
    /// The session's temporary folder as the program sees it. It takes the place of `/tmp`, which
    /// many programs insist on, unless the real one was asked for.
    pub(crate) fn temporary_inside(&self) -> &Path {
        let tmp = Path::new(TMP);
        let is_asked_for = self.access.shown().any(|path| tmp.starts_with(path));
        if self.level == Level::Namespaces && !is_asked_for { tmp } else { &self.temporary }
    }

    /// Every path under which the program may write, as it sees them.
    pub(crate) fn writable(&self) -> impl Iterator<Item = &Path> {
        let named = self.access.writable.iter().chain(self.access.view.writable_places());
        named.map(PathBuf::as_path).chain([self.temporary_inside()])
    }
}
