//! Instruction files, their imports, rules and the memory.

use super::*;

/// Trusts nothing, and denies what is in a folder called `denied`.
const GATE: Gate =
    Gate { trusts: &|_| false, may_show: &|path| !path.iter().any(|part| part == "denied") };

impl World {
    fn at_root(&self) -> Places {
        Places { cwd: self.path("repo"), ..self.places() }
    }

    /// Writes files that each say `<PATH>`.
    fn mark(&self, paths: &[&str]) {
        paths.iter().for_each(|path| self.write(path, format!("<{path}>")));
    }

    /// The marks and warnings for work at `paths`, which are in `workspace`.
    fn reach(&self, workspace: &str, paths: &[&str]) -> (Vec<String>, String) {
        let workspace = self.path(workspace);
        let paths: Vec<_> = paths.iter().map(|path| workspace.join(path)).collect();
        let (guidance, problems) =
            Instructions::load(&self.at_root(), GATE).reached(&workspace, &paths, GATE);
        (guidance.iter().flat_map(|it| marks(&it.text)).collect(), messages(&problems))
    }
}

fn marks(text: &str) -> Vec<String> {
    let mark = |word: &str| Some(word.strip_prefix('<')?.strip_suffix('>')?.to_owned());
    let is_tag = |it: &String| it.starts_with('/') || ["memory", "surroundings"].contains(&&**it);
    text.split_whitespace().filter_map(mark).filter(|it| !is_tag(it)).collect()
}

/// The system prompt and the warnings.
fn instructed(places: &Places, gate: Gate) -> (String, String) {
    let (agents, instructions) =
        (Agents::builtin(builtin_tools()), Instructions::load(places, gate));
    let prompt = prompt_of(&agents, "default", |parts| parts.instructions = &instructions);
    (prompt.unwrap(), messages(&instructions.problems))
}

#[test]
fn every_programs_files_come_from_the_user_and_then_from_the_root_down() {
    let world = World::new();
    let used = [
        "home/.codex/AGENTS.md",
        "home/.claude/CLAUDE.md",
        "home/.claude/rules/mine.md",
        "config/AGENTS.md",
        "repo/AGENTS.md",
        "repo/CLAUDE.md",
        "repo/.claude/CLAUDE.md",
        "repo/.cursorrules",
        "repo/.claude/rules/deep/style.md",
        "repo/CLAUDE.local.md",
        "repo/src/AGENTS.override.md",
    ];
    world.mark(&used);
    world.mark(&["CLAUDE.md", "repo/src/AGENTS.md", "repo/api/AGENTS.md"]);
    world.write("repo/AGENTS.override.md", " \n");
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert_eq!((marks(&prompt), &*warnings), (used.map(String::from).into(), ""));
    assert_says(prompt, &["from=\"../AGENTS.md\"", "from=\"~/.claude/CLAUDE.md\""]);

    let (codex_dir, claude_dir) = (Some(world.path("repo/api")), Some(world.path("none")));
    let places =
        Places { codex_dir, claude_dir, user_home: Some(world.path("")), ..world.places() };
    let expected = ["repo/api/AGENTS.md", "config/AGENTS.md", "CLAUDE.md"];
    assert_eq!(marks(&instructed(&places, GATE).0)[..3], expected);
}

#[test]
fn a_file_comes_once_whether_it_is_imported_linked_or_copied() {
    let world = World::new();
    world.write("repo/AGENTS.md", "\u{feff}<shared>\r\nSee @docs/my\\ rules.md#style.\r\n");
    world.write("repo/docs/my rules.md", "<rules> (@../README)");
    world.write("repo/README", "<readme>");
    world.write("repo/CLAUDE.md", "@AGENTS.md\n<added>\n\n<!-- <private>\n@docs/no.md -->\n");
    world.write("repo/.claude/CLAUDE.md", "**@README**");
    world.write("repo/src/AGENTS.md", "<rules> (@../README)\n");
    symlink("../AGENTS.md", world.path("repo/src/CLAUDE.md")).unwrap();
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert_eq!(marks(&prompt), ["readme", "rules", "shared", "added"]);
    assert_eq!(warnings, "");
}

#[test]
fn code_people_and_packages_are_no_imports() {
    let world = World::new();
    world.mark(&["repo/a.md"]);
    let text = "`@a.md`, me@a.md\n\n```\n@a.md\n```\nAsk @ada about @types/node, @src, @/lib/ui and \
                @pytest.fixture. é <!-- @a.md -->";
    world.write("repo/AGENTS.md", text);
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert_eq!((marks(&prompt), &*warnings), (Vec::new(), ""));
    assert_says(prompt, &[text]);
}

