//! Checks keys and values against their declarations.

use std::{
    net::Ipv6Addr,
    path::{Component, Path},
};

use musher_protocol::{
    keys::{Key, Shape, Shape::*},
    text::{nearest, suggest},
};
use toml::Value;

use crate::keys::Config;

/// The shape of the whole file.
pub(crate) const ROOT: Shape = Table(Config::KEYS);

/// The keys that users can write in a table of this shape.
pub(crate) fn keys_of(shape: Shape) -> Vec<&'static Key> {
    let (Table(keys) | Records(keys, _)) = shape else { return Vec::new() };
    let written = |key: &'static Key| match key.shape {
        Flattened(keys) => keys,
        Internal => &[],
        _ => std::slice::from_ref(key),
    };
    keys.iter().flat_map(written).collect()
}

/// The shape of `name` in a table of shape `table`, and its declaration unless users choose it.
pub(crate) fn member(table: Shape, name: &str) -> Option<(Shape, Option<&'static Key>)> {
    match table {
        Named(&each) => Some((each, None)),
        Entries(keys) => Some((Table(keys), None)),
        _ => keys_of(table).into_iter().find(|it| it.name == name).map(|it| (it.shape, Some(it))),
    }
}

/// The declaration of the key at exactly this path.
pub(crate) fn declaration(path: &[impl AsRef<str>]) -> Option<&'static Key> {
    path.iter().try_fold((ROOT, None), |(table, _), name| member(table, name.as_ref()))?.1
}

/// A sentence that helps to correct `name`, which a table of shape `table` does not have.
pub(crate) fn hint(table: Shape, name: &str) -> String {
    let names: Vec<_> = keys_of(table).iter().map(|key| key.name).collect();
    match place_of(ROOT, name) {
        Some(place) if place.is_empty() => "It belongs above the first table.".into(),
        Some(place) => format!("It belongs in [{}].", place.join(".")),
        None if names.contains(&"context_window") => {
            format!("{} A model name that has a dot needs quotes.", suggest(name, &names))
        }
        None => suggest(name, &names),
    }
}

/// The table under `shape` that has the key `name`. Servers, tools and hooks share too many names
/// to tell by.
fn place_of(shape: Shape, name: &str) -> Option<Vec<&'static str>> {
    let under = |table, shape| Some([vec![table], place_of(shape, name)?].concat());
    match shape {
        Named(&each) => under("NAME", each),
        Table(_) if member(shape, name).is_some() => Some(Vec::new()),
        Table(keys) => keys.iter().find_map(|key| under(key.name, key.shape)),
        _ => None,
    }
}

/// `value` if it has this shape, else what it must be. Variants may be in any letter case.
///
/// The error never repeats the value, which may be an API key pasted in the wrong place.
pub(crate) fn check(shape: Shape, mut value: Value) -> Result<Value, String> {
    match (shape, &mut value) {
        (OneOf(names), Value::String(text)) => {
            *text = text.trim().to_ascii_lowercase();
            if let Some(near) = nearest(text, names().iter().copied()).filter(|it| it != text) {
                return Err(format!("{}; did you mean `{near}`?", wanted(shape)));
            }
        }
        (List(&each), Value::Array(items)) => {
            let checked = items.drain(..).map(|item| check(each, item));
            let checked: Result<Vec<_>, _> = checked.collect();
            *items = checked.map_err(|each| format!("a list in [ ], each item {each}"))?;
        }
        _ => {}
    }
    if admits(shape, &value) { Ok(value) } else { Err(wanted(shape)) }
}

