//! Deletes large folders beside other work, since on some disks that takes a minute.

use std::{fs, io, path::Path};

use musher_host::Scratch;

use crate::{shared::Shared, tree};

const PREFIX: &str = "discarded-";

/// Moves `folder` into `work`, for the next sweep.
pub(super) fn discard(folder: &Path, work: &Path) -> io::Result<()> {
    fs::rename(folder, work.join(format!("{PREFIX}{}", tree::name_for(folder))))
}

/// Starts a sweep, for which only the session's end waits.
pub(super) fn begin(shared: &Shared) {
    let work = shared.settings.layers_dir.clone();
    shared.start_chore(move || sweep(&work));
}

/// Deletes what has been discarded in `work`, also by a process that has crashed. It blocks.
pub(super) fn sweep(work: &Path) {
    Scratch::abandoned_in(work, PREFIX).for_each(|folder| folder.remove());
}
