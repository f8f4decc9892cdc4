//! The kinds of agent that can be started, at one moment.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_protocol::{
    BuiltinTool, Mode, Skill,
    text::{headline, nearest, printable, suggest},
};

use crate::{
    Definition, Format, Problem,
    listing::Listing,
    loading::Loaded,
    names,
    parse::{Broken, Effect, Parsed, State, parse},
    places::Content,
    problem::Fault,
    shadowing::Bound,
    walk::{Found, Scan},
};

const BUILTINS: [&str; 5] = [
    include_str!("builtin/default.md"),
    include_str!("builtin/explore.md"),
    include_str!("builtin/plan.md"),
    include_str!("builtin/worker.md"),
    include_str!("builtin/reviewer.md"),
];
/// The most agents that the error for an unknown one lists.
const MAX_SUGGESTED: usize = 30;

/// The definitions and skills that a session can use.
#[derive(Debug, Default)]
pub struct Agents {
    /// The built-in ones, or what replaces them, then the rest in order of precedence.
    definitions: Vec<Arc<Definition>>,
    /// By [`names::key`]: a place in `definitions`, or why the agent cannot run.
    index: HashMap<String, Result<usize, Problem>>,
    /// Broken files, by the key of their file name.
    broken: HashMap<String, Problem>,
    skills: Arc<[Skill]>,
    claims: Vec<(String, bool)>,
    pub(crate) file_problems: Vec<Problem>,
    pub(crate) project_root: PathBuf,
}

impl Agents {
    /// Only `default`, `explore`, `plan`, `worker` and `reviewer`.
    pub fn builtin(tools: &'static [BuiltinTool]) -> Self {
        let parse = |&file: &&str| parse(file.into(), Format::Musher, None, tools);
        let parsed =
            BUILTINS.iter().map(|file| parse(file).expect("the tests parse every built-in agent"));
        let definitions: Vec<_> = parsed.map(|parsed| parsed.definition).collect();
        Self {
            index: definitions
                .iter()
                .zip(0..)
                .map(|(one, place)| (one.name.clone(), Ok(place)))
                .collect(),
            definitions,
            ..Self::default()
        }
    }

    pub(crate) fn assemble(
        tools: &'static [BuiltinTool],
        project_root: &Path,
        scan: &Scan,
        loaded: &[Arc<Loaded>],
        trusts: &dyn Fn(&str) -> bool,
    ) -> Self {
        let mut agents = Self::builtin(tools);
        agents.project_root = project_root.into();
        agents.file_problems.clone_from(&scan.problems);
        let (mut skills, own) = (Vec::new(), Bound::of_own(&scan.files, loaded));
        for (file, loaded) in scan.files.iter().zip(loaded) {
            match &**loaded {
                Loaded::Agent(parsed) => agents.add(file, parsed, &own, trusts),
                Loaded::Skill(Some(skill)) => agents.add_skill(&mut skills, file, skill),
                Loaded::Skill(None) => {}
                Loaded::Broken(Broken { fault, name }) => {
                    if file.source.content != Content::Skills {
                        // A plugin's file must not take the name of another's agent.
                        let own = name.clone().unwrap_or_else(|| names::of_file(&file.path));
                        let of_plugin = file.source.plugin.as_ref();
                        let name = of_plugin.map(|_| file.source.qualified(&own)).or(name.clone());
                        agents.add_broken(name.as_deref(), fault.error(&file.path));
                    }
                    agents.file_problems.push(fault.error(&file.path));
                }
            }
        }
        agents.skills = skills.into();
        agents
    }

    /// A broken file holds its name, since whatever answered in its place could have more rights.
    fn add_broken(&mut self, name: Option<&str>, problem: Problem) {
        let of_file = names::key(&names::of_file(&problem.path));
        let key = name.map(names::key).filter(|key| !key.is_empty());
        let key = key.unwrap_or_else(|| of_file.clone());
        if !self.index.contains_key(&key) || self.is_builtin(&key) {
            self.index.insert(key, Err(problem.clone()));
        }
        self.broken.entry(of_file).or_insert(problem);
    }

    /// Whether `key` is a built-in agent's, and no file has taken it.
    fn is_builtin(&self, key: &str) -> bool {
        matches!(self.index.get(key), Some(Ok(place)) if self.definitions[*place].path.is_none())
    }

