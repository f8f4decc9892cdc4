//! Trees of agents, driven through `musher run` by the scripted server.

mod chosen;
mod claude;
mod clearing;
mod compaction;
mod control;
mod costs;
mod delegation;
mod everyday;
mod first_day;
mod instructions;
mod limits;
mod loose_ends;
mod machines;
mod main_job;
mod model_faults;
mod models;
mod moving;
mod network;
mod processes;
mod programs;
mod prompts;
mod recovery;
mod reviewing;
mod rights;
mod secrets;
mod specialists;
mod stored;
mod tidying;
mod web_search;
mod wire;
mod workflow_merges;
mod workflows;
mod worktrees;

use musher_testkit::{Api, Finished, Project, Request, Response, Running, Server, Value, json};

use crate::support::{self, BINARY, assert_mentions};

/// A scripted server and a project that uses it.
struct Scene {
    server: Server,
    project: Project,
}

impl Scene {
    fn new(script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        Self::speaking(Api::OpenaiChat, script)
    }

    fn speaking(api: Api, script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let server = Server::start(script);
        Self { project: Project::new(&server, api), server }
    }

    fn with(self, toml: &str) -> Self {
        self.project.configure(toml);
        self
    }

    /// Starts `musher run --json` with these further arguments.
    fn start(&self, arguments: &[&str]) -> Running {
        support::start(&self.project, &[&["run", "--json"], arguments].concat())
    }

    /// Runs the prompt `root` to its end, and gives the report.
    #[track_caller]
    fn run(&self, exit_code: i32) -> Value {
        self.start(&["root"]).finish().expect_code(exit_code).json()
    }

    #[track_caller]
    fn musher(&self, arguments: &[&str]) -> Finished {
        support::finish(&self.project, arguments)
    }

    /// The newest session's id.
    #[track_caller]
    fn session(&self) -> String {
        support::latest_session(&self.project)
    }

    /// The latest request of the agent whose goal is `goal`.
    #[track_caller]
    fn last_request(&self, goal: &str) -> Request {
        let latest = self.server.requests().into_iter().rfind(|request| who(request) == goal);
        (*latest.unwrap_or_else(|| panic!("`{goal}` made no request"))).clone()
    }

    fn request_count(&self, goal: &str) -> usize {
        self.server.requests().iter().filter(|request| who(request) == goal).count()
    }
}

/// An agent's goal: the first line of its first message.
fn who(request: &Request) -> &str {
    request.task().lines().next().unwrap_or_default()
}

/// Who asks, and how many replies they have had.
fn step(request: &Request) -> (&str, usize) {
    (who(request), request.turn())
}

fn delegate(task: Value) -> Response {
    Response::call("delegate_task", task)
}

fn delegate_all(goals: &[&str]) -> Response {
    delegate(
        json!({ "tasks": goals.iter().map(|goal| json!({ "goal": goal })).collect::<Value>() }),
    )
}

fn bash(command: &str) -> Response {
    Response::call("bash", json!({ "command": command }))
}

/// The `results` of the request's latest tool result.
#[track_caller]
fn results(request: &Request) -> Value {
    request.last_result().json()["results"].clone()
}

/// The id of one of the children that the agent's first call started.
#[track_caller]
fn child(request: &Request, task_index: usize) -> Value {
    request.results()[0].json()["results"][task_index]["subagent_id"].clone()
}

/// One field of each object in a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// A FIFO that a command holds open, so that a test can wait for it to start and for every process
/// that it started to be gone.
pub(crate) struct Witness(Running);

impl Witness {
    /// Goes at the start of the command.
    pub(crate) const ENTER: &str = "exec 9>witness; echo entered >&9";

    pub(crate) fn new(project: &Project) -> Self {
        Running::spawn(project.command("mkfifo").arg("witness")).finish().expect_code(0);
        Self(Running::spawn(project.command("cat").arg("witness")))
    }

    #[track_caller]
    pub(crate) fn wait_until_entered(&self) {
        assert_eq!(self.0.stdout_line(), "entered");
    }

    #[track_caller]
    pub(crate) fn wait_until_all_gone(self) {
        assert_eq!(self.0.finish().expect_code(0).stdout, "entered\n");
    }
}
