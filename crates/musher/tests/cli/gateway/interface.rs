//! What a person's interface needs: attaching, ending one turn, and what events show.

use std::{sync::Arc, time::Duration};

use musher_config::{Env, Home};
use musher_protocol::{Choice, Event, EventBody, RequestId, SessionId, api::*};
use musher_runtime::{
    Runtime, RuntimeOptions,
    api::{self, Role},
};
use musher_serve::control;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

/// The client type itself, with its calls made from the test's own process.
struct Person {
    client: api::Client,
    session: SessionId,
    /// The stored events so far.
    events: Vec<Arc<Event>>,
}

impl Person {
    async fn attach(stage: &Stage, session: &str) -> Self {
        let found = control::find(&stage.project.musher_home().join("sockets"), session).await;
        let control::Found { target, client, .. } = found.expect("the session is live");
        let mut person = Self { client, session: target.session_id, events: Vec::new() };
        person.call(SessionResume { after_seq: Some(0), ..Default::default() }).await;
        person
    }

    async fn call<P: Params>(&mut self, params: P) -> P::Result {
        self.client.call(Some(self.session), params).await.expect(P::METHOD.name)
    }

    async fn next(&mut self) -> Option<Incoming> {
        tokio::time::timeout(PATIENCE, self.client.next()).await.expect("something comes")
    }

    async fn until<T>(&mut self, pick: impl Fn(EventBody) -> Option<T>) -> T {
        loop {
            if let Incoming::Event(event) = self.next().await.expect("the connection stays") {
                self.events.extend(event.seq.map(|_| Arc::clone(&event)));
                if let Some(picked) = pick(event.body.clone()) {
                    return picked;
                }
            }
        }
    }

    async fn approval(&mut self) -> (RequestId, Option<String>) {
        self.until(|body| match body {
            EventBody::ApprovalRequest { request_id, diff, .. } => Some((request_id, diff)),
            _ => None,
        })
        .await
    }

    async fn idle(&mut self) {
        self.until(|body| matches!(body, EventBody::TreeIdle { .. }).then_some(())).await;
    }
}

/// A child that wants to write a file, once the gate is open.
fn asking_stage() -> Stage {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => Some(
            Response::call("write", json!({ "path": "a", "content": "b\n" })).hold_headers(gate),
        ),
        _ => None,
    });
    stage.project.configure("mode = 'ask'");
    stage
}

#[tokio::test]
async fn a_guest_answers_for_an_unattended_run_and_hears_all_of_it_to_the_end() {
    let stage = asking_stage();
    let run = support::start(&stage.project, &["run", "root"]);
    stage.gate.wait_until_reached(1);
    let mut guest = Person::attach(&stage, &support::latest_session(&stage.project)).await;
    let refusal = guest.client.call(None, SessionCreate::default()).await.unwrap_err();
    assert_eq!(refusal.reason(), Reason::Forbidden);
    assert_eq!(column(&json!(guest.call(SubagentList {}).await.subagents), "goal"), ["child"]);

    stage.gate.open();
    let (request, diff) = guest.approval().await;
    assert_eq!(diff.unwrap(), "--- /dev/null\n+++ a\n@@\n+b\n");
    guest
        .call(ApprovalRespond { request_id: request.into(), choice: Choice::Once, reason: None })
        .await;
    assert_eq!(run.finish().expect_code(0).stdout, "root done\n");
    assert_eq!(stage.project.read("a"), "b\n");

    guest.idle().await;
    let seqs = Vec::from_iter(guest.events.iter().filter_map(|event| event.seq));
    assert_eq!(seqs, Vec::from_iter(1..=seqs.len() as u64));
    let body = NoticeBody::Released { reason: Release::Closed };
    let released = Notice { body, session_id: Some(guest.session) };
    assert_eq!(guest.next().await, Some(Incoming::Notice(released)));
    assert_eq!(guest.next().await, None);
}

#[tokio::test]
async fn what_only_a_guest_could_answer_is_denied_when_they_leave() {
    let stage = asking_stage();
    let run = support::start(&stage.project, &["run", "root"]);
    stage.gate.wait_until_reached(1);
    let mut guest = Person::attach(&stage, &support::latest_session(&stage.project)).await;
    stage.gate.open();
    guest.approval().await;
    guest.call(SessionClose {}).await;

    assert_eq!(run.finish().expect_code(0).stdout, "root done\n");
    assert!(!stage.project.exists("a"));
}

