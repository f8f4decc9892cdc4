//! Where a call has worked, and which files may be read into a prompt unasked. It all blocks.

use std::{
    cell::LazyCell,
    path::{Path, PathBuf},
};

use musher_host::door;
use musher_policy::follow_links;
use musher_protocol::{Mode, Rights};
use serde_json::Value;

use crate::{
    Workspace,
    secrets::is_wanted,
    shell::{Intent, Paths},
};

/// Words of one command that are tried as paths.
const MAX_WORDS: usize = 200;

impl Workspace {
    /// The real paths that a built-in tool's `arguments` name, and those that it has `written`.
    pub fn places_of(&self, rights: &Rights, arguments: &str, written: &[String]) -> Vec<PathBuf> {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        let is_boundary = |c: char| c.is_whitespace() || "\"'`:;,=|&<>(){}*".contains(c);
        let words = arguments["command"].as_str().unwrap_or_default().split(is_boundary);
        let words = words.filter(|word| !word.is_empty()).take(MAX_WORDS);
        let names = words.chain(arguments["path"].as_str()).chain(written.iter().map(|it| &**it));

        let paths = Paths::of(&self.shared.shell, rights);
        let place = |name: &str| {
            let located = paths.locate(name.as_ref(), Intent::Read).ok()?;
            let real = follow_links(&rights.workspace.join(located), |it| it.read_link().ok())?;
            door::inspect(&real).is_ok().then_some(real)
        };
        names.filter_map(place).collect()
    }

    /// Says of an absolute path whether no rule, guard or hint of secrets keeps it from an agent in
    /// `workspace`. No mode or approval widens that.
    pub fn shows(&self, workspace: &Path) -> impl Fn(&Path) -> bool + use<> {
        let (policy, rights) = (self.shared.policy.clone(), Rights::new(Mode::ReadOnly, workspace));
        // Most calls reach no new instructions.
        let filter = LazyCell::new(move || policy.walk_filter(&rights));
        move |path| !is_wanted(path) && filter.allows_file(path)
    }
}
