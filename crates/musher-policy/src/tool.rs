//! Judging a call by the tool's name.

use musher_protocol::{Mode, Rights};

use crate::{Placement, Policy, Verdict};

impl Policy {
    /// Judges a call by the rules on the tool's name alone. It allows the built-in tools whose own
    /// verdicts heed their bare names.
    pub fn tool(&self, name: &str, rights: &Rights) -> Verdict {
        if matches!(name, "bash" | "read" | "edit" | "write" | "apply_patch" | "fetch") {
            return Verdict::Allow;
        }
        self.by_name(name, rights)
    }

    /// Judges starting the agent, or loading the skill, called `name` with `tool`.
    pub fn subject(&self, tool: &str, name: &str, rights: &Rights) -> Verdict {
        let action = format!("using `{name}`");
        match (self.0.deny.naming_subject(tool, name), self.0.ask.naming_subject(tool, name)) {
            (Some(rule), _) => Verdict::forbidden(&action, rule),
            (None, Some(rule)) => {
                Verdict::ruled(&action, rule, format!("use {name} with {tool}"), rights)
            }
            (None, None) => Verdict::Allow,
        }
    }

    /// Judges a call of an MCP tool, which `changes` something unless its server says otherwise.
    pub fn mcp_tool(&self, name: &str, changes: bool, rights: &Rights) -> Verdict {
        self.by_name(name, rights).and(match rights.mode {
            Mode::ReadOnly if changes => {
                Verdict::read_only(&format!("`{name}`, which may change things"))
            }
            Mode::Ask => self.consent(name, "The mode `ask` asks before each such call.", rights),
            Mode::ReadOnly | Mode::Auto | Mode::Yolo => Verdict::Allow,
        })
    }

    /// Judges a call of an MCP tool that its server marks as destructive. No undo reaches what it does.
    pub fn destructive_mcp_tool(&self, name: &str, rights: &Rights) -> Verdict {
        self.mcp_tool(name, true, rights).and(match rights.mode {
            Mode::Ask | Mode::Auto => {
                let reason = format!(
                    "Its server marks `{name}` as destructive. That name in `permissions.allow` \
                     lets it run unasked."
                );
                self.consent(name, &reason, rights)
            }
            Mode::ReadOnly | Mode::Yolo => Verdict::Allow,
        })
    }

    /// Judges a call of a custom tool: as an MCP tool, and with no sandbox as a command too,
    /// because an agent may have written what it runs.
    pub fn custom_tool(
        &self,
        name: &str,
        changes: bool,
        placement: Placement,
        rights: &Rights,
    ) -> Verdict {
        let by_placement = match rights.mode {
            _ if placement == Placement::Sandboxed => Verdict::Allow,
            Mode::ReadOnly => Verdict::read_only("programs that no sandbox confines"),
            Mode::Ask | Mode::Auto => self.consent(name, "There is no sandbox for it.", rights),
            Mode::Yolo => Verdict::Allow,
        };
        self.mcp_tool(name, changes, rights).and(by_placement)
    }

    fn consent(&self, tool: &str, reason: &str, rights: &Rights) -> Verdict {
        match self.0.allow.naming(tool) {
            Some(_) => Verdict::Allow,
            None => Verdict::ask(reason, vec![grant(tool)], rights),
        }
    }

    /// What the deny and ask rules without a pattern say.
    pub(crate) fn by_name(&self, tool: &str, rights: &Rights) -> Verdict {
        let action = || format!("using `{tool}`");
        match (self.0.deny.naming(tool), self.0.ask.naming(tool)) {
            (Some(rule), _) => Verdict::forbidden(&action(), rule),
            (None, Some(rule)) => Verdict::ruled(&action(), rule, grant(tool), rights),
            (None, None) => Verdict::Allow,
        }
    }
}

fn grant(tool: &str) -> String {
    format!("use the tool {tool}")
}
