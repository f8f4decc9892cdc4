//! `musher sessions`.

use musher_testkit::{Api, Gate, Project, Response, Server, json};

use crate::support::{assert_mentions, finish, latest_session, start};

fn nested() -> Server {
    Server::start(|request| match (request.task(), request.turn()) {
        ("Lead", 0) => Response::call("delegate_task", json!({"goal": "Manage"})),
        (task, 0) if task.contains("Manage") => {
            Response::call("delegate_task", json!({"goal": "Read", "agent": "explore"}))
        }
        (task, 0) if task.contains("Read") => Response::call("read", json!({"path": "long.txt"})),
        (task, _) => Response::text(format!("Answer to {task}\x1b[2J")),
    })
}

#[test]
fn the_list_has_the_newest_first() {
    let server = nested();
    let project = Project::new(&server, Api::OpenaiChat);
    for prompt in ["Older", "Newer"] {
        finish(&project, &["run", prompt]).expect_code(0);
    }
    let list = finish(&project, &["sessions", "list", "--json"]).expect_code(0).json();
    let newest = &list["sessions"][0];
    assert_eq!((&newest["title"], &newest["status"]), (&json!("Newer"), &json!("completed")));
    assert_eq!(newest["cwd"], json!(project.workspace()));
    assert_eq!(list["sessions"][1]["title"], "Older");

    let table = finish(&project, &["sessions", "list", "-n", "1"]).expect_code(0).stdout;
    assert_mentions(&table, &[newest["id"].as_str().unwrap(), "completed", "Newer"]);
    assert!(!table.contains("Older"));
}

#[test]
fn show_gives_the_conversation_the_tree_and_on_request_a_sub_agents_history() {
    let server = nested();
    let project = Project::new(&server, Api::Anthropic);
    project.write("long.txt", "line\n".repeat(30) + "the end\n");
    finish(&project, &["run", "Lead"]).expect_code(0);
    let id = latest_session(&project);
    let show = |more: &[&str]| finish(&project, &[&["sessions", "show", &id[..5]], more].concat());

    let shown = show(&["--json"]).expect_code(0).json();
    assert_eq!(shown["messages"][1]["tool_calls"][0]["name"], "delegate_task");
    let reader = shown["subagents"][1]["subagent_id"].as_str().unwrap();
    let text = show(&[]).expect_code(0).stdout;
    assert_mentions(&text, &["user:\nLead", "> delegate_task", "Answer to Lead\\u{1b}"]);
    assert_mentions(&text, &[&format!("\n   └─ {reader}  explore  completed  Read")]);

    let history = show(&[&reader[..9]]).expect_code(0).stdout;
    assert_mentions(&history, &["> read", "more lines"]);
    assert!(!history.contains("the end"));
    assert_eq!(show(&[&reader[3..9]]).expect_code(0).stdout.lines().last(), history.lines().last());
    assert_mentions(&show(&[reader, "--full"]).expect_code(0).stdout, &["the end"]);
    assert_mentions(&show(&["sa-"]).expect_code(2).stderr, &["several sub-agents"]);
    assert_mentions(&show(&["nobody"]).expect_code(2).stderr, &["no sub-agent"]);
}

#[test]
fn delete_removes_nothing_if_an_id_is_wrong_or_the_session_is_in_use() {
    let gate = Gate::new();
    let server = Server::replying([Response::text("Done.").hold_headers(&gate)]);
    let project = Project::new(&server, Api::OpenaiChat);
    let run = start(&project, &["run", "Work"]);
    gate.wait_until_reached(1);
    let id = latest_session(&project);
    let delete = |more: &[&str]| finish(&project, &[&["sessions", "delete", &id], more].concat());
    assert_mentions(&delete(&[]).expect_code(1).stderr, &["in use", "musher stop"]);
    gate.open();
    run.finish().expect_code(0);

    assert_mentions(&delete(&["nonesuch"]).expect_code(2).stderr, &["nonesuch"]);
    assert_eq!(delete(&["--json"]).expect_code(0).json(), json!({"deleted": [id]}));
    finish(&project, &["sessions", "show", &id]).expect_code(2);
}

