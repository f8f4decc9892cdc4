//! A page that fills the screen and scrolls.

use musher_view::View;

use super::{Frame, Page, steps};
use crate::{input::Key, text::Row};

pub(crate) struct Pager {
    title: String,
    pub(crate) page: Page,
    pub(crate) is_from_tree: bool,
    top: usize,
    height: usize,
    /// With the width that they were laid out for.
    rows: Option<(usize, Vec<Row>)>,
}

impl Pager {
    pub(crate) fn new(title: &str, page: Page, is_from_tree: bool) -> Self {
        Self { title: title.into(), page, is_from_tree, top: 0, height: 0, rows: None }
    }

    pub(crate) fn show(&mut self, page: Page) {
        (self.page, self.top, self.rows) = (page, 0, None);
    }

    pub(crate) fn press(&mut self, key: Key) {
        self.scroll(steps(key, self.height));
    }

    pub(crate) fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows);
    }

    pub(crate) fn draw(
        &mut self,
        model: &View,
        foot: Vec<Row>,
        columns: usize,
        rows: usize,
    ) -> Frame {
        let known = self.rows.take().filter(|(width, _)| *width == columns);
        let (_, all) =
            self.rows.insert(known.unwrap_or_else(|| (columns, self.page.rows(model, columns))));
        self.height = rows.saturating_sub(foot.len() + 4);
        let frame = Frame::scrolled(&self.title, all, &mut self.top, self.height, columns);
        let scrolling = (all.len() > self.height).then_some(("↑↓", "scroll"));
        let keys = self.page.keys().iter().copied().chain(scrolling).chain([("esc", "back")]);
        frame.finish(foot, &keys.collect::<Vec<_>>(), columns, rows)
    }
}
