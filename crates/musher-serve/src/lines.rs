//! Reads lines of a bounded length.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Bytes in one line or WebSocket message: twice the longest prompt, which JSON makes longer.
pub(crate) const MAX_FRAME_BYTES: usize = 16 << 20;

/// A line was over [`MAX_FRAME_BYTES`], and has been skipped.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TooLong;

pub(crate) struct Lines<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(input: R) -> Self {
        Self(BufReader::new(input))
    }

    /// The next line without its end, or `None` once the input has ended or broken. Cancelling
    /// this loses part of a line.
    pub(crate) async fn next(&mut self) -> Option<Result<Vec<u8>, TooLong>> {
        let mut line = self.next_piece().await?;
        let is_too_long = line.len() > MAX_FRAME_BYTES && !line.ends_with(b"\n");
        while line.len() > MAX_FRAME_BYTES && !line.ends_with(b"\n") {
            line = self.next_piece().await.unwrap_or_default();
        }
        line.pop_if(|last| *last == b'\n');
        Some(if is_too_long { Err(TooLong) } else { Ok(line) })
    }

    async fn next_piece(&mut self) -> Option<Vec<u8>> {
        let mut piece = Vec::new();
        let mut input = (&mut self.0).take(MAX_FRAME_BYTES as u64 + 1);
        matches!(input.read_until(b'\n', &mut piece).await, Ok(1..)).then_some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_line_over_the_limit_is_skipped_and_the_last_needs_no_end() {
        let longest = vec![b'x'; MAX_FRAME_BYTES];
        let input = [&longest[..], b"\n", &longest, b"x\n", &longest, &longest, b"xxx\nlast"];
        let input = input.concat();
        let mut lines = Lines::new(&input[..]);
        let mut lengths = Vec::new();
        while let Some(line) = lines.next().await {
            lengths.push(line.map(|line| line.len()));
        }
        assert_eq!(lengths, [Ok(MAX_FRAME_BYTES), Err(TooLong), Err(TooLong), Ok(4)]);
    }
}
