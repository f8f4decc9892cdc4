//! A command and its words, as far as they are known before it runs.

use std::path::PathBuf;

use tree_sitter::Node;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Piece {
    /// With quotes and escapes removed.
    Text(String),
    /// `*`, `?` or `[…]`: part of a file's name.
    Glob,
    /// `$HOME`.
    Home,
    /// Any other expansion.
    Unknown,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Word {
    pub(crate) pieces: Vec<Piece>,
    /// Whether an expansion could make it several words, or none.
    pub(crate) may_split: bool,
}

/// A character of a word, before braces and globs are found.
#[derive(Clone, Copy, PartialEq)]
enum Atom {
    Quoted(char),
    Bare(char),
    Home,
    Unknown,
}

impl Word {
    pub(crate) fn plain(text: &str) -> Self {
        Self { pieces: vec![Piece::Text(text.into())], may_split: false }
    }

    pub(crate) fn unknown() -> Self {
        Self { pieces: vec![Piece::Unknown], may_split: true }
    }

    /// The word that the adjacent `nodes` spell.
    pub(crate) fn read(nodes: &[Node<'_>], source: &str) -> Self {
        let mut reader = Reader { source, atoms: Vec::new(), may_split: false };
        nodes.iter().for_each(|&node| reader.read(node));
        let Reader { mut atoms, mut may_split, .. } = reader;

        let between = |atoms: &[Atom], open, close: &dyn Fn(&Atom) -> bool| {
            let start = atoms.iter().position(|atom| *atom == Atom::Bare(open))?;
            Some(start..=atoms.iter().rposition(close).filter(|end| *end > start)?)
        };
        let is_list = |inside: &[Atom]| {
            inside.contains(&Atom::Bare(','))
                || inside.windows(2).any(|two| two == [Atom::Bare('.'); 2])
        };
        let braces = between(&atoms, '{', &|atom| *atom == Atom::Bare('}'));
        if let Some(braces) = braces.filter(|braces| is_list(&atoms[braces.clone()])) {
            atoms.splice(braces, [Atom::Unknown]);
            may_split = true;
        }
        if let Some(class) = between(&atoms, '[', &|atom| *atom == Atom::Bare(']')) {
            let is_known = atoms[class.clone()]
                .iter()
                .all(|atom| matches!(atom, Atom::Bare(_) | Atom::Quoted(_)));
            atoms.splice(class, [if is_known { Atom::Bare('*') } else { Atom::Unknown }]);
        }

        let mut pieces = Vec::new();
        for atom in atoms {
            match (atom, pieces.last_mut()) {
                (Atom::Home, _) => pieces.push(Piece::Home),
                (Atom::Unknown, _) => pieces.push(Piece::Unknown),
                (Atom::Bare('*' | '?'), _) => pieces.push(Piece::Glob),
                (Atom::Bare(c) | Atom::Quoted(c), Some(Piece::Text(text))) => text.push(c),
                (Atom::Bare(c) | Atom::Quoted(c), _) => pieces.push(Piece::Text(c.into())),
            }
        }
        Self { pieces, may_split }
    }

    /// The word, if nothing in it is left to expand.
    pub(crate) fn text(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// What the word is known to start with.
    pub(crate) fn start(&self) -> &str {
        match self.pieces.first() {
            Some(Piece::Text(text)) => text,
            _ => "",
        }
    }

    /// The word without the first `bytes` of its [`start`](Self::start).
    pub(crate) fn after(&self, bytes: usize) -> Self {
        let mut word = self.clone();
        if let Some(Piece::Text(text)) = word.pieces.first_mut() {
            text.drain(..bytes);
        }
        word
    }

    /// The word as a path, with `*` for each glob, if that much is known.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        let mut path = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => path.push_str(text),
                Piece::Glob => path.push('*'),
                Piece::Home if path.is_empty() => path.push('~'),
                Piece::Home | Piece::Unknown => return None,
            }
        }
        (!path.is_empty()).then(|| path.into())
    }
}

struct Reader<'a> {
    source: &'a str,
    atoms: Vec<Atom>,
    may_split: bool,
}

impl Reader<'_> {
    /// Recurses three levels at most: a command's name, a concatenation, and its parts.
    fn read(&mut self, node: Node<'_>) {
        let text = &self.source[node.byte_range()];
        match node.kind() {
            "command_name" | "concatenation" => {
                node.children(&mut node.walk()).for_each(|part| self.read(part));
            }
            "word" | "number" | "variable_name" | "regex" | "==" | "=~"
                if node.named_child_count() == 0 =>
            {
                self.unescape(text, Atom::Bare, |_| true);
            }
            "raw_string" => self.quoted(text.trim_matches('\'')),
            "ansi_c_string" if !text.contains('\\') => self.quoted(text[1..].trim_matches('\'')),
            "string" => self.read_string(node),
            "variable_assignment" => {
                self.quoted(text.split_inclusive('=').next().unwrap_or_default());
                self.atoms.push(Atom::Unknown);
            }
            kind => {
                self.expansion(text);
                self.may_split |= !matches!(kind, "ansi_c_string" | "process_substitution");
            }
        }
    }

    fn read_string(&mut self, node: Node<'_>) {
        let source = self.source;
        let is_special = |c| matches!(c, '$' | '`' | '"' | '\\');
        let mut from = node.start_byte() + 1;
        for part in
            node.named_children(&mut node.walk()).filter(|part| part.kind() != "string_content")
        {
            // The parser counts the blanks before an expansion as part of it.
            let text = source[part.byte_range()].trim_start();
            self.unescape(
                source.get(from..part.end_byte() - text.len()).unwrap_or_default(),
                Atom::Quoted,
                is_special,
            );
            self.expansion(text);
            self.may_split |= text.contains('@');
            from = part.end_byte();
        }
        let rest = source.get(from..node.end_byte() - 1).unwrap_or_default();
        self.unescape(rest, Atom::Quoted, is_special);
    }

    fn expansion(&mut self, text: &str) {
        self.atoms.push(if matches!(text, "$HOME" | "${HOME}") {
            Atom::Home
        } else {
            Atom::Unknown
        });
    }

    fn quoted(&mut self, text: &str) {
        self.atoms.extend(text.chars().map(Atom::Quoted));
    }

    fn unescape(&mut self, text: &str, atom: fn(char) -> Atom, is_escapable: fn(char) -> bool) {
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|&next| c == '\\' && (next == '\n' || is_escapable(next))) {
                Some('\n') => {}
                Some(escaped) => self.atoms.push(Atom::Quoted(escaped)),
                None => self.atoms.push(atom(c)),
            }
        }
    }
}

/// One program with its arguments.
#[derive(Debug)]
pub(crate) struct Command {
    /// As written, without quotes.
    pub(crate) program: String,
    pub(crate) arguments: Vec<Word>,
}

impl Command {
    /// The program without its folder. Some file systems ignore case.
    pub(crate) fn name(&self) -> String {
        self.program.rsplit('/').next().unwrap_or_default().to_lowercase()
    }
}