#[tokio::test]
async fn a_guests_pause_ends_when_they_close_or_hang_up() {
    for closes in [true, false] {
        let stage = Stage::new(|goal, request, gate| {
            ((goal, request.turn()) == ("root", 0)).then(|| delegate(["child"]).hold_headers(gate))
        });
        let run = support::start(&stage.project, &["run", "root"]);
        stage.gate.wait_until_reached(1);
        let mut guest = Person::attach(&stage, &support::latest_session(&stage.project)).await;
        guest.call(DelegationPause { paused: true }).await;
        stage.gate.open();
        guest.until(|body| matches!(body, EventBody::ToolWaiting { .. }).then_some(())).await;
        if closes {
            guest.call(SessionClose {}).await;
        } else {
            drop(guest);
        }
        // The client hangs up on a task of this runtime.
        let ended = musher_host::task::blocking(move || run.finish()).await;
        assert_eq!(ended.expect_code(0).stdout, "root done\n");
    }
}

#[tokio::test]
async fn the_owner_keeps_a_session_that_a_guest_steers_and_leaves() {
    let stage = Stage::with_child();
    let mut owner = stage.stdio().begin();
    let child = owner.child("child");
    stage.gate.wait_until_reached(1);
    let mut guest = Person::attach(&stage, owner.session.as_str().unwrap()).await;
    let subagent_id = serde_json::from_value(child).unwrap();
    let steer = SubagentSteer { subagent_id, text: "more".into(), now: Some(true), steer_id: None };
    assert_eq!(guest.call(steer).await.status, Acceptance::Queued);
    guest.idle().await;
    guest.call(SessionClose {}).await;

    assert_eq!(owner.event("steer.delivered")["text"], "more");
    assert_eq!(owner.status(), "idle");
}

#[tokio::test]
async fn clients_of_one_session_get_the_same_events_and_the_first_answer_counts() {
    let stage = Stage::new(|_, request, _| {
        (request.turn() == 0).then(|| Response::call("ask", json!({ "question": "Which?" })))
    });
    let mut owner = stage.stdio().create();
    let session = owner.session.as_str().unwrap().to_owned();
    let (mut first, mut second) =
        (Person::attach(&stage, &session).await, Person::attach(&stage, &session).await);
    owner.prompt("root");
    let request_id = owner.event("question.request")["request_id"].clone();
    let answer = |text: &str| QuestionRespond {
        request_id: serde_json::from_value(request_id.clone()).unwrap(),
        text: text.into(),
    };

    assert!(second.call(answer("the left one")).await.resolved);
    assert!(!first.call(answer("the right one")).await.resolved);
    let late = json!({ "request_id": request_id, "text": "neither" });
    assert_eq!(owner.call("question.respond", late), json!({ "resolved": false }));

    owner.event("tree.idle");
    first.idle().await;
    second.idle().await;
    let stored = Value::from_iter(owner.events().filter(|it| it["seq"].is_u64()).cloned());
    assert_eq!([json!(first.events), json!(second.events)], [stored.clone(), stored]);
    let heard = stage.server.requests()[1].last_results()[0].text.clone();
    assert!(heard.contains("the left one") && !heard.contains("right"), "{heard}");
}

#[tokio::test]
async fn a_session_stays_open_until_its_last_client_has_left() {
    let stage = Stage::new(|_, _, _| None);
    let _gateway = stage.listen();
    let owner = stage.connect().create();
    let mut guest = Person::attach(&stage, owner.session.as_str().unwrap()).await;
    owner.leave();
    guest.call(PromptSubmit { text: "root".into(), ..Default::default() }).await;
    guest.idle().await;
    assert_eq!(guest.call(SessionLive {}).await.sessions.len(), 1);

    guest.call(SessionClose {}).await;
    let closed = async { while !guest.call(SessionLive {}).await.sessions.is_empty() {} };
    tokio::time::timeout(PATIENCE, closed).await.expect("the session closes");
}

#[tokio::test]
async fn in_process_an_approval_outlasts_its_timeout() {
    let stage = asking_stage();
    stage.project.configure("[limits]\napproval_timeout_s = 0.001");
    stage.gate.open();
    let command = stage.project.command("musher");
    let set =
        command.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
    let env = Env::from_iter(set);
    let (home, overrides) = (Home::locate(&env).unwrap(), Default::default());
    let options =
        RuntimeOptions { home, env, overrides, script: None, observer: None, rescuer: None };
    let runtime = Runtime::start(options).unwrap();
    let mut client = api::Client::local(runtime.clone(), stage.project.workspace(), Role::Person);
    let session = client.call(None, SessionCreate::default()).await.unwrap().session_id;
    let mut person = Person { client, session, events: Vec::new() };

    person.call(PromptSubmit { text: "root".into(), ..Default::default() }).await;
    person.approval().await;
    let waiting_on = person.call(SubagentList {}).await.subagents.remove(0).waiting_on;
    assert_eq!(waiting_on.unwrap(), "the user's approval of write");
    runtime.shut_down().await;
}

