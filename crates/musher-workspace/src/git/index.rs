//! Git's index: checking one that a command wrote, joining two, and writing one and reading it back.

use std::{collections::BTreeMap, fs::Metadata, iter, os::unix::fs::MetadataExt, path::Path};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Git, fields, path};

/// By path, the entries of its stages as `git ls-files --stage` prints them.
pub(super) struct Entries(BTreeMap<Vec<u8>, Vec<Vec<u8>>>);

impl Entries {
    pub(super) async fn read(git: &Git, index: &Path) -> Result<Self, String> {
        let listing = git.with_index(index).args(["ls-files", "-z", "--stage"]).bytes().await?;
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for entry in fields(&listing) {
            let name = entry.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default();
            entries.entry(name.to_vec()).or_default().push(entry.to_vec());
        }
        Ok(Self(entries))
    }

    /// Whether a checkout of these could write outside the work tree, or into `.git`.
    pub(super) fn has_stray_path(&self) -> bool {
        self.0.keys().map(|name| path(name)).any(|path| {
            path.is_absolute()
                || path.iter().any(|part| part == ".." || part.eq_ignore_ascii_case(".git"))
        })
    }

    /// Makes the changes that led from `earlier` to these in the index at `target` too.
    pub(super) async fn replay(
        &self,
        earlier: &Self,
        git: &Git,
        target: &Path,
    ) -> Result<(), String> {
        let mut orders = Vec::new();
        let gone = earlier.0.iter().filter(|(name, _)| !self.0.contains_key(*name));
        let changed = self.0.iter().filter(|(name, stages)| earlier.0.get(*name) != Some(stages));
        for (name, stages) in gone.chain(changed) {
            // A mode of 0 removes all of a path's stages.
            let id = stages[0].split(|&byte| byte == b' ').nth(1).unwrap_or_default();
            orders.extend([b"0 ", id, b"\t", name, b"\0"].concat());
            for stage in self.0.get(name).into_iter().flatten() {
                orders.extend([stage, &b"\0"[..]].concat());
            }
        }
        if !orders.is_empty() {
            let update = git.with_index(target).args(["update-index", "-z", "--index-info"]);
            update.input(orders).bytes().await?;
        }
        Ok(())
    }
}

/// Bytes before an index's first entry, and before an entry's id.
const HEADER_BYTES: usize = 12;
const FIELD_BYTES: usize = 40;

/// Writes an index of version 2. No git command can be told that a file holds a blob without
/// reading the file, and reading a filtered one would take running its filter.
#[derive(Default)]
pub(crate) struct IndexWriter {
    entries: Vec<u8>,
    count: u32,
}

impl IndexWriter {
    /// Adds the next entry in git's order. `file` is known to hold its blob.
    pub(crate) fn add(&mut self, path: &Path, [mode, id]: [&str; 2], file: Option<&Metadata>) {
        let mode = u32::from_str_radix(mode, 8).unwrap_or_default();
        // Git keeps the low 32 bits of each.
        let fields = file.map_or([0, 0, 0, 0, 0, 0, mode, 0, 0, 0], |it| {
            let [a, b, c, d] =
                [it.ctime(), it.ctime_nsec(), it.mtime(), it.mtime_nsec()].map(|n| n as u32);
            [
                a,
                b,
                c,
                d,
                it.dev() as u32,
                it.ino() as u32,
                mode,
                it.uid(),
                it.gid(),
                it.len() as u32,
            ]
        });
        let (start, name) = (self.entries.len(), path.as_os_str().as_encoded_bytes());
        self.entries.extend(fields.into_iter().flat_map(u32::to_be_bytes));
        self.entries.extend(hex::decode(id).unwrap_or_default());
        self.entries.extend((name.len().min(0xfff) as u16).to_be_bytes());
        self.entries.extend(name);
        self.entries.resize(start + (self.entries.len() - start + 1).next_multiple_of(8), 0);
        self.count += 1;
    }

    /// Adds the next entry as another index has it.
    pub(crate) fn keep(&mut self, entry: IndexEntry) {
        self.entries.extend(entry.bytes);
        self.count += 1;
    }

    /// Adds entries that all come later.
    pub(crate) fn append(&mut self, later: Self) {
        self.entries.extend(later.entries);
        self.count += later.count;
    }

    pub(crate) fn finish(self, id_digits: usize) -> Vec<u8> {
        let (version, count) = (2_u32.to_be_bytes(), self.count.to_be_bytes());
        let mut index = [b"DIRC", &version[..], &count, &self.entries].concat();
        match id_digits / 2 == Sha256::output_size() {
            true => index.extend(Sha256::digest(&index)),
            false => index.extend(Sha1::digest(&index)),
        }
        index
    }
}

/// One file of an index that an [`IndexWriter`] wrote.
#[derive(Clone, Copy)]
pub(crate) struct IndexEntry<'a> {
    bytes: &'a [u8],
    id: &'a [u8],
    pub(crate) name: &'a [u8],
}

impl<'a> IndexEntry<'a> {
    pub(crate) fn all(index: &'a [u8], id_digits: usize) -> impl Iterator<Item = Self> {
        let (mut rest, id_end) = (index.get(HEADER_BYTES..), FIELD_BYTES + id_digits / 2);
        iter::from_fn(move || {
            let name = rest?.get(id_end + 2..)?.split(|&byte| byte == 0).next()?;
            let length = (id_end + 2 + name.len() + 1).next_multiple_of(8);
            let (bytes, after) = rest?.split_at_checked(length)?;
            rest = Some(after);
            Some(Self { bytes, id: &bytes[FIELD_BYTES..id_end], name })
        })
    }

    /// Whether its file is a copy of `original`, which holds the blob `id`, as that still is.
    pub(crate) fn is_copy_of(&self, original: &Metadata, [mode, id]: [&str; 2]) -> bool {
        let (fields, _) = self.bytes[..FIELD_BYTES].as_chunks();
        let field = |at: usize| u32::from_be_bytes(fields[at]);
        (original.ctime() as u32, original.ctime_nsec() as u32) <= (field(0), field(1))
            && (original.mtime() as u32, original.mtime_nsec() as u32) == (field(2), field(3))
            && u32::from_str_radix(mode, 8) == Ok(field(6))
            && original.len() as u32 == field(9)
            && hex::decode(id).is_ok_and(|id| id == self.id)
    }
}