#[test]
fn an_export_holds_every_agent_and_what_they_wrote_stays_text() {
    let server = nested();
    let project = Project::new(&server, Api::OpenaiChat);
    let export = |more: &[&str]| finish(&project, &[&["sessions", "export"], more].concat());
    assert_mentions(&export(&[]).expect_code(2).stderr, &["sessions list"]);
    project.configure("[providers.mock.models.scripted]\ninput_price = 1e6\noutput_price = 1e6");
    project.write("long.txt", "</pre><script>alert(1)</script>\n```\n");
    finish(&project, &["run", "Lead", "--max-cost", "1e9"]).expect_code(0);

    let json = export(&["--json", &latest_session(&project)]).expect_code(0).json();
    let agents = json["agents"].as_array().unwrap();
    assert_eq!(Vec::from_iter(agents.iter().map(|it| &it["goal"])), ["Lead", "Manage", "Read"]);
    let cost: f64 = agents.iter().map(|it| it["usage"]["cost_usd"].as_f64().unwrap()).sum();
    assert_eq!(json["result"]["usage"]["cost_usd"], cost);
    assert_eq!(agents[1]["transcript"][1]["subagent_ids"], json!([agents[2]["id"]]));
    assert_mentions(agents[2]["transcript"][1]["output"].as_str().unwrap(), &["<script>"]);

    let markdown = export(&[]).expect_code(0).stdout;
    assert_mentions(&markdown, &["# Lead\n", "| › › explore", "````text\n", "to Lead\\u{1b}[2J"]);
    export(&["-o", "page.HTML"]).expect_code(0);
    let page = project.read("page.HTML");
    assert_mentions(
        &page,
        &["&lt;/pre&gt;&lt;script&gt;", "to Lead\\u{1b}[2J", "data-depth=\"2\""],
    );
    assert!(!["<form", "<button", "<link", "src="].iter().any(|it| page.contains(it)), "{page}");
    assert!(!page.contains("<script") && !(page + &markdown).contains('\x1b'));
    assert_mentions(&export(&["-o", "no/such.md"]).expect_code(1).stderr, &["no/such.md"]);
}

#[test]
fn prune_spares_what_is_recent_running_or_suspended() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| match (request.task(), request.turn()) {
        ("Finish", 0) => Response::call("write", json!({"path": "a", "content": "b"})),
        ("Finish", _) => Response::text("Done."),
        _ => Response::text("Done.").hold_headers(&held),
    });
    let project = Project::new(&server, Api::OpenaiChat);
    finish(&project, &["run", "Finish"]).expect_code(0);
    let finished = latest_session(&project);
    let crashing = start(&project, &["run", "Crash"]);
    gate.wait_until_reached(1);
    let suspended = latest_session(&project);
    drop(crashing);
    let running = start(&project, &["run", "Run"]);
    gate.wait_until_reached(2);
    let prune = |more: &[&str]| finish(&project, &[&["sessions", "prune"], more].concat());
    let snapshots = || project.musher_home().join("snapshots").read_dir().unwrap().count();

    assert_mentions(&prune(&[]).expect_code(0).stderr, &["Deleted 0 sessions"]);
    let listed = prune(&["--older-than", "0", "--dry-run"]).expect_code(0);
    assert_mentions(&listed.stdout, &[&finished]);
    assert_eq!(snapshots(), 1);
    let pruned = prune(&["--older-than", "0", "--json"]).expect_code(0).json();
    assert_eq!(pruned, json!({"deleted": [finished], "kept": [suspended], "dry_run": false}));
    assert_eq!(snapshots(), 0);
    finish(&project, &["sessions", "show", &finished]).expect_code(2);
    gate.open();
    running.finish().expect_code(0);
}
