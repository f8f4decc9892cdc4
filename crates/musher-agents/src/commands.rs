//! Commands and skills, as prompts that the person calls up by name.

use std::{collections::BTreeMap, path::PathBuf};

use musher_protocol::{
    CommandView, path,
    text::{headline, nearest, printable},
};

use crate::{
    Expansion, Places, Problem,
    expansion::Reach,
    loading::read,
    names,
    problem::Fault,
    recipe::{Recipe, name_by_path},
    walk::{Found, scan},
};

/// Characters in a description or a hint.
const MAX_LINE_CHARS: usize = 200;

/// The commands and skills of a project, its user and their plugins.
#[derive(Debug, Default)]
pub struct Commands {
    places: Places,
    by_name: BTreeMap<String, Command>,
    problems: Vec<Problem>,
    unused: Vec<Problem>,
}

#[derive(Debug)]
struct Command {
    file: Found,
    /// A file that cannot be used still takes its name, so that no other runs in its place.
    recipe: Result<Recipe, Problem>,
}

impl Commands {
    /// Reads their files. It blocks.
    pub fn load(places: &Places) -> Self {
        let scan = scan(&places.command_sources());
        let mut commands =
            Self { places: places.clone(), problems: scan.problems, ..Self::default() };
        scan.files.into_iter().for_each(|file| commands.add(file));
        commands
    }

    fn add(&mut self, file: Found) {
        let recipe = read(&file).and_then(|text| Recipe::parse(text, &file));
        let recipe = recipe.map_err(|fault| fault.error(&file.path));
        let name = recipe.as_ref().map_or_else(|_| name_by_path(&file), |it| it.name.clone());
        // The person cannot mend a plugin's files, and is not told of them at every turn.
        let problems =
            if file.source.plugin.is_some() { &mut self.unused } else { &mut self.problems };
        match (self.by_name.get(&name), &recipe) {
            (_, Ok(recipe)) if !recipe.is_for_person => {}
            // Installers copy one skill into each program's folder.
            (Some(holder), Ok(_)) if read(&holder.file) == read(&file) => {}
            (Some(holder), _) => {
                let holder = holder.file.path.display();
                let fault = format!("/{name} runs {holder} instead; rename one of them");
                problems.push(Fault::whole(fault).warning(&file.path));
            }
            (None, _) => {
                problems.extend(recipe.as_ref().err().cloned());
                self.by_name.insert(name, Command { file, recipe });
            }
        }
    }

    /// Those that can be used, by name.
    pub fn views(&self) -> Vec<CommandView> {
        let line = |text: &str| printable(&headline(&names::one_line(text), MAX_LINE_CHARS)).into();
        let view = |Command { file, recipe }: &Command| {
            recipe.as_ref().ok().map(|recipe| CommandView {
                name: recipe.name.clone(),
                description: line(&recipe.description),
                argument_hint: line(&recipe.hint),
                path: Some(file.path.clone()),
            })
        };
        self.by_name.values().filter_map(view).collect()
    }

    /// The file that has exactly this name, even one that cannot be used.
    pub fn file_of(&self, name: &str) -> Option<&PathBuf> {
        self.by_name.get(name).map(|command| &command.file.path)
    }

    /// Whether any file answers to this name.
    pub fn knows(&self, name: &str) -> bool {
        !self.called(&names::path(name)).is_empty()
    }

    /// The name of which `name` may be a misspelling.
    pub fn nearest(&self, name: &str) -> Option<&str> {
        nearest(&names::path(name), self.by_name.keys().map(String::as_str))
    }

    /// What is wrong with their files.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// What their files have that is not used.
    pub fn unused(&self) -> Vec<Problem> {
        let settings = self.by_name.values().flat_map(|Command { file, recipe }| {
            recipe.iter().flat_map(|it| &it.unused).map(|fault| fault.warning(&file.path))
        });
        self.unused.iter().cloned().chain(settings).collect()
    }

    /// What `/name arguments` stands for. It blocks.
    pub fn expand(&self, name: &str, arguments: &str) -> Result<Expansion, String> {
        let name = names::path(name);
        let Command { file, recipe } = match self.called(&name)[..] {
            [(_, command)] => command,
            [(one, _), (other, _), ..] => {
                return Err(format!("/{name} could be /{one} or /{other}; give the whole name"));
            }
            [] => {
                return Err(match self.nearest(&name) {
                    Some(near) => format!("there is no command /{name}; did you mean /{near}?"),
                    None => {
                        format!("there is no command /{name}; a file in .musher/commands adds one")
                    }
                });
            }
        };
        let reach = Reach {
            cwd: &path::real(&self.places.cwd),
            project_root: &file.source.workspace,
            home: self.places.user_home.as_deref(),
            bound: file.source.project.as_deref(),
        };
        Expansion::new(recipe.as_ref().map_err(Problem::to_string)?, arguments.trim(), &reach)
    }

    /// A command also answers to its last part, and a skill to its folder, if none has that name.
    fn called(&self, name: &str) -> Vec<(&String, &Command)> {
        let answers = |(whole, command): &(&String, &Command)| {
            [whole, &name_by_path(&command.file)]
                .iter()
                .any(|it| *it == name || it.rsplit(':').next() == Some(name))
        };
        match self.by_name.get_key_value(name) {
            Some(exact) => vec![exact],
            None => self.by_name.iter().filter(answers).collect(),
        }
    }
}
