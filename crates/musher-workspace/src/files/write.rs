//! The `write` tool.

use std::{io, path::Path};

use musher_protocol::{BuiltinTool, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    buffer::MAX_LOADED_BYTES,
    change::{self, Present, Revise, Revised, Revision},
    document::Document,
    notebook,
    read::{MAX_LINE_BYTES, MAX_OUTPUT_BYTES},
};
use crate::{
    encoding::Encoding,
    secrets::FileSecrets,
    seen::Knowledge,
    shell::Intent,
    tool::{Call, Tool, ToolResult},
};

/// Create a file and its directories, or replace a file whose present content you have read in
/// full. An existing file keeps its encoding and line ends. Prefer edit for changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WriteFile {
    path: String,
    content: String,
    encoding: Option<String>,
}

impl Tool for WriteFile {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("write", ToolKind::Edit)
        .subject("path")
        .aliases(&["write_file", "file_creator", "createfile", "editfiles", "patch", "apply_patch"])
        .habits(|call| _ = call.path().rename("content", &["contents", "file_text", "text"]));

    async fn run(self, call: Call) -> ToolResult {
        let Self { path, content, encoding } = self;
        let (tool, encoding) = (Self::DECLARATION.name, Encoding::named(encoding.as_deref())?);
        let revise: Box<Revise> = Box::new(move |path, present, secrets, _| {
            revise(path, &content, encoding, present, secrets)
        });
        change::apply(call, Revision { tool, intent: Intent::Write, path, encoding, revise }).await
    }
}

pub(super) fn revise(
    path: &Path,
    content: &str,
    encoding: Option<Encoding>,
    present: Option<&Present>,
    secrets: &FileSecrets,
) -> io::Result<Revised> {
    let before = present.map_or("", |file| file.document.text());
    let content = secrets.restore(content).and_then(|it| notebook::stored(path, before, it));
    let content = content.map_err(io::Error::other)?;
    let Some(Present { document, knowledge }) = present else {
        let created = Document::create_in(encoding.unwrap_or(Encoding::UTF_8), &content);
        return Ok(Revised {
            document: created.map_err(io::Error::other)?,
            summary: "Created".into(),
        });
    };
    require_known(document, *knowledge).map_err(io::Error::other)?;
    let document = document.rewrite(&content).map_err(io::Error::other)?;
    Ok(Revised { document, summary: "Wrote".into() })
}

fn require_known(document: &Document, knowledge: Knowledge) -> Result<(), String> {
    let cause = match knowledge {
        Knowledge::Whole => return Ok(()),
        Knowledge::Nothing if document.text().is_empty() => return Ok(()),
        _ if document.bytes().len() > MAX_LOADED_BYTES => {
            "it is too large to count as read. Remove it first".into()
        }
        Knowledge::Nothing => "it exists and you have not read it. Read it first".into(),
        Knowledge::Stale => "it has changed since you read it. Read it again".into(),
        Knowledge::Before(line) => {
            let unread = document.text().lines().nth((line as usize).saturating_sub(1));
            match unread.map_or(0, str::len) {
                ..=MAX_LINE_BYTES => {
                    format!("you have read only part of it. Read the rest from offset={line}")
                }
                length if length <= MAX_OUTPUT_BYTES => format!(
                    "you have not read all of line {line}. Read it with offset={line} and limit=1"
                ),
                _ => format!("line {line} is too long to be read whole. Remove the file first"),
            }
        }
    };
    Err(cause + ", or use edit")
}
