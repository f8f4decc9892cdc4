//! The settings at the top of a file: YAML frontmatter as people write it, or TOML.
//!
//! Frontmatter is read one top-level entry at a time. That gives each its line, spares plain
//! entries the YAML parser, and lets a description hold text that strict YAML refuses.

use std::{cell::OnceCell, str::FromStr};

use serde_json::{Map, Value};

use crate::problem::Fault;

/// Bytes of frontmatter.
const MAX_BYTES: usize = 64 << 10;
/// Values in it, and values that its aliases may repeat.
const MAX_NODES: usize = 10_000;
/// Levels of nesting in it.
const MAX_DEPTH: usize = 32;
/// These start lines of the example dialogues that people put in a description.
const DIALOGUE: [&str; 7] =
    ["user", "assistant", "context", "example", "examples", "commentary", "human"];

/// One top-level setting.
#[derive(Debug)]
pub(crate) struct Entry {
    /// In lower case, without `_` and `-`.
    pub(crate) key: String,
    pub(crate) written_key: String,
    pub(crate) line: usize,
    pub(crate) value: Value,
}

/// A file's settings and the text after them.
pub(crate) struct Document {
    pub(crate) entries: Vec<Entry>,
    pub(crate) body: String,
    pub(crate) body_line: usize,
    pub(crate) strays: Vec<Stray>,
}

/// A line that was read as text, in a place where a setting could have been meant.
pub(crate) struct Stray {
    pub(crate) line: usize,
    /// With the next line, if it ends in a colon.
    pub(crate) text: String,
    pub(crate) is_in_prompt: bool,
}

/// What `maxTurns`, `max_turns` and `Max-Turns` have in common.
pub(crate) fn fold(key: &str) -> String {
    key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).map(|c| c.to_ascii_lowercase()).collect()
}

impl Document {
    /// For a file that need not have frontmatter.
    pub(crate) fn from_any_markdown(text: String) -> Result<Self, Fault> {
        if text.trim_start().lines().next().is_some_and(is_fence) {
            return Self::from_markdown(text);
        }
        let body_line = line_at(&text, text.len() - text.trim_start().len());
        Ok(Self { entries: Vec::new(), body: text.trim().into(), body_line, strays: Vec::new() })
    }

    pub(crate) fn from_markdown(mut text: String) -> Result<Self, Fault> {
        let start = text.len() - text.trim_start().len();
        let mut lines = text[start..].split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| is_fence(line)) else {
            let fix =
                "start the file with `name:` and `description:` lines between two `---` lines";
            return Err(Fault::at(1, format!("there is no frontmatter; {fix}")));
        };
        let (first_line, start) = (line_at(&text, start), start + opening.len());
        let mut end = start;
        let closing = loop {
            match lines.next() {
                Some(line) if is_fence(line) || line.trim_end() == "..." => break line,
                Some(line) if end - start <= MAX_BYTES => end += line.len(),
                _ => break "",
            }
        };
        if closing.is_empty() || end - start > MAX_BYTES {
            let cause = match end - start {
                ..=MAX_BYTES => "the frontmatter does not end".into(),
                _ => format!("the frontmatter does not end within {} KiB", MAX_BYTES >> 10),
            };
            return Err(Fault::at(first_line, format!("{cause}; close it with a `---` line")));
        }
        let entries = frontmatter(&text[start..end], first_line + 1)?;
        let body_start = text.len() - text[end + closing.len()..].trim_start().len();
        let body_line = line_at(&text, body_start);
        let in_header = lines_from(&text[start..end], first_line + 1, false).filter(|stray| {
            let above = entries[..entries.partition_point(|it| it.line <= stray.line)].last();
            !is_blank(&stray.text)
                && above.is_some_and(|it| it.line < stray.line && it.value.is_string())
        });
        // A `---` too many leaves settings at the start of the prompt.
        let in_prompt = lines_from(&text[body_start..], body_line, true)
            .take_while(|it| key_of(&it.text).is_some() || it.text.starts_with([' ', '-']))
            .filter(|stray| key_of(&stray.text).is_some());
        let strays = in_header.chain(in_prompt).collect();
        text.drain(..body_start);
        text.truncate(text.trim_end().len());
        Self { entries, body: text, body_line, strays }.without_repeats()
    }

    pub(crate) fn from_toml(text: &str) -> Result<Self, Fault> {
        let table: Map<String, Value> = toml::from_str(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            Fault::at(line, format!("{}; fix the TOML there", error.message()))
        })?;
        Self {
            entries: located(table, text, 1),
            body: String::new(),
            body_line: 1,
            strays: Vec::new(),
        }
        .without_repeats()
    }

    /// A repeated key is an error: choosing between two `tools` lists could widen rights.
    fn without_repeats(self) -> Result<Self, Fault> {
        let mut sorted: Vec<_> = self.entries.iter().collect();
        sorted.sort_by_key(|entry| &entry.key);
        match sorted.array_windows().find(|[a, b]| a.key == b.key && a.value != b.value) {
            Some([a, b]) => Err(b.fault(format!("is already set on line {}; keep one", a.line))),
            None => Ok(self),
        }
    }
}

