//! Empty settings in the place of hidden ones, for the build tools that stop at an unreadable file.

use std::{fs, io, path::Path};

use musher_host::{Access, Bind};

/// How each file's path ends, and what it holds when it sets nothing.
const EMPTY: [(&str, &str); 2] = [(".m2/settings.xml", "<settings/>\n"), ("gradle.properties", "")];

/// Swaps those of `access.hidden` for stand-ins, which are kept in `home`. It needs mounts.
pub(super) fn add(access: &mut Access, home: &Path) -> io::Result<()> {
    for (ending, content) in EMPTY {
        // A file of the project is hidden by a rule, and git must take it to be unchanged.
        let is_users = |path: &Path| {
            path.ends_with(ending) && !access.writable.iter().any(|it| path.starts_with(it))
        };
        for to in access.hidden.extract_if(.., |path| is_users(path)) {
            let from = home.join("stand-ins").join(ending);
            if fs::read(&from).ok().is_none_or(|present| present != content.as_bytes()) {
                crate::tree::make_parent(&from)?;
                fs::write(&from, content)?;
            }
            access.view.read_only.push(Bind { from: from.canonicalize()?, to });
        }
    }
    Ok(())
}