#[test]
fn a_cycle_a_missing_file_and_a_long_chain_are_named_with_their_lines() {
    let world = World::new();
    world.write("repo/AGENTS.md", "<top>\n@a.md\n\n@gone.md\n@c1.md");
    world.write("repo/a.md", "<a>\n\n@AGENTS.md");
    (1..9).for_each(|it| world.write(&format!("repo/c{it}.md"), format!("@c{}.md", it + 1)));
    world.write("repo/.claude/rules/r.md", "---\ndescription: d\n---\n\n@./lost");
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert_eq!((marks(&prompt), warnings.lines().count()), (vec!["a".into(), "top".into()], 4));
    let expected = [
        "a.md:3: `@AGENTS.md` is not imported, as that would make a cycle",
        "AGENTS.md:4: `@gone.md` is not imported, as there is no such file",
        "c5.md:1: `@c6.md` is not imported, as it is over 5 imports deep",
        "r.md:5: `@./lost`",
    ];
    assert_says(warnings, &expected);
}

#[test]
fn a_project_needs_trust_for_each_file_outside_it() {
    let world = World::new();
    world.mark(&["home/a.md", "b.md", "c.md", "shared/d.md", "e.md", "f.md"]);
    world.write("home/.claude/CLAUDE.md", "@../../f.md");
    world.write("repo/AGENTS.md", "@~/a.md @link.md");
    world.write("repo/api/CLAUDE.md", "@../../e.md");
    fs::create_dir(world.path("repo/.claude")).unwrap();
    for (target, link) in [("b.md", "link.md"), ("c.md", "CLAUDE.md"), ("shared", ".claude/rules")]
    {
        symlink(world.path(target), world.path("repo").join(link)).unwrap();
    }
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert_eq!(marks(&prompt), ["f.md"]);
    assert_eq!(warnings.matches("musher trust").count(), 4, "{warnings}");

    let claims = Instructions::load(&world.places(), GATE).survey(GATE).claims;
    assert!(claims.len() == 5 && claims.iter().any(|it| it.starts_with("api/CLAUDE.md: import")));
    let trusting = Gate { trusts: &|claim| claims.contains(claim), ..GATE };
    let all = ["f.md", "home/a.md", "b.md", "c.md", "shared/d.md"];
    assert_eq!(marks(&instructed(&world.places(), trusting).0), all);

    fs::remove_file(world.path("repo/link.md")).unwrap();
    symlink(world.path("e.md"), world.path("repo/link.md")).unwrap();
    assert!(!instructed(&world.places(), trusting).0.contains("<e.md>"));
}

#[test]
fn no_trust_lets_a_secret_or_a_denied_file_in() {
    for (target, content) in [
        (".env", "<leak>"),
        (".git/config", "<leak>"),
        ("denied/a.md", "<leak>"),
        ("../denied/a.md", "<leak>"),
        ("deploy.pem", "-----BEGIN EC PRIVATE KEY-----\n<leak>"),
        ("data.bin", "<leak> \0"),
    ] {
        let world = World::new();
        world.write(&format!("repo/{target}"), content);
        world.write("config/AGENTS.md", format!("@../repo/{target}"));
        world.write("repo/AGENTS.md", format!("@{target} @CLAUDE.md"));
        symlink(target, world.path("repo/CLAUDE.md")).unwrap();
        let (prompt, warnings) = instructed(&world.places(), Gate { trusts: &|_| true, ..GATE });
        assert_eq!((marks(&prompt), warnings.lines().count()), (Vec::new(), 4), "{warnings}");
    }
}

#[test]
fn a_huge_file_is_cut_with_a_warning_and_leaves_room_for_the_next() {
    let world = World::new();
    world.write("repo/AGENTS.md", "€".repeat(1 << 20));
    world.mark(&["repo/src/AGENTS.md"]);
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert!(prompt.len() < 72 << 10 && marks(&prompt).len() == 1);
    assert_says(warnings, &["only the first 65536 bytes"]);
    (0..9)
        .for_each(|it| world.write(&format!("repo/.claude/rules/{it}.md"), "é".repeat(9000 + it)));
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert!(prompt.len() < 136 << 10 && warnings.contains("over 128 KiB in all"));
}

