//! The manual's examples work, its links lead somewhere, and what is generated for others is true.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use musher_testkit::{Api, Project, Response, Running, Server, Value};

use crate::support::{BINARY, assert_mentions, finish};

const SCHEMA: &str = include_str!("../../../../docs/config.schema.json");

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let folders = [".", "docs", "docs/guides", "docs/reference"].into_iter();
    let entries = folders.flat_map(|name| fs::read_dir(repository().join(name)).expect(name));
    let paths = entries.flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).expect("a page"))).collect()
}

/// The content of every fenced block in `language`.
fn examples(language: &str) -> Vec<String> {
    let opening = format!("{language}\n");
    let blocks = pages().into_iter().flat_map(|(_, text)| {
        let fenced = text.split("\n```").skip(1).step_by(2);
        Vec::from_iter(fenced.filter_map(|block| Some(block.strip_prefix(&opening)?.to_owned())))
    });
    let blocks: Vec<_> = blocks.collect();
    assert!(!blocks.is_empty(), "the manual has no {language} example");
    blocks
}

fn is_valid(config: &str) -> bool {
    let schema = serde_json::from_str(SCHEMA).expect("JSON");
    jsonschema::is_valid(&schema, &toml::from_str::<Value>(config).expect("TOML"))
}

fn shell(project: &Project, line: &str) -> Running {
    let [ours, stand_ins] = [Path::new(BINARY).with_file_name(""), project.root().join("bin")];
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([ours, stand_ins].into_iter().chain(env::split_paths(&path)));
    Running::spawn(project.command("bash").env("PATH", path.expect("a PATH")).args(["-c", line]))
}

#[test]
fn the_generated_reference_is_current() {
    let project = Project::unconfigured();
    finish(&project, &["reference", "docs"]).expect_code(0);
    for name in
        ["config.schema.json", "reference/cli.md", "reference/config.md", "reference/tools.md"]
    {
        let path = format!("docs/{name}");
        let committed = fs::read_to_string(repository().join(&path)).expect(name);
        assert!(
            project.read(&path) == committed,
            "{path} is stale: run `cargo run -- reference docs`"
        );
    }
    assert_eq!(finish(&project, &["schema"]).expect_code(0).stdout, SCHEMA);
}

#[test]
fn every_configuration_in_the_manual_loads_and_fits_the_schema() {
    for example in examples("toml") {
        assert!(is_valid(&example), "{example}");
        let project = Project::unconfigured();
        project.configure("providers.local.base_url = 'http://127.0.0.1:1/v1'");
        project.configure("providers.company.base_url = 'http://127.0.0.1:1/v1'");
        let mut list = project.configure(&example).command(BINARY);
        list.envs(["TRACKER_TOKEN", "OPENROUTER_API_KEY", "OPENAI_API_KEY"].map(|it| (it, "key")));
        let listed = Running::spawn(list.env("LOCAL_KEY", "key").args(["agents", "list"]));
        assert_eq!(listed.finish().expect_code(0).stderr, "", "{example}");
    }
}

#[test]
fn the_schema_refuses_what_musher_refuses() {
    let mistakes = [
        "modle = 'a/b'",
        "mode = 'reckless'",
        "limits.max_turns = 0",
        "limits.max_cost_usd = '5'",
        "providers.a.base_url = 'example.com'",
        "providers.a.api_key_env = 'sk-123'",
        "permissions.deny = 'bash'",
        "[[hooks]]\non = 'before_tool'",
    ];
    for mistake in mistakes {
        assert!(!is_valid(mistake), "{mistake}");
        finish(Project::unconfigured().configure(mistake), &["agents", "list"]).expect_code(2);
    }
}

#[test]
fn every_definition_in_the_manual_passes_the_check() {
    let project = Project::unconfigured();
    project.configure("aliases.fast = 'a/b'\nproviders.a.base_url = 'http://127.0.0.1:1/v1'");
    let definitions = examples("markdown").into_iter().filter(|it| it.starts_with("---\nname:"));
    let mut count = 0;
    for definition in definitions {
        count += 1;
        project.write(project.musher_home().join(format!("agents/{count}.md")), definition);
    }
    let listed = finish(&project, &["agents", "list", "--json"]).expect_code(0).json();
    assert_eq!(listed["problems"], Value::Array(Vec::new()));
    assert_eq!(listed["agents"].as_array().unwrap().len(), 5 + count);
}

#[test]
fn every_command_in_the_manual_runs() {
    let server = Server::start(|_| Response::text("Done."));
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure("providers.mock.models.scripted = { input_price = 1, output_price = 1 }");
    project.write("notes.txt", "milk").git_init().write("notes.txt", "eggs");
    project.write("a.py", "").write("hints.js", &examples("js")[0]).git(&["add", "a.py"]);
    for tool in ["cargo", "mypy"] {
        project.write(project.root().join("bin").join(tool), "#!/bin/sh\n");
    }
    shell(&project, "chmod +x ../bin/* && musher run begin").finish().expect_code(0);

    for line in examples("sh").iter().flat_map(|example| example.lines()) {
        if !["musher", "git diff | musher", "mkdir"].iter().any(|it| line.starts_with(it)) {
            continue;
        }
        if line.starts_with("musher web") {
            // It serves until it is ended, and the port in the manual may be taken.
            let server = shell(&project, &format!("exec {}", line.replace(":8700", ":0")));
            assert_mentions(&server.stdout_line(), &["http://127.0.0.1:", "#token="]);
            continue;
        }
        let session = crate::support::latest_session(&project);
        let finished = shell(&project, &line.replace(" ID", &format!(" {session}"))).finish();
        let words: Vec<_> = line.split_whitespace().take_while(|&word| word != "#").collect();
        match words[1..] {
            [] | ["-c" | "--resume" | "attach", ..] => {
                assert_mentions(&finished.stderr, &["terminal"]);
            }
            ["steer" | "stop", ..] => _ = finished.expect_code(1),
            _ => assert!(finished.status.success(), "{line}: {finished}"),
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            if !target.exists() || !wanted.is_empty() && !headings.any(|it| it == wanted) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[test]
fn bash_completes_a_command_and_its_flag() {
    let complete = |words: &str| {
        let script = format!(
            "source <(musher completions bash); COMP_WORDS=({words})
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _musher musher ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD-1]}}
             echo ${{COMPREPLY[@]}}"
        );
        shell(&Project::unconfigured(), &script).finish().expect_code(0).stdout
    };
    assert_eq!(complete("musher ses"), "sessions\n");
    assert_eq!(complete("musher run --max-c"), "--max-cost\n");
    assert_eq!(complete("musher run --mode re"), "read-only\n");
}

#[test]
fn each_command_has_a_man_page() {
    let project = Project::unconfigured();
    finish(&project, &["man", "--into", "man/man1"]).expect_code(0);
    assert_eq!(finish(&project, &["man"]).stdout, project.read("man/man1/musher.1"));
    assert_mentions(&project.read("man/man1/musher-run.1"), &[r"\-\-max\-cost"]);
    assert!(project.exists("man/man1/musher-sessions-list.1"));
}
