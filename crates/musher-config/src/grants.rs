//! What the person has allowed `always` in a project.
//!
//! Each grant is a file named by the digest of its text, so processes need no lock and cannot undo
//! each other's writes, and a file that is unfinished or damaged grants nothing.

use std::{fs, path::Path};

use musher_protocol::bytes::digest;

use crate::{ConfigError, Home, files::write_private};

const FOLDER: &str = "grants";
/// Grants that are read for one project.
const MAX_GRANTS: usize = 10_000;

/// The project's grants, sorted. One that cannot be read is left out, and is asked for again.
pub fn load_grants(home: &Home, project: &Path) -> Vec<String> {
    let files = fs::read_dir(home.project_dir(project).join(FOLDER)).into_iter().flatten();
    let read = |file: fs::DirEntry| {
        fs::read_to_string(file.path()).ok().filter(|grant| file.file_name() == *digest(grant))
    };
    let mut grants: Vec<_> = files.flatten().take(MAX_GRANTS).filter_map(read).collect();
    grants.sort_unstable();
    grants
}

/// Adds `grants` to those that the project has.
pub fn save_grants(home: &Home, project: &Path, grants: &[String]) -> Result<(), ConfigError> {
    let folder = home.project_dir(project).join(FOLDER);
    grants.iter().try_for_each(|grant| write_private(&folder.join(digest(grant)), grant))
}
