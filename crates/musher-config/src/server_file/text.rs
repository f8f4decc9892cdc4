//! Edits the text of a `config.toml` by whole lines, so that all others stay byte for byte.

use std::{collections::BTreeSet, ops::Range};

use toml::{
    Spanned, Table,
    de::{DeString, DeTable, DeValue},
};

use crate::files::Lines;

const SERVERS: &str = "mcp_servers";
/// The order in which keys are written.
const KEYS: [&str; 7] = ["command", "args", "env", "url", "headers", "oauth", "timeout_s"];
const BY_HAND: &str = "`mcp_servers` is written as one inline table; edit it yourself";

pub(super) fn names(text: &str) -> Result<Vec<String>, String> {
    Ok(settings(parse(text)?, None).0.into_iter().map(|(name, _)| name).collect())
}

/// `text` with a table for the server `name` at its end.
pub(super) fn with(text: &str, name: &str, server: &Table) -> Result<String, String> {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = text.to_owned();
    if !text.is_empty() {
        text += &end.repeat(if text.ends_with('\n') { 1 } else { 2 });
    }
    text += &format!("[{SERVERS}.{name}]{end}");
    for (key, value) in KEYS.iter().filter_map(|key| server.get_key_value(*key)) {
        text += &format!("{key} = {value}{end}");
    }
    parse(&text).map(|_| text).map_err(|_| BY_HAND.into())
}

/// `text` without the lines that set the server `name`. Comments on lines of their own stay.
pub(super) fn without(text: &str, name: &str) -> Result<String, String> {
    let wanted = settings(parse(text)?, Some(name));
    let root = DeTable::parse(text).map_err(|error| error.message().to_owned())?;
    let servers = root.get_ref().get(SERVERS).and_then(|it| it.get_ref().as_table());
    let entry = servers.and_then(|servers| servers.get_key_value(name));
    let spans = spans(entry.ok_or_else(|| format!("it has no server {name}"))?);
    let lines = Lines::of(text);
    let doomed = spans.iter().flat_map(|span| lines.at(span.start)..=lines.at(span.end - 1));
    let doomed: BTreeSet<_> = doomed.collect();

    let all: Vec<_> = text.split_inclusive('\n').collect();
    let is_blank = |number: usize| all.get(number - 1).is_none_or(|line| line.trim().is_empty());
    // Of the blank lines on both sides of a table, one is enough.
    let is_spare = |number: usize| {
        let next = (number + 1..).find(|next| !doomed.contains(next)).unwrap_or(number);
        is_blank(number) && next > number + 1 && is_blank(next)
    };
    let kept = (1..).zip(&all).filter(|(number, _)| !doomed.contains(number) && !is_spare(*number));
    let text: String = kept.map(|(_, line)| *line).collect();
    match parse(&text).is_ok_and(|root| settings(root, None) == wanted) {
        true => Ok(text),
        false => Err(BY_HAND.into()),
    }
}

/// Where a key, its value and everything inside that are written.
fn spans((key, value): (&Spanned<DeString>, &Spanned<DeValue>)) -> Vec<Range<usize>> {
    let inner = value.get_ref().as_table().into_iter().flatten().flat_map(spans);
    [key.span(), value.span()].into_iter().filter(|span| !span.is_empty()).chain(inner).collect()
}

/// The servers but for `left_out`, and everything else.
fn settings(mut root: Table, left_out: Option<&str>) -> (Table, Table) {
    let servers = root.remove(SERVERS).and_then(|it| it.as_table().cloned());
    let mut servers = servers.unwrap_or_default();
    servers.retain(|name, _| Some(name) != left_out);
    (servers, root)
}

/// The parser's full message would quote a line, which may hold a key.
fn parse(text: &str) -> Result<Table, String> {
    text.parse().map_err(|error: toml::de::Error| {
        let (offset, message) = crate::lookalikes::syntax_error(text, &error);
        format!("line {} is {message}", Lines::of(text).at(offset))
    })
}
