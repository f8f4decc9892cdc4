//! `musher mcp add`, `list` and `remove`, and `musher login` for a server.

use musher_auth::testing::{AuthServer, browse};
use musher_testkit::{Project, Running, json};

use crate::support::{assert_mentions, finish, musher, start};

fn config(project: &Project) -> String {
    project.read(project.musher_home().join("config.toml"))
}

#[test]
fn the_command_lines_in_readmes_add_the_server_that_they_mean() {
    let remote = "url = \"https://h.test/mcp\"\nheaders = { Authorization = \"Bearer ${T}\" }\n";
    let local = "command = \"run\"\nargs = [\"-m\", \"x\", \"-e\", \"B\"]\nenv = { A = \"b=c\" }\n";
    for (line, table) in [
        ("--transport|http|s|https://h.test/mcp|--header|Authorization: Bearer ${T}", remote),
        ("-s|user|s|--url|https://h.test/mcp|--bearer-token-env-var|T", remote),
        ("s|h.test/mcp|-H|Authorization: Bearer ${T}", remote),
        ("s|--env|A=b=c|--|run|-m|x|-e|B", local),
        ("-e|A=b=c|-s|local|s|run|-m|x|-e|B", local),
        ("s|-e|A=old|A=b=c|--|run|-m|x|-e|B", local),
        ("s|-e|A=b=c|run|--|-m|x|-e|B", local),
        (r#"s|{"command": "run", "args": ["-m", "x", "-e", "B"]}|-e|A=b=c"#, local),
    ] {
        let project = Project::unconfigured();
        let words: Vec<_> = ["mcp", "add"].into_iter().chain(line.split('|')).collect();
        finish(&project, &words).expect_code(0);
        assert_eq!(config(&project).trim_start(), format!("[mcp_servers.s]\n{table}"), "{line}");
    }
}

#[test]
fn servers_are_listed_with_their_state_and_removed_from_the_file_that_has_them() {
    let project = Project::unconfigured();
    project.configure("mcp_servers.idle = { command = 'x', enabled = false }");
    let add = Running::spawn_with_input(&mut musher(&project, &["mcp", "add", "-"]));
    add.send_line(
        r#"{"mcpServers": {"gone": {"command": "no-such-program", "args": ["sk-4242"]}}}"#,
    );
    add.finish().expect_code(0);
    let own = ["mcp", "add", "own", "-s", "project", "--", "sh", "-c", "exec $0 mcp"];
    let added = finish(&project, &[&own[..], &[env!("CARGO_BIN_EXE_musher")]].concat());
    assert_mentions(&added.expect_code(0).stderr, &["musher trust"]);
    assert_mentions(
        &finish(&project, &["mcp", "list"]).stderr,
        &["mcp_servers.own", "musher trust"],
    );
    finish(&project, &["trust"]).expect_code(0);

    let list = finish(&project, &["mcp", "list", "--json"]).expect_code(0);
    let states = [0, 1, 2].map(|it| list.json()["servers"][it]["state"].clone());
    assert_eq!(json!(states), json!(["failed", "off", "ready"]), "{}", list.stdout);
    assert!(!list.stdout.contains("tried again"), "{}", list.stdout);
    assert!(list.stdout.contains("Check its `command`") && !list.stdout.contains("sk-4242"));

    assert_mentions(
        &finish(&project, &["mcp", "remove", "gnoe"]).expect_code(2).stderr,
        &["`gone`"],
    );
    for name in ["gone", "own", "idle"] {
        finish(&project, &["mcp", "remove", name]).expect_code(0);
    }
    assert_eq!(finish(&project, &["mcp", "list", "--json"]).json(), json!({ "servers": [] }));
}

#[test]
fn login_needs_only_the_url_and_still_stores_a_piped_key() {
    let (project, auth) = (Project::unconfigured(), AuthServer::start());
    finish(&project, &["mcp", "add", "docs", &auth.url("/mcp")]).expect_code(0);
    let login = start(&project, &["login", "docs"]);
    browse(
        login.stderr_line_where(|line| line.contains("http://")).split(' ').next_back().unwrap(),
    );
    login.finish().expect_code(0);
    assert_mentions(&finish(&project, &["login"]).stdout, &["docs", "OAuth"]);

    let login = Running::spawn_with_input(&mut musher(&project, &["login", "docs"]));
    login.send_line("sk-4242");
    login.finish().expect_code(0);
    assert_mentions(&finish(&project, &["login"]).stdout, &["docs", "API key"]);
    assert_mentions(&finish(&project, &["mcp", "remove", "docs"]).stderr, &["musher logout"]);
}

#[test]
fn login_says_when_a_provider_or_a_header_would_get_in_the_way() {
    let (project, auth) = (Project::unconfigured(), AuthServer::start());
    let add = ["mcp", "add", "openai", &auth.url("/mcp"), "-H", "Authorization: x"];
    finish(&project, &add).expect_code(0);
    assert_mentions(&finish(&project, &["login", "openai"]).stderr, &["add --mcp"]);
    let login = finish(&project, &["login", "openai", "--mcp", "--key"]).expect_code(2);
    assert_mentions(&login.stderr, &["`Authorization` header", "no key was given"]);
}
