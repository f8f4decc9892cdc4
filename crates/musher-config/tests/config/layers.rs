//! Files, variables and flags.

use std::path::Path;

use musher_protocol::{Limits, MediaKind, Mode};

use super::*;

#[test]
fn with_no_file_the_defaults_hold_and_nothing_is_created() {
    let world = World::new();
    let settings = world.load();
    assert_eq!((settings.mode, settings.limits), (Mode::Auto, Limits::default()));
    assert_eq!((settings.project, settings.warnings), (world.path("repo"), Vec::new()));
    assert!(!world.path("home").exists());
}

#[test]
fn later_layers_win_but_permission_rules_add_up() {
    let world = World::new();
    world.write(USER_FILE, "model = 'a/user'\npermissions.deny = ['read(.env)']");
    assert_eq!(world.load().model().unwrap(), "a/user");
    world.write(PROJECT_FILE, "model = 'a/project'\npermissions.deny = []");
    world.trust();
    assert_eq!(world.load().model().unwrap(), "a/project");
    let world = world.with("MUSHER_MODEL", "a/variable");
    assert_eq!(world.load().model().unwrap(), "a/variable");
    assert_eq!(world.set(&["model=a/set"]).unwrap().model().unwrap(), "a/set");

    let set = ["model=a/set", "mode=yolo", "permissions.deny=bash(rm *)"].map(String::from).into();
    let flags = Overrides { model: Some("a/flag".into()), mode: Some(Mode::Ask), set };
    let settings = world.load_with(&flags).unwrap();
    assert_eq!((settings.model().unwrap().as_str(), settings.mode), ("a/flag", Mode::Ask));
    let denied: Vec<_> = settings.permissions.iter().map(|layer| layer.deny.join(", ")).collect();
    assert_eq!(denied, ["read(.env)", "", "bash(rm *)"]);
}

#[test]
fn the_search_for_a_project_file_ends_at_the_repository() {
    let world = World::new();
    world.write(".musher/config.toml", "mode = 'read-only'");
    assert_eq!(world.load().mode, Mode::Auto);
    fs::remove_dir_all(world.path("repo/.git")).unwrap();
    assert_eq!((world.load().mode, world.load().project), (Mode::Auto, world.cwd()));
}

#[test]
fn the_users_own_file_is_never_taken_for_a_projects() {
    let world = World::new();
    let home = world.path("repo/.musher");
    let world = world.with("MUSHER_HOME", home.to_str().unwrap());
    world.write(PROJECT_FILE, "model = 'a/b'");
    assert_eq!(world.load().warnings, [""; 0]);
}

#[test]
fn set_takes_toml_or_bare_text() {
    let flags = [
        "limits.stream_idle_s = 5",
        "limits={max_turns=7}",
        "sandbox.network=true",
        "worktree.setup=true",
        "worktree.copy=['a', 'b']",
        "permissions.ask=\"bash(A=1 *)\"",
        "providers.ollama.models.\"qwen3.5\".max_output_tokens=9",
    ];
    let settings = World::new().set(&flags).unwrap();
    assert_eq!((settings.limits.stream_idle_s, settings.limits.max_turns), (5.0, 7));
    assert!(settings.sandbox.network);
    assert_eq!(settings.worktree.setup.as_deref(), Some("true"));
    assert_eq!(settings.worktree.copy, [Path::new("a"), Path::new("b")]);
    assert_eq!(settings.permissions[2].ask, ["bash(A=1 *)"]);
    assert_eq!(settings.endpoint("ollama/qwen3.5").unwrap().sampling.max_output_tokens, Some(9));
}

