//! Jupyter notebooks as text: each cell's source under a heading such as `[cell 3f2a: code]`.
//!
//! The file tools change that text. It is then spliced back into the JSON, so that outputs, metadata
//! and layout keep their bytes.

mod outputs;

use std::{collections::HashSet, ops::Range, path::Path};

use musher_protocol::bytes::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Serializer, Value, json, ser::PrettyFormatter, value::RawValue};

use super::document::{Document, plain_text};

/// What a new notebook starts from.
const EMPTY: &str =
    "{\n \"cells\": [],\n \"metadata\": {},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}\n";
const KINDS: [&str; 3] = ["code", "markdown", "raw"];
/// The limit that the format sets.
const MAX_ID_BYTES: usize = 64;

pub(super) struct Notebook<'a> {
    json: &'a str,
    /// The list of cells, with its brackets.
    list: Range<usize>,
    cells: Vec<Cell<'a>>,
    /// Versions before 4.5 allow none.
    has_ids: bool,
}

struct Cell<'a> {
    json: &'a str,
    /// Its id, or else its number.
    key: String,
    kind: String,
    source: String,
    source_json: &'a str,
    outputs: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct StoredNotebook<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

#[derive(Deserialize)]
struct StoredCell<'a> {
    id: Option<String>,
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
}

pub(super) fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ipynb"))
}

/// Has `change` revise `document`, or the text of its cells if it is a notebook.
pub(super) fn through_cells(
    path: &Path,
    document: &Document,
    change: impl FnOnce(&Document) -> Result<Document, String>,
) -> Result<Document, String> {
    let Some(notebook) = Notebook::at(path, document.text()) else { return change(document) };
    let revised = change(&Document::create(&notebook.text()))?;
    document.rewrite(&notebook.with_text(revised.text())?)
}

/// What to write at `path` in place of `before`: JSON if `content` is a notebook's cells.
pub(super) fn stored(path: &Path, before: &str, content: String) -> Result<String, String> {
    let starts_with_cell = content.trim_start().lines().next().and_then(heading).is_some();
    match Notebook::at(path, before).or_else(|| Notebook::at(path, EMPTY)) {
        Some(notebook) if starts_with_cell => notebook.with_text(&plain_text(&content)),
        Some(_) if !content.trim().is_empty() && !is_json(&content) => {
            Err("a notebook takes JSON, or cells that each start with `[cell: code]`".into())
        }
        _ => Ok(content),
    }
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')).is_ok()
}

impl<'a> Notebook<'a> {
    /// `None` unless the file is a notebook that can be shown as cells. Any other is plain text.
    pub(super) fn at(path: &Path, json: &'a str) -> Option<Self> {
        let stored: StoredNotebook =
            serde_json::from_str(is_notebook(path).then_some(json)?).ok()?;
        let (mut cells, mut keys) = (Vec::new(), HashSet::new());
        for raw in serde_json::from_str::<Vec<&RawValue>>(stored.cells.get()).ok()? {
            let StoredCell { id, cell_type: kind, source, outputs } =
                serde_json::from_str(raw.get()).ok()?;
            let id = id.filter(|id| is_id(id) && keys.insert(id.clone()));
            let key = id.unwrap_or_else(|| format!("#{}", cells.len() + 1));
            let text = joined(&serde_json::from_str(source.get()).ok()?)?;
            // Text that looks like a heading would split its cell.
            if !KINDS.contains(&&*kind) || text.lines().any(|line| heading(line).is_some()) {
                return None;
            }
            let (json, source_json) = (raw.get(), source.get());
            cells.push(Cell {
                json,
                key,
                kind,
                source: plain_text(&text).into(),
                source_json,
                outputs,
            });
        }
        let list = place(stored.cells.get(), json);
        Some(Self { json, list, cells, has_ids: stored.nbformat_minor >= 5 })
    }

    pub(super) fn text(&self) -> String {
        self.cells.iter().map(Cell::text).collect()
    }

