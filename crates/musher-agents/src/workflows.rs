//! Where saved workflows are. What their scripts say is for `musher-workflow` to read.

use std::path::PathBuf;

use crate::{Places, Problem, names, walk::scan};

/// The scripts of a project and its user, of which the earlier wins a clash of names. It blocks.
pub fn workflow_files(places: &Places) -> (Vec<PathBuf>, Vec<Problem>) {
    let scan = scan(&places.workflow_sources());
    (scan.files.into_iter().map(|file| file.path).collect(), scan.problems)
}

/// A name as it is typed after a slash.
pub fn workflow_name(written: &str) -> String {
    names::path(written)
}
