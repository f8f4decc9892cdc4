//! What can be seen from outside of the processes that a program has started.

use std::{net::SocketAddr, path::Path};

use crate::platform;

/// A running program and its descendants. Looking at them blocks, and finds nothing on macOS.
#[derive(Debug, Clone, Copy)]
pub struct Family {
    pub(crate) keeper: u32,
}

impl Family {
    /// The start of each one's command line, a line each.
    pub fn command_lines(self) -> String {
        platform::command_lines_under(self.keeper)
    }

    /// Whether one of them is the program called `name`.
    pub fn includes(self, name: &str) -> bool {
        let is_it =
            |line: &str| line.split(' ').next().is_some_and(|it| Path::new(it).ends_with(name));
        self.command_lines().lines().any(is_it)
    }

    /// The addresses at which they accept TCP connections, in their own network.
    pub fn listeners(self) -> Vec<SocketAddr> {
        platform::listeners_under(self.keeper)
    }
}
