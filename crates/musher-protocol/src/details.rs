//! What front ends draw of a tool's result or an approval, so that none has to parse text.

use std::{fmt, time::Duration};

use derive_more::From;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

use crate::TodoItem;

/// Unchanged lines on each side of a change.
const CONTEXT_LINES: usize = 3;

/// The typed form of a text. `Display` gives that text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, From)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Details {
    /// A command, a path, a URL or other text to show verbatim.
    #[from]
    Text { text: String },
    /// Changes to files.
    Diff { files: Vec<FileDiff> },
    /// A whole checklist.
    Todo { items: Vec<TodoItem> },
    /// What came of merging a worktree: the files that were applied, or else those that conflict,
    /// or the `verify` command that failed.
    Merge {
        applied: Vec<String>,
        conflicts: Vec<String>,
        warning: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failed_verify: Option<String>,
    },
}

/// The change to one text file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileDiff {
    /// Relative to the agent's working directory, if it is inside it.
    pub path: String,
    /// Whether the file did not exist before.
    pub is_new: bool,
    /// The changed parts, in order.
    pub hunks: Vec<Hunk>,
    /// Whether the end of a large change is left out.
    pub is_truncated: bool,
}

/// Changed lines, with the unchanged ones around them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hunk {
    /// Where it begins; null in an approval.
    pub start: Option<LineNumbers>,
    /// Its lines.
    pub lines: Vec<DiffLine>,
}

/// A place in a file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineNumbers {
    /// Before the change.
    pub old: usize,
    /// After it.
    pub new: usize,
}

/// One line of a [`Hunk`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DiffLine {
    /// What happens to it.
    pub kind: LineKind,
    /// With its line end, unless the file ends without one.
    pub text: String,
}

/// What happens to a [`DiffLine`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    /// It stays.
    Context,
    /// It is removed.
    Removed,
    /// It is added.
    Added,
}

impl Details {
    /// The changed files; empty unless this is a diff.
    pub fn files(&self) -> &[FileDiff] {
        if let Self::Diff { files } = self { files } else { &[] }
    }

    /// The changes to files as a unified diff, if there are any.
    pub fn diff(&self) -> Option<String> {
        (!self.files().is_empty()).then(|| self.to_string())
    }

    /// The text, or the first changed file's path.
    pub fn subject(&self) -> &str {
        match self {
            Self::Text { text } => text,
            _ => self.files().first().map_or("", |file| &file.path),
        }
    }

    /// Applies `change` to every piece of text, as for masking secrets.
    pub fn edit_texts(&mut self, mut change: impl FnMut(&mut String)) {
        match self {
            Self::Text { text } => change(text),
            Self::Todo { items } => items.iter_mut().for_each(|item| change(&mut item.content)),
            Self::Merge { applied, conflicts, warning, failed_verify } => applied
                .iter_mut()
                .chain(conflicts)
                .chain(warning)
                .chain(failed_verify)
                .for_each(change),
            Self::Diff { files } => {
                for file in files {
                    change(&mut file.path);
                    let lines = file.hunks.iter_mut().flat_map(|hunk| &mut hunk.lines);
                    lines.for_each(|line| change(&mut line.text));
                }
            }
        }
    }
}

impl From<FileDiff> for Details {
    fn from(file: FileDiff) -> Self {
        Self::Diff { files: vec![file] }
    }
}

impl FileDiff {
    /// What a diff that [is truncated](Self::is_truncated) says at its end.
    pub const TRUNCATED: &str = "The rest is left out";

    /// The change from `old`, which is `None` for a new file. If the search for a minimal diff takes
    /// longer than `timeout`, the result is still correct, only coarser.
    pub fn between(path: &str, old: Option<&str>, new: &str, timeout: Duration) -> Self {
        let diff = TextDiff::configure().timeout(timeout).diff_lines(old.unwrap_or_default(), new);
        let hunks = diff.grouped_ops(CONTEXT_LINES).into_iter().filter_map(|ops| {
            let (old, new) = (ops.first()?.old_range().start, ops.first()?.new_range().start);
            let lines = ops.iter().flat_map(|op| diff.iter_changes(op)).map(|change| DiffLine {
                kind: match change.tag() {
                    ChangeTag::Equal => LineKind::Context,
                    ChangeTag::Delete => LineKind::Removed,
                    ChangeTag::Insert => LineKind::Added,
                },
                text: change.value().into(),
            });
            let start = Some(LineNumbers { old: old + 1, new: new + 1 });
            Some(Hunk { start, lines: lines.collect() })
        });
        Self {
            path: path.into(),
            is_new: old.is_none(),
            hunks: hunks.collect(),
            is_truncated: false,
        }
    }

