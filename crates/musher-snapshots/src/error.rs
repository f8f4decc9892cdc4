//! Why a snapshot was not taken or restored.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a snapshot was not taken or restored.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the disk that holds Musher's data folder is almost full; free some space")]
    NoRoom,
    /// The caller no longer wants the snapshot.
    #[error("the snapshot was cancelled")]
    Cancelled,
    #[error("the snapshots cannot be used: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the snapshot of {} is damaged or has been dropped", .0.display())]
    Lost(PathBuf),
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error("`keep` names {0:?}, which is not among the files to restore")]
    NotInPlan(String),
    #[error(
        "{count} of the files could not be restored, so the conversation stays as it is ({first}); \
         fix that or keep the file, and undo again. What was replaced is in {}",
        .saved_in.display()
    )]
    Partial { count: usize, first: Box<Self>, saved_in: PathBuf },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io(path.into(), cause)
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
