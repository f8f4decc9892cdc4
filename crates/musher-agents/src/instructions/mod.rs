//! Instruction files: those that join every prompt, and those that wait until work reaches them.

mod reader;
mod rules;

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use musher_policy::is_dependency_folder;
use musher_protocol::{Guidance, path};

use self::{
    reader::{Owner, Reader},
    rules::Rule,
};
use crate::{Places, Problem, memory, problem::Fault};

/// Folders that a [survey](Instructions::survey) looks in.
const MAX_SURVEYED_FOLDERS: usize = 20_000;

/// Decides what may be read into instructions.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// Judges a project's claims.
    pub trusts: &'a dyn Fn(&str) -> bool,
    /// Whether a model may see the file at this absolute path.
    pub may_show: &'a dyn Fn(&Path) -> bool,
}

/// What the user and the project tell every agent, from the most general file to the nearest.
#[derive(Debug, Default)]
pub struct Instructions {
    pub(crate) files: Vec<Guidance>,
    /// The project's memory, as a section of the prompt.
    pub(crate) memory: Option<String>,
    /// What was skipped or cut short, and why.
    pub problems: Vec<Problem>,
    /// With every link resolved.
    places: Places,
    /// The repository's root, or outside one the working directory.
    root: PathBuf,
    /// The real paths of `files`.
    seen: HashSet<PathBuf>,
    /// The rules that were found beside `files`, and wait for a matching path.
    rules: Vec<Rule>,
    claims: BTreeSet<String>,
    unused: Vec<Problem>,
}

/// What all of a project's instruction files come to, wherever work may go.
#[derive(Debug)]
pub struct Survey {
    /// What is wrong with them, or is not used.
    pub problems: Vec<Problem>,
    /// What they ask to be trusted with, whether it is or not.
    pub claims: BTreeSet<String>,
}

impl Instructions {
    /// Reads the user's files, then those of each folder down to `cwd`. It blocks.
    pub fn load(places: &Places, gate: Gate) -> Self {
        let (cwd, user_home) = (path::real(&places.cwd), places.user_home.as_ref().map(path::real));
        let root = root_of(&cwd).to_owned();
        let places = Places { cwd, user_home, ..places.clone() };
        let ground = Self { places, root, ..Self::default() };
        let (places, root) = (&ground.places, &ground.root);

        let mut reader = Reader::new(&ground, root, gate);
        if let Some(folder) = places.codex_dir() {
            reader.agents_file(&folder, Owner::User);
        }
        if let Some(folder) = places.claude_dir() {
            reader.file(&folder.join("CLAUDE.md"), Owner::User);
            reader.rules(&folder.join("rules"), root, Owner::User);
        }
        reader.file(&places.instructions_file(), Owner::User);
        // Further up, a folder may be anybody's.
        let is_at_home =
            |it: &&Path| places.user_home.as_ref().is_some_and(|home| it.starts_with(home));
        let above = Vec::from_iter(root.ancestors().skip(1).take_while(is_at_home));
        for folder in above.into_iter().rev() {
            for name in ["CLAUDE.md", "CLAUDE.local.md"] {
                reader.file(&folder.join(name), ground.owner(folder));
            }
        }
        path::folders_upward(&places.cwd).into_iter().rev().for_each(|it| reader.folder(it));

        let Reader { files, mut problems, seen, waiting: rules, claims, unused, .. } = reader;
        let memory = memory::section(&places.memory_file, &mut problems);
        Self { files, memory, problems, seen, rules, claims, unused, ..ground }
    }

