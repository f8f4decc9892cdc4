//! `musher run`: one prompt, or a stored session's unfinished work, carried to its end.

mod arguments;
mod follow;
mod outcome;
mod prompt;
pub(super) mod wait;
mod writers;

use musher_protocol::{SessionId, limits::duration};
use musher_runtime::{Prompt, Runtime, Work};
use musher_serve::background::{self, Order, Started};
use serde_json::json;

pub(crate) use self::{
    arguments::{Arguments, Conduct, Resuming, parse_cost_usd, parse_span_s},
    follow::Run,
    outcome::{give_up, report_of_failure},
};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    mentions,
    output::{self, Stream},
    progress::Progress,
    signals::Signals,
};

/// What goes to standard output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Answer,
    Json,
    Events,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let mut signals = Signals::listen()?;
    let failure = match arguments.conduct.detach {
        true => match detach(global, &arguments, &mut signals).await {
            Ok(id) if arguments.conduct.format() == Format::Json => {
                return output::print_json(&json!({ "session_id": id })).await.map(Exit::from);
            }
            Ok(id) => return output::print(format!("{id}\n")).await.map(Exit::from),
            Err(failure) => failure,
        },
        false => match begin(global, &arguments, &mut signals).await {
            Ok(run) => return run.follow(&mut signals).await,
            Err(failure) => failure,
        },
    };
    Err(give_up(failure, arguments.conduct.format()).await)
}

async fn prepare(
    global: &Global,
    arguments: &Arguments,
    signals: &mut Signals,
) -> Result<(Context, Option<String>), Failure> {
    let mut context = Context::new(global)?;
    context
        .overrides
        .set
        .extend(arguments.conduct.max_turns.map(|max| format!("limits.max_turns={max}")));
    if arguments.workflow.is_some() {
        return Ok((context, None));
    }
    let is_resumed = arguments.resuming.names_a_session();
    let prompt = signals.unless_one_comes(prompt::gather(&arguments.prompt, is_resumed)).await;
    let prompt = prompt.map_err(|exit| Failure {
        exit,
        message: "a signal came while the prompt was being read, so nothing was run".into(),
    })??;
    Ok((context, prompt))
}

async fn begin(
    global: &Global,
    arguments: &Arguments,
    signals: &mut Signals,
) -> Result<Run, Failure> {
    let (context, prompt) = prepare(global, arguments, signals).await?;
    let format = arguments.conduct.format();
    let progress = Progress::new(format == Format::Events, global.debug);
    let runtime = context.start_reachable_runtime().await?;
    let opening = async {
        let work = work(&runtime, &context, arguments, prompt).await?;
        Ok(runtime.begin(work, context.cwd.clone(), progress.is_attended()).await?)
    };
    let opened = signals.unless_one_comes(opening).await.unwrap_or_else(|it| Err(too_early(it)));
    if progress.is_attended() {
        signals.outlive_terminal(Stream::Stderr);
    }
    let keeps_jobs_for = arguments.keep_jobs.map(duration);
    match opened {
        Ok(session) => {
            Ok(Run { runtime, session, progress, format, is_resumable: true, keeps_jobs_for })
        }
        Err(failure) => {
            runtime.shut_down().await;
            Err(failure)
        }
    }
}

/// Returns once the work is stored and under way in a process of its own.
async fn detach(
    global: &Global,
    arguments: &Arguments,
    signals: &mut Signals,
) -> Result<SessionId, Failure> {
    let (context, prompt) = prepare(global, arguments, signals).await?;
    let runtime = context.start_reader()?;
    let work = work(&runtime, &context, arguments, prompt).await;
    runtime.shut_down().await;
    let starting = background::start(Order::new(context.cwd, context.overrides), work?);
    let started = signals.unless_one_comes(starting).await.map_err(too_early)?;
    let Started { session_id, warnings } = started.map_err(|refusal| match refusal.is_usage {
        true => Failure::usage(refusal),
        false => Failure::failed(refusal),
    })?;
    output::warn(&warnings).await;
    Ok(session_id)
}

fn too_early(exit: Exit) -> Failure {
    Failure { exit, message: "a signal came before the session had started".into() }
}

async fn work(
    runtime: &Runtime,
    context: &Context,
    arguments: &Arguments,
    prompt: Option<String>,
) -> Result<Work, Failure> {
    let stored = stored_session(runtime, context, &arguments.resuming).await?;
    // A stored session may work in another folder than the one that the paths were typed in.
    let absolute = |path: &String| match stored {
        Some(_) => context.cwd.join(path).display().to_string(),
        None => path.clone(),
    };
    let (files, urls): (Vec<_>, _) =
        (arguments.files.iter().map(absolute).collect(), arguments.urls.clone());
    if prompt.is_none() && !(files.is_empty() && urls.is_empty()) {
        return Err(Failure::usage("--file and --url go with a prompt; say what to do with them"));
    }
    let typed = musher_tui::mentions(&arguments.prompt.join(" "));
    let (mentioned, warning) = mentions::resolve(&context.cwd, &typed);
    output::warn(warning.as_slice()).await;
    let mentioned = mentioned.iter().map(absolute).collect();
    let prompt = prompt.map(|text| {
        // Input that is piped in alone may be anybody's text.
        let is_typed = arguments.prompt.iter().any(|word| word != "-");
        let typed_bytes = text.find(prompt::BEFORE_PIPED).unwrap_or(text.len());
        let typed_bytes = if is_typed { typed_bytes } else { 0 };
        Prompt { text, files, mentioned, urls, typed_bytes, ..Prompt::default() }
    });
    let (agent, terms) = (arguments.agent.clone(), arguments.terms());
    let workflow = arguments.workflow.as_deref().cloned();
    Ok(Work { session: stored, agent, workflow, prompt, terms, keeps_jobs_s: arguments.keep_jobs })
}

/// The session that `--resume` or `-c` asks to carry on, if one does. If its folder is gone, it
/// moves to the one that `-C` names.
pub(crate) async fn stored_session(
    runtime: &Runtime,
    context: &Context,
    &Resuming { ref resume, is_continued }: &Resuming,
) -> Result<Option<SessionId>, Failure> {
    match resume {
        Some(None) => Err(Failure::usage(
            "--resume needs an id here; `musher sessions list` shows them, and -c takes the latest",
        )),
        Some(Some(prefix)) => {
            let id = runtime.resolve(prefix).await?;
            if context.is_cwd_named {
                runtime.move_if_lost(id, &context.cwd).await?;
            }
            Ok(Some(id))
        }
        None if is_continued => runtime.latest_in(&context.cwd).await?.map(Some).ok_or_else(|| {
            Failure::usage(format!(
                "no session has run in {}; leave out -c to start one, or name one with \
                 --resume ID",
                context.cwd.display()
            ))
        }),
        None => Ok(None),
    }
}
