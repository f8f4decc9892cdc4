//! Finding every command, redirection and assignment in a bash script.

use std::ops::ControlFlow;

use musher_protocol::text;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{
    fidelity::{self, Context},
    launchers::{self, Launch},
    word::{Command, Word},
};
use crate::resolve::Access;

/// Bytes parsed for one command line, the scripts nested in it included.
const MAX_SCRIPT_BYTES: usize = 256 << 10;
/// Commands and redirections in one command line.
const MAX_ITEMS: usize = 2000;
/// Levels of commands that start other commands, as in `sudo env bash -c …`.
const MAX_NESTING: usize = 16;
/// Levels in a syntax tree. Each `&&` of a chain is one.
const MAX_TREE_DEPTH: usize = 500;
/// The parser's reports of progress, each after 100 steps, that one script may take.
const MAX_PARSER_REPORTS: usize = 20_000;

/// Words that bash takes for syntax. As a program's name they show that the parser did not.
const RESERVED_WORDS: [&str; 19] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "then", "until", "while",
];

/// All that a command line can be seen to do.
#[derive(Debug, Default)]
pub(crate) struct Script {
    /// In the order written, each after any that starts it.
    pub(crate) commands: Vec<Command>,
    /// The files that redirections open.
    pub(crate) redirections: Vec<(Word, Access)>,
    /// Whether it sets a variable or defines a function, which can change what a command does.
    pub(crate) assigns: bool,
    /// The first reason to think that it may run more than `commands`.
    pub(crate) obstacle: Option<String>,
    /// The line itself, and each script that is nested in it.
    pub(crate) sources: Vec<String>,
    parsed_bytes: usize,
}

impl Script {
    pub(crate) fn parse(source: &str) -> Self {
        let mut script = Self::default();
        script.add_source(source, 0);
        script
    }

    fn give_up(&mut self, reason: impl Into<String>) {
        self.obstacle.get_or_insert_with(|| reason.into());
    }

    fn add_source(&mut self, source: &str, nesting: usize) {
        self.parsed_bytes += source.len();
        if self.parsed_bytes > MAX_SCRIPT_BYTES {
            return self.give_up(format!("it is longer than {MAX_SCRIPT_BYTES} bytes"));
        }
        self.sources.push(source.into());
        let masked = masked(source);
        let Some(tree) = syntax_tree(&masked) else { return self.give_up("it is too complex") };
        let is_torn = !source.is_ascii() && tears_character(&tree, source);
        if is_torn || tree.root_node().has_error() {
            self.give_up("its syntax is not understood");
        }
        // The rest of the line may still show something that is denied.
        let source = if is_torn { masked.as_str() } else { source };
        let mut pending = vec![(tree.root_node(), Context::Commands, 0)];
        while let Some((node, context, depth)) = pending.pop() {
            if depth > MAX_TREE_DEPTH || self.commands.len() + self.redirections.len() > MAX_ITEMS {
                return self.give_up("it is too complex");
            }
            if self.obstacle.is_none() && !fidelity::is_faithful(node, context, source) {
                let part = text::headline(&source[node.byte_range()], 60);
                self.give_up(format!("`{part}` can be read in more than one way"));
            }
            self.add_node(node, source, nesting);
            let (inside, first) = (context.inside(node), pending.len());
            pending.extend(node.children(&mut node.walk()).map(|child| (child, inside, depth + 1)));
            pending[first..].reverse();
        }
    }

