//! Creating a session, and opening a stored one.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_agents::Agents;
use musher_host::task::blocking;
use musher_kernel::{Configuration, Kernel, Overview, Refusal, Wanted};
use musher_protocol::{
    AgentId, ClaudeEvent, Content, Entry, HookPoint, Record, Rights, SessionId, Terms, Workflow,
};
use musher_store::{Lease, StoreError};
use musher_workspace::{
    Signals,
    request::{Recover, Rescue},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Editor, Error, Hold, Prompt, Runtime, Session,
    driver::wall_clock,
    histories::Histories,
    programs,
    runtime::{restore, workspace},
    services::Services,
    setup::DEFAULT_AGENT,
    table,
};

/// What [`Runtime::create`] needs.
#[derive(Debug, Clone, Default)]
pub struct NewSession {
    /// The root's working directory.
    pub cwd: PathBuf,
    /// The root's definition; `default` if unset.
    pub agent: Option<String>,
    /// The script that is the root instead.
    pub workflow: Option<Workflow>,
    /// The root's model or alias; the configured one if unset.
    pub model: Option<String>,
    /// Taken from the first prompt if unset.
    pub title: Option<String>,
    /// The first prompt. A definition's template sees the files of this one only.
    pub prompt: Option<Prompt>,
    /// The terms on which the root takes each prompt, over its definition's.
    pub terms: Terms,
    /// Whether a person can answer questions and approvals.
    pub is_attended: bool,
    /// Whether the caller holds the session open for the root's jobs, which the model is then told.
    pub keeps_jobs: bool,
    /// What the editor adds, if one opens the session.
    pub editor: Editor,
}

/// How [`Runtime::open`] takes a session up.
#[derive(Debug, Clone, Default)]
pub struct Reopening {
    /// Given to the root before anything else happens.
    pub prompt: Option<Prompt>,
    /// Whether workflows go on with their files as those are now; a root does even if it had ended.
    pub reruns_scripts: bool,
    /// An agent to interrupt before it or a descendant can start anything.
    pub stopped: Option<AgentId>,
    /// The root's terms. Unfinished work keeps those of its own that these leave unset.
    pub terms: Terms,
    /// Whether a person can answer questions and approvals.
    pub is_attended: bool,
    /// Whether the caller holds the session open for the root's jobs, which the model is then told.
    pub keeps_jobs: bool,
    /// What the editor adds, if one opens the session.
    pub editor: Editor,
}

impl Runtime {
    /// Begins a session. Nothing is stored unless it can start.
    pub async fn create(&self, mut new: NewSession) -> Result<Hold, Error> {
        if new.prompt.as_ref().is_some_and(|prompt| prompt.text.trim().is_empty()) {
            return Err(Refusal::Blank.into());
        }
        let (id, cwd) = (SessionId::from_random(random()?), workspace(&new.cwd)?);
        let _reserved = self.table.entry(id).await?;
        let services = self.services(id, cwd.clone(), &[], new.editor).await?;
        if new.keeps_jobs {
            services.workspace.promise_to_keep_jobs();
        }
        if let Some(prompt) = new.prompt.take() {
            let expanded = services.expanded(new.agent.as_deref().unwrap_or(DEFAULT_AGENT), prompt);
            new.prompt = Some(Box::pin(expanded).await.map_err(Error::Usage)?);
        }
        let model = new.model.map(Ok).or_else(|| self.named_model(&services)).transpose();
        let wanted =
            Wanted { agent: new.agent, model: model.map_err(Error::Usage)?, ..Wanted::default() };
        let no_prompt = Prompt::default();
        let prompt = new.prompt.as_ref().unwrap_or(&no_prompt);
        let root = match &new.workflow {
            Some(workflow) => services.workflow_root(workflow, wanted.model, new.terms),
            None => services.root(wanted, new.terms, prompt, &cwd, new.is_attended).await,
        };
        let mut root = root.map_err(Error::Usage)?;

        let (terms, attached) = (mem::take(&mut root.terms), mem::take(&mut root.attached));
        let (settings, mode) =
            (settings(&services, new.is_attended)?, services.catalog.settings.mode);
        let mut kernel = Kernel::create(settings, wall_clock(), root, mode, cwd);
        kernel.configure(Configuration { terms: Some(terms), ..Configuration::default() })?;
        if let Some(workflow) = new.workflow {
            kernel.run_script(AgentId::ROOT, services.masked_workflow(workflow))?;
        }
        if let Some(Prompt { text, workflow, .. }) = new.prompt {
            let (text, never) = (services.masked(text), CancellationToken::new());
            let context = services.clear_prompt(&kernel.root_rights(), &text, &never).await?;
            kernel.prompt_with(
                Content { text: text + &attached.text, ..attached },
                false,
                workflow,
                context,
            )?;
        }

        let lease = self.shared.store.lease(id).await?;
        if let Some(title) = new.title {
            self.shared.store.set_title(&lease, &services.masked(title)).await?;
        }
        self.launch(kernel, lease, Histories::default(), services).await
    }

