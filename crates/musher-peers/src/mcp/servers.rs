//! A session's MCP servers.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use musher_auth::Credentials;
use musher_protocol::{
    McpOffer, McpServer, McpServerView, McpStatus, ToolOutput, lock,
    text::{nearest, suggest},
};
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    call::{Call, Progress},
    catalog::{Effect, prefix},
    content,
    link::Link,
    pause::FailedStarts,
    state::{Changes, States},
    supervisor::{Context, Server},
};

/// Resources listed for one server, and as many templates.
const MAX_RESOURCES: usize = 500;

/// A session's MCP servers. Each starts when it is first needed and is shared by all callers.
///
/// Every future here may be dropped at any point. Dropping this kills the servers.
pub struct Servers {
    context: Arc<Context>,
    servers: Mutex<BTreeMap<String, Arc<Server>>>,
}

impl Servers {
    /// Programs will run in `cwd`, without the `withheld` variables unless their own `env` sets
    /// them. No I/O.
    pub fn new(
        servers: Vec<McpServer>,
        cwd: PathBuf,
        withheld: Vec<String>,
        credentials: Credentials,
        failed_starts: FailedStarts,
    ) -> Self {
        let (closing, states) = (CancellationToken::new(), States::default());
        let servers = servers.into_iter().map(|server| (server.name.clone(), Server::new(server)));
        Self {
            context: Arc::new(Context {
                cwd,
                withheld,
                credentials,
                failed_starts,
                closing,
                states,
            }),
            servers: Mutex::new(servers.collect()),
        }
    }

    /// Adds a definition's inline server. Adding the same one again does nothing. No I/O.
    pub fn add(&self, server: McpServer) -> Result<(), String> {
        let mut servers = lock(&self.servers);
        let known =
            servers.entry(server.name.clone()).or_insert_with(|| Server::new(server.clone()));
        if *known.settings == server {
            return Ok(());
        }
        Err(format!(
            "There is already an MCP server `{}` with other settings. Rename one of the two.",
            server.name
        ))
    }

    /// The servers' names, in order. No I/O.
    pub fn names(&self) -> Vec<String> {
        lock(&self.servers).keys().cloned().collect()
    }

    /// The server that a tool of this full name would belong to. No I/O.
    pub fn owner(&self, tool: &str) -> Option<String> {
        // Of the servers `a` and `a_`, which come in that order, `mcp__a___b` is the latter's.
        lock(&self.servers).keys().rfind(|server| tool.starts_with(&prefix(server))).cloned()
    }

    /// What the tool of this full name does, or `None` if `server` has no such tool.
    pub async fn effect(&self, server: &str, tool: &str) -> Result<Option<Effect>, String> {
        Ok(self.link(server).await?.catalog.get(tool).map(|tool| tool.effect))
    }

    /// Each server's state, by name. No I/O.
    pub fn views(&self) -> Vec<McpServerView> {
        let (names, states) = (self.names(), self.context.states.borrow());
        names
            .into_iter()
            .map(|name| states.get(&name).cloned().unwrap_or_default().view(name))
            .collect()
    }

    /// Follows what the servers offer. No I/O.
    pub fn changes(&self) -> Changes {
        let mut states = self.context.states.subscribe();
        states.mark_changed();
        Changes(states)
    }

    /// Starts a server that has never been needed, without waiting for it.
    pub fn wake(&self, server: &str) {
        lock(&self.servers).get(server).inspect(|server| _ = server.wake(&self.context));
    }

    /// What a server offers. Its tools are named `mcp__SERVER__TOOL`.
    pub async fn offer(&self, server: &str) -> Result<Arc<McpOffer>, String> {
        // When it is next tried matters only to the caller of a tool.
        self.link(server).await.map(|link| link.offer).map_err(|refusal| {
            let states = self.context.states.borrow();
            let failed = states.get(server).filter(|state| state.status == McpStatus::Failed);
            failed.and_then(|state| state.problem.clone()).unwrap_or(refusal)
        })
    }

    /// Calls a tool by its full name. On `cancel` it tells the server and returns at once.
    pub async fn call(&self, tool: &str, arguments: Value, cancel: &CancellationToken) -> Progress {
        match cancel.run_until_cancelled(self.prepare(tool, arguments)).await {
            Some(Ok((link, request))) => self.go_on(Call::new(link, request), None, cancel).await,
            Some(Err(error)) => ToolOutput::error(error).into(),
            None => ToolOutput::error("The call was cancelled before it was sent.").into(),
        }
    }

