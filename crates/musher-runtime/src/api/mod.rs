//! Carries out [`musher_protocol::api`] for any number of clients.
//!
//! A [`Connection`] hands each request to the `lane` of its session, which runs the `handlers` in
//! order and forwards that session's events between replies. A connection has a `seat` in each
//! session that it has opened, by the rules in `authority`. A [`Client`] is the other end.

mod authority;
mod caller;
mod client;
mod connection;
mod handlers;
mod lane;
mod seat;

pub use authority::Role;
pub use client::{Client, Requests};
pub use connection::{Connection, Parsed};