fn lines_from(text: &str, first_line: usize, is_in_prompt: bool) -> impl Iterator<Item = Stray> {
    let next_lines = text.lines().skip(1).chain([""]);
    (first_line..).zip(text.lines().zip(next_lines)).map(move |(line, (text, next))| {
        let value = if text.trim_end().ends_with(':') { next } else { "" };
        Stray { line, text: [text, value].concat(), is_in_prompt }
    })
}

fn is_fence(line: &str) -> bool {
    line.starts_with("---") && line.trim_end().bytes().all(|byte| byte == b'-')
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// The entries of a table that was parsed whole, each at the first line that starts with its key.
fn located(table: Map<String, Value>, text: &str, first_line: usize) -> Vec<Entry> {
    let mut lines = text.lines().enumerate();
    let mut line = first_line;
    let entry = |(key, value): (String, Value)| {
        let starts =
            |(_, text): &(usize, &str)| text.trim_start_matches([' ', '[', '"']).starts_with(&key);
        line = lines.find(starts).map_or(line, |(index, _)| first_line + index);
        Entry { key: fold(&key), written_key: key, line, value }
    };
    table.into_iter().map(entry).collect()
}

fn frontmatter(text: &str, first_line: usize) -> Result<Vec<Entry>, Fault> {
    // Each entry's key, its line and where it starts.
    let mut starts: Vec<(&str, usize, usize)> = Vec::new();
    let mut offset = 0;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_in_description = starts.last().is_some_and(|(key, ..)| is_description(key));
        match key_of(line) {
            Some(key) if is_in_description && DIALOGUE.contains(&fold(key).as_str()) => {}
            Some(key) => starts.push((key, first_line + index, offset)),
            None if !starts.is_empty() || is_blank(line) => {}
            None => return Ok(located(yaml(text, first_line)?, text, first_line)),
        }
        offset += line.len();
    }
    let whole = OnceCell::new();
    let ends = starts.iter().skip(1).map(|&(.., start)| start).chain([text.len()]);
    let entries = starts.iter().zip(ends).map(|(&(key, line, start), end)| {
        let source = &text[start..end];
        let rest = source.split_once(':').map_or("", |(_, rest)| rest);
        let value = match simple(key, rest) {
            Some(value) => value,
            None => (yaml(source, line).and_then(|table| only(table, key, line)))
                // An alias needs the entry that has its anchor.
                .or_else(|fault| {
                    let whole = whole.get_or_init(|| yaml(text, first_line).ok());
                    let is_alias = rest.contains('*');
                    whole
                        .as_ref()
                        .filter(|_| is_alias)
                        .and_then(|all| all.get(key).cloned())
                        .ok_or(fault)
                })
                .or_else(|fault| loose(key, rest).ok_or(fault))?,
        };
        Ok(Entry { key: fold(key), written_key: key.into(), line, value })
    });
    entries.collect()
}

fn only(table: Map<String, Value>, key: &str, line: usize) -> Result<Value, Fault> {
    let mut values = table.into_values();
    match (values.next(), values.next()) {
        (Some(value), None) if !is_description(key) || value.is_string() || value.is_null() => {
            Ok(value)
        }
        _ => Err(Fault::at(
            line,
            format!("a line after `{key}` is not a setting; indent or remove it"),
        )),
    }
}

/// The key, if `line` starts an entry. A missing space after the colon is forgiven, but in a URL.
fn key_of(line: &str) -> Option<&str> {
    let (key, rest) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    (is_word && !rest.starts_with("//")).then_some(key)
}

fn is_description(key: &str) -> bool {
    key.eq_ignore_ascii_case("description")
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_start().chars().next(), None | Some('#'))
}