    /// Opens a stored session that no other process has open, and carries on any unfinished work.
    /// If this process has it open, the caller joins its clients and `reopening` has no effect.
    ///
    /// The session keeps its model unless the command line names one. Its mode can only narrow,
    /// unless the command line names one.
    pub async fn open(&self, id: SessionId, reopening: Reopening) -> Result<Hold, Error> {
        let _reserved = match self.table.entry(id).await? {
            table::Entry::Open(hold) => return Ok(hold),
            table::Entry::Reserved(guard) => guard,
        };
        let lease = self.shared.store.lease(id).await?;
        let journal = self.journal(id).await?;
        let cwd = journal.iter().rev().find_map(|entry| match &entry.record {
            Record::Moved(cwd) => Some(cwd.clone()),
            Record::Created { root, .. } => Some(root.workspace.clone()),
            _ => None,
        });
        let cwd = cwd.ok_or_else(|| StoreError::NotFound(id.to_string()))?;
        let is_stopped = reopening.stopped == Some(AgentId::ROOT);
        if !is_stopped {
            workspace(&cwd).map_err(|error| {
                let fix = format!("if it has moved, run `musher --resume {id} -C NEW_FOLDER`");
                Error::Usage(format!("{error}; {fix}"))
            })?;
        }
        let services = self.services(id, cwd.clone(), &journal, reopening.editor).await?;
        if reopening.keeps_jobs {
            services.workspace.promise_to_keep_jobs();
        }
        let mut kernel = restore(id, settings(&services, reopening.is_attended)?, &journal)?;

        let agents = services.agents().await;
        let change = self.reconfiguration(&kernel, &services, &agents, reopening.terms)?;
        let model = change.model.clone().unwrap_or_else(|| kernel.overview().model);
        services.catalog.choose(&model);
        let goes_on = (kernel.is_live(AgentId::ROOT) && !is_stopped) || reopening.prompt.is_some();
        if goes_on {
            // Better to refuse now than to let a missing key fail the whole tree.
            let catalog = &services.catalog;
            let has_cost_limit = change.terms.as_ref().is_some_and(|it| catalog.has_cost_limit(it));
            let (programs, children): (Vec<_>, Vec<_>) = kernel
                .live_subagents()
                .into_iter()
                .partition(|it| kernel.is_program(it.subagent_id));
            if let Some(program) = programs.first().filter(|_| has_cost_limit) {
                return Err(Error::Usage(programs::has_no_price(&program.agent)));
            }
            let children = children.iter().filter(|it| !kernel.is_workflow(it.subagent_id));
            let root = (!kernel.is_workflow(AgentId::ROOT)).then_some(&model);
            for model in children.map(|child| &child.model).chain(root) {
                catalog.model(model, has_cost_limit).map_err(Error::Usage)?;
            }
        }
        let names = kernel.subagents().into_iter().map(|child| child.agent);
        services.add_servers_of(&agents, names.chain([kernel.overview().agent]).collect());
        kernel.at(wall_clock()).reopen_stopping(change, reopening.stopped);
        kernel.limit_planning(services.catalog.settings.mode);
        if reopening.reruns_scripts {
            services.rerun_scripts(&mut kernel).await?;
        }
        if goes_on {
            let tell = services.survey_again().await;
            tell(&mut kernel);
        }
        if let Some(prompt) = reopening.prompt {
            let Overview { agent, mode, .. } = kernel.overview();
            let expanded = Box::pin(services.expanded(&agent, prompt));
            let mut prompt = expanded.await.map_err(Error::Usage)?;
            let (rights, workflow) = (Rights::new(mode, cwd), prompt.workflow.take());
            let content = services.content(&rights, &model, prompt).await.map_err(Error::Usage)?;
            let (rights, never) = (kernel.root_rights(), CancellationToken::new());
            let context = services.clear_prompt(&rights, &content.text, &never).await?;
            kernel.prompt_with(content, false, workflow, context)?;
        }
        self.launch(kernel, lease, Histories::of(&journal), services).await
    }

