//! Reads a TOML file or a `--set` flag into checked settings.

use std::{path::Path, sync::Arc};

use musher_protocol::{
    keys::{Key, Merge, Shape},
    text::headline,
};
use serde::Deserialize;
use toml::{
    Spanned, Value,
    de::{DeTable, DeValue, ValueDeserializer},
};

use crate::{
    ConfigError,
    files::{Lines, read_text},
    layer::{Layer, Origin, Setting, dotted, has_entries, left_out},
    lookalikes, merged,
    shape::{self, ROOT},
};

/// The settings in a file, sorted by key. A missing file has none.
pub(crate) fn read_file(path: &Path) -> Result<Layer, ConfigError> {
    let Some(text) = read_text(path)? else { return Ok(Layer::default()) };
    let mut reader = Reader::new(&text, Some(path.into()));
    match reader.read() {
        Ok(()) => Ok(reader.layer),
        Err(Problem { offset, message }) => {
            Err(ConfigError::new(format!("{}: {message}", reader.origin(offset))))
        }
    }
}

/// The settings in one `--set KEY=VALUE`. The value is TOML, or else bare text, which for a list
/// is its one item.
pub(crate) fn read_flag(flag: &str) -> Result<Vec<Setting>, ConfigError> {
    let Some((key, value)) = flag.split_once('=') else {
        return Err(ConfigError::new(format!(
            "--set {}: write KEY=VALUE, such as limits.max_turns=50",
            headline(flag, 80)
        )));
    };
    let read = |value: &str| {
        let text = format!("{key} = {value}");
        let mut reader = Reader::new(&text, None);
        reader.read().map(|()| reader.layer.settings)
    };
    let value = value.trim();
    let bare = Value::from(value).to_string();
    let settings = match value.parse::<Value>() {
        Ok(Value::String(_)) => {
            read(value).or_else(|first| read(&format!("[{value}]")).or(Err(first)))
        }
        Ok(Value::Array(_) | Value::Table(_)) => read(value),
        Ok(_) => read(value).or_else(|first| read(&bare).or(Err(first))),
        // A list with a mistake in it must not pass for one odd item.
        Err(_) if value.starts_with('[') => read(&bare),
        Err(_) => read(&bare).or_else(|first| read(&format!("[{bare}]")).or(Err(first))),
    };
    settings.map_err(|problem| ConfigError::new(format!("--set {key}: {}", problem.message)))
}

struct Problem {
    offset: usize,
    message: String,
}

/// Whether `key` names a whole server or tool.
fn is_entry(key: &[&str]) -> bool {
    matches!(key, [table, _] if has_entries(table))
}

