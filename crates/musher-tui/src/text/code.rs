//! Syntax highlighting, a little in each frame, in the terminal's own colours.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use ratatui::style::{Color, Style};
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

use super::{
    Spans,
    grammars::{Grammar, Grammars},
    span,
};
use crate::theme::{ASIDE, BAD, GOOD, PLAIN};

/// The time that one frame gives to highlighting. The rest is plain until a later frame.
const FRAME_BUDGET: Duration = Duration::from_millis(3);
/// A longer line stays plain: some grammars take quadratic time.
const MAX_LINE_BYTES: usize = 1000;
/// Lines of one block that are highlighted.
const MAX_LINES: usize = 3000;
/// Blocks that are remembered besides those of the latest frame.
const MAX_KEPT_BLOCKS: usize = 64;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
/// The first of these that starts the innermost scope decides.
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let of = |color| PLAIN.fg(color);
    let styles = [
        ("comment", ASIDE),
        ("string", GOOD),
        ("constant", of(Color::Yellow)),
        ("keyword.operator", PLAIN),
        ("keyword", of(Color::Magenta)),
        ("storage", of(Color::Magenta)),
        ("entity.name.function", of(Color::Blue)),
        ("support.function", of(Color::Blue)),
        ("support.macro", of(Color::Blue)),
        ("variable.function", of(Color::Blue)),
        ("entity", of(Color::Cyan)),
        ("support", of(Color::Cyan)),
        ("markup.heading", of(Color::Cyan)),
        ("markup.inserted", GOOD),
        ("markup.deleted", BAD),
    ];
    styles.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect()
});

/// Remembers how far it got in each block, so a block that grows costs only its new lines.
#[derive(Default)]
pub(crate) struct Highlighter {
    pub(crate) grammars: Grammars,
    blocks: Vec<Block>,
    spent: Duration,
    /// Whether something was left plain for lack of time in this frame.
    pub(crate) is_behind: bool,
    /// Or for lack of its grammar.
    pub(crate) is_waiting: bool,
}

struct Block {
    language: String,
    /// The whole lines that are done.
    source: String,
    lines: Vec<Spans>,
    parser: ParseState,
    scopes: ScopeStack,
    is_used: bool,
}

impl Highlighter {
    pub(crate) fn begin_frame(&mut self) {
        if self.blocks.len() > MAX_KEPT_BLOCKS {
            self.blocks.retain(|block| block.is_used);
        }
        self.blocks.iter_mut().for_each(|block| block.is_used = false);
        (self.spent, self.is_behind, self.is_waiting) = (Duration::ZERO, false, false);
    }

    /// The lines of `code`. One that has no line end yet is plain.
    pub(crate) fn lines(&mut self, language: &str, code: &str) -> Vec<Spans> {
        let mut lines = self.highlighted(language, code).unwrap_or_default();
        lines.extend(code.lines().skip(lines.len()).map(|line| vec![span(line, PLAIN)]));
        lines
    }

    fn highlighted(&mut self, language: &str, code: &str) -> Option<Vec<Spans>> {
        if matches!(language, "" | "text") {
            return None;
        }
        if !self.grammars.is_ready(language, code) {
            self.is_waiting = true;
            return None;
        }
        let place = self.find(language, code)?;
        let block = &mut self.blocks[place];
        block.is_used = true;
        let rest = code[block.source.len()..].split_inclusive('\n').filter(|it| it.ends_with('\n'));
        for line in rest.take(MAX_LINES - block.lines.len()) {
            if self.spent >= FRAME_BUDGET {
                self.is_behind = true;
                break;
            }
            let began = Instant::now();
            block.add(line);
            self.spent += began.elapsed();
        }
        Some(block.lines.clone())
    }

    /// The block that has come furthest through `code`, or a new one.
    fn find(&mut self, language: &str, code: &str) -> Option<usize> {
        let begun = (self.blocks.iter().enumerate())
            .filter(|(_, block)| block.language == language && code.starts_with(&block.source));
        if let Some((place, _)) = begun.max_by_key(|(_, block)| block.source.len()) {
            return Some(place);
        }
        self.blocks.push(Block::new(language)?);
        Some(self.blocks.len() - 1)
    }
}

impl Grammar {
    /// Compiles the patterns that its sample needs. Blocks for a while.
    pub fn load(self) -> Self {
        if let Some(mut block) = Block::new(&self.language) {
            self.sample.split_inclusive('\n').for_each(|line| block.add(line));
        }
        self
    }
}

impl Block {
    fn new(language: &str) -> Option<Self> {
        let token = match language {
            "typescript" | "ts" | "tsx" | "jsx" => "js",
            "shell" | "console" => "sh",
            "golang" => "go",
            "csharp" => "cs",
            other => other,
        };
        Some(Self {
            language: language.to_owned(),
            source: String::new(),
            lines: Vec::new(),
            parser: ParseState::new(SYNTAXES.find_syntax_by_token(token)?),
            scopes: ScopeStack::new(),
            is_used: true,
        })
    }

    fn add(&mut self, line: &str) {
        let changes = (line.len() <= MAX_LINE_BYTES)
            .then(|| self.parser.parse_line(line, &SYNTAXES).ok())
            .flatten()
            .unwrap_or_default();
        let mut spans = Spans::new();
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            _ = self.scopes.apply(change);
            let style = self.scopes.as_slice().iter().rev().find_map(|&scope| {
                STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(scope)).map(|it| it.1)
            });
            spans.push(span(text.trim_end_matches(['\r', '\n']), style.unwrap_or(PLAIN)));
        }
        self.source += line;
        self.lines.push(spans);
    }
}