    /// Has a stored session go on in `cwd` if its own folder is gone, as after a rename.
    pub async fn move_if_lost(&self, id: SessionId, cwd: &Path) -> Result<(), Error> {
        let old = self.shared.store.summary(id).await?.cwd;
        if old.is_dir() {
            return Ok(());
        }
        let (cwd, lease) = (workspace(cwd)?, self.shared.store.lease(id).await?);
        let mut kernel = restore(id, Default::default(), &self.journal(id).await?)?;
        self.move_snapshots(id, old, cwd.clone()).await;
        // The kernel's clock stays at the last entry, so no agent is charged for the time between.
        kernel.move_to(cwd);
        Ok(self.shared.store.append(&lease, kernel.step().entries.into()).await?)
    }

    fn reconfiguration(
        &self,
        kernel: &Kernel,
        services: &Services,
        agents: &Agents,
        terms: Terms,
    ) -> Result<Configuration, Error> {
        let stored = kernel.overview();
        let mode = match services.catalog.settings.mode {
            mode if self.shared.overrides.mode.is_some() || self.is_set("mode") => mode,
            mode => mode.min(stored.mode),
        };
        let terms = match agents.get(&stored.agent) {
            _ if kernel.is_live(AgentId::ROOT) => terms.or(&stored.terms),
            Ok(definition) => terms.or(&definition.terms),
            Err(_) => terms,
        };
        let model = self.named_model(services).transpose().map_err(Error::Usage)?;
        Ok(Configuration { model, mode: Some(mode), terms: Some(terms) })
    }

    /// The model, if the command line names one.
    fn named_model(&self, services: &Services) -> Option<Result<String, String>> {
        let is_named = self.shared.overrides.model.is_some() || self.is_set("model");
        is_named.then(|| services.catalog.default_model())
    }

    fn is_set(&self, key: &str) -> bool {
        self.shared.overrides.set.iter().any(|it| it.split('=').next().map(str::trim) == Some(key))
    }

    pub(crate) async fn services(
        &self,
        id: SessionId,
        cwd: PathBuf,
        journal: &[Entry],
        editor: Editor,
    ) -> Result<Arc<Services>, Error> {
        let (shared, last_seq) =
            (Arc::clone(&self.shared), journal.last().map_or(0, |entry| entry.seq));
        let mut rules = Vec::new();
        for entry in journal {
            if let Record::Restricted(added) = &entry.record {
                rules.push(added.clone());
            }
        }
        let load = move || Services::load(&shared, id, cwd, last_seq, rules, editor);
        let services = Arc::new(blocking(load).await?);
        let news = Box::pin(services.workspace.run(Recover, Signals::default())).await;
        news.into_iter().for_each(|text| services.warn(text));
        Ok(services)
    }

    /// Takes back what the commands of a Musher that was killed in `cwd` did to protected files.
    pub async fn rescue(&self, cwd: PathBuf) -> Result<(), Error> {
        let (shared, id) = (Arc::clone(&self.shared), SessionId::from_random(0));
        let load = move || Services::load(&shared, id, cwd, 0, Vec::new(), Editor::default());
        Box::pin(blocking(load).await?.workspace.run(Rescue, Signals::default())).await;
        Ok(())
    }

    /// Starts a session's driver, and returns once what its kernel holds so far is stored.
    async fn launch(
        &self,
        mut kernel: Kernel,
        lease: Lease,
        histories: Histories,
        services: Arc<Services>,
    ) -> Result<Hold, Error> {
        kernel.restrict(services.catalog.settings.restrictions.clone());
        let (session, driver) = Session::with_driver(kernel, lease, histories, services);
        let hold = Hold::of(&session).ok_or(Error::Closed)?;
        self.table.insert(session.clone(), driver.run())?;
        if let Some(observer) = &self.observer {
            self.observe(observer(session));
        }
        hold.overview().await?;
        Ok(hold)
    }
}

fn settings(services: &Services, is_attended: bool) -> Result<musher_kernel::Settings, Error> {
    let settings = &services.catalog.settings;
    let hooked = |point| {
        let names = musher_kernel::hooked_tools();
        names.filter(|name| services.workspace.has_hook(point, name)).map(From::from).collect()
    };
    Ok(musher_kernel::Settings {
        limits: settings.limits.clone(),
        is_attended,
        waits_out_outages: settings.waits_out_outages,
        max_workflow_agents: settings.max_workflow_agents,
        grants: musher_config::load_grants(&services.home, &settings.project),
        tools: crate::builtin_tools(),
        hooked_before: hooked(HookPoint::BeforeTool),
        hooked_after: hooked(HookPoint::AfterTool),
        hooks_stop: services.workspace.has_claude_hook(ClaudeEvent::Stop),
        hooks_child_stop: services.workspace.has_claude_hook(ClaudeEvent::SubagentStop),
        seed: random()?,
    })
}

/// From the system, because a session's id is also the MCP server's unguessable `run_id`.
fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(Error::no_randomness)
}
