//! The `read` tool.

use std::{
    fmt::Write,
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    path::Path,
};

use musher_host::{door, open};
use musher_protocol::{BuiltinTool, MediaFormat, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    buffer::{Buffer, MAX_LOADED_BYTES},
    notebook::{Notebook, is_notebook},
    save::MAX_FILE_BYTES,
};
use crate::{
    encoding::{Encoding, Format, NAME_IT, SNIFF_BYTES, line_text},
    media,
    seen::Fingerprint,
    target,
    tool::{Call, Tool, ToolResult},
    watch::Watch,
};

/// Lines, or entries of a directory, in one result.
const MAX_LINES: u64 = 2000;
/// Bytes in one result, and in a line that is asked for alone.
pub(super) const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// Bytes shown of a line among others.
pub(super) const MAX_LINE_BYTES: usize = 2000;

const NAME: &str = "read";

/// Read a text, notebook, image, PDF, audio or video file, or list a directory. Paths in all tools
/// are relative to the workspace, or absolute. Each line comes after its number and a tab. Shows up to
/// 2000 lines or 64 KB; `offset` (first line, from 1) and `limit` (lines) choose a part.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReadFile {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
    encoding: Option<String>,
}

/// The part of a text to show, and how to read it.
#[derive(Clone, Copy)]
struct Window {
    first: u64,
    count: u64,
    max_bytes: usize,
    encoding: Option<Encoding>,
}

impl Tool for ReadFile {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Read)
        .subject("path")
        .aliases(&[
            "read_file",
            "read_many_files",
            "read_file_contents",
            "readfile",
            "view",
            "viewimage",
            "codebase",
        ])
        .habits(|call| {
            call.path().unquote(&["offset", "limit"]).rename("offset", &["start_line"]);
            let first = call.get("offset").and_then(|it| it.as_u64()).unwrap_or(1).max(1);
            call.convert("limit", &["end_line"], |it| {
                Some((it.as_u64()?.checked_sub(first)? + 1).into())
            });
            // A PDF is sent whole.
            call.ignore(&["pages"]);
        });

    async fn run(self, call: Call) -> ToolResult {
        let Self { path, offset, limit, encoding } = self;
        let window = Window {
            first: offset.unwrap_or(1).max(1),
            // Models that must fill in every argument write 0 for none.
            count: limit.filter(|&limit| limit > 0).unwrap_or(MAX_LINES).min(MAX_LINES),
            max_bytes: MAX_OUTPUT_BYTES.min(call.rights.room_bytes.unwrap_or(usize::MAX)),
            encoding: Encoding::named(encoding.as_deref())?,
        };
        Watch::run(call, move |call, watch| {
            let path = target::readable(call, NAME, &path)?;
            read_path(call, watch, &path, window)
                .map_err(|error| target::failure(call, "read", &path, &error))
        })
        .await
    }
}

fn read_path(call: &Call, watch: &Watch, path: &Path, window: Window) -> io::Result<ToolOutput> {
    // Merely opening a device or a pipe can have effects, so the kind is checked first.
    let metadata = match door::inspect(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let buffer = Buffer::of(call, path, None, window.encoding);
            let output = show(call, path, buffer.unsaved().ok_or(error)?, None, window)?;
            return Ok(ToolOutput { text: output.text + buffer.note(), ..output });
        }
        found => found?,
    };
    if metadata.is_dir() {
        return list_directory(call, path, window).map(ToolOutput::text);
    }
    open::require_regular(metadata.file_type())?;
    let file = open::for_reading(path)?;

    let size = metadata.len();
    let max_bytes = if is_notebook(path) { MAX_FILE_BYTES } else { MAX_LOADED_BYTES };
    let wanted = if size <= max_bytes as u64 { max_bytes + 1 } else { SNIFF_BYTES };
    let mut head = Vec::with_capacity(size.min(wanted as u64) as usize + 1);
    let is_whole = (&file).take(wanted as u64).read_to_end(&mut head)? < wanted;
    if let Some(format) = MediaFormat::sniff(&head) {
        let content = watch.reader(head.as_slice().chain(&file));
        return format.load(target::Names::new(call).of(path), content).map(media::output);
    }
    if Format::sniff(&head, window.encoding).is_none() {
        let cause = format!("it is a binary file of {size} bytes; use a command, or {NAME_IT}");
        return Err(io::Error::other(cause));
    }
    let buffer = if is_whole {
        Buffer::of(call, path, Some(&head), window.encoding)
    } else {
        Buffer::Unasked
    };
    let rest = (!is_whole).then(|| Box::new(watch.reader(&file)) as _);
    let output = show(call, path, buffer.unsaved().unwrap_or(&head), rest, window)?;
    Ok(ToolOutput { text: output.text + buffer.note(), ..output })
}

