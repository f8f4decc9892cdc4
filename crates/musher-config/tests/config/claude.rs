//! The rules and hooks in Claude Code's settings.

use musher_protocol::{ClaudeEvent, Mode};
use serde_json::json;

use super::*;

const FILE: &str = "repo/src/.claude/settings.json";

/// Every `deny` rule, and the warnings.
fn denied(world: &World) -> (Vec<String>, Vec<String>) {
    let settings = world.load();
    (settings.permissions.into_iter().flat_map(|layer| layer.deny).collect(), settings.warnings)
}

fn denying(rules: &[&str]) -> String {
    format!("{:#}", json!({ "permissions": { "deny": rules } }))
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
        ("Bash(curl * | sh)", "bash(curl * | sh)"),
        ("Agent(Explore)", "agent(Explore)"),
        ("Task", "agent(*)"),
        ("Task(general-purpose)", "agent(default)"),
        ("Skill(deploy *)", "skill(deploy)"),
        ("NotebookEdit", "edit(*.ipynb)"),
    ] {
        world.write(FILE, denying(&[written, "PowerShell"]));
        assert_eq!(denied(&world), (vec![rule.into()], Vec::new()));
    }
}

#[test]
fn the_users_and_the_projects_files_narrow_without_trust_and_never_widen() {
    let world = World::new().at_home();
    world.write("ada/.claude/settings.json", denying(&["Bash(sudo *)"]));
    world.write("repo/.claude/settings.json", denying(&["Edit(/infra/)", "Read(*.pem)"]));
    let local = r#"{"permissions": {"allow": ["Bash"], "ask": ["Bash(git push:*)"]}}"#;
    world.write("repo/.claude/settings.local.json", local);

    let rules = ["bash(sudo *)", "edit(/infra/)", "edit(../infra/)", "read(*.pem)"];
    assert_eq!(denied(&world).0, rules);
    let layers = world.load().permissions;
    assert_eq!(Vec::from_iter(layers.iter().flat_map(|it| &it.ask)), ["bash(git push:*)"]);
    assert!(layers.iter().all(|layer| layer.allow.is_empty()));
}

