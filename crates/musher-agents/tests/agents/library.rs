//! Finding files, and noticing that they changed.

use std::os::unix::net::UnixListener;

use super::*;

#[test]
fn a_change_shows_at_once_and_other_files_are_not_read_again() {
    let world = World::new();
    world.define("config/agents/a.md", "description: one");
    world.define("config/agents/b.md", "description: same");
    let library = Library::new(world.places(), builtin_tools());
    let current = || library.current(&|_| false);
    let first = current();
    assert!(Arc::ptr_eq(&first, &current()));
    world.define("config/agents/a.md", "description: second");
    let second = current();
    assert_eq!(second.get("a").unwrap().description, "second");
    assert!(std::ptr::eq(first.get("b").unwrap(), second.get("b").unwrap()));
    fs::remove_file(world.path("config/agents/a.md")).unwrap();
    assert!(current().get("a").is_err());
}

#[test]
fn mushers_own_files_win_a_clash_and_then_the_projects() {
    let world = World::new();
    let files = ["home/.copilot", "home/.gemini", "home/.config/opencode", "home/.claude"];
    let files = [files, ["repo/.github", "repo/.gemini", "config", "repo/.musher"]].concat();
    let files: Vec<_> = files.iter().map(|folder| format!("{folder}/agents/a.md")).collect();
    for (losers, file) in files.iter().enumerate() {
        world.define(file, "description: d");
        let agents = world.load();
        assert_eq!(agents.get("a").unwrap().path, Some(world.path(file)));
        assert_eq!(messages(&agents.problems()).matches("rename one").count(), losers);
    }
}

#[test]
fn a_broken_file_stops_no_other() {
    let world = World::new();
    world.write("config/agents/default.md", "No frontmatter.");
    world.write("config/agents/open.md", "\n---\nname: open\n");
    world.write("config/agents/huge.md", "x".repeat(2 << 20));
    world.write("config/agents/\u{1b}[2J.md", [0, 159, 146, 150]);
    world.write("home/.codex/agents/bad.toml", "name = 'a'\nmodel = oops");
    symlink("nowhere", world.path("config/agents/dangling.md")).unwrap();
    let _socket = UnixListener::bind(world.path("config/agents/socket.md")).unwrap();
    world.define("config/agents/sound.md", "description: d");
    let agents = world.load();
    assert!(agents.get("sound").is_ok() && agents.get("worker").is_ok());
    let phrases = [
        "default.md:1: ",
        "open.md:2: ",
        "shorten it",
        "\\u{1b}[2J",
        "bad.toml:2: ",
        "dangling.md",
        "not a regular file",
    ];
    assert_says(messages(&agents.problems()), &phrases);
}

#[test]
fn a_projects_links_stay_inside_it_and_the_users_go_anywhere() {
    let world = World::new();
    for file in ["outside/secret.md", "repo/.env.md", "repo/docs/shared.md", "dotfiles/mine.md"] {
        world.define(file, "description: d");
    }
    for (link, target) in [
        ("repo/.claude/agents/secret.md", "outside/secret.md"),
        ("repo/.claude/agents/env.md", "repo/.env.md"),
        ("repo/.claude/agents/shared.md", "repo/docs/shared.md"),
        ("repo/.claude/agents/cycle", "repo/.claude/agents"),
        ("repo/.github/agents", "repo/docs"),
        ("repo/.gemini/agents", "outside"),
        ("config/agents", "dotfiles"),
    ] {
        fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
        symlink(world.path(target), world.path(link)).unwrap();
    }
    let agents = world.load();
    let names: Vec<_> = agents.iter().skip(5).map(|agent| &agent.name).collect();
    assert_eq!(names, ["mine", "shared"]);
    let problems = agents.problems();
    assert_eq!((problems.len(), messages(&problems).matches("link out").count()), (3, 3));
}

#[test]
fn files_in_the_home_folder_are_the_users_even_when_they_work_there() {
    let world = World::new();
    world.define("home/.claude/agents/a.md", "verify: make");
    let places = Places { project_root: world.path("home"), ..world.places() };
    let agents = Library::new(places, builtin_tools()).current(&|_| false);
    assert_eq!(
        (agents.get("a").unwrap().terms.verify.as_deref(), agents.claims().len()),
        (Some("make"), 0)
    );
}

#[test]
fn too_many_files_or_too_deep_a_folder_is_cut_with_a_warning() {
    let world = World::new();
    world.define(&format!("config/agents/{}deep.md", "a/".repeat(9)), "description: d");
    (0..2001).for_each(|number| world.define(&format!("config/agents/n{number}.md"), "model: m"));
    let agents = world.load();
    assert_eq!(agents.iter().count(), 2005);
    assert_says(messages(&agents.problems()), &["over 8 deep", "2000 files"]);
    assert!(agents.get("missing").unwrap_err().len() < 200);
}