/// The `window` of a text that is `head`, or that starts with it and goes on in `rest`.
fn show(
    call: &Call,
    path: &Path,
    head: &[u8],
    rest: Option<Box<dyn Read + '_>>,
    window: Window,
) -> io::Result<ToolOutput> {
    let format =
        Format::sniff(head, window.encoding).ok_or_else(|| io::Error::other("it is not text"))?;
    let is_whole = rest.is_none();
    let json = (is_whole && is_notebook(path)).then(|| format.text(head).0);
    if let Some(notebook) = json.as_deref().and_then(|json| Notebook::at(path, json)) {
        let (text, shown) = page(notebook.text().as_bytes(), window)?;
        call.shared.seen.saw(call.agent, path, Fingerprint::of(head), shown);
        return Ok(notebook.with_outputs(&text, window.count == 1));
    }
    let stream = format.stream(head, rest.unwrap_or_else(|| Box::new(io::empty())));
    let (mut text, shown) = page(BufReader::new(stream), window)?;
    if text.contains(char::REPLACEMENT_CHARACTER) && (!is_whole || format.text(head).1) {
        let _ = write!(text, "\n[Not valid {}: {NAME_IT}.]", format.encoding.name());
    }
    if is_whole {
        call.shared.seen.saw(call.agent, path, Fingerprint::of(head), shown);
    }
    Ok(ToolOutput::text(text))
}

/// Numbers the lines in `window`, and says which were shown whole before any was cut: up to
/// `u64::MAX` if none is left.
fn page(mut reader: impl BufRead, window: Window) -> io::Result<(String, Range<u64>)> {
    let mut number = 1;
    while number < window.first && reader.skip_until(b'\n')? > 0 {
        number += 1;
    }
    if reader.fill_buf()?.is_empty() {
        return match number - 1 {
            0 => Ok(("[The file is empty.]".into(), 1..u64::MAX)),
            last => Err(past_the_end(last)),
        };
    }

    let max_line_bytes = if window.count == 1 { MAX_OUTPUT_BYTES } else { MAX_LINE_BYTES };
    let (mut text, mut line, mut first_cut) = (String::new(), Vec::new(), u64::MAX);
    while !reader.fill_buf()?.is_empty() {
        if number - window.first == window.count || text.len() >= window.max_bytes {
            let _ = write!(text, "[More follows: read with offset={number}.]");
            return Ok((text, window.first..number.min(first_cut)));
        }
        line.clear();
        // A little more than is shown, so that the cut can fall between characters.
        reader.by_ref().take(max_line_bytes as u64 + 4).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        let content = line_text(&line);
        let shown = &content[..content.floor_char_boundary(max_line_bytes)];
        let _ = write!(text, "{number}\t{shown}");
        if shown.len() < content.len() {
            first_cut = first_cut.min(number);
            let way =
                if window.count == 1 { "use grep or a command" } else { "read it with limit=1" };
            let _ = write!(text, "… [line cut: {way} for more]");
        }
        text.push('\n');
        number += 1;
    }
    text.pop();
    Ok((text, window.first..first_cut))
}

fn list_directory(call: &Call, path: &Path, window: Window) -> io::Result<String> {
    let names = target::marked_names(call, path)?;
    let total = names.len() as u64;
    if window.first > total.max(1) {
        return Err(past_the_end(total));
    }
    let bound = if names.len() == target::MAX_SCANNED_ENTRIES { "at least " } else { "" };
    let mut text = format!("[A directory of {bound}{total} entries.]");
    for (number, name) in (1..).zip(&names).skip(window.first as usize - 1) {
        if number - window.first == window.count || text.len() >= window.max_bytes {
            let _ = write!(text, "\n[More follows: read with offset={number}.]");
            break;
        }
        text.extend(["\n", name]);
    }
    Ok(text)
}

fn past_the_end(last: u64) -> io::Error {
    io::Error::other(format!("`offset` is past its last line, {last}"))
}
