//! Adding and removing MCP servers.

use std::os::unix::fs::{PermissionsExt, symlink};

use musher_config::{NewServer, ServerFile};
use musher_protocol::McpTransport;

use super::*;

const DOCS: &str = r#"{"docs": {"command": "npx", "args": ["-y", "docs"]}}"#;

impl World {
    fn files(&self) -> [ServerFile; 2] {
        ServerFile::both(&self.home(), &self.cwd()).unwrap()
    }

    /// Adds to the user's file, and returns the warnings.
    fn add(&self, json: &str) -> Result<Vec<String>, ConfigError> {
        Ok(self.files()[0].add(NewServer::all_in(json, None)?, &self.env())?.1)
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }
}

#[test]
fn adding_and_removing_a_server_leaves_every_other_byte() {
    let table = "\n[mcp_servers.docs]\ncommand = \"npx\"\nargs = [\"-y\", \"docs\"]\n";
    let own = "# Mine\nmode   = 'ask' # why\nmcp_servers.a.url = 'http://h'\n\n[limits]\n# End\n";
    for (start, end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let (world, own) = (World::new(), format!("{start}{}", own.replace('\n', end)));
        world.write(USER_FILE, &own);
        world.add(DOCS).unwrap();
        assert_eq!(world.text(USER_FILE), format!("{own}{}", table.replace('\n', end)));
        assert_eq!(world.load().extensions.mcp_servers.len(), 2);
        world.files()[0].remove("docs").unwrap();
        assert_eq!(world.text(USER_FILE), own);
    }
}

#[test]
fn a_server_is_removed_however_it_is_written() {
    // Lines that start with `-` go.
    let cases = [
        "-mcp_servers.s.url = 'http://h'\nmode = 'ask'\n-mcp_servers.s.headers.A = 'b'\n",
        "[mcp_servers]\n-s = { command = 'x' } # s\nt = { command = 'y' }\n",
        "-[mcp_servers.s.env]\n-A = '''\n-[b]\n-'''\n[limits]\n-[mcp_servers.'s']\n-command = 'x'",
        "mode = 'ask'\n-\n-[mcp_servers.s]\n-args = [\n- 'a',\n-]\n\n# About t\n[mcp_servers.t]\n",
        "# Kept\n-[mcp_servers.s]\n# Also kept\n-command = 'x'\n[mcp_servers.s2]\nurl = 'u'\n",
    ];
    for case in cases {
        let (world, lines) = (World::new(), case.split_inclusive('\n'));
        world.write(
            USER_FILE,
            String::from_iter(lines.clone().map(|it| it.trim_start_matches('-'))),
        );
        world.files()[0].remove("s").unwrap();
        assert_eq!(
            world.text(USER_FILE),
            String::from_iter(lines.filter(|it| !it.starts_with('-')))
        );
    }
}

