//! The client for language servers.
//!
//! A session has one [`Servers`]. The caller decides what a server may reach, by the program that
//! it hands over, and what an agent may see of the answers.

mod answers;
mod checking;
mod client;
mod diagnostics;
mod documents;
mod framing;
mod incoming;
mod locations;
mod methods;
mod server;
mod servers;
mod state;
mod supervisor;
#[cfg(test)]
mod tests;

pub use answers::{Answer, Findings, Position, Question, Spot};
pub use diagnostics::{Diagnostic, Severity};
pub use documents::Source;
pub use server::Server;
pub use servers::{Identity, Place, Servers};
