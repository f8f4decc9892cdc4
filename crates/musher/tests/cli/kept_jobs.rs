//! `musher run --keep-jobs`: a server outlasts the answer, but never Musher.

use musher_testkit::{Api, Project, Response, Running, Server, Signal, json};

use crate::{
    support::{assert_mentions, finish, start},
    tree::Witness,
};

/// A project whose agent starts `command` in the background, and answers with what it was told.
fn starting(command: &str) -> (Server, Project) {
    let command = format!("{}; ({command}) &", Witness::ENTER);
    let server = Server::start(move |request| match request.turn() {
        0 => Response::call("bash", json!({ "command": command })),
        _ => Response::text(&request.last_result().text),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    project.configure("mode = 'yolo'");
    (server, project)
}

#[test]
fn a_job_works_on_after_the_answer_and_musher_leaves_when_it_ends() {
    let (_server, project) = starting("cat request; echo served > reply");
    Running::spawn(project.command("mkfifo").arg("request")).finish().expect_code(0);
    let witness = Witness::new(&project);
    let run = start(&project, &["run", "Serve", "--json", "--keep-jobs", "1h"]);
    let report = run.stdout_json_where(|_| true);
    assert_eq!(report["status"], "completed");
    assert_mentions(report["output"].as_str().unwrap(), &["keeps running after your final answer"]);

    project.write("request", "hello");
    assert_mentions(&run.finish().expect_code(0).stderr, &["Keeping jobs running for up to"]);
    assert_eq!(project.read("reply"), "served\n");
    witness.wait_until_all_gone();
}

#[test]
fn a_kept_job_ends_with_musher_or_at_the_limit() {
    for signal in [Some(Signal::TERM), Some(Signal::KILL), None] {
        let (_server, project) = starting("setsid sleep 999");
        let witness = Witness::new(&project);
        let limit = if signal.is_some() { "1h" } else { "0.05" };
        let run = start(&project, &["run", "Serve", "--keep-jobs", limit]);
        run.stderr_line_where(|line| line.starts_with("Keeping jobs"));
        signal.into_iter().for_each(|signal| run.signal(signal));
        assert_eq!(run.finish().status.success(), signal.is_none());
        witness.wait_until_all_gone();
    }
}

#[test]
fn with_no_job_there_is_nothing_to_stay_for() {
    let server = Server::replying([Response::text("Done.")]);
    let project = Project::new(&server, Api::OpenaiChat);
    let run = finish(&project, &["run", "Answer", "--keep-jobs", "1h"]).expect_code(0);
    assert_eq!(run.stdout, "Done.\n");
    assert!(!run.stderr.contains("Keeping"));
}
