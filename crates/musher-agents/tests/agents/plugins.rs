//! A plugin's commands, skills and agents.

use musher_protocol::Plugin;

use super::*;

fn with_plugin(world: &World) -> Places {
    Places {
        plugins: vec![Plugin { name: "kit".into(), root: world.path("kit") }],
        ..world.places()
    }
}

fn names(places: &Places) -> Vec<String> {
    Commands::load(places).views().into_iter().map(|view| view.name).collect()
}

#[test]
fn its_contents_are_known_under_its_name_and_alone_where_that_is_free() {
    let world = World::new();
    world.write("kit/commands/ship.md", "Run ${CLAUDE_PLUGIN_ROOT}/ship.sh");
    world.define("kit/skills/pdf/SKILL.md", "name: kit:forms");
    world.define("kit/agents/checker.md", "skills: forms");
    world.define("kit/agents/explore.md", "description: d");
    world.write("kit/agents/plan.md", "No frontmatter");
    let places = with_plugin(&world);
    assert_eq!(names(&places), ["kit:forms", "kit:ship"]);
    let text = Commands::load(&places).expand("ship", "").unwrap().text(&[]);
    assert_eq!(text, format!("Run {}", world.path("kit/ship.sh").display()));

    let agents = Library::new(places, builtin_tools()).current(&|_| false);
    assert_eq!(agents.get("checker").unwrap().name, "kit:checker");
    assert_says(prompt_of(&agents, "kit:checker", |_| ()).unwrap(), &["<skill name=\"kit:forms\""]);
    assert!(["explore", "plan"].iter().all(|name| agents.get(name).unwrap().path.is_none()));
}

#[test]
fn its_manifest_names_other_places_but_none_outside_it() {
    let world = World::new();
    let manifest = r#"{"commands": ["./x/one.md", "./more", "../outside"], "skills": "./extra"}"#;
    world.write("kit/.claude-plugin/plugin.json", format!("\u{feff}{manifest}"));
    for file in ["x/one", "more/two", "commands/replaced", "../outside/no", "extra/a/SKILL"] {
        world.write(&format!("kit/{file}.md"), "Text");
    }
    world.write("kit/skills/b/SKILL.md", "Text");
    assert_eq!(names(&with_plugin(&world)), ["kit:a", "kit:b", "kit:one", "kit:two"]);
}

#[test]
fn its_agents_start_no_program() {
    let world = World::new();
    world.define("kit/agents/a.md", "verify: make\nmcpServers:\n  db:\n    command: db");
    world.define("kit/agents/b.md", "acp: other");
    let agents = Library::new(with_plugin(&world), builtin_tools()).current(&|_| true);
    let a = agents.get("kit:a").unwrap();
    assert!(a.terms.verify.is_none() && a.mcp_servers.is_empty() && agents.get("kit:b").is_err());
}
