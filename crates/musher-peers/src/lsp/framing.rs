//! Sorts what a server prints into messages and junk.
//!
//! async-lsp's own reader gives up at the first stray line, and allocates whatever a header asks.

use std::io;

use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy,
};

use crate::{MAX_MESSAGE_BYTES, child::Tail};

/// A longer line is read in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// Passes on the messages in `output` until it ends.
pub(crate) async fn sift(
    output: impl AsyncRead + Unpin,
    mut messages: impl AsyncWrite + Unpin,
    junk: &Tail,
) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let (mut line, mut announced) = (Vec::new(), None);
    while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
        match (announced, content_length(&line)) {
            (_, Some(length)) => announced = Some(length),
            (Some(length), None) if line.trim_ascii().is_empty() => {
                if length > MAX_MESSAGE_BYTES as u64 {
                    let limit = MAX_MESSAGE_BYTES >> 20;
                    return Err(io::Error::other(format!("a message is over {limit} MiB")));
                }
                messages.write_all(format!("Content-Length: {length}\r\n\r\n").as_bytes()).await?;
                copy(&mut (&mut output).take(length), &mut messages).await?;
                announced = None;
            }
            (Some(_), None) => {}
            (None, None) => junk.push(&line),
        }
        line.clear();
    }
    Ok(())
}

/// What was printed without a newline may come before the header.
fn content_length(line: &[u8]) -> Option<u64> {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    line.rsplit_once("content-length:")?.1.trim().parse().ok()
}
