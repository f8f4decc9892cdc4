//! The typed API between clients and sessions: commands in, replies and events out.
//!
//! The runtime carries it out, and the gateway is its JSON form.

mod declare;
mod failure;
mod messages;
mod methods;
mod values;

pub use failure::*;
pub use messages::*;
pub use methods::*;
pub use values::*;
