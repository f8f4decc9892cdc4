//! Which runs when a file and a built-in command have one name. The other stays within reach.

use musher_protocol::{
    CommandView,
    commands::{BUILT_IN, FILE},
};

use super::App;

/// The person counts on these to stop or restrain agents, also in somebody else's project.
const RESERVED: [&str; 5] = ["exit", "login", "mode", "quit", "undo"];

impl App {
    /// The built-in command that `typed` means, if it may mean one.
    pub(super) fn built_in_name<'a>(&self, typed: &'a str) -> Option<&'a str> {
        typed.strip_prefix(BUILT_IN).or((!self.is_replaced(typed)).then_some(typed))
    }

    /// What to type for the built-in command `name`.
    pub(super) fn typed_for_built_in(&self, name: &str) -> String {
        if self.is_replaced(name) { format!("{BUILT_IN}{name}") } else { name.into() }
    }

    fn is_replaced(&self, name: &str) -> bool {
        !RESERVED.contains(&name) && self.commands.iter().flatten().any(|file| file.name == name)
    }
}

/// A command also answers to the last part of its name, and a skill to its folder's.
pub(super) fn answers_to(CommandView { name, path, .. }: &CommandView, typed: &str) -> bool {
    name.rsplit(':').next() == Some(typed)
        || path.as_ref().and_then(|file| file.parent()).is_some_and(|it| it.ends_with(typed))
}

/// What to type for the file or the server's prompt `name`.
pub(super) fn typed_for_added(name: &str) -> String {
    if RESERVED.contains(&name) { format!("{FILE}{name}") } else { name.into() }
}

/// The file or the server's prompt that `typed` means.
pub(super) fn added_name(typed: &str) -> &str {
    typed.strip_prefix(FILE).filter(|name| RESERVED.contains(name)).unwrap_or(typed)
}

/// What the person is told of a file that has a built-in command's name.
pub(super) fn news(CommandView { name, path, .. }: &CommandView) -> Option<String> {
    let file = path.as_ref()?.display();
    Some(match RESERVED.contains(&name.as_str()) {
        true => format!("/{name} stays the built-in command; /{FILE}{name} runs {file}"),
        false => format!("/{name} runs {file}; the built-in command is /{BUILT_IN}{name}"),
    })
}
