//! Carries out the kernel's operations for workflows: loading a script, and letting it go on.

use std::{collections::HashMap, sync::Arc};

use musher_host::task::blocking;
use musher_kernel::{Cue, Kernel, Origin, Outcome, Setup};
use musher_protocol::{
    AgentId, Backend, CachedTokens, DELEGATE_TASK, MERGE_SUBAGENT, Mode, Profile, RUN_WORKFLOW,
    Step, Terms, Tokens, Workflow,
    limits::{MAX_STRIDE_S, duration},
};
use musher_workflow::Player;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Saved, Workflows, builtin_tools, lock, places, services::Services, setup::DEFAULT_AGENT,
    workflows::args_in,
};

/// What one agent is taken to use before any has been measured: ten requests, mostly cached.
const TYPICAL_TOKENS: Tokens = Tokens { input: 150_000, output: 4_000 };
const TYPICAL_CACHED: CachedTokens = CachedTokens { read: 125_000, written: 25_000 };

impl Services {
    /// The saved workflows as their files are now, and the built-in ones.
    pub(crate) async fn workflows(&self) -> Workflows {
        let places = places(&self.home, &self.catalog.settings, &self.cwd);
        blocking(move || Workflows::load(&places)).await
    }

    pub(crate) async fn load_workflow(
        &self,
        origin: Origin,
        args: Option<Value>,
    ) -> Result<Workflow, String> {
        let saved = match origin {
            Origin::Written(source) => blocking(move || Saved::written(source)).await,
            Origin::Named(name) => self.workflows().await.get(&name)?,
        };
        // Models often quote an object.
        let args = match args {
            Some(Value::String(text)) => args_in(&text).unwrap_or(Some(text.into())),
            other => other,
        };
        saved.with(args).map(|workflow| self.masked_workflow(workflow))
    }

    /// Has a resumed session's workflows go on with their files as those are now.
    pub(crate) async fn rerun_scripts(&self, kernel: &mut Kernel) -> Result<(), Error> {
        if kernel.is_workflow(AgentId::ROOT) && kernel.overview().terms.verify.is_some() {
            return Err(Error::usage("a workflow takes no --verify; its script can call sh()"));
        }
        for (id, stored) in kernel.workflows() {
            kernel.run_script(id, self.reread(&stored).await.map_err(Error::Usage)?)?;
        }
        Ok(())
    }

    /// If the file is gone, the stored script goes on.
    async fn reread(&self, stored: &Workflow) -> Result<Workflow, String> {
        let Some(path) = stored.path.clone().filter(|path| path.exists()) else {
            return Ok(stored.clone());
        };
        let Workflow { source, .. } = blocking(move || Saved::read(&path)).await.with(None)?;
        Ok(self.masked_workflow(Workflow { source, ..stored.clone() }))
    }

    pub(crate) fn masked_workflow(&self, workflow: Workflow) -> Workflow {
        let args = workflow.args.map(|args| self.masked(args));
        Workflow { source: self.masked(workflow.source), args, ..workflow }
    }

    /// The setup of a root that is a workflow. Its `model` is only its agents' default, and is empty
    /// if none is configured.
    pub(crate) fn workflow_root(
        &self,
        workflow: &Workflow,
        model: Option<String>,
        terms: Terms,
    ) -> Result<Setup, String> {
        let model = match model {
            Some(named) => self.catalog.model(&named, false)?,
            None => self.catalog.default_model().unwrap_or_default(),
        };
        self.catalog.choose(&model);
        let steps = ["bash", DELEGATE_TASK, MERGE_SUBAGENT, RUN_WORKFLOW];
        let tools = builtin_tools().iter().filter(|tool| steps.contains(&tool.name));
        let profile =
            Profile { tools: tools.map(|tool| tool.spec()).collect(), ..Profile::default() };
        Ok(Setup {
            name: workflow.agent_name(),
            backend: Backend::Model(model),
            profile: Arc::new(profile),
            ceiling: Mode::Yolo,
            terms,
            isolated: false,
            machine: None,
            attached: Default::default(),
        })
    }

    pub(crate) async fn play(
        self: &Arc<Self>,
        agent: AgentId,
        cue: Cue,
        model: &str,
        cancel: &CancellationToken,
    ) -> Outcome {
        let waiting = lock(&self.players).remove(&agent);
        let mut player = match (cue, waiting) {
            (Cue::Start { workflow, max_tokens }, _) => {
                Player::start(workflow, max_tokens, duration(MAX_STRIDE_S))
            }
            (Cue::Result { key, result }, Some(player)) => {
                player.hand(key, result);
                player
            }
            (_, None) => return Outcome::Crashed("a bug in Musher: the script is gone".into()),
        };
        let Some(mut stride) = cancel.run_until_cancelled(player.stride()).await else {
            return Outcome::Dropped(String::new());
        };
        self.estimate(&mut stride.steps, model).await;
        lock(&self.players).insert(agent, player);
        Outcome::Strode(stride)
    }

    /// Says what each task's agent is likely to cost, on its own model or else on `default`.
    async fn estimate(self: &Arc<Self>, steps: &mut [Step], default: &str) {
        if steps.iter().all(|step| step.tool != DELEGATE_TASK) {
            return;
        }
        let (agents, catalog) = (self.agents().await, &self.catalog);
        let mut known = HashMap::new();
        for step in steps.iter_mut().filter(|step| step.tool == DELEGATE_TASK) {
            let field = |name| step.arguments[name].as_str().map(String::from);
            let price = |(agent, model): &(Option<String>, Option<String>)| {
                let definition = agents.get(agent.as_deref().unwrap_or(DEFAULT_AGENT)).ok()?;
                let own = || catalog.model_of(definition, Some(default)).ok().flatten();
                let model = model.clone().or_else(own).filter(|it| it != "inherit");
                let price =
                    catalog.settings.endpoint(model.as_deref().unwrap_or(default)).ok()?.price;
                Some(price?.of(TYPICAL_TOKENS, TYPICAL_CACHED))
            };
            step.likely_usd =
                *known.entry((field("agent"), field("model"))).or_insert_with_key(price);
        }
    }
}
