//! Changes to files, line by line.

use maud::{Markup, html};
use musher_protocol::{DiffLine, FileDiff, Hunk, LineKind};

fn lines(files: &[FileDiff]) -> impl Iterator<Item = &DiffLine> {
    files.iter().flat_map(|file| &file.hunks).flat_map(|hunk| &hunk.lines)
}

pub(super) fn line_count(files: &[FileDiff]) -> usize {
    lines(files).count()
}

pub(super) fn files(files: &[FileDiff], are_named: bool) -> Markup {
    html! { @for file in files {
        @if are_named { details.call.file open { (name(file)) (hunks(file)) } } @else { (hunks(file)) }
    } }
}

fn name(file: &FileDiff) -> Markup {
    let count = |kind| lines(std::slice::from_ref(file)).filter(|line| line.kind == kind).count();
    html! { summary {
        span.path { (file.path) }
        @if file.is_new { small { "new" } }
        ins { "+" (count(LineKind::Added)) } del { "−" (count(LineKind::Removed)) }
    } }
}

fn hunks(file: &FileDiff) -> Markup {
    html! { div.diff {
        @for (place, it) in file.hunks.iter().enumerate() {
            @if it.start.is_some() || place > 0 { small { (it.header()) } }
            (hunk(it))
        }
        @if file.is_truncated { small { (FileDiff::TRUNCATED) } }
    } }
}

fn hunk(hunk: &Hunk) -> Markup {
    let numbered = hunk.lines.iter().scan(hunk.start, |next, line| {
        let number = next.as_mut().map(|next| {
            let number = if line.kind == LineKind::Removed { next.old } else { next.new };
            next.old = next.old.saturating_add(usize::from(line.kind != LineKind::Added));
            next.new = next.new.saturating_add(usize::from(line.kind != LineKind::Removed));
            number
        });
        Some((number, line))
    });
    html! {
        @for (number, line) in numbered {
            @let text = html! { (line.kind.sign()) (line.text.lines().next().unwrap_or_default()) };
            @match line.kind {
                LineKind::Added => ins data-line=[number] { (text) },
                LineKind::Removed => del data-line=[number] { (text) },
                LineKind::Context => span data-line=[number] { (text) },
            }
            @if line.lacks_newline() { small { (DiffLine::NO_NEWLINE) } }
        }
    }
}
