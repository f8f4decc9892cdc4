//! A session's events, folded into what front ends show: the tree, transcripts, timeline and totals.
//!
//! Give a [`View`] every event in order, then draw it. It does no I/O and reads no clock, and it
//! copies each agent's status from the events, where the kernel has stated it.
//!
//! Internal to Musher; no stable API.

mod agent;
mod diff;
mod outline;
mod planning;
mod request;
mod roster;
#[cfg(test)]
mod tests;
mod timeline;
mod transcript;
pub mod units;
mod view;

pub use agent::{Agent, OpenCall, Step, Task, is_wait};
pub use diff::{changed_files, parse_diff};
pub use outline::outline;
pub use planning::Planning;
pub use request::{Need, Request};
pub use roster::{Listed, Standing, roster};
pub use timeline::{Phase, Stretch, Timeline};
pub use transcript::{Body, Call, Item, Mark, Outcome, Tone, Transcript};
pub use view::{Keep, Run, View};