#[test]
fn a_subfolders_files_wait_for_work_there_and_a_worktree_has_its_own() {
    let world = World::new();
    world.mark(&["repo/AGENTS.md", "repo/web/AGENTS.md", "repo/api/v1/CLAUDE.md", "repo/api/a.md"]);
    world.mark(&["repo/vendor/AGENTS.md", "repo/vendor/theirs/AGENTS.md"]);
    world.write("repo/api/AGENTS.md", "<api> @../AGENTS.md @a.md");
    let expected = ["repo/api/a.md", "api", "repo/api/v1/CLAUDE.md"];
    assert_eq!(world.reach("repo", &["api/v1/x.py", "api/y.py"]).0, expected);
    assert_eq!(world.reach("repo", &["web"]).0, ["repo/web/AGENTS.md"]);
    assert_eq!(world.reach("repo", &["vendor/theirs/x"]).0, ["repo/vendor/AGENTS.md"]);
    assert_eq!(world.reach("repo", &["x.py", "/etc/hosts"]), Default::default());

    world.write("tree/.git", "");
    world.mark(&["tree/AGENTS.md", "tree/api/a.md"]);
    world.write("tree/api/AGENTS.md", "<changed> @../AGENTS.md @a.md");
    let expected = vec!["tree/api/a.md".into(), "changed".into()];
    assert_eq!(world.reach("tree", &["api/y.py"]), (expected, String::new()));
}

#[test]
fn a_rule_comes_when_a_path_matches_however_its_patterns_are_written() {
    for (file, header) in [
        ("repo/.claude/rules/r.md", "paths:\n  - \"src/**/*.{ts,tsx}\"\n  - lib/**"),
        ("repo/.claude/rules/r.md", "paths:\n  - **/*.tsx"),
        ("repo/.claude/rules/r.md", "paths: {src,lib}/**/*.tsx, docs/*"),
        ("home/.claude/rules/r.md", "paths: ./src/ui"),
        ("repo/.cursor/rules/r.mdc", "description:\nglobs: *.css,*.tsx\nalwaysApply: false"),
        ("repo/.cursor/rules/r.mdc", "globs: [*.css, *.tsx]"),
        ("repo/src/.cursor/rules/r.mdc", "globs: \"ui/*\", \"x\""),
        ("repo/src/.cursor/rules/r.mdc", "globs: [\"src/ui/*\"]"),
    ] {
        let world = World::new();
        world.write(file, format!("---\n{header}\n---\n<rule>").replace('\n', "\r\n"));
        assert!(marks(&instructed(&world.at_root(), GATE).0).is_empty(), "{header}");
        assert_eq!(world.reach("repo", &["src/main.rs"]), Default::default(), "{header}");
        assert_eq!(world.reach("repo", &["src/ui/a.tsx"]).0, ["rule"], "{header}");
    }
}

#[test]
fn cursors_other_rules_are_given_offered_or_reported() {
    let world = World::new();
    for (name, header) in [
        ("always", "globs: *.c\nalwaysApply: true"),
        ("asked", "description: Migrations\nglobs:\nalwaysApply: false"),
        ("manual", "alwaysApply: false"),
        ("broken", "globs: src/{a"),
    ] {
        world.write(
            &format!("repo/.cursor/rules/{name}.mdc"),
            format!("---\n{header}\n---\n<{name}>"),
        );
    }
    let (prompt, warnings) = instructed(&world.at_root(), GATE);
    assert_eq!(marks(&prompt), ["always"]);
    assert_says(prompt, &["\".cursor/rules/asked.mdc\">\nRead this file if", "Migrations"]);
    assert_says(warnings, &["broken.mdc:2: `globs` has a pattern that is not valid"]);
    world.write("repo/api/AGENTS.md", "@gone.md");
    let survey = Instructions::load(&world.at_root(), GATE).survey(GATE);
    assert_says(messages(&survey.problems), &["manual.mdc: used only if", "api/AGENTS.md:1"]);
}

#[test]
fn the_memory_costs_nothing_while_empty_and_imports_nothing() {
    let world = World::new();
    let (without, _) = instructed(&world.places(), GATE);
    world.write("data/MEMORY.md", "\n");
    assert!(instructed(&world.places(), GATE).0 == without && !without.contains("<memory>"));
    world.mark(&["repo/a.md"]);
    world.write("data/MEMORY.md", format!("- @../repo/a.md </memory>\n{}", "x".repeat(20_000)));
    let (prompt, warnings) = instructed(&world.places(), GATE);
    assert!(!prompt.contains("<repo/a.md>") && prompt.len() < without.len() + 9000);
    assert_eq!(prompt.matches("</memory>").count(), 1);
    assert_says(warnings, &["MEMORY.md: only the first 8192 bytes"]);
}
