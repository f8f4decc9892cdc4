//! `musher web`, and the HTML export, which is the same page without its controls.
//!
//! The `board` holds a [`View`](musher_view::View) of each session that runs or is shown, and
//! `follow` keeps it up to date. Each browser tab is one `connection`: the tab says which `place`
//! it shows, the server `draw`s that, and sends the `parts` that have changed. So a tab holds no
//! state that it could miss or get twice. What the person does comes back as `actions`.
//!
//! Internal to Musher; no stable API.

mod actions;
mod admission;
mod board;
mod connection;
mod draw;
mod follow;
mod ledger;
mod parts;
mod place;
pub mod prose;
mod reach;
mod server;
mod survey;

pub use draw::export;
pub use reach::Reach;
pub use server::Server;
