//! The turn loop and the supervisor, as one synchronous state machine.
//!
//! A [`Kernel`] holds one session. Commands and the outcomes of operations go in, with the time;
//! [`Kernel::step`] gives back the records to store and the effects to start once they are stored.
//! There is no I/O, clock or thread here, so a test or a simulator drives it just as the runtime
//! does.
//!
//! Read `state` for what is known, then `turn` for what happens next.
//!
//! Internal to Musher; no stable API.

mod approvals;
mod budget;
mod calls;
mod checks;
mod command;
mod compaction;
mod effect;
mod ending;
mod failures;
mod halting;
mod kernel;
mod machines;
mod planning;
mod programs;
mod recovery;
mod refusal;
mod requests;
mod script_run;
mod servers;
mod settle;
mod state;
mod steering;
mod stop_hooks;
mod tools;
mod turn;
mod undo;
mod view;
mod warnings;
mod watchdog;
mod workflows;
mod worktrees;

pub use command::{Configuration, Submitted};
pub use effect::{
    Ask, Cue, Effect, Lineage, Listen, OpId, Origin, Outcome, Setup, Step, Stopping, Wanted, Work,
};
pub use kernel::{Kernel, Settings};
pub use refusal::Refusal;
pub use state::Inconsistent;
pub use steering::Steered;
pub use tools::{builtin_tools, hooked_tools};
pub use view::Overview;
