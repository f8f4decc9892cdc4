//! The one place that starts tasks, threads and processes, so that each has an owner.
//!
//! Every [`Program`] runs under a keeper of its own: this same binary, run again, which adopts
//! whatever the program leaves behind and kills it all when its socket to Musher closes. So a
//! binary that starts programs calls [`run_keeper_if_asked`] first thing in `main`, and a test
//! binary says [`keeper_for_tests!`] once.
//!
//! Internal to Musher; no stable API.

mod family;
mod keeper;
pub mod listen;
mod platform;
mod process;
mod program;
mod sandbox;
mod scratch;
pub mod task;

pub use family::Family;
pub use keeper::{is_kept, run_keeper_if_asked};
pub use platform::raise_open_file_limit;
pub use process::{Exit, OutputPipe, Process};
pub use program::{Ending, Output, Pipes, Program};
pub use sandbox::{
    Access, Bind, Confinement, Level, Loopback, Overlay, Room, Sandbox, TMP, View, is_temporary,
};
pub use scratch::{Scratch, remove_all};
