//! `musher gateway`, over each of its transports.

mod approvals;
mod authority;
mod bad_input;
mod client;
mod documents;
mod interface;
mod lifetime;
pub(crate) mod servers;
mod sessions;
mod steering;
mod subagents;
mod transports;
mod undo;
mod watching;

use musher_testkit::{Api, Gate, Project, Request, Response, Running, Server, Value, json};

pub(crate) use self::client::Client;
use crate::support::{self, assert_mentions};

/// A scripted model and a project, with no gateway yet.
pub(crate) struct Stage {
    pub(crate) server: Server,
    pub(crate) project: Project,
    /// Where the script holds its replies.
    pub(crate) gate: Gate,
}

impl Stage {
    /// `script` is given the agent's goal, its request and the gate. Where it gives nothing, the
    /// answer is `GOAL done`.
    pub(crate) fn new(script: fn(&str, &Request, &Gate) -> Option<Response>) -> Self {
        let gate = Gate::new();
        let held = gate.clone();
        let server = Server::start(move |request| {
            let goal = request.task();
            script(goal, request, &held).unwrap_or_else(|| Response::text(format!("{goal} done")))
        });
        Self { project: Project::new(&server, Api::OpenaiChat), server, gate }
    }

    /// The root delegates `child`, whose first answer is held half written until it is steered.
    pub(crate) fn with_child() -> Self {
        Self::new(|goal, request, gate| match (goal, request.turn()) {
            ("root", 0) => Some(delegate(["child"])),
            ("child", 0) if request.user_texts().len() == 1 => Some(draft(gate)),
            _ => None,
        })
    }

    /// The root delegates `middle` and `aunt`, and `middle` delegates `leaf`. Both ends are held.
    pub(crate) fn with_three_levels() -> Self {
        Self::new(|goal, request, gate| match (goal, request.turn()) {
            ("root", 0) => Some(delegate(["middle", "aunt"])),
            ("middle", 0) => Some(delegate(["leaf"])),
            ("leaf" | "aunt", 0) => Some(draft(gate)),
            _ => None,
        })
    }

    /// A client of a new gateway on standard input and output.
    pub(crate) fn stdio(&self) -> Client {
        Client::of_process(&mut support::musher(&self.project, &["gateway"]))
    }

    /// A new gateway on the socket that [`Stage::connect`] uses.
    #[track_caller]
    fn listen(&self) -> Running {
        let address = format!("unix:{}", self.socket().display());
        let gateway = support::start(&self.project, &["gateway", "--listen", &address]);
        gateway.stderr_line_where(|line| line == format!("listening on {address}"));
        gateway
    }

    fn socket(&self) -> std::path::PathBuf {
        self.project.root().join("gateway.sock")
    }

    fn connect(&self) -> Client {
        Client::of_socket(&self.socket())
    }

    /// Runs a shell script in the workspace, which must succeed, and gives its output.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        Running::spawn(self.project.command("sh").args(["-c", script]))
            .finish()
            .expect_code(0)
            .stdout
    }

    /// The requests so far of the agent whose goal is `goal`.
    fn request_count(&self, goal: &str) -> usize {
        self.server.requests().iter().filter(|request| request.task() == goal).count()
    }
}

pub(crate) fn delegate<const N: usize>(goals: [&str; N]) -> Response {
    let tasks = Value::from_iter(goals.map(|goal| json!({ "goal": goal })));
    Response::call("delegate_task", json!({ "tasks": tasks }))
}

pub(crate) fn draft(gate: &Gate) -> Response {
    Response::text("A draft").and_hold(gate)
}

/// The names of an object's fields, in order and apart by spaces.
pub(crate) fn fields(object: &Value) -> String {
    let names = object.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    names.collect::<Vec<_>>().join(" ")
}

/// The field `name` of every object in `list`.
pub(crate) fn column(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().expect("a list").iter().map(|row| row[name].clone()).collect()
}
