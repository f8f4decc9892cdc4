//! Scripts that direct agents: as a session's root, as a model's call and as a slash command.

use musher_testkit::{Gate, Signal};

use super::*;

/// Each child answers with its goal, but one whose goal is `fail`.
fn echo(request: &Request) -> Response {
    match who(request) {
        "fail" => Response::status(400, r#"{"error": {"message": "no"}}"#),
        goal => Response::text(format!("did {goal}")),
    }
}

impl Scene {
    /// Starts `script` as a session's root.
    pub(super) fn start_script(&self, script: &str, arguments: &[&str]) -> Running {
        self.project.write(self.script_file(), script);
        let file = self.script_file().display().to_string();
        support::start(&self.project, &[&["workflow", "run", "--json", &file], arguments].concat())
    }

    pub(super) fn resume(&self) -> Running {
        self.start(&["--resume", &self.session()])
    }

    pub(super) fn script_file(&self) -> std::path::PathBuf {
        self.project.root().join("flow.js")
    }
}

/// What a root workflow returned.
#[track_caller]
pub(super) fn returned(report: &Value) -> Value {
    text(&report["output"]).parse().unwrap_or_else(|_| panic!("no JSON was returned: {report}"))
}

#[test]
fn a_script_needs_no_model_and_gets_a_commands_whole_output() {
    let project = Project::unconfigured();
    let script = "const { output } = await sh(`seq 300000; printf 'a\\\\0b'`)
        return [args.n, output.split('\\n').length, output.slice(-3), await sh('exit 3'), (await task('x')).error]";
    project.write("flow.js", script);
    let arguments = ["--mode", "yolo", "workflow", "run", "flow.js", "--args", r#"{"n": 7}"#];
    let value = support::finish(&project, &arguments).expect_code(0).json();
    assert_eq!(value.as_array().unwrap()[..3], [json!(7), json!(300_001), json!("a\0b")]);
    assert_eq!(value[3], json!({ "exit_code": 3, "output": "" }));
    assert_mentions(text(&value[4]), &["no model is configured"]);
}

#[test]
fn a_failed_agent_is_listed_and_the_person_sees_phases_and_the_fan_out() {
    let scene = Scene::new(echo);
    let script = "phase('Ask'); log('hello', [1])
        return parallel([...Array(24).keys(), 'fail'].map((it) => () => agent(`${it}`)))";
    let run = scene.start_script(script, &[]).finish().expect_code(0);
    let report = run.json();
    assert_eq!((&returned(&report)[3], &returned(&report)[24]), (&json!("did 3"), &Value::Null));
    assert_eq!(each(&report["failures"], "subject"), json!(["fail"]));
    assert_eq!(report["failures"][0]["subagent_id"], report["agents"][24]["subagent_id"]);
    let shown = ["phase: Ask", "hello [1]", "about to start 25 agents", "25/25 agents, 1 failed"];
    assert_mentions(&run.stderr, &shown);
    assert!(scene.server.requests().iter().all(|request| !request.offers("run_workflow")));
}

#[test]
fn after_a_crash_no_finished_step_runs_again_and_agents_in_flight_go_on() {
    let gate = Gate::new();
    let held = gate.clone();
    let scene = Scene::new(move |request| match step(request) {
        ("slow", 0) => bash("echo slow >> log"),
        ("slow", _) => Response::text("did slow").hold_headers(&held),
        _ => echo(request),
    })
    .with("mode = 'yolo'");
    let witness = Witness::new(&scene.project);
    let script = format!(
        "await sh('echo first >> log'); log('once'); const slow = task('slow'); await task('quick')
        const {{ exit_code }} = await sh('{}; echo cut >> other; sleep 999')
        return [exit_code, (await slow).summary]",
        Witness::ENTER
    );
    let run = scene.start_script(&script, &[]);
    witness.wait_until_entered();
    gate.wait_until_reached(1);
    run.signal(Signal::KILL);
    run.finish();
    witness.wait_until_all_gone();

    gate.open();
    let resumed = scene.resume().finish().expect_code(0);
    assert_eq!(returned(&resumed.json()), json!([null, "did slow"]));
    assert_eq!(each(&resumed.json()["failures"], "step"), json!(["sh"]));
    assert_eq!(
        (scene.project.read("log"), scene.request_count("quick")),
        ("first\nslow\n".into(), 1)
    );
    assert!(!resumed.stderr.contains("] once"), "{}", resumed.stderr);
}

#[test]
fn an_exception_names_its_line_and_the_mended_script_reuses_what_was_finished() {
    let gate = Gate::new();
    let held = gate.clone();
    let scene = Scene::new(move |request| match who(request) {
        "slow" if !request.heard("You were stopped") => echo(request).hold_headers(&held),
        _ => echo(request),
    });
    let script = "const slow = task('slow'); const a = await task('a')\nawait task(a.sumary.trim())
        return (await slow).summary";
    let failed = scene.start_script(script, &[]).finish().expect_code(1).json();
    assert_mentions(text(&failed["error"]), &["line 2: TypeError"]);

    scene.project.write(scene.script_file(), "let = =");
    assert_mentions(&scene.resume().finish().expect_code(2).stderr, &["flow.js: line 1: Syntax"]);
    scene.project.write(scene.script_file(), script.replace("sumary", "summary"));
    let report = scene.resume().finish().expect_code(0).json();
    assert_eq!((returned(&report), &report["failures"]), (json!("did slow"), &json!([])));
    assert_eq!(each(&report["agents"], "status"), json!(vec!["completed"; 3]));
    assert_eq!([scene.request_count("a"), scene.request_count("did a")], [1, 1]);
}

#[test]
fn a_resume_retries_an_agent_that_lost_its_model_and_the_command_that_made_the_script_throw() {
    let scene = Scene::new(|request| match request.index {
        0 => Response::status(400, r#"{"error": {"message": "no"}}"#),
        _ => echo(request),
    })
    .with("mode = 'yolo'");
    let script =
        "const said = await agent('a'); await sh('echo ran >> log; false'); await sh('true')
        if ((await sh('test -e mended')).exit_code) throw new Error('not yet')
        return said";
    scene.start_script(script, &[]).finish().expect_code(1);
    scene.project.write("mended", "");
    assert_eq!(returned(&scene.resume().finish().expect_code(0).json()), "did a");
    assert_eq!(scene.project.read("log"), "ran\n");
    let prompted = scene.musher(&["run", "--continue", "merge it"]).expect_code(1);
    assert_mentions(&prompted.stderr, &["takes no prompt"]);
}

#[test]
fn agents_that_start_a_few_at_a_time_are_announced_too() {
    let scene = Scene::new(echo);
    let run = scene.start_script("for (let at = 0; at < 21; at++) await task('a')", &[]);
    assert_mentions(&run.finish().expect_code(0).stderr, &["has started 19 agents", "1 more"]);
}

#[test]
fn a_spent_budget_ends_the_workflow_and_a_resume_goes_on_from_there() {
    let scene = Scene::new(|request| echo(request).usage(90, 10))
        .with("limits.max_concurrent_children = 1");
    let script = "return (await Promise.all([...'abcde'].map((it) => agent(it)))).join()";
    let spent = scene.start_script(script, &["--max-total-tokens", "200"]).finish().expect_code(3);
    assert_eq!(each(&spent.json()["agents"], "status"), json!(["completed", "completed"]));
    let report = scene.resume().finish().expect_code(0).json();
    assert_eq!(returned(&report), "did a,did b,did c,did d,did e");
    assert_eq!(scene.server.requests().len(), 5);
}

#[test]
fn a_workflow_may_start_more_agents_than_a_model_unless_the_user_has_set_the_limit() {
    let script =
        "return (await parallel(Array(210).fill(() => agent('x')))).filter(Boolean).length";
    for (setting, completed) in [("", 210), ("limits.max_agents = 3", 3)] {
        let scene = Scene::new(echo).with(setting);
        let report = scene.start_script(script, &[]).finish().expect_code(0).json();
        assert_eq!(returned(&report), completed);
    }
}

#[test]
fn a_steer_for_the_workflow_reaches_its_present_and_later_agents() {
    let gate = Gate::new();
    let held = gate.clone();
    let scene = Scene::new(move |request| echo(request).hold_headers(&held));
    let run = scene.start_script("await task('a'); await task('b')", &[]);
    gate.wait_until_reached(1);
    scene.musher(&["steer", &scene.session(), "use tabs"]).expect_code(0);
    gate.open();
    run.finish().expect_code(0);
    assert_eq!(scene.last_request("a").user_texts(), ["a", "use tabs"]);
    assert_eq!(scene.last_request("b").user_texts(), ["b", "use tabs"]);
}

#[test]
fn a_scripts_commands_have_the_callers_rights() {
    let scene = Scene::new(echo).with("mode = 'yolo'\npermissions.deny = ['bash(touch *)']");
    let report = scene.start_script("return sh('touch made')", &[]).finish().expect_code(0).json();
    assert_eq!(returned(&report)["exit_code"], Value::Null);
    assert_eq!(each(&report["denied"], "tool"), json!(["bash"]));
    assert!(!scene.project.exists("made"));
}

#[test]
fn a_model_gets_an_index_of_a_large_value_and_reads_a_part() {
    let script = "await task('fail'); await task('fork', { fork: true })
        return Array.from({ length: 900 }, (_, at) => 'x'.repeat(1000) + at)";
    let scene = Scene::new(move |request| match step(request) {
        ("root", _) if request.heard("You are its sub-agent") => Response::text("forked"),
        ("root", 0) => Response::call("run_workflow", json!({ "script": script })),
        ("root", 1) => {
            let id = request.last_result().json()["subagent_id"].clone();
            let path = format!("musher://result/{}/output", text(&id));
            Response::call("read", json!({ "path": format!("{path}/899") }))
                .and_call("read", json!({ "path": path, "offset": 900 }))
        }
        _ => echo(request),
    });
    let agents = scene.run(0)["agents"].clone();
    assert_eq!(agents[2]["summary"], "forked");
    let request = scene.last_request("root");
    let [report, entry, page] = request.results()[..] else { panic!("{request:?}") };
    assert!(report.text.len() < 4000, "{}", report.text);
    let report = report.json();
    assert_eq!((&report["status"], &report["agents"]), (&json!("completed"), &json!(2)));
    assert_eq!(each(&report["failures"], "subject"), json!(["fail"]));
    assert_mentions(text(&report["output"]["too_large"]), &["900 entries"]);
    assert_eq!(entry.text, format!("{}899", "x".repeat(1000)));
    assert!(page.text.starts_with("899: \"xxx"), "{}", page.text);
}

#[test]
fn a_models_second_try_at_a_script_reuses_the_first_ones_steps() {
    let scene = Scene::new(|request| {
        let run = |script: &str| Response::call("run_workflow", json!({ "script": script }));
        match step(request) {
            ("root", 0) => run("await task('a'\nreturn 1"),
            ("root", 1 | 4) => run("const said = await agent('a')\nreturn sad"),
            ("root", 2 | 3 | 6) => run("const said = await agent('a')\nreturn said"),
            ("root", 5) => Response::call("write", json!({ "path": "new", "content": "" })),
            _ => echo(request),
        }
    })
    .with("limits.max_depth = 1");
    scene.run(0);
    let request = scene.last_request("root");
    let reports = Value::from_iter(request.results()[..4].iter().map(|result| result.json()));
    assert_eq!(each(&reports, "output"), json!([null, null, "did a", "did a"]));
    assert_mentions(text(&reports[0]["error"]), &["line 2: SyntaxError"]);
    assert_mentions(text(&reports[1]["error"]), &["line 2: ReferenceError"]);
    assert_eq!(scene.request_count("a"), 4, "not after a success, nor after a change");
    assert_mentions(text(&reports[2]["reused"]), &["1 steps"]);
}

#[test]
fn a_saved_workflow_is_a_slash_command_however_its_file_was_saved() {
    let scene = Scene::new(echo);
    let script = "export const meta = { name: 'greet', description: 'Greets' }\r\nreturn agent(`hi ${args}`)\r\n";
    let utf16 =
        format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    scene
        .project
        .write(".claude/workflows/hello.js", utf16)
        .write(".musher/workflows/bad.js", "\nlet = =");
    let listed = scene.musher(&["workflow", "list", "--json"]).expect_code(0).json();
    assert_eq!(
        each(&listed["workflows"], "name"),
        json!(["best-of", "greet", "review", "sweep", "until"])
    );
    let checked = scene.musher(&["workflow", "check"]).expect_code(1);
    assert_mentions(
        &checked.stdout,
        &["bad.js: line 2: SyntaxError", "2 workflows checked; 1 error"],
    );

    scene.start(&["/greet Ann"]).finish().expect_code(0);
    assert_eq!(scene.request_count("/greet Ann"), 1);
    assert!(scene.last_request("/greet Ann").heard(r#""output":"did hi Ann""#));
}

#[test]
fn until_mends_the_code_round_by_round() {
    let scene = Scene::new(|request| match request.turn() {
        0 => bash("echo x >> count"),
        _ => Response::text("added one"),
    })
    .with("mode = 'yolo'");
    let args = json!({ "command": "test $(wc -l < count) = 2" }).to_string();
    let run = scene.musher(&["workflow", "run", "until", "--args", &args]).expect_code(0);
    assert_eq!(run.json()["rounds"], 2);
}

#[test]
fn review_shows_only_the_findings_that_hold_up() {
    let scene = Scene::new(|request| {
        let finding = |problem| json!({ "file": "new", "problem": problem, "trigger": "always" });
        Response::text(
            match request.task() {
                task if task.starts_with("Review") => {
                    json!({ "findings": [finding("true"), finding("false")] })
                }
                task => json!({ "real": task.contains(r#""problem":"true""#), "why": "I looked" }),
            }
            .to_string(),
        )
    })
    .with("mode = 'yolo'");
    scene.project.write("old", "1").git_init().write("old", "2").write("new", "1");
    let review = scene.musher(&["workflow", "run", "review"]).expect_code(0).json();
    assert_eq!(
        (each(&review["findings"], "problem"), &review["disproved"]),
        (json!(["true"]), &json!(1))
    );
    assert_mentions(scene.server.requests()[0].task(), &["these files: old, new"]);

    for command in
        [&["branch", "-M", "main"][..], &["switch", "-c", "topic"], &["commit", "-am", "x"]]
    {
        scene.project.git(command);
    }
    for branch in [r#""main""#, r#""topic""#] {
        let review = scene.musher(&["workflow", "run", "review", "--args", branch]).expect_code(0);
        assert_eq!(review.json()["files"], 1);
    }
}
