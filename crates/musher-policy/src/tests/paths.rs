use std::{fs, path::Path};

use musher_protocol::{Mode, Rights, ToolOutcome};

use super::{Kind::*, World, grants, kind};
use crate::{Masks, Verdict};

#[test]
fn the_mode_decides_writes_inside_and_outside_and_reads_are_free() {
    let world = World::new(&[]);
    let writes = |path| Mode::ALL.map(|mode| world.write(mode, path));
    assert_eq!(writes("src/new.rs"), [Deny, Ask, Allow, Allow]);
    assert_eq!(writes("../beside"), [Deny, Ask, Ask, Allow]);
    assert_eq!(Mode::ALL.map(|mode| world.read(mode, "../beside")), [Allow; 4]);
}

#[test]
fn no_rule_or_grant_lets_a_read_only_agent_write() {
    let world = World::new(&["allow edit", "allow write(**)"]);
    let mut rights = world.rights(Mode::ReadOnly);
    rights.grants = vec!["edit files in the workspace".into(), "edit ./a".into()];
    assert_eq!(kind(&world.policy.write("a".as_ref(), &rights).verdict), Deny);
}

#[test]
fn a_path_that_leaves_the_workspace_by_dots_or_a_link_is_judged_where_it_lands() {
    let world =
        World::new(&["allow edit(**)", "allow edit(out/**)", "allow edit(ROOT/repo/app/out/)"]);
    let world = world.with_files(&["../other/deep/file"]);
    world.link("out", "../other/deep");
    world.link("dangling", "../other/new");
    let other = world.root.join("repo/other");
    let landings = [
        ("missing/../../other/a", "a"),
        ("out/new/b", "deep/new/b"),
        ("out/../c", "c"),
        ("missing/../out/d", "deep/d"),
        ("dangling", "new"),
    ];
    for (path, landing) in landings {
        let judged = world.policy.write(path.as_ref(), &world.rights(Mode::Auto));
        assert_eq!((kind(&judged.verdict), judged.path), (Ask, other.join(landing)), "{path}");
    }
    assert_eq!(world.write(Mode::Auto, "../app-two/a"), Ask);
    assert_eq!(world.write(Mode::Auto, "../app/a"), Allow);
}

#[test]
fn a_path_that_leads_nowhere_is_refused() {
    let world = World::new(&[]);
    world.link("loop", "loop");
    for path in ["loop/a", "a\0b", &"a/".repeat(5000)] {
        assert_eq!(world.read(Mode::Yolo, path), Deny);
    }
}

#[test]
fn a_denied_file_can_be_neither_read_nor_written_under_any_of_its_names() {
    let world = World::new(&["deny read(.env)", "deny read(keys/)", "allow read(.env)"]);
    let world = world.with_files(&[".env", "plain", "store/a", "sub/b"]);
    world.link("alias", ".env");
    world.link("sub/.env", "../plain");
    world.link("chain", "sub/.env");
    world.link("keys", "store");
    for path in
        [".env", "new/.env", "sub/../.env", "alias", "sub/.env", "chain", "keys/a", "../.env"]
    {
        for mode in Mode::ALL {
            assert_eq!((world.read(mode, path), world.write(mode, path)), (Deny, Deny), "{path}");
        }
    }
    assert_eq!(world.read(Mode::Auto, ".envrc"), Allow);
}

#[test]
fn patterns_follow_gitignore_and_may_be_absolute() {
    let cases: [(&[&str], &[&str], &[&str]); 9] = [
        (&["*.pem"], &["a.pem", "b/c/.pem"], &["a.pem.txt"]),
        (&["src/*.rs"], &["src/a.rs"], &["src/b/a.rs", "b/src/a.rs"]),
        (&["a/**/z"], &["a/z", "a/b/c/z/file"], &["b/a/z"]),
        (&["./top"], &["top", "top/a"], &["a/top"]),
        (&["/top"], &["top", "/top/a"], &["a/top"]),
        (&["build/", "repo"], &["build/a", "a/build/b"], &["build", "a", "../a"]),
        (&[".env*", "!.env.example"], &[".env.local"], &["a/.env.example"]),
        (&["ROOT/etc/**", "../lib"], &["../../etc/a", "../lib/a"], &["etc/a", "lib/a"]),
        (&["~/.no-such-folder"], &["~/.no-such-folder/a"], &[".no-such-folder/a"]),
    ];
    for (patterns, denied, allowed) in cases {
        let rules: Vec<_> =
            patterns.iter().map(|pattern| format!("deny read({pattern})")).collect();
        let world = World::new(&rules.iter().map(String::as_str).collect::<Vec<_>>());
        for (paths, expected) in [(denied, Deny), (allowed, Allow)] {
            for path in paths {
                assert_eq!(world.read(Mode::Auto, path), expected, "{patterns:?} on {path}");
            }
        }
    }
}

