//! What a sign-in asks of the user.

use std::fmt;

/// What the user has to do to sign in. Its text is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prompt {
    /// The page to open: https, or http on loopback.
    pub url: String,
    /// In the device flow, the code to enter or confirm there.
    pub code: Option<String>,
}

impl fmt::Display for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "To sign in, open {} and enter the code {code}", self.url),
            None => write!(f, "To sign in, open this in a browser on this machine: {}", self.url),
        }
    }
}
