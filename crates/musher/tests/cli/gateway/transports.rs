//! The Unix socket and WebSocket, and who is let in.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
};

use musher_testkit::PATIENCE;
use tokio_tungstenite::tungstenite::{
    self, ClientRequestBuilder, Error, HandshakeError, Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use super::{client::Wire, *};

const TOKEN: &str = "open-sesame";

/// Starts a WebSocket gateway. Gives it, its URL, and what it said before that.
fn listen(stage: &Stage, token: Option<&str>) -> (Running, String, String) {
    let listen = ["gateway", "--listen", "ws://127.0.0.1:0", "--allow-origin", "https://app.test"];
    let mut command = support::musher(&stage.project, &listen);
    let gateway = Running::spawn(command.envs(token.map(|token| ("MUSHER_TOKEN", token))));
    let mut said = String::new();
    let line = gateway.stderr_line_where(|line| {
        said += line;
        line.starts_with("listening on ")
    });
    let url = line.trim_start_matches("listening on ").to_owned();
    (gateway, url, said.replace(&line, ""))
}

/// A client, or the HTTP status and the reason with which it was refused.
fn connect(url: &str, headers: &[(&str, &str)]) -> Result<Client, (u16, Value)> {
    let socket = TcpStream::connect(url.split('/').nth(2).expect("a host")).expect("a gateway");
    socket.set_read_timeout(Some(PATIENCE)).expect("a timeout");
    let request = ClientRequestBuilder::new(url.parse().expect("a URL"));
    let request = headers.iter().fold(request, |it, &(name, value)| it.with_header(name, value));
    match tungstenite::client(request, socket) {
        Ok((socket, _)) => Ok(Client::on(Wire::Web(Box::new(socket)))),
        Err(HandshakeError::Failure(Error::Http(response))) => {
            let body: Value = serde_json::from_slice(response.body().as_ref().expect("a body"))
                .expect("a JSON body");
            Err((response.status().as_u16(), body["error"]["data"]["reason"].clone()))
        }
        Err(error) => panic!("no answer to the handshake: {error}"),
    }
}

#[test]
fn websocket_needs_the_token_and_a_known_origin_and_a_refusal_disturbs_nobody() {
    let stage = Stage::with_child();
    let (_gateway, url, said) = listen(&stage, Some(TOKEN));
    assert_eq!(said, "");
    let bearer = format!("Bearer {TOKEN}");
    let mut client = connect(&url, &[("Authorization", &bearer)]).unwrap().begin();

    let with_token = format!("{url}?token={TOKEN}");
    for (url, header, status, reason) in [
        (&url, ("Accept", "*/*"), 401, "unauthorized"),
        (&url, ("Authorization", "Bearer open"), 401, "unauthorized"),
        (&with_token, ("Origin", "https://other.test"), 403, "forbidden"),
        (&with_token.replace("/api/ws", "/"), ("Accept", "*/*"), 404, "invalid_request"),
    ] {
        assert_eq!(connect(url, &[header]).err(), Some((status, json!(reason))));
    }
    connect(&with_token, &[("Origin", "https://app.test")]).unwrap().event("gateway.ready");

    let child = client.child("child");
    assert_eq!(client.steer(&child, "over the web"), "queued");
    stage.gate.open();
    stage.server.wait_for(|request| request.heard("over the web"));
}

#[test]
fn a_request_that_is_no_handshake_or_has_too_long_a_head_is_refused() {
    let stage = Stage::with_child();
    let (_gateway, url, _) = listen(&stage, Some(TOKEN));
    for (padding, status) in [(1, "426"), (33 << 10, "431")] {
        let mut socket = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let head =
            format!("GET /api/ws?token={TOKEN} HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(padding));
        socket.write_all(head.as_bytes()).unwrap();
        let line = BufReader::new(socket).lines().next().unwrap().unwrap();
        assert_eq!(line.split(' ').nth(1), Some(status), "{line}");
    }
}

#[test]
fn without_a_token_a_new_one_is_printed_each_time() {
    let stage = Stage::with_child();
    let [(_first, url, said), (_second, _, said_next)] =
        [None, Some("")].map(|token| listen(&stage, token));
    let [token, next] = [&said, &said_next].map(|said| said.strip_prefix("token: ").unwrap());
    connect(&format!("{url}?token={token}"), &[]).unwrap().create();
    assert!(connect(&format!("{url}?token={next}"), &[]).is_err());
}

#[test]
fn a_bad_websocket_message_is_refused_and_only_a_broken_one_ends_the_connection() {
    let stage = Stage::with_child();
    let (_gateway, url, _) = listen(&stage, Some(TOKEN));
    let not_utf8 = Frame::message(vec![0xff], OpCode::Data(Data::Text), true);
    for (message, reason, closing_code) in [
        (Message::binary(b"{}".to_vec()), "invalid_request", None),
        (Message::text("{"), "not_json", None),
        (Message::Frame(not_utf8), "not_json", Some(1007)),
        (Message::text("x".repeat((16 << 20) + 1)), "frame_too_large", Some(1009)),
    ] {
        let mut client = connect(&format!("{url}?token={TOKEN}"), &[]).unwrap();
        let Wire::Web(socket) = &mut client.wire else { unreachable!() };
        socket.send(message).unwrap();
        let refusal = client.frame_where(|frame| frame["error"].is_object());
        assert_eq!(refusal["error"]["data"]["reason"], reason);
        match (&mut client.wire, closing_code) {
            (Wire::Web(socket), Some(code)) => {
                let closing = socket.read().unwrap();
                assert!(matches!(closing, Message::Close(Some(it)) if u16::from(it.code) == code));
            }
            _ => _ = client.create(),
        }
    }
}

#[test]
fn the_unix_socket_is_private_and_takes_the_place_of_nothing_that_is_in_use() {
    let stage = Stage::with_child();
    let _gateway = stage.listen();
    assert_eq!(fs::metadata(stage.socket()).unwrap().permissions().mode() & 0o777, 0o600);
    stage.project.write("notes", "mine");
    for (address, cause) in [
        (format!("unix:{}", stage.socket().display()), "another process listens"),
        ("unix:notes".into(), "a file of that name exists"),
        ("http://127.0.0.1:0".into(), "ws://HOST:PORT"),
    ] {
        let refused = support::finish(&stage.project, &["gateway", "--listen", &address]);
        assert_mentions(&refused.expect_code(2).stderr, &[cause]);
    }
    assert_eq!(stage.project.read("notes"), "mine");
    stage.connect().create();
}

#[needs(python_3_10)]
#[test]
fn a_command_that_an_agent_runs_is_refused_at_the_unix_socket() {
    let stage = Stage::new(|_, request, _| {
        let command = "python3 -c \"import socket; s = socket.socket(socket.AF_UNIX); \
                       s.connect('../gateway.sock'); print(s.makefile().readline())\"";
        (request.turn() == 0).then(|| Response::call("bash", json!({ "command": command })))
    });
    stage.project.configure("mode = 'yolo'");
    let _gateway = stage.listen();
    let output = stage.connect().begin().event("tool.complete")["output"].to_string();
    assert_mentions(&output, &["forbidden", "commands that an agent runs"]);
}
