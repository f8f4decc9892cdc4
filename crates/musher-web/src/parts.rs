//! Cuts a page into parts, so that a tab is sent only those that have changed.

use std::{
    cell::RefCell,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    mem,
};

use maud::{Markup, html};
use musher_protocol::text::printable;

/// What one tab has been sent. It has exactly the parts of the latest frame.
#[derive(Default)]
pub(crate) struct Parts {
    /// Whether parts stay in place, as in a file.
    is_whole: bool,
    hasher: RandomState,
    sent: HashMap<String, u64>,
    drawn: RefCell<HashMap<String, u64>>,
    changed: RefCell<HashMap<String, String>>,
}

impl Parts {
    pub(crate) fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    /// Gives what stands for `markup`, which must be one element.
    pub(crate) fn part(&self, id: String, markup: Markup) -> Markup {
        self.versioned(id, self.hasher.hash_one(&markup.0), || markup)
    }

    /// As [`Parts::part`], but it is drawn only if `version` is new. So it may hold no other parts.
    pub(crate) fn versioned(
        &self,
        id: String,
        version: u64,
        draw: impl FnOnce() -> Markup,
    ) -> Markup {
        if self.is_whole {
            return draw();
        }
        if self.sent.get(&id) != Some(&version) {
            let text = printable(&draw().0).into_owned();
            self.changed.borrow_mut().insert(id.clone(), text);
        }
        let stand_in = html! { template data-part=(id) {} };
        self.drawn.borrow_mut().insert(id, version);
        stand_in
    }

    /// Ends a frame, and gives the parts that the tab lacks.
    pub(crate) fn finish(&mut self) -> HashMap<String, String> {
        self.sent = mem::take(self.drawn.get_mut());
        mem::take(self.changed.get_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_sent_when_it_changes_or_comes_back_and_its_parent_is_not() {
        let mut parts = Parts::default();
        let mut frame = |rows: &[(&str, &str)]| {
            let list = html! { ul { @for (id, text) in rows {
                (parts.part((*id).into(), html! { li { (text) } }))
            } } };
            parts.part("list".into(), list);
            let mut sent = Vec::from_iter(parts.finish().into_keys());
            sent.sort();
            sent.join(" ")
        };
        assert_eq!(frame(&[("a", "1"), ("b", "1")]), "a b list");
        assert_eq!(frame(&[("a", "1"), ("b", "1")]), "");
        assert_eq!(frame(&[("a", "1"), ("b", "2")]), "b");
        assert_eq!(frame(&[("b", "2")]), "list");
        assert_eq!(frame(&[("a", "1"), ("b", "2")]), "a list");
    }
}
