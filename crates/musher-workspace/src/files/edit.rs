//! The `edit` tool.

use std::{io, iter, path::Path};

use musher_protocol::{BuiltinTool, Habits, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    change::{self, Present, Revise, Revised, Revision},
    document::{Document, plain_text},
    mismatch, notebook,
    save::MAX_FILE_BYTES,
};
use crate::{
    encoding::Encoding,
    secrets::FileSecrets,
    shell::Intent,
    tool::{Call, Tool, ToolResult},
};

/// Edits in one call.
const MAX_EDITS: usize = 200;
/// Places that an error about several matches lists.
const MAX_LISTED_MATCHES: usize = 10;

/// Replace exact text in a file. `old_string` must match once (add context), unless `replace_all`.
/// Copy whitespace exactly, without line numbers; line ends and encoding are handled for you. For
/// several changes give `edits` instead: applied in order, all or none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EditFile {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Edit>>,
    encoding: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("edit", ToolKind::Edit)
        .subject("path")
        .aliases(&["multiedit", "replace", "editfiles", "patch", "apply_patch"])
        .habits(|call| {
            habits(call);
            call.path().each("edits", habits).ignore(&["instruction"]);
        });

    async fn run(self, call: Call) -> ToolResult {
        let Self { path, old_string, new_string, replace_all, edits, encoding } = self;
        // Models that must fill in every argument leave the unused form empty.
        let is_empty = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        let edits = match (edits.filter(|edits| !edits.is_empty()), old_string, new_string) {
            (None, Some(old_string), Some(new_string)) => {
                vec![Edit { old_string, new_string, replace_all }]
            }
            (Some(edits), old, new) if is_empty(&old) && is_empty(&new) => {
                let inherit =
                    |edit: Edit| Edit { replace_all: edit.replace_all.or(replace_all), ..edit };
                edits.into_iter().map(inherit).collect()
            }
            _ => return Err("Give either both `old_string` and `new_string`, or `edits`.".into()),
        };
        if edits.len() > MAX_EDITS {
            return Err(format!("One call takes at most {MAX_EDITS} edits. Split them up.").into());
        }
        let (tool, encoding) = (Self::DECLARATION.name, Encoding::named(encoding.as_deref())?);
        let revise: Box<Revise> = Box::new(move |path, present, secrets, cancel| {
            revise(&edits, path, present, secrets, cancel)
        });
        change::apply(call, Revision { tool, intent: Intent::Edit, path, encoding, revise }).await
    }
}

fn habits(edit: &mut Habits<'_>) {
    edit.rename("old_string", &["old_str", "oldString", "old_text", "oldText"]);
    edit.rename("new_string", &["new_str", "newString", "new_text", "newText"]);
    edit.rename("replace_all", &["replaceAll"]).unquote(&["replace_all"]);
}

fn revise(
    edits: &[Edit],
    path: &Path,
    present: Option<&Present>,
    secrets: &FileSecrets,
    cancel: &CancellationToken,
) -> io::Result<Revised> {
    let mut document = present.ok_or(io::ErrorKind::NotFound)?.document.clone();
    let mut total = 0;
    for (index, edit) in edits.iter().enumerate() {
        if cancel.is_cancelled() {
            return Err(io::Error::other("the call was cut off. Nothing was changed"));
        }
        let (edited, count) = edit.apply_to_file(path, &document, secrets).map_err(|cause| {
            let place = if edits.len() > 1 { format!("in edits[{index}], ") } else { "".into() };
            io::Error::other(format!("{place}{cause}\nNothing was changed"))
        })?;
        document = edited;
        total += count;
    }
    let plural = if total == 1 { "" } else { "s" };
    Ok(Revised { document, summary: format!("Made {total} replacement{plural} in") })
}

impl Edit {
    /// As [`Edit::apply`], to a notebook's cells. Only its JSON has its metadata, so text that
    /// quotes JSON and is in no cell is looked for there.
    fn apply_to_file(
        &self,
        path: &Path,
        document: &Document,
        secrets: &FileSecrets,
    ) -> Result<(Document, usize), String> {
        let (mut count, mut is_missing) = (0, false);
        let edited = notebook::through_cells(path, document, |text| {
            is_missing = !text.text().contains(&*plain_text(&self.old_string));
            self.apply(text, secrets).inspect(|it| count = it.1).map(|(edited, _)| edited)
        });
        let quotes_json = self.old_string.contains("\":") || self.old_string.contains("\\n\"");
        edited.map(|edited| (edited, count)).or_else(|cause| {
            let is_raw = notebook::is_notebook(path) && is_missing && quotes_json;
            let raw = is_raw.then(|| self.apply(document, secrets).ok()).flatten();
            raw.filter(|(edited, _)| notebook::is_json(edited.text())).ok_or(cause)
        })
    }

    /// The edited document, and the number of replacements.
    fn apply(
        &self,
        document: &Document,
        secrets: &FileSecrets,
    ) -> Result<(Document, usize), String> {
        let restore = |written| secrets.restore(written).map_err(|cause| cause + ".");
        let (text, written) = (document.text(), plain_text(&self.old_string));
        let (old, new) = (restore(&written)?, restore(&self.new_string)?);
        if old.is_empty() && !text.is_empty() {
            return Err("`old_string` is empty. To insert, replace a neighbouring line.".into());
        }
        if old == plain_text(&new) {
            return Err("`old_string` and `new_string` are the same, line ends aside.".into());
        }
        // The model cannot mean text that it does not see.
        let unseen = secrets.places(text);
        let is_inside = |at: usize| {
            unseen.get(unseen.partition_point(|it| it.end <= at)).is_some_and(|it| it.start < at)
        };
        let is_seen = |start: &usize| !is_inside(*start) && !is_inside(start + old.len());
        let starts: Vec<_> = if self.replace_all == Some(true) {
            text.match_indices(&old).map(|(start, _)| start).filter(is_seen).collect()
        } else {
            let starts = occurrences(text, &old).filter(is_seen);
            let starts: Vec<_> = starts.take(MAX_LISTED_MATCHES + 1).collect();
            if starts.len() > 1 {
                return Err(ambiguity(text, &starts));
            }
            starts
        };
        if starts.is_empty() {
            let advice = mismatch::explain(document, secrets, &written);
            return Err(format!("`old_string` was not found.{advice}"));
        }
        if starts.len().saturating_mul(new.len()) > MAX_FILE_BYTES
            || document.bytes().len() > MAX_FILE_BYTES
        {
            return Err(format!("the file would be larger than {} MiB.", MAX_FILE_BYTES >> 20));
        }
        let edited = document.replace(&starts, &old, &new);
        Ok((edited.map_err(|cause| cause + ".")?, starts.len()))
    }
}

/// Where `needle` starts. Overlapping matches count, since either could be the one meant.
fn occurrences(text: &str, needle: &str) -> impl Iterator<Item = usize> {
    iter::successors(text.find(needle), move |&start| {
        let next = start + text[start..].chars().next()?.len_utf8();
        Some(next + text[next..].find(needle)?)
    })
}

fn ambiguity(text: &str, starts: &[usize]) -> String {
    let line_of = |&start: &usize| (text[..start].matches('\n').count() + 1).to_string();
    let lines: Vec<_> = starts.iter().take(MAX_LISTED_MATCHES).map(line_of).collect();
    let more = if starts.len() > lines.len() { " and more" } else { "" };
    format!(
        "`old_string` matches several times, at lines {}{more}. Add surrounding text to make it \
         unique, or set `replace_all`.",
        lines.join(", ")
    )
}
