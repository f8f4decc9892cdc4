use std::fs;

use musher_protocol::{Extensions, Guarded, Mode, Rights};

use super::{Kind::*, World, grants, kind};
use crate::Policy;

#[test]
fn hooks_and_start_up_files_are_asked_each_time_at_any_depth() {
    let world = World::new(&["allow edit(**)"]);
    let names = [
        ".husky/pre-commit",
        ".husky/node_modules/a",
        ".pre-commit-config.yaml",
        "lefthook.yml",
        ".envrc",
        ".vscode/tasks.json",
        "app.code-workspace",
        ".claude/hooks/check.sh",
        ".codex/config.toml",
        ".devcontainer/devcontainer.json",
        "vendor/lib/.git/config",
    ];
    for name in names.into_iter().flat_map(|name| [name.to_owned(), format!("web/{name}")]) {
        let verdict = world.policy.write(name.as_ref(), &world.rights(Mode::Auto)).verdict;
        assert!(grants(verdict).is_empty(), "{name}");
        assert!(world.policy.is_protected(&world.root.join("trees/one").join(&name)), "{name}");
        assert_eq!(kind(&world.run(Mode::Auto, &format!("echo x > {name}"))), Ask, "{name}");
    }
}

#[test]
fn manifests_source_tests_and_what_packages_ship_are_not_protected() {
    let world = World::new(&[]);
    let names = [
        "package.json",
        "Cargo.toml",
        "build.rs",
        "Makefile",
        "tests/conftest.py",
        "src/hooks/use_user.ts",
        "bin/run",
        "skel/.bashrc",
        ".env",
        ".github/workflows/ci.yml",
        ".vscode/extensions.json",
        "node_modules/a/.husky/pre-commit",
        "env/lib/python3/site-packages/a/.envrc",
    ];
    for name in names {
        assert_eq!(world.write(Mode::Auto, name), Allow, "{name}");
    }
}

#[test]
fn start_up_files_are_protected_in_a_workspace_that_holds_the_home_folder() {
    let world = World::new(&[]);
    let (root, home) = (&world.workspace, world.workspace.join("me"));
    let variables = [("HOME", home.clone()), ("XDG_CONFIG_HOME", root.join("conf"))];
    let policy =
        world.policy.clone().with_environment(variables.map(|(a, b)| (a.into(), b.into())));
    fs::create_dir(&home).unwrap();
    world.link("me/.zshrc", "../dotfiles/zshrc");
    let listed = policy.protected_paths(root);
    for name in ["me/.bashrc", "me/.config/autostart", "conf/fish", "dotfiles/zshrc"] {
        assert_eq!(kind(&policy.write(name.as_ref(), &world.rights(Mode::Auto)).verdict), Ask);
        assert!(listed.contains(&root.join(name)), "{name}");
    }
    assert!(!policy.is_protected(&home.join("notes.md")));
}

#[test]
fn a_workspace_inside_a_protected_folder_can_be_changed() {
    let world = World::new(&[]);
    for place in ["user/.config/nvim", "user/.claude/skills/mine"] {
        let (root, guarded) = (world.root.join(place), Guarded::default());
        let policy = Policy::new(&[], &guarded, &[], &Extensions::default(), &root, &root).unwrap();
        let policy = policy.with_environment([("HOME".into(), world.root.join("user").into())]);
        let judged = policy.write("init.lua".as_ref(), &Rights::new(Mode::Auto, &root));
        assert_eq!(kind(&judged.verdict), Allow, "{place}");
    }
}

#[test]
fn the_hooks_and_includes_that_gits_settings_name_are_protected() {
    let world = World::new(&[]).with_files(&["../.git/config", "../../user/.gitconfig"]);
    assert_eq!(world.write(Mode::Auto, "tools/pre-commit"), Allow);
    let put = |name: &str, text: &str| fs::write(world.root.join(name), text).unwrap();
    put(
        "repo/.git/config",
        "[core]\n\thooksPath = app/tools # ours\n[include]\npath = ../app/more",
    );
    put("repo/app/more", "[include]\npath = more\n[Core] hookspath = \"app/a b\"");
    put("user/.gitconfig", "[core]\nhooksPath = app/mine");
    for name in ["tools/pre-commit", "more", "a b/pre-push", "mine/pre-commit"] {
        assert_eq!(world.write(Mode::Auto, name), Ask, "{name}");
    }
    assert!(world.policy.is_protected(&world.root.join("trees/one/app/tools/pre-commit")));
    assert!(world.policy.protected_paths(&world.workspace).contains(&world.workspace.join("mine")));
}
