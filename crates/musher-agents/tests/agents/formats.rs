//! Each program's files, as people write and save them.

use musher_protocol::Effort;
use serde_json::json;

use super::*;

#[test]
fn every_musher_setting_is_read() {
    let world = World::new();
    world.define(
        "config/agents/ci.md",
        "name: CI Fixer\ndescription: >\n  Mends\n  builds\nmodel: [fast, Local/My-Model]\nmode: ask\n\
         max_turns: 7 # few\ntimeout_s: 1.5\nisolation: worktree\nverify: make test\n\
         output_schema:\n  type: object\n  required: [ok]\ntemperature: 0.2\ntop_p: 0.9\ntop_k: 4\n\
         max_output_tokens: 900\nreasoning_effort: High",
    );
    let agents = world.load();
    let agent = agents.get("ci_fixer").unwrap();
    assert_eq!(
        (&*agent.name, &*agent.description, &*agent.prompt),
        ("ci-fixer", "Mends builds", "Body.")
    );
    assert_eq!(agent.models, ["fast", "Local/My-Model"]);
    assert_eq!((agent.ceiling, agent.isolated, &agent.tools()), (Mode::Ask, true, &None));
    let schema = json!({"type": "object", "required": ["ok"]});
    assert_eq!(
        json!(agent.terms),
        json!({"max_turns": 7, "timeout_s": 1.5, "verify": "make test", "output_schema": schema})
    );
    assert_eq!(
        json!(agent.sampling),
        json!({"temperature": 0.2, "top_p": 0.9, "top_k": 4, "max_output_tokens": 900, "reasoning_effort": "high"})
    );
    assert_eq!((agents.get("ci").unwrap(), agents.problems()), (agent, Vec::new()));
}

#[test]
fn each_programs_folder_and_keys_are_understood() {
    let world = World::new();
    world.define("repo/.claude/agents/team/c.md", "maxTurns: 3\npermissionMode: plan\ncolor: red");
    world.define("home/.config/opencode/agents/o.md", "name: other\nmode: subagent\nsteps: 4");
    world.define("home/.gemini/agents/g.md", "timeout_mins: 2\ntools:\n- read_file\n- replace");
    world.define(
        "repo/.github/agents/P.Agent.MD",
        "model: ['Claude Sonnet 4.5 (copilot)', GPT-4.1, inherit, x]",
    );
    world.write(
        "repo/.codex/agents/x.toml",
        "developer_instructions = '''\nDo it.\n'''\nsandbox_mode = 'read-only'\nmodel_reasoning_effort = 'low'",
    );
    world.define(
        "repo/agents/s.md",
        "model: acme/big\nrequest_limit: 5\ntimeout: 9\nmax_tokens: 80",
    );
    assert!(world.load().get("s").is_err(), "a plain agents/ folder may be anything");
    world.write("repo/snippets/a.md", "");
    let agents = world.load();
    let get = |name| agents.get(name).unwrap();
    assert_eq!(messages(&agents.problems()), "");
    assert_eq!((get("c").terms.max_turns, get("c").ceiling), (Some(3), Mode::ReadOnly));
    assert_eq!((&*get("o").name, get("o").terms.max_turns), ("o", Some(4)));
    assert_eq!(get("g").terms.timeout_s, Some(120.0));
    assert_eq!(get("g").tools().unwrap(), ["read", "edit", "apply_patch"]);
    assert_eq!(get("p").models, ["claude-sonnet-4-5", "gpt-4.1"]);
    assert_eq!((&*get("x").prompt, get("x").ceiling), ("Do it.", Mode::ReadOnly));
    assert_eq!(get("x").sampling.reasoning_effort, Some(Effort::Low));
    assert_eq!(get("s").models, ["acme/big", "openrouter/acme/big"]);
    assert_eq!((get("s").terms.timeout_s, &get("s").tools()), (Some(9.0), &Some(Vec::new())));
}

#[test]
fn frontmatter_that_strict_yaml_refuses_loads() {
    for (written, description) in [
        ("Use when: bug #12 is back", "Use when: bug #12 is back"),
        (
            "Like so:\n<example>\nuser: \"Hi\"\nassistant: ok\nuser: bye",
            "Like so: <example> user: \"Hi\" assistant: ok user: bye",
        ),
        ("\"Says \"hi\"\"", "Says \"hi\""),
        ("[Beta] checks", "[Beta] checks"),
        ("[Beta]", "[Beta]"),
        ("**Bold** one", "**Bold** one"),
        ("'It''s fine'", "It's fine"),
    ] {
        let (agent, problems) =
            defined("claude", &format!("description: {written}\ntools: *\nmodel: haiku"));
        let agent = agent.unwrap();
        assert_eq!((&*agent.description, agent.tools(), &*problems), (description, None, ""));
        assert_eq!(agent.models, ["haiku"]);
    }
}

