//! Turns the name of a definition into an agent's model, system prompt, tools and terms.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use musher_agents::{Agents, Definition, PromptParts, Situation, Today, system_prompt};
use musher_host::task::blocking;
use musher_kernel::{Lineage, Setup, Wanted};
use musher_protocol::{
    AgentId, Attachment, Backend, CALL_TOOL, Content, DELEGATE_TASK, FIND_TOOLS, McpOffers,
    Profile, RUN_WORKFLOW, Rights, Terms, ToolOutcome, ToolSpec, WEB_SEARCH,
};
use musher_workspace::{Attacher, REMEMBER};
use tokio_util::sync::CancellationToken;

use crate::{
    Prompt, mcp, output_schema, programs, prompt, search_agents, services::Services, web_search,
};

pub(crate) const DEFAULT_AGENT: &str = "default";

impl Services {
    /// The definitions as their files are now.
    pub(crate) async fn agents(self: &Arc<Self>) -> Arc<Agents> {
        let services = Arc::clone(self);
        let agents = blocking(move || services.catalog.agents()).await;
        self.workspace.set_skills(Arc::clone(agents.skills()));
        for server in agents.iter().flat_map(|definition| &definition.mcp_servers) {
            self.workspace.protect_mcp_server(server);
        }
        agents
    }

    /// The root's setup. Its terms are the given ones over the definition's.
    pub(crate) async fn root(
        self: &Arc<Self>,
        mut wanted: Wanted,
        terms: Terms,
        prompt: &Prompt,
        cwd: &Path,
        is_attended: bool,
    ) -> Result<Setup, String> {
        let agents = self.agents().await;
        let definition = definition(&agents, &wanted)?;
        if definition.program.is_some() {
            let name = &definition.name;
            return Err(format!("{name} is another program, so it runs only as a sub-agent"));
        }
        if definition.isolated {
            let name = &definition.name;
            self.warn(format!("{name} gets a worktree only as a sub-agent; it works in place"));
        }
        let default = self.catalog.default_model();
        let named =
            wanted.model.take().or_else(|| self.model_of(definition, default.as_deref().ok()));
        let model = self.catalog.model(&named.map_or(default, Ok)?, false)?;
        self.catalog.choose(&model);
        wanted.model = Some(model.clone());
        let terms = terms.or(&definition.terms);
        (wanted.isolated, wanted.has_cost_limit) =
            (Some(false), self.catalog.has_cost_limit(&terms));
        let rights = Rights::new(self.catalog.settings.mode, cwd);
        let attachments = self.attachments(&rights, prompt).await?;
        let lineage = Lineage { model, depth: 0, rights, is_in_worktree: false, is_attended };
        // Git and the MCP servers each take a while.
        let setup = Box::pin(self.setup(&agents, &lineage, &wanted, attachments));
        let (_, setup) = tokio::join!(biased; self.surveyed(), setup);
        Ok(Setup { terms, ..setup? })
    }

    /// `Ok` if the rules on agents let every task of a batch start.
    pub(crate) async fn clear_agents(
        self: &Arc<Self>,
        rights: &Rights,
        tasks: &[Wanted],
    ) -> Result<(), ToolOutcome> {
        let agents = self.agents().await;
        for definition in tasks.iter().filter_map(|wanted| definition(&agents, wanted).ok()) {
            self.workspace.may_start(&definition.name, rights)?;
        }
        Ok(())
    }

    /// Resolves a batch. Tasks that ask for the same share one profile.
    pub(crate) async fn children(
        self: &Arc<Self>,
        parent: AgentId,
        lineage: &Lineage,
        tasks: Vec<Wanted>,
        cancel: &CancellationToken,
    ) -> Vec<Result<Setup, String>> {
        let agents = self.agents().await;
        let mut known = HashMap::new();
        let mut setups = Vec::with_capacity(tasks.len());
        for wanted in tasks {
            let Wanted { agent, model, files, reviewed, has_cost_limit, .. } = &wanted;
            let place = (wanted.isolated, wanted.machine.clone(), reviewed.clone());
            let schema = wanted.output_schema.as_ref().map(ToString::to_string);
            let key = (agent.clone(), model.clone(), place, files.clone(), *has_cost_limit, schema);
            if !known.contains_key(&key) {
                let setup = async {
                    let by = Attacher::Agent(parent);
                    let mut rights = lineage.rights.clone();
                    if let Some(worktree) = reviewed {
                        (rights.workspace, rights.machine) = (worktree.clone(), None);
                    }
                    let attached = self.workspace.attach(&rights, by, files, &[], cancel);
                    self.setup(&agents, lineage, &wanted, attached.await?).await
                };
                let setup = cancel.run_until_cancelled(setup).await;
                known.insert(key.clone(), setup.unwrap_or_else(|| Err("it was cut off".into())));
            }
            setups.push(known[&key].clone());
        }
        setups
    }

