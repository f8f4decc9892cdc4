//! What the interface and `musher run` share of slash commands.

/// Before a name, this chooses the built-in command over a file.
pub const BUILT_IN: &str = "musher:";
/// Before a name, this chooses a file over the built-in command.
pub const FILE: &str = "custom:";

/// The prompt that `/init` stands for.
pub fn init(wishes: &str) -> String {
    format!("{}\n{wishes}", include_str!("init.md")).trim_end().into()
}
