//! Keeps git from stopping halfway where the session's folder is only a part of the work tree.

use std::{
    env,
    ffi::OsString,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::NamedTempFile;

const SCRIPT: &str = include_str!("subfolder_git.sh");
/// Has a git that was not found through `PATH` run the script too.
pub(super) const SETTING: (&str, &str) =
    ("core.fsmonitor", r#"exec "$MUSHER_GIT_SCRIPT" --check-parent"#);

/// Puts the script in `folder`, which commands can only read, and gives the variables under which a
/// command in `workspace` finds it in place of git. With an overlay on the rest of the work tree,
/// it refuses less.
pub(super) fn install(
    folder: &Path,
    top: &Path,
    workspace: &Path,
    has_overlay: bool,
) -> io::Result<Vec<(&'static str, OsString)>> {
    let script = folder.join("git");
    if fs::read(&script).ok().is_none_or(|present| present != SCRIPT.as_bytes()) {
        fs::create_dir_all(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(SCRIPT.as_bytes())?;
        draft.as_file().set_permissions(Permissions::from_mode(0o700))?;
        draft.into_temp_path().persist(&script)?;
    }
    let usual = env::var_os("PATH").unwrap_or_default();
    Ok(vec![
        ("PATH", OsString::from_iter([folder.as_os_str(), ":".as_ref(), &usual])),
        ("MUSHER_GIT_SCRIPT", script.into()),
        ("MUSHER_GIT_HAS_OVERLAY", if has_overlay { "1" } else { "" }.into()),
        ("MUSHER_GIT_TOP", top.into()),
        ("MUSHER_GIT_PREFIX", workspace.strip_prefix(top).unwrap_or(workspace).into()),
    ])
}

/// The lines of a command's `output` in which the script refused.
pub(super) fn refusals(output: &str) -> impl Iterator<Item = &str> {
    output
        .lines()
        .filter(|line| line.starts_with("git ") && line.contains(" was not run, because "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_scripts_refusal_is_recognised() {
        let message = super::SCRIPT.lines().find_map(|line| line.trim().strip_prefix("echo \"git"));
        let output = format!("git is fine\ngit{}\n", message.unwrap());
        assert_eq!(super::refusals(&output).count(), 1);
    }
}
