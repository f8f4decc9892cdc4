//! How a job is named to the model.

use musher_protocol::{Seq, text::headline};

pub(super) const PREFIX: &str = "job-";

/// What the model calls job `id`.
pub(super) fn name_of(id: Seq) -> String {
    format!("{PREFIX}{id}")
}

pub(super) fn describe(id: Seq, command: &str) -> String {
    format!("{} (`{}`)", name_of(id), headline(command, 40))
}
