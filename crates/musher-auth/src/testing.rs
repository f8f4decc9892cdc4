//! An authorisation server on loopback, for tests. It runs on a thread, so tests need no runtime.
//!
//! Its tokens are `access-N` and `refresh-N`, counting from 1, and a refresh token works once.
//! It also publishes what an MCP server at its `/mcp` would, for a sign-in by that URL.

#![expect(clippy::unwrap_used, reason = "a fixture that cannot be set up fails its test")]

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
};

use musher_host::task;
use musher_protocol::OAuthSettings;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::browser::challenge;

/// The only client that the server knows.
pub const CLIENT_ID: &str = "musher-test";
/// The code that the device flow shows.
pub const USER_CODE: &str = "WDJB-MJHT";

/// The fields of a request.
pub type Fields = HashMap<String, String>;

/// The server. It approves every sign-in at once, and stops when dropped.
#[derive(Debug)]
pub struct AuthServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    issued: u32,
    life_s: u64,
    requests: Vec<Fields>,
    scripted: VecDeque<(u16, Value)>,
    authorized: Option<Fields>,
    gate: Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>,
    /// The replies that are always the same, by path.
    documents: Value,
    is_stopped: bool,
}

/// Holds back one reply of the token endpoint until it is dropped.
#[derive(Debug)]
pub struct Gate {
    reached: mpsc::Receiver<()>,
    _open: mpsc::Sender<()>,
}

impl Gate {
    /// Blocks until the request has been carried out and its reply is being held.
    pub fn wait(&self) {
        self.reached.recv().unwrap();
    }
}

impl AuthServer {
    /// Starts a server whose tokens last an hour.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(Mutex::new(State {
            life_s: 3600,
            documents: documents(address),
            ..State::default()
        }));
        let shared = state.clone();
        let accept = move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().unwrap().is_stopped) {
                // A client that hangs up is the test's business.
                let _ = stream.and_then(|stream| serve(&stream, &shared));
            }
        };
        task::thread("auth-server", accept).unwrap();
        Self { address, state }
    }

    /// The URL of `path` here.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Changes a field of the metadata at `path`, or of the reply from `/register`.
    pub fn amend(&self, path: &str, field: &str, value: Value) {
        self.state.lock().unwrap().documents[path][field] = value;
    }

    /// Settings for the device flow, which polls after one second.
    pub fn device_settings(&self) -> OAuthSettings {
        OAuthSettings {
            client_id: CLIENT_ID.into(),
            token_url: format!("http://{}/token", self.address),
            device_url: Some(format!("http://{}/device", self.address)),
            authorize_url: None,
            scopes: vec!["read".into(), "write".into()],
        }
    }

    /// Settings for the authorization code flow. [`browse`] plays the user.
    pub fn browser_settings(&self) -> OAuthSettings {
        let authorize_url = Some(format!("http://{}/authorize", self.address));
        OAuthSettings { device_url: None, authorize_url, ..self.device_settings() }
    }

    /// Sets how long tokens last from now on. With 0 they are born expired.
    pub fn set_life_s(&self, life_s: u64) {
        self.state.lock().unwrap().life_s = life_s;
    }

    /// Queues a reply that the token endpoint gives in place of carrying out a request.
    pub fn script(&self, status: u16, body: Value) {
        self.state.lock().unwrap().scripted.push_back((status, body));
    }

    /// Holds back the token endpoint's next reply.
    pub fn hold(&self) -> Gate {
        let ((tell, reached), (_open, opened)) = (mpsc::channel(), mpsc::channel());
        self.state.lock().unwrap().gate = Some((tell, opened));
        Gate { reached, _open }
    }

    /// The newest access token.
    pub fn access_token(&self) -> String {
        format!("access-{}", self.state.lock().unwrap().issued)
    }

    /// Every request that the token endpoint has had.
    pub fn requests(&self) -> Vec<Fields> {
        self.state.lock().unwrap().requests.clone()
    }

    /// How many of them asked for a refresh, with or without success.
    pub fn refreshes(&self) -> usize {
        self.requests().iter().filter(|fields| fields.contains_key("refresh_token")).count()
    }
}

impl Drop for AuthServer {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_stopped = true;
        let _wakes_the_thread = TcpStream::connect(self.address);
    }
}

/// Opens a loopback `url` as a browser would, and returns the last response. It blocks.
pub fn browse(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let target = &url[url::Position::BeforePath..];
    write!(stream, "GET {target} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n").unwrap();
    let response = io::read_to_string(stream).unwrap();
    response
        .lines()
        .find_map(|line| line.strip_prefix("location: "))
        .map(browse)
        .unwrap_or(response)
}

fn documents(address: SocketAddr) -> Value {
    let url = |path| format!("http://{address}{path}");
    json!({
        "/.well-known/oauth-protected-resource/mcp": {
            "resource": url("/mcp"),
            "authorization_servers": [url("")],
            "scopes_supported": ["read"],
        },
        "/.well-known/oauth-authorization-server": {
            "issuer": url(""),
            "authorization_endpoint": url("/authorize"),
            "token_endpoint": url("/token"),
            "registration_endpoint": url("/register"),
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        },
        "/register": {"client_id": CLIENT_ID},
    })
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, &body));
    let fields: Fields = form_urlencoded::parse(query.as_bytes()).into_owned().collect();

    let mut location = String::new();
    let document = state.lock().unwrap().documents[path].clone();
    let (status, reply) = match path {
        _ if !document.is_null() => (200, document),
        _ if fields.get("client_id").is_none_or(|id| id != CLIENT_ID) => {
            (401, json!({"error": "invalid_client"}))
        }
        "/device" => {
            let page = format!("http://{}/activate", stream.local_addr()?);
            let reply = json!({"device_code": "device-code", "user_code": USER_CODE,
                "verification_uri": page, "interval": 1, "expires_in": 60});
            (200, reply)
        }
        "/authorize" => {
            let (back, nonce) = (&fields["redirect_uri"], &fields["state"]);
            location = format!("location: {back}?code=browser-code&state={nonce}\r\n");
            state.lock().unwrap().authorized = Some(fields);
            (302, Value::Null)
        }
        "/token" => {
            let reply = state.lock().unwrap().token(fields);
            let gate = state.lock().unwrap().gate.take();
            if let Some((tell, opened)) = gate {
                let _ = (tell.send(()), opened.recv());
            }
            reply
        }
        _ => (404, Value::Null),
    };
    let response = format!("HTTP/1.1 {status} -\r\n{location}connection: close\r\n\r\n{reply}");
    stream.write_all(response.as_bytes())
}

impl State {
    fn token(&mut self, fields: Fields) -> (u16, Value) {
        self.requests.push(fields.clone());
        if let Some(reply) = self.scripted.pop_front() {
            return reply;
        }
        let field = |name| fields.get(name).map_or("", String::as_str);
        let is_valid = match field("grant_type") {
            "refresh_token" => field("refresh_token") == format!("refresh-{}", self.issued),
            "urn:ietf:params:oauth:grant-type:device_code" => field("device_code") == "device-code",
            "authorization_code" => self.authorized.take().is_some_and(|asked| {
                field("code") == "browser-code"
                    && asked["redirect_uri"] == field("redirect_uri")
                    && asked["code_challenge"] == challenge(field("code_verifier"))
            }),
            _ => false,
        };
        if !is_valid {
            return (400, json!({"error": "invalid_grant"}));
        }
        self.issued += 1;
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", self.issued));
        let tokens = json!({"access_token": access, "refresh_token": refresh,
            "token_type": "Bearer", "expires_in": self.life_s});
        (200, tokens)
    }
}
