//! The gateway, the control socket, the MCP server and the ACP agent. Internal to Musher; no stable
//! API.

pub mod acp;
mod answering;
pub mod background;
pub mod control;
mod ending;
pub mod gateway;
pub mod http;
mod lines;
pub mod mcp;
mod socket;

pub use ending::until_stopped;
pub use socket::PrivateSocket;
