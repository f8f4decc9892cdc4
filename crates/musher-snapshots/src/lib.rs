//! Snapshots of a workspace, for undo. Internal to Musher; no stable API.
//!
//! A *span* is a stretch of time in which one session's agents may change files, with a snapshot at
//! each end. What differs between those two is taken to be the agents' work, and any other change
//! somebody else's. A [`Plan`] takes back the spans of some prompts.
//!
//! A [`Baseline`] holds only the protected paths, so that a change to one can be taken back at once.
//!
//! Nothing here runs git. Every call blocks.

mod baseline;
mod diff;
mod error;
mod irreplaceable;
mod item;
mod lender;
mod names;
mod nested;
mod plan;
mod protected;
mod recorder;
mod restore;
mod scan;
mod shelf;
mod snapshots;
mod take;
#[cfg(test)]
mod tests;
mod tidy;
mod watch;

pub use baseline::{Baseline, Change, Content, Verdict};
pub use error::Error;
pub use lender::{Blob, Lender};
pub use plan::Plan;
pub use protected::{GIT_DIR_SIGNS, GitPart, Protection};
pub use recorder::Recorder;
pub use scan::MAX_TIME;
pub use shelf::Span;
pub use snapshots::Snapshots;
pub use tidy::{forget, relocate, remove_surplus, saved_copies};
pub use watch::Watcher;
