//! Finding where a path leads, whether or not it exists.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use musher_protocol::path::{step, tidy};

/// Links followed for one path, as on Linux.
const MAX_LINKS: usize = 40;
/// Bytes in one path, as on Linux.
const MAX_PATH_BYTES: usize = 4096;

/// What a path is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The end of a path, and the way there.
pub(crate) struct Route {
    /// Free of links and `..`.
    pub(crate) end: PathBuf,
    /// The name given, and the name that it had at each link.
    aliases: Vec<PathBuf>,
}

impl Route {
    /// Follows `path` from the folder `from`. The error completes "The path …".
    pub(crate) fn follow(path: &Path, from: &Path) -> Result<Self, &'static str> {
        Links::default().follow(path, from)
    }

    /// The route of a path that names the end outright.
    pub(crate) fn direct(&self) -> Self {
        Self { end: self.end.clone(), aliases: Vec::new() }
    }

    /// Every name that the file goes by on the way, the real one first.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Path> {
        let aliases = self.aliases.iter().filter(|alias| **alias != self.end);
        [&self.end].into_iter().chain(aliases).map(PathBuf::as_path)
    }

    /// Walks `path` up to its first link, and returns what is then left to walk.
    fn advance_to_link(&mut self, path: &Path, links: &mut Links) -> Option<PathBuf> {
        let mut components = path.components();
        while let Some(component) = components.next() {
            step(&mut self.end, component);
            if let Some(target) = links.target(&self.end) {
                self.aliases.push(tidy(&self.end.join(components.as_path())));
                self.end.pop();
                return Some(target.join(components.as_path()));
            }
        }
        None
    }
}

/// Looks at each name once, however many paths pass through it. Links can change, so one of these
/// serves one moment and is never kept.
#[derive(Default)]
pub(crate) struct Links {
    targets: HashMap<OsString, Option<PathBuf>>,
    /// Where each folder leads. The paths that every call guards share only a few.
    folders: HashMap<OsString, Option<PathBuf>>,
}

impl Links {
    /// As [`Route::follow`].
    pub(crate) fn follow(&mut self, path: &Path, from: &Path) -> Result<Route, &'static str> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.len() > MAX_PATH_BYTES {
            return Err("is too long");
        }
        if bytes.contains(&0) {
            return Err("holds a NUL character");
        }
        let mut rest = from.join(expand_home(path).ok_or("starts with `~`, but HOME is not set")?);
        let mut route = Route { end: PathBuf::new(), aliases: vec![tidy(&rest)] };
        while let Some(onward) = route.advance_to_link(&rest, self) {
            if route.aliases.len() > MAX_LINKS {
                return Err("leads into a loop of links");
            }
            rest = onward;
        }
        Ok(route)
    }

    /// As [`real`].
    pub(crate) fn real(&mut self, path: &Path) -> PathBuf {
        match self.in_real_folder(path) {
            Some(name) if self.target(&name).is_none() => name,
            _ => self.end_of(path).unwrap_or_else(|| path.to_owned()),
        }
    }

    /// `path` with all but its last name followed.
    fn in_real_folder(&mut self, path: &Path) -> Option<PathBuf> {
        let (folder, name) = (path.parent().filter(|it| it.has_root())?, path.file_name()?);
        if !self.folders.contains_key(folder.as_os_str()) {
            let end = self.end_of(folder);
            self.folders.insert(folder.into(), end);
        }
        Some(self.folders[folder.as_os_str()].as_ref()?.join(name))
    }

    fn end_of(&mut self, path: &Path) -> Option<PathBuf> {
        self.follow(path, Path::new("/")).ok().map(|route| route.end)
    }

    /// What `name` points to, if it is a link.
    fn target(&mut self, name: &Path) -> Option<PathBuf> {
        if let Some(known) = self.targets.get(name.as_os_str()) {
            return known.clone();
        }
        let target = fs::read_link(name).ok();
        self.targets.insert(name.into(), target.clone());
        target
    }
}

/// Where the absolute `path` leads; itself if it leads nowhere.
pub(crate) fn real(path: &Path) -> PathBuf {
    Links::default().real(path)
}

/// `path` with a leading `~` replaced. `None` if that needs a home folder and there is none.
pub(crate) fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}
