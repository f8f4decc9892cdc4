//! The runtime's typed API as JSON-RPC 2.0.
//!
//! A transport (`stream`, `websocket`) turns bytes into frames. The `server` reads each as a request
//! for the runtime's [`musher_runtime::api::Connection`], and writes what comes back, by way of
//! `rpc`. The `client` does the same in reverse.

mod address;
mod client;
mod rpc;
mod schema;
mod server;
mod stream;
mod websocket;

pub use address::Address;
pub(crate) use client::connect;
pub use schema::schema;
pub use server::Gateway;
pub(crate) use stream::serve_pair;
pub use stream::{serve_standard, serve_unix};
pub use websocket::{PATH, serve_websocket};