    /// Keeps the lines that fit in a unified diff of about `max_bytes`.
    #[must_use]
    pub fn truncated(mut self, max_bytes: usize) -> Self {
        // The file's header and the closing remark, then each hunk's header.
        let mut bytes = 2 * self.path.len() + 100;
        self.hunks.retain_mut(|hunk| {
            bytes += 40;
            hunk.lines.retain(|line| {
                bytes += 1 + line.text.len();
                self.is_truncated |= bytes > max_bytes;
                !self.is_truncated
            });
            !hunk.lines.is_empty()
        });
        self
    }
}

impl Hunk {
    /// Its text before the change.
    pub fn before(&self) -> String {
        self.without(LineKind::Added).collect()
    }

    /// Its text after the change.
    pub fn after(&self) -> String {
        self.without(LineKind::Removed).collect()
    }

    /// Its first line in a unified diff, such as `@@ -3,2 +3 @@`.
    pub fn header(&self) -> String {
        let Some(LineNumbers { old, new }) = self.start else { return "@@".into() };
        let range = |start: usize, skipped| match self.without(skipped).count() {
            0 => format!("{},0", start.saturating_sub(1)),
            1 => start.to_string(),
            count => format!("{start},{count}"),
        };
        format!("@@ -{} +{} @@", range(old, LineKind::Added), range(new, LineKind::Removed))
    }

    fn without(&self, kind: LineKind) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |line| line.kind != kind).map(|line| &*line.text)
    }
}

impl DiffLine {
    /// What a diff says after a line that [has no line end](Self::lacks_newline).
    pub const NO_NEWLINE: &str = "No newline at end of file";

    /// Whether the file ends here without a line end.
    pub fn lacks_newline(&self) -> bool {
        !self.text.ends_with(['\n', '\r'])
    }
}

impl LineKind {
    /// What a unified diff puts before such a line.
    pub fn sign(self) -> char {
        match self {
            Self::Context => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { text } => f.write_str(text),
            Self::Diff { files } => files.iter().try_for_each(|file| write!(f, "{file}")),
            Self::Todo { items } => f.write_str(&TodoItem::write_all(items)),
            Self::Merge { applied, conflicts, .. } => {
                f.write_str(&[&applied[..], conflicts].concat().join(", "))
            }
        }
    }
}

impl fmt::Display for FileDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let old = if self.is_new { "/dev/null" } else { &self.path };
        writeln!(f, "--- {old}\n+++ {}", self.path)?;
        for hunk in &self.hunks {
            writeln!(f, "{}", hunk.header())?;
            for line in &hunk.lines {
                write!(f, "{}{}", line.kind.sign(), line.text)?;
                if line.lacks_newline() {
                    writeln!(f, "\n\\ {}", DiffLine::NO_NEWLINE)?;
                }
            }
        }
        if self.is_truncated { writeln!(f, "\\ {}", Self::TRUNCATED) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    #[test]
    fn a_diff_prints_as_the_unified_diff_of_the_same_texts() {
        let long: String = (0..30).map(|number| format!("{number}\n")).collect();
        let edited = long.replace("\n2\n", "\n-- two\n@@\n").replace("\n25\n", "\n");
        for (old, new) in [("", "a\n"), ("a\n", ""), ("end", "end\n"), (&*long, &*edited)] {
            let expected =
                TextDiff::from_lines(old, new).unified_diff().header("a", "a").to_string();
            assert_eq!(FileDiff::between("a", Some(old), new, TIMEOUT).to_string(), expected);
        }
    }

    #[test]
    fn a_hunk_gives_its_text_before_and_after() {
        let diff = FileDiff::between("a", Some("same\n-- old"), "same\n@@ new\n", TIMEOUT);
        assert_eq!(
            [diff.hunks[0].before(), diff.hunks[0].after()],
            ["same\n-- old", "same\n@@ new\n"]
        );
    }

    #[test]
    fn a_large_diff_is_cut_between_lines_and_says_so() {
        let diff = FileDiff::between("a", None, &"line\n".repeat(1000), TIMEOUT);
        assert!(!diff.clone().truncated(10_000).is_truncated);
        let text = diff.truncated(1000).to_string();
        assert!(text.len() <= 1000 && text.ends_with("+line\n\\ The rest is left out\n"), "{text}");
    }
}