/// The value, if it is on one line and needs no parser. Numbers and booleans stay text.
fn simple(key: &str, rest: &str) -> Option<Value> {
    let (text, after) = rest.split_once('\n').unwrap_or((rest, ""));
    if !after.lines().all(is_blank) {
        return None;
    }
    let text = text.trim();
    match text.chars().next() {
        None | Some('#') => Some(Value::Null),
        Some('"' | '\'') => quoted(text).map(Value::from),
        Some('[') if !is_description(key) => {
            let items = text[1..].strip_suffix(']')?.split(',');
            items.map(|item| quoted(item.trim()).map(Value::from)).collect()
        }
        Some('[' | '{' | '|' | '>' | '&' | '*' | '!') => None,
        Some(_) => {
            // In prose, `fixes #12` is no comment.
            let comment = if is_description(key) { " # " } else { " #" };
            let text = text.split_once(comment).map_or(text, |(text, _)| text.trim_end());
            Some(if matches!(text, "null" | "~") { Value::Null } else { text.into() })
        }
    }
}

/// What is between the quotes, if nothing there is escaped.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    text[1..].strip_suffix(quote).filter(|inside| !inside.contains(quote) && !inside.contains('\\'))
}

/// What the author of an entry that YAML refuses must have meant, where that is plain.
fn loose(key: &str, rest: &str) -> Option<Value> {
    let text = rest.trim();
    if is_description(key) || matches!(&*fold(key), "argumenthint" | "whentouse") {
        let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        let block = text.strip_prefix(['|', '>']).map(|text| text.trim_start_matches(['-', '+']));
        return Some(inside('"').or(inside('\'')).or(block).unwrap_or(text).trim().into());
    }
    let lines = text.lines().filter(|line| !is_blank(line));
    let items: Vec<_> = lines.map(|line| line.trim().trim_start_matches("- ")).collect();
    // Patterns such as `**/*.ts` are seldom quoted.
    if matches!(key, "globs" | "paths") {
        let text = items.join(",");
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        return Some(inside.unwrap_or(&text).into());
    }
    let is_names = items.iter().all(|item| !item.contains([':', '[', '{', '"', '\'']));
    (fold(key).ends_with("tools") && is_names).then(|| items.join(",").into())
}

fn yaml(text: &str, first_line: usize) -> Result<Map<String, Value>, Fault> {
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: 4 * MAX_BYTES,
        },
        strict_booleans: true,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = MAX_NODES;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line() as usize);
        let line = line.clamp(1, text.lines().count().max(1));
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        let fix = "write `key: value`, close brackets and put text in quotes";
        Fault::at(first_line + line - 1, format!("this is not valid YAML ({cause}); {fix}"))
    })
}

/// A string, number or boolean as text.
pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    match scalar(value)?.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

impl Entry {
    /// A fault whose `text` follows the entry's key.
    pub(crate) fn fault(&self, text: impl AsRef<str>) -> Fault {
        Fault::at(self.line, format!("`{}` {}", self.written_key, text.as_ref()))
    }

    pub(crate) fn text(&self) -> Result<String, Fault> {
        scalar(&self.value).ok_or_else(|| self.fault("must be text; put it in quotes"))
    }

    pub(crate) fn flag(&self) -> Result<bool, Fault> {
        flag(&self.value).ok_or_else(|| self.fault("must be true or false"))
    }

    /// A number that passes `is_valid`, which `wanted` describes.
    pub(crate) fn number<T: FromStr>(
        &self,
        wanted: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<Option<T>, Fault> {
        let number = scalar(&self.value).and_then(|text| text.replace('_', "").parse().ok());
        let number = number.filter(is_valid);
        number.map(Some).ok_or_else(|| self.fault(format!("is {}; make it {wanted}", self.value)))
    }

    /// A list, or text with commas.
    pub(crate) fn list(&self) -> Result<Vec<String>, Fault> {
        let items = match &self.value {
            Value::Null => Some(Vec::new()),
            Value::Array(items) => {
                items.iter().filter(|item| !item.is_null()).map(scalar).collect()
            }
            other => {
                scalar(other).map(|text| text.split(',').map(|item| item.trim().into()).collect())
            }
        };
        let mut items: Vec<String> =
            items.ok_or_else(|| self.fault("must be a list of names, such as [a, b]"))?;
        items.retain(|item| !item.is_empty());
        Ok(items)
    }
}
