//! Finding Claude Code's plugins.

use musher_protocol::{McpTransport, Plugin};
use serde_json::json;

use super::*;

const OWN: &str = "ada/.claude/settings.json";
const ROOT: &str = "ada/.claude/plugins/cache/shop/lint/2";

/// A user who has installed `lint@shop`, and an older copy for another project.
fn world() -> World {
    let world = World::new().at_home();
    world.write("old/.mcp.json", "{}");
    let copies = json!([
        { "scope": "project", "projectPath": "/elsewhere", "installPath": world.path("old") },
        { "scope": "user", "installPath": world.path(ROOT) },
    ]);
    let installed = json!({ "version": 2, "plugins": { "lint@shop": copies } });
    world.write("ada/.claude/plugins/installed_plugins.json", installed.to_string());
    let hooks =
        json!({ "PostToolUse": [{ "hooks": [{ "command": "${CLAUDE_PLUGIN_ROOT}/fix" }] }] });
    let manifest = json!({
        "name": "lint",
        "hooks": "./hooks/hooks.json",
        "mcpServers": { "rules": { "command": "./serve", "args": ["${CLAUDE_PLUGIN_ROOT}/a"] } },
    });
    world.write(&format!("{ROOT}/hooks/hooks.json"), json!({ "hooks": hooks }).to_string());
    world.write(&format!("{ROOT}/.claude-plugin/plugin.json"), manifest.to_string());
    world.write(&format!("{ROOT}/.lsp.json"), "{}");
    world
}

#[test]
fn an_enabled_plugin_brings_its_hooks_and_servers() {
    let (world, enabled) = (world(), json!({ "lint@shop": true, "gone@shop": true }));
    assert!(world.load().extensions.plugins.is_empty());
    world.write(OWN, json!({ "enabledPlugins": enabled }).to_string());
    let (extensions, root) = (world.load().extensions, world.path(ROOT));
    assert_eq!(extensions.plugins, [Plugin { name: "lint".into(), root: root.clone() }]);
    assert_eq!(only(&extensions.claude_hooks).variables[0], ("CLAUDE_PLUGIN_ROOT", root.clone()));
    let server = only(&extensions.mcp_servers);
    let McpTransport::Stdio { command, args, .. } = &server.transport else { panic!("{server:?}") };
    assert_eq!(server.name, "plugin_lint_rules");
    assert_eq!([command, only(args)].map(PathBuf::from), [root.join("serve"), root.join("a")]);
    assert_says(world.unused(), "the plugin gone@shop: it is not installed");
    assert_says(world.unused(), ".lsp.json");

    let settings = world.set(&["mcp_servers.plugin_lint_rules.enabled=false"]).unwrap();
    assert!(settings.extensions.mcp_servers.is_empty());
}

#[test]
fn a_project_turns_a_plugin_on_or_off_only_once_it_is_trusted() {
    for is_on in [true, false] {
        let (world, file) = (world(), |it| json!({ "enabledPlugins": { "lint@shop": it } }));
        world.write(OWN, file(!is_on).to_string());
        world.write("repo/.claude/settings.json", file(is_on).to_string());
        assert_eq!(world.load().extensions.plugins.is_empty(), is_on);
        world.trust_claude();
        assert_eq!(world.load().extensions.plugins.is_empty(), !is_on);
    }
}
