//! Histories that outgrow the context window.

use musher_testkit::{Finish, Gate, Message};

use super::*;

fn is_for_summary(request: &Request) -> bool {
    request.tools.is_empty() || request.heard("Write only the notes.")
}

fn overflow() -> Response {
    let error = json!({ "type": "invalid_request_error", "message": "prompt is too long" });
    Response::status(400, json!({ "error": error }))
}

/// Counts tokens as a server would, roughly.
pub(super) fn counted(request: &Request, response: Response) -> Response {
    response.usage(request.body.len() as u64 / 4, 10)
}

#[test]
fn a_long_run_on_a_small_window_stays_within_it_and_only_a_compaction_changes_the_prefix() {
    const TURNS: usize = 100;
    for api in Api::ALL {
        let mut turns = 0;
        let scene = Scene::speaking(api, move |request| {
            let response = if is_for_summary(request) {
                Response::text("I have been reading notes.")
            } else if turns == TURNS {
                Response::text("done")
            } else {
                turns += 1;
                // Too little at a time to be worth clearing.
                Response::default()
                    .and_reasoning("Next page.")
                    .and_call("read", json!({ "path": "notes.txt", "offset": turns, "limit": 8 }))
            };
            counted(request, response)
        })
        .with("providers.mock.models.scripted.context_window = 12000\nlimits.max_turns = 1000");
        scene.project.write("notes.txt", "a line of notes that goes on for a while\n".repeat(300));
        let report = scene.run(0);

        let requests = scene.server.requests();
        assert_eq!(report["usage"]["requests"], requests.len());
        assert!(requests.iter().all(|request| request.body.len() / 4 < 12_000));
        assert!((2..20).contains(&(requests.len() - TURNS - 1)), "{} requests", requests.len());
        for pair in requests.windows(2).filter(|pair| !is_for_summary(&pair[0])) {
            assert_eq!((&pair[1].system, &pair[1].tools), (&pair[0].system, &pair[0].tools));
            assert!(pair[1].messages.starts_with(&pair[0].messages));
        }
        let shown = scene.musher(&["sessions", "show", &scene.session(), "--json"]).stdout;
        assert_eq!(shown.matches("\"name\":\"read\"").count(), TURNS);
    }
}

#[test]
fn a_summary_that_is_cut_off_or_is_a_call_never_replaces_the_history() {
    let cut_off = || Response::text("Half a not").finish(Finish::Length);
    let call = || Response::text("Half a not").and_call("glob", json!({ "pattern": "*" }));
    for (first, is_mended) in [(cut_off(), true), (call(), true), (cut_off(), false)] {
        let scene = Scene::new(move |request| match request.index {
            0 => Response::call("glob", json!({ "pattern": "*" })).usage(13_000, 10),
            1 => first.clone(),
            _ if !is_for_summary(request) => Response::text("done"),
            _ if is_mended && request.system.contains("at most") => Response::text("Whole notes."),
            _ => cut_off(),
        })
        .with("providers.mock.models.scripted.context_window = 16000");
        let report = scene.run(i32::from(!is_mended));
        if is_mended {
            assert_mentions(scene.server.requests()[4].task(), &["Whole notes."]);
        } else {
            assert_mentions(text(&report["error"]), &["cut off", "max_output_tokens"]);
        }
        let (usage, requests) = (&report["usage"], scene.server.requests().len());
        assert_eq!([&usage["requests"], &usage["output_tokens"]], [requests, 10 * requests]);
        assert!(scene.server.requests().iter().all(|it| !it.body.contains("Half a not")));
    }
}

fn read_notes(offset: usize) -> (&'static str, Value) {
    ("read", json!({ "path": "notes.txt", "offset": offset }))
}

/// A run on a small window, in which `reply` gives each reply before the first compaction.
fn first_request_after_a_compaction(reply: fn(&Request) -> Response) -> std::sync::Arc<Request> {
    let scene = Scene::new(move |request| {
        let is_over = is_for_summary(request) || request.heard("was compacted");
        counted(request, if is_over { Response::text("done") } else { reply(request) })
    })
    .with("providers.mock.models.scripted.context_window = 16000");
    scene.project.write("notes.txt", "a line of notes that goes on for a while\n".repeat(1500));
    scene.run(0);
    scene.server.requests().pop().expect("there was a request")
}

#[test]
fn a_read_fits_the_window_and_outlasts_a_compaction_until_the_model_has_seen_it() {
    let after = first_request_after_a_compaction(|request| {
        // Clearing old results makes no room where the replies fill it.
        let (tool, arguments) = read_notes(request.index);
        Response::text("I wonder. ".repeat(700)).and_call(tool, arguments)
    });
    assert!(after.heard("was compacted") && !after.heard("too large to keep"));
    assert_mentions(&after.last_result().text, &["[More follows: read with offset="]);
}