    /// A later prompt, with its attachments, for a root on `model`.
    pub(crate) async fn content(
        &self,
        rights: &Rights,
        model: &str,
        prompt: Prompt,
    ) -> Result<Content, String> {
        let Content { text, media } =
            prompt::attached(self.attachments(rights, &prompt).await?, false);
        self.catalog.check_media(model, &media)?;
        Ok(Content { text: self.masked(prompt.text + &text), media })
    }

    async fn attachments(
        &self,
        rights: &Rights,
        prompt: &Prompt,
    ) -> Result<Vec<Attachment>, String> {
        let never = CancellationToken::new();
        let Prompt { files, mentioned, urls, pasted, is_from_model, .. } = prompt;
        let by = if *is_from_model { Attacher::Agent(AgentId::ROOT) } else { Attacher::Person };
        let mut loaded = self.workspace.attach(rights, by, files, urls, &never).await?;
        if !mentioned.is_empty() {
            // A script may pass on somebody else's text, so a mention approves nothing.
            let by = Attacher::Agent(AgentId::ROOT);
            let found = self.workspace.attach(rights, by, mentioned, &[], &never).await;
            let skipped = |cause| self.warn(format!("no mentioned file is attached. {cause}"));
            loaded.extend(found.map_err(skipped).unwrap_or_default());
        }
        Ok([pasted.clone(), loaded].concat())
    }

    async fn setup(
        self: &Arc<Self>,
        agents: &Arc<Agents>,
        lineage: &Lineage,
        wanted: &Wanted,
        attachments: Vec<Attachment>,
    ) -> Result<Setup, String> {
        let catalog = &self.catalog;
        let definition = definition(agents, wanted)?;
        // Such as a `verify` that is ignored until the project is trusted.
        agents.problems_of(definition).into_iter().for_each(|problem| self.warn(problem.message));
        if let Some(schema) =
            wanted.output_schema.clone().or(definition.terms.output_schema.clone())
        {
            blocking(move || output_schema::compile(&schema).map(drop)).await?;
        }
        let backend = self.backend(definition, lineage, wanted)?;
        let isolated = wanted.isolated.unwrap_or(definition.isolated);
        let machine = self.machine_for(lineage, wanted, isolated, &backend)?;
        let can_delegate = lineage.depth < catalog.settings.limits.max_depth
            && definition.allows_tool(DELEGATE_TASK);

        let workspace =
            (!isolated && !lineage.is_in_worktree).then(|| lineage.rights.workspace.clone());
        let (is_root, mode) = (lineage.depth == 0, lineage.rights.mode.min(definition.ceiling));
        let (now, is_attended) = (SystemTime::now(), lineage.is_attended);
        let is_in_worktree = workspace.is_none();
        let (services, all, name) = (Arc::clone(self), Arc::clone(agents), definition.name.clone());
        let render = move || {
            let definition = all.get(&name)?;
            let system = system_prompt(&PromptParts {
                definition,
                agents: &all,
                instructions: &services.catalog.instructions,
                models: &services.catalog.settings.models(),
                is_root,
                can_delegate,
                workspace: workspace.as_deref(),
                mode,
                attachments: &attachments,
                now,
            })?;
            let attached = prompt::attached(attachments, definition.embeds_attachments());
            Ok::<_, String>((system, attached, Today::at(now)))
        };
        let (system, attached, today) = blocking(render).await?;
        let situation = Situation { today, mode, is_attended, is_root, is_in_worktree };
        let (mut tools, offers) = match (&backend, attached.media.first()) {
            (Backend::Model(model), _) => {
                catalog.check_media(model, &attached.media)?;
                self.tools(agents, definition, model, can_delegate).await
            }
            (Backend::Program(_), None) => Default::default(),
            (Backend::Program(_), Some(media)) => {
                let name = &media.name;
                return Err(format!(
                    "another program is sent only text; name {name:?} in the goal"
                ));
            }
        };
        tools.retain(|tool| is_root || ![REMEMBER, RUN_WORKFLOW].contains(&&*tool.name));
        let mut profile =
            Profile { system, tools, sampling: definition.sampling, ..Profile::default() };
        mcp::equip(&mut profile, definition, &offers);
        if backend.program().is_none() {
            profile.system.extend(self.list_machines().filter(|_| can_delegate));
            profile.system += &format!("\n\n{}", self.surroundings(situation).await);
        }
        Ok(self.masked_setup(Setup {
            name: definition.name.clone(),
            backend,
            profile: Arc::new(profile),
            ceiling: definition.ceiling,
            terms: definition.terms.clone(),
            isolated,
            machine,
            attached,
        }))
    }

