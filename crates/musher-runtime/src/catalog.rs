//! What one session's agents can be: the definitions, instructions and models that it has.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex},
};

use musher_agents::{Agents, Definition, Gate, Instructions, Library, Places, Problem};
use musher_config::{Home, Settings};
use musher_protocol::{Media, Terms};
use musher_workspace::Workspace;

use crate::{lock, models::Models};

pub(crate) struct Catalog {
    pub(crate) settings: Arc<Settings>,
    pub(crate) instructions: Instructions,
    library: Library,
    pub(crate) models: Arc<Models>,
    /// The providers of the configuration, and those that the root has been put on.
    chosen: Mutex<BTreeSet<String>>,
}

/// Where a project's and the user's agent files are looked for.
pub fn places(home: &Home, settings: &Settings, cwd: &Path) -> Places {
    Places {
        project_root: settings.project.clone(),
        cwd: cwd.to_owned(),
        user_home: settings.home_folder().map(Path::to_owned),
        config_dir: home.config_dir(),
        claude_dir: settings.folder_named_by("CLAUDE_CONFIG_DIR"),
        codex_dir: settings.folder_named_by("CODEX_HOME"),
        memory_file: home.memory_file(&settings.project),
        plugins: settings.extensions.plugins.clone(),
    }
}

fn provider_of(model: &str) -> &str {
    model.split_once('/').unwrap_or_default().0
}

impl Catalog {
    pub(crate) fn load(
        places: Places,
        settings: Arc<Settings>,
        models: Arc<Models>,
        workspace: &Workspace,
    ) -> Self {
        let instructions =
            gated(&settings, workspace, &places.cwd, |gate| Instructions::load(&places, gate));
        let chosen = Mutex::new(settings.chosen_providers.clone());
        Self {
            settings,
            instructions,
            library: Library::new(places, crate::builtin_tools()),
            models,
            chosen,
        }
    }

    /// The definitions as their files are now. It blocks.
    pub(crate) fn agents(&self) -> Arc<Agents> {
        self.library.current(&|claim| self.settings.trusts(claim))
    }

    pub(crate) fn default_model(&self) -> Result<String, String> {
        self.model(&self.settings.model().map_err(|error| error.to_string())?, false)
    }

    /// Lets agents name the provider of `model`, which the person chose for the root.
    pub(crate) fn choose(&self, model: &str) {
        lock(&self.chosen).insert(provider_of(model).into());
    }

    /// Refuses a `PROVIDER/MODEL` that an agent or a project's file names, unless the user has chosen
    /// its provider. `present` is the model that would be used otherwise.
    pub(crate) fn check_chosen(&self, model: &str, present: Option<&str>) -> Result<(), String> {
        let provider = provider_of(model);
        if present.map(provider_of) == Some(provider) || lock(&self.chosen).contains(provider) {
            return Ok(());
        }
        Err(format!(
            "the user has not chosen the provider of {model}; a line `[providers.{provider}]` in \
             config.toml allows it"
        ))
    }

    /// The first of the definition's models that can be reached and may be used. The error is a
    /// warning about a reachable model whose provider the user has not chosen.
    pub(crate) fn model_of(
        &self,
        definition: &Definition,
        present: Option<&str>,
    ) -> Result<Option<String>, Problem> {
        let mut refusal = None;
        for model in definition.models.iter().filter_map(|name| self.model(name, false).ok()) {
            match self.check_chosen(&model, present) {
                Err(cause) if !definition.may_choose_provider => refusal = refusal.or(Some(cause)),
                _ => return Ok(Some(model)),
            }
        }
        let problem = |cause| definition.model_problem(&format!("{cause}, as does `musher trust`"));
        refusal.and_then(problem).map_or(Ok(None), Err)
    }

    /// The `PROVIDER/MODEL` for a name or alias. Under a cost limit, the model needs a price.
    pub(crate) fn model(&self, name: &str, has_cost_limit: bool) -> Result<String, String> {
        match self.models.find(&self.settings, name)? {
            (model, false) if has_cost_limit => {
                let (provider, short) = model.split_once('/').unwrap_or_default();
                Err(format!(
                    "a cost limit cannot hold for {model}, whose price is unknown; limit tokens \
                     instead, or set input_price and output_price under \
                     [providers.{provider}.models.{short:?}]"
                ))
            }
            (model, _) => Ok(model),
        }
    }

    /// The configured models, and the catalogue's of `provider`, that can be reached.
    pub(crate) fn choices(&self, provider: &str) -> Vec<String> {
        let listed = self.settings.catalogue_entries().into_iter().map(|entry| entry.name);
        let listed = listed.filter(|name| provider_of(name) == provider);
        let names = listed.chain(self.settings.models()).chain(self.settings.model());
        let usable: BTreeSet<_> = names.filter_map(|name| self.model(&name, false).ok()).collect();
        usable.into_iter().collect()
    }

    /// The models that may stand in for `model`, in order.
    pub(crate) fn fallbacks(&self, model: &str, has_cost_limit: bool) -> Vec<String> {
        let named = self.settings.fallbacks(model);
        named.iter().filter_map(|name| self.model(name, has_cost_limit).ok()).collect()
    }

    pub(crate) fn has_cost_limit(&self, root_terms: &Terms) -> bool {
        root_terms.max_cost_usd.or(self.settings.limits.max_cost_usd).is_some()
    }

    /// Refuses what the model cannot take, before any request is made with it.
    pub(crate) fn check_media(&self, model: &str, media: &[Media]) -> Result<(), String> {
        let Ok(endpoint) = self.settings.endpoint(model) else { return Ok(()) };
        media.iter().try_for_each(|file| match musher_providers::refusal_of(&endpoint, file) {
            Some(refusal) => Err(format!(
                "{model} {refusal}, so {:?} was not sent; use a model that can, or convert the file",
                file.name
            )),
            None => Ok(()),
        })
    }
}

/// Runs `work` with what keeps secrets and untrusted imports from an agent that works in `folder`.
pub(crate) fn gated<T>(
    settings: &Settings,
    workspace: &Workspace,
    folder: &Path,
    work: impl FnOnce(Gate) -> T,
) -> T {
    work(Gate { trusts: &|claim| settings.trusts(claim), may_show: &workspace.shows(folder) })
}
