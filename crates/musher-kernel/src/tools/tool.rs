//! What the kernel's tools have in common.

use musher_protocol::{AgentId, BuiltinTool};
use serde::de::DeserializeOwned;

use crate::Kernel;

/// A built-in tool, implemented by the type of its arguments and listed in `mod.rs`.
pub(super) trait Tool: DeserializeOwned {
    const DECLARATION: BuiltinTool;
    const RUN: Handler<Self>;
}

/// Starts an agent's call at an index. An error becomes the call's result.
pub(super) type Handler<Arguments> =
    fn(&mut Kernel, AgentId, usize, Arguments) -> Result<(), String>;

impl Kernel {
    /// An agent controls only its own descendants, and learns nothing of any other.
    pub(super) fn descendant(&self, id: AgentId, named: &str) -> Result<AgentId, String> {
        let found = named.trim().parse().ok().filter(|&child| self.state.is_descendant(child, id));
        found.ok_or_else(|| {
            let named = musher_protocol::text::headline(named, 64);
            format!("You have no sub-agent `{named}`. list_subagents gives the ids of yours.")
        })
    }
}

/// Models often fill a field that they do not mean with an empty string.
pub(super) fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
