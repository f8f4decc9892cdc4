use musher_protocol::{CommandRun, Mode};

use super::*;

#[tokio::test]
async fn output_is_merged_in_order_and_a_failure_has_its_code() {
    let project = Project::new();
    project.put("here", "one\n");
    let script = "cat here; echo two >&2; echo three >/dev/stdout; exit 7";
    let output = project.agent().output("bash", command(script)).await;
    assert_eq!((output.text.as_str(), output.is_error), ("one\ntwo\nthree\n[Exit code 7]", true));
    assert_eq!(output.command, Some(CommandRun { command: script.into(), exit_code: Some(7) }));
    assert_eq!(project.agent().ok("bash", command("cat")).await, "[No output]");
}

#[tokio::test]
async fn a_command_that_cannot_run_says_what_to_correct() {
    let project = Project::new();
    let agent = project.agent();
    for (arguments, cause) in [
        (command(" "), "empty"),
        (command("echo \0"), "NUL"),
        (command(&"x".repeat(200_000)), "Write it to a file"),
        (with(command("true"), "timeout_s", 0), "above 0"),
    ] {
        assert!(agent.error("bash", arguments).await.contains(cause), "{cause}");
    }
    agent.ok("bash", with(command("true"), "timeout_s", 1e300)).await;
    fs::remove_dir(project.path("")).unwrap();
    assert!(agent.error("bash", command("true")).await.contains("cannot enter"));
}

#[tokio::test]
async fn a_cancelled_command_leaves_nothing_and_returns_its_output_so_far() {
    for mode in [Mode::Auto, Mode::Yolo] {
        let project = Project::with_settings(|settings| settings.limits.stop_grace_s = 0.01);
        let project = gated(project).await;
        let agent = project.agent().in_mode(mode);
        let script =
            format!("{HOLD}; trap '' TERM; echo so far; setsid sleep 999 & cat gate; sleep 999");
        let (output, ()) = tokio::join!(agent.output("bash", command(&script)), async {
            open_gate(&project).await;
            assert!(is_held(&project));
            agent.signals.cancel.cancel();
        });
        assert!(output.text.starts_with("so far\n") && output.is_error, "{output:?}");
        assert!(output.text.contains("[The command was cut off. It may have had effects.]"));
        assert_eq!(output.command.unwrap().exit_code, None);
        assert!(!is_held(&project));
        assert!(
            agent.error("bash", command("touch late")).await.contains("before the command began")
        );
        assert!(!project.path("late").exists());
    }
}

#[tokio::test]
async fn a_call_that_is_dropped_takes_its_command_with_it() {
    let project = gated(Project::new()).await;
    let (agent, script) = (project.agent(), format!("{HOLD}; cat gate; sleep 999"));
    tokio::select! {
        output = agent.output("bash", command(&script)) => panic!("{output:?}"),
        () = open_gate(&project) => {}
    }
    let held = fs::File::open(project.path("held")).unwrap();
    task::blocking(move || held.lock().unwrap()).await;
}

#[tokio::test]
async fn a_timeout_kills_a_command_even_after_it_has_become_a_job() {
    let project = Project::new();
    let agent = project.agent();
    let arguments = with(command("sleep 999 & sleep 999"), "timeout_s", 0.01);
    assert!(agent.error("bash", arguments.clone()).await.contains("Timed out after 0.01 s"));
    let job = job_in(&hurried(&agent).ok("bash", with(arguments, "timeout_s", 2)).await);
    assert!(agent.error("job_output", with(job, "wait_s", 600)).await.contains("Timed out"));
}

#[tokio::test]
async fn links_and_terminal_resets_in_a_commands_output_become_clean_text() {
    // A link as `ls --hyperlink` prints it, then what `tput sgr0` prints for xterm.
    let script = r"printf '\e]8;;file:///a.rs\e\\a.rs\e]8;;\e\\ \e[1mok\e(B\e[m\n'";
    assert_eq!(Project::new().agent().ok("bash", command(script)).await, "a.rs ok");
}

#[tokio::test]
async fn a_huge_line_gives_its_head_its_tail_and_a_way_to_more() {
    let project = Project::new();
    let agent = project.agent();
    let script = "seq 10000; head -c 200000000 /dev/zero | tr '\\0' x; printf '\\0\\377 end'";
    let text = agent.ok("bash", command(script)).await;
    assert!(text.starts_with("1\n2\n") && text.contains("xx\u{fffd} end\n") && text.len() < 25_000);
    assert!(text.contains("offset: 8192)"), "{text}");
    let more = agent.ok("job_output", with(job_in(&text), "offset", 8192)).await;
    assert!(more.contains("\n5000\n") && more.contains("offset: 32768)"));
}

#[needs(landlock)]
#[tokio::test]
async fn commands_and_file_tools_share_one_tmp_in_any_sandbox() {
    is_rerun_with(&[("MUSHER_SANDBOX", "landlock")]).await;
    let project = Project::new();
    let (agent, name) = (project.agent(), format!("/tmp/test-{}", std::process::id()));
    agent.ok("write", json!({"path": format!("{name}.sh"), "content": "echo ran"})).await;
    let script = format!("mkdir {name}; bash {name}.sh >{name}/log; echo {name} >named");
    agent.ok("bash", command(&script)).await;
    assert!(agent.ok("read", json!({"path": format!("{name}/log")})).await.contains("ran"));
    assert_eq!(project.text("named").trim_end(), name);
    assert!(!Path::new(&name).exists());
}

#[tokio::test]
async fn a_cd_before_a_patch_acts_as_it_does_in_a_shell() {
    let project = Project::new();
    let patch =
        "cd sub && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a\n+a\n*** End Patch\nEOF";
    assert!(project.agent().error("bash", command(patch)).await.contains("No such directory"));
    assert!(!project.path("sub").exists());
    project.put("sub/b", "");
    assert_eq!(project.agent().output("bash", command(patch)).await.directory, Some("sub".into()));
    assert_eq!(project.text("sub/a"), "a\n");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_pipe_does_not_hide_that_the_sandbox_was_in_the_way() {
    let project = Project::new();
    let script = r#"python3 -c 'open("/usr/made", "w")' 2>&1 | tail -1"#;
    assert!(
        project.agent().ok("bash", command(script)).await.contains("install into one of those")
    );
}

#[tokio::test]
async fn a_job_that_was_ended_on_purpose_does_not_read_as_a_failure() {
    let project = Project::new();
    let agent = project.agent();
    let started = agent.ok("bash", json!({"command": "read", "tty": true})).await;
    let ended = agent.ok("job_kill", job_in(&started)).await;
    assert!(ended.ends_with("[The job has been ended.]"), "{ended}");
}
