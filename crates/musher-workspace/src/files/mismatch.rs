//! Tells a model why the text that it quoted is not in a file.

use std::fmt::Write;

use musher_protocol::unseen::{difference, outline};

use super::document::Document;
use crate::{encoding::NAME_IT, secrets::FileSecrets};

/// Lines of the file that are quoted.
const MAX_QUOTED_LINES: usize = 20;
/// Bytes of each quoted line.
const MAX_QUOTED_LINE_BYTES: usize = 300;
/// Lines of the model's text that are compared with the file to find the nearest place.
const MAX_COMPARED_LINES: usize = 50;

/// What follows a sentence which says that `old` was not found.
pub(super) fn explain(document: &Document, secrets: &FileSecrets, old: &str) -> String {
    if document.is_doubtful && !old.is_ascii() {
        return format!(" The file has unreadable bytes; {NAME_IT}.");
    }
    let is_numbered =
        |line: &str| line.split_once('\t').is_some_and(|(n, _)| n.parse::<u64>().is_ok());
    if old.lines().all(is_numbered) {
        return " Leave out the line numbers that `read` puts in front.".into();
    }
    let text = secrets.secrets.masked(document.text().into());
    let (lines, wanted) = (Vec::from_iter(text.lines()), Vec::from_iter(old.lines()));
    let Some(first) = look_alike(&lines, old).or_else(|| nearest_line(&lines, &wanted)) else {
        return " The file may have changed: read it again.".into();
    };
    let pairs = (first + 1..).zip(wanted.iter().zip(&lines[first..]));
    let is_whole =
        |index| (index > first + 1 && index < first + wanted.len()) || old.ends_with('\n');
    let unseen = pairs
        .filter(|(number, (a, b))| if is_whole(*number) { a != b } else { !b.contains(**a) })
        .find_map(|(number, (a, b))| difference(a, b, &format!(" Line {number}")));
    let mut message = unseen.unwrap_or(" It must match exactly, whitespace included.".into());
    message.push_str(" The nearest text is:");
    for (number, line) in (1..).zip(lines).skip(first).take(wanted.len().min(MAX_QUOTED_LINES)) {
        let line = &line[..line.floor_char_boundary(MAX_QUOTED_LINE_BYTES)];
        let _ = write!(message, "\n{number}\t{line}");
    }
    message
}

/// The index of the line from which the file looks just like `old`.
fn look_alike(lines: &[&str], old: &str) -> Option<usize> {
    let outlined = |lines: &[&str]| Vec::from_iter(lines.iter().map(|it| outline(it))).join("\n");
    let (text, old) = (outlined(lines), outlined(&Vec::from_iter(old.lines())));
    let start = text.find(&old).filter(|_| !old.trim().is_empty())?;
    Some(text[..start].matches('\n').count())
}

/// The index of the line from which the file is most like `wanted`, if it is much like it anywhere.
fn nearest_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let wanted: Vec<_> = wanted.iter().map(|it| it.trim()).take(MAX_COMPARED_LINES).collect();
    let lines: Vec<_> = lines.iter().map(|it| it.trim()).collect();
    // Lines are as alike as the bytes that they share at their two ends.
    let likeness = |(a, b): (&&str, &&str)| {
        let head = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        let tail = a.bytes().rev().zip(b.bytes().rev()).take_while(|(a, b)| a == b).count();
        (head + tail).min(a.len()).min(b.len())
    };
    let score = |first: usize| wanted.iter().zip(&lines[first..]).map(likeness).sum::<usize>();
    let first = (0..lines.len()).rev().max_by_key(|&first| score(first))?;
    (score(first) * 2 > wanted.iter().map(|line| line.len()).sum()).then_some(first)
}
