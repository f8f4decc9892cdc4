//! Runs a workflow's JavaScript.
//!
//! A script can do nothing but ask for steps, and learns nothing but their results. So the same
//! results in the same order always bring it to the same place, which is how a workflow is resumed.
//! `prelude.js` has the names that it can use.
//!
//! Internal to Musher; no stable API.

mod engine;
mod limits;
mod player;
mod sandbox;
mod source;
#[cfg(test)]
mod tests;
mod thrown;

pub use player::Player;
pub use source::{Meta, check};

/// The name and the script of each workflow that comes with Musher.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("best-of", include_str!("../builtin/best-of.js")),
    ("review", include_str!("../builtin/review.js")),
    ("sweep", include_str!("../builtin/sweep.js")),
    ("until", include_str!("../builtin/until.js")),
];