#[test]
fn an_interrupted_turn_kills_its_command_and_spares_the_children() {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["middle"])),
        ("middle", 0) => {
            Some(Response::call("delegate_task", json!({ "goal": "leaf", "background": true })))
        }
        ("middle", 1) => Some(Response::call("bash", json!({ "command": "sleep 600" }))),
        ("leaf", 0) => Some(draft(gate)),
        _ => None,
    });
    let mut client = stage.stdio().begin();
    let middle = client.child("middle");
    client.event_where("tool.start", |it| it["name"] == "bash");
    let target = json!({ "subagent_id": middle });
    assert_eq!(client.call("agent.interrupt_turn", target.clone()), json!({ "interrupted": true }));
    assert_eq!(client.event("agent.halted"), target);
    assert_eq!(client.event_where("tool.complete", |it| it["name"] == "bash")["is_error"], true);
    assert_eq!(client.call("agent.interrupt_turn", target), json!({ "interrupted": false }));
    assert_eq!(stage.request_count("middle"), 2);

    stage.gate.open();
    assert_eq!(client.ending_of(&middle)["summary"], "middle done");
    assert_eq!(client.event("tree.idle")["status"], "completed");
}

#[test]
fn events_name_their_agent_and_carry_typed_arguments_diffs_approvals_and_todos() {
    fn write() -> Value {
        json!({ "path": "a", "content": "1\ntwo\n" })
    }
    fn items() -> Value {
        json!([{ "content": "one", "status": "pending" }])
    }
    let stage = Stage::new(|goal, request, _| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => {
            Some(Response::calls([("todo", json!({ "items": items() })), ("write", write())]))
        }
        _ => None,
    });
    stage.project.configure("mode = 'ask'");
    let mut client = stage.stdio().begin();
    let added = |text| json!({ "kind": "added", "text": text });
    let change = |start| {
        let hunks = [json!({ "start": start, "lines": [added("1\n"), added("two\n")] })];
        let file = json!({ "path": "a", "is_new": true, "hunks": hunks, "is_truncated": false });
        json!({ "type": "diff", "files": [file] })
    };

    let todo = client.event_where("tool.complete", |it| it["name"] == "todo");
    assert_eq!(todo["details"], json!({ "type": "todo", "items": items() }));
    assert_eq!(client.event_where("tool.start", |it| it["name"] == "write")["arguments"], write());
    let asked = client.event("approval.request");
    assert_eq!((&asked["details"], &asked["call_index"]), (&change(Value::Null), &json!(1)));
    client.call("approval.respond", json!({ "request_id": asked["request_id"], "choice": "once" }));
    let written = client.event_where("tool.complete", |it| it["name"] == "write");
    assert_eq!(written["details"], change(json!({ "old": 1, "new": 1 })));

    client.event("tree.idle");
    let events = client.call("session.events", json!({ "after_seq": 0 }));
    let own = events["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["agent_id"] == asked["subagent_id"]);
    let mut statuses = Vec::from_iter(own.filter_map(|event| event["agent_status"].as_str()));
    statuses.dedup();
    assert_eq!(statuses, ["queued", "running", "asking", "running", "completed"]);
}

#[test]
fn events_carry_reasoning_diffs_commands_and_the_checklist() {
    let stage = Stage::new(|_, request, _| {
        let items = json!([{ "content": "one\ntwo", "status": "in_progress" }]);
        let calls = [
            ("edit", json!({ "path": "a", "old_string": "2", "new_string": "two" })),
            ("bash", json!({ "command": "true\nexit 3" })),
            ("todo", json!({ "items": items })),
        ];
        (request.turn() == 0).then(|| Response::calls(calls).and_reasoning("Hmm."))
    });
    stage.project.write("a", "1\n2\n");
    let mut client = stage.stdio().begin();
    let mut result = |name: &str| client.event_where("tool.complete", |it| it["name"] == name);

    assert_eq!(result("edit")["diff"], "--- a\n+++ a\n@@ -1,2 +1,2 @@\n 1\n-2\n+two\n");
    assert_eq!(result("bash")["command"], json!({ "command": "true\nexit 3", "exit_code": 3 }));
    assert_eq!(result("todo")["todo"], json!([{ "content": "one two", "status": "in_progress" }]));
    assert_eq!(
        client.event_where("message.stored", |it| it["role"] == "assistant")["reasoning"],
        "Hmm."
    );
    assert_eq!(fields(&client.call("session.info", json!({}))), "model context_window models");
}
