//! Lists of agents and skills, and the prompts made of them.

use super::*;

#[test]
fn the_default_prompt_is_small_and_says_only_what_applies() {
    let (agents, models) = (World::new().load(), ["fast".into()]);
    let root = prompt_of(&agents, "default", |parts| parts.models = &models).unwrap();
    assert!(root.len() < 4400 && !agents.needs_search(), "{} bytes", root.len());
    assert!(!root.contains("skill") && !root.contains("search_agents"));
    let child = prompt_of(&agents, "default", |parts| {
        (parts.is_root, parts.can_delegate, parts.models) = (false, false, &models);
        (parts.workspace, parts.mode) = (None, Mode::ReadOnly);
    })
    .unwrap();
    for phrase in ["Delegate", "- reviewer:", "fast", "analytical-engine", "Ask the user"] {
        assert!(root.contains(phrase) && !child.contains(phrase), "{phrase}");
    }
    for phrase in ["all that it sees", "relative paths"] {
        assert!(child.contains(phrase) && !root.contains(phrase), "{phrase}");
    }
}

#[test]
fn hundreds_of_agents_and_skills_fit_a_budget_and_the_rest_can_be_found() {
    let world = World::new();
    let filler = format!("description: {}", "Use for general code work. ".repeat(40));
    for number in 0..300 {
        world.define(&format!("config/agents/a{number}.md"), &filler);
        world.define(&format!("config/skills/s{number}/SKILL.md"), &filler);
    }
    world.define("config/agents/zeta.md", "description: Tunes PostgreSQL queries");
    let agents = world.load();
    let prompt = prompt_of(&agents, "default", |_| ()).unwrap();
    assert!(agents.needs_search() && prompt.len() < 12_600 && !prompt.contains("zeta"));
    assert_says(prompt, &["- reviewer:", "search_agents", "more can be loaded"]);
    let found = agents.search("code for Postgres query tuning", 3);
    assert_eq!((&*found[0].name, found.len()), ("zeta", 3));
    assert!(agents.search("xylophone", 3).is_empty());
}

#[test]
fn a_skill_is_listed_for_who_can_load_it_and_given_whole_to_who_names_it() {
    let world = World::new();
    world.write("repo/.agents/skills/pdf/SKILL.md", "---\ndescription: Fills forms\n---\n@steps");
    world.define("repo/.agents/skills/pdf/examples/SKILL.md", "name: material");
    world.define("home/.claude/skills/pdf/SKILL.md", "description: shadowed");
    world.define("home/.musher/skills/group/x/skill.md", "name: Release Notes");
    world.define("config/skills/deploy/SKILL.md", "disable-model-invocation: true");
    world.define("config/agents/a.md", "tools: read\nskills: [PDF, pfd]");
    let agents = world.load();
    let names: Vec<_> = agents.skills().iter().map(|skill| &skill.name).collect();
    assert_eq!(names, ["pdf", "release-notes"]);
    assert_eq!(agents.skills()[0].folder, world.path("repo/.agents/skills/pdf"));
    let [listed, preloaded] =
        ["default", "a"].map(|name| prompt_of(&agents, name, |_| ()).unwrap());
    assert!(listed.contains("- pdf: Fills forms") && !listed.contains("@steps"));
    assert!(preloaded.contains("@steps") && !preloaded.contains("release-notes"));
    assert_says(messages(&agents.problems()), &["a.md:3: there is no skill `pfd`", "rename one"]);
}
