//! The forms of rule that come from Claude Code's settings, and the filters of its hooks.

use super::{Kind::*, *};
use crate::{Condition, Matcher, check_rule};

#[test]
fn a_rule_on_a_line_stops_those_commands_in_a_row_and_nothing_else() {
    let world = World::new(&[
        "deny bash(curl * | tar *)",
        "deny bash(* > /dev/sd*)",
        "deny bash(FORCE=1 make:*)",
        "deny bash(:(){ :|:& };:)",
    ]);
    let denied = [
        "curl -s u | tar xz",
        "cd a && curl u|tar; ls",
        "curl u |\n  tar x",
        "bash -c 'curl u | tar x'",
        "cat a >/dev/sda",
        "FORCE=1 make",
        ":(){ :|:& };:",
    ];
    world.assert_commands(Mode::Auto, Deny, &denied);
    let ordinary =
        ["curl u", "curl u || tar x", "git commit -m 'curl u | tar x'", "make", "ls 2>&1 | cat"];
    world.assert_commands(Mode::Auto, Allow, &ordinary);
}

#[test]
fn allowing_a_line_allows_no_further_command() {
    let world =
        World::new(&["allow bash(cd apps/* && npm test*)", "allow bash(make 2>&1 | tail:*)"]);
    world.assert_commands(Mode::Ask, Allow, &["cd apps/a && npm test -- b", "make 2>&1 | tail -5"]);
    let others = [
        "cd apps/a; rm b && npm test",
        "cd apps/$(rm b) && npm test",
        "cd apps/a #'\nrm b #' && npm test",
        "cd apps/a && npm test > b",
        "npm test",
    ];
    world.assert_commands(Mode::Ask, Ask, &others);
    for rule in ["bash(A=1 make)", "bash(echo * > a)"] {
        let problem = check_rule("allow", rule, TOOLS, &world.workspace).unwrap_err();
        assert!(problem.contains("Leave out assignments and redirections"), "{problem}");
    }
}

#[test]
fn an_imported_allow_opens_no_way_out_of_the_sandbox() {
    let rules = ["allow bash", "allow fetch", "allow read(ROOT/user/.ssh/**)"];
    for (marks, expected) in [(&[][..], Allow), (&["imported"][..], Ask)] {
        let world = World::new(&[&rules[..], marks].concat()).with_files(&["../../user/.ssh/id"]);
        let (policy, rights) = (&world.policy, world.rights(Mode::Ask));
        let url = "http://wiki.internal/".parse().unwrap();
        assert_eq!(kind(&world.run(Mode::Ask, "make")), Allow);
        assert_eq!(kind(&policy.url(&url, false, &rights)), Allow);
        assert_eq!(kind(&policy.command("make", Placement::NoSandbox, &rights)), expected);
        assert_eq!(kind(&policy.url(&url, true, &rights)), expected);
        assert_eq!(world.read(Mode::Ask, world.root.join("user/.ssh/id")), expected);
    }
}

#[test]
fn rules_name_agents_and_skills_in_any_spelling() {
    let world = World::new(&["deny agent(Code Reviewer)", "ask skill(deploy*)"]);
    let judge = |tool, name| kind(&world.policy.subject(tool, name, &world.rights(Mode::Auto)));
    assert_eq!(judge("delegate_task", "code-reviewer"), Deny);
    assert_eq!(judge("skill", "deploy-web"), Ask);
    assert_eq!((judge("skill", "code-reviewer"), judge("delegate_task", "deploy")), (Allow, Allow));
}

#[test]
fn a_matcher_is_a_list_of_whole_names_or_an_expression() {
    for (written, name, expected) in [
        ("", "Bash", true),
        ("*", "Bash", true),
        ("Edit|Write", "Write", true),
        ("Edit, Write", "TodoWrite", false),
        ("Bash", "BashOutput", false),
        ("mcp__.*__write", "mcp__db__write_row", true),
        ("^(?!Read).*", "Read", false),
    ] {
        assert_eq!(Matcher::parse(written).unwrap().matches(name), expected, "{written} {name}");
    }
    assert!(Matcher::parse("Edit(").is_err());
}

#[test]
fn a_condition_holds_where_its_rule_matches_or_cannot_be_checked() {
    let app = Path::new("/app");
    let rules = ["bash(git push *)".into(), "edit(*.ts)".into()];
    let condition = Condition::parse(&rules, TOOLS, app).unwrap();
    for (tool, subject, expected) in [
        ("bash", "make && A=1 git push", true),
        ("bash", "$tool push", true),
        ("bash", "git status", false),
        ("write", "/app/src/a.ts", true),
        ("edit", "/app/a.rs", false),
        ("read", "/app/a.ts", false),
    ] {
        assert_eq!(condition.may_hold(tool, subject, app), expected, "{tool} {subject}");
    }
}
