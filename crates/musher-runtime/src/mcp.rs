//! What agents and people are shown of a session's MCP servers.

use std::sync::Arc;

use futures_util::future::join_all;
use musher_agents::Definition;
use musher_protocol::{
    AgentId, FIND_TOOLS, McpKnown, McpOffers, McpScope, McpServerView, Profile, ToolSpec,
    api::Commands, api::Expansion,
};

use crate::{Error, Session, builtin_tools, services::Services};

/// The MCP tools that an agent's tool list may hold, and their bytes. Every request carries them.
const MAX_LISTED_TOOLS: usize = 40;
const MAX_LISTED_BYTES: usize = 32 << 10;

/// The tools of these servers that the definition allows, by server.
pub(crate) fn allowed(definition: &Definition, offers: &McpOffers) -> Vec<Vec<ToolSpec>> {
    let allows = |tool: &&ToolSpec| definition.allows_tool(&tool.name);
    offers.values().flatten().map(|it| it.tools.iter().filter(allows).cloned().collect()).collect()
}

/// The tools by which an agent with these servers reaches MCP tools that are not in its list. An
/// allow-list need not name them, since they reach only what it does name.
pub(crate) fn finders(definition: &Definition, offers: &McpOffers) -> Vec<ToolSpec> {
    let tools = || builtin_tools().iter().filter(|tool| tool.comes_with(FIND_TOOLS));
    let is_denied = definition.tool_filters().any(|it| tools().any(|tool| it.denies(tool.name)));
    tools().filter(|_| !offers.is_empty() && !is_denied).map(|tool| tool.spec()).collect()
}

/// Adds the servers to a new agent's profile. Its list gets the tools of as many as fit.
pub(crate) fn equip(profile: &mut Profile, definition: &Definition, offers: &McpOffers) {
    let (mut listed, finders) = (allowed(definition, offers), finders(definition, offers));
    let can_find = !finders.is_empty();
    let bytes = |tools: &[ToolSpec]| -> usize { tools.iter().map(ToolSpec::bytes).sum() };
    let mut smallest_first = Vec::from_iter(&mut listed);
    smallest_first.sort_by_cached_key(|tools| bytes(tools));
    let mut used = (0, 0);
    for tools in smallest_first {
        match (used.0 + tools.len(), used.1 + bytes(tools)) {
            more @ (..=MAX_LISTED_TOOLS, ..=MAX_LISTED_BYTES) => used = more,
            _ if can_find => tools.clear(),
            _ => {}
        }
    }
    profile.tools.extend(finders.into_iter().chain(listed.concat()));

    let filters = definition.tool_filters().cloned().collect();
    let mut scope = McpScope { filters, ..McpScope::default() };
    for (server, offer) in offers.iter().filter(|(_, offer)| can_find || offer.is_some()) {
        let known = scope.share(offer.as_deref());
        let news = known.news(&McpKnown::default(), server, offer.as_deref(), &profile.tools);
        profile.system += &format!("\n\n{news}");
        scope.servers.insert(server.clone(), known);
    }
    if can_find {
        profile.mcp = Arc::new(scope);
    }
}

impl Services {
    pub(crate) fn mcp_views(&self) -> Vec<McpServerView> {
        let mut views = self.workspace.mcp_servers().views();
        let problems = views.iter_mut().filter_map(|view| view.problem.as_mut());
        problems.for_each(|problem| self.workspace.secrets().mask(problem));
        views
    }

    /// `offers` with placeholders in what reaches a history.
    pub(crate) fn masked_offers(&self, mut offers: McpOffers) -> McpOffers {
        for offer in offers.values_mut().flatten() {
            let instructions = self.masked(offer.instructions.clone());
            if instructions != offer.instructions {
                Arc::make_mut(offer).instructions = instructions;
            }
        }
        offers
    }
}

impl Session {
    /// The Markdown commands and workflows, as their files are now, and the prompts of the root's servers.
    pub async fn commands(&self, has_built_in: bool) -> Result<Commands, Error> {
        let markdown = self.services.commands().await;
        let names = self.view(|kernel| kernel.mcp_servers(AgentId::ROOT)).await?;
        let servers = self.services.workspace.mcp_servers();
        let offers = join_all(names.iter().map(|name| servers.offer(name))).await;
        let mut commands = markdown.views();
        commands.extend(offers.iter().flatten().flat_map(|offer| offer.prompts.clone()));
        let mut problems: Vec<_> = markdown.problems().iter().map(ToString::to_string).collect();
        let mut workflows = self.services.workflows().await;
        workflows.all.retain(|saved| has_built_in || saved.path.is_some());
        workflows.list_among(&mut commands, &mut problems);
        // Of two with one name, the file stays.
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        commands.dedup_by(|prompt, file| {
            let holder = file.path.as_ref().filter(|_| prompt.name == file.name);
            problems.extend(holder.map(|holder| {
                format!("/{} runs {}, not the server's prompt", file.name, holder.display())
            }));
            prompt.name == file.name
        });
        Ok(Commands { commands, problems })
    }

    /// The prompt that `/name arguments` stands for.
    pub async fn expand(&self, name: &str, arguments: &str) -> Result<Expansion, String> {
        let agent = self.overview().await.map_err(|error| error.to_string())?.agent;
        let (services, commands) = (&self.services, self.services.commands().await);
        let is_command = commands.knows(name) || services.is_of_server(name);
        let is_workflow = !is_command && services.workflows().await.find(name).is_some();
        let text = match is_workflow {
            true => {
                format!("Call run_workflow with the name {name:?}, and as its args: {arguments:?}")
            }
            false => services.expand(commands, &agent, name, arguments).await?,
        };
        Ok(Expansion { text, is_workflow })
    }
}
