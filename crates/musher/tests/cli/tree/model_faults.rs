//! Streams that stall or break, and calls that make no sense.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU16, Ordering::Relaxed},
};

use musher_testkit::{Finish, Gate};

use super::*;

fn write() -> Response {
    Response::call("write", json!({ "path": "half.txt", "content": "half" }))
}

#[test]
fn a_stalled_stream_is_retried_visibly_and_then_fails_with_the_cause() {
    let never = Gate::new();
    let stalls = [
        (Response::text("x").hold_headers(&never), "stream_idle_s"),
        (Response::text("x").and_hold(&never), "stream_idle_s"),
        (write().hold_in_arguments(&never), "stream_idle_s"),
        (Response::default().and_keep_alive(&never), "stream_progress_s"),
    ];
    for api in Api::ALL {
        for (stall, limit) in stalls.clone() {
            let scene = Scene::speaking(api, move |_| stall.clone())
                .with(&format!("limits = {{ {limit} = 0.1, max_retries = 1 }}"));
            let run = scene.musher(&["run", "root"]).expect_code(1);
            assert_mentions(&run.stderr, &["retry 1"]);
            assert_mentions(&run.stderr, &[limit]);
            assert!(!run.stderr.contains("retry 2") && !scene.project.exists("half.txt"));
        }
    }
}

#[test]
fn a_broken_stream_is_never_a_success_and_its_calls_never_run() {
    let broken = [
        write().finish(Finish::Missing),
        write().and_error("overloaded_error", "Overloaded"),
        write().and_cut(),
    ];
    for api in Api::ALL {
        for broken in broken.clone() {
            let scene = Scene::speaking(api, move |request| match request.index {
                1 => Response::text("recovered"),
                _ => broken.clone(),
            });
            assert_eq!(scene.run(0)["output"], "recovered");
            assert_eq!(scene.last_request("root").turn(), 0);
            let once = scene.start(&["--set", "limits.max_retries=0", "root"]);
            assert_eq!(once.finish().expect_code(1).json()["status"], "failed");
            assert!(!scene.project.exists("half.txt"));
        }
    }
}

#[test]
fn a_call_cut_by_the_output_limit_is_not_run_and_the_model_is_told() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match request.index {
            0 => write().and_raw_call("write", "{\"path\": \"b").finish(Finish::Length),
            _ => Response::text("done"),
        });
        scene.run(0);
        assert!(!scene.project.exists("half.txt"));
        assert!(scene.last_request("root").heard("none of its tool calls were run"));
    }
}

#[test]
fn a_model_that_only_ever_sends_nothing_fails() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |_| Response::default());
        assert_mentions(text(&scene.run(1)["error"]), &["empty"]);
    }
}

#[test]
fn a_provider_that_stops_answering_is_waited_for_beyond_the_retries() {
    let scene = Scene::new(|request| match (request.index, step(request)) {
        (0, _) => delegate_all(&["a"]),
        (1..=7, _) => Response::status(500, "{}").header("retry-after-ms", 0),
        _ => Response::text("done"),
    });
    let run = scene.musher(&["run", "--json", "root"]).expect_code(0);
    assert_mentions(&run.stderr, &["waiting for the provider"]);
    assert_eq!(run.json()["agents"][0]["status"], "completed");
}

#[test]
fn a_wait_of_a_day_ends_the_run_with_the_cause_and_a_resume_carries_on_every_agent() {
    let is_spent = Arc::new(AtomicBool::new(true));
    let quota = Arc::clone(&is_spent);
    let scene = Scene::new(move |request| match step(request) {
        ("root", 0) => delegate_all(&["a", "b"]),
        _ if quota.load(Relaxed) => Response::status(429, "{}").header("retry-after", 86_400),
        _ => Response::text("done"),
    });
    let stopped = scene.musher(&["run", "--json", "root"]).expect_code(1);
    assert_mentions(&stopped.stderr, &["error: ", "86400 s", "musher run --resume"]);
    assert_mentions(text(&stopped.json()["error"]), &["86400 s"]);

    is_spent.store(false, Relaxed);
    let resumed = scene.musher(&["run", "--json", "-c"]).expect_code(0).json();
    assert_eq!([0, 1].map(|at| text(&resumed["agents"][at]["status"])), ["completed"; 2]);
}

#[test]
fn spent_credit_and_then_a_refused_key_cost_no_agent_its_work() {
    let status = Arc::new(AtomicU16::new(429));
    let account = Arc::clone(&status);
    let scene = Scene::new(move |request| match (step(request), account.load(Relaxed)) {
        (("root", 0), _) => delegate_all(&["a", "b"]),
        (_, 429) => Response::status(429, json!({ "error": { "code": "insufficient_quota" } })),
        (_, 401) => Response::status(401, "{}"),
        _ => Response::text("done"),
    });
    let stopped = scene.musher(&["run", "root"]).expect_code(1);
    assert_mentions(&stopped.stderr, &["Add credit", "musher run --resume"]);
    status.store(401, Relaxed);
    let stopped = scene.musher(&["run", "-c"]).expect_code(1);
    assert_mentions(&stopped.stderr, &["key was refused", "musher run --resume"]);

    status.store(200, Relaxed);
    let resumed = scene.musher(&["run", "--json", "-c"]).expect_code(0).json();
    assert_eq!(each(&resumed["agents"], "status"), json!(["completed", "completed"]));
}

#[test]
fn a_model_is_told_what_to_correct_in_a_bad_call_and_the_run_goes_on() {
    for api in Api::ALL {
        let scene = Scene::speaking(api, |request| match request.turn() {
            0 => Response::raw_call("read", "{path: oops")
                .and_call("read", json!({ "path": 7 }))
                .and_call("reed", json!({ "path": "a" }))
                .and_call("delegate_task", json!({ "tasks": [{ "gaol": "typo" }] }))
                .and_call("delegate_task", json!({})),
            _ => Response::text("done"),
        });
        scene.run(0);
        let request = scene.last_request("root");
        let advice = ["not valid JSON", "`path`", "Did you mean `read`?", "`gaol`", "no `goal`"];
        assert_eq!(request.last_results().len(), advice.len());
        for (result, advice) in request.last_results().iter().zip(advice) {
            assert_mentions(&result.text, &[advice]);
        }
    }
}

#[test]
fn a_key_command_runs_once_for_the_whole_tree() {
    let scene = Scene::new(|request| match step(request) {
        ("root", 0) => delegate_all(&["a", "b", "c"]),
        _ => Response::text("done"),
    });
    let log = scene.project.path("runs.txt");
    let scene = scene.with_key_command(&format!("echo ran >> {}; echo sk-x", log.display()));
    scene.run(0);
    assert_eq!(scene.last_request("c").header("authorization"), Some("Bearer sk-x"));
    assert_eq!(scene.project.read("runs.txt"), "ran\n");

    let scene = scene.with_key_command("echo vault is locked >&2; exit 4");
    assert_mentions(text(&scene.run(1)["error"]), &["exited with 4: vault is locked"]);
}

impl Scene {
    fn with_key_command(self, command: &str) -> Self {
        let url = self.server.base_url();
        self.with(&format!(
            "model = 'vault/scripted'
             providers.vault = {{ api = 'openai-chat', base_url = '{url}', api_key_command = '{command}' }}"
        ))
    }
}
