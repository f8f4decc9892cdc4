//! The patterns of `bash(…)` rules that span more than a command, such as `curl * | sh`.

use std::mem;

use musher_protocol::text::matches_wildcard;

use super::{pattern::CommandPattern, script::Script};

/// Stands on both sides of each operator between commands, and at the ends of a line. Bash takes no
/// line that holds one.
const EDGE: char = '\0';

/// Commands with the operators between them, or a command with a redirection or an assignment.
#[derive(Debug, Clone)]
pub(crate) struct LinePattern {
    /// As [`spell`] gives them, with any text on both sides.
    forms: [String; 2],
    /// A pattern for each command, unless one is more than a program and its arguments.
    steps: Option<Vec<CommandPattern>>,
}

impl LinePattern {
    /// `None` if the pattern is about one plain command.
    pub(crate) fn parse(pattern: &str) -> Option<Self> {
        let stem = pattern.strip_suffix(" *").or(pattern.strip_suffix(":*"));
        // In `a | *` the star is a command.
        let stem = stem.filter(|stem| !stem.trim_end().ends_with(['|', '&', ';', '>', '<']));
        let full = stem.map_or_else(|| pattern.to_owned(), |stem| format!("{stem} *"));
        let plain = spell(&full.replace(" 2>&1", "").replace(" 2>/dev/null", ""));
        let step = |text: &str| {
            let is_plain = !text.is_empty() && !text.contains(['<', '>']);
            CommandPattern::parse(text).ok().filter(|_| is_plain)
        };
        let steps: Option<Vec<_>> = plain.split(EDGE).skip(1).step_by(2).map(step).collect();
        let is_one_command = steps.as_ref().is_some_and(|it| it.len() == 1);
        let forms = [stem.unwrap_or(pattern), &full].map(|form| format!("*{}*", spell(form)));
        (!is_one_command || pattern.contains(" 2>")).then_some(Self { forms, steps })
    }

    /// Whether an allow rule can be made of it.
    pub(crate) fn can_cover(&self) -> bool {
        self.steps.is_some()
    }

    /// For allow rules: whether `script` runs just these commands, in this order.
    pub(crate) fn covers(&self, script: &Script) -> bool {
        self.steps.as_ref().is_some_and(|steps| {
            steps.len() == script.commands.len()
                && steps.iter().zip(&script.commands).all(|(step, command)| step.covers(command))
        })
    }

    /// For deny and ask rules: whether some commands in a row are written like this, quotes and
    /// spaces aside.
    pub(crate) fn is_in(&self, script: &Script) -> bool {
        let mut lines = script.sources.iter().map(|source| spell(source));
        lines.any(|line| self.forms.iter().any(|form| matches_wildcard(form, &line)))
    }
}

/// `line` without quotes, with one space between words and around redirections, and with [`EDGE`]s.
fn spell(line: &str) -> String {
    let (mut parts, mut command, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = line.trim().chars().peekable();
    while let Some(c) = characters.next() {
        match (c, quote) {
            (_, Some(open)) if c == open => quote = None,
            ('\\', None | Some('"')) => command.extend(characters.next().filter(|&it| it != '\n')),
            ('"' | '\'', None) => quote = Some(c),
            ('<' | '>', None) => {
                command.extend([' ', c]);
                command.extend(characters.next_if(|it| "<>&|".contains(*it)));
                command.push(' ');
            }
            // A line may go on after an operator.
            ('\n', None) if command.trim().is_empty() => {}
            ('|' | '&' | ';' | '\n', None) if c != '&' || characters.peek() != Some(&'>') => {
                let mut operator = String::from(if c == '\n' { ';' } else { c });
                operator.extend(characters.next_if(|it| "|&".contains(*it)));
                parts.extend([mem::take(&mut command), operator.replace("|&", "|")]);
            }
            _ => command.push(c),
        }
    }
    parts.push(command);
    let spaced = |part: &String| Vec::from_iter(part.split_whitespace()).join(" ");
    parts.iter().fold(String::from(EDGE), |line, part| line + &spaced(part) + "\0")
}
