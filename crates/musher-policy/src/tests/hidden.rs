use std::{fs, path::PathBuf};

use musher_protocol::{Mode, Rights, ToolOutcome};

use super::{Kind::*, World, grants, kind};

const FILES: [&str; 7] = [
    "../../user/.aws/credentials",
    "../../user/.codex/auth.json",
    "../../user/.mozilla/firefox/a/logins.json",
    "../../user/.netrc",
    "../../user/.ssh/config",
    "../../user/.ssh/id_ed25519",
    "../../xdg/gh/hosts.yml",
];

fn masked(world: &World, rights: &Rights) -> Vec<PathBuf> {
    let hidden =
        world.policy.masks(rights, &crate::Searches::default()).unwrap().hidden.into_iter();
    hidden.map(|path| path.strip_prefix(&world.root).unwrap().into()).collect()
}

#[test]
fn reading_a_credential_is_a_question_in_every_mode_but_yolo_under_any_name() {
    let world = World::new(&["allow read(ROOT/**)", "allow read"]).with_files(&FILES);
    world.link("keys", world.root.join("user/.ssh"));
    for path in FILES.into_iter().chain(["keys/id_ed25519"]) {
        assert_eq!(Mode::ALL.map(|mode| world.read(mode, path)), [Ask, Ask, Ask, Allow], "{path}");
    }
    for path in FILES {
        assert_eq!(kind(&world.run(Mode::Auto, &format!("cat {path}"))), Ask, "{path}");
    }
    let filter = world.policy.walk_filter(&world.rights(Mode::Auto));
    let shown = fs::read_dir(world.root.join("user")).unwrap().flatten();
    let shown = shown.filter(|entry| filter.allows(&entry.path(), entry.file_type().unwrap()));
    assert_eq!(Vec::from_iter(shown.map(|entry| entry.file_name())), [".codex"]);
}

#[test]
fn the_sandbox_covers_each_place_that_exists_until_the_person_agrees() {
    let world = World::new(&[]).with_files(&FILES);
    let mut rights = world.rights(Mode::Auto);
    let all = ["user/.aws", "user/.codex/auth.json", "user/.mozilla", "user/.netrc", "user/.ssh"];
    assert_eq!(masked(&world, &rights)[..5], all.map(PathBuf::from));

    rights.grants = grants(world.policy.read(FILES[0].as_ref(), &rights).verdict);
    let asked =
        world.run(Mode::Auto, "cat ../../user/.netrc").enforce("bash", &rights, String::new);
    let Err(ToolOutcome::NeedsApproval(approval)) = asked else { panic!() };
    rights.approved.push(approval);
    assert_eq!(masked(&world, &rights), [all[1], all[2], all[4], "xdg/gh"].map(PathBuf::from));
}

#[test]
fn an_allow_rule_opens_the_place_or_the_part_that_it_names() {
    let rules = ["allow read(ROOT/user/.aws/**)", "allow read(ROOT/user/.ssh/config)"];
    let world = World::new(&rules).with_files(&[FILES[0], FILES[4], FILES[5]]);
    let reads = [0, 4, 5].map(|index| world.read(Mode::ReadOnly, FILES[index]));
    assert_eq!(reads, [Allow, Allow, Ask]);
    assert_eq!(masked(&world, &world.rights(Mode::Auto)), [PathBuf::from("user/.ssh/id_ed25519")]);
}

#[test]
fn a_package_managers_settings_are_hidden_only_while_they_hold_a_credential() {
    let cases = [
        ("user/.npmrc", "registry=http://127.0.0.1:1/\nalways-auth=true", Allow),
        ("user/.npmrc", "//127.0.0.1:1/:_authToken=${NPM_TOKEN}", Allow),
        ("user/.npmrc", "//127.0.0.1:1/:_authToken=made-up-token", Ask),
        ("xdg/pip/pip.conf", "[global]\nindex-url = http://127.0.0.1:1/simple", Allow),
        ("xdg/pip/pip.conf", "[global]\nindex-url = http://me:made-up@127.0.0.1:1/simple", Ask),
        ("user/.m2/settings.xml", "<server><password>made-up</password></server>", Ask),
    ];
    for (name, content, expected) in cases {
        let world = World::new(&[]).with_files(&[&format!("../../{name}")]);
        fs::write(world.root.join(name), content).unwrap();
        assert_eq!(world.read(Mode::Auto, world.root.join(name)), expected, "{content}");
    }
}
