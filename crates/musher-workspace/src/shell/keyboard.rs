//! Typing into a job's terminal.

use std::{sync::Mutex, time::Duration};

use musher_host::Terminal;
use musher_policy::Started;
use musher_protocol::lock;
use tokio::time::timeout;

/// Bytes of one input, with what was typed before it on the same line.
const MAX_INPUT_BYTES: usize = 64 << 10;
/// How long a job has to take an input.
const PATIENCE: Duration = Duration::from_secs(5);
/// Ctrl-C, which discards the line.
pub(crate) const INTERRUPT: &str = "\x03";

pub(crate) struct Keyboard {
    terminal: Terminal,
    pub(crate) started: Started,
    /// What has been typed since the last line was ended.
    line: Mutex<String>,
}

impl Keyboard {
    pub(super) fn new(terminal: Terminal, started: Started) -> Self {
        Self { terminal, started, line: Mutex::default() }
    }

    /// `text` from the start of its first line, so that a command is judged whole however it is split.
    pub(crate) fn in_context(&self, text: &str) -> Result<String, String> {
        let whole = format!("{}{text}", lock(&self.line));
        let fix = "Nothing was typed. Put it in a file, and have the program read that.";
        if whole.len() > MAX_INPUT_BYTES {
            return Err(format!("The input is longer than {MAX_INPUT_BYTES} bytes. {fix}"));
        }
        match self.terminal.max_line_bytes() {
            Some(limit) if whole.lines().any(|line| line.len() > limit) => {
                Err(format!("The terminal would cut a line at {limit} bytes. {fix}"))
            }
            _ => Ok(whole),
        }
    }

    /// Types `text`, whose line ends are `\n`.
    pub(crate) async fn type_in(&self, text: &str) -> Result<(), String> {
        // What the Enter key sends. A program that reads single keys expects nothing else.
        let keys = text.replace('\n', "\r");
        let mut rest = keys.as_bytes();
        let typed = timeout(PATIENCE, self.terminal.type_in(&mut rest)).await;
        let count = text.len() - rest.len();

        let mut line = lock(&self.line);
        line.push_str(&text[..text.floor_char_boundary(count)]);
        let mut ends = line.rmatch_indices(['\n', '\x03']).map(|(at, _)| at);
        let ended = ends.find(|&at| !line[..=at].ends_with("\\\n")).map_or(0, |at| at + 1);
        line.drain(..ended);
        match typed {
            Ok(Ok(())) => Ok(()),
            _ => Err(format!("The job took only the first {count} of {} bytes.", text.len())),
        }
    }
}