    fn add(
        &mut self,
        file: &Found,
        parsed: &Parsed,
        own: &HashMap<String, Bound>,
        trusts: &dyn Fn(&str) -> bool,
    ) {
        let mut definition = parsed.definition.clone();
        let key = names::key(&definition.name);
        if matches!(parsed.state, State::Disabled) {
            if self.is_builtin(&key) {
                let fault = Fault::whole("this file turns it off; remove the file to use it");
                self.index.insert(key, Err(fault.error(&file.path)));
            }
            return;
        }
        let (holder, builtin) = match self.index.get(&key) {
            Some(Ok(place)) => (self.definitions[*place].path.as_ref(), Some(*place)),
            Some(Err(problem)) => (Some(&problem.path), None),
            None => (None, None),
        };
        if let Some(holder) = holder {
            let fault = Fault::at(definition.lines.name, shadowed(&definition.name, holder));
            return self.file_problems.push(fault.warning(&file.path));
        }
        self.file_problems.extend(parsed.warnings.iter().map(|fault| fault.warning(&file.path)));
        if let State::Unsupported(fault) = &parsed.state {
            self.file_problems.push(fault.error(&file.path));
            self.index.insert(key, Err(fault.error(&file.path)));
            return;
        }
        let mut untrusted_program = None;
        for power in &parsed.powers {
            if file.source.plugin.is_some() {
                let fault = "a plugin's agent may run no program of its own; copy it to use that";
                self.file_problems.push(Fault::at(power.line, fault).warning(&file.path));
                if matches!(power.effect, Effect::Program) {
                    return;
                }
            } else if self.is_trusted(file, power.line, &power.setting, trusts) {
                let definition = Arc::make_mut(&mut definition);
                match &power.effect {
                    Effect::Verify(command) => definition.terms.verify = Some(command.clone()),
                    Effect::Server(server) => definition.mcp_servers.push(server.clone()),
                    Effect::Program => {}
                }
            } else if matches!(power.effect, Effect::Program) {
                untrusted_program = Some(power.line);
            }
        }
        if let Some(line) = untrusted_program {
            let fault = Fault::at(line, "`acp` runs a program, so it needs `musher trust` first");
            self.index.insert(key, Err(fault.error(&file.path)));
            return;
        }
        // A bare name reaches a provider only through one of the user's aliases.
        if file.source.plugin.is_none() && definition.models.iter().any(|it| it.contains('/')) {
            let setting = format!("model = {:?}", definition.models);
            Arc::make_mut(&mut definition).may_choose_provider = self.claim(file, &setting, trusts);
        }
        if file.source.project.is_some() {
            // Whoever asks for `explore` in a fresh clone counts on it to change nothing.
            let mut bound = own.get(&key).cloned().unwrap_or(Bound::NONE);
            let of_builtin = builtin.map_or(Mode::Yolo, |place| self.definitions[place].ceiling);
            bound.ceiling = bound.ceiling.min(of_builtin);
            let setting = match bound.ceiling < definition.ceiling {
                true => format!("more than {} rights for `{key}`", bound.ceiling.name()),
                false => format!("more rights than your own `{key}` has"),
            };
            if !(bound.is_exceeded_by(&definition)
                && self.is_trusted(file, definition.lines.name, &setting, trusts))
            {
                bound.narrow(Arc::make_mut(&mut definition));
            }
        }
        match builtin {
            Some(place) => self.definitions[place] = definition,
            None => {
                self.index.insert(key, Ok(self.definitions.len()));
                self.definitions.push(definition);
            }
        }
    }

    /// Whether `setting` counts. In a project's file it becomes a claim.
    fn claim(&mut self, file: &Found, setting: &str, trusts: &dyn Fn(&str) -> bool) -> bool {
        let Some(root) = &file.source.project else { return true };
        let path = file.path.strip_prefix(root).unwrap_or(&file.path).to_string_lossy();
        let claim = format!("{}: {setting}", path.escape_debug());
        let is_trusted = trusts(&claim);
        self.claims.push((claim, is_trusted));
        is_trusted
    }

