//! The saved and built-in workflows, and a script's way from a file or a model to the kernel.

use std::path::{Path, PathBuf};

use musher_agents::{Places, workflow_files, workflow_name};
use musher_protocol::{
    CommandView, Workflow,
    bytes::{Strays, read_file},
    limits::MAX_SCRIPT_BYTES,
    text::{headline, printable, suggest},
};
use musher_workflow::{BUILT_IN, Meta, check};
use serde_json::Value;

/// What a script without a name is called.
const UNNAMED: &str = "script";
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 200;

/// A script that has been read, whether or not it can run.
#[derive(Debug, Clone)]
pub struct Saved {
    /// Its `meta.name`, or else its file's.
    pub name: String,
    /// `None` for one that is built in, or that a model wrote.
    pub path: Option<PathBuf>,
    /// Its description, or what is wrong with it.
    pub description: Result<String, String>,
    source: String,
}

impl Saved {
    /// Reads and checks a file. It blocks.
    pub fn read(path: &Path) -> Self {
        let source = match read_file(path, MAX_SCRIPT_BYTES, Strays::Guessed) {
            Ok(Some(text)) if !text.is_cut => Ok(text.content),
            Ok(Some(_)) => Err(format!("it is over {} KiB", MAX_SCRIPT_BYTES >> 10)),
            Ok(None) => Err("there is no such file".into()),
            Err(error) => Err(format!("it cannot be read: {error}")),
        };
        let saved = Self::of(&path.file_stem().unwrap_or_default().to_string_lossy(), source);
        let description = saved.description.map_err(|it| format!("{}: {it}", path.display()));
        Self { path: Some(path.into()), description, ..saved }
    }

    /// Checks a script that a model wrote. It blocks.
    pub(crate) fn written(source: String) -> Self {
        Self::of(UNNAMED, Ok(source))
    }

    fn of(name: &str, source: Result<String, String>) -> Self {
        let meta = source.as_deref().map_err(String::clone).and_then(check);
        let own = meta.as_ref().ok().and_then(|meta| meta.name.as_deref()).map(workflow_name);
        let name = own.filter(|own| !own.is_empty()).unwrap_or_else(|| workflow_name(name));
        let line = |Meta { description, .. }| {
            printable(&headline(&description, MAX_DESCRIPTION_CHARS)).into_owned()
        };
        Self {
            name: headline(&name, MAX_NAME_CHARS),
            path: None,
            description: meta.map(line),
            source: source.unwrap_or_default(),
        }
    }

    /// Ready to run with these `args`.
    pub fn with(self, args: Option<Value>) -> Result<Workflow, String> {
        let Self { name, path, description, source } = self;
        description?;
        let args = args.map(|args| args.to_string());
        if args.as_ref().is_some_and(|json| json.len() > MAX_SCRIPT_BYTES) {
            return Err(format!("`args` is over {} KiB; put it in a file", MAX_SCRIPT_BYTES >> 10));
        }
        Ok(Workflow { name, source, args, path })
    }

    fn is_called(&self, name: &str) -> bool {
        let stem = self.path.as_ref().and_then(|path| path.file_stem());
        self.name == name || stem.is_some_and(|it| workflow_name(&it.to_string_lossy()) == name)
    }
}

/// The workflows that have a name in one folder.
#[derive(Debug)]
pub struct Workflows {
    /// Of those with one name, only the first in order of precedence. It takes the name even if it
    /// cannot run, so that no other runs in its place.
    pub all: Vec<Saved>,
    /// The files that were skipped, and why.
    pub warnings: Vec<String>,
}

impl Workflows {
    /// Reads their files. It blocks.
    pub fn load(places: &Places) -> Self {
        let (files, problems) = workflow_files(places);
        let warnings = problems.iter().map(ToString::to_string).collect();
        let mut workflows = Self { all: Vec::new(), warnings };
        let built_in = BUILT_IN.map(|(name, source)| Saved::of(name, Ok(source.into())));
        for saved in files.iter().map(|path| Saved::read(path)).chain(built_in) {
            let holder = workflows.all.iter().find(|it| it.name == saved.name);
            match (holder.map(|it| &it.path), &saved.path) {
                (None, _) => workflows.all.push(saved),
                (Some(Some(holder)), Some(path)) => workflows.warnings.push(format!(
                    "{}: {} runs {} instead; rename one of them",
                    path.display(),
                    saved.name,
                    holder.display()
                )),
                (Some(_), _) => {}
            }
        }
        workflows.all.sort_by(|a, b| a.name.cmp(&b.name));
        workflows
    }

    /// The one that answers to `name`. A file's comes before one that is built in.
    pub fn find(&self, name: &str) -> Option<&Saved> {
        let name = workflow_name(name);
        let called = self.all.iter().filter(|it| it.is_called(&name));
        called.min_by_key(|it| (it.path.is_none(), it.name != name))
    }

    /// As [`Workflows::find`]. The error lists the others.
    pub fn get(&self, name: &str) -> Result<Saved, String> {
        self.find(name).cloned().ok_or_else(|| {
            let names = Vec::from_iter(self.all.iter().map(|it| it.name.as_str()));
            let name = headline(name, MAX_NAME_CHARS);
            format!("there is no workflow `{name}`. {}", suggest(&name, &names))
        })
    }

    /// Adds those that can run to a list of slash commands, unless a command has the name, and says
    /// what is wrong with the rest.
    pub fn list_among(self, commands: &mut Vec<CommandView>, problems: &mut Vec<String>) {
        problems.extend(self.warnings);
        for Saved { name, path, description, .. } in self.all {
            match description {
                Err(problem) => problems.push(problem),
                Ok(_) if commands.iter().any(|command| command.name == name) => {}
                Ok(description) => {
                    let argument_hint = "[ARGS]".into();
                    commands.push(CommandView { name, description, argument_hint, path });
                }
            }
        }
    }
}

/// The `args` that text stands for: the JSON object or array that it holds, or else itself.
pub(crate) fn args_in(text: &str) -> Result<Option<Value>, String> {
    match text.trim() {
        "" => Ok(None),
        text => match serde_json::from_str::<Value>(text) {
            Ok(json) if json.is_object() || json.is_array() => Ok(Some(json)),
            Err(error) if text.starts_with('{') => {
                Err(format!("`args` is not valid JSON: {error}"))
            }
            _ => Ok(Some(text.into())),
        },
    }
}
