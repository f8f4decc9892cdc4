//! `musher` and `musher attach`: the terminal interface, on its own session or another process's.

use clap::Args;
use musher_protocol::{AgentId, SessionId, Status, unmerged_work};
use musher_runtime::Runtime;
use musher_serve::control::{self, Found};
use musher_tui::{App, Parting};

use super::run::{Resuming, stored_session};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    interface::{self, Hosted, Interface},
    output::{self, Stream},
    signals::Signals,
};

#[derive(Debug, Args)]
pub(crate) struct AttachArguments {
    /// A running session or sub-agent, by its id or a unique prefix. Leave it out to choose from all sessions
    id: Option<String>,
}

/// What the interface opens on.
enum Opening {
    /// A stored session or none yet, to be run by a process of its own.
    Own(Box<App>),
    Attached(Found),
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
    open(global, async |context, runtime| {
        let session = match resuming.is_open_choice() {
            true => None,
            false => stored_session(runtime, context, &resuming).await?,
        };
        let mut app = own_app(context, session)?;
        if resuming.is_open_choice() {
            app.choose_session("");
        }
        prompt.inspect(|text| app.prompt(text));
        Ok(Opening::Own(app.into()))
    })
    .await
}

pub(crate) async fn attach(global: &Global, arguments: AttachArguments) -> Result<Exit, Failure> {
    need_terminal("Without one, use `musher ps`, `musher steer` and `musher stop`.")?;
    open(global, async |context, _| {
        let Some(id) = arguments.id else {
            let mut app = own_app(context, None)?;
            app.show_board();
            return Ok(Opening::Own(app.into()));
        };
        let found = control::find(&context.home.sockets_dir(), &id).await;
        found.map(Opening::Attached).map_err(Failure::failed)
    })
    .await
}

/// This process's runtime only reads the store.
async fn open(
    global: &Global,
    first: impl AsyncFnOnce(&Context, &Runtime) -> Result<Opening, Failure>,
) -> Result<Exit, Failure> {
    let context = Context::new(global)?;
    let runtime = context.start_reader()?;
    let outcome = async {
        let opening = first(&context, &runtime).await?;
        show_each(opening, &context, &runtime).await
    };
    let outcome = Box::pin(outcome).await;
    runtime.shut_down().await;
    outcome
}

/// Shows one session after another, for as long as the person switches.
async fn show_each(
    mut opening: Opening,
    context: &Context,
    runtime: &Runtime,
) -> Result<Exit, Failure> {
    let mut signals = Signals::listen()?;
    signals.outlive_terminal(Stream::Stdout);
    loop {
        let (exit, app) = match opening {
            Opening::Own(app) => show_own(*app, context, runtime, &mut signals).await?,
            Opening::Attached(Found { target, client, .. }) => {
                let target = (target.session_id, target.subagent_id.unwrap_or(AgentId::ROOT));
                let mut app = interface::app(context, Some(target), true)?;
                app.enable_background();
                Interface::run(app, client, context, runtime, &mut signals).await?
            }
        };
        let (Parting::Switch(id), Exit::Completed) = (app.parting(), exit) else { return Ok(exit) };
        opening = match control::find(&context.home.sockets_dir(), &id.to_string()).await {
            Ok(found) => Opening::Attached(found),
            Err(_) => Opening::Own(own_app(context, Some(id))?.into()),
        };
    }
}

fn own_app(context: &Context, session: Option<SessionId>) -> Result<App, Failure> {
    let mut app = interface::app(context, session.map(|id| (id, AgentId::ROOT)), false)?;
    app.enable_background();
    Ok(app)
}

async fn show_own(
    app: App,
    context: &Context,
    runtime: &Runtime,
    signals: &mut Signals,
) -> Result<(Exit, App), Failure> {
    let (hosted, client) = Hosted::start(context).await?;
    let (mut exit, app) = match Interface::run(app, client, context, runtime, signals).await {
        Ok(shown) => shown,
        Err(failure) => {
            _ = signals.unless_one_comes(hosted.suspend()).await;
            return Err(failure);
        }
    };
    let goes_on = app.parting() != Parting::Suspend && app.is_working();
    let has_let_go = if goes_on {
        hosted.let_go().await
    } else {
        // A further signal does not wait for the tree's processes; their keepers end them.
        let signal = signals.unless_one_comes(hosted.suspend()).await.err();
        exit = signal.filter(|_| matches!(app.parting(), Parting::Switch(_))).unwrap_or(exit);
        false
    };
    let dropped = if has_let_go { Vec::new() } else { tidy_up(runtime, &app).await };
    if let Some(id) = app.session().filter(|id| !dropped.contains(id)) {
        output::tell(match (has_let_go, app.is_working()) {
            (true, _) if app.is_asking() => {
                format!("The work waits for your answer: musher attach {id}")
            }
            (true, _) => format!("The work goes on. To come back: musher attach {id}"),
            (_, true) => format!("The work is suspended. To go on: musher --resume {id}"),
            (_, false) => format!("To go on: musher --resume {id}"),
        })
        .await;
    }
    Ok((exit, app))
}

/// Warns of unmerged work. Deletes the sessions that got no prompt, and returns their ids.
async fn tidy_up(runtime: &Runtime, app: &App) -> Vec<SessionId> {
    if let Some(id) = app.session()
        && let Ok(stored) = runtime.inspect(id).await
    {
        let ended = stored.report.agents.iter().filter(|agent| agent.status.has_ended());
        let unmerged =
            ended.filter_map(|it| Some(unmerged_work(it.subagent_id, it.worktree.as_ref()?)));
        output::warn(&Vec::from_iter(unmerged)).await;
    }
    let mut dropped = Vec::new();
    for &id in app.unprompted() {
        let is_empty =
            runtime.inspect(id).await.is_ok_and(|it| it.summary.status == Status::Queued);
        if is_empty && runtime.delete(id).await.is_ok() {
            dropped.push(id);
        }
    }
    dropped
}

fn need_terminal(advice: &str) -> Result<(), Failure> {
    match interface::has_terminal() {
        true => Ok(()),
        false => Err(Failure::usage(format!("the interface needs a terminal. {advice}"))),
    }
}
