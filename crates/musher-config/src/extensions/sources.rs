//! Where each server and tool was defined, and what its text may refer to.

use std::path::Path;

use musher_protocol::BuiltinTool;

use super::variables::Scope;
use crate::{
    Env, Home, Trust,
    claude::Imported,
    layer::{Origin, left_out},
    merged::Merged,
};

pub(crate) struct Sources<'a> {
    pub(crate) merged: &'a Merged<'a>,
    pub(crate) env: &'a Env,
    pub(crate) home: &'a Home,
    pub(crate) cwd: &'a Path,
    pub(crate) trust: &'a Trust,
    pub(crate) imported: &'a Imported,
    pub(crate) builtin_tools: &'a [BuiltinTool],
}

impl Sources<'_> {
    /// Builds the `tables` under the key `kind`, and warns of each that fails.
    pub(super) fn entries<'t, Table: 't, T>(
        &self,
        kind: &str,
        tables: impl Iterator<Item = (&'t String, &'t Table)>,
        build: impl Fn(&str, &Table, &Scope) -> Result<T, String>,
        warnings: &mut Vec<String>,
    ) -> Vec<T> {
        let mut built = Vec::new();
        for (name, table) in tables {
            // Switching on a server that only some projects have is no mistake.
            let Some(origin) = self.merged.definitions.get(&[kind, name]) else { continue };
            match build(name, table, &self.scope(origin)) {
                Ok(extension) => built.push(extension),
                Err(cause) => warnings.push(left_out(origin, &[kind, name], &cause)),
            }
        }
        built
    }

    /// A relative path in the user's own file must never resolve inside a cloned repository.
    pub(super) fn scope(&self, origin: &Origin) -> Scope<'_> {
        let base = match &origin.file {
            Some(file) if **file == self.home.config_file() => self.home.config_dir(),
            Some(file) => {
                let mut roots = self.imported.plugins.iter().map(|plugin| &plugin.root);
                roots.find(|root| file.starts_with(root)).unwrap_or(&self.trust.root).clone()
            }
            None => self.cwd.into(),
        };
        Scope { env: self.env, project: &self.trust.root, base }
    }
}
