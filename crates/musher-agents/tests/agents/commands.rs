//! Markdown commands.

use super::*;

fn expand(file: &str, arguments: &str) -> String {
    let world = World::new();
    world.write("repo/.claude/commands/it.md", file);
    Commands::load(&world.places()).expand("it", arguments).unwrap().text(&[])
}

#[test]
fn arguments_go_where_the_file_says() {
    for (file, arguments, expected) in [
        ("Fix $ARGUMENTS.", " a  \"b c\" ", "Fix a  \"b c\"."),
        ("$2 then $1, $3.", "a 'b c'", "b c then a, $3."),
        ("$0 then $1", "a b", "a then b"),
        ("$ARGUMENTS[1] $ARGUMENTS[0] $ARGUMENTS[x]", "a b", "b a a b[x]"),
        ("$1|$2|$3|$4", "don't “x y” \"\" \"open", "don't|x y||\"open"),
        ("$1_test.rs", "a", "a_test.rs"),
        (
            "---\narguments: [issue, base-branch]\n---\n$base-branch $issue $issues",
            "7 main",
            "main 7 $issues",
        ),
        ("---\narguments:\n  - name: who\n    required: true\n---\nHi $who", "you", "Hi you"),
    ] {
        assert_eq!(expand(file, arguments), expected);
    }
}

#[test]
fn what_is_no_placeholder_stays_text() {
    let text = "$100, $1.50, $1,000, $5k, $HOME, $ARGUMENTS_FILE, $$ and $";
    assert_eq!(expand(text, ""), text);
    assert_eq!(expand("awk '{print \\$0}' $1", "a"), "awk '{print $0}' a");
    assert_eq!(expand("$1 $2", "$2 $ARGUMENTS"), "$2 $ARGUMENTS");
}

#[test]
fn arguments_without_a_place_are_added_and_shell_commands_are_left_to_the_agent() {
    assert_eq!(expand("Review.", "the parser"), "Review.\n\nArguments: the parser");
    assert_eq!(expand("Fix $1", "7 quickly"), "Fix 7\n\nArguments: 7 quickly");
    assert!(expand("Status: !`git status`", "").starts_with("Status: !`git status`\n\nBefore"));
    assert_eq!(expand("Use `todo!` and $1", "!`x`"), "Use `todo!` and !`x`");
}

#[test]
fn hints_and_descriptions_are_shown_as_they_were_written() {
    for hint in [
        "[message]",
        "[pr] [priority]",
        "<file>",
        "add [id] | list",
        "[scope: path]",
        "[--all, -a]",
    ] {
        let world = World::new();
        let header =
            format!("description: Use: it\nargument-hint: {hint}\nallowed-tools: Bash(git add:*)");
        world.define("repo/.claude/commands/it.md", &header);
        let view = Commands::load(&world.places()).views().remove(0);
        assert_eq!((&*view.description, &*view.argument_hint), ("Use: it", hint));
    }
    let world = World::new();
    world.write("repo/.musher/commands/it.md", "\u{feff}\r\n# Ship \x1b[2Jit\r\n\r\nNow.");
    assert_eq!(Commands::load(&world.places()).views()[0].description, "Ship \\u{1b}[2Jit");
}

#[test]
fn names_come_from_paths_and_the_nearest_folder_wins() {
    let world = World::new();
    let folders = [
        "repo/.musher/commands",
        "config/commands",
        "repo/.claude/commands",
        "home/.claude/commands",
    ];
    for (index, folder) in folders.iter().enumerate() {
        (0..=index).for_each(|name| world.write(&format!("{folder}/c{name}.md"), folder));
    }
    for path in ["Git/Quick Fix.MD", "git/push.md", "docker/push.md", "notes.txt"] {
        world.write(&format!("repo/.claude/commands/{path}"), path);
    }
    let commands = Commands::load(&world.places());
    let names: Vec<_> = commands.views().into_iter().map(|view| view.name).collect();
    assert_eq!(names, ["c0", "c1", "c2", "c3", "docker:push", "git:push", "git:quick-fix"]);
    assert_eq!(
        ["c0", "c1", "c2", "c3"].map(|name| commands.expand(name, "").unwrap().text(&[])),
        folders
    );
    assert_eq!(messages(commands.problems()).matches("instead; rename").count(), 6);
    assert_eq!(commands.expand("/quick-fix", "").unwrap().text(&[]), "Git/Quick Fix.MD");
    assert!(commands.expand("push", "").unwrap_err().contains("/docker:push or /git:push"));
    assert!(commands.expand("git:psuh", "").unwrap_err().contains("did you mean /git:push"));
}

