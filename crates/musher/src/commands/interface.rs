//! `musher` and `musher attach`: the terminal interface, on a session here or in another process.

use clap::Args;
use musher_protocol::{AgentId, SessionId, Status, unmerged_work};
use musher_runtime::{
    Runtime,
    api::{Client, Role},
};
use musher_serve::control::{self, Found};
use musher_tui::App;

use super::run::{Resuming, stored_session};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    interface::{self, Interface},
    output::{self, Stream},
    signals::Signals,
};

#[derive(Debug, Args)]
pub(crate) struct AttachArguments {
    /// A running session or sub-agent, by its id or a unique prefix
    id: String,
}

pub(crate) async fn execute(
    global: &Global,
    prompt: Option<String>,
    resuming: Resuming,
) -> Result<Exit, Failure> {
    need_terminal(
        "To do a task without one, use `musher run \"your task\"`. `musher demo` needs none \
         either, and `musher --help` lists the rest.",
    )?;
    let mut signals = Signals::listen()?;
    let mut context = Context::new(global)?;
    // A log on the same terminal would tear the screen.
    context.is_logged &= !Stream::Stderr.is_terminal();
    let runtime = context.start_reachable_runtime().await?;
    let outcome = show(&context, &runtime, prompt, &resuming, &mut signals).await;
    // A further signal does not wait for the tree's processes; their keepers end them.
    let app = outcome.as_ref().ok().map(|(_, app)| app);
    let dropped = signals.unless_one_comes(shut_down(&runtime, app)).await.unwrap_or_default();
    let (exit, app) = outcome?;
    if let Some(id) = app.session().filter(|id| !dropped.contains(id)) {
        let state = if app.is_working() { "The work is suspended. " } else { "" };
        output::tell(format!("{state}To go on: musher --resume {id}")).await;
    }
    Ok(exit)
}

/// Warns of unmerged work. Deletes the sessions that got no prompt, and returns their ids.
async fn shut_down(runtime: &Runtime, app: Option<&App>) -> Vec<SessionId> {
    runtime.suspend_all().await;
    if let Some(id) = app.and_then(App::session)
        && let Ok(stored) = runtime.inspect(id).await
    {
        let ended = stored.report.agents.iter().filter(|agent| agent.status.has_ended());
        let unmerged =
            ended.filter_map(|it| Some(unmerged_work(it.subagent_id, it.worktree.as_ref()?)));
        output::warn(&Vec::from_iter(unmerged)).await;
    }
    let mut dropped = Vec::new();
    for &id in app.map_or(&[][..], App::unprompted) {
        let is_empty =
            runtime.inspect(id).await.is_ok_and(|it| it.summary.status == Status::Queued);
        if is_empty && runtime.delete(id).await.is_ok() {
            dropped.push(id);
        }
    }
    runtime.shut_down().await;
    dropped
}

async fn show(
    context: &Context,
    runtime: &Runtime,
    prompt: Option<String>,
    resuming: &Resuming,
    signals: &mut Signals,
) -> Result<(Exit, App), Failure> {
    let session = match resuming.is_open_choice() {
        true => None,
        false => stored_session(runtime, context, resuming).await?,
    };
    let client = Client::local(runtime.clone(), context.cwd.clone(), Role::Person);
    let mut app = interface::app(context, session.map(|id| (id, AgentId::ROOT)), false)?;
    if resuming.is_open_choice() {
        app.choose_session("");
    }
    prompt.inspect(|text| app.prompt(text));
    Interface::run(app, client, context, signals).await
}

pub(crate) async fn attach(global: &Global, arguments: AttachArguments) -> Result<Exit, Failure> {
    need_terminal("Without one, use `musher ps`, `musher steer` and `musher stop`.")?;
    let context = Context::new(global)?;
    let found = control::find(&context.home.sockets_dir(), &arguments.id).await;
    let Found { target, client, .. } = found.map_err(Failure::failed)?;
    let target = (target.session_id, target.subagent_id.unwrap_or(AgentId::ROOT));
    let app = interface::app(&context, Some(target), true)?;
    Ok(Interface::run(app, client, &context, &mut Signals::listen()?).await?.0)
}

fn need_terminal(advice: &str) -> Result<(), Failure> {
    match interface::has_terminal() {
        true => Ok(()),
        false => Err(Failure::usage(format!("the interface needs a terminal. {advice}"))),
    }
}
