//! Short stories with fake time, for what is awkward to test from outside.

mod bench;
mod compaction;
mod denials;
mod failures;
mod fallbacks;
mod guidance;
mod halting;
mod hooks;
mod inputs;
mod midway;
mod outages;
mod planning;
mod questions;
mod results;
mod rights;
mod second_thoughts;
mod servers;
mod spending;
mod steering;
mod time;
mod turns;
mod undo;
mod warnings;
mod watching;
mod worktrees;
