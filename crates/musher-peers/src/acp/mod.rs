//! Runs other programs as agents, over the Agent Client Protocol.
//!
//! A program works through a whole prompt by itself. A [`Connection`] cuts what it reports into the
//! steps that Musher's own agents take: a reply that ends with one call, then that call's result.
//! Nothing is read until the next step is asked for, so the pipe is the only queue.

mod activity;
mod call;
mod connection;
mod handshake;
mod meter;
mod wire;

pub use connection::{Connection, Followed};
pub use handshake::Opening;