#[test]
fn yaml_that_is_indented_or_json_or_has_aliases_loads() {
    for header in [
        "  model: m\n  tools: [read]",
        r#"{"model": "m", "tools": ["read"]}"#,
        "tags: &t [read]\ntools: *t",
    ] {
        assert_eq!(defined("claude", header).0.unwrap().tools().unwrap(), ["read"], "{header}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    const BODY: &str = "Café ${{ secrets.KEY }}\n---\n\u{7}Dear {{Client}}";
    let clean = format!("---\nname: a\ntools: Read, Bash\nmaxTurns: 3\n---\n\n{BODY}\n");
    let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{mark}{clean}").encode_utf16().flat_map(unit).collect()
    };
    let forms: [Vec<u8>; 9] = [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        clean.chars().map(|c| c as u8).collect(),
        clean.replace("name: a", "Name: A").replace("Read, Bash", "READ bash").into(),
        clean.replacen("---", "--- \t", 2).replace("maxTurns: 3", "MAX_TURNS:\t\"3\"").into(),
    ];
    let world = World::new();
    let load = |bytes: &[u8]| {
        world.write("repo/.claude/agents/a.md", bytes);
        world.load().get("a").cloned().unwrap()
    };
    let expected = load(clean.as_bytes());
    assert_eq!(expected.prompt, BODY);
    assert!(prompt_of(&world.load(), "a", |_| ()).unwrap().starts_with(BODY));
    for form in forms {
        assert_eq!(load(&form), expected);
    }
}

#[test]
fn a_bad_setting_names_its_line_and_the_fix() {
    for (header, line, fix) in [
        ("tools: [Read, Grep", 3, "close brackets"),
        ("tools: {read: perhaps}", 3, "true or false"),
        ("tools: read\nTools: bash", 4, "already set on line 3"),
        ("mode: readonyl", 3, "use read-only"),
        ("max_turns: -1", 3, "whole number"),
        ("timeout_s: inf", 3, "within a year"),
        ("temperature: NaN", 3, "from 0 to 2"),
        ("isolation: yes", 3, "`worktree`"),
        ("output_schema: out.json", 3, "JSON Schema"),
        ("permission:\n  bash: never", 3, "allow, ask or deny"),
        ("kind: remote", 3, "cannot run"),
        ("acp: other --acp", 3, "such as [opencode, acp]"),
        ("acp: []", 3, "must list a command"),
        ("acp:", 3, "must list a command"),
        ("acp: [other, [nested]]", 3, "must list a command"),
    ] {
        let (agent, problems) = defined("musher", &format!("description: d\n{header}"));
        assert_says(agent.unwrap_err(), &[&format!("a.md:{line}: "), fix]);
        assert_says(problems, &[fix]);
    }
    assert_says(defined("musher", "max_turn: 3").1, &["a.md:2: ", "did you mean `max_turns`?"]);
}

#[test]
fn a_yaml_bomb_is_refused() {
    let level = |n: usize| format!("  l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    let laughs =
        format!("output_schema:\n  l0: &l0 [x]\n{}", (1..30).map(level).collect::<String>());
    let wide =
        format!("output_schema:\n  a: &a {}\n  b: [{}]", "x".repeat(30_000), "*a, ".repeat(90));
    for header in [laughs, wide, format!("tools: {}", "[".repeat(50_000))] {
        assert_says(defined("musher", &header).0.unwrap_err(), &["a.md:", "YAML"]);
    }
}

#[test]
fn a_file_that_is_cut_short_or_lacks_a_character_causes_no_panic() {
    let text = "---\nname: é\n'description': \"é\" # é\ntools: ['é', Bash(é), é/*]\nmcp-servers:\n  é: {url: '${é}'}\n---\né";
    let world = World::new();
    for (index, c) in text.char_indices() {
        world.write(&format!("config/agents/cut{index}.md"), &text[..index]);
        world.write(
            &format!("config/agents/gap{index}.md"),
            [&text[..index], &text[index + c.len_utf8()..]].concat(),
        );
    }
    assert_eq!(world.load().get("É").unwrap().name, "é");
}

#[test]
fn a_new_agent_loads_without_problems() {
    let world = World::new();
    let path = world.places().new_agent_file("../Rust Helper").unwrap();
    assert_eq!(path, world.path("repo/.musher/agents/rust-helper.md"));
    world.write(path.to_str().unwrap(), scaffold("Rust Helper", None));
    let agents = world.load();
    assert_eq!(agents.get("rust-helper").unwrap().path, Some(path));
    assert_eq!(agents.check(&|_| false, &|_| false), []);
    assert!(world.places().new_agent_file("..").is_err());
}

#[test]
fn a_setting_that_slipped_into_text_gets_a_warning() {
    for (header, phrases) in [
        ("description: g\n  model: m", ["a.md:3: `model`", "no indent"]),
        ("---\nname: a", ["a.md:3: `name`", "as the prompt"]),
    ] {
        assert_says(defined("claude", header).1, &phrases);
    }
    let prose = "description: |\n  Tools: a hammer\n  user: hello\n  model: any\nmodel: inherit";
    assert_eq!(defined("claude", prose).1, "");
}
