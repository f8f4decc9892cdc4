//! Escape sequences that act outside the screen.

use base64::prelude::{BASE64_STANDARD, Engine};
use musher_protocol::text::headline;

use crate::{text::span, theme::PLAIN};

/// A desktop notification for the terminals that have them, and the bell for all.
pub fn notification(text: &str) -> String {
    format!("\x1b]9;Musher: {}\x07\x07", span(headline(text, 120), PLAIN))
}

/// Sets the clipboard, also through ssh.
pub(crate) fn clipboard(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}