#[test]
fn a_bad_value_says_what_is_wanted() {
    let cases = [
        ("limits.max_turns", "KEY=VALUE"),
        ("=1", "not valid TOML"),
        ("limits=3", "must be a table"),
        ("limits.max_concurrent_children=0", "a whole number from 1"),
        ("limits.max_depth=-1", "a whole number from 0"),
        ("limits.max_turns=many", "a whole number"),
        ("limits.max_turns=99999999999999999999", "a whole number"),
        ("limits.max_cost_usd=nan", "above 0"),
        ("limits.stream_idle_s=inf", "above 0"),
        ("limits.stop_grace_s=-0.5", "0 or more"),
        ("mode=readonly", "one of read-only, ask"),
        ("model=", "not blank"),
        ("permissions.deny=[read(.env)]", "a list"),
        ("providers.a.max_concurrent_requests=0", "from 1"),
        ("providers.a.base_url=localhost:80", "http://"),
        ("providers.a.models.m.temperature=3", "from 0 to 2"),
        ("providers.a.dialect=opnai", "one of generic, openai"),
        ("mcp_servers.a.timeout_s=1801", "to 1800"),
        ("tools.a.command=[]", "a program and its arguments"),
        ("worktree.copy=../outside", "inside the repository"),
        ("sandbox.writable=~bob/x", "in full"),
        ("sandbox.hosts=https://example.com/", "a host such as"),
        ("sandbox.hosts=example.com:99999", "a host such as"),
        ("sandbox.pass_env=A=b", "the name of an environment variable"),
    ];
    for (flag, phrase) in cases {
        assert_says(World::new().set(&[flag]).unwrap_err(), phrase);
    }
}

#[test]
fn a_mistake_in_a_file_names_its_line_and_the_fix_but_not_its_value() {
    let cases = [
        (
            "\n[limits]\nmax_trns = 3",
            ":3: unknown key `limits.max_trns`. Did you mean `max_turns`?",
        ),
        ("[provider.a]", ":1: unknown key `provider`. Did you mean `providers`?"),
        ("max_turns = 3", "It belongs in [limits]."),
        ("[limits]\nmode = 'ask'", "It belongs above the first table."),
        ("[providers.a.models.gpt-4.1]", "needs quotes"),
        ("[providers.a]\napi_key = 'sk-secret'", "Did you mean `api_key_env`?"),
        ("[providers.a]\napi_key_env = 'sk-secret'", "not the key itself"),
        ("[providers.a]\napi_key_env = 'A'\napi_key_command = 'b'", ":3: `providers.a.api_key_c"),
        ("\nmodel\u{a0}= 'sk-secret'", "a no-break space; use a plain space"),
        ("model = 'a/sk-secret\u{a0}'", "`model` has a no-break space; use a plain space"),
        ("permissions.deny = ['read(\u{200b}.env)']", "an invisible character; remove it"),
        ("aliases.'fast\u{a0}' = 'a/b'", "has a no-break space"),
        ("mode ＝ 'ask'", "full-width punctuation"),
        ("model = “sk-secret”", "a curly quote; use straight quotes"),
        ("```toml\nmode = 'ask'\n```", "a Markdown fence; remove it"),
        ("mode = 'read_only'", "did you mean `read-only`?"),
        ("\r\n\r\nmodel = sk-secret", ":3: not valid TOML"),
        ("\"\\u001b[2J\" = 1", "\\u{1b}[2J"),
    ];
    let world = World::new();
    for (content, phrase) in cases {
        world.write(USER_FILE, content);
        let error = world.set(&[]).unwrap_err().to_string();
        assert_says(&error, world.path(USER_FILE).to_str().unwrap());
        assert_says(&error, phrase);
        assert!(!error.contains("sk-secret"), "{error}");
    }
}

#[test]
fn a_choice_may_be_in_any_letter_case_and_is_judged_as_what_it_means() {
    let world = World::new();
    world.write(USER_FILE, "mode = 'Ask '\nproviders.ollama.models.m.inputs = ['PDF']");
    world.write(PROJECT_FILE, "mode = 'YOLO'");
    let settings = world.load();
    assert_eq!(settings.mode, Mode::Ask);
    assert_says(only(&settings.warnings), "ignored: mode in");
    assert_eq!(settings.endpoint("ollama/m").unwrap().abilities.inputs, Some(vec![MediaKind::Pdf]));
}

#[test]
fn a_file_loads_however_it_was_saved() {
    let text = "# règles\r\n[permissions]\r\ndeny = ['read(clé)']";
    let marked = format!("\u{feff}{text}");
    let saved: [Vec<u8>; 6] = [
        marked.clone().into(),
        text.replace('\n', "").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        [b"# r\xe8gles\n", text.as_bytes()].concat(),
    ];
    let world = World::new();
    for bytes in saved {
        world.write(USER_FILE, bytes);
        assert_eq!(world.load().permissions[0].deny, ["read(clé)"]);
    }
    world.write(USER_FILE, b"permissions.deny = ['read(cl\xe9)']");
    assert_says(world.set(&[]).unwrap_err(), "save the file as UTF-8");
}

