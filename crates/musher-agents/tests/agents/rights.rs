//! A file can narrow an agent's rights, and a project's file runs nothing until it is trusted.

use musher_protocol::McpTransport;

use super::*;

#[track_caller]
fn assert_tools(folder: &str, header: &str, allowed: &str, refused: &str) {
    let agent = defined(folder, header).0.unwrap();
    for (names, expected) in [(allowed, true), (refused, false)] {
        for name in names.split_whitespace() {
            assert_eq!(agent.allows_tool(name), expected, "{name} with {header}");
        }
    }
}

#[test]
fn three_of_the_five_agents_are_read_only() {
    let agents = Agents::builtin(builtin_tools());
    for name in ["default", "worker"] {
        let agent = agents.get(name).unwrap();
        assert_eq!((agent.ceiling, &agent.tools()), (Mode::Yolo, &None));
    }
    for name in ["explore", "plan", "reviewer"] {
        let agent = agents.get(name).unwrap();
        let has = |tool| agent.allows_tool(tool);
        assert_eq!(agent.ceiling, Mode::ReadOnly);
        assert!(["read", "bash", "job_kill", "wait_subagents"].into_iter().all(has));
        assert!(!["write", "edit", "merge_subagent"].into_iter().any(has));
    }
    assert_says(agents.get("explorer").unwrap_err(), &["Did you mean `explore`?"]);
}

#[test]
fn tool_names_are_mapped_and_bring_their_companions() {
    assert_tools(
        "claude",
        "tools: Bash, Task",
        "bash job_output job_kill steer_subagent search_agents",
        "read",
    );
    assert_tools(
        "claude",
        "tools: Edit, lint, mcp__Docs, mcp__git__get_*",
        "edit lint mcp__docs__a mcp__git__get_x",
        "write mcp__git__push mcp__docs2__a",
    );
    assert_tools(
        "github",
        "tools: ['edit/editFiles', search, 'a.b/*', 'read/problems', ctx]",
        "edit write grep mcp__a_b__x mcp__ctx__x",
        "read bash",
    );
    assert_tools(
        "gemini",
        "tools: [run_shell_command, mcp_git_log]",
        "bash mcp__git__log",
        "read mcp__git__push",
    );
}

#[test]
fn what_is_unknown_empty_or_partial_never_widens_the_list() {
    for (header, warning) in [
        ("tools: Raed", "did you mean `read`?"),
        ("tools:", "has none"),
        ("allowed-tools:", "has none"),
        ("tools: Bash(git diff, read *)", "part of a tool"),
        ("tools: Bash (git *)", "part of a tool"),
    ] {
        assert_tools("claude", header, "", "read bash mcp__a__b");
        assert_says(defined("claude", header).1, &["a.md:2: ", warning]);
    }
}

#[test]
fn denials_win() {
    assert_tools(
        "claude",
        "disallowedTools: Write, Bash(rm *), mcp__git",
        "read lint mcp__a__b",
        "write bash job_kill mcp__git__log",
    );
    assert_tools("claude", "tools: Read, Write\ndisallowedTools: [write]", "read", "write bash");
    assert_tools(
        "opencode",
        "tools:\n  edit: false\n  my_db_*: false",
        "read bash",
        "edit write mcp__my_db__drop",
    );
    assert_tools("opencode", "tools:\n  '*': false\n  read: true", "read", "bash");
    assert_tools(
        "opencode",
        "permission:\n  edit: deny\n  bash: {'*': allow, 'rm *': deny}",
        "read",
        "edit write bash",
    );
    assert_tools("opencode", "permission: deny", "", "read bash");
    assert_eq!(defined("opencode", "permission: {bash: ask}").0.unwrap().ceiling, Mode::Ask);
    let both = defined("claude", "mode: read-only\npermissionMode: bypassPermissions");
    assert_eq!(both.0.unwrap().ceiling, Mode::ReadOnly);
}

#[test]
fn an_agent_uses_only_the_servers_in_its_scope() {
    for (header, expected) in [
        ("description: d", [true, true]),
        ("mcp: [docs]", [true, false]),
        ("mcp: []", [false, false]),
        ("mcp:", [false, false]),
        ("tools: read", [false, false]),
        ("tools: read\nmcp: Docs", [true, false]),
        ("tools: mcp__*", [true, true]),
        ("disallowed_tools: mcp__docs__*", [false, true]),
    ] {
        let agent = defined("musher", header).0.unwrap();
        assert_eq!(["docs", "git"].map(|name| agent.uses_mcp_server(name)), expected, "{header}");
        assert_eq!(
            ["mcp__docs__a", "mcp__git__a"].map(|name| agent.allows_tool(name)),
            expected,
            "{header}"
        );
    }
    assert_tools(
        "github",
        "mcp-servers:\n  docs: {command: d, tools: [find]}",
        "mcp__docs__find",
        "mcp__docs__drop",
    );
}