struct Reader<'a> {
    text: &'a str,
    file: Option<Arc<Path>>,
    lines: Lines,
    layer: Layer,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, file: Option<Arc<Path>>) -> Self {
        Self { text, file, lines: Lines::of(text), layer: Layer::default() }
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.file.clone(), line: self.lines.at(offset) }
    }

    fn read(&mut self) -> Result<(), Problem> {
        let text = self.text;
        let table = DeTable::parse(text).map_err(|error| {
            let (offset, message) = lookalikes::syntax_error(text, &error);
            Problem { offset, message }
        })?;
        self.table(table.into_inner(), ROOT, &[])?;
        self.layer.settings.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(())
    }

    fn table(&mut self, table: DeTable, shape: Shape, above: &[&str]) -> Result<(), Problem> {
        let is_rival = |key: &&Key| key.merge == Merge::Exclusive && table.contains_key(key.name);
        let rivals: Vec<_> =
            shape::keys_of(shape).into_iter().filter(is_rival).map(|key| key.name).collect();
        for (name, value) in table {
            let (key, offset) = ([above, &[name.get_ref().as_ref()]].concat(), name.span().start);
            let problem = |message| Problem { offset, message };
            if let Some(cause) = lookalikes::unseen_in(&self.text[name.span()]) {
                return Err(problem(format!("the key `{}` has {cause}", dotted(&key))));
            }
            let Some((shape, _)) = shape::member(shape, name.get_ref()) else {
                let hint = shape::hint(shape, name.get_ref());
                return Err(problem(format!("unknown key `{}`. {hint}", dotted(&key))));
            };
            if let [first, others @ ..] = &rivals[..]
                && others.contains(&name.get_ref().as_ref())
            {
                let name = dotted(&key);
                return Err(problem(format!("`{name}` must be left out when `{first}` is set")));
            }
            let count_before = self.layer.settings.len();
            match self.value(value, shape, &key, offset) {
                // One broken server or tool does not stop the others. A hook may be a guard, so a
                // broken one stops the run.
                Err(Problem { offset, message }) if is_entry(&key) && self.file.is_some() => {
                    self.layer.settings.truncate(count_before);
                    self.layer.warnings.push(left_out(&self.origin(offset), &key, &message));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        value: Spanned<DeValue>,
        shape: Shape,
        key: &[&str],
        offset: usize,
    ) -> Result<(), Problem> {
        let invalid = |wanted: &str| Problem {
            offset,
            message: format!("`{}` must be {wanted}", dotted(key)),
        };
        let span = value.span();
        // With one of these a rule, a name or a command looks right, and never matches or runs.
        let is_prose = matches!(shape, Shape::Json) || key.last() == Some(&"description");
        if !is_prose && let Some(cause) = self.unseen_in(&value) {
            return Err(Problem { offset, message: format!("`{}` has {cause}", dotted(key)) });
        }
        let value = match (shape, value.into_inner()) {
            (_, DeValue::Table(inner)) if inner.is_empty() && is_entry(key) => {
                return Err(Problem { offset, message: "it is empty; give it a command".into() });
            }
            // Even an empty table says that the user has chosen the provider.
            (_, DeValue::Table(inner)) if inner.is_empty() && matches!(key, ["providers", _]) => {
                let table = Setting::new(key, toml::Table::new());
                self.layer.settings.push(Setting { origin: self.origin(offset), ..table });
                return Ok(());
            }
            (Shape::Table(_) | Shape::Named(_) | Shape::Entries(_), DeValue::Table(inner)) => {
                return self.table(inner, shape, key);
            }
            (Shape::Records(keys, required), DeValue::Array(items)) => {
                return items.into_iter().try_for_each(|it| self.record(it, keys, required, key));
            }
            (_, value) => Value::deserialize(ValueDeserializer::from(Spanned::new(span, value)))
                .map_err(|error| Problem {
                    offset,
                    message: format!("not valid TOML: {}", error.message()),
                })?,
        };
        let value = shape::check(shape, value).map_err(|wanted| invalid(&wanted))?;
        let setting = Setting { origin: self.origin(offset), ..Setting::new(key, value) };
        if setting.has_invalid_text() {
            return Err(invalid("valid text; save the file as UTF-8"));
        }
        self.layer.settings.push(setting);
        Ok(())
    }

    fn unseen_in(&self, value: &Spanned<DeValue>) -> Option<String> {
        match value.get_ref() {
            DeValue::String(_) => lookalikes::unseen_in(&self.text[value.span()]),
            DeValue::Array(items) => items.iter().find_map(|item| self.unseen_in(item)),
            _ => None,
        }
    }

    /// Adds one `[[KEY]]` table, as a setting whose value is a list of just that table.
    fn record(
        &mut self,
        item: Spanned<DeValue>,
        keys: &'static [Key],
        required: &[&str],
        key: &[&str],
    ) -> Result<(), Problem> {
        let (offset, count_before) = (item.span().start, self.layer.settings.len());
        self.value(item, Shape::Table(keys), key, offset)?;
        let record = merged::table(&self.layer.settings.split_off(count_before), key.len());
        if let Some(name) = required.iter().find(|&&name| !record.contains_key(name)) {
            let message = format!("this [[{}]] table has no `{name}`; add one", dotted(key));
            return Err(Problem { offset, message });
        }
        let setting = Setting { origin: self.origin(offset), ..Setting::new(key, vec![record]) };
        self.layer.settings.push(setting);
        Ok(())
    }
}
