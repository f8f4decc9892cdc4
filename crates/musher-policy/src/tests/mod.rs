mod commands;
mod extensions;
mod hidden;
mod imported;
mod names;
mod paths;
mod programs;
mod protected;
mod versus_bash;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use musher_protocol::{Extensions, Guarded, Mode, Permissions, Rights};
use tempfile::TempDir;

use crate::{Placement, Policy, Verdict};

const TOOLS: &[&str] =
    &["read", "write", "edit", "glob", "grep", "lsp", "bash", "job_kill", "fetch"];

/// A scratch folder with a project `repo`, a workspace `repo/app`, Musher's files in
/// `home`, the user's in `user` and `xdg`, and `trees`.
struct World {
    _folder: TempDir,
    root: PathBuf,
    workspace: PathBuf,
    policy: Policy,
}

impl World {
    /// Each rule starts with its list, as in `deny read(.env)`. `ROOT` stands for the folder.
    /// `--` starts another layer, and `imported` marks one as that.
    fn new(rules: &[&str]) -> Self {
        Self::with_extensions(rules, &Extensions::default())
    }

    fn with_extensions(rules: &[&str], extensions: &Extensions) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let workspace = root.join("repo/app");
        fs::create_dir_all(&workspace).unwrap();
        let layer = |rules: &[&str]| {
            let list = |name: &str| {
                let rules = rules.iter().filter_map(|rule| rule.strip_prefix(name));
                rules.map(|rule| rule.replace("ROOT", root.to_str().unwrap())).collect()
            };
            Permissions {
                allow: list("allow "),
                ask: list("ask "),
                deny: list("deny "),
                is_imported: rules.contains(&"imported"),
                ..Permissions::default()
            }
        };
        let layers: Vec<_> = rules.split(|rule| *rule == "--").map(layer).collect();
        let guarded = Guarded { paths: vec![root.join("home")], ..Guarded::default() };
        let policy =
            Policy::new(&layers, &guarded, TOOLS, extensions, &workspace, &root.join("repo"))
                .unwrap();
        let places = [("HOME", "user"), ("XDG_CONFIG_HOME", "xdg")];
        let variables = places.map(|(name, place)| (name.into(), root.join(place).into()));
        Self {
            policy: policy.with_worktrees(&root.join("trees")).with_environment(variables),
            _folder: folder,
            root,
            workspace,
        }
    }

    fn with_files(self, names: &[&str]) -> Self {
        for name in names {
            let path = self.workspace.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        self
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.workspace.join(name)).unwrap();
    }

    fn rights(&self, mode: Mode) -> Rights {
        Rights::new(mode, &self.workspace)
    }

    fn read(&self, mode: Mode, path: impl AsRef<Path>) -> Kind {
        kind(&self.policy.read(path.as_ref(), &self.rights(mode)).verdict)
    }

    fn write(&self, mode: Mode, path: impl AsRef<Path>) -> Kind {
        kind(&self.policy.write(path.as_ref(), &self.rights(mode)).verdict)
    }

    fn run(&self, mode: Mode, command: &str) -> Verdict {
        self.policy.command(command, Placement::Sandboxed, &self.rights(mode))
    }

    #[track_caller]
    fn assert_commands(&self, mode: Mode, expected: Kind, commands: &[&str]) {
        let verdicts = commands.iter().map(|command| (command, self.run(mode, command)));
        let wrong: Vec<_> = verdicts.filter(|(_, verdict)| kind(verdict) != expected).collect();
        assert!(wrong.is_empty(), "expected {expected:?} in {mode}: {wrong:#?}");
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Allow,
    Ask,
    Deny,
}

fn kind(verdict: &Verdict) -> Kind {
    match verdict {
        Verdict::Allow => Kind::Allow,
        Verdict::Ask(_) => Kind::Ask,
        Verdict::Deny(_) => Kind::Deny,
    }
}

fn grants(verdict: Verdict) -> Vec<String> {
    match verdict {
        Verdict::Ask(question) => question.grants,
        other => panic!("expected a question, got {other:?}"),
    }
}
