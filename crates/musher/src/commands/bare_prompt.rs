//! Tells `musher "fix it"` from a mistyped command, which must not become a paid prompt.

use clap::{Args, Command};
use musher_protocol::text::{headline, nearest, shell_word};

use crate::exit::Failure;

/// From here on, Unicode has the scripts that are written without spaces.
const FIRST_UNSPACED: char = '\u{e00}';

#[derive(Debug, Args)]
pub(super) struct BarePrompt {
    /// The first prompt for the interface, in quotes. Without a terminal, it is run as by `run`
    #[arg(value_name = "PROMPT", value_parser = crate::args::text)]
    words: Vec<String>,
    /// A prompt that is one word, or has no quotes
    #[arg(last = true, value_name = "WORDS", value_parser = crate::args::text)]
    marked: Vec<String>,
}

impl BarePrompt {
    /// The prompt, if there is one. `musher` has the commands that it must not resemble.
    pub(super) fn read(self, musher: fn() -> Command) -> Result<Option<String>, Failure> {
        match &self.words[..] {
            [] => {}
            [text] if is_prose(text, &musher()) => {}
            words => return Err(refusal(words, &musher())),
        }
        let prompt = [self.words, self.marked].concat().join(" ");
        Ok(Some(prompt).filter(|prompt| !prompt.trim().is_empty()))
    }
}

fn is_prose(text: &str, musher: &Command) -> bool {
    let mut words = text.split_whitespace();
    match (words.next(), words.next()) {
        // A whole command line in one argument, as an unsplit shell variable gives.
        (Some(first), Some(second)) => !musher.find_subcommand(first).is_some_and(|command| {
            second.starts_with('-') || command.find_subcommand(second).is_some()
        }),
        (Some(word), None) => {
            word.strip_prefix('/').is_some_and(|name| !name.contains('/'))
                || word.chars().any(|c| c >= FIRST_UNSPACED && c.is_alphabetic())
        }
        (None, _) => false,
    }
}

fn refusal(words: &[String], musher: &Command) -> Failure {
    let first = headline(&words[0], 100);
    let commands = musher.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
    let guess = match nearest(&first, commands) {
        Some(name) => format!("Did you mean `musher {name}`?"),
        None if std::path::Path::new(&first).is_dir() => {
            format!("To work in that directory: musher -C {}", shell_word(&first))
        }
        None => "`musher --help` lists them.".into(),
    };
    let prompt = Vec::from_iter(words.iter().map(|word| shell_word(&headline(word, 100))));
    Failure::usage(format!(
        "`{first}` is not a command. {guess}\nTo send it as a prompt: musher -- {}",
        prompt.join(" ")
    ))
}
