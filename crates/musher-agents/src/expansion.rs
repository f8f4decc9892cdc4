//! A command's text with its arguments, and what is yet to be fetched for it.

use std::path::{Path, PathBuf};

use musher_protocol::{Skill, limits::MAX_PROMPT_BYTES, text::fenced};

use crate::{placeholders::Filler, recipe::Recipe, references::references, walk::Found};

/// The agent runs them, so that it can ask for approval, and an undo takes their changes back.
const SHELL_NOTE: &str = "Before anything else, run each shell command above that is marked with \
    `!`, and read its output in its place.";
const ARGUMENTS_NOTE: &str = "Take `$ARGUMENTS` and its like from the task at hand.";

/// Programs that give the same output where they can neither write nor reach the network.
#[rustfmt::skip]
const LOOKERS: &[&str] = &[
    "basename", "cat", "cut", "date", "dirname", "echo", "grep", "head", "jq", "ls", "printf", "pwd",
    "rg", "tail", "test", "tr", "tree", "true", "uname", "uniq", "wc", "whoami",
    "git blame", "git branch --show-current", "git describe", "git diff", "git log", "git ls-files",
    "git merge-base", "git rev-list", "git rev-parse", "git shortlog", "git show", "git status",
];

/// What `/name arguments` stands for.
#[derive(Debug)]
pub struct Expansion {
    parts: Vec<Part>,
    /// The files that it refers to with `@`, by their real paths.
    pub files: Vec<PathBuf>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Part {
    text: String,
    /// The shell command that `text` marks, if it is one.
    command: Option<String>,
}

/// Where a command's references may lead.
pub(crate) struct Reach<'a> {
    pub(crate) cwd: &'a Path,
    pub(crate) project_root: &'a Path,
    pub(crate) home: Option<&'a Path>,
    /// A project's command is somebody else's text, and reaches nothing outside this folder.
    pub(crate) bound: Option<&'a Path>,
}

impl Expansion {
    pub(crate) fn new(recipe: &Recipe, arguments: &str, reach: &Reach) -> Result<Self, String> {
        let mut filler = Filler::new(&recipe.body, &recipe.parameters, arguments);
        // The shell would read anything else as syntax.
        let is_plain = arguments.chars().all(|c| c.is_alphanumeric() || " ._/:@,+=~-".contains(c));
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for (written, command) in split(&recipe.body) {
            let text = filler.fill(written);
            bytes += text.len();
            if bytes > MAX_PROMPT_BYTES {
                return Err(format!(
                    "the prompt would be over {MAX_PROMPT_BYTES} bytes; shorten it"
                ));
            }
            let command = command.map(|it| match filler.fill(it) {
                filled if is_plain || filled == it => filled,
                _ => String::new(),
            });
            parts.push(Part { text, command });
        }
        // What the person typed is never dropped.
        let rest = filler.has_unused().then(|| format!("Arguments: {arguments}"));
        let notes = rest.into_iter().chain(recipe.notes.clone()).collect();

        let mut files = Vec::new();
        for mut reference in references(&recipe.body) {
            reference.written = filler.fill(&reference.written);
            let paths = [reach.cwd, reach.project_root].map(|it| reference.paths(it, reach.home));
            let mut real = paths.iter().flatten().flat_map(|path| path.canonicalize());
            let file = real.find(|it| it.is_file()).filter(|it| !files.contains(it));
            files.extend(file.filter(|it| reach.bound.is_none_or(|bound| it.starts_with(bound))));
        }
        Ok(Self { parts, files, notes })
    }

    /// Its first shell commands, as far as they only look, and so can run ahead of the prompt.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|it| it.command.as_deref()).take_while(|it| only_looks(it))
    }

    /// The prompt, with the `outputs` of its first shell commands. The rest are left to the agent.
    pub fn text(&self, outputs: &[String]) -> String {
        let (mut text, mut outputs, mut has_commands) = (String::new(), outputs.iter(), false);
        for part in &self.parts {
            match part.command.as_ref().map(|_| outputs.next().map(|it| it.trim_end())) {
                Some(Some(output)) if output.contains('\n') => {
                    text.extend(["\n", &fenced("", output)]);
                }
                Some(Some(output)) => text += output,
                left => {
                    has_commands |= left.is_some();
                    text += &part.text;
                }
            }
        }
        let notes = self.notes.iter().map(String::as_str).chain(has_commands.then_some(SHELL_NOTE));
        notes.fold(text, |text, note| text + "\n\n" + note)
    }
}

impl Recipe {
    /// What a model loads, unless its author keeps it from models.
    pub(crate) fn into_skill(self, file: &Found) -> Option<Skill> {
        self.is_for_model.then(|| Skill {
            description: format!("{} {}", self.description, self.when_to_use).trim().into(),
            folder: file.path.parent().unwrap_or(&file.path).into(),
            instructions: for_model(&self),
            name: self.name,
        })
    }
}

/// A skill's text for a model that loads it by itself, with no arguments.
fn for_model(Recipe { body, parameters, notes, .. }: &Recipe) -> String {
    let has_arguments = body.contains("$ARGUMENTS") || !parameters.is_empty();
    let part = |(text, command): (&str, Option<&str>)| Part {
        text: text.into(),
        command: command.map(From::from),
    };
    let notes = has_arguments.then(|| ARGUMENTS_NOTE.into()).into_iter().chain(notes.clone());
    let parts = split(body).into_iter().map(part).collect();
    Expansion { parts, files: Vec::new(), notes: notes.collect() }.text(&[])
}

/// `body` in pieces, with the command of each that is `` !`command` `` or a block fenced with `!`.
fn split(body: &str) -> Vec<(&str, Option<&str>)> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    for (at, _) in body.match_indices(['!', '`']) {
        if at < from || body[..at].ends_with(|c: char| !c.is_whitespace()) {
            continue;
        }
        let marks = [("!`", "`"), ("```!\n", "```")];
        let marked = marks.into_iter().find_map(|(opening, closing)| {
            let (command, rest) = body[at..].strip_prefix(opening)?.split_once(closing)?;
            Some((command, body.len() - rest.len()))
        });
        if let Some((command, end)) = marked {
            pieces.extend([(&body[from..at], None), (&body[at..end], Some(command.trim()))]);
            from = end;
        }
    }
    pieces.push((&body[from..], None));
    pieces
}

/// This grants nothing: the policy and the read-only sandbox still judge the command.
fn only_looks(command: &str) -> bool {
    let command = command.replace("2>/dev/null", "").replace("2>&1", "");
    let steps = command.split(['|', '&', ';', '\n']).map(str::trim).filter(|it| !it.is_empty());
    let looks = |step: &str| {
        let mut rests = LOOKERS.iter().filter_map(|program| step.strip_prefix(program));
        rests.any(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    !command.is_empty() && !command.contains(['>', '<', '$', '`']) && { steps }.all(looks)
}
