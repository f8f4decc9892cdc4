mod checks;
mod commands;
mod git;
mod jobs;
mod real_work;
mod rights;
mod survey;

use std::{env, fs, path::Path, time::Duration};

use musher_host::{Program, task};
use musher_protocol::{Action, ToolOutcome, ToolOutput};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::testing::{Agent, Project, is_rerun_with};

/// Takes the lock that [`is_held`] tests, for the shell and all that it starts.
const HOLD: &str = "exec 9>held; perl -e 'flock STDIN, 1' <&9";

fn command(text: &str) -> Value {
    json!({"command": text})
}

/// Whether a process that ran [`HOLD`], or descends from one, is alive.
fn is_held(project: &Project) -> bool {
    fs::File::open(project.path("held")).unwrap().try_lock().is_err()
}

/// Runs `script` in `folder` as the user would, and returns its output.
async fn as_user(folder: &Path, script: &str) -> String {
    let program = Program::new("bash").args(["-ec", script]).current_dir(folder);
    let output = program.output(Duration::from_secs(600), 1 << 20, &CancellationToken::new()).await;
    let output = output.unwrap();
    let text = String::from_utf8([&*output.stdout, &*output.stderr].concat()).unwrap();
    assert!(output.is_success(), "{text}");
    text
}

/// A project with the FIFO `gate`.
async fn gated(project: Project) -> Project {
    as_user(&project.path(""), "mkfifo gate").await;
    project
}

/// Meets a command at its `cat gate`, and lets it go on.
async fn open_gate(project: &Project) {
    let gate = project.path("gate");
    task::blocking(|| fs::write(gate, "").unwrap()).await;
}

/// The arguments that name the job which `text` mentions.
fn job_in(text: &str) -> Value {
    let digits = text.split("job-").nth(1).unwrap().split(|c: char| !c.is_ascii_digit()).next();
    json!({"job_id": format!("job-{}", digits.unwrap())})
}

fn with(mut arguments: Value, name: &str, value: impl Into<Value>) -> Value {
    arguments[name] = value.into();
    arguments
}

/// The same agent, whose calls wait neither for a command nor for its port.
fn hurried(agent: &Agent) -> Agent {
    let mut agent = agent.clone();
    agent.signals.detach = CancellationToken::new();
    agent.signals.detach.cancel();
    agent
}

async fn start_job(agent: &Agent, script: &str) -> Value {
    job_in(&hurried(agent).ok("bash", with(command(script), "background", true)).await)
}

async fn verify(agent: &Agent, script: &str) -> ToolOutput {
    match agent.act(Action::Verify(script.into())).await {
        ToolOutcome::Done(output) => output,
        asked @ ToolOutcome::NeedsApproval(_) => panic!("{asked:?}"),
    }
}
