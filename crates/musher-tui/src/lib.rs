//! The terminal interface, without any input or output of its own.
//!
//! An [`App`] takes a session's events, the person's [`Input`] and the replies to its calls. It
//! gives back [`Effect`]s for its owner to carry out, and a [`Screen`] turns it into bytes.
//! [`Inline`] draws `musher run`'s progress from the same parts.
//!
//! Internal to Musher; no stable API.

mod app;
mod editor;
mod escapes;
mod inline;
mod input;
mod screen;
#[cfg(test)]
mod tests;
mod text;
pub mod theme;
mod view;

pub use app::{App, Call, Effect, Notice, Offer, Parting, Provider, SignIn, Start, mentions};
pub use escapes::notification;
pub use inline::{Inline, Reply};
pub use input::{Decoder, Input, Key, Mouse};
pub use screen::{ENTER, LEAVE, Screen};
pub use text::{Spans, ansi, clip, fit, grammars::Grammar, span};