#[test]
fn other_programs_json_is_understood() {
    let local = "[mcp_servers.s]\ncommand = \"x\"\nargs = [\"y\"]\nenv = { A = \"b\" }\n";
    let remote = "[mcp_servers.s]\nurl = \"https://h/mcp\"\n";
    let client = "oauth = { client_id = \"c\", redirect_uri = \"http://localhost:9/callback\", \
                  scopes = [\"a\", \"b\"] }\n";
    let cases = [
        (r#"{"mcpServers": {"s": {"command": "x", "args": ["y"], "env": {"A": "b"},},}}"#, local),
        (r#""s": {"command": "x", "args": ["y"], "env": {"A": "b"}}, // a part"#, local),
        (r#"{"name": "s", "command": "x", "args": ["y"], "env": {"A": "b"}}"#, local),
        (
            r#"{"mcp": {"s": {"type": "local", "command": ["x", "y"], "environment": {"A": "b"}}}}"#,
            local,
        ),
        (
            r#"{"inputs": [], "mcp": {"servers": {"s": {"type": "http", "url": "https://h/mcp"}}}}"#,
            remote,
        ),
        (r#"{"mcpServers": {"s": {"httpUrl": "https://h/mcp", "disabled": false}}}"#, remote),
        (r#"{"context_servers": {"s": {"serverUrl": "https://h/mcp", "args": []}}}"#, remote),
        (
            r#"{"s": {"url": "https://h/mcp", "oauth": {"clientId": "c", "callbackPort": 9, "scopes": "a b"}}}"#,
            &format!("{remote}{client}"),
        ),
    ];
    for (json, table) in cases {
        let world = World::new();
        assert!(world.add(json).unwrap().is_empty(), "{json}");
        assert_eq!(world.text(USER_FILE), table);
        assert_eq!(world.load().extensions.mcp_servers.len(), 1);
    }
}

#[test]
fn what_cannot_be_done_changes_nothing_and_quotes_no_secret() {
    let inline = "mcp_servers = { a = { command = 'x' }, b = { command = 'y' } }";
    let cases = [
        ("", r#"{"a": {"command": "x"}, "b": {"url": "sk-secret"}}"#, "must start with http"),
        ("", r#"{"a": {"command": "x", "headers": {"A": "sk-secret"}}}"#, "go with a url"),
        ("", r#"{"a": {"type": "sse", "url": "http://h"}}"#, "SSE"),
        ("", r#"{"a": {"command": "musher", "args": ["mcp"]}}"#, "itself"),
        ("", r#"{"command": "x"}"#, "put a name"),
        ("", r#"{"a": sk-secret}"#, "correct the JSON"),
        ("", r#"["sk-secret"]"#, "no server"),
        ("[mcp_servers.docs]", DOCS, "already has"),
        ("\nkey = sk-secret", DOCS, "line 2 is not valid TOML"),
        (inline, DOCS, "edit it yourself"),
    ];
    let world = World::new();
    for (own, json, cause) in cases {
        world.write(USER_FILE, own);
        let error = world.add(json).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("sk-secret"), "{error}");
        assert_eq!(world.text(USER_FILE), own);
    }
    assert_says(world.files()[0].remove("a").unwrap_err(), "edit it yourself");
    assert_eq!(world.text(USER_FILE), inline);
    world.write(USER_FILE, b"# caf\xe9");
    assert_says(world.add(DOCS).unwrap_err(), "UTF-8");
}

#[test]
fn a_variable_that_is_not_set_and_an_unknown_key_are_only_warned_of() {
    let world = World::new();
    let warnings =
        world.add(r#"{"s": {"command": "x", "cwd": "/", "env": {"A": "${KEY}"}}}"#).unwrap();
    assert!(
        warnings[0].starts_with("`cwd`") && warnings[1].contains("KEY is not set"),
        "{warnings:?}"
    );
    assert_eq!(world.with("KEY", "k").load().extensions.mcp_servers.len(), 1);
}

#[test]
fn a_relative_path_keeps_leading_to_the_same_file() {
    for file in [0, 1] {
        let world = World::new();
        world.write("repo/src/run", "");
        let json = r#"{"s": {"command": "./run", "args": ["run", "."]}}"#;
        world.files()[file].add(NewServer::all_in(json, None).unwrap(), &world.env()).unwrap();
        world.trust();
        let run = world.path("repo/src/run").display().to_string();
        assert_eq!(
            only(&world.load().extensions.mcp_servers).transport,
            McpTransport::Stdio { command: run.clone(), args: vec![run, ".".into()], env: vec![] }
        );
    }
}

#[test]
fn the_users_link_is_followed_and_a_projects_does_not_lead_out() {
    let world = World::new();
    world.write("dotfiles/musher.toml", "");
    for file in [USER_FILE, PROJECT_FILE].map(|file| world.path(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        symlink(world.path("dotfiles/musher.toml"), file).unwrap();
    }
    let servers = NewServer::all_in(DOCS, None).unwrap();
    assert_says(world.files()[1].add(servers, &world.env()).unwrap_err(), "out of the project");
    world.add(DOCS).unwrap();
    assert_says(world.text("dotfiles/musher.toml"), "docs");
    assert_eq!(fs::metadata(world.path(USER_FILE)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn additions_at_the_same_time_lose_nothing() {
    let world = &World::new();
    std::thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || {
                world.add(&DOCS.replacen("docs", &format!("s{number}"), 1)).unwrap()
            });
        }
    });
    assert_eq!(world.load().extensions.mcp_servers.len(), 8);
}

#[test]
fn a_projects_file_gets_a_variable_in_place_of_each_secret() {
    let json = r#"{
        "far": {
            "url": "https://h.test/mcp?team=dogs&api_key=hush-1",
            "headers": {"Authorization": "Bearer hush-2", "X-Api-Key": "${MINE}", "X-Team": "dogs"},
            "oauth": {"clientId": "me", "clientSecret": "hush-3"}
        },
        "near": {
            "command": "run",
            "args": ["--token", "hush-4", "--api-key=hush-5", "pg://me:hush-66666@db/x", "--port", "80",
                     "--header", "Authorization: Bearer hush-7"],
            "env": {"DOCS_TOKEN": "hush-8", "LEVEL": "debug"}
        }
    }"#;
    let world = World::new().with("MINE", "mine");
    let servers = NewServer::all_in(json, None).unwrap();
    let warnings = world.files()[1].add(servers, &world.env()).unwrap().1;
    let text = world.text(PROJECT_FILE);
    assert!(!text.contains("hush") && !warnings.concat().contains("hush"), "{text}");
    for kept in ["Bearer ${MCP_FAR_TOKEN}", "team=dogs", "${MINE}", "${DOCS_TOKEN}", "debug", "80"]
    {
        assert_says(&text, kept);
    }
    assert_eq!(warnings.len(), 8, "{warnings:?}");
    assert_says(warnings.concat(), "export MCP_FAR_TOKEN");

    world.add(json).unwrap();
    assert_eq!(world.text(USER_FILE).matches("hush").count(), 8);
}
