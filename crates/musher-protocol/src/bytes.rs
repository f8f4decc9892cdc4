//! Turning bytes into text.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use sha2::{Digest, Sha256};

use crate::path::is_absent;

/// What [`file_text`] makes of bytes that are not UTF-8.
#[derive(Debug, Clone, Copy)]
pub enum Strays {
    /// U+FFFD, for settings, where a wrong guess could change what a rule matches.
    Marked,
    /// Windows-1252, for prose.
    Guessed,
}

/// The text of a settings or agent file as any editor may save it, with `\n` line ends.
///
/// UTF-16 shows by its byte order mark, or by the zero byte of a first character that is ASCII.
pub fn file_text(bytes: &[u8], strays: Strays) -> String {
    let text: String = match (bytes, strays) {
        ([0xff, 0xfe, ..] | [1..=0x7f, 0, ..], _) => UTF_16LE.decode(bytes).0.into(),
        ([0xfe, 0xff, ..] | [0, 1..=0x7f, ..], _) => UTF_16BE.decode(bytes).0.into(),
        (_, Strays::Marked) => String::from_utf8_lossy(bytes).into(),
        (_, Strays::Guessed) => (bytes.utf8_chunks())
            .flat_map(|chunk| {
                [chunk.valid().into(), WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0]
            })
            .collect(),
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The [decoded](file_text) start of a file.
#[derive(Debug)]
pub struct Text {
    /// With `\n` line ends.
    pub content: String,
    /// Whether the file is longer.
    pub is_cut: bool,
}

/// Reads up to `max_bytes` of a text file, or gives `None` if there is no such file.
pub fn read_file(path: &Path, max_bytes: usize, strays: Strays) -> io::Result<Option<Text>> {
    match fs::metadata(path) {
        Err(error) if is_absent(&error) => return Ok(None),
        // Opening a FIFO would wait for ever.
        Ok(file) if !file.is_file() => return Err(io::Error::other("it is not a regular file")),
        _ => {}
    }
    read_text(File::open(path)?, max_bytes, strays).map(Some)
}

/// As [`read_file`], for one that is open.
pub fn read_text(file: File, max_bytes: usize, strays: Strays) -> io::Result<Text> {
    let mut bytes = Vec::new();
    let is_cut = file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes;
    if is_cut {
        // The cut may split a character.
        let last = bytes[..max_bytes].utf8_chunks().last();
        bytes.truncate(max_bytes - last.map_or(0, |it| it.invalid().len()));
    }
    Ok(Text { content: file_text(&bytes, strays), is_cut })
}

/// A program's output without escape sequences, with `\n` line ends, and with one U+FFFD for each
/// run of bytes that are not text.
pub fn output_text(bytes: &[u8]) -> String {
    let mut plain = Plain { text: String::with_capacity(bytes.len()), follows_return: false };
    // A parser for each line, so that a sequence that never ends cannot swallow the lines after it.
    for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
        let content = line.strip_suffix('\n');
        vte::Parser::new().advance(&mut plain, content.unwrap_or(line).as_bytes());
        if content.is_some() {
            vte::Perform::execute(&mut plain, b'\n');
        }
    }
    plain.text
}

/// Keeps what a terminal would print.
struct Plain {
    text: String,
    follows_return: bool,
}

impl vte::Perform for Plain {
    fn print(&mut self, character: char) {
        self.follows_return = false;
        let character =
            if character.is_control() { char::REPLACEMENT_CHARACTER } else { character };
        if character != char::REPLACEMENT_CHARACTER || !self.text.ends_with(character) {
            self.text.push(character);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' if self.follows_return => {}
            b'\n' | b'\r' => self.text.push('\n'),
            b'\t' => self.text.push('\t'),
            // These switch character sets. `tput sgr0` ends with one under tmux and screen.
            0x0e | 0x0f => return,
            _ => self.print(byte.into()),
        }
        self.follows_return = byte == b'\r';
    }
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_binary_bytes_become_plain_text() {
        assert_eq!(
            output_text(b"\x1b[1;31mred\x1b[0m\r\n1%\r2%\t\0\xff\x07\x7fx"),
            "red\n1%\n2%\t\u{fffd}x"
        );
    }

    #[test]
    fn links_titles_and_resets_leave_only_their_text() {
        for output in [
            "\x1b]8;;file:///a.rs\x1b\\a.rs\x1b]8;;\x1b\\: é",
            "\x1b]8;id=1;file:///é\x07a.rs\x1b]8;;\x07: é",
            "\x1b]0;a title\x07a.rs\x1b(B\x1b[m: \x1b[m\x0fé\x1b7\x1bP+q544e\x1b\\",
        ] {
            assert_eq!(output_text(output.as_bytes()), "a.rs: é");
        }
    }

    #[test]
    fn a_sequence_that_never_ends_hides_only_the_rest_of_its_line() {
        assert_eq!(output_text(b"a\x1b]8;;junk\nb\x1bPjunk\nFAILED\x1b["), "a\nb\nFAILED");
    }

    #[test]
    fn a_file_reads_the_same_whichever_editor_saved_it() {
        for bytes in [
            &b"a\xc3\xa9\n"[..],
            b"\xef\xbb\xbfa\xc3\xa9\r\n",
            b"a\xe9\r",
            b"\xff\xfea\0\xe9\0\n\0",
            b"\0a\0\xe9\0\n",
        ] {
            assert_eq!(file_text(bytes, Strays::Guessed), "aé\n");
        }
        assert_eq!(file_text(b"a\xe9", Strays::Marked), "a\u{fffd}");
    }
}
