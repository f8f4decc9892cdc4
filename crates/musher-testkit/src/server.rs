//! The scripted model server.

use std::{
    cell::RefCell,
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddr},
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Instant,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    runtime,
    sync::oneshot,
    task::{LocalSet, spawn_local},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    Api, Request, Response,
    history::{History, Refusal},
    http::{Connection, HttpRequest},
    platforms,
    render::render,
    response::Action,
    tls,
    watched::{PATIENCE, Watched},
};

/// Connections that may wait to be accepted, and open files that the process asks to be allowed.
const MAX_CONNECTIONS: u32 = 8192;
/// Requests that the message of a failed wait lists.
const MAX_LISTED_REQUESTS: usize = 20;

/// A model server on loopback, on a thread of its own, that speaks every [`Api`].
///
/// An invalid request gets the vendor's error, and one that makes the script panic a 400. Either is a
/// *fault*: it fails the test at the server's next wait or when it is dropped.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    scheme: &'static str,
    log: Arc<Watched<Log>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug, Default)]
struct Log {
    requests: Vec<Arc<Request>>,
    faults: Vec<String>,
    pages: HashMap<String, (u16, String)>,
    /// Each request that was not for a model.
    visits: Vec<HttpRequest>,
}

impl Server {
    /// Starts a server that answers each valid request with what `script` returns.
    ///
    /// The script runs on the server's one thread, so it must not block: use a [`Gate`](crate::Gate).
    pub fn start(script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        Self::launch(Box::new(script), None)
    }

    /// As [`Server::start`], over HTTPS with the certificate in [`CERTIFICATE_FILE`](tls::CERTIFICATE_FILE).
    pub fn start_https(script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        Self::launch(Box::new(script), Some(tls::acceptor()))
    }

    fn launch(script: Script, tls: Option<TlsAcceptor>) -> Self {
        let scheme = if tls.is_some() { "https" } else { "http" };
        allow_many_connections();
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("a runtime for the scripted server");
        let listener = {
            let _context = runtime.enter();
            listen().expect("a loopback port for the scripted server")
        };
        let address = listener.local_addr().expect("the address of a bound socket");
        let log = Arc::<Watched<Log>>::default();
        let responder = Responder { script, tls, log: Arc::clone(&log) };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let tasks = LocalSet::new();
            tasks.spawn_local(accept(listener, responder));
            let _ = tasks.block_on(&runtime, stopped);
        });
        let server = Self { address, scheme, log, running: Some((stop, thread)) };
        server.publish("/v1/models", 200, r#"{"data": [{"id": "scripted"}]}"#);
        server
    }

    /// Starts a server that gives these responses in order. A request too many is a fault.
    pub fn replying(responses: impl IntoIterator<Item = Response>) -> Self {
        let mut responses = Vec::from_iter(responses).into_iter();
        Self::start(move |_| responses.next().expect("a response left for this request"))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `base_url` for any [`Api`].
    pub fn base_url(&self) -> String {
        format!("{}://{}/v1", self.scheme, self.address)
    }

    /// Answers every request for `path` in this way. At first only `/v1/models` is there.
    pub fn publish(&self, path: &str, status: u16, body: impl ToString) {
        self.log.lock().pages.insert(path.into(), (status, body.to_string()));
    }

    /// The headers of each request for `path` so far.
    pub fn visits(&self, path: &str) -> Vec<Vec<(String, String)>> {
        let log = self.log.lock();
        log.visits.iter().filter(|it| page_of(it).0 == path).map(|it| it.headers.clone()).collect()
    }

    /// The query or the body of each request for `path` so far.
    pub fn inputs(&self, path: &str) -> Vec<String> {
        let log = self.log.lock();
        let visits = log.visits.iter().filter(|it| page_of(it).0 == path);
        visits.map(|it| [page_of(it).1, &it.body].concat()).collect()
    }

    /// The valid requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.log.lock().requests.clone()
    }

    /// The requests so far whose [task](Request::task) contains `text`.
    pub fn requests_for(&self, text: &str) -> Vec<Arc<Request>> {
        self.requests().into_iter().filter(|request| request.task().contains(text)).collect()
    }

    /// The first request, past or future, that satisfies `is_wanted`.
    #[track_caller]
    pub fn wait_for(&self, mut is_wanted: impl FnMut(&Request) -> bool) -> Arc<Request> {
        let mut seen = 0;
        let found = self.log.wait(|log| {
            let unseen = &log.requests[std::mem::replace(&mut seen, log.requests.len())..];
            let found = unseen.iter().find(|request| is_wanted(request)).cloned();
            (found.is_some() || !log.faults.is_empty()).then_some(found)
        });
        self.assert_no_faults();
        let Some(request) = found.flatten() else {
            let requests = self.requests();
            let latest = &requests[requests.len().saturating_sub(MAX_LISTED_REQUESTS)..];
            let latest: Vec<_> = latest.iter().map(|request| request.summary()).collect();
            panic!("no such request in {PATIENCE:?}; the latest were:\n{}", latest.join("\n"));
        };
        request
    }

    /// The faults so far, which then no longer fail the test.
    pub fn take_faults(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().faults)
    }

    #[track_caller]
    fn assert_no_faults(&self) {
        let faults = self.take_faults();
        assert!(faults.is_empty(), "the scripted server saw faults:\n{}", faults.join("\n"));
    }
}

