//! When a file in `.claude/rules` or `.cursor/rules` applies.

use std::path::{Path, PathBuf};

use derive_more::Display;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    header::{Document, Entry},
    names,
    problem::Fault,
};

/// A rule that waits for work to reach a matching path.
#[derive(Debug)]
pub(super) struct Rule {
    pub(super) path: PathBuf,
    /// The folder from which its patterns start.
    pub(super) base: PathBuf,
    pub(super) is_users: bool,
    pub(super) patterns: Patterns,
}

#[derive(Debug, Display)]
#[display("{written}")]
pub(super) struct Patterns {
    written: String,
    matcher: Gitignore,
}

pub(super) enum Applies {
    Always,
    At(Patterns),
    /// When the model finds that this description fits.
    When(String),
    /// When the person attaches it.
    OnMention,
}

pub(super) struct RuleText {
    pub(super) applies: Applies,
    pub(super) body: String,
    pub(super) first_line: usize,
}

impl Rule {
    /// A subfolder's rule may also spell its patterns from the project's `root`.
    pub(super) fn matches(&self, root: &Path, path: &Path, is_folder: bool) -> bool {
        let mut names = [&self.base, root].into_iter().flat_map(|base| path.strip_prefix(base));
        let matcher = &self.patterns.matcher;
        path.starts_with(&self.base)
            && path != self.base
            && names.any(|name| matcher.matched_path_or_any_parents(name, is_folder).is_ignore())
    }
}

impl RuleText {
    pub(super) fn parse(text: String, path: &Path) -> Result<Self, Fault> {
        let Document { entries, body, body_line, .. } = Document::from_any_markdown(text)?;
        let (mut is_always, mut patterns, mut description) = (None, None, String::new());
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            match entry.key.as_str() {
                "alwaysapply" => is_always = Some(entry.flag()?),
                "paths" | "globs" => patterns = Patterns::parse(entry)?.or(patterns),
                "description" => description = names::one_line(&entry.text()?),
                _ => {}
            }
        }
        let is_cursors = path.ancestors().any(|folder| folder.ends_with(".cursor/rules"));
        let applies = match (is_always, patterns) {
            (Some(true), _) => Applies::Always,
            (_, Some(patterns)) => Applies::At(patterns),
            (None, None) if !is_cursors => Applies::Always,
            (_, None) if description.is_empty() => Applies::OnMention,
            (_, None) => Applies::When(description),
        };
        Ok(Self { applies, body, first_line: body_line })
    }
}

impl Patterns {
    /// A list, or text with commas. A comma in `{a,b}` belongs to its pattern.
    fn parse(entry: &Entry) -> Result<Option<Self>, Fault> {
        let (text, mut depth) = (entry.list()?.join(","), 0);
        let parts = text.split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth <= 0
        });
        let parts = parts.map(|part| part.trim_matches([' ', '"', '\'']));
        let patterns: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        let fault = |error| entry.fault(format!("has a pattern that is not valid: {error}"));
        let mut builder = GitignoreBuilder::new("");
        for pattern in &patterns {
            let anchored = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/'));
            builder.add_line(None, anchored.unwrap_or(pattern)).map_err(fault)?;
        }
        let matcher = builder.build().map_err(fault)?;
        Ok((!patterns.is_empty()).then(|| Self { written: patterns.join(", "), matcher }))
    }
}
