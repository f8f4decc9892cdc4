//! Finds text in a transcript, also inside what is folded.

use musher_view::Agent;
use ratatui::style::Modifier;

use super::{Place, TranscriptView};
use crate::{
    text::{Row, restyle},
    theme::{MARKED, WARNING},
};

impl TranscriptView {
    /// How often the query occurred when it was typed.
    pub(crate) fn match_count(&self) -> usize {
        self.match_count
    }

    /// Goes to the last match.
    pub(crate) fn find(&mut self, agent: &Agent, query: &str) {
        (self.query, self.found) = (query.to_lowercase(), None);
        let texts = agent.transcript.items().iter().flat_map(|item| item.body.texts());
        self.match_count = texts.map(|text| text.to_lowercase().matches(&self.query).count()).sum();
        self.find_next(agent, true);
    }

    /// Goes to the next row that matches, round the ends.
    pub(crate) fn find_next(&mut self, agent: &Agent, is_upward: bool) {
        let count = agent.transcript.items().len();
        if self.query.is_empty() || count == 0 {
            return;
        }
        let from = self.found.unwrap_or(Place { item: count - 1, row: usize::MAX });
        let start = from.item.min(count - 1);
        let found = (0..=count).find_map(|step| {
            let item = if is_upward { start + count - step } else { start + step } % count;
            let rows = self.matching_rows(agent, item).into_iter();
            let is_past = |row: &usize| if is_upward { *row < from.row } else { *row > from.row };
            let mut rows = rows.filter(|row| step > 0 || is_past(row));
            (if is_upward { rows.next_back() } else { rows.next() }).map(|row| Place { item, row })
        });
        if let Some(place) = found {
            self.found = found;
            let top = self.back(agent, place, self.height / 2);
            self.go_to(agent, top);
        }
    }

    /// Unfolds the item if that shows a match. One that wrapping has split counts for its first row.
    fn matching_rows(&mut self, agent: &Agent, item: usize) -> Vec<usize> {
        let query = self.query.clone();
        let has_query = |text: &str| text.to_lowercase().contains(&query);
        if !agent.transcript.items()[item].body.texts().into_iter().any(has_query) {
            return Vec::new();
        }
        loop {
            let rows = self.rows(agent, item);
            let is_match = |row: &usize| has_query(&rows[*row].line.to_string());
            let matching: Vec<_> = (0..rows.len()).filter(is_match).collect();
            if !matching.is_empty() || rows.is_empty() {
                return matching;
            }
            if self.is_open(item) {
                return vec![0];
            }
            self.toggle(item);
        }
    }

    pub(super) fn mark_matches(&self, place: Place, row: &mut Row) {
        if self.query.is_empty() {
            return;
        }
        let style = match self.found == Some(place) {
            true => MARKED.patch(WARNING).remove_modifier(Modifier::DIM),
            false => MARKED,
        };
        let text = row.line.to_string().to_lowercase();
        let columns = unicode_width::UnicodeWidthStr::width;
        for (at, found) in text.match_indices(&self.query) {
            let start = columns(&text[..at]);
            restyle(row, start..start + columns(found), style);
        }
    }
}