    /// The JSON of this notebook with the cells in `text`. One whose heading is new has no outputs.
    fn with_text(&self, text: &str) -> Result<String, String> {
        let mut wanted = Vec::<(&str, &str, Vec<&str>)>::new();
        for line in text.split_terminator('\n') {
            match (heading(line), wanted.last_mut()) {
                (Some((key, kind)), _) => wanted.push((key, kind, Vec::new())),
                (None, Some((_, _, lines))) => lines.push(line),
                (None, None) if line.trim().is_empty() => {}
                (None, None) => {
                    return Err("text must follow a heading, such as `[cell: code]`".into());
                }
            }
        }
        let layout = self.layout();
        let (mut keys, mut cells) = (HashSet::new(), Vec::new());
        for (index, (key, kind, lines)) in wanted.into_iter().enumerate() {
            if !key.is_empty() && !keys.insert(key) {
                return Err(format!(
                    "two cells are called {key}. Start a new one with `[cell: {kind}]`"
                ));
            }
            let source = lines.join("\n");
            cells.push(match self.cells.iter().find(|cell| cell.key == key) {
                Some(cell) if cell.kind == kind => cell.with_source(&source, &layout),
                known => {
                    let mut fields =
                        known.and_then(|it| it.json.parse().ok()).unwrap_or_else(|| {
                            let fresh = digest(format!("{index}\n{text}\n{}", self.json.len()));
                            let mut fields = json!({"metadata": {}});
                            if self.has_ids {
                                fields["id"] = if is_id(key) { key } else { &fresh[..8] }.into();
                            }
                            fields
                        });
                    fill(&mut fields, kind, &source);
                    layout.write(&fields, 2)
                }
            });
        }
        let (json, list) = (self.json, &self.list);
        let (before, between, after) = (layout.line(2), layout.separator(), layout.line(1));
        let cells = match &cells[..] {
            [] => "[]".into(),
            cells => format!("[{before}{}{after}]", cells.join(&between)),
        };
        Ok([&json[..list.start], &cells, &json[list.end..]].concat())
    }

    fn layout(&self) -> Layout<'a> {
        let last_line = self.json[..self.list.start].rsplit_once('\n').map(|(_, line)| line);
        let gap = match &self.cells[..] {
            [a, b, ..] => {
                Some(&self.json[place(a.json, self.json).end..place(b.json, self.json).start])
            }
            _ => None,
        };
        Layout { indent: last_line.map(|it| &it[..it.len() - it.trim_start().len()]), gap }
    }
}

impl Cell<'_> {
    fn text(&self) -> String {
        let end = if self.source.is_empty() { "" } else { "\n" };
        format!("[cell {}: {}]\n{}{end}", self.key, self.kind, self.source)
    }

    fn with_source(&self, source: &str, layout: &Layout) -> String {
        let mut json = self.json.to_owned();
        if source != self.source {
            let is_list = self.source_json.starts_with('[');
            let value = if is_list { lines(source) } else { source.into() };
            json.replace_range(place(self.source_json, self.json), &layout.write(&value, 3));
        }
        json
    }
}

/// Gives a cell the fields that its `kind` must have, and none that it must not.
fn fill(cell: &mut Value, kind: &str, source: &str) {
    (cell["cell_type"], cell["source"]) = (kind.into(), lines(source));
    let Value::Object(fields) = cell else { return };
    if kind == "code" {
        fields.shift_remove("attachments");
        fields.extend([("execution_count".into(), Value::Null), ("outputs".into(), json!([]))]);
    } else {
        fields.retain(|name, _| name != "execution_count" && name != "outputs");
    }
    fields.sort_keys();
}

/// How a file's JSON is laid out.
struct Layout<'a> {
    /// One level of it. `None` if all is on one line.
    indent: Option<&'a str>,
    /// What stands between two cells.
    gap: Option<&'a str>,
}

impl Layout<'_> {
    fn line(&self, depth: usize) -> String {
        self.indent.map_or_else(String::new, |indent| format!("\n{}", indent.repeat(depth)))
    }

    fn separator(&self) -> String {
        self.gap.map_or_else(|| format!(",{}", self.line(2)), String::from)
    }

    fn write(&self, value: &Value, depth: usize) -> String {
        let Some(indent) = self.indent else { return value.to_string() };
        let (mut bytes, formatter) = (Vec::new(), PrettyFormatter::with_indent(indent.as_bytes()));
        let written = value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter));
        written.expect("a JSON value can be written to memory");
        String::from_utf8_lossy(&bytes).replace('\n', &self.line(depth))
    }
}

/// The key, which a new cell need not have, and the kind.
fn heading(line: &str) -> Option<(&str, &str)> {
    let inside = line.trim_end().strip_prefix("[cell")?.strip_suffix(']')?;
    let (key, kind) = inside.split_once(": ").filter(|(_, kind)| KINDS.contains(kind))?;
    Some((if key.is_empty() { key } else { key.strip_prefix(' ')? }, kind))
}

fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The format keeps a text as one string or as a list of lines.
fn joined(text: &Value) -> Option<String> {
    match text {
        Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
        _ => text.as_str().map(String::from),
    }
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}

/// Where `whole` has its own slice `part`.
fn place(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
