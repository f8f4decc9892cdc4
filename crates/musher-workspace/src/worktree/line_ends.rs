//! Git may normalise line ends, and then knows neither which ones a file has nor that they changed.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

use musher_host::open;

use super::{Branch, apply::Plan};
use crate::{
    git::{self, Change},
    layout::manifest::Version,
    tree::about,
};

/// A larger file has the line ends that git gives it.
const MAX_TEXT_BYTES: u64 = 256 << 20;
/// Paths on one command line.
const MAX_PATHS: usize = 256;

impl Plan {
    /// Gives the files of `changes`, which git has written, the line ends that they really have. A new
    /// version gets the child's if it has the child's text, and else the parent's.
    pub(super) fn restore_line_ends(&self, changes: &[Change]) -> Result<(), String> {
        for Change { path, .. } in changes {
            let [old, new] = [&self.old, &self.new].map(|folder| folder.join(path));
            let restore = || {
                let parents = read_if_alike(&self.root.join(path), &old);
                let restyled = || {
                    let model = parents
                        .as_ref()
                        .filter(|it| fs::read(&old).is_ok_and(|old| old != **it))?;
                    Some(with_line_ends_of(model, &open::read(&new, MAX_TEXT_BYTES).ok()?))
                };
                let merged = read_if_alike(&self.child.join(path), &new).or_else(restyled);
                merged.map(|bytes| fs::write(&new, bytes)).transpose()?;
                parents.map(|bytes| fs::write(&old, bytes)).transpose()?;
                io::Result::Ok(())
            };
            restore().map_err(about(path))?;
        }
        Ok(())
    }
}

impl Branch {
    /// Notes those of `paths` whose line ends have changed, though the index has their present blobs.
    pub(super) async fn note_restyled(&mut self, paths: BTreeSet<PathBuf>) -> Result<(), String> {
        let (checkout, mut restyled) = (&self.checkout, Vec::new());
        let list = checkout.git.at(&checkout.root).with_index(&checkout.index);
        let list = list.args(["--literal-pathspecs", "ls-files", "-z", "--debug", "--"]);
        for paths in Vec::from_iter(paths).chunks(MAX_PATHS) {
            let listing = list.args(paths).bytes().await?;
            restyled.extend(indexed(&listing).filter_map(|(name, size_bytes, time)| {
                let found = checkout.root.join(name).symlink_metadata().ok()?;
                // The index has a size of 0 for what it has not looked at.
                let is_restyled = found.is_file() && ![0, found.len()].contains(&size_bytes);
                is_restyled.then(|| (name.to_owned(), Version::of(&found).with(size_bytes, time)))
            }));
        }
        if restyled.is_empty() {
            return Ok(());
        }
        let (home, mut manifest) = (&self.checkout.home, self.checkout.home.manifest(self.agent));
        for (name, earlier) in restyled {
            self.checkout.note.restyled.insert(name.clone().into());
            manifest.entry(name).or_insert(earlier);
        }
        home.write_manifest(self.agent, &manifest).and_then(|()| self.save_note())
    }
}

/// Each file's name, size and time in the output of `git ls-files -z --debug`, where five lines
/// follow each name.
fn indexed(listing: &[u8]) -> impl Iterator<Item = (&str, u64, [i64; 2])> {
    fn entry<'a>(name: &'a [u8], lines: &[u8]) -> Option<(&'a str, u64, [i64; 2])> {
        let lines = String::from_utf8_lossy(lines);
        let after = |label| lines.split_once(label)?.1.split_whitespace().next();
        let (seconds, nanos) = after("mtime:")?.split_once(':')?;
        let time = [seconds.parse().ok()?, nanos.parse().ok()?];
        Some((str::from_utf8(name).ok()?, after("size:")?.parse().ok()?, time))
    }
    let fields = git::fields(listing).zip(git::fields(listing).skip(1)).enumerate();
    fields.filter_map(|(at, (field, next))| {
        let name = field.splitn(if at == 0 { 1 } else { 6 }, |&byte| byte == b'\n').last()?;
        entry(name, next)
    })
}

/// The content of `file`, if it differs from that of `other` in nothing but line ends.
fn read_if_alike(file: &Path, other: &Path) -> Option<Vec<u8>> {
    let [bytes, other] = [file, other].map(|it| open::read(it, MAX_TEXT_BYTES).ok());
    let (bytes, other) = bytes.zip(other)?;
    let is_alike = bytes == other || lines(&bytes).map(|it| it.0).eq(lines(&other).map(|it| it.0));
    (is_alike && bytes.ends_with(b"\n") == other.ends_with(b"\n")).then_some(bytes)
}

/// Each line's text and its end.
fn lines(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    bytes.split_inclusive(|&byte| byte == b'\n').map(|line| {
        line.split_at(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line).len())
    })
}

/// `content` with each line ended as it is in `model`, and new lines as most are there.
fn with_line_ends_of(model: &[u8], content: &[u8]) -> Vec<u8> {
    let ended: Vec<_> = lines(model).filter(|(_, end)| !end.is_empty()).collect();
    let is_mostly_crlf = ended.iter().filter(|(_, end)| end.len() == 2).count() * 2 > ended.len();
    let usual: &[u8] = if is_mostly_crlf { b"\r\n" } else { b"\n" };
    let known: HashMap<_, _> = ended.into_iter().collect();
    let restyled = lines(content).flat_map(|(text, end)| {
        [text, if end.is_empty() { end } else { known.get(text).copied().unwrap_or(usual) }]
    });
    restyled.flatten().copied().collect()
}
