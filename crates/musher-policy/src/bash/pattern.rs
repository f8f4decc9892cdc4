//! The patterns of `bash(…)` rules.

use super::word::{Command, Piece, Word};
use crate::wildcard::Progress;

/// Leading arguments among which a program's subcommand is looked for.
const MAX_LEADING_OPTIONS: usize = 32;

/// Words with one space between them, in which `*` stands for any text.
#[derive(Debug, Clone)]
pub(crate) struct CommandPattern {
    /// The command fits if it matches any of these.
    forms: Vec<String>,
}

/// Whether a command matches a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// It depends on what an expansion gives.
    Maybe,
    Yes,
}

impl CommandPattern {
    pub(crate) fn parse(pattern: &str) -> Result<Self, String> {
        let words: Vec<_> = pattern.split_whitespace().collect();
        if words.first().is_some_and(|first| first.contains('=')) {
            return Err("a pattern starts at the program's name. Leave out the assignment.".into());
        }
        let full = words.join(" ").replace(['"', '\''], "").replace("\\;", ";");
        // Other programs spell a trailing ` *` as `:*`, and a rule copied from them must hold.
        let stem = full.strip_suffix(" *").or(full.strip_suffix(":*"));
        let mut forms =
            stem.map_or_else(Vec::new, |stem| vec![stem.to_owned(), format!("{stem} *")]);
        if !forms.contains(&full) {
            forms.push(full);
        }
        Ok(Self { forms })
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.forms == ["*"]
    }

    /// For allow rules: whether `command`, just as it is written, is sure to match.
    pub(crate) fn covers(&self, command: &Command) -> bool {
        !command.program.contains(' ')
            && self.fit_words(&command.program, &command.arguments) == Fit::Yes
    }

    /// For deny and ask rules, which also see through a program's folder and through options
    /// before a subcommand: `git push *` catches `/usr/bin/git -C app push`.
    pub(crate) fn fit(&self, command: &Command) -> Fit {
        let (name, arguments) = (command.name(), command.arguments.as_slice());
        let is_option = |word: &Word| word.start().starts_with(['-', '+']);
        let mut best =
            self.fit_words(&command.program, arguments).max(self.fit_words(&name, arguments));
        for (at, word) in arguments.iter().enumerate().take(MAX_LEADING_OPTIONS) {
            if is_option(word) {
                continue;
            }
            let may_be_value = at > 0 && is_option(&arguments[at - 1]);
            if !may_be_value || word.text().is_some() {
                best = best.max(self.fit_words(&name, &arguments[at..]));
            }
            if !may_be_value {
                break;
            }
        }
        best
    }

    fn fit_words(&self, program: &str, arguments: &[Word]) -> Fit {
        self.forms.iter().map(|form| fit_form(form, program, arguments)).max().unwrap_or(Fit::No)
    }
}

fn fit_form(form: &str, program: &str, arguments: &[Word]) -> Fit {
    let mut surely = Progress::new(form);
    surely.take(program);
    let mut possibly = surely.clone();
    for word in arguments {
        if surely.is_dead() && possibly.is_dead() {
            break;
        }
        let may_vanish =
            word.may_split && !word.pieces.iter().any(|piece| matches!(piece, Piece::Text(_)));
        let without_word = may_vanish.then(|| possibly.clone());
        surely.take(" ");
        possibly.take(" ");
        for piece in &word.pieces {
            match piece {
                Piece::Text(text) => {
                    surely.take(text);
                    possibly.take(text);
                }
                Piece::Glob | Piece::Home | Piece::Unknown => {
                    surely.take_worst_case();
                    possibly.take_best_case(|byte| {
                        byte != b' ' || (word.may_split && *piece != Piece::Glob)
                    });
                }
            }
        }
        if let Some(without_word) = without_word {
            possibly.include(&without_word);
        }
    }
    match (surely.is_match(), possibly.is_match()) {
        (true, _) => Fit::Yes,
        (false, true) => Fit::Maybe,
        (false, false) => Fit::No,
    }
}