impl Drop for Server {
    #[expect(clippy::print_stderr, reason = "a fault is often why the test is already failing")]
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
        if thread::panicking() {
            self.take_faults().iter().for_each(|fault| eprintln!("scripted server: {fault}"));
        } else {
            self.assert_no_faults();
        }
    }
}

/// The usual soft limit of 1,024 open files is too few for a thousand streams.
fn allow_many_connections() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(MAX_CONNECTIONS.into());
    if current.is_some_and(|current| current < wanted) {
        // If this is refused, a test that needs the files fails at `accept`, with the reason.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

fn listen() -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(MAX_CONNECTIONS)
}

async fn accept(listener: TcpListener, responder: Responder) {
    let responder = Rc::new(RefCell::new(responder));
    for number in 0.. {
        match listener.accept().await {
            Ok((stream, _)) => drop(spawn_local(serve(stream, number, Rc::clone(&responder)))),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => return responder.borrow().note_fault(format!("cannot accept: {error}")),
        }
    }
}

async fn serve(
    stream: TcpStream,
    number: usize,
    responder: Rc<RefCell<Responder>>,
) -> io::Result<()> {
    let tls = responder.borrow().tls.clone();
    let mut connection = Connection::new(stream, tls).await?;
    loop {
        let request = connection.read_request().await?;
        let (head, body) = responder.borrow_mut().answer(request, number);
        connection.respond(&head, body).await?;
    }
}

/// A request's path and query.
fn page_of(http: &HttpRequest) -> (&str, &str) {
    http.path.split_once('?').unwrap_or((&http.path, ""))
}

/// The format, and the model if the path names it.
fn route(method: &str, path: &str) -> Option<(Api, Option<String>)> {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    match path.strip_prefix("/v1/").filter(|_| method == "POST")? {
        "chat/completions" => Some((Api::OpenaiChat, None)),
        "responses" => Some((Api::OpenaiResponses, None)),
        "messages" => Some((Api::Anthropic, None)),
        other => {
            let model = other.strip_prefix("models/")?.strip_suffix(":streamGenerateContent")?;
            query.contains("alt=sse").then(|| (Api::Gemini, Some(model.into())))
        }
    }
}

type Script = Box<dyn FnMut(&Request) -> Response + Send>;

struct Responder {
    script: Script,
    tls: Option<TlsAcceptor>,
    log: Arc<Watched<Log>>,
}

impl Responder {
    fn answer(&mut self, http: HttpRequest, connection: usize) -> (Response, Vec<Action>) {
        let arrived = Instant::now();
        if http.method == "GET" || self.log.lock().pages.contains_key(page_of(&http).0) {
            return self.show(http);
        }
        let (path, plain) = match platforms::unwrap(&http) {
            Ok(unwrapped) => unwrapped,
            Err(reason) => return self.refuse(Api::Gemini, reason.into(), &http.body),
        };
        let Some((api, model_in_path)) = route(&http.method, &path) else {
            let refusal = Refusal::from(format!("no route for {} {}", http.method, http.path));
            return self.refuse(Api::OpenaiChat, Refusal { status: 404, ..refusal }, &http.body);
        };
        let HttpRequest { path, headers, body, .. } = http;
        let history = match History::read(api, &headers, &plain) {
            Ok(history) => history,
            Err(refusal) => return self.refuse(api, refusal, &body),
        };
        let History { model, system, tools, messages, media } = history;
        let index = self.log.lock().requests.len();
        let request = Arc::new(Request {
            index,
            connection,
            arrived,
            api,
            path,
            headers,
            body,
            model: model_in_path.unwrap_or(model),
            system,
            tools,
            messages,
            media,
        });
        self.log.update(|log| log.requests.push(Arc::clone(&request)));
        self.run_script(&request)
    }

    fn show(&self, http: HttpRequest) -> (Response, Vec<Action>) {
        let mut log = self.log.lock();
        let (status, body) =
            log.pages.get(page_of(&http).0).cloned().unwrap_or((404, String::new()));
        log.visits.push(http);
        (Response::status(status, ""), vec![Action::Send(body)])
    }

    fn run_script(&mut self, request: &Request) -> (Response, Vec<Action>) {
        match panic::catch_unwind(AssertUnwindSafe(|| (self.script)(request))) {
            Ok(response) => {
                let body = render(&response, request);
                (response, body)
            }
            Err(payload) => {
                let cause = payload.downcast_ref::<String>().map(String::as_str);
                let cause = cause.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
                let message = format!("the script panicked on {}: {cause}", request.summary());
                self.refuse(request.api, message.into(), &request.body)
            }
        }
    }

    fn refuse(&self, api: Api, refusal: Refusal, body: &str) -> (Response, Vec<Action>) {
        let tail = &body[body.ceil_char_boundary(body.len().saturating_sub(2000))..];
        self.note_fault(format!("{}, in a request that ends: {tail}", refusal.message));
        (Response::status(refusal.status, ""), vec![Action::Send(refusal.body(api).to_string())])
    }

    fn note_fault(&self, fault: String) {
        self.log.update(|log| log.faults.push(fault));
    }
}
