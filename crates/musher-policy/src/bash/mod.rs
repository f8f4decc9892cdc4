//! Parsing a bash command line, and matching its commands against patterns.

mod fidelity;
mod launchers;
pub(crate) mod line;
pub(crate) mod pattern;
pub(crate) mod script;
pub(crate) mod word;
