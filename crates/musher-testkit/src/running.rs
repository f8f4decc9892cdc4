//! A program under test.

use std::{
    fmt,
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, mpsc},
    thread,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::Value;

use crate::{
    request::parse_json,
    watched::{PATIENCE, Watched},
};

/// Bytes from the end of each output that a failure shows.
const MAX_SHOWN_BYTES: usize = 8 << 10;

/// A started program whose output is collected as it comes. It is killed when this is dropped.
#[derive(Debug)]
pub struct Running {
    child: Child,
    input: Option<mpsc::Sender<Vec<u8>>>,
    seen: Arc<Watched<Seen>>,
}

#[derive(Debug, Default)]
struct Seen {
    stdout: Output,
    stderr: Output,
    has_exited: bool,
}

#[derive(Debug, Default)]
struct Output {
    bytes: Vec<u8>,
    /// How far lines have been handed out.
    taken_bytes: usize,
    /// How far after that there is known to be no line end.
    searched_bytes: usize,
    is_closed: bool,
}

type Pick = fn(&mut Seen) -> &mut Output;

impl Running {
    /// Starts `command`, with the standard input that it has.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = must("start", command.get_program().as_ref(), spawned);
        let seen = Arc::<Watched<Seen>>::default();
        collect(child.stdout.take().expect("a pipe"), &seen, |seen| &mut seen.stdout);
        collect(child.stderr.take().expect("a pipe"), &seen, |seen| &mut seen.stderr);
        let (pid, watched) = (Pid::from_child(&child), Arc::clone(&seen));
        thread::spawn(move || {
            // The process is left unreaped, so that its id stays safe to signal.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            watched.update(|seen| seen.has_exited = true);
        });
        let input = child.stdin.take().map(|mut stdin| {
            let (input, queued) = mpsc::channel::<Vec<u8>>();
            thread::spawn(move || queued.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
            input
        });
        Self { child, input, seen }
    }

    /// Starts `command` with a pipe for its standard input.
    #[track_caller]
    pub fn spawn_with_input(command: &mut Command) -> Self {
        Self::spawn(command.stdin(Stdio::piped()))
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends `signal` to this one process.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a process of our own");
    }

    /// Queues `bytes` for standard input, without waiting for the program to read them.
    #[track_caller]
    pub fn send(&self, bytes: impl Into<Vec<u8>>) {
        let input = self.input.as_ref().expect("open input: see `Running::spawn_with_input`");
        if input.send(bytes.into()).is_err() {
            self.fail("the program closed its input");
        }
    }

    /// Queues `line`, which may be a JSON value, and a line end for standard input.
    #[track_caller]
    pub fn send_line(&self, line: impl fmt::Display) {
        self.send(format!("{line}\n"));
    }

    /// Closes standard input after what is queued.
    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// The next line of standard output.
    #[track_caller]
    pub fn stdout_line(&self) -> String {
        self.stdout_line_where(|_| true)
    }

    /// Skips to the next line of standard output that satisfies `is_wanted`.
    #[track_caller]
    pub fn stdout_line_where(&self, is_wanted: impl FnMut(&str) -> bool) -> String {
        self.line_where(|seen| &mut seen.stdout, is_wanted)
    }

    /// Skips to the next line of standard error that satisfies `is_wanted`.
    #[track_caller]
    pub fn stderr_line_where(&self, is_wanted: impl FnMut(&str) -> bool) -> String {
        self.line_where(|seen| &mut seen.stderr, is_wanted)
    }

    /// As [`Running::stdout_line_where`], for output in which every line must be JSON.
    #[track_caller]
    pub fn stdout_json_where(&self, mut is_wanted: impl FnMut(&Value) -> bool) -> Value {
        let mut value = Value::Null;
        self.stdout_line_where(|line| {
            value = parse_json("a line of standard output", line);
            is_wanted(&value)
        });
        value
    }

    /// Closes standard input, and waits until the program has exited and its outputs have closed.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.close_input();
        let texts = self.seen.wait(|Seen { stdout, stderr, has_exited }| {
            (*has_exited && stdout.is_closed && stderr.is_closed)
                .then(|| (stdout.tail(usize::MAX), stderr.tail(usize::MAX)))
        });
        let Some((stdout, stderr)) = texts else {
            let has_exited = self.seen.lock().has_exited;
            let what = if has_exited { "a descendant holds its output" } else { "it still runs" };
            self.fail(&format!("waited {PATIENCE:?} for the program to end, but {what}"));
        };
        Finished { status: self.child.wait().expect("an exit status"), stdout, stderr }
    }

    #[track_caller]
    fn line_where(&self, pick: Pick, mut is_wanted: impl FnMut(&str) -> bool) -> String {
        let found = self.seen.wait(|seen| {
            let output = pick(seen);
            let line = std::iter::from_fn(|| output.take_line()).find(|line| is_wanted(line));
            (line.is_some() || output.is_closed).then_some(line)
        });
        match found {
            Some(Some(line)) => line,
            Some(None) => self.fail("the output ended without such a line"),
            None => self.fail(&format!("no such line in {PATIENCE:?}")),
        }
    }

    #[track_caller]
    fn fail(&self, cause: &str) -> ! {
        let seen = self.seen.lock();
        let [stdout, stderr] = [&seen.stdout, &seen.stderr].map(|it| it.tail(MAX_SHOWN_BYTES));
        panic!("{cause}\n{}", both_outputs(&stdout, &stderr));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    fn take_line(&mut self) -> Option<String> {
        let rest = &self.bytes[self.taken_bytes..];
        let last = (self.is_closed && !rest.is_empty()).then_some(rest.len());
        let searched = std::mem::replace(&mut self.searched_bytes, rest.len());
        let end = rest[searched..].iter().position(|&byte| byte == b'\n');
        let length = end.map(|end| searched + end).or(last)?;
        self.searched_bytes = 0;
        self.taken_bytes += rest.len().min(length + 1);
        Some(String::from_utf8_lossy(&rest[..length]).into_owned())
    }

    fn tail(&self, max_bytes: usize) -> String {
        String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(max_bytes)..]).into()
    }
}

fn collect(mut pipe: impl Read + Send + 'static, seen: &Arc<Watched<Seen>>, pick: Pick) {
    let seen = Arc::clone(seen);
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        loop {
            match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return seen.update(|seen| pick(seen).is_closed = true),
                Ok(length) => seen.update(|seen| pick(seen).bytes.extend(&buffer[..length])),
            }
        }
    });
}

fn both_outputs(stdout: &str, stderr: &str) -> String {
    format!("--- stdout\n{stdout}\n--- stderr\n{stderr}")
}

/// A program that has ended. Its `Display` shows all of this, for an assertion's message.
#[derive(Debug, Clone)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// All of its standard output, including lines already read.
    pub stdout: String,
    /// All of its standard error.
    pub stderr: String,
}

impl Finished {
    /// Fails the test, showing the output, unless the exit code is `code`.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit code {code}, got {self}");
        self
    }

    /// Standard output, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json("standard output", &self.stdout)
    }

    /// Standard output, which must be one JSON value a line.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| parse_json("a line of standard output", line)).collect()
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.status, both_outputs(&self.stdout, &self.stderr))
    }
}

#[track_caller]
pub(crate) fn must<T>(verb: &str, path: &Path, result: io::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("cannot {verb} {}: {error}", path.display()),
    }
}
