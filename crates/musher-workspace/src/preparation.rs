//! Lists a large repository while the model thinks, so that the first edit or command need not.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use musher_host::task::blocking;
use musher_protocol::{Mode, Rights};

use crate::{Effort, Workspace, git::Repository, shared::Shared};

/// The size of git's index at about 5,000 files. With fewer the first call is quick anyway, and a
/// session that only reads is spared the work.
const MIN_INDEX_BYTES: u64 = 400 << 10;

impl Workspace {
    /// Starts to get ready for edits and commands of a root agent with `rights`, unless it has
    /// already. A call that comes too early waits for the part that it needs.
    pub fn prepare(&self, rights: Rights) {
        if rights.mode != Mode::ReadOnly {
            self.shared.preparation.begin(prepare(Arc::clone(&self.shared), rights));
        }
    }
}

/// What fails here fails again in the call that needs it, which reports it.
pub(crate) async fn prepare(shared: Arc<Shared>, rights: Rights) {
    let folder = rights.workspace.clone();
    let index = blocking(move || Repository::around(&folder)?.own.join("index").metadata().ok());
    if index.await.is_none_or(|index| index.len() < MIN_INDEX_BYTES) {
        return;
    }
    let (cancel, is_confined) = (&shared.preparation.cancel, !shared.shell.is_unconfined(&rights));
    let (undo, searcher) = (&shared.undo, Arc::clone(&shared));
    let searches = blocking(move || {
        searcher.secrets.look(Effort::Known);
        _ = is_confined.then(|| searcher.shell.masks(&rights));
    });
    let baseline = OptionFuture::from(is_confined.then(|| undo.guards.prepare(cancel.clone())));
    tokio::join!(undo.spans.book().prepare(cancel.clone()), baseline, searches);
}