#[test]
fn results_that_are_too_large_together_are_each_given_or_named() {
    let after = first_request_after_a_compaction(|_| {
        let reads = (1..5).map(read_notes);
        Response::calls(reads.chain([("glob", json!({ "pattern": "*.txt" }))]))
    });
    assert_eq!(after.task().matches("read: musher://output/").count(), 4);
    assert_mentions(after.task(), &[r#"glob: "notes.txt"#]);
}

#[test]
fn an_overflow_anywhere_in_a_batch_loses_nothing_that_the_agent_is_responsible_for() {
    for (api, large) in Api::ALL.into_iter().flat_map(|api| (0..3).map(move |large| (api, large))) {
        let gate = Gate::new();
        let held = gate.clone();
        let scene = Scene::speaking(api, move |request| match step(request) {
            _ if request.body.len() > 30_000 => overflow(),
            _ if is_for_summary(request) => Response::text("A summary that forgets everything."),
            ("root", 0) => Response::calls([
                ("todo", json!({ "items": [{ "content": "mend the parser" }] })),
                ("delegate_task", json!({ "goal": "child", "background": true })),
                ("write", json!({ "path": "made.txt", "content": "" })),
            ]),
            ("root", 1) => Response::calls((0..3).map(|place| {
                ("read", json!({ "path": if place == large { "large.txt" } else { "made.txt" } }))
            })),
            ("child", _) => Response::text("the child's finding").hold_headers(&held),
            _ => Response::text("done"),
        });
        scene.project.write("large.txt", "a line of notes that goes on for a while\n".repeat(900));
        let run = scene.start(&["root\nNever touch the lexer."]);
        let after = scene.server.wait_for(|request| request.heard("was compacted"));
        gate.open();
        let report = run.finish().expect_code(0).json();

        let child = text(&report["agents"][0]["subagent_id"]);
        assert_mentions(
            after.task(),
            &["Never touch the lexer.", "mend the parser", child, "made.txt"],
        );
        assert!(scene.server.requests().last().unwrap().heard("the child's finding"));
    }
}

#[test]
fn the_users_words_outlast_every_compaction_and_a_new_process() {
    let mut is_fresh = false;
    let scene = Scene::new(move |request| {
        let was_fresh = std::mem::replace(&mut is_fresh, is_for_summary(request));
        match request.messages.last() {
            _ if is_for_summary(request) => Response::text("Nothing to note."),
            Some(Message::User(text)) if text == "again" && !was_fresh => overflow(),
            _ => Response::text("done"),
        }
    });
    scene.start(&["Use tabs."]).finish().expect_code(0);
    for _ in 0..3 {
        scene.start(&["-c", "again"]).finish().expect_code(0);
    }
    let last = scene.server.requests().pop().unwrap();
    assert_mentions(last.task(), &["was compacted", "Use tabs."]);
}

#[test]
fn a_skill_that_was_loaded_in_the_middle_of_the_work_outlasts_every_compaction_whole() {
    let steps = String::from_iter((0..300).map(|number| format!("Step {number} matters.\n")));
    let scene = Scene::new(|request| match request.index {
        _ if is_for_summary(request) => Response::text("A summary that forgets everything."),
        0 | 1 => Response::call("skill", json!({ "name": "release" })),
        2 | 6 => Response::call("glob", json!({ "pattern": "*" })),
        3 | 7 => overflow(),
        _ => Response::text("done"),
    });
    let skill = format!("---\ndescription: How we ship\n---\n{steps}");
    scene.project.write(".agents/skills/release/SKILL.md", skill);
    scene.start(&["root"]).finish().expect_code(0);
    scene.start(&["-c", "again"]).finish().expect_code(0);
    let last = scene.server.requests().pop().unwrap();
    assert_mentions(last.task(), &["was compacted"]);
    assert_eq!(last.task().matches(steps.trim_end()).count(), 1);
}

#[test]
fn a_window_that_nothing_fits_is_a_bounded_failure_that_says_so() {
    let scene = Scene::new(|_| overflow());
    assert_mentions(text(&scene.run(1)["error"]), &["does not fit"]);
    assert_eq!(scene.server.requests().len(), 1);

    let scene = Scene::new(|request| match request.index {
        0 => Response::call("glob", json!({ "pattern": "*" })),
        _ => overflow(),
    });
    assert_mentions(text(&scene.run(1)["error"]), &["prompt is too long", "did not make it fit"]);
}

#[test]
fn the_model_sees_each_of_500_results_that_overflow_its_window_together() {
    const MAX_REQUEST_BYTES: usize = 100_000;
    for window in ["providers.mock.models.scripted.context_window = 25000", ""] {
        let scene = Scene::new(move |request| {
            let response = match request.task() {
                _ if request.body.len() > MAX_REQUEST_BYTES => return overflow(),
                _ if is_for_summary(request) => {
                    Response::text("A summary that forgets everything.")
                }
                "root" if request.turn() == 0 => {
                    let tasks = (0..500).map(|number| json!({ "goal": format!("part {number}") }));
                    Response::call("delegate_task", json!({ "tasks": Value::from_iter(tasks) }))
                }
                goal if goal.starts_with("part ") => {
                    Response::text(format!("<{goal}> {}", "detail ".repeat(60)))
                }
                _ => Response::text("noted"),
            };
            counted(request, response)
        })
        .with(&format!("{window}\nlimits.max_agents = 500"));
        scene.run(0);

        let mut answered = scene.server.requests();
        answered.retain(|it| it.body.len() <= MAX_REQUEST_BYTES && !is_for_summary(it));
        let seen = answered.iter().flat_map(|request| request.body.split("<part ").skip(1));
        let seen = std::collections::BTreeSet::from_iter(seen.map(|it| it.split('>').next()));
        assert_eq!(seen.len(), 500, "with {window:?}");
    }
}
