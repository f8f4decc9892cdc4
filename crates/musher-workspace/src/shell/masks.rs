//! Finds what the path rules restrict, by a search that follows the workspace's changes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use musher_policy::{Masks, Searches, Watch};
use musher_protocol::{Mode, Rights};
use musher_snapshots::Watcher;

use super::Shell;

struct Changes(Watcher);

impl Watch for Changes {
    fn watch(&self, folder: &Path) -> bool {
        self.0.watch(folder)
    }

    fn take_changes(&mut self) -> BTreeSet<PathBuf> {
        self.0.take_marks()
    }
}

pub(super) fn searches() -> Searches {
    Searches::with(|folder| Box::new(Changes(Watcher::new(folder))))
}

impl Shell {
    /// What the sandbox must restrict for an agent with `rights`. It blocks.
    pub(crate) fn masks(&self, rights: &Rights) -> Result<Masks, String> {
        self.policy.masks(rights, &self.searches)
    }

    /// What a rule or a setting may restrict for any agent in `workspace`, from the `top` of its
    /// checkout. It blocks.
    pub(crate) fn restricted(&self, workspace: &Path, top: &Path) -> Result<Vec<PathBuf>, String> {
        let Masks { hidden, read_only } = self.masks(&Rights::new(Mode::Auto, workspace))?;
        let (protected, project) = (self.policy.found_protected(), self.project_top());
        let all = hidden.iter().chain(&read_only).chain(&*protected);
        let name = |path: &PathBuf| {
            Some(path.strip_prefix(top).or(path.strip_prefix(&project)).ok()?.to_owned())
        };
        Ok(all.filter_map(name).collect())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{
        fs,
        os::unix::fs::symlink,
        process::Command,
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering},
        },
    };

    use musher_policy::Policy;
    use musher_protocol::Permissions;

    use super::*;

    /// Counts the folders that are listed.
    struct Counting(Changes, Arc<AtomicUsize>);

    impl Watch for Counting {
        fn watch(&self, folder: &Path) -> bool {
            self.1.fetch_add(1, Ordering::Relaxed);
            self.0.watch(folder)
        }

        fn take_changes(&mut self) -> BTreeSet<PathBuf> {
            self.0.take_changes()
        }
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "the steps are short shell scripts")]
    fn a_later_search_lists_only_what_has_changed_and_finds_what_a_whole_one_does() {
        let root = tempfile::tempdir().unwrap();
        let top = root.path().canonicalize().unwrap().join("work");
        (0..100).for_each(|number| fs::create_dir_all(top.join(format!("{number}/in"))).unwrap());
        symlink("../../target", top.join("0/keys")).unwrap();
        let deny = ["read(.env*)", "read(keys/)", "edit(vendor)", "read(7/*/*.pem)"];
        let rules = [Permissions { deny: deny.map(Into::into).into(), ..Permissions::default() }];
        let (guarded, extensions) = Default::default();
        let policy = Policy::new(&rules, &guarded, &["read", "edit"], &extensions, &top, &top);
        let (policy, rights) = (policy.unwrap(), Rights::new(Mode::Auto, &top));
        let listed = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&listed);
        let searches = Searches::with(move |folder| {
            Box::new(Counting(Changes(Watcher::new(folder)), Arc::clone(&count)))
        });

        // Each step, the folders that it takes to list, and the files that are then restricted.
        let steps = [
            (":", 203, 0),
            (":", 0, 0),
            ("touch 1/in/.env 1/plain 7/in/a.pem", 0, 2),
            ("mkdir -p 2/vendor/a; touch 2/vendor/a/.env.local", 2, 4),
            (":", 0, 4),
            ("mv 1 moved; ln -s moved 1", 2, 4),
            ("rm moved/in/.env", 0, 3),
            ("mkdir ../target", 0, 4),
            ("touch 3/CACHEDIR.TAG 3/in/.env", 0, 4),
            ("rm 3/CACHEDIR.TAG", 2, 5),
            ("mv 4 node_modules; touch node_modules/in/.env", 0, 5),
            ("mv node_modules 4", 2, 6),
        ];
        for (step, folders, files) in steps {
            let status = Command::new("sh").args(["-ec", step]).current_dir(&top).status();
            assert!(status.unwrap().success());
            let masks = policy.masks(&rights, &searches).unwrap();
            assert_eq!(Ok(&masks), policy.masks(&rights, &Searches::default()).as_ref(), "{step}");
            let restricted = masks.hidden.iter().chain(&masks.read_only);
            let own = restricted.filter(|path| path.starts_with(top.parent().unwrap())).count();
            assert_eq!((listed.swap(0, Ordering::Relaxed), own), (folders, files), "{step}");
        }
    }
}