    fn add_node(&mut self, node: Node<'_>, source: &str, nesting: usize) {
        let text = &source[node.byte_range()];
        match node.kind() {
            "command" => {
                let mut cursor = node.walk();
                let is_word = |part: &Node<'_>| {
                    !matches!(
                        part.kind(),
                        "variable_assignment"
                            | "file_redirect"
                            | "herestring_redirect"
                            | "comment"
                            | "subshell"
                    )
                };
                self.add_command(
                    words(node.children(&mut cursor).filter(is_word), source),
                    nesting,
                );
            }
            "declaration_command" | "unset_command" => {
                self.assigns = true;
                let mut cursor = node.walk();
                let mut parts = node.children(&mut cursor);
                let keyword = parts.next().map(|keyword| Word::plain(keyword.kind()));
                self.add_command(
                    keyword.into_iter().chain(words(parts, source)).collect(),
                    nesting,
                );
            }
            "file_redirect" => self.add_redirection(node, source),
            "heredoc_redirect" if node.child_by_field_name("argument").is_some() => {
                self.give_up("arguments follow a redirection");
            }
            // Bash expands this one for each command that it traces.
            "variable_assignment" if text.starts_with("PS4=") => self.give_up("it sets PS4"),
            "variable_assignment"
            | "function_definition"
            | "for_statement"
            | "c_style_for_statement"
            | "arithmetic_expansion"
            | "subscript"
            | "(("
            | "[[" => self.assigns = true,
            "expansion" => self.assigns |= text.contains('='),
            _ => {}
        }
    }

    fn add_redirection(&mut self, node: Node<'_>, source: &str) {
        let mut cursor = node.walk();
        let operator =
            node.children(&mut cursor).find(|part| !part.is_named()).map_or("", |part| part.kind());
        let mut targets =
            words(node.children_by_field_name("destination", &mut cursor), source).into_iter();
        let target = if operator.ends_with('-') { None } else { targets.next() };
        if targets.next().is_some() {
            self.give_up("arguments follow a redirection");
        }
        let Some(target) = target else { return };
        let is_stream = target.text().is_some_and(|name| {
            matches!(name, "/dev/null" | "/dev/stdout" | "/dev/stderr")
                || (operator.ends_with('&') && name.chars().all(|c| c.is_ascii_digit() || c == '-'))
        });
        if !is_stream {
            let access = if operator.starts_with('<') { Access::Read } else { Access::Write };
            self.redirections.push((target, access));
        }
    }

    fn add_command(&mut self, mut words: Vec<Word>, nesting: usize) {
        if nesting > MAX_NESTING || self.commands.len() > MAX_ITEMS {
            return self.give_up("it is too complex");
        }
        if words.is_empty() {
            return;
        }
        let arguments = words.split_off(1);
        let Some(program) = words[0].text() else {
            return self.give_up("a program's name is only known when it runs");
        };
        if RESERVED_WORDS.contains(&program) || program.contains('=') {
            self.give_up("its syntax is not understood");
        }
        let command = Command { program: program.to_owned(), arguments };
        let launches = launchers::launches(&command);
        self.commands.push(command);
        for launch in launches {
            match launch {
                Launch::Command(words) => self.add_command(words, nesting + 1),
                Launch::Script(source) => self.add_source(&source, nesting + 1),
                Launch::Assignment => self.assigns = true,
                Launch::Hidden(reason) => self.give_up(reason),
            }
        }
    }
}

/// `source` with a `%` for each byte that the parser would misread.
pub(crate) fn masked(source: &str) -> String {
    // To the parser these are blanks or the end of input; to bash they are part of a word.
    let is_ambiguous =
        |c: char| (c.is_control() || c.is_whitespace() || c == '\u{feff}') && !" \t\n".contains(c);
    let mut masked = String::with_capacity(source.len());
    // The parser skips the dash in `python3 - <<EOF`.
    let is_lone_dash = |at: usize| source[..at].ends_with(' ') && source[at..].starts_with("- <<");
    for (at, c) in source.char_indices() {
        if is_ambiguous(c) || is_lone_dash(at) {
            masked.extend(std::iter::repeat_n('%', c.len_utf8()))
        } else {
            masked.push(c)
        }
    }
    masked
}

/// Whether a node ends inside a character, as when the parser takes its mask for operators.
fn tears_character(tree: &Tree, source: &str) -> bool {
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        if source.get(node.byte_range()).is_none() {
            return true;
        }
        pending.extend(node.children(&mut node.walk()));
    }
    false
}

/// `None` if the parser ran out of steps.
pub(crate) fn syntax_tree(masked: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut on_progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PARSER_REPORTS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let options = ParseOptions::new().progress_callback(&mut on_progress);
    let mut read = |at: usize, _| masked.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options))
}

/// The words that `nodes` spell. The parser sometimes splits one word into adjacent nodes.
fn words<'a>(nodes: impl Iterator<Item = Node<'a>>, source: &str) -> Vec<Word> {
    let nodes: Vec<_> = nodes.collect();
    let adjacent = nodes.chunk_by(|left, right| left.end_byte() == right.start_byte());
    adjacent.map(|nodes| Word::read(nodes, source)).collect()
}
