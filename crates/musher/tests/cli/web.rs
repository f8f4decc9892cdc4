//! `musher web`, without a browser. `scripts/web_with_chromium.py` covers the page's script.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    net::TcpStream,
};

use musher_testkit::{PATIENCE, Response, Running, Value, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::{
    gateway::{Stage, draft},
    support::{self, assert_mentions, finish, latest_session},
};

const MARKUP: &str = "<img src=x onerror=\"a()\"><template data-part=\"app\">\u{202e}";

struct Web {
    address: String,
    token: String,
    _process: Running,
}

/// What a browser tab would hold.
struct Tab {
    socket: WebSocket<TcpStream>,
    parts: BTreeMap<String, String>,
    actions: u32,
}

impl Web {
    fn start(stage: &Stage) -> Self {
        let process = support::start(&stage.project, &["web", "--allow-host", "box.test"]);
        let url = process.stdout_line();
        let (address, token) = url["http://".len()..].split_once("/#token=").expect("a URL");
        Self { address: address.into(), token: token.into(), _process: process }
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(&self.address).expect("a listener");
        socket.set_read_timeout(Some(PATIENCE)).expect("a timeout");
        socket
    }

    fn get(&self, target: &str, headers: &str) -> String {
        let (mut socket, mut response) = (self.connect(), String::new());
        let request = format!("GET {target} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n");
        socket.write_all(request.as_bytes()).expect("an open socket");
        socket.read_to_string(&mut response).expect("a response");
        response
    }

    fn tab(&self, place: Value) -> Tab {
        let url = format!("ws://{}/socket?token={}", self.address, self.token);
        let (socket, _) = tungstenite::client(url, self.connect()).expect("to be let in");
        let mut tab = Tab { socket, parts: BTreeMap::new(), actions: 0 };
        tab.send(json!({ "show": place }));
        tab
    }
}

impl Tab {
    fn send(&mut self, message: Value) {
        self.socket.send(Message::text(message.to_string())).expect("an open socket");
    }

    /// Takes one message, and gives its outcome if it has one.
    fn read(&mut self) -> Value {
        let message = self.socket.read().expect("a message").into_text().expect("text");
        let mut message: Value = serde_json::from_str(&message).expect("JSON");
        let parts = serde_json::from_value::<BTreeMap<_, _>>(message["parts"].take());
        self.parts.extend(parts.unwrap_or_default());
        message["outcome"].take()
    }

    fn whole(&self, id: &str) -> String {
        let mut pieces =
            self.parts.get(id).map_or("", String::as_str).split("<template data-part=\"");
        let first = pieces.next().unwrap_or_default().to_owned();
        let rest = pieces.filter_map(|piece| piece.split_once("\"></template>"));
        rest.fold(first, |page, (id, after)| page + &self.whole(id) + after)
    }

    /// The page, once it has `text`.
    #[track_caller]
    fn showing(&mut self, text: &str) -> String {
        let began = std::time::Instant::now();
        while !self.whole("app").contains(text) {
            assert!(began.elapsed() < PATIENCE, "no {text:?} in {}", self.whole("app"));
            self.read();
        }
        self.whole("app")
    }

    /// Submits the last form, with its hidden fields and these.
    fn submit(&mut self, mut fields: Value) -> Value {
        let page = self.whole("app");
        let form = page.rsplit("<form").next().unwrap_or_default();
        for field in form.split("<input type=\"hidden\" name=\"").skip(1) {
            let quoted = Vec::from_iter(field.split('"'));
            if fields[quoted[0]].is_null() {
                fields[quoted[0]] = quoted[2].into();
            }
        }
        self.act(fields)
    }

    fn act(&mut self, action: Value) -> Value {
        self.actions += 1;
        let id = format!("{:?}-{}", self.socket.get_ref().local_addr(), self.actions);
        self.act_as(&id, action)
    }

    fn act_as(&mut self, id: &str, action: Value) -> Value {
        self.send(json!({ "act": { "id": id, "action": action } }));
        std::iter::repeat_with(|| self.read()).find(|it| it["id"] == id).expect("an outcome")
    }
}

#[track_caller]
fn assert_done(outcome: Value) {
    assert_eq!(outcome["ok"], true, "{outcome}");
}

#[track_caller]
fn assert_refused(outcome: Value, cause: &str) {
    assert_eq!(outcome["ok"], false, "{outcome}");
    assert_mentions(outcome["text"].as_str().unwrap_or_default(), &[cause]);
}

fn of_latest(stage: &Stage, screen: &str) -> Value {
    json!({ "screen": screen, "session": latest_session(&stage.project) })
}

#[test]
fn sessions_need_the_token_and_the_pages_own_host_and_origin() {
    let stage = Stage::with_child();
    let web = Web::start(&stage);
    assert!(web.address.starts_with("127.0.0.1:"));
    let (host, socket) = (format!("Host: {}", web.address), format!("/socket?token={}", web.token));
    let page = web.get("/", &host);
    assert_mentions(
        &page,
        &["200 OK", "default-src 'none'; script-src 'self'", "frame-ancestors 'none'"],
    );
    assert!(!page.contains(&web.token) && !page.contains("set-cookie"));
    for (target, headers, status) in [
        (&*socket, format!("{host}\r\nOrigin: http://{}", web.address), "204"),
        (&socket, "Host: box.test\r\nOrigin: https://box.test".into(), "204"),
        ("/socket", format!("{host}\r\nCookie: token={}", web.token), "401"),
        (&socket[..socket.len() - 1], host.clone(), "401"),
        (&socket, format!("{host}\r\nOrigin: http://127.0.0.1:5173"), "403"),
        (&socket, "Host: other.test\r\nOrigin: http://other.test".into(), "403"),
        ("/", "Host: other.test".into(), "403"),
    ] {
        assert_eq!(&web.get(target, &headers)[9..12], status, "{target} {headers}");
    }
    let taken = finish(&stage.project, &["web", "--listen", &web.address]).expect_code(2);
    assert_mentions(&taken.stderr, &["--listen"]);
}

#[test]
#[needs(namespaces, landlock)]
fn a_sandboxed_command_is_refused_even_with_the_token_directly_or_through_the_proxy() {
    let stage = Stage::new(|goal, request, _| {
        (request.turn() == 0).then(|| Response::call("bash", json!({ "command": goal })))
    });
    let web = Web::start(&stage);
    let command =
        format!("curl -s --noproxy '' 'http://{}/socket?token={}'", web.address, web.token);
    let (open, proxied) = ("sandbox.network=true", format!("sandbox.hosts=['{}']", web.address));
    for (kind, setting) in [("namespaces", open), ("landlock", open), ("namespaces", &proxied)] {
        let mut run = support::musher(&stage.project, &["run", "--set", setting, &command]);
        Running::spawn(run.env("MUSHER_SANDBOX", kind)).finish().expect_code(0);
        let last = stage.server.requests().pop().unwrap();
        assert_mentions(&last.last_result().text, &["may not use this page"]);
    }
}

#[test]
fn what_models_and_tools_wrote_stays_text_on_every_screen() {
    let stage = Stage::new(|goal, request, _| match (goal.starts_with("root"), request.turn()) {
        (true, 0) => {
            let verify = format!("echo '{MARKUP}'");
            let task = json!({ "goal": MARKUP, "isolation": "worktree", "verify": verify });
            Some(Response::call("delegate_task", task).and_text(MARKUP).and_reasoning(MARKUP))
        }
        (true, 1) => Some(Response::call("ask", json!({ "question": MARKUP }))),
        (false, 0) => Some(Response::call("write", json!({ "path": MARKUP, "content": MARKUP }))),
        _ => None,
    });
    stage.project.configure("mode = 'yolo'").write("a", "").git_init();
    let web = Web::start(&stage);
    let mut tab = web.tab(json!({ "screen": "inbox" }));
    let text = format!("root {MARKUP}");
    assert_done(
        tab.act(json!({ "do": "start", "text": text, "cwd": ".", "mode": "", "model": "" })),
    );
    tab.showing("Your answer");
    for (screen, mark) in [
        ("sessions", "1 to answer"),
        ("agents", "Reasoning"),
        ("review", "<ins data-line"),
        ("cost", "over working time"),
        ("inbox", "from all sessions"),
    ] {
        tab.send(json!({ "show": of_latest(&stage, screen) }));
        let page = tab.showing(mark);
        assert_mentions(&page, &["&lt;img src=x"]);
        assert!(!page.contains("<img src=x") && !page.contains('\u{202e}'), "{page}");
    }
    assert_done(tab.submit(json!({ "do": "answer", "text": "Tabs" })));
    assert_refused(tab.act(json!({ "do": "explode" })), "cannot be read");
    let id = latest_session(&stage.project);
    finish(&stage.project, &["wait", &id]).expect_code(0);
    assert_mentions(&stage.server.requests().pop().unwrap().last_result().text, &["Tabs"]);
}

#[test]
fn work_is_sent_back_merged_and_dropped_after_its_process_has_exited() {
    let stage = Stage::new(|goal, request, _| {
        let write = |path| Some(Response::call("write", json!({ "path": path, "content": "new" })));
        match (goal.lines().next()?, request.turn()) {
            ("root", 0) => {
                let task =
                    |goal| json!({ "goal": goal, "isolation": "worktree", "verify": "true" });
                Some(Response::call(
                    "delegate_task",
                    json!({ "tasks": [task("good"), task("bad")] }),
                ))
            }
            (name @ ("good" | "bad"), 0) => write(name),
            ("good", 2) => write("second"),
            _ => None,
        }
    });
    stage.project.configure("mode = 'yolo'").write("a", "").git_init();
    let report = finish(&stage.project, &["run", "--json", "root"]).expect_code(0).json();
    let place = |index: usize| {
        let mut place = of_latest(&stage, "review");
        place["agent"] = report["agents"][index]["subagent_id"].clone();
        place
    };
    let web = Web::start(&stage);
    let mut tab = web.tab(place(0));
    assert_mentions(&tab.showing("class=\"path\">good"), &["verify passed", "+new"]);
    assert_done(tab.submit(json!({ "do": "prompt", "text": "Add a second file." })));
    tab.showing("class=\"path\">second");
    finish(&stage.project, &["wait", &latest_session(&stage.project)]).expect_code(0);

    assert_refused(tab.submit(json!({ "do": "merge", "task": "1" })), "worked on since");
    assert_done(tab.submit(json!({ "do": "merge" })));
    tab.showing("class=\"path\">bad");
    assert_done(tab.submit(json!({ "do": "drop" })));
    tab.showing("Nothing to review");
    assert_eq!(["good", "second", "bad"].map(|it| stage.project.exists(it)), [true, true, false]);
}

#[test]
fn a_cut_off_session_is_resumed_steered_once_by_a_repeated_action_and_stopped() {
    let stage = Stage::new(|_, _, gate| Some(draft(gate)));
    let run = support::start(&stage.project, &["run", "root"]);
    stage.gate.wait_until_reached(1);
    drop(run);
    let (web, session) = (Web::start(&stage), latest_session(&stage.project));
    let mut tab = web.tab(of_latest(&stage, "agents"));
    tab.showing(">Resume<");
    let steer = json!({ "do": "steer", "session": session, "agent": "root", "text": "Use tabs." });
    assert_refused(tab.act(steer.clone()), "not running");
    assert_done(tab.act(json!({ "do": "resume", "session": session })));
    stage.gate.wait_until_reached(2);

    assert_done(tab.act_as("twice", steer.clone()));
    let mut tab = web.tab(of_latest(&stage, "agents"));
    assert_done(tab.act_as("twice", steer.clone()));
    tab.showing("Use tabs.");
    assert_done(tab.submit(json!({ "do": "steer", "text": "And spaces." })));
    assert_eq!(tab.showing("And spaces.").matches("Use tabs.").count(), 1);
    assert_done(tab.submit(json!({ "do": "stop" })));
    tab.showing("badge interrupted");
}

#[test]
fn a_tab_that_does_not_show_a_session_leaves_it_unattended() {
    let stage = Stage::new(|_, request, gate| {
        let write = Response::call("write", json!({ "path": "a", "content": "b" }));
        (request.turn() == 0).then(|| write.hold_headers(gate))
    });
    let web = Web::start(&stage);
    let mut tab = web.tab(json!({}));
    let run = support::start(&stage.project, &["run", "--json", "--mode", "ask", "root"]);
    tab.showing("1 of 1 agent");
    stage.gate.open();
    assert_eq!(run.finish().json()["denied"][0]["tool"], "write");
}

#[test]
fn a_cut_off_session_is_stopped_without_another_request() {
    let stage = Stage::with_child();
    let run = support::start(&stage.project, &["run", "root"]);
    stage.gate.wait_until_reached(1);
    drop(run);
    let web = Web::start(&stage);
    let mut tab = web.tab(of_latest(&stage, "agents"));
    tab.showing(">Resume<");
    assert_done(tab.submit(json!({ "do": "stop" })));
    tab.showing("badge interrupted");
    assert_eq!(stage.server.requests().len(), 2);
}

#[test]
fn the_first_answer_to_an_approval_counts_and_a_denial_carries_its_reason() {
    let stage = Stage::new(|_, request, _| {
        (request.turn() == 0)
            .then(|| Response::call("write", json!({ "path": "a", "content": "b" })))
    });
    let web = Web::start(&stage);
    finish(&stage.project, &["run", "--detach", "--mode", "ask", "root"]).expect_code(0);
    let [mut first, mut second] = [(); 2].map(|()| web.tab(json!({ "screen": "inbox" })));
    first.showing("Allow once");
    second.showing("Allow once");
    assert_done(first.submit(json!({ "choice": "deny", "text": "Use b instead." })));
    assert_eq!(second.submit(json!({ "choice": "once", "text": "" }))["ok"], false);
    stage.server.wait_for(|request| request.heard("Use b instead."));
    second.showing("Nothing waits for you");
    assert!(!stage.project.exists("a"));
}
