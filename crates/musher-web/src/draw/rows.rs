//! A list of any length, of which a tab is sent only the rows near those that it has scrolled to.

use maud::{Markup, html};

use crate::place::Place;

/// The height of `.row` in the style sheet.
const ROW_PX: usize = 52;
/// Rows sent above the top one, and in all.
const ROWS_ABOVE: usize = 20;
const ROWS_SENT: usize = 80;

/// A file, which has no `place`, gets every row.
pub(super) fn rows<T>(
    id: &str,
    place: Option<&Place>,
    all: &[T],
    row: impl Fn(&T) -> Markup,
) -> Markup {
    let (start, end) = place.map_or((0, all.len()), |place| {
        let start = place.top.saturating_sub(ROWS_ABOVE).min(all.len().saturating_sub(ROWS_SENT));
        (start, all.len().min(start + ROWS_SENT))
    });
    let gap = |rows: usize| html! { svg.gap height=(rows * ROW_PX) aria-hidden="true" {} };
    html! { div.rows id=(id) data-row-px=(ROW_PX) {
        (gap(start))
        @for item in &all[start..end] { (row(item)) }
        (gap(all.len() - end))
        @if all.is_empty() { p.none { "Nothing matches." } }
    } }
}
