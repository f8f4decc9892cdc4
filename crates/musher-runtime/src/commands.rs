//! Turns `/name arguments` into the prompt that it stands for.

use std::{sync::Arc, time::Duration};

use musher_agents::{Commands, Expansion, words};
use musher_host::task::blocking;
use musher_protocol::{
    Action, AgentId, Attachment, Mode, Rights, ToolOutcome, ToolRequest,
    commands::{BUILT_IN, FILE, init},
    text::headline,
};
use musher_workspace::{Attacher, Signals};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{Prompt, places, prompt, services::Services, workflows::args_in};

/// How long a command's shell commands may take together. The rest are left to the agent.
const MAX_SHELL_TIME: Duration = Duration::from_secs(10);
/// Bytes of the files that come with a command. The agent can read the rest.
const MAX_FILE_BYTES: usize = 256 << 10;

impl Services {
    /// The commands and skills, as their files are now.
    pub(crate) async fn commands(&self) -> Arc<Commands> {
        let places = places(&self.home, &self.catalog.settings, &self.cwd);
        blocking(move || Commands::load(&places)).await.into()
    }

    /// The text for a root of the kind `agent`.
    pub(crate) async fn expand(
        self: &Arc<Self>,
        commands: Arc<Commands>,
        agent: &str,
        name: &str,
        arguments: &str,
    ) -> Result<String, String> {
        if commands.file_of(name).is_none() && self.is_of_server(name) {
            let words = words(arguments.trim());
            return Ok(self.masked(self.workspace.mcp_servers().prompt(name, &words).await?));
        }
        let (name, arguments) = (name.to_owned(), arguments.to_owned());
        let expansion = blocking(move || commands.expand(&name, &arguments)).await?;
        let agents = self.agents().await;
        let may_use = |tool| agents.get(agent).is_ok_and(|it| it.allows_tool(tool));
        // Nobody is asked here and no undo follows it, so it has the least of rights.
        let rights = Rights::new(Mode::ReadOnly, &self.cwd);
        let outputs =
            if may_use("bash") { self.outputs(&expansion, &rights).await } else { vec![] };
        let files = if may_use("read") { self.files(&expansion, &rights).await } else { vec![] };
        let text = expansion.text(&outputs) + &prompt::attached(files, false).text;
        Ok(self.masked(text.replace("${CLAUDE_SESSION_ID}", &self.session.to_string())))
    }

    /// `prompt`, with a command that was typed at its start expanded, or with the workflow that it
    /// names. Anything else that starts with a slash, such as a path, stays as it is.
    pub(crate) async fn expanded(
        self: &Arc<Self>,
        agent: &str,
        prompt: Prompt,
    ) -> Result<Prompt, String> {
        let Some((name, arguments, rest)) = prompt.command() else { return Ok(prompt) };
        let commands = self.commands().await;
        if name.strip_prefix(BUILT_IN) == Some("init") || (name == "init" && !commands.knows(name))
        {
            return Ok(Prompt { text: init(arguments) + rest, typed_bytes: 0, ..prompt });
        }
        let name = name.strip_prefix(FILE).filter(|_| !commands.knows(name)).unwrap_or(name);
        if commands.knows(name) || self.is_of_server(name) {
            let file = commands.file_of(name).map(|file| file.display().to_string());
            let shadowed = commands.problems().iter().map(|problem| &problem.message);
            let shadowed =
                shadowed.filter(|it| file.as_ref().is_some_and(|file| it.contains(file)));
            shadowed.for_each(|problem| self.warn(problem.clone()));
            let text = self.expand(commands, agent, name, arguments).await? + rest;
            return Ok(Prompt { text, typed_bytes: 0, ..prompt });
        }
        if let Some(saved) = self.workflows().await.find(name) {
            let workflow = saved.clone().with(args_in(arguments)?)?;
            let workflow = Some(self.masked_workflow(workflow).into());
            return Ok(Prompt { typed_bytes: 0, workflow, ..prompt });
        }
        let near = commands.nearest(name).map(|near| format!("; did you mean /{near}?"));
        let (name, near) = (headline(name, 100), near.unwrap_or_default());
        self.warn(format!("there is no command /{name}, so the prompt is sent as it is{near}"));
        Ok(prompt)
    }

    pub(crate) fn is_of_server(&self, name: &str) -> bool {
        let servers = self.workspace.mcp_servers().names();
        name.split_once(':').is_some_and(|(server, _)| servers.iter().any(|it| it == server))
    }

    /// Stops at the first command that is refused, needs approval, fails or is slow.
    async fn outputs(&self, expansion: &Expansion, rights: &Rights) -> Vec<String> {
        let (mut outputs, deadline) = (Vec::new(), Instant::now() + MAX_SHELL_TIME);
        for command in Vec::from_iter(expansion.commands()) {
            let (rights, action) = (rights.clone(), Action::Verify(command.into()));
            let request = ToolRequest { agent: AgentId::ROOT, serial: 0, rights, action };
            let run = Box::pin(self.workspace.run(request, Signals::default()));
            match timeout_at(deadline, run).await {
                Ok(ToolOutcome::Done(it)) if !it.is_error && it.denied.is_empty() => {
                    outputs.push(it.text);
                }
                _ => break,
            }
        }
        outputs
    }

    /// Those of its text files that the root could read unasked.
    async fn files(&self, expansion: &Expansion, rights: &Rights) -> Vec<Attachment> {
        let (mut files, mut room_bytes) = (Vec::new(), MAX_FILE_BYTES);
        let (by, never) = (Attacher::Agent(AgentId::ROOT), CancellationToken::new());
        for file in &expansion.files {
            let name = [file.strip_prefix(&self.cwd).unwrap_or(file).display().to_string()];
            match self.workspace.attach(rights, by, &name, &[], &never).await.map(|mut it| it.pop())
            {
                Ok(Some(Attachment::Text { name, text })) if text.len() <= room_bytes => {
                    room_bytes -= text.len();
                    files.push(Attachment::Text { name, text });
                }
                Ok(_) => {}
                Err(refusal) => self.warn(refusal),
            }
        }
        files
    }
}
