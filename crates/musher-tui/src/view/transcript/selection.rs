//! The mouse in a transcript: a drag copies, and a click unfolds an item or opens a child.

use std::ops::Range;

use musher_protocol::AgentId;
use musher_view::{Agent, Body};

use super::{Place, TranscriptView};
use crate::{
    input::Mouse,
    text::{Row, cells, restyle},
    theme::MARKED,
};

/// What the mouse asks of the rest of the interface.
pub(crate) enum Gesture {
    Copy(String),
    Open(AgentId),
}

/// Where the button went down and where the pointer is, each with its column.
#[derive(Debug, Clone, Copy)]
pub(super) struct Selection([(Place, usize); 2]);

impl Selection {
    fn ends(self) -> [(Place, usize); 2] {
        let [anchor, pointer] = self.0;
        [anchor.min(pointer), anchor.max(pointer)]
    }

    /// The selected columns of a row's text.
    fn columns(self, place: Place, row: &Row) -> Option<Range<usize>> {
        let [first, last] = self.ends();
        let start = if place == first.0 { first.1.max(row.gutter) } else { row.gutter };
        let end = if place == last.0 { last.1 + 1 } else { usize::MAX };
        (first != last && (first.0..=last.0).contains(&place)).then_some(start..end)
    }
}

impl TranscriptView {
    pub(crate) fn deselect(&mut self) {
        self.selection = None;
    }

    pub(crate) fn point(
        &mut self,
        agent: &Agent,
        action: Mouse,
        column: usize,
        y: usize,
    ) -> Option<Gesture> {
        let under = y.checked_sub(self.first_y).and_then(|row| self.shown.get(row)).copied();
        if action == Mouse::Press {
            self.selection = under.map(|place| Selection([(place, column); 2]));
            return None;
        }
        let Selection([anchor, _]) = self.selection?;
        let is_above = y <= self.first_y;
        let edge = if is_above { self.shown.first() } else { self.shown.last() };
        let pointer = (under.or(edge.copied())?, column);
        self.selection = Some(Selection([anchor, pointer]));
        if action == Mouse::Drag {
            if is_above || under.is_none() {
                self.scroll(agent, if is_above { -1 } else { 1 });
            }
            return None;
        }
        if anchor != pointer {
            let text = self.selected_text(agent, Selection([anchor, pointer]));
            return (!text.is_empty()).then_some(Gesture::Copy(text));
        }
        if let Body::Child { id, .. } = agent.transcript.items().get(anchor.0.item)?.body {
            return Some(Gesture::Open(id));
        }
        // What was clicked stays where it is.
        self.top = self.shown.first().copied();
        self.toggle(anchor.0.item);
        None
    }

    /// Without gutters, and with wrapped lines joined again.
    fn selected_text(&mut self, agent: &Agent, selection: Selection) -> String {
        let ([(first, _), (last, _)], mut text) = (selection.ends(), String::new());
        for item in first.item..=last.item {
            for (index, row) in self.rows(agent, item).iter().enumerate() {
                let place = Place { item, row: index };
                let Some(columns) = selection.columns(place, row) else { continue };
                if place != first && !row.is_continuation {
                    text.truncate(text.trim_end_matches(' ').len());
                    text.push('\n');
                }
                text.extend(cells(row).filter(|it| columns.contains(&it.0)).map(|it| it.1));
            }
        }
        text.trim_matches('\n').trim_end().to_owned()
    }

    pub(super) fn mark_selection(&self, place: Place, row: &mut Row) {
        if let Some(columns) = self.selection.and_then(|it| it.columns(place, row)) {
            restyle(row, columns, MARKED);
        }
    }
}