#[test]
fn an_exception_reaches_only_the_rules_of_its_own_layer() {
    let first = ["deny read(notes)", "ask edit(plan)", "--"];
    let second =
        ["deny read(.env*)", "deny read(!.env.example)", "deny read(!notes)", "ask edit(!plan)"];
    let world = World::new(&[&first[..], &second].concat());
    let world = world.with_files(&["notes", "plan", ".env", ".env.example"]);
    let reads = ["notes", ".env", ".env.example"].map(|path| world.read(Mode::Auto, path));
    assert_eq!((reads, world.write(Mode::Auto, "plan")), ([Deny, Deny, Allow], Ask));
    let masks = world.policy.masks(&world.rights(Mode::Auto), &crate::Searches::default()).unwrap();
    assert_eq!(masks.hidden, [".env", "notes"].map(|name| world.workspace.join(name)));
}

#[test]
fn a_guarded_path_that_becomes_a_link_guards_its_target_from_the_next_call() {
    let world = World::new(&[]).with_files(&["dotfiles/config.toml"]);
    assert_eq!(world.read(Mode::Auto, "dotfiles/config.toml"), Allow);
    world.link("../../home", "repo/app/dotfiles");
    assert_eq!(world.read(Mode::Auto, "dotfiles/config.toml"), Deny);
}

#[test]
fn relative_patterns_hold_in_every_worktree_and_from_a_worktree() {
    let world =
        World::new(&["deny read(config/key)", "deny read(ROOT/repo/app/top)", "allow edit(src/)"]);
    let child = Rights::new(Mode::Ask, world.root.join("trees/one/app"));
    for rights in [&child, &world.rights(Mode::Ask)] {
        for place in ["repo/app", "trees/one/app", "trees/two/app"] {
            let path = world.root.join(place).join("config/key");
            assert_eq!(kind(&world.policy.read(&path, rights).verdict), Deny, "{place}");
        }
    }
    assert_eq!(kind(&world.policy.read("top".as_ref(), &child).verdict), Deny);
    assert_eq!(world.policy.write("src/a".as_ref(), &child).verdict, Verdict::Allow);
    assert_eq!(kind(&world.policy.write(&world.workspace.join("src/a"), &child).verdict), Ask);
}

#[test]
fn guarded_paths_are_denied_whatever_the_mode_and_rules() {
    let world = World::new(&["allow read(ROOT/**)", "allow edit(ROOT/**)"]);
    world.link("alias", world.root.join("home"));
    for path in ["../../home", "alias/config.toml", "/proc/self/environ"] {
        assert_eq!(
            (world.read(Mode::Yolo, path), world.write(Mode::Auto, path)),
            (Deny, Deny),
            "{path}"
        );
    }
    assert_eq!(world.write(Mode::Auto, "../../homely"), Allow);
}

#[test]
fn files_that_could_widen_rights_are_asked_each_time() {
    let world = World::new(&["allow edit(**)"]).with_files(&["settings/a"]);
    world.link(".musher", "settings");
    let paths = [
        ".git",
        "sub/.GIT/hooks/a",
        ".musher/agents/a.md",
        "settings/config.toml",
        ".mcp.json",
        ".cursor/mcp.json",
    ];
    for path in paths {
        for mode in [Mode::Ask, Mode::Auto] {
            let verdict = world.policy.write(path.as_ref(), &world.rights(mode)).verdict;
            assert!(grants(verdict).is_empty(), "{path}");
        }
        assert_eq!(world.write(Mode::Yolo, path), Allow);
    }
    assert_eq!(world.write(Mode::Auto, ".github/.gitignore"), Allow);
}

