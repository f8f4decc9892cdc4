//! What a session in a folder would have to work with, without starting one.

use std::{path::Path, sync::Arc};

use musher_agents::{Agents, Definition, Problem};
use musher_host::task::blocking;
use musher_kernel::Wanted;
use musher_protocol::{Endpoint, MCP_PREFIX, SessionId, ToolSpec};
use musher_workspace::MachineTrial;

use crate::{Editor, Error, Runtime, Trial, mcp, runtime::workspace, services::Services, setup};

/// The definitions and tools of one folder.
pub struct Inventory {
    /// The definitions, the skills, and the problems found in loading them.
    pub agents: Arc<Agents>,
    services: Arc<Services>,
}

impl Runtime {
    /// Reads the configuration and the agent files that apply in `cwd`.
    pub async fn inventory(&self, cwd: &Path) -> Result<Inventory, Error> {
        let id = SessionId::from_random(0);
        let services = self.services(id, workspace(cwd)?, &[], Editor::default()).await?;
        Ok(Inventory { agents: services.agents().await, services })
    }

    /// Whether `musher login` is what a session in `cwd` needs for its default model.
    pub async fn needs_login(&self, cwd: &Path) -> bool {
        self.inventory(cwd).await.is_ok_and(|it| it.services.catalog.settings.needs_login())
    }
}

impl Inventory {
    /// The tools that this definition, or else `default`, can call as a root. Its MCP servers are
    /// started to list theirs, and stopped again.
    pub async fn tools(&self, agent: Option<String>) -> Result<Vec<ToolSpec>, Error> {
        let wanted = Wanted { agent, ..Wanted::default() };
        let definition = setup::definition(&self.agents, &wanted).map_err(Error::Usage)?;
        let catalog = &self.services.catalog;
        let own = catalog.model_of(definition, None).unwrap_or_default();
        let model = own.or_else(|| catalog.default_model().ok()).unwrap_or_default();
        let (tools, offers) = self.services.tools(&self.agents, definition, &model, true).await;
        self.services.workspace.close().await;
        Ok([tools, mcp::finders(definition, &offers), mcp::allowed(definition, &offers).concat()]
            .concat())
    }

    /// The tools that a definition is left with, for display, or `None` for all. It starts no server.
    pub fn tool_names(&self, definition: &Definition) -> Option<Vec<String>> {
        let custom = self.services.catalog.settings.extensions.tools.iter().map(|it| &it.name);
        let custom = custom.filter(|name| definition.allows_tool(name)).cloned();
        Some(definition.tools()?.into_iter().chain(custom).collect())
    }

    /// Every problem, with those that only a closer look finds: templates, models and tools.
    pub async fn check(&self) -> Vec<Problem> {
        let (agents, services) = (Arc::clone(&self.agents), Arc::clone(&self.services));
        blocking(move || {
            let extensions = &services.catalog.settings.extensions;
            let is_tool = |name: &str| {
                let servers =
                    extensions.mcp_servers.iter().map(|it| format!("{MCP_PREFIX}{}", it.name));
                let tools = extensions.tools.iter().map(|tool| tool.name.clone());
                servers.chain(tools).any(|known| known.eq_ignore_ascii_case(name))
            };
            let (catalog, default) = (&services.catalog, services.catalog.default_model().ok());
            let mut problems = agents.check(&|model| catalog.model(model, false).is_ok(), &is_tool);
            problems.extend(
                agents.iter().filter_map(|it| catalog.model_of(it, default.as_deref()).err()),
            );
            problems
        })
        .await
    }

    /// What is wrong or not used in instruction files, commands and skills, wherever they are.
    pub async fn instruction_problems(&self) -> Vec<Problem> {
        let (services, commands) = (Arc::clone(&self.services), self.services.commands().await);
        let survey = blocking(move || services.survey_instructions()).await;
        [survey.problems, commands.problems().into(), commands.unused()].concat()
    }

    /// Checks that the model's server answers and accepts the key. It spends no tokens. Tells
    /// whether the server has a list of models, without which the key stays unchecked.
    pub async fn probe(&self, endpoint: &Endpoint) -> Result<bool, Error> {
        Ok(self.services.catalog.models.probe(endpoint).await?)
    }

    /// How to reach `model`, once its provider has been asked for what the catalogue lacks.
    pub async fn endpoint(&self, model: &str) -> Result<Endpoint, Error> {
        self.services.look_up(model).await;
        self.services.catalog.settings.endpoint(model).map_err(Error::usage)
    }

    /// Holds one small conversation with `model`, which spends tokens.
    pub async fn trial(&self, model: &str) -> Trial {
        self.services.trial(model).await
    }

    /// Starts an empty workspace on the machine `name`, and ends it again.
    pub async fn try_machine(&self, name: &str) -> Result<MachineTrial, String> {
        self.services.workspace.try_machine(name).await.map_err(|it| self.services.masked(it))
    }

    /// What was wrong with the configuration or an MCP server.
    pub fn warnings(&self) -> Vec<String> {
        self.services.warnings()
    }
}
