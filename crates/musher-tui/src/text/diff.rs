//! Diffs with line numbers: a tool's typed ones, and unified ones such as git prints.

use musher_protocol::{Details, DiffLine, FileDiff, Hunk, LineKind};

use super::{Row, blank, span, wrap};
use crate::theme::{BAD, BOLD, DIM, GOOD, PLAIN, TITLE};

const NUMBER_COLUMNS: usize = 4;

/// Where a hunk has got to in the old file or the new.
#[derive(Clone, Copy, Default)]
struct Side {
    number: Option<usize>,
    left: usize,
}

impl Side {
    /// Reads such as `-12,3`.
    fn parse(range: &str) -> Option<Self> {
        let range = range.get(1..)?;
        let (number, left) = range.split_once(',').unwrap_or((range, "1"));
        Some(Self { number: Some(number.parse().ok()?), left: left.parse().ok()? })
    }

    fn advance(&mut self) -> Option<usize> {
        let number = self.number;
        *self = Self {
            number: number.map(|it| it.saturating_add(1)),
            left: self.left.saturating_sub(1),
        };
        number
    }
}

/// A line of a diff, by what it means where it stands: a removed `-- comment` is no file header.
pub(crate) enum Part<'a> {
    Change { number: Option<usize>, sign: char, text: &'a str },
    Hunk,
    File(&'a str),
    Remark(&'a str),
    Other(&'a str),
}

/// The parts of a tool's change.
pub(crate) fn of(change: &Details) -> Box<dyn Iterator<Item = Part<'_>> + '_> {
    match change {
        Details::Text { text } => Box::new(parse(text)),
        _ => Box::new(change.files().iter().flat_map(of_file)),
    }
}

fn of_file(file: &FileDiff) -> impl Iterator<Item = Part<'_>> {
    let end = file.is_truncated.then_some(Part::Remark(FileDiff::TRUNCATED));
    [Part::File(&file.path)].into_iter().chain(file.hunks.iter().flat_map(of_hunk)).chain(end)
}

fn of_hunk(hunk: &Hunk) -> impl Iterator<Item = Part<'_>> {
    let side = |number| Side { number, left: 0 };
    let (mut old, mut new) = (side(hunk.start.map(|it| it.old)), side(hunk.start.map(|it| it.new)));
    let lines = hunk.lines.iter().flat_map(move |line| {
        let before = (line.kind != LineKind::Added).then(|| old.advance());
        let number = (line.kind != LineKind::Removed).then(|| new.advance()).or(before).flatten();
        let (sign, text) = (line.kind.sign(), line.text.lines().next().unwrap_or_default());
        let remark = line.lacks_newline().then_some(Part::Remark(DiffLine::NO_NEWLINE));
        [Part::Change { number, sign, text }].into_iter().chain(remark)
    });
    [Part::Hunk].into_iter().chain(lines)
}

/// The parts of a unified diff. Text before it is shown as it is.
pub(crate) fn parse(diff: &str) -> impl Iterator<Item = Part<'_>> {
    let (mut old, mut new) = (Side::default(), Side::default());
    let mut lines = diff.lines().peekable();
    std::iter::from_fn(move || {
        let line = lines.next()?;
        let sign = line.chars().next().unwrap_or(' ');
        if old.left + new.left > 0 && matches!(sign, '+' | '-' | ' ') {
            let before = (sign != '+').then(|| old.advance());
            let number = (sign != '-').then(|| new.advance()).or(before)?;
            return Some(Part::Change { number, sign, text: line.get(1..).unwrap_or_default() });
        }
        let mut ranges = line.strip_prefix("@@ ").unwrap_or_default().split(' ').map(Side::parse);
        if let (Some(Some(before)), Some(Some(after))) = (ranges.next(), ranges.next()) {
            // Each side is bounded by the text, whatever the header claims.
            let bounded = |side: Side| Side { left: side.left.min(diff.len()), ..side };
            (old, new) = (bounded(before), bounded(after));
            return Some(Part::Hunk);
        }
        if let Some(before) = line.strip_prefix("--- ")
            && let Some(after) = lines.next_if(|next| next.starts_with("+++ "))
        {
            return Some(Part::File(if &after[4..] == "/dev/null" { before } else { &after[4..] }));
        }
        Some(line.strip_prefix("\\ ").map_or(Part::Other(line), Part::Remark))
    })
}

/// The lines added and removed.
pub(crate) fn tally<'a>(parts: impl Iterator<Item = Part<'a>>) -> (usize, usize) {
    parts.fold((0, 0), |(added, removed), part| match part {
        Part::Change { sign: '+', .. } => (added + 1, removed),
        Part::Change { sign: '-', .. } => (added, removed + 1),
        _ => (added, removed),
    })
}

/// How each file is headed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Names {
    Hidden,
    AsWritten,
    /// Less the `a/` or `b/` before each.
    Prefixed,
    /// As git's own `diff --git` lines name it.
    FromGit,
}

impl Names {
    /// For a unified diff of several files.
    pub(crate) fn of(diff: &str) -> Self {
        let is_from_git = diff.starts_with("diff --git ") || diff.contains("\ndiff --git ");
        if is_from_git { Self::FromGit } else { Self::Prefixed }
    }
}

/// The rows of a diff, laid out as they are asked for.
pub(crate) fn rows<'a>(
    parts: impl Iterator<Item = Part<'a>>,
    names: Names,
    indent: usize,
    columns: usize,
) -> impl Iterator<Item = Row> {
    let mut is_first_hunk = true;
    let plain = move |text: &str, style| {
        wrap(vec![span(text, style)], &[blank(indent)], &[blank(indent)], columns)
    };
    let heading = move |name: &str| [vec![Row::default()], plain(name, TITLE)].concat();
    parts.flat_map(move |part| match part {
        Part::Change { number, sign, text } => {
            let style = match sign {
                '+' => GOOD,
                '-' => BAD,
                _ => PLAIN,
            };
            let number = number.map(|number| number.to_string()).unwrap_or_default();
            let number = span(format!("{number:>NUMBER_COLUMNS$} "), DIM);
            let first = [blank(indent), number, span(format!("{sign} "), style)];
            wrap(vec![span(text, style)], &first, &[blank(indent + NUMBER_COLUMNS + 3)], columns)
        }
        Part::Hunk if std::mem::take(&mut is_first_hunk) => Vec::new(),
        Part::Hunk => plain(&format!("{:>NUMBER_COLUMNS$}", "⋮"), DIM),
        Part::File(name) => {
            is_first_hunk = true;
            match names {
                Names::AsWritten => plain(name, BOLD),
                Names::Prefixed => heading(name.get(2..).unwrap_or(name)),
                Names::FromGit | Names::Hidden => Vec::new(),
            }
        }
        Part::Remark(remark) => plain(&format!("\\ {remark}"), DIM),
        Part::Other(line) if names == Names::FromGit && line.starts_with("index ") => Vec::new(),
        Part::Other(line) => match line.strip_prefix("diff --git ") {
            Some(paths) => heading(paths.rsplit_once(" b/").map_or(paths, |(_, name)| name)),
            None => plain(line, PLAIN),
        },
    })
}
