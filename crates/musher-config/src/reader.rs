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
    merged,
    shape::{self, ROOT},
};

/// The settings in a file, sorted by key. A missing file has none.
pub(crate) fn read_file(path: &Path) -> Result<Layer, ConfigError> {
    let Some(text) = read_text(path)? else { return Ok(Layer::default()) };
    let mut reader = Reader::new(&text, Some(path.into()));
    match reader.read(&text) {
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
        reader.read(&text).map(|()| reader.layer.settings)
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

impl Problem {
    /// Text pasted from a page often has characters that only look like TOML's, so these are named.
    fn syntax(text: &str, error: &toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let before = &text[..text.floor_char_boundary(offset)];
        let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next();
        let mut characters = line.unwrap_or_default().chars().take_while(|&c| c != '#');
        let cause = characters.find_map(|c| {
            let (name, fix) = match c {
                '\u{a0}' | '\u{202f}' => ("a no-break space", "use a plain space"),
                '\u{200b}' | '\u{feff}' => ("an invisible character", "remove it"),
                '‘' | '’' | '“' | '”' => ("a curly quote", "use straight quotes"),
                '`' if line.is_some_and(|it| it.starts_with("```")) => {
                    ("a Markdown fence", "remove it")
                }
                _ if c.is_whitespace() && !c.is_ascii() => ("a special space", "use a plain space"),
                _ => return None,
            };
            Some(format!(". The line has {name}; {fix}"))
        });
        let message = format!("not valid TOML: {}{}", error.message(), cause.unwrap_or_default());
        Self { offset, message }
    }
}

/// Whether `key` names a whole server or tool.
fn is_entry(key: &[&str]) -> bool {
    matches!(key, [table, _] if has_entries(table))
}

struct Reader {
    file: Option<Arc<Path>>,
    lines: Lines,
    layer: Layer,
}

impl Reader {
    fn new(text: &str, file: Option<Arc<Path>>) -> Self {
        Self { file, lines: Lines::of(text), layer: Layer::default() }
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.file.clone(), line: self.lines.at(offset) }
    }

    fn read(&mut self, text: &str) -> Result<(), Problem> {
        let table = DeTable::parse(text).map_err(|error| Problem::syntax(text, &error))?;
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
