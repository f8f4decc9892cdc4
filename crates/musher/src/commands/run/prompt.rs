//! The prompt, from the arguments and standard input.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use musher_host::task::blocking;
use musher_protocol::limits::MAX_PROMPT_BYTES;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    stdio::stdin,
    termios::isatty,
};

use super::writers;
use crate::{exit::Failure, output};

/// How long to wait for piped input when the prompt is already given and no command writes to it.
/// Many programs start their children with a pipe that they never write to or close.
const MAX_SILENCE_S: i64 = 3;

/// What parts the arguments from the input that is piped in with them.
pub(super) const BEFORE_PIPED: &str = "\n\n<stdin>\n";

/// Gives `None` only for a session that is being resumed, which needs no prompt.
pub(super) async fn gather(words: &[String], is_resumed: bool) -> Result<Option<String>, Failure> {
    let (dashes, words): (Vec<_>, Vec<_>) =
        words.iter().map(String::as_str).partition(|word| *word == "-");
    let typed = words.join(" ");
    let is_typed = !typed.trim().is_empty();

    let piped = if dashes.is_empty() && isatty(stdin()) {
        String::new()
    } else if dashes.is_empty() && (is_typed || is_resumed) && !is_input_coming().await {
        output::tell(format!(
            "warning: standard input stayed silent for {MAX_SILENCE_S} s and is skipped; add `-` \
             to wait for it, or `< /dev/null` to start at once"
        ))
        .await;
        String::new()
    } else {
        read_input().await?
    };

    let prompt = match (is_typed, !piped.trim().is_empty()) {
        (true, true) => format!("{typed}{BEFORE_PIPED}{}\n</stdin>", without_line_end(&piped)),
        (true, false) => typed,
        (false, true) => without_line_end(&piped).to_owned(),
        (false, false) if is_resumed && words.is_empty() && dashes.is_empty() => return Ok(None),
        (false, false) => {
            return Err(Failure::usage(
                "there is no prompt; give one, as in `musher run \"fix the failing test\"`, or \
                 pipe one in",
            ));
        }
    };
    if prompt.len() > MAX_PROMPT_BYTES { Err(too_long()) } else { Ok(Some(prompt)) }
}

async fn is_input_coming() -> bool {
    let is_silent_for = |tv_sec| {
        let (input, limit) = (stdin(), Timespec { tv_sec, tv_nsec: 0 });
        retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&limit))) == Ok(0)
    };
    if !is_silent_for(0) || !blocking(move || is_silent_for(MAX_SILENCE_S)).await {
        return true;
    }
    if blocking(writers::are_other_commands).await {
        output::tell("waiting for the command that writes to standard input").await;
        return true;
    }
    // The writer may have written and ended during the search for it.
    !is_silent_for(0)
}

async fn read_input() -> Result<String, Failure> {
    let bytes = blocking(read_to_limit).await.map_err(|error| {
        Failure::usage(format!("cannot read standard input: {error}; add `< /dev/null` to skip it"))
    })?;
    if bytes.len() > MAX_PROMPT_BYTES {
        return Err(too_long());
    }
    if bytes.contains(&0) {
        return Err(Failure::usage(
            "standard input is binary or UTF-16; pipe in UTF-8 text (`iconv` converts it), or \
             name the file in the prompt",
        ));
    }
    let text = String::from_utf8_lossy(&bytes);
    // A diff often holds a few lines in an older encoding, and is still worth reading.
    if matches!(text, Cow::Owned(_)) {
        let warning =
            "warning: standard input is not all UTF-8; the other bytes are sent as U+FFFD";
        output::tell(warning).await;
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Reads to the end, or to one byte past the limit.
fn read_to_limit() -> io::Result<Vec<u8>> {
    let (mut input, mut bytes) = (io::stdin().take(MAX_PROMPT_BYTES as u64 + 1), Vec::new());
    loop {
        match input.read_to_end(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                _ = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None);
            }
            read => return read.map(|_| bytes),
        }
    }
}

fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

fn too_long() -> Failure {
    Failure::usage(format!(
        "the prompt and its piped input are over {} MiB; save the input to a file and name the \
         file in the prompt",
        MAX_PROMPT_BYTES >> 20
    ))
}
