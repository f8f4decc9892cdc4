//! Approvals and questions go to the person.

use super::*;

fn eliciting() -> Value {
    json!({ "elicitation": {} })
}

/// A child wants to write `a`, once the gate is open.
pub(super) fn writer() -> Stage {
    let stage = Stage::new(|goal, request, gate| match (goal, request.turn()) {
        ("root", 0) => Some(delegate(["child"])),
        ("child", 0) => Some(
            Response::call("write", json!({ "path": "a", "content": "secret plan" }))
                .hold_headers(gate),
        ),
        _ => None,
    });
    stage.project.configure("mode = 'ask'");
    stage
}

pub(super) fn choose(choice: &str) -> Value {
    json!({ "action": "accept", "content": { "choice": choice } })
}

#[test]
fn only_a_yes_from_the_person_lets_a_childs_write_through() {
    for revision in ["2025-06-18", LEGACY, MODERN] {
        for (response, is_written) in [
            (choose("once"), true),
            (choose("deny"), false),
            (choose("perhaps"), false),
            (json!({ "action": "decline", "content": { "choice": "once" } }), false),
        ] {
            let stage = writer();
            stage.gate.open();
            let mut forms = Vec::new();
            let result = Client::with(&stage, revision, eliciting()).converse(
                "call_agent",
                task("root", json!({})),
                |form| {
                    forms.push(form.to_string());
                    response.clone()
                },
            );
            assert_eq!(result["structuredContent"]["output"], "root done");
            assert_eq!((forms.len(), stage.project.exists("a")), (1, is_written), "{response}");
            assert_mentions(
                &forms[0],
                &["elicitation/create", "Agent default (sa-", "secret plan"],
            );
            assert_eq!(stage.server.requests_for("child").len(), 2);
        }
    }
}

#[test]
fn without_a_form_to_show_an_approval_is_denied_at_once() {
    for (revision, capabilities) in
        [(LEGACY, json!({})), (MODERN, json!({ "elicitation": { "url": {} } }))]
    {
        let stage = writer();
        stage.gate.open();
        let result = Client::with(&stage, revision, capabilities)
            .fields("call_agent", task("root", json!({})));
        assert_eq!(result["status"], "completed");
        assert_mentions(
            &stage.server.requests_for("child")[1].last_result().text,
            &["nobody can answer"],
        );
        assert!(!stage.project.exists("a"));
    }
}

#[test]
fn an_approval_between_two_waits_is_shown_once_and_never_to_the_calling_model() {
    let stage = writer();
    let mut client = Client::with(&stage, LEGACY, eliciting());
    let run = client.launch("root");
    stage.gate.open();
    let form = client.received("elicitation/create");
    let meanwhile = client.tool("wait_agent", json!({ "run_id": run["run_id"], "wait_s": 0 }));
    assert_mentions(text_of(&meanwhile), &["waits for the user", "status: running"]);
    assert!(!meanwhile.to_string().contains("secret plan"));
    client.write(json!({ "id": form["id"], "result": choose("once") }));
    client.converse("wait_agent", run, |form| panic!("asked again: {form}"));
    assert!(stage.project.exists("a"));

    let stage = writer();
    let mut client = Client::with(&stage, MODERN, eliciting());
    let run = client.launch("root");
    stage.gate.open();
    client.converse("wait_agent", run, |_| choose("session"));
    assert!(stage.project.exists("a"));
}

#[test]
fn a_form_is_withdrawn_when_its_agent_is_stopped() {
    let stage = writer();
    let mut client = Client::with(&stage, LEGACY, eliciting());
    let run = client.launch("root");
    stage.gate.open();
    let form = client.received("elicitation/create");
    assert_eq!(client.fields("interrupt_agent", run)["status"], "interrupted");
    assert_eq!(client.received("notifications/cancelled")["params"]["requestId"], form["id"]);
}

#[test]
fn the_roots_question_gets_the_persons_answer_or_hears_that_none_is_coming() {
    let stage = Stage::new(|_, request, _| match request.turn() {
        0 => Some(Response::call("ask", json!({ "question": "Which colour?" }))),
        _ => Some(Response::text(&request.last_result().text)),
    });
    for revision in [LEGACY, MODERN] {
        let mut client = Client::with(&stage, revision, eliciting());
        for (response, heard) in [
            (json!({ "action": "accept", "content": { "answer": "Teal." } }), "Teal."),
            (json!({ "action": "cancel" }), "dismissed"),
        ] {
            let result = client.converse("call_agent", task("a", json!({})), |form| {
                assert_mentions(&form.to_string(), &["Which colour?"]);
                response.clone()
            });
            assert_mentions(text_of(&result), &[heard]);
        }
    }
}

#[test]
fn a_run_with_many_approvals_returns_running_before_a_client_tires_of_repeating_its_call() {
    let stage = Stage::new(|_, request, _| {
        let write = json!({ "path": request.turn().to_string(), "content": "a" });
        (request.turn() < 12).then(|| Response::call("write", write))
    });
    stage.project.configure("mode = 'ask'");
    let mut client = Client::with(&stage, MODERN, eliciting());
    let first = &client.converse("call_agent", task("a", json!({})), |_| choose("once"))["structuredContent"];
    assert_eq!(first["status"], "running");
    assert!(!stage.project.exists("9"));
    client.converse("wait_agent", json!({ "run_id": first["run_id"] }), |_| choose("once"));
    assert!(stage.project.exists("11"));
}

#[test]
fn a_question_from_one_of_mushers_own_servers_is_a_form_too() {
    for revision in [LEGACY, MODERN] {
        let (stage, mut answers) = (crate::gateway::servers::asking(), ["42", "-"].into_iter());
        let mut client = Client::with(&stage, revision, eliciting());
        client.converse("call_agent", task("root", json!({})), |form| {
            assert_mentions(&form.to_string(), &["`s` asks: Which one?"]);
            json!({ "action": "accept", "content": { "answer": answers.next() } })
        });
        assert_mentions(
            &stage.server.requests_for("child")[1].last_result().text,
            &["\"size\": 42"],
        );
    }
}