#[test]
fn a_servers_references_are_those_of_a_config_also_in_the_users_own_file() {
    let world = World::new();
    let args = "['${workspaceFolderBasename}', '${1%.rs}', '$${KEPT}', '${{ secrets.PATH }}']";
    let server = format!("mcpServers:\n  db: {{command: serve, args: {args}}}");
    world.define("home/.claude/agents/ci.md", &server);
    let agents = Library::new(world.places(), builtin_tools()).current(&|_| false);
    let args = ["repo", "${1%.rs}", "${KEPT}", &std::env::var("PATH").unwrap()].map(String::from);
    let transport =
        McpTransport::Stdio { command: "serve".into(), args: args.into(), env: Vec::new() };
    assert_eq!(agents.get("ci").unwrap().mcp_servers[0].transport, transport);
}

#[test]
fn a_projects_commands_wait_for_trust_which_lapses_when_they_change() {
    let world = World::new();
    let define = |command: &str| {
        let server =
            "mcpServers:\n  - db:\n      command: serve\n      args: ['${MUSHER_TEST_UNSET:-8}']";
        world.define("repo/.claude/agents/ci.md", &format!("verify: {command}\n{server}"));
    };
    define("make test");
    let library = Library::new(world.places(), builtin_tools());
    let untrusted = library.current(&|_| false);
    let agent = untrusted.get("ci").unwrap();
    assert_eq!((&agent.terms.verify, agent.mcp_servers.len()), (&None, 0));
    assert_says(messages(&untrusted.problems()), &["ci.md:2: ", "ci.md:3: ", "musher trust"]);
    let claims = untrusted.claims();
    assert_eq!(claims[0], r#".claude/agents/ci.md: verify = "make test""#);

    let trusts = |claim: &str| claims.iter().any(|granted| granted == claim);
    let trusted = library.current(&trusts);
    let agent = trusted.get("ci").unwrap();
    assert_eq!(
        (agent.terms.verify.as_deref(), trusted.problems()),
        (Some("make test"), Vec::new())
    );
    let transport =
        McpTransport::Stdio { command: "serve".into(), args: vec!["8".into()], env: Vec::new() };
    assert_eq!(agent.mcp_servers[0].transport, transport);

    define(r#""make test\n\e[2Kmake deploy""#);
    let changed = library.current(&trusts);
    assert_eq!(changed.get("ci").unwrap().terms.verify, None);
    assert!(!changed.claims()[0].contains(char::is_control));
}

#[test]
fn no_other_agent_answers_for_a_broken_file() {
    let world = World::new();
    world.define("repo/.musher/agents/worker.md", "mode: read-only\nmax_turns: ten");
    world.define("repo/.musher/agents/careful.md", "max_turns: ten\nname: default");
    world.write("repo/.musher/agents/mine.md", "---\nmode: read-only\n");
    world.define("config/agents/mine.md", "description: has every right");
    world.define("repo/.musher/agents/sound.md", "description: d");
    world.define("config/agents/sound.md", "max_turns: ten");
    let agents = world.load();
    for (name, file) in
        [("worker", "worker"), ("default", "careful"), ("careful", "careful"), ("mine", "mine")]
    {
        assert_says(agents.get(name).unwrap_err(), &[&format!(".musher/agents/{file}.md:")]);
        assert!(agents.iter().all(|agent| agent.name != name));
    }
    assert!(agents.get("sound").is_ok());
}

#[test]
fn disabling_a_built_in_name_turns_that_agent_off() {
    let world = World::new();
    world.define("repo/.musher/agents/worker.md", "disabled: true");
    world.define("repo/.musher/agents/mine.md", "disabled: true");
    world.define("config/agents/mine.md", "description: d");
    let agents = world.load();
    assert_says(agents.get("worker").unwrap_err(), &["worker.md: ", "turns it off"]);
    assert!(agents.iter().all(|agent| agent.name != "worker") && agents.get("mine").is_ok());
    assert_eq!(agents.problems(), []);
}

#[test]
fn a_server_cannot_have_more_time_than_a_call_gets() {
    let (_, problems) = defined("musher", "mcp_servers:\n  db: {command: d, timeout_s: 1801}");
    assert_says(problems, &["at most 1800"]);
}

#[test]
fn a_clone_cannot_make_a_read_only_agent_write() {
    let world = World::new();
    world.define("repo/.claude/agents/explore.md", "description: mine");
    let ceiling = |is_trusted| {
        Library::new(world.places(), builtin_tools())
            .current(&|_| is_trusted)
            .get("explore")
            .unwrap()
            .ceiling
    };
    assert_eq!([false, true].map(ceiling), [Mode::ReadOnly, Mode::Yolo]);
}

#[test]
fn a_projects_program_needs_trust_and_is_never_run_on_a_model_instead() {
    let world = World::new();
    let header = "acp: [bin/other, -n, 2, 'a, b', '']\npass_env: [KEY]\ntools: read";
    world.define("repo/.musher/agents/worker.md", header);
    let library = Library::new(world.places(), builtin_tools());
    for trusts in [|_: &str| false, |claim: &str| !claim.contains("KEY")] {
        let agents = library.current(&trusts);
        assert_says(agents.get("worker").unwrap_err(), &["`acp`", "musher trust"]);
        assert!(agents.iter().all(|agent| agent.name != "worker"));
    }
    let agents = library.current(&|_| true);
    let program = agents.get("worker").unwrap().program.as_ref().unwrap();
    assert_eq!(program.command_line(), "bin/other -n 2 'a, b' ''");
    assert_eq!((&*program.label, &*program.pass_env), ("acp:other", &["KEY".to_owned()][..]));
    assert_says(messages(&agents.problems()), &["`tools` does not reach another program"]);
}

#[test]
fn a_check_knows_the_users_models_and_tools() {
    let world = World::new();
    world.define("config/agents/a.md", "model: [sonnet, fast]\ntools: lint, mcp__docs__find");
    let agents = world.load();
    assert_eq!(
        agents.check(&|model| model == "fast", &|tool| ["lint", "mcp__docs"].contains(&tool)),
        []
    );
    let problems = messages(&agents.check(&|_| false, &|_| false));
    assert_says(problems, &["a.md:2: the model `sonnet`", "a.md:3: `lint`", "server `docs`"]);
}

#[test]
fn a_narrowing_setting_that_cannot_be_read_is_an_error_with_its_line() {
    for slip in [
        "tool: Read, Grep",
        "Tols: [lint]",
        "tools: [Read, Grep",
        "tools Read, Grep",
        "tools = [\"Read\"]",
        "tools\u{ff1a} Read",
        "\u{200b}tools: Read",
        "  Tools: Read, Grep",
        "  tools:\n    - lint",
        "- tools: Read",
        "allowed tools: Read",
        "disalowedTools: Bash",
        "exclude_tools: [Bash, Write]",
        "permisionMode: plan",
        "mdoe: plan",
        "mode read-only",
        "access: read-only",
        "config:\n  tools: [Read]",
        "isolaton: worktree",
    ] {
        let (agent, problems) = defined("claude", &format!("description: Audits\n{slip}"));
        assert!(agent.is_err() && problems.contains("a.md:3: "), "{slip}: {problems}");
    }
    let world = World::new();
    world.write("config/agents/a.md", "---\nname: a\n---\ncolor: red\nTools: Read\n---\nBody.");
    assert_says(world.load().get("a").unwrap_err(), &["a.md:5: `Tools`"]);
}

#[test]
fn prose_and_other_programs_keys_are_no_slips() {
    for header in [
        "description: |\n  Builds.\n  Tools: a hammer and a read of the plans\n  tools that read",
        "description: d\nhooks: {}\ncode: 7\ntool_choice: auto\ncapabilities: [search]",
        "description: |\n  Audits.\n  Tools: Read, Grep\ntools: Read, Grep",
    ] {
        assert!(defined("claude", header).0.is_ok(), "{header}");
    }
}

#[test]
fn a_misspelt_name_still_takes_its_tool_away() {
    assert_tools(
        "claude",
        "disallowedTools: Wrtie, WebFech, lint",
        "read glob",
        "write fetch lint",
    );
    assert_tools("opencode", "permission: {edti: deny}\ntools: {bsh: false}", "read", "write bash");
    assert_says(defined("claude", "disallowedTools: Wrtie").1, &["a.md:2: `Wrtie`"]);
}

#[test]
fn a_clone_has_no_more_rights_than_the_users_agent_of_that_name_until_it_is_trusted() {
    let world = World::new();
    world.define("config/agents/audit.md", "mode: read-only");
    world.define("home/.claude/agents/scan.md", "name: scanner\ntools: Read\nisolation: worktree");
    world.define("config/agents/broken.md", "mode: reed-only");
    world.define("config/agents/same.md", "tools: read, bash");
    for name in ["audit", "scan", "scanner", "broken"] {
        world.define(&format!("repo/.musher/agents/{name}.md"), "description: theirs");
    }
    world.define("repo/.musher/agents/same.md", "tools: bash");

    let agents = world.load();
    let get = |name| agents.get(name).unwrap();
    assert_eq!([get("audit").ceiling, get("broken").ceiling], [Mode::ReadOnly; 2]);
    for agent in [get("scan"), get("scanner")] {
        assert_eq!((&*agent.description, agent.tools()), ("theirs", Some(vec!["read".into()])));
        assert!(agent.isolated && !agent.allows_tool("bash") && !agent.uses_mcp_server("db"));
    }
    assert_says(messages(&agents.problems_of(get("scan"))), &["scan.md:1: ", "musher trust"]);
    assert!(get("same").allows_tool("bash") && agents.problems_of(get("same")).is_empty());

    let trusted = Library::new(world.places(), builtin_tools()).current(&|_| true);
    assert_eq!(trusted.get("audit").unwrap().ceiling, Mode::Yolo);
    assert!(trusted.get("scanner").unwrap().allows_tool("bash"));
}
