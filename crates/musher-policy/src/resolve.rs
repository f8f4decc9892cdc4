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
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.len() > MAX_PATH_BYTES {
            return Err("is too long");
        }
        if bytes.contains(&0) {
            return Err("holds a NUL character");
        }
        let whole = from.join(expand_home(path).ok_or("starts with `~`, but HOME is not set")?);
        Self::trace(whole, |name| fs::read_link(name).ok()).ok_or("leads into a loop of links")
    }

    /// Every name that the file goes by on the way, the real one first.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Path> {
        let aliases = self.aliases.iter().filter(|alias| **alias != self.end);
        [&self.end].into_iter().chain(aliases).map(PathBuf::as_path)
    }

    /// Follows the absolute path `rest`, asking `target_of` where each name on the way points.
    fn trace(mut rest: PathBuf, target_of: impl Fn(&Path) -> Option<PathBuf>) -> Option<Self> {
        let mut route = Self { end: PathBuf::new(), aliases: vec![tidy(&rest)] };
        while route.aliases.len() <= MAX_LINKS {
            let mut components = rest.components();
            let Some(target) = components.find_map(|component| {
                step(&mut route.end, component);
                target_of(&route.end)
            }) else {
                return Some(route);
            };
            route.aliases.push(tidy(&route.end.join(components.as_path())));
            route.end.pop();
            rest = target.join(components.as_path());
        }
        None
    }
}

/// Where the absolute `path` leads; itself if it leads nowhere.
pub(crate) fn real(path: &Path) -> PathBuf {
    Route::follow(path, Path::new("/")).map_or_else(|_| path.into(), |route| route.end)
}

/// [`real`] for many paths at one moment. They share a few folders, and each is looked at once.
#[derive(Default)]
pub(crate) struct Resolver {
    known: HashMap<OsString, PathBuf>,
}

impl Resolver {
    pub(crate) fn real(&mut self, path: &Path) -> PathBuf {
        if let Some(end) = self.known.get(path.as_os_str()) {
            return end.clone();
        }
        let end = match path.parent().zip(path.file_name()) {
            Some((folder, name)) if folder.has_root() => {
                let place = self.real(folder).join(name);
                if place.is_symlink() { real(path) } else { place }
            }
            _ => real(path),
        };
        self.known.insert(path.into(), end.clone());
        end
    }

    /// Each of `paths` and where it leads, without repeats.
    pub(crate) fn with_real_forms(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Vec<PathBuf> {
        let mut forms = Vec::from_iter(paths.into_iter().flat_map(|path| [self.real(&path), path]));
        forms.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        forms.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        forms
    }
}

/// Where the absolute `path` leads among the links that `target_of` reads. `None` if they loop.
pub fn follow_links(path: &Path, target_of: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    Route::trace(path.into(), target_of).map(|route| route.end)
}

/// `path` with a leading `~` replaced. `None` if that needs a home folder and there is none.
pub fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir()?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}