#[test]
fn a_broken_file_is_reported_and_no_other_runs_in_its_place() {
    let world = World::new();
    world.write("repo/.musher/commands/open.md", "---\ndescription: x\nBody");
    world.write("home/.claude/commands/open.md", "Another");
    world.write("repo/.musher/commands/empty.md", "---\n---\n");
    world.write("repo/.musher/commands/huge.md", "$ARGUMENTS".repeat(10_000));
    world.write("home/secret.md", "Secret");
    symlink(world.path("home/secret.md"), world.path("repo/.musher/commands/link.md")).unwrap();

    let commands = Commands::load(&world.places());
    assert_eq!((commands.views().len(), commands.problems().len()), (1, 4));
    assert!(commands.expand("open", "").unwrap_err().contains("open.md:1: the frontmatter"));
    assert!(commands.expand("empty", "").unwrap_err().contains("no prompt"));
    assert!(commands.expand("huge", &"' ".repeat(50_000)).unwrap_err().contains("shorten"));
    assert!(commands.expand("link", "").is_err());
}

#[test]
fn a_number_without_an_argument_and_the_fields_of_awk_stay() {
    assert_eq!(expand("ls $1 | cut $5 $ARGUMENTS[3]", "a"), "ls a | cut $5 $ARGUMENTS[3]");
    for awk in ["awk '{print $5}'", "gawk -F',' '\n$1 > 0 {print $0}'"] {
        assert_eq!(expand(&format!("{awk} $1 | wc '$1'"), "a"), format!("{awk} a | wc 'a'"));
    }
}

#[test]
fn only_the_first_shell_commands_that_just_look_run_ahead() {
    let world = World::new();
    let file = "A !`git log $1 2>&1 | head` B\n```!\nls\npwd\n```\nKEY=!`ls` !`make` !`ls`";
    world.write("repo/.claude/commands/it.md", file);
    let commands = Commands::load(&world.places());
    let expansion = commands.expand("it", "main").unwrap();
    assert_eq!(Vec::from_iter(expansion.commands()), ["git log main 2>&1 | head", "ls\npwd"]);
    let text = expansion.text(&["one\n".into(), "x\ny".into()]);
    assert!(text.starts_with("A one B\n\n```\nx\ny\n```\n\nKEY=!`ls` !`make` !`ls`\n\nBefore"));
    assert_eq!(commands.expand("it", "'a; ls'").unwrap().commands().count(), 0);
}

#[test]
fn only_the_users_own_command_refers_to_files_outside_the_project() {
    let world = World::new();
    world.write("home/notes.md", "");
    for base in ["repo", "home"] {
        world.write(&format!("{base}/.claude/commands/{base}.md"), "@$1, @~/notes.md, @gone.md");
    }
    let files = |name| Commands::load(&world.places()).expand(name, "main.rs").unwrap().files;
    let both = ["repo/src/main.rs", "home/notes.md"].map(|path| world.path(path));
    assert_eq!((files("repo"), files("home")), (both[..1].into(), both.into()));
}

#[test]
fn a_skill_is_a_command_unless_it_says_otherwise() {
    let world = World::new();
    let header =
        "name: ship\ndisable-model-invocation: true\ncontext: fork\nagent: Explore\nhooks: x";
    let file = format!("---\n{header}\n---\nRun ${{CLAUDE_SKILL_DIR}}/go $0");
    world.write("repo/.claude/skills/deploy/SKILL.md", &file);
    world.write("repo/.agents/skills/deploy/SKILL.md", &file);
    world.define("repo/.claude/skills/lore/SKILL.md", "user-invocable: 0\nwhen_to_use: Old code");
    world.write("repo/src/.claude/skills/bare/SKILL.md", "Check !`ls`");
    world.write("repo/.claude/commands/bare.md", "Loses");
    let commands = Commands::load(&world.places());
    assert_eq!(Vec::from_iter(commands.views().into_iter().map(|it| it.name)), ["bare", "ship"]);
    let text = commands.expand("deploy", "now").unwrap().text(&[]);
    assert_says(text, &["/repo/.agents/skills/deploy/go now", "the agent `Explore`"]);
    assert_eq!(commands.problems().len(), 1);
    assert_says(messages(commands.problems()), &["commands/bare.md: /bare runs", "SKILL.md"]);
    assert_says(messages(&commands.unused()), &["SKILL.md:6: `hooks` is not used"]);

    let agents = world.load();
    assert_eq!(agents.skill("lore").unwrap().description, "Body. Old code");
    assert_says(&agents.skill("bare").unwrap().instructions, &["run each shell command"]);
    assert!(agents.skill("ship").is_none());
}
