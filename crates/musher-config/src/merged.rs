//! Lays the layers over each other, as each key's declaration says.

use std::collections::BTreeMap;

use musher_protocol::keys::Merge;
use toml::{Table, Value};

use crate::{
    ConfigError,
    keys::Config,
    layer::{Origin, Setting},
    shape::declaration,
};

/// The result of all layers.
#[derive(Default)]
pub(crate) struct Merged<'a> {
    table: Table,
    /// Where each server and tool is defined, by its table and name.
    pub(crate) definitions: BTreeMap<[&'a str; 2], &'a Origin>,
}

impl<'a> Merged<'a> {
    /// The earliest layer comes first.
    pub(crate) fn of(layers: &[&'a [Setting]]) -> Self {
        let settings: Vec<&Setting> = layers.iter().copied().flatten().collect();
        let mut merged = Self::default();
        for source in settings.chunk_by(|a, b| a.origin.file == b.origin.file) {
            source.iter().for_each(|setting| merged.define(setting));
            source.iter().for_each(|setting| insert(&mut merged.table, 0, setting));
        }
        merged
    }

    /// Notes which entry `setting` belongs to, and empties one that it defines anew.
    fn define(&mut self, setting: &'a Setting) {
        let Some([kind, name]) = setting.entry() else { return };
        match merge_of(&setting.key) {
            Merge::Switch => {}
            Merge::Redefine => {
                self.definitions.insert([kind, name], &setting.origin);
                let entry = self.table.get_mut(kind).and_then(|table| table.get_mut(name));
                if let Some(Value::Table(entry)) = entry {
                    entry.retain(|key, _| merge_of(&[kind, name, key]) == Merge::Switch);
                }
            }
            _ => _ = self.definitions.entry([kind, name]).or_insert(&setting.origin),
        }
    }

    pub(crate) fn config(&self) -> Result<Config, ConfigError> {
        let config = self.table.clone().try_into();
        config.map_err(|error| ConfigError::new(format!("bad configuration: {error}")))
    }

    /// The value at `path`, else its default.
    pub(crate) fn value(&self, path: &[&str]) -> Option<Value> {
        let (first, rest) = path.split_first()?;
        let set = || rest.iter().try_fold(self.table.get(*first)?, |table, name| table.get(name));
        set().cloned().or_else(|| Value::try_from((declaration(path)?.default)()).ok())
    }
}

/// The table that `settings` make without the first `depth` parts of their keys.
pub(crate) fn table(settings: &[Setting], depth: usize) -> Table {
    let mut root = Table::new();
    settings.iter().for_each(|setting| insert(&mut root, depth, setting));
    root
}

fn merge_of(path: &[impl AsRef<str>]) -> Merge {
    declaration(path).map_or(Merge::Replace, |key| key.merge)
}

fn insert(table: &mut Table, depth: usize, setting: &Setting) {
    let parts = setting.parts();
    let Some((above, [name, below @ ..])) = parts.split_at_checked(depth) else { return };
    let merge = |name: &str| merge_of(&[above, &[name]].concat());
    if merge(name) == Merge::Exclusive {
        table.retain(|other, _| other == *name || merge(other) != Merge::Exclusive);
    }
    if !below.is_empty() {
        if let Value::Table(inner) = table.entry(*name).or_insert(Table::new().into()) {
            insert(inner, depth + 1, setting);
        }
        return;
    }
    match (table.get_mut(*name), &setting.value) {
        (Some(Value::Array(items)), Value::Array(more)) if merge(name) == Merge::Append => {
            items.extend_from_slice(more);
        }
        // An empty `[providers.NAME]` only says that the provider is in use.
        (Some(_), _) if above == ["providers"] => {}
        _ => drop(table.insert((*name).into(), setting.value.clone())),
    }
}
