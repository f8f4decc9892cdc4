//! Markdown commands and MCP servers' prompts, which the editor offers after a slash and sends back as a prompt.

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, SessionUpdate,
    UnstructuredCommandInput,
};
use musher_protocol::CommandView;
use musher_runtime::Session;

pub(super) async fn offer(session: &Session) -> SessionUpdate {
    let command = |view: CommandView| {
        let hint = Some(view.argument_hint).filter(|hint| !hint.is_empty());
        let input =
            hint.map(UnstructuredCommandInput::new).map(AvailableCommandInput::Unstructured);
        AvailableCommand::new(view.name, view.description).input(input)
    };
    let commands = views(session).await.into_iter().map(command).collect();
    SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands))
}

async fn views(session: &Session) -> Vec<CommandView> {
    session.commands(true).await.map(|it| it.commands).unwrap_or_default()
}