    /// What applies at these real `paths` and is not in the prompt, for an agent that works in
    /// `workspace`. In a worktree, that is read from the worktree. It blocks.
    pub fn reached(
        &self,
        workspace: &Path,
        paths: &[PathBuf],
        gate: Gate,
    ) -> (Vec<Guidance>, Vec<Problem>) {
        let workspace = path::real(workspace);
        let top = if workspace == self.places.cwd { &self.root } else { root_of(&workspace) };
        let in_project =
            |path: &PathBuf| Some((self.root.join(path.strip_prefix(top).ok()?), path.is_dir()));
        let paths: Vec<_> = paths.iter().filter_map(in_project).collect();
        let folders = paths.iter().flat_map(|(path, is_folder)| {
            path.ancestors().skip(usize::from(!is_folder)).take_while(|it| !self.is_loaded(it))
        });
        let folders = folders.filter(|folder| !self.is_of_package(folder));
        let mut reader = Reader::new(self, top, gate);
        BTreeSet::from_iter(folders).into_iter().for_each(|folder| reader.folder(folder));
        for rule in self.rules.iter().chain(&std::mem::take(&mut reader.waiting)) {
            if paths.iter().any(|(path, is_folder)| rule.matches(&self.root, path, *is_folder)) {
                reader.rule(rule);
            }
        }
        (reader.files, reader.problems)
    }

    /// Reads the files of every folder that git does not ignore. It blocks.
    pub fn survey(&self, gate: Gate) -> Survey {
        let problems = [&self.problems[..], &self.unused].concat();
        let mut survey = Survey { problems, claims: self.claims.clone() };
        let mut read = |work: &dyn Fn(&mut Reader)| {
            let mut reader = Reader::new(self, &self.root, gate);
            work(&mut reader);
            std::mem::take(&mut reader.waiting).iter().for_each(|rule| reader.rule(rule));
            survey.problems.extend(reader.problems.into_iter().chain(reader.unused));
            survey.claims.extend(reader.claims);
        };
        self.rules.iter().for_each(|rule| read(&|reader| reader.rule(rule)));
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).require_git(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
            entry.file_type().is_some_and(|kind| kind.is_dir()) && entry.file_name() != ".git"
        });
        let folders = walk.build().flatten().take(MAX_SURVEYED_FOLDERS).map(|it| it.into_path());
        for folder in folders.filter(|folder| !self.is_loaded(folder)) {
            read(&|reader| {
                if self.is_of_package(&folder) {
                    let files = ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name));
                    let fault = Fault::whole("not used, as it belongs to a dependency");
                    let found = files.iter().filter(|file| file.exists());
                    return reader.unused.extend(found.map(|file| fault.warning(file)));
                }
                reader.folder(&folder);
                let skills = folder.join(".claude/skills");
                let fault = Fault::whole("not used, unless Musher is started in its folder");
                reader.unused.extend(skills.is_dir().then(|| fault.warning(&skills)));
            });
        }
        let mut said = HashSet::new();
        survey.problems.retain(|problem| said.insert(problem.message.clone()));
        survey
    }

    fn is_loaded(&self, folder: &Path) -> bool {
        self.places.cwd.starts_with(folder)
    }

    /// What a dependency's authors tell their agents is not meant for this project.
    fn is_of_package(&self, folder: &Path) -> bool {
        let mut above = folder.ancestors().skip(1).take_while(|it| !self.is_loaded(it));
        above.any(|it| it.file_name().is_some_and(is_dependency_folder))
    }

    /// Whose the instructions of `folder` are. Whoever works in their home folder has no project.
    fn owner<'a>(&'a self, folder: &'a Path) -> Owner<'a> {
        match folder {
            _ if self.places.user_home.as_deref() == Some(folder) => Owner::User,
            _ if folder.starts_with(&self.root) => Owner::Project(&self.root),
            _ => Owner::Project(folder),
        }
    }

    /// A file's name for the model. A project's is relative, so that it holds in a worktree too.
    fn label(&self, file: &Path) -> String {
        let Places { cwd, user_home, .. } = &self.places;
        let upward = cwd.ancestors().take_while(|folder| folder.starts_with(&self.root));
        let relative = upward.enumerate().find_map(|(steps, folder)| {
            Some(Path::new(&"../".repeat(steps)).join(file.strip_prefix(folder).ok()?))
        });
        let at_home = || Some(Path::new("~").join(file.strip_prefix(user_home.as_ref()?).ok()?));
        relative.or_else(at_home).unwrap_or_else(|| file.into()).display().to_string()
    }
}

fn root_of(folder: &Path) -> &Path {
    path::folders_upward(folder).pop().unwrap_or(folder)
}
