//! Whether a workflow's cost follows its size, and its caller's context does not.

use std::time::Instant;

use musher_testkit::{Api, Project, Response, Server, json};

use crate::{Report, client::Client, median, percentile, process};

const RUNS: usize = 3;
/// It returns every answer, which is the most that a script can ask of its caller's context.
const SCRIPT: &str =
    "return parallel(Array.from({ length: args.n }, (_, at) => () => agent(`child ${at}`)))";

pub(crate) fn measure(report: &mut Report) {
    let [small, large] = [1_000, 10_000].map(|agents| {
        let runs = Vec::from_iter((0..RUNS).map(|_| run(agents)));
        let figures = [("wall s", 0), ("CPU s", 1), ("MiB", 2), ("kB of context", 3)];
        figures.map(|(unit, at)| {
            let samples = Vec::from_iter(runs.iter().map(|run| run[at]));
            let (low, middle, high) =
                (percentile(&samples, 1), median(&samples), percentile(&samples, 100));
            report.note(&format!("{agents} agents: {middle:.2} {unit} ({low:.2} to {high:.2})"));
            middle
        })
    });
    for (what, at) in [("time", 0), ("CPU", 1), ("memory", 2)] {
        report.at_most(&format!("{what} of 10,000 over 1,000"), large[at] / small[at], 12.0);
    }
    report.at_most("kB in the caller's last request", large[3], 20.0);
}

/// Each agent reads a file and answers. Gives the wall and CPU seconds, the peak MiB, and the kB of
/// the caller's last request, with its system prompt and tools.
fn run(agents: usize) -> [f64; 4] {
    let server = Server::start(move |request| match (request.task(), request.turn()) {
        ("root", 0) => {
            Response::call("run_workflow", json!({ "script": SCRIPT, "args": { "n": agents } }))
        }
        ("root", _) => Response::text("Done."),
        (_, 0) => Response::call("read", json!({ "path": "notes.txt" })),
        _ => Response::text(&request.last_result().text),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    project.write("notes.txt", "milk");
    let (mut client, began) = (Client::start(&project), Instant::now());
    client.begin("root");
    client.await_completion(|_| {});
    let wall_s = began.elapsed().as_secs_f64();

    let last = server.requests_for("root").pop().expect("the caller's request");
    let result = last.last_result().json();
    assert_eq!((&result["agents"], &result["failures"]), (&json!(agents), &json!([])), "{result}");
    let context_kb = last.json().to_string().len() as f64 / 1e3;
    [wall_s, process::cpu_s(client.pid()), process::peak_mib(client.pid()), context_kb]
}