    /// Goes on with a call that had a question. With no `answer`, the server's form is cancelled.
    pub async fn go_on(
        &self,
        call: Call,
        answer: Option<&str>,
        cancel: &CancellationToken,
    ) -> Progress {
        let link = call.link.clone();
        let progress = call.advance(answer, cancel).await;
        // If the call changed the server's tools, its agent is to hear of that with the result.
        if link.is_stale() && matches!(&progress, Progress::Done(output) if !output.is_error) {
            cancel.run_until_cancelled(self.link(link.name())).await;
        }
        progress
    }

    /// The text of the prompt `SERVER:PROMPT`, with these words for its arguments.
    pub async fn prompt(&self, command: &str, words: &[&str]) -> Result<String, String> {
        let link = self.link(command.split(':').next().unwrap_or_default()).await?;
        let Some(prompt) = link.prompts.get(command) else {
            let near = nearest(command, link.prompts.keys().map(String::as_str));
            let hint = near.map(|near| format!("; did you mean /{near}?")).unwrap_or_default();
            return Err(format!("there is no command /{command}{hint}"));
        };
        let result = link.watch(link.request("prompts/get", prompt.params(words)?)).await;
        let text = content::of_prompt(&result.map_err(|failure| failure.text)?)?;
        // What the person typed is never dropped.
        match prompt.has_arguments() || words.is_empty() {
            true => Ok(text),
            false => Ok(format!("{text}\n\n{}", words.join(" "))),
        }
    }

    /// A server's resources and resource templates, one a line, for a model to read.
    pub async fn resources(&self, server: &str) -> ToolOutput {
        let list = async {
            let link = self.link(server).await?;
            if link.capabilities().resources.is_none() {
                return Ok(content::of_listing(&[], false));
            }
            let (resources, templates) = tokio::join!(
                link.watch(link.list("resources/list", "resources", MAX_RESOURCES + 1)),
                link.watch(link.list(
                    "resources/templates/list",
                    "resourceTemplates",
                    MAX_RESOURCES
                ))
            );
            let mut entries = resources.map_err(|failure| failure.text)?;
            let has_more = entries.len() > MAX_RESOURCES;
            entries.truncate(MAX_RESOURCES);
            // Many servers that have resources do not know the method for templates.
            entries.extend(templates.unwrap_or_default());
            Ok::<_, String>(content::of_listing(&entries, has_more))
        };
        list.await.unwrap_or_else(ToolOutput::error)
    }

    /// The content of a resource.
    pub async fn read_resource(&self, server: &str, uri: &str) -> ToolOutput {
        let read = async {
            let link = self.link(server).await?;
            let result = link.watch(link.request("resources/read", json!({"uri": uri}))).await;
            result.map(|result| content::of_resource(&result)).map_err(|failure| failure.text)
        };
        read.await.unwrap_or_else(ToolOutput::error)
    }

    /// Ends every server. Their processes are gone on return, and none starts afterwards.
    pub async fn close(&self) {
        self.context.closing.cancel();
        let servers: Vec<_> = lock(&self.servers).values().cloned().collect();
        join_all(servers.iter().map(|server| server.ended())).await;
    }

    async fn prepare(
        &self,
        tool: &str,
        arguments: Value,
    ) -> Result<(Link, CallToolRequestParams), String> {
        let arguments = match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Map::new(),
            _ => return Err("The arguments must be one JSON object. Call again with one.".into()),
        };
        let server = self.owner(tool);
        let server = server.as_deref().or_else(|| tool.split("__").nth(1)).unwrap_or(tool);
        let link = self.link(server).await?;
        let Some(found) = link.catalog.get(tool) else {
            let near = nearest(tool, link.catalog.keys().map(String::as_str));
            let hint = near.map(|near| format!(" Did you mean `{near}`?")).unwrap_or_default();
            return Err(format!("MCP server `{server}` has no tool `{tool}`.{hint}"));
        };
        let request = CallToolRequestParams::new(found.own_name.clone()).with_arguments(arguments);
        Ok((link, request))
    }

    async fn link(&self, name: &str) -> Result<Link, String> {
        let Some(server) = lock(&self.servers).get(name).cloned() else {
            let names = self.names();
            let hint = match names.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
                [] => "None is configured.".into(),
                names => suggest(name, names),
            };
            return Err(format!("There is no MCP server `{name}`. {hint}"));
        };
        server.link(&self.context).await
    }
}
