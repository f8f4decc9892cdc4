//! The workspace's repository, as a source of contents that snapshots need not copy.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use musher_snapshots::{Blob, Lender};
use tokio::runtime::Handle;

use super::Context;
use crate::git::{self, Repository};

pub(super) struct GitLender {
    pub(super) context: Arc<Context>,
    /// It may be asked on any thread.
    pub(super) runtime: Handle,
}

impl Lender for GitLender {
    fn blobs(&self) -> HashMap<PathBuf, Blob> {
        self.runtime.block_on(self.unchanged_files()).unwrap_or_default()
    }

    fn contents(&self, ids: &[String]) -> HashMap<String, Vec<u8>> {
        let git = self.context.git_in(&self.context.snapshots.workspace);
        let batch = git.args(["cat-file", "--batch=%(objectname) %(objectsize)"]);
        let output = self.runtime.block_on(batch.input(ids.join("\n")).bytes()).unwrap_or_default();
        let (mut contents, mut rest) = (HashMap::new(), &output[..]);
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = sized(&String::from_utf8_lossy(&rest[..end]));
            rest = &rest[end + 1..];
            let Some(Blob { id, size_bytes }) = header else { continue };
            let Some((content, after)) = rest.split_at_checked(size_bytes as usize) else { break };
            contents.insert(id, content.to_vec());
            rest = after;
        }
        contents
    }
}

impl GitLender {
    async fn unchanged_files(&self) -> Option<HashMap<PathBuf, Blob>> {
        let workspace = &self.context.snapshots.workspace;
        let Repository { root, own, .. } = Repository::around(workspace)?;
        let git = self.context.git_in(&root).in_repository(&own).await.ok()?;
        let (index, changed) = tokio::try_join!(
            git.args(["ls-files", "-z", "--stage", "-v"]).bytes(),
            git.args(["diff-files", "-z", "--name-only", "--ignore-submodules"]).bytes(),
        )
        .ok()?;
        let changed: HashSet<_> = git::fields(&changed).map(git::path).collect();
        let prefix = workspace.strip_prefix(&root).ok()?;
        // Any other tag than `H` says that git has been told not to look at the file.
        let plain = git::records(&index).filter_map(|(words, path)| match words {
            ["H", "100644" | "100755", id, "0"] if !changed.contains(&path) => {
                Some((path.strip_prefix(prefix).ok()?.to_owned(), id))
            }
            _ => None,
        });
        let (paths, ids): (Vec<PathBuf>, Vec<&str>) = plain.unzip();
        let check = git.args(["cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)"]);
        let sizes = check.input(ids.join("\n")).text().await.ok()?;
        let blobs = paths.into_iter().zip(sizes.lines());
        Some(blobs.filter_map(|(path, it)| Some((path, sized(it)?))).collect())
    }
}

/// Reads `ID SIZE`. For a blob that has gone, git prints `ID missing`.
fn sized(line: &str) -> Option<Blob> {
    let (id, size) = line.split_once(' ')?;
    Some(Blob { id: id.into(), size_bytes: size.parse().ok()? })
}
