//! Adds and removes MCP servers in a `config.toml`.

mod pasted;
mod secrets;
mod text;

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use musher_protocol::{mcp_server_name, path, text::headline};
pub use pasted::NewServer;
use toml::{Table, Value};

use crate::{
    ConfigError, Env, Home,
    extensions::{Scope, build_server},
    files::write_private,
    project::{PROJECT_FILE, Project},
};

/// The user's `config.toml` or a project's, which need not exist.
#[derive(Debug)]
pub struct ServerFile {
    /// Where it is.
    pub path: PathBuf,
    is_users: bool,
    project: PathBuf,
    cwd: PathBuf,
}

impl ServerFile {
    /// The user's file, and that of the project that `cwd` is in.
    pub fn both(home: &Home, cwd: &Path) -> Result<[Self; 2], ConfigError> {
        let project = Project::find(home, cwd)?.root;
        let file =
            |path, is_users| Self { path, is_users, project: project.clone(), cwd: cwd.into() };
        Ok([file(home.config_file(), true), file(project.join(PROJECT_FILE), false)])
    }

    /// The servers that it has a table for.
    pub fn names(&self) -> Result<Vec<String>, ConfigError> {
        let names = text::names(&self.read()?);
        names.map_err(|cause| ConfigError::new(format!("{}: {cause}", self.path.display())))
    }

    /// Adds all of `servers` at the end, or none. Returns their names, and what to warn of.
    pub fn add(
        &self,
        servers: Vec<NewServer>,
        env: &Env,
    ) -> Result<(Vec<String>, Vec<String>), ConfigError> {
        let (mut tables, mut warnings) = (Vec::new(), Vec::new());
        for server in servers {
            let written = headline(&server.name, 80);
            let table = self.table(server, env, &mut warnings);
            tables
                .push(table.map_err(|it| ConfigError::new(format!("cannot add {written}: {it}")))?);
        }
        self.change(|old| {
            tables.iter().try_fold(old, |old, (name, table)| match text::names(&old)?.contains(name) {
                true => Err(format!(
                    "it already has a server {name}; choose another name, or run `musher mcp remove \
                     {name}` first"
                )),
                false => text::with(&old, name, table),
            })
        })?;
        Ok((tables.into_iter().map(|(name, _)| name).collect(), warnings))
    }

    /// Removes the lines that set the server `name`.
    pub fn remove(&self, name: &str) -> Result<(), ConfigError> {
        self.change(|old| text::without(&old, name))
    }

    fn table(
        &self,
        server: NewServer,
        env: &Env,
        warnings: &mut Vec<String>,
    ) -> Result<(String, Table), String> {
        let name = mcp_server_name(&server.name);
        if name.is_empty() {
            return Err("a name needs a letter or a digit".into());
        }
        let mut table = server.into_table(&name, warnings)?;
        self.anchor(&mut table);
        let base = if self.is_users { self.path.with_file_name("") } else { self.project.clone() };
        let scope = Scope { env, project: &self.project, base };
        match scope.expand(&table.to_string()) {
            // The variable may be set by the time that it matters.
            Err(cause) => warnings.push(format!("{name} cannot start yet: {cause}")),
            Ok(_) => {
                let typed = table.clone().try_into().map_err(|error| format!("{error}"))?;
                build_server(&name, &typed, &scope)?;
            }
        }
        if !self.is_users {
            warnings.extend(secrets::refer_to_variables(&name, &mut table).iter().map(|variable| {
                format!(
                    "a project's file is for sharing, so it has ${{{variable}}} in place of a secret; \
                     export {variable} with that value"
                )
            }));
        }
        Ok((name, table))
    }

    /// Rewrites paths that start at the working directory, so that they lead to the same files from
    /// anywhere. Otherwise `node server.js` would run whatever a project calls by that name.
    fn anchor(&self, table: &mut Table) {
        let anchor = |word: &mut Value, is_program: bool| {
            let Value::String(word) = word else { return };
            let file: PathBuf = self.cwd.join(&*word).components().collect();
            if word.starts_with('/') || !file.is_file() || (is_program && !word.contains('/')) {
                return;
            }
            *word = match file.strip_prefix(&self.project) {
                Ok(rest) if !self.is_users => format!("${{workspaceFolder}}/{}", rest.display()),
                _ => file.display().to_string(),
            };
        };
        table.get_mut("command").into_iter().for_each(|it| anchor(it, true));
        let args = table.get_mut("args").and_then(Value::as_array_mut);
        args.into_iter().flatten().for_each(|it| anchor(it, false));
    }

    /// Not `read_text`, whose repairs would be written back.
    fn read(&self) -> Result<String, ConfigError> {
        match fs::read_to_string(&self.path) {
            Err(error) if path::is_absent(&error) => Ok(String::new()),
            read => read.map_err(|error| ConfigError::io("read", &self.path, &error)),
        }
    }

    fn change(
        &self,
        edit: impl FnOnce(String) -> Result<String, String>,
    ) -> Result<(), ConfigError> {
        let refused =
            |cause| ConfigError::new(format!("{} is unchanged: {cause}", self.path.display()));
        // The user's settings are often a link into a repository of dotfiles.
        let real = path::real(&self.path);
        if !self.is_users && !real.starts_with(&self.project) {
            return Err(refused("it is a link that leads out of the project".into()));
        }
        let failed = |error: io::Error| ConfigError::io("write", &self.path, &error);
        let folder = real.with_file_name("");
        let mode = if self.is_users { 0o700 } else { 0o777 };
        DirBuilder::new().recursive(true).mode(mode).create(&folder).map_err(failed)?;
        // Commands that run at once take turns. The file itself is replaced, so it cannot hold a lock.
        let turn = File::open(&folder).map_err(failed)?;
        turn.lock().map_err(failed)?;

        let text = edit(self.read()?).map_err(refused)?;
        // The user's file may now hold a key, so it becomes private. A project's is for sharing.
        let shared = fs::metadata(&real).ok().filter(|_| !self.is_users);
        write_private(&real, &text)?;
        shared.map_or(Ok(()), |old| fs::set_permissions(&real, old.permissions()).map_err(failed))
    }
}
