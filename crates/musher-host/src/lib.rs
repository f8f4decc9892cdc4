//! The one place that starts tasks, threads and processes, so that each has an owner.
//!
//! Every [`Program`] runs under a keeper, which has no other: this same binary, run again, which adopts
//! whatever the program leaves behind and kills it all when its socket to Musher closes. So a
//! binary that starts programs calls [`run_keeper_if_asked`] first thing in `main`, and a test
//! binary says [`keeper_for_tests!`] once.
//!
//! Internal to Musher; no stable API.

mod detached;
pub mod disk;
pub mod door;
pub mod drafts;
mod family;
mod keeper;
pub mod listen;
pub mod open;
mod place;
mod platform;
mod process;
mod program;
mod room;
mod sandbox;
mod scratch;
mod sharing;
mod spares;
pub mod task;
mod terminal;
mod walls;

pub use detached::{DETACHED_COMMAND, settle_if_detached, start_detached};
pub use disk::remove_all;
pub use family::Family;
pub use keeper::{is_kept, run_keeper_if_asked, wire::Exit};
pub use place::Place;
pub use platform::raise_open_file_limit;
pub use process::{OutputPipe, Process};
pub use program::{Ending, Output, Pipes, Program};
pub use room::{Confinement, Loopback, Room};
pub use sandbox::{Sandbox, is_temporary};
pub use scratch::Scratch;
pub use sharing::Share;
pub use terminal::Terminal;
pub use walls::{Access, Bind, Cover, Level, Overlay, TMP, View};