fn admits(shape: Shape, value: &Value) -> bool {
    let text = |is_valid: &dyn Fn(&str) -> bool| value.as_str().is_some_and(is_valid);
    match shape {
        // The reader takes tables apart, so a value that reaches here is of another kind.
        Table(_) | Entries(_) | Records(..) | Flattened(_) | Internal => false,
        Named(&each) => value.as_table().is_some_and(|all| all.values().all(|v| admits(each, v))),
        List(&each) => value.as_array().is_some_and(|all| all.iter().all(|v| admits(each, v))),
        Flag => value.is_bool(),
        Whole(least, most) => value.as_integer().is_some_and(|n| (least..=most).contains(&n)),
        Between(least, most) => number(value).is_some_and(|n| (least..=most).contains(&n)),
        Positive => number(value).is_some_and(|n| n > 0.0),
        ZeroOrMore => number(value).is_some_and(|n| n >= 0.0),
        Text => text(&|text| !text.trim().is_empty() && !text.contains('\0')),
        Word => value.is_integer() || value.is_bool() || text(&|text| !text.contains('\0')),
        Command => match value.as_array() {
            Some(words) => {
                words.first().is_some_and(|program| admits(Text, program))
                    && words.iter().all(|word| word.is_str() && admits(Word, word))
            }
            None => admits(Text, value),
        },
        Json => value.is_table() || value.is_str(),
        OneOf(names) => text(&|text| names().contains(&text)),
        Url => text(&is_url),
        Host => text(&is_host),
        VariableName => text(&musher_protocol::is_variable_name),
        PathInRepository => text(&|path| {
            let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            let path = Path::new(path);
            path.file_name().is_some() && !path.starts_with("~") && path.components().all(goes_down)
        }),
    }
}

/// What [`admits`] wants, in words.
fn wanted(shape: Shape) -> String {
    match shape {
        Named(Word) => "a table of names and quoted text".into(),
        Table(_) | Named(_) | Entries(_) | Flattened(_) | Internal => "a table".into(),
        Records(..) => "tables that are each headed by just that name in [[ ]]".into(),
        List(&each) => format!("a list in [ ], each item {}", wanted(each)),
        Flag => "true or false, without quotes".into(),
        Whole(least, most) => format!("a whole number from {least} to {most}, without quotes"),
        Between(least, most) => format!("a number from {least} to {most}, without quotes"),
        Positive => "a finite number above 0, without quotes".into(),
        ZeroOrMore => "a finite number, 0 or more, without quotes".into(),
        Text => "quoted text that is not blank".into(),
        Word => "quoted text".into(),
        Command => "quoted text, or a list of a program and its arguments, all quoted".into(),
        Json => "a table, or JSON as quoted text".into(),
        OneOf(names) => format!("one of {}", names().join(", ")),
        Url => "a URL that starts with http:// or https://".into(),
        Host => "a host such as \"example.com\", \"*.example.com\" or \"10.0.0.5:8080\"".into(),
        VariableName => "the name of an environment variable, not the key itself".into(),
        PathInRepository => "a relative path inside the repository".into(),
    }
}

/// A finite number, however it was written.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64)).filter(|n| n.is_finite())
}

pub(crate) fn is_url(text: &str) -> bool {
    let rest = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    rest.is_some_and(|rest| {
        rest.starts_with(|c| c != '/')
            && !rest.contains(|c: char| c.is_whitespace() || c.is_control())
    })
}

fn is_host(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => text,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    host.strip_prefix("*.").unwrap_or(host).split('.').all(|label| {
        !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_defaults(shape: Shape) -> usize {
        match shape {
            Named(&each) => return check_defaults(each),
            Entries(keys) => return check_defaults(Table(keys)),
            OneOf(names) => assert!(names().len() > 1),
            _ => {}
        }
        let count = |key: &Key| {
            let default = Value::try_from((key.default)()).ok();
            assert!(default.iter().all(|it| admits(key.shape, it)), "{}", key.name);
            default.iter().count() + check_defaults(key.shape)
        };
        keys_of(shape).into_iter().map(count).sum()
    }

    #[test]
    fn every_default_is_a_valid_value() {
        assert!(check_defaults(ROOT) > 20);
    }
}
