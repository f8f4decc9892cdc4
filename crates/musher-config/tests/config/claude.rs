//! The rules in Claude Code's settings.

use super::*;

const FILE: &str = "repo/src/.claude/settings.json";

/// Every `deny` rule, and the warnings.
fn denied(world: &World) -> (Vec<String>, Vec<String>) {
    let settings = world.load();
    (settings.permissions.into_iter().flat_map(|layer| layer.deny).collect(), settings.warnings)
}

fn denying(rules: &[&str]) -> String {
    format!("{:#}", serde_json::json!({ "permissions": { "deny": rules } }))
}

#[test]
fn each_rule_is_carried_over_as_claude_code_reads_it() {
    let world = World::new();
    for (written, rule) in [
        ("Read(./secrets/**)", "read(./secrets/**)"),
        ("Bash(terraform apply:*)", "bash(terraform apply:*)"),
        ("Bash(*)", "bash"),
        ("Bash(sudo *), ", "bash(sudo *)"),
        ("Write(//etc/**)", "edit(/etc/**)"),
        ("grep (~/notes)", "read(~/notes)"),
        ("WebFetch(domain:*.example.com)", "fetch(domain:*.example.com)"),
        ("WebFetch", "fetch"),
        ("WebSearch", "web_search"),
        ("mcp__db", "mcp__db"),
    ] {
        world.write(FILE, denying(&[written, "SlashCommand"]));
        assert_eq!(denied(&world), (vec![rule.into()], Vec::new()));
    }
}

#[test]
fn the_users_and_the_projects_files_narrow_without_trust_and_never_widen() {
    let world = World::new();
    let home = world.path("ada");
    let world = world.with("HOME", home.to_str().unwrap());
    world.write("ada/.claude/settings.json", denying(&["Bash(sudo *)"]));
    world.write("repo/.claude/settings.json", denying(&["Edit(/infra/)", "Read(*.pem)"]));
    let local = r#"{"permissions": {"allow": ["Bash"], "ask": ["Bash(git push:*)"]}}"#;
    world.write("repo/.claude/settings.local.json", local);

    let rules = ["edit(/infra/)", "edit(../infra/)", "read(*.pem)", "bash(sudo *)"];
    assert_eq!(denied(&world).0, rules);
    let layers = world.load().permissions;
    assert_eq!(Vec::from_iter(layers.iter().flat_map(|it| &it.ask)), ["bash(git push:*)"]);
    assert!(layers.iter().all(|layer| layer.allow.is_empty()));
}

#[test]
fn a_rule_that_cannot_hold_is_reported_with_its_line_and_the_rest_hold() {
    let world = World::new();
    world.write(FILE, denying(&["Bash(curl * | sh)", "Agent(Explore)", "Read(a)"]));
    let (rules, warnings) = denied(&world);
    assert_eq!((rules, warnings.len()), (vec!["read(a)".into()], 2));
    assert_says(&warnings[0], "settings.json:4: the rule \"Bash(curl * | sh)\" does not hold");
    assert_says(&warnings[1], "settings.json:5: ");
}

#[test]
fn a_slip_in_the_file_loses_no_rule() {
    let world = World::new();
    let whole = denying(&["Read(a)", "Read(b)"]);
    for (text, warnings) in [
        (utf16(&whole, u16::to_le_bytes), 0),
        (format!("// \"deny\": [\"Bash\"]\n{}", whole.replace("deny", "Deny")).into(), 0),
        (r#"{"deny": "Read(a)", "deny": ["Read(b)",], "allow": ["Bash"]}"#.into(), 0),
        (whole.replace(',', "").into(), 1),
        (whole.replace("]", ", \"allow\": [\"Bash\"]").into(), 1),
        (whole.replace("permissions\"", "permissions").into(), 1),
    ] {
        world.write(FILE, &text);
        let (rules, given) = denied(&world);
        assert_eq!(
            (rules.join(" "), given.len()),
            ("read(a) read(b)".into(), warnings),
            "{given:?}"
        );
    }
}
