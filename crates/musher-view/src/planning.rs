//! The plans that the root proposes while the session is planning.

use musher_protocol::{Mode, Seq};

/// From the person's wish for a plan until they approve or drop it.
#[derive(Debug, Default)]
pub struct Planning {
    /// The mode that its end brings back.
    pub mode_before: Mode,
    /// The root's answers, by event.
    pub(crate) answers: Vec<(Seq, String)>,
}

impl Planning {
    /// The latest answer that has a plan's heading. A model may leave that out, and then it is the
    /// latest answer.
    pub fn proposal(&self) -> Option<&str> {
        let texts = || self.answers.iter().rev().map(|(_, text)| text.trim());
        texts().find(|text| text.lines().any(is_heading)).or(texts().find(|it| !it.is_empty()))
    }
}

fn is_heading(line: &str) -> bool {
    line.starts_with('#')
        && line.split(|c: char| !c.is_alphanumeric()).any(|it| it.eq_ignore_ascii_case("plan"))
}