#[test]
fn a_project_file_that_is_huge_or_no_file_is_an_error() {
    let world = World::new();
    world.write(PROJECT_FILE, "#".repeat(2 << 20));
    assert_says(world.set(&[]).unwrap_err(), "shorten it");
    fs::remove_file(world.path(PROJECT_FILE)).unwrap();
    fs::create_dir(world.path(PROJECT_FILE)).unwrap();
    assert_says(world.set(&[]).unwrap_err(), "not a regular file");
}

#[test]
fn writable_paths_become_absolute() {
    let world = World::new();
    world.write(USER_FILE, "sandbox.writable = ['~/.cache/x', './out', '/opt/y']");
    let expected = ["/users/ada/.cache/x".into(), world.path("repo/out"), "/opt/y".into()];
    assert_eq!(world.load().sandbox.writable, expected);
    let settings = world.set(&["sandbox.writable=out"]).unwrap();
    assert_eq!(settings.sandbox.writable, [world.path("repo/src/out")]);
}

#[test]
fn the_manuals_examples_load_without_a_warning() {
    let world = World::new().with("LOCAL_KEY", "k").with("TRACKER_TOKEN", "t");
    world.log_in("openai");
    let pages = [
        include_str!("../../../../docs/guides/configuration.md"),
        include_str!("../../../../docs/guides/models.md"),
    ];
    for page in pages {
        let blocks = page.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
        world.write(USER_FILE, blocks.collect::<String>());
        let settings = world.load();
        assert_eq!(settings.warnings, [""; 0]);
        assert_eq!(settings.endpoint("fast").unwrap().name(), settings.model().unwrap());
    }
}

#[test]
fn sockets_are_in_one_place_whatever_the_xdg_variables() {
    let locate = |pairs: &[(&str, &str)]| Home::locate(&pairs.iter().copied().collect());
    let plain = locate(&[("HOME", "/u"), ("XDG_CONFIG_HOME", "relative")]).unwrap();
    let xdg = ["XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_DATA_HOME"].map(|name| (name, "/x"));
    let desktop = locate(&[&xdg[..], &[("HOME", "/u")]].concat()).unwrap();
    assert_eq!(plain.sockets_dir(), desktop.sockets_dir());
    assert_eq!(plain.config_file(), Path::new("/u/.config/musher/config.toml"));
    assert_eq!(desktop.database(), Path::new("/x/musher/musher.db"));
    assert_says(locate(&[]).unwrap_err(), "MUSHER_HOME");
}

#[test]
fn mushers_files_and_keys_are_guarded_but_not_the_worktrees() {
    let world = World::new();
    let guarded = world.set(&["providers.a.api_key_env=A_KEY"]).unwrap().guarded();
    let is_guarded = |path: &Path| guarded.paths.iter().any(|guarded| path.starts_with(guarded));
    let files = ["config.toml", "musher.db", "musher.db-wal", "musher.db-shm", "credentials.json"];
    for name in files.into_iter().chain(["catalogue.txt", "sockets/1", "projects/a"]) {
        assert!(is_guarded(&world.path("home").join(name)), "{name}");
    }
    assert!(!is_guarded(&world.home().worktrees_dir()));
    for name in ["A_KEY", "OPENAI_API_KEY", "MUSHER_TOKEN"] {
        assert!(guarded.variables.contains(&name.into()), "{name}");
    }
}

#[test]
fn a_variable_behind_a_servers_secret_is_guarded_whatever_its_name() {
    let settings = World::new().set(&[
        r#"mcp_servers.a.url="https://a.test/mcp?team=${TEAM}&api_key=${UK}""#,
        r#"mcp_servers.a.headers.Authorization="Bearer ${TRK}""#,
        r#"mcp_servers.b.command="b""#,
        r#"mcp_servers.b.env.API_KEY="${DK}""#,
    ]);
    let guarded = settings.unwrap().guarded().variables;
    let found = ["UK", "TRK", "DK", "TEAM"].map(|name| guarded.contains(&name.into()));
    assert_eq!(found, [true, true, true, false]);
}
