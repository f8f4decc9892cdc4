//! `musher agents`, `tools`, `models` and `doctor`.

use musher_testkit::{Api, Project, Response, Server, Value, json};

use crate::support::{assert_mentions, finish};

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|item| item["name"] == name)
}

#[test]
fn agents_are_listed_and_shown_and_a_broken_file_stops_no_other() {
    let project = Project::unconfigured();
    project
        .write(".claude/agents/a.md", "---\nname: Good One\ntools: Read\nmodel: opus\n---\nHi.\n");
    project.write(".claude/agents/b.md", "No frontmatter.\n");

    let listed = finish(&project, &["agents", "list", "--json"]).expect_code(0).json();
    let good = named(&listed["agents"], "good-one").unwrap();
    assert_eq!((&good["model"], &good["tools"][0]), (&json!("opus"), &json!("read")));
    assert_eq!(listed["problems"][0]["path"], json!(project.path(".claude/agents/b.md")));
    let shown = finish(&project, &["agents", "show", "Good One", "--json"]).expect_code(0).json();
    assert_eq!(shown["prompt"].as_str().map(str::trim), Some("Hi."));

    let checked = finish(&project, &["agents", "check"]).expect_code(1);
    assert_mentions(&checked.stdout, &["b.md:1", "`opus` is not reachable"]);
    let unknown = finish(&project, &["agents", "show", "good-on"]).expect_code(2);
    assert_mentions(&unknown.stderr, &["good-one"]);
}

#[test]
fn an_agents_tools_are_shown_with_the_custom_ones_that_it_may_use() {
    let project = Project::unconfigured();
    project.configure(
        "tools.owner = { command = 'true', description = 'd' }\n\
         tools.deploy = { command = 'true', description = 'd' }",
    );
    project.write(".musher/agents/a.md", "---\ntools: read, owner\n---\nHi.\n");
    let shown = finish(&project, &["agents", "show", "a", "--json"]).expect_code(0).json();
    assert_eq!(shown["tools"], json!(["read", "owner"]));
}

#[test]
fn a_new_agent_passes_the_check_and_is_never_overwritten() {
    let project = Project::unconfigured();
    finish(&project, &["agents", "new", "Doc Writer"]).expect_code(0);
    assert_mentions(
        &finish(&project, &["agents", "check"]).expect_code(0).stdout,
        &["1 agent loaded"],
    );
    project.write(".musher/agents/doc-writer.md", "mine");
    finish(&project, &["agents", "new", "doc-writer"]).expect_code(1);
    assert_eq!(project.read(".musher/agents/doc-writer.md"), "mine");
}

#[test]
fn the_tools_that_are_listed_are_those_that_the_model_is_offered() {
    let server = Server::start(|_| Response::text("done"));
    let project = Project::new(&server, Api::OpenaiChat);
    for (agent, mode) in [("default", "· auto\n"), ("explore", "· read-only\n")] {
        let run = finish(&project, &["run", "-a", agent, "hello"]).expect_code(0);
        assert_mentions(&run.stderr, &[mode]);
        let listed = finish(&project, &["tools", "-a", agent, "--json"]).expect_code(0).json();
        let names: Vec<_> =
            listed["tools"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(json!(names), json!(server.requests().last().unwrap().tools));
    }
}

#[test]
fn an_unknown_price_is_shown_as_unknown_and_a_refresh_brings_new_models() {
    let server = Server::start(|_| Response::text("done"));
    let project = Project::new(&server, Api::OpenaiChat);
    let model = json!({ "limit": { "context": 9000 }, "cost": { "input": 1.5, "output": 6 } });
    let catalogue = json!({ "anthropic": { "models": { "claude-new": model } } });
    server.publish("/api.json", 200, catalogue);
    project.configure(&format!(
        "catalogue_url = 'http://{}/api.json'\nproviders.mock.models.scripted.context_window = 5000",
        server.address()
    ));

    assert_mentions(
        &finish(&project, &["models", "mock/"]).expect_code(0).stdout,
        &["5000", "unknown"],
    );
    finish(&project, &["models", "--refresh"]).expect_code(0);
    let listed = finish(&project, &["models", "--json"]).expect_code(0).json();
    assert_eq!(named(&listed["models"], "anthropic/claude-new").unwrap()["input_price"], 1.5);
    assert_eq!(named(&listed["models"], Project::MODEL).unwrap()["input_price"], Value::Null);
}

#[test]
fn doctor_checks_the_key_without_a_model_request_and_names_what_is_wrong() {
    let server = Server::start(|_| Response::text("done"));
    let project = Project::new(&server, Api::OpenaiChat);
    assert_mentions(
        &finish(&project, &["doctor"]).expect_code(0).stdout,
        &["whose server answers"],
    );

    server.publish("/v1/models", 401, "{}");
    let refused = finish(&project, &["doctor"]).expect_code(1).stdout;
    assert!(
        refused.contains(Project::KEY_VARIABLE) && !refused.contains(Project::KEY),
        "{refused}"
    );
    project.configure("limits.max_dept = 1");
    assert_mentions(&finish(&project, &["doctor"]).expect_code(1).stdout, &["max_depth"]);
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn doctor_names_a_language_server_and_trust_brings_its_tool() {
    let server = Server::start(|_| Response::text("Hello."));
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure("lsp = true\n[lsp_servers.toy]\ncommand = 'cat'\nextensions = ['toy']");
    let line_of_toy = || {
        let said = finish(&project, &["doctor", "--mode=yolo"]).expect_code(0).stdout;
        said.lines().find(|line| line.contains("toy for .toy: /")).unwrap().to_owned()
    };
    assert_mentions(&line_of_toy(), &["warning", "musher trust"]);
    assert_mentions(&finish(&project, &["trust"]).expect_code(0).stdout, &["language servers"]);
    assert!(line_of_toy().starts_with("ok"));
    assert_mentions(&finish(&project, &["tools"]).expect_code(0).stdout, &["lsp"]);
}

#[test]
fn a_new_agent_says_that_it_replaces_a_built_in_one_and_needs_no_trust() {
    let project = Project::unconfigured();
    let made = finish(&project, &["agents", "new", "explore"]).expect_code(0);
    assert_mentions(&made.stderr, &["replaces the built-in agent explore"]);
    assert_mentions(&finish(&project, &["agents", "check"]).expect_code(0).stdout, &["0 warnings"]);
}

#[test]
fn doctor_files_a_server_that_does_not_start_under_tools() {
    let server = Server::start(|_| Response::text("done"));
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure("mcp_servers.absent.command = './absent'");
    let said = finish(&project, &["doctor"]).expect_code(0).stdout;
    assert_mentions(&said, &["warning tools ", "MCP server `absent` did not start"]);
}
