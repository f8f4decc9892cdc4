//! Shows what a notebook's cells have printed and drawn.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use musher_protocol::{Media, MediaFormat, ToolOutput, bytes::output_text, text::shorten};
use serde_json::Value;

use super::{Notebook, joined};

/// Bytes of all outputs in one result, and of one output that is asked for alone.
const MAX_BYTES: usize = 32 << 10;
/// Bytes of one output among others.
const MAX_OUTPUT_BYTES: usize = 2 << 10;
/// Images in one result.
const MAX_IMAGES: usize = 4;

const HOW_TO_EDIT: &str = "[A notebook. Edit the numbered lines as text; a line `[cell: code]` or \
    `[cell: markdown]` starts a new cell. Lines with `|` are outputs of the last run.]";

impl Notebook<'_> {
    /// Adds the outputs to a `page` of numbered lines of [`Notebook::text`]. For one that
    /// `is_one_line`, more of each is shown.
    pub(in crate::files) fn with_outputs(&self, page: &str, is_one_line: bool) -> ToolOutput {
        let last_lines = self.cells.iter().scan(0, |number, cell| {
            *number += cell.text().matches('\n').count();
            Some((number.to_string(), cell))
        });
        let cells: HashMap<_, _> = last_lines.collect();
        let max_bytes = if is_one_line { MAX_BYTES } else { MAX_OUTPUT_BYTES };
        let (mut lines, mut media, mut shown_bytes) = (Vec::new(), Vec::new(), 0);
        for line in page.lines() {
            lines.push(line.to_owned());
            let number = line.split('\t').next().unwrap_or_default();
            let Some(cell) = cells.get(number) else { continue };
            let outputs = cell.outputs.and_then(|it| serde_json::from_str(it.get()).ok());
            let outputs: Vec<Value> = outputs.unwrap_or_default();
            let mut is_cut = false;
            for output in &outputs {
                if shown_bytes >= MAX_BYTES {
                    is_cut = true;
                    break;
                }
                let mut text = output_text(text_of(output).as_bytes());
                match image_of(output, &cell.key) {
                    Some(_) if media.len() == MAX_IMAGES => is_cut = true,
                    Some(image) => {
                        text = format!("[{}: {}]", image.name, image.media_type);
                        media.push(image);
                    }
                    None => {}
                }
                is_cut |= text.len() > max_bytes;
                for line in shorten(&text, max_bytes).lines().map(|line| format!("\t| {line}")) {
                    shown_bytes += line.len();
                    lines.push(line);
                }
            }
            if is_cut && is_one_line {
                lines.push("\t| [For more, use a command.]".into());
            } else if is_cut {
                lines.push(format!("\t| [For more, read with offset={number} and limit=1.]"));
            }
        }
        lines.push(HOW_TO_EDIT.into());
        ToolOutput { media, ..ToolOutput::text(lines.join("\n")) }
    }
}

fn text_of(output: &Value) -> String {
    if let Some(name) = output["ename"].as_str() {
        let frames = output["traceback"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let error = format!("{name}: {}", output["evalue"].as_str().unwrap_or_default());
        return Vec::from_iter([&*error].into_iter().chain(frames)).join("\n");
    }
    let data = &output["data"];
    let texts = [&output["text"], &data["text/markdown"], &data["text/plain"], &data["text/html"]];
    texts.into_iter().find_map(joined).unwrap_or_else(|| {
        let kinds = data.as_object().into_iter().flat_map(|data| data.keys().map(String::as_str));
        format!("[{}]", Vec::from_iter(kinds).join(", "))
    })
}

fn image_of(output: &Value, cell: &str) -> Option<Media> {
    let kinds = ["image/png", "image/jpeg", "image/gif", "image/webp"];
    let mut encoded = kinds.iter().find_map(|kind| joined(&output["data"][kind]))?;
    encoded.retain(|c| !c.is_whitespace());
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    MediaFormat::sniff(&bytes)?.load(format!("an image from cell {cell}"), &bytes[..]).ok()
}