    fn backend(
        &self,
        definition: &Definition,
        lineage: &Lineage,
        wanted: &Wanted,
    ) -> Result<Backend, String> {
        let catalog = &self.catalog;
        let model = match (&definition.program, wanted.model.as_deref()) {
            (Some(_), _) if wanted.has_cost_limit => {
                return Err(programs::has_no_price(&definition.name));
            }
            (Some(program), _) => return Ok(Backend::Program(Box::new(program.clone()))),
            (None, None) => self.model_of(definition, Some(&lineage.model)),
            (None, Some("inherit")) => None,
            (None, Some(named @ ("haiku" | "sonnet" | "opus")))
                if catalog.model(named, false).is_err() =>
            {
                self.warn(format!("no model is called {named}, so a task got its parent's; `aliases.{named}` names one"));
                None
            }
            (None, Some(named)) => {
                let model = catalog.model(named, false)?;
                if !(definition.may_choose_provider && definition.models.contains(&model)) {
                    let checked = catalog.check_chosen(&model, Some(&lineage.model));
                    checked
                        .inspect_err(|cause| self.warn(format!("a task was refused: {cause}")))?;
                }
                Some(model)
            }
        };
        // A workflow needs no model for itself.
        let inherited = Some(lineage.model.clone()).filter(|model| !model.is_empty());
        let model = model.or(inherited).map_or_else(|| catalog.default_model(), Ok)?;
        catalog.model(&model, wanted.has_cost_limit).map(Backend::Model)
    }

    /// The model that the definition asks for, if it may have one of them.
    fn model_of(&self, definition: &Definition, present: Option<&str>) -> Option<String> {
        self.catalog.model_of(definition, present).unwrap_or_else(|problem| {
            self.warn(problem.message);
            None
        })
    }

    /// Makes the MCP servers in these definitions known again, for the agents of a stored session.
    pub(crate) fn add_servers_of(&self, agents: &Agents, names: BTreeSet<String>) {
        let definitions = names.iter().filter_map(|name| agents.get(name).ok());
        for server in definitions.flat_map(|definition| &definition.mcp_servers) {
            self.workspace.add_mcp_server(server).unwrap_or_else(|clash| self.warn(clash));
        }
    }

    /// The built-in and custom tools that such an agent is offered, and what its MCP servers offer.
    /// This starts those.
    pub(crate) async fn tools(
        &self,
        agents: &Agents,
        definition: &Definition,
        model: &str,
        can_delegate: bool,
    ) -> (Vec<ToolSpec>, McpOffers) {
        let mut tools = self.workspace.specs();
        if !web_search::is_available(&self.catalog.settings, model) {
            tools.retain(|tool| tool.name != WEB_SEARCH);
        }
        if !crate::tools::knows_patches(model) || !definition.allows_tool("write") {
            tools.retain(|tool| tool.name != musher_protocol::APPLY_PATCH);
        }
        let search = agents.needs_search().then_some(search_agents::TOOL);
        let of_tree = musher_kernel::builtin_tools().chain(search);
        let usable = of_tree.filter(|tool| can_delegate || !tool.comes_with(DELEGATE_TASK));
        tools.extend(usable.map(|tool| tool.spec()));

        let uses = |server: &str| definition.uses_mcp_server(server);
        let (added, offers, warnings) =
            self.workspace.extension_specs(uses, &definition.mcp_servers).await;
        warnings.into_iter().for_each(|warning| self.warn(warning));
        tools.extend(added);
        let finds = |name: &str| [FIND_TOOLS, CALL_TOOL].contains(&name);
        tools.retain(|tool| definition.allows_tool(&tool.name) && !finds(&tool.name));
        (tools, offers)
    }
}

pub(crate) fn definition<'a>(
    agents: &'a Agents,
    wanted: &Wanted,
) -> Result<&'a Definition, String> {
    let name = wanted.agent.as_deref().unwrap_or(DEFAULT_AGENT);
    agents.get(name)
}
