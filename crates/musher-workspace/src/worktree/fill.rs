//! Fills a new worktree with its parent's files.
//!
//! They are copied, not checked out. So they are byte for byte the parent's, whatever filters and
//! line ends git is set to use, and with their times they find the parent's build fresh.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::{disk, door, open, task};

use super::{
    Branch,
    checkout::Snapshot,
    original::Original,
    parent::Parent,
    underlay::{self, Sharing},
};
use crate::{
    git::{self, IndexWriter, Kind},
    tree::about,
};

/// Puts the files of `snapshot`, which is of `parent`, in `child`, and writes its index.
pub(super) async fn copy_snapshot(
    parent: &Parent<'_>,
    snapshot: &Snapshot,
    child: &mut Branch,
) -> Result<(), String> {
    let git = parent.checkout.git.with_index(&snapshot.index());
    let original = Arc::new(Original {
        root: parent.checkout.root.clone(),
        listing: git.args(["ls-files", "-z", "--stage"]).bytes().await?,
        id_digits: snapshot.tree.len(),
        began: snapshot.began,
        readable: parent.readable.clone(),
        cancel: parent.cancel.clone(),
    });
    let sharing = underlay::share(parent, snapshot, &original, child).await?;
    let child = &child.checkout;
    let (root, index) = (child.root.clone(), child.index.clone());
    let fill = move || fill(&original, &root, &index, &sharing).map(|rest| (rest, sharing));
    let ([from_git, absent], sharing) = task::blocking(fill).await?;

    let git = child.git.at(&child.root).with_index(&child.index);
    git.args(["update-index", "--skip-worktree"]).on_paths(absent).await?;
    git.args(["checkout-index", "--force", "--index"]).on_paths(from_git).await?;
    let root = child.root.clone();
    task::blocking(move || sharing.hide_the_rest(&root).map_err(about(&root))).await
}

/// Copies to `top` the files that are not shared. Gives those that git must write, as they may
/// not be read or have changed since the snapshot, and those that a sparse checkout leaves out.
fn fill(
    original: &Original,
    top: &Path,
    index: &Path,
    sharing: &Sharing,
) -> Result<[Vec<PathBuf>; 2], String> {
    let (mut writer, mut from_git, mut absent) = (IndexWriter::default(), vec![], vec![]);
    let (mut shared, mut copier) = (sharing.entries().peekable(), original.copier(top));
    for ([mode, id, _stage], path) in git::records(&original.listing) {
        if let Some(entry) = shared.next_if(|it| it.name == path.as_os_str().as_encoded_bytes()) {
            writer.keep(entry);
            continue;
        }
        let source = original.root.join(&path);
        if door::inspect(&source).is_err() && !original.has_changed(&source) {
            writer.add(&path, [mode, id], None);
            absent.push(path);
        } else if Kind::of_mode(mode) == Some(Kind::Submodule) {
            open::create_directory(&top.join(&path)).map_err(about(&path))?;
            writer.add(&path, [mode, id], None);
        } else {
            let copy = copier.copy(&path)?;
            writer.add(&path, [mode, id], copy.as_ref());
            from_git.extend(copy.is_none().then_some(path));
        }
    }
    disk::write_whole(index, &writer.finish(original.id_digits)).map_err(about(index))?;
    Ok([from_git, absent])
}