#[test]
fn a_grant_for_the_workspace_covers_neither_the_outside_nor_an_ask_rule() {
    let world = World::new(&["ask edit(Cargo.lock)"]);
    let mut rights = world.rights(Mode::Ask);
    rights.grants = grants(world.policy.write("a".as_ref(), &rights).verdict);
    let judge = |path: &str| world.policy.write(path.as_ref(), &rights).verdict;
    assert_eq!(judge("src/b"), Verdict::Allow);
    assert_eq!(grants(judge("Cargo.lock")), ["edit ./Cargo.lock"]);
    assert_eq!(grants(judge("../b")), [format!("edit {}/repo/b", world.root.display())]);
    assert!(grants(judge("Cargo.lock").and(judge(".git/config"))).is_empty());
}

#[test]
fn an_approval_holds_only_for_what_was_shown() {
    let world = World::new(&[]);
    let mut rights = world.rights(Mode::Ask);
    let attempt = |rights: &Rights, diff: &str| {
        let verdict = world.policy.write("a".as_ref(), rights).verdict;
        verdict.enforce("edit", rights, || diff.to_owned()).err()
    };
    let Some(ToolOutcome::NeedsApproval(approval)) = attempt(&rights, "+one") else { panic!() };
    assert!(approval.description.ends_with("+one"));
    rights.approved.push(approval);
    assert_eq!(attempt(&rights, "+one"), None);
    assert!(attempt(&rights, "+two").is_some());
}

#[test]
fn a_walk_skips_what_is_denied_or_not_yet_agreed() {
    let world = World::new(&["deny read(.env)", "ask read(private/)", "deny edit(plain)"]);
    let world = world.with_files(&[".env", "private/a", "plain"]);
    world.link("alias", ".env");
    world.link("own", world.root.join("home"));
    let visible = |rights: &Rights| {
        let filter = world.policy.walk_filter(rights);
        let entries = fs::read_dir(&world.workspace).unwrap().flatten();
        let seen = entries.filter(|entry| filter.allows(&entry.path(), entry.file_type().unwrap()));
        let mut names: Vec<_> = seen.map(|entry| entry.file_name()).collect();
        names.sort();
        names
    };
    let mut rights = world.rights(Mode::Auto);
    assert_eq!(visible(&rights), ["plain"]);
    assert!(!world.policy.walk_filter(&rights).allows_file(&world.workspace.join("private/a")));
    rights.grants = grants(world.policy.read("private/a".as_ref(), &rights).verdict);
    assert_eq!(visible(&rights), ["plain", "private"]);
}

#[test]
fn the_sandbox_is_told_the_outermost_existing_paths_that_rules_match() {
    let rules = [
        "deny read(.env)",
        "deny read(keys/**)",
        "deny read(node_modules/a/*.key)",
        "deny read(ROOT/etc/secret)",
        "deny read(missing/file)",
        "ask read(private)",
        "deny edit(vendor/)",
        "deny edit(*.lock)",
    ];
    let hidden = [
        "../../etc/secret",
        ".env",
        "keys",
        "node_modules/a/b.key",
        "private",
        "vendor/.env",
        "../../trees/one/app/.env",
    ];
    let world = World::new(&rules).with_files(&[
        "keys/.env",
        "a/b.lock",
        "vendor/c.lock",
        "node_modules/.env",
        "plain",
    ]);
    let world = world.with_files(&hidden.map(|name| if name == "keys" { "keys/a" } else { name }));
    let resolved = |names: &[&str]| {
        names.iter().map(|name| world.workspace.join(name).canonicalize().unwrap()).collect()
    };
    let mut rights = world.rights(Mode::Auto);
    let expected =
        Masks { hidden: resolved(&hidden), read_only: resolved(&["a/b.lock", "vendor"]) };
    assert_eq!(world.policy.masks(&rights, &crate::Searches::default()), Ok(expected));

    let asked = world.run(Mode::Auto, "cat private").enforce("bash", &rights, String::new);
    let Err(ToolOutcome::NeedsApproval(approval)) = asked else { panic!() };
    rights.approved.push(approval);
    let masks = world.policy.masks(&rights, &crate::Searches::default()).unwrap();
    assert!(!masks.hidden.iter().any(|path| path.ends_with(Path::new("private"))));
}
