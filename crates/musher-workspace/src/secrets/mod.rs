//! Keeps the values of secrets out of a session's inputs, and so out of its requests and journal.
//!
//! This guards against accidents. A command that encodes a value before printing it gets past.

mod finder;
mod settings;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod variables;

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Mutex,
};

use musher_protocol::{Details, Extensions, Guarded, McpTransport, ToolOutput, lock};
use serde_json::Value;

pub use finder::Effort;
use finder::Finder;
pub(crate) use finder::is_wanted;
use table::Table;

/// The secrets that one session knows of.
pub struct Secrets {
    workspace: PathBuf,
    table: Mutex<Table>,
    /// Held while files are read, so nothing that must not block takes it.
    finder: Mutex<Finder>,
}

impl Secrets {
    /// Those of the environment and the configuration. Those in files wait for [`Secrets::look`].
    pub fn new(
        guarded: &Guarded,
        extensions: &Extensions,
        workspace: &Path,
        project: &Path,
    ) -> Self {
        let mut table = Table::default();
        for (name, value) in variables::all() {
            match guarded.variables.contains(&name) {
                true => table.learn(&name, &value, None),
                false => table.learn_setting(&name, &value, None),
            }
        }
        for header in &guarded.headers {
            // After a scheme such as `Bearer`.
            let credential = header.value.expose().rsplit(' ').next().unwrap_or_default();
            table.learn(&header.name, credential, None);
        }
        let of_servers = extensions.mcp_servers.iter().flat_map(|server| match &server.transport {
            McpTransport::Stdio { env, .. } => env,
            McpTransport::Http { headers, .. } => headers,
        });
        let of_language_servers = extensions.language_servers.iter().flat_map(|it| &it.env);
        for (name, value) in of_servers.chain(of_language_servers) {
            table.learn_setting(name, value.expose(), None);
        }
        let above = workspace.ancestors().skip(1).filter(|folder| folder.starts_with(project));
        let finder = Finder::new(guarded.paths.iter().cloned(), above);
        Self { workspace: workspace.into(), table: table.into(), finder: finder.into() }
    }

    /// Learns what is new in the workspace's files and in the stored credentials. It blocks.
    pub fn look(&self, effort: Effort) {
        self.look_from(&self.workspace, effort, &[]);
    }

    /// As [`Secrets::look`], also in an agent's own `folder` and in the `named` files.
    pub(crate) fn look_from(&self, folder: &Path, effort: Effort, named: &[PathBuf]) {
        // Locked to the end, so that nobody else takes a file for read before its values are known.
        let mut finder = lock(&self.finder);
        for path in finder.changed(&self.workspace, folder, effort, named) {
            let (settings, mut table) = (settings::read(&path), lock(&self.table));
            for (name, value) in settings {
                table.learn_setting(&name, &value, Some(&path));
            }
        }
    }

    /// Adds a secret that is in no file or variable that is searched.
    pub fn learn(&self, name: &str, value: &str) {
        lock(&self.table).learn(name, value, None);
    }

    /// The first placeholder in `text` that stands for a known secret.
    pub(crate) fn placeholder_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        lock(&self.table).placeholder_in(text)
    }

    /// Puts a placeholder wherever `text` has a secret.
    pub fn mask(&self, text: &mut String) {
        lock(&self.table).mask(text);
    }

    /// As [`Secrets::mask`], for every text in `value`.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// As [`Secrets::mask`], for a tool's output, in which a cut may have left a part of a secret.
    pub fn mask_output(&self, output: &mut ToolOutput) {
        let mut table = lock(&self.table);
        let command = output.command.as_mut().map(|run| &mut run.command);
        let denials = output.denied.iter_mut().map(|denial| &mut denial.description);
        command.into_iter().chain(denials).for_each(|text| table.mask(text));
        output.details.iter_mut().for_each(|details| details.edit_texts(|text| table.mask(text)));
        output.guidance.iter_mut().for_each(|guidance| table.mask(&mut guidance.text));
        table.mask(&mut output.text);
        table.mask_parts(&mut output.text);
    }

    /// As [`Secrets::mask`], by value.
    pub fn masked(&self, mut text: String) -> String {
        self.mask(&mut text);
        text
    }

    pub(crate) fn masked_details(&self, mut details: Details) -> Details {
        details.edit_texts(|text| self.mask(text));
        details
    }

    /// The secrets of the file at `path`, which holds `text`.
    pub(crate) fn of_file<'a>(&'a self, path: &'a Path, text: &'a str) -> FileSecrets<'a> {
        lock(&self.table).note_origin(path, text);
        FileSecrets { secrets: self, path, text }
    }
}

/// What a change to one file must know of its secrets.
pub(crate) struct FileSecrets<'a> {
    pub(crate) secrets: &'a Secrets,
    path: &'a Path,
    text: &'a str,
}

impl FileSecrets<'_> {
    /// What the model wrote, with the file's own values in place of their placeholders.
    pub(crate) fn restore(&self, written: &str) -> Result<String, String> {
        let (table, mut restored, mut values) =
            (lock(&self.secrets.table), written.into(), Vec::new());
        for place in table::placeholders(written) {
            let placeholder = &written[place.clone()];
            let literal = || self.text.contains(placeholder).then_some(placeholder);
            let value = table.value_in(self.path, placeholder).or_else(literal).ok_or_else(|| {
                format!(
                    "`{placeholder}` stands for a secret that this file never held. Refer to the \
                     secret by name, copy it with a command, or ask the user to fill it in"
                )
            })?;
            values.push((place, value.into()));
        }
        table::replace(&mut restored, values);
        Ok(restored)
    }

    /// Where `text` has what the model sees as a placeholder, in order.
    pub(crate) fn places(&self, text: &str) -> Vec<Range<usize>> {
        lock(&self.secrets.table).places(text).into_iter().map(|(place, _)| place).collect()
    }
}
