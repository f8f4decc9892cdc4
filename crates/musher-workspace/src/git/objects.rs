//! Adds a command's new objects to a repository. Each is checked against its name, and none
//! replaces one that is there.

use std::{
    fs::{self, Permissions},
    io::{self, Read, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use flate2::read::ZlibDecoder;
use musher_host::{open, task};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{Git, role::Role};
use crate::tree::{self, about};

/// The digits in the name of a SHA-1 object.
const SHA1_DIGITS: usize = 40;

/// Adds all the objects of the store `from` to the store `objects`.
pub(crate) async fn adopt_objects(git: &Git, from: &Path, objects: &Path) -> Result<(), String> {
    let (source, target) = (from.to_owned(), objects.to_owned());
    let add_loose_ones = move || {
        let mut packs = Vec::new();
        for (path, _) in tree::walk(&source).filter(|(_, found)| found.is_file()) {
            match Role::of(&Path::new("objects").join(&path)) {
                Role::Object => _ = add_loose(&source.join(path), &target)?,
                Role::Pack => packs.push(source.join(path)),
                _ => {}
            }
        }
        Ok(packs)
    };
    for pack in task::blocking(add_loose_ones).await.map_err(about(objects))? {
        add_pack(git, &pack, objects).await?;
    }
    Ok(())
}

/// Adds the loose object at `source` to the store `objects`. Tells whether it is what its name says.
pub(super) fn add_loose(source: &Path, objects: &Path) -> io::Result<bool> {
    let names: Vec<_> = source.iter().rev().take(2).map(|name| name.to_string_lossy()).collect();
    let [rest, start] = &names[..] else { return Ok(false) };
    let (id, target) = (format!("{start}{rest}"), objects.join(&**start).join(&**rest));
    if target.exists() {
        return Ok(true);
    }
    // The copy is what is checked, since a job may still be writing to the source.
    let mut copy = copy_beside(source, &target)?;
    copy.rewind()?;
    let content = ZlibDecoder::new(copy.as_file());
    let found =
        if id.len() == SHA1_DIGITS { hash::<Sha1>(content) } else { hash::<Sha256>(content) };
    if !found.is_ok_and(|found| found == id) {
        return Ok(false);
    }
    put(copy, &target).map(|()| true)
}

/// Adds the pack at `source`, with an index that git works out from its content.
pub(super) async fn add_pack(git: &Git, source: &Path, objects: &Path) -> Result<(), String> {
    let packs = objects.join("pack");
    let (from, beside) = (source.to_owned(), packs.join(source.file_name().unwrap_or_default()));
    if beside.exists() {
        return Ok(());
    }
    let pack = task::blocking(move || copy_beside(&from, &beside)).await.map_err(about(source))?;
    // By this prefix `git gc` knows what a crash has left.
    let folder = tempfile::TempDir::with_prefix_in("tmp_", &packs).map_err(about(&packs))?;
    let index = folder.path().join("new.idx");
    let id = git.args(["index-pack", "-o"]).args([&index, pack.path()]).text().await?;
    let target = packs.join(format!("pack-{id}.pack"));
    put(pack, &target).map_err(about(&target))?;
    fs::rename(index, target.with_extension("idx")).map_err(about(&target))
}

/// Copies `source` to `target`, unless something is there.
pub(super) fn add_file(source: &Path, target: &Path) -> io::Result<()> {
    if target.exists() { Ok(()) } else { put(copy_beside(source, target)?, target) }
}

fn copy_beside(source: &Path, target: &Path) -> io::Result<NamedTempFile> {
    tree::make_parent(target)?;
    let mut copy = NamedTempFile::with_prefix_in("tmp_obj_", target.parent().unwrap_or(target))?;
    io::copy(&mut open::for_reading(source)?, copy.as_file_mut())?;
    Ok(copy)
}

fn put(file: NamedTempFile, target: &Path) -> io::Result<()> {
    file.as_file().set_permissions(Permissions::from_mode(0o444))?;
    match file.persist_noclobber(target) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

fn hash<D: Digest>(mut content: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (D::new(), [0; 1 << 14]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}
