//! Finds where a file's hunks belong, and applies them.
//!
//! A hunk has no line numbers. It belongs at the first place after the hunk before it, and after its
//! anchors, where its unchanged and removed lines stand.

use std::ops::Range;

use musher_protocol::{LineKind, unseen::outline};
use tokio_util::sync::CancellationToken;

use super::parse::Hunk;
use crate::{
    files::{document::Document, mismatch},
    secrets::FileSecrets,
};

/// Whether a hunk's line stands for one of the file's.
type Likeness = fn(&(LineKind, String), &str) -> bool;

/// Strictest first. A line to be removed must have its indent right, since the added lines will have
/// the same mistake.
const LIKENESSES: [Likeness; 3] = [
    |(_, wanted), line| wanted == line,
    |(_, wanted), line| wanted.trim_ascii_end() == line.trim_ascii_end(),
    |(kind, wanted), line| match kind {
        LineKind::Context if wanted.is_ascii() && line.is_ascii() => wanted.trim() == line.trim(),
        LineKind::Context => outline(wanted) == outline(line),
        LineKind::Removed | LineKind::Added => wanted.trim_ascii_end() == line.trim_ascii_end(),
    },
];

/// Where a hunk belongs.
struct Place {
    lines: Range<usize>,
    /// The next place that would do as well, unless an anchor has chosen this one.
    rival: Option<usize>,
}

pub(super) fn apply(
    hunks: &[Hunk],
    document: &Document,
    secrets: &FileSecrets,
    cancel: &CancellationToken,
) -> Result<Document, String> {
    let text = document.text();
    let lines = Vec::from_iter(text.split_terminator('\n'));
    let restored: Vec<_> = hunks.iter().map(|it| restore(it, secrets)).collect::<Result<_, _>>()?;
    let mut places = Vec::<Place>::new();
    for (index, hunk) in restored.iter().enumerate() {
        if cancel.is_cancelled() {
            return Err("the call was cut off".into());
        }
        let from = places.last().map_or(0, |place| place.lines.end);
        let is_in_same_block = index > 0 && restored[index - 1].anchors == hunk.anchors;
        let Some(place) = find(hunk, &lines, from, is_in_same_block) else {
            let advice = match search(hunk, &lines, 0) {
                Some(Place { lines, .. }) => format!(
                    " Its text is at line {}, but it must come after the hunk before it and after \
                     its `@@` line.",
                    lines.start + 1
                ),
                None if old_lines(hunk).next().is_none() => {
                    " No line is like its `@@` line.".into()
                }
                None => {
                    mismatch::explain(document, secrets, &hunks[index].without(LineKind::Added))
                }
            };
            return Err(format!("hunk {} was not found.{advice}", index + 1));
        };
        places.push(place);
    }
    for (index, Place { lines: own, rival }) in places.iter().enumerate() {
        let limit = places.get(index + 1).map_or(usize::MAX, |next| next.lines.start);
        if let Some(rival) = rival.filter(|rival| rival + own.len() <= limit) {
            return Err(format!(
                "hunk {} matches at lines {} and {}. Add unchanged lines, or name its class or \
                 function after `@@`",
                index + 1,
                own.start + 1,
                rival + 1
            ));
        }
    }
    document.replace_ranges(&changes(&restored, &places, text))
}

/// `hunk` with the file's secrets in place of their placeholders.
fn restore(hunk: &Hunk, secrets: &FileSecrets) -> Result<Hunk, String> {
    let mut lines = Vec::new();
    for (kind, text) in &hunk.lines {
        lines.extend(secrets.restore(text)?.split('\n').map(|line| (*kind, line.into())));
    }
    Ok(Hunk { anchors: hunk.anchors.clone(), lines, ends_file: hunk.ends_file })
}

fn old_lines(hunk: &Hunk) -> impl Iterator<Item = &(LineKind, String)> {
    hunk.lines.iter().filter(|(kind, _)| *kind != LineKind::Added)
}

fn find(hunk: &Hunk, lines: &[&str], from: usize, is_in_same_block: bool) -> Option<Place> {
    let (mut start, mut is_anchored) = (from, false);
    for anchor in &hunk.anchors {
        let rest = || lines[start..].iter().map(|line| line.trim());
        let whole = rest().position(|line| line == anchor);
        let found = whole.or_else(|| rest().position(|line| line.starts_with(anchor)));
        (start, is_anchored) = (start + found.unwrap_or(0), found.is_some());
    }
    if old_lines(hunk).next().is_none() {
        let at = match hunk.ends_file || hunk.anchors.is_empty() {
            true => lines.len(),
            false => is_anchored.then_some(start + 1)?,
        };
        return Some(Place { lines: at..at, rival: None });
    }
    // Repeated anchors may name the block that the last hunk was in, or the next of that name.
    if is_in_same_block && !hunk.anchors.is_empty() {
        return search(hunk, lines, from).map(|place| Place { rival: None, ..place });
    }
    let place = search(hunk, lines, start)?;
    Some(Place { rival: place.rival.filter(|_| !is_anchored), ..place })
}

fn search(hunk: &Hunk, lines: &[&str], from: usize) -> Option<Place> {
    let count = Some(old_lines(hunk).count()).filter(|&count| count > 0)?;
    let last = lines.len().checked_sub(count)?;
    let at_end = hunk.ends_file.then_some(last.max(from)..=last);
    at_end.into_iter().chain([from..=last]).find_map(|starts| {
        LIKENESSES.iter().find_map(|is_like| {
            let fits = |&at: &usize| old_lines(hunk).zip(&lines[at..]).all(|(a, b)| is_like(a, b));
            let mut found = starts.clone().filter(fits);
            found.next().map(|at| Place { lines: at..at + count, rival: found.next() })
        })
    })
}

/// The ranges of `text` that change, in order. Unchanged lines keep the file's own bytes.
fn changes(hunks: &[Hunk], places: &[Place], text: &str) -> Vec<(Range<usize>, String)> {
    // As if the last line had an end.
    let ends = text.split_terminator('\n').scan(0, |end, line| {
        *end += line.len() + 1;
        Some(*end)
    });
    let offsets = Vec::from_iter([0].into_iter().chain(ends));
    let mut changes = Vec::<(Range<usize>, String)>::new();
    for (hunk, place) in hunks.iter().zip(places) {
        let mut line = place.lines.start;
        for (kind, added) in &hunk.lines {
            let start = offsets[line];
            line += usize::from(*kind != LineKind::Added);
            if *kind == LineKind::Context {
                continue;
            }
            let joined = changes.pop_if(|(range, _)| range.end == start);
            let (range, mut new) = joined.unwrap_or((start..start, String::new()));
            if *kind == LineKind::Added {
                new.extend([added, "\n"]);
            }
            changes.push((range.start..offsets[line], new));
        }
    }
    // A file without a last line end stays so.
    if let Some((range, new)) = changes.last_mut().filter(|(range, _)| range.end > text.len()) {
        if range.start > text.len() {
            new.insert(0, '\n');
        }
        let start = if new.pop().is_some() { range.start } else { range.start.saturating_sub(1) };
        *range = start.min(text.len())..text.len();
    }
    changes
}
