use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::testing::{Project, utf16};

fn repository() -> Project {
    let project = Project::new();
    project.put(".gitignore", "target/\n*.log\n");
    let names =
        ".git/config .ci/run b.rs a.rs src/z.rs src/deep/y.rs src/x.md src/run.log target/t.rs";
    for name in names.split(' ') {
        project.put(name, "first\nneedle\n");
    }
    project
}

#[tokio::test]
async fn glob_lists_in_order_what_git_would_track() {
    let project = repository();
    let absolute = project.path("src/*.md").display().to_string();
    let cases = [
        ("*", "", ".ci/run .gitignore a.rs b.rs src/deep/y.rs src/x.md src/z.rs"),
        ("*.rs", "", "a.rs b.rs src/deep/y.rs src/z.rs"),
        ("./*.rs", "", "a.rs b.rs"),
        ("src/*.{rs,md,log}", "", "src/x.md src/z.rs"),
        ("**/deep/*", "", "src/deep/y.rs"),
        ("*.rs", "src", "src/deep/y.rs src/z.rs"),
        ("*.rs", "target", "target/t.rs"),
        (&absolute, "", "src/x.md"),
        ("*.py", "", "No matches."),
    ];
    for (pattern, path, expected) in cases {
        let found = project.agent().ok("glob", json!({"pattern": pattern, "path": path})).await;
        assert_eq!(found.replace('\n', " "), expected, "{pattern} in {path}");
    }
}

#[tokio::test]
async fn grep_covers_the_same_files_and_can_be_narrowed() {
    let project = repository();
    project.put("binary", b"needle\n\0\x01\x02");
    let cases = [
        ("", "", ".ci/run a.rs b.rs src/deep/y.rs src/x.md src/z.rs"),
        ("src", "*.rs", "src/deep/y.rs src/z.rs"),
        ("src", "src/*.rs", "src/z.rs"),
        ("", "!*.rs", ".ci/run src/x.md"),
        ("src/run.log", "", "src/run.log"),
    ];
    for (path, include, expected) in cases {
        let arguments = json!({"pattern": "(?i)NEE+dle", "path": path, "include": include});
        let expected: Vec<_> = expected.split(' ').map(|name| format!("{name}:2:needle")).collect();
        assert_eq!(project.agent().ok("grep", arguments).await, expected.join("\n"));
    }
}

#[tokio::test]
async fn an_ignore_file_counts_outside_a_repository_but_not_from_above_one() {
    let project = Project::new();
    project.put(".gitignore", "*.txt\n");
    project.put("inner/a.txt", "");
    let arguments = json!({"pattern": "*.txt", "path": "inner"});
    assert_eq!(project.agent().ok("glob", arguments.clone()).await, "No matches.");
    project.put("inner/.git/HEAD", "");
    assert_eq!(project.agent().ok("glob", arguments).await, "inner/a.txt");
}

#[tokio::test]
async fn grep_matches_text_however_it_was_saved() {
    let project = Project::new();
    let files = [
        "x\r\ncafé\r\ny".into(),
        "x\rcafé\ry".into(),
        "\u{feff}x\ncafé".into(),
        utf16("x\r\ncafé\r\n", u16::to_le_bytes),
        utf16("x\ncafé\n", u16::to_be_bytes),
    ];
    for bytes in files {
        project.put("a", &bytes);
        let found = project.agent().ok("grep", json!({"pattern": "^(x|café)$"})).await;
        assert_eq!(found, "a:1:x\na:2:café", "{bytes:?}");
    }
}

#[tokio::test]
async fn results_are_bounded_and_say_so() {
    let project = Project::new();
    project.put("many", "hit\n".repeat(201));
    project.put("wide", format!("{0}needle{0}", "é".repeat(100_000)));
    let agent = project.agent();
    let found = agent.ok("grep", json!({"pattern": "hit"})).await;
    assert!(found.ends_with("many:200:hit\n[Only the first 200 are shown. Narrow the search.]"));
    let found = agent.ok("grep", json!({"pattern": "needle"})).await;
    assert!(found.len() < 500 && found.contains("éneedleé") && found.ends_with('…'), "{found}");

    project.put("endless", "x".repeat(17 << 20));
    let found = agent.ok("grep", json!({"pattern": "y", "include": "endless"})).await;
    assert!(found.contains("Could not search 1 "), "{found}");
}

#[tokio::test]
async fn a_search_shows_nothing_that_read_would_refuse_or_ask_for() {
    let project = Project::with_rules(&["read(asked/)"], &["read(.env)"]);
    for name in [".env", "sub/.env", "asked/a", "open", "../guarded/key"] {
        project.put(name, "needle");
    }
    fs::write(project.outside("far"), "needle").unwrap();
    symlink(project.outside(""), project.path("door")).unwrap();
    symlink(".env", project.path("alias")).unwrap();
    let agent = project.agent();
    assert_eq!(agent.ok("grep", json!({"pattern": "needle"})).await, "open:1:needle");
    assert_eq!(agent.ok("glob", json!({"pattern": "{.env,a,far,open}"})).await, "open");
    agent.error("grep", json!({"pattern": "needle", "path": "alias"})).await;
    agent.error("glob", json!({"pattern": "../guarded/*"})).await;
    agent.clone().approve("glob", json!({"pattern": "asked/*"})).await;

    let unasked = agent.in_mode(musher_protocol::Mode::Yolo);
    let found = unasked.ok("grep", json!({"pattern": "needle", "path": ".."})).await;
    assert!(found.contains("far") && !found.contains("key") && !found.contains(".env"), "{found}");
}

#[tokio::test]
async fn a_bad_pattern_or_place_says_what_to_correct() {
    let project = repository();
    let cases = [
        ("grep", json!({"pattern": "call("}), "before a literal ("),
        ("grep", json!({"pattern": "a", "include": "{a"}), "not a valid glob"),
        ("grep", json!({"pattern": "a", "path": "srcs"}), "Did you mean `src`?"),
        ("glob", json!({"pattern": "[a"}), "not a valid glob"),
        ("glob", json!({"pattern": "srcs/*"}), "Did you mean `src`?"),
    ];
    for (tool, arguments, expected) in cases {
        let error = project.agent().error(tool, arguments).await;
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_stop_cuts_off_work_that_would_go_on_for_hours() {
    let project = Project::new();
    let path = project.put("huge", "text\n".repeat(20_000));
    fs::File::options().write(true).open(path).unwrap().set_len(1 << 40).unwrap();
    let agent = project.agent();
    let work = agent.error("read", json!({"path": "huge", "offset": 30_000}));
    let (error, ()) = tokio::join!(biased; work, async { agent.signals.cancel.cancel() });
    assert!(error.contains("cut off"), "{error}");
    assert!(agent.error("grep", json!({"pattern": "x"})).await.contains("cut off"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_ignore_file_that_never_ends_is_named_and_not_read() {
    let project = Project::new();
    for name in ["piped/deep/a.rs", "plain/.ignore/b.rs"] {
        project.put(name, "needle");
    }
    symlink("/dev/null", project.path("plain/.gitignore")).unwrap();
    crate::testing::make_fifo(project.path("piped/.ignore"));
    let agent = project.agent();
    for (path, start) in
        [("", "plain/.ignore/b.rs"), ("piped", "No matches"), ("piped/deep", "No matches")]
    {
        for (tool, pattern) in [("glob", "*.rs"), ("grep", "needle")] {
            let text = agent.ok(tool, json!({"pattern": pattern, "path": path})).await;
            assert!(text.starts_with(start) && text.contains("piped/.ignore is not a"), "{text}");
        }
    }
}