    /// As [`Self::claim`], with a warning if it does not.
    fn is_trusted(
        &mut self,
        file: &Found,
        line: usize,
        setting: &str,
        trusts: &dyn Fn(&str) -> bool,
    ) -> bool {
        let is_trusted = self.claim(file, setting, trusts);
        if !is_trusted {
            let what = setting.split(" = ").next().unwrap_or(setting);
            let text = format!("ignored until you run `musher trust`: {what}");
            self.file_problems.push(Fault::at(line, text).warning(&file.path));
        }
        is_trusted
    }

    fn add_skill(&mut self, skills: &mut Vec<Skill>, file: &Found, skill: &Skill) {
        match skills.iter().find(|other| other.name == skill.name) {
            // Installers copy one skill into each program's folder.
            Some(other) if other.instructions == skill.instructions => {}
            Some(other) => {
                let fault = Fault::whole(shadowed(&skill.name, &other.folder));
                self.file_problems.push(fault.warning(&file.path));
            }
            None => skills.push(skill.clone()),
        }
    }

    pub(crate) fn has_trust_of(&self, trusts: &dyn Fn(&str) -> bool) -> bool {
        self.claims.iter().all(|(claim, is_trusted)| trusts(claim) == *is_trusted)
    }

    /// The definition called `name`, however that is spelt, or else the one in the file so called.
    /// The error is safe to print.
    pub fn get(&self, name: &str) -> Result<&Definition, String> {
        let key = names::key(name);
        let unusable = |problem| format!("the agent `{key}` cannot be used: {problem}");
        if let Some(found) = self.index.get(&key) {
            return found.as_ref().map(|&place| &*self.definitions[place]).map_err(unusable);
        }
        let is_its_file = |path: &PathBuf| names::key(&names::of_file(path)) == key;
        if let Some(definition) = self.iter().find(|one| one.path.as_ref().is_some_and(is_its_file))
        {
            return Ok(definition);
        }
        if let Some(problem) = self.broken.get(&key) {
            return Err(unusable(problem));
        }
        let known: Vec<_> = self.iter().map(|definition| definition.name.as_str()).collect();
        let advice = if known.len() <= MAX_SUGGESTED {
            suggest(name, &known)
        } else {
            let near =
                nearest(name, known.iter().copied()).map(|near| format!("Did you mean `{near}`? "));
            format!("{}`musher agents list` shows all {}.", near.unwrap_or_default(), known.len())
        };
        Err(format!("unknown agent `{}`. {advice}", printable(&headline(name, 100))))
    }

    /// Every definition that can be used: the built-in names first, then in order of precedence.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        let is_hidden = |place: usize, one: &Definition| {
            place < BUILTINS.len() && self.index.get(&one.name).is_some_and(Result::is_err)
        };
        let definitions = self.definitions.iter().map(Arc::as_ref).enumerate();
        definitions.filter(move |&(place, one)| !is_hidden(place, one)).map(|(_, one)| one)
    }

    /// The best matches for the words of `query`.
    pub fn search(&self, query: &str, limit: usize) -> Vec<&Definition> {
        let mut found = musher_protocol::search::ranked(query, self.iter(), |one| {
            (&one.name, &one.description)
        });
        found.truncate(limit);
        found
    }

    /// Whether a prompt leaves some agents out, so that whoever delegates needs `search_agents`.
    pub fn needs_search(&self) -> bool {
        self.listing().left_out > 0
    }

    pub(crate) fn listing(&self) -> Listing {
        Listing::new(self.iter().map(|one| (&*one.name, &*one.description)))
    }

    /// What the project's files ask to be trusted with, whether it is or not.
    pub fn claims(&self) -> Vec<String> {
        self.claims.iter().map(|(claim, _)| claim.clone()).collect()
    }

    /// Every skill, in order of precedence.
    pub fn skills(&self) -> &Arc<[Skill]> {
        &self.skills
    }

    /// The skill called `name`, however that is spelt, or else a plugin's of that name.
    pub fn skill(&self, name: &str) -> Option<&Skill> {
        let key = names::key(name);
        let is_last_part =
            |name: &str| name.rsplit(':').next().map(names::key) == Some(key.clone());
        let exact = self.skills.iter().find(|skill| names::key(&skill.name) == key);
        exact.or_else(|| self.skills.iter().find(|skill| is_last_part(&skill.name)))
    }
}

fn shadowed(name: &str, holder: &Path) -> String {
    format!("not used, as {} has the name `{name}` too; rename one of them", holder.display())
}