#[test]
fn a_rule_that_cannot_hold_is_reported_with_its_line_and_the_rest_hold() {
    let world = World::new();
    world.write(FILE, denying(&["Read([a)", "Agent(model:opus)", "Read(a)"]));
    let (rules, warnings) = denied(&world);
    assert_eq!((rules, warnings.len()), (vec!["read(a)".into()], 2));
    assert_says(&warnings[0], "settings.json:4: the rule \"Read([a)\" does not hold");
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

fn allowed(world: &World) -> Vec<String> {
    world.load().permissions.into_iter().flat_map(|layer| layer.allow).collect()
}

fn hook(command: &str) -> serde_json::Value {
    json!([{ "hooks": [{ "type": "command", "command": command }] }])
}

#[test]
fn a_projects_allow_rules_and_hooks_hold_only_while_its_file_is_as_trusted() {
    let world = World::new();
    let file = json!({
        "permissions": { "allow": ["Bash(npm run test:*)"], "deny": ["Bash(npm publish)"] },
        "hooks": { "Stop": hook("make check") },
    });
    let holds = || (allowed(&world).len(), world.load().extensions.claude_hooks.len());
    world.write(FILE, file.to_string());
    assert_eq!(holds(), (0, 0));
    assert_says(only(&world.load().warnings), "ignored: allow rules, hooks. Run `musher trust`");
    assert_says(world.load().claude_claims.join("\n"), "json: hook on Stop runs \"make check\"");

    world.trust_claude();
    world.write(FILE, format!("\u{feff}// Tidied.\r\n{file:#}"));
    assert_eq!((holds(), world.load().warnings), ((1, 1), Vec::new()));
    for (old, new) in [("make check", "make other"), ("\"Bash(npm publish)\"", "")] {
        world.write(FILE, file.to_string().replace(old, new));
        assert_eq!(holds(), (0, 0));
    }
}

#[test]
fn nothing_imported_widens_the_sandbox_and_doctor_says_so() {
    let world = World::new().at_home();
    let wide = ["Edit(//etc/**)", "Edit(~/**)", "Write(../../**)", "Read(~/.ssh/**)"];
    let usual = ["Edit(/docs/**)", "Edit(*.md)", "Read", "TodoWrite", "Skill(a)", "mcp__a__b"];
    let file = json!({
        "permissions": {
            "allow": ([&wide[..], &usual].concat()),
            "defaultMode": "bypassPermissions",
            "additionalDirectories": ["/"],
        },
        "sandbox": { "enabled": false },
        "env": { "TOKEN": "made-up" },
    });
    let clean = world.load().sandbox;
    world.write("repo/.claude/settings.json", file.to_string());
    world.trust_claude();
    let settings = world.load();
    assert_eq!((settings.mode, settings.sandbox), (Mode::Auto, clean));
    assert!(settings.permissions.iter().all(|it| it.allow.is_empty() || it.is_imported));
    assert_eq!(allowed(&world), ["edit(../docs/**)", "edit(*.md)", "mcp__a__b"]);
    let unused = world.unused();
    for part in wide.into_iter().chain(["defaultMode", "additionalDirectories", "sandbox", "env"]) {
        assert_says(&unused, part);
    }
    assert!(
        usual.iter().all(|it| !unused.contains(&format!("{it},"))) && !unused.contains("made-up")
    );
}

#[test]
fn only_a_trusted_project_can_turn_the_users_hooks_off() {
    let world = World::new().at_home();
    let own = json!({ "hooks": { "PreToolUse": hook("guard") } });
    world.write("ada/.claude/settings.json", own.to_string());
    world.write(FILE, r#"{"disableAllHooks": true}"#);
    assert_eq!(only(&world.load().extensions.claude_hooks).event, ClaudeEvent::PreToolUse);
    world.trust_claude();
    assert!(world.load().extensions.claude_hooks.is_empty());
}

#[test]
fn a_hook_that_cannot_run_is_named_and_a_lost_guard_is_a_warning() {
    let world = World::new().at_home();
    let words = json!({ "command": "node", "args": ["${CLAUDE_PROJECT_DIR}/a b.js", "$x"], "timeout": 60_000 });
    let hooks = json!({
        "Notification": hook("say done"),
        "SessionStart": [{ "matcher": "compact", "hooks": [{ "command": "cat notes" }] }],
        "Stop": [{ "hooks": [{ "type": "prompt", "prompt": "Done?" }, words] }],
        "PreToolUse": [{ "matcher": "Edit(", "hooks": [{ "command": "guard" }] }],
    });
    world.write("ada/.claude/settings.json", json!({ "hooks": hooks }).to_string());
    let settings = world.load();
    let hook = only(&settings.extensions.claude_hooks);
    assert_eq!(hook.command, r#"node ''"${CLAUDE_PROJECT_DIR}"'/a b.js' '$x'"#);
    assert_eq!(hook.timeout_s, 900.0);
    assert_says(only(&settings.warnings), "a PreToolUse hook is left out: its matcher");
    for phrase in ["Notification: Musher has no such event", "`startup`", "type is `prompt`"] {
        assert_says(world.unused(), phrase);
    }
}

#[test]
fn doctor_names_the_rest_of_both_programs_set_up_without_its_values() {
    let world = World::new().at_home();
    let server = json!({ "command": "x", "env": { "KEY": "made-up" } });
    let project =
        json!({ world.path("repo").to_str().unwrap(): { "mcpServers": { "db": server } } });
    let state = json!({ "mcpServers": { "docs": server, "moved": server }, "projects": project });
    world.write("ada/.claude.json", state.to_string());
    world.write(USER_FILE, "mcp_servers.moved.command = 'x'");
    world.write("ada/.codex/config.toml", "sandbox_mode = 'made-up'\n[mcp_servers.web]\nurl = 'x'");
    world.write("repo/.codex/rules/default.rules", "");
    let unused = world.unused();
    assert_says(&unused, ".claude.json: the MCP server db, the MCP server docs: add it with");
    assert_says(&unused, "config.toml: sandbox_mode: set `mode`");
    assert_says(&unused, "config.toml: the MCP server web");
    assert_says(&unused, "repo/.codex: rules: ");
    assert!(!unused.contains("made-up") && !unused.contains("moved"), "{unused}");
}

#[test]
fn a_server_that_the_settings_turn_off_stays_off() {
    let world = World::new();
    world.write(
        "repo/.mcp.json",
        r#"{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}"#,
    );
    world.write(FILE, r#"{"disabledMcpjsonServers": ["a"]}"#);
    world.trust();
    assert_eq!(only(&world.load().extensions.mcp_servers).name, "b");
}
