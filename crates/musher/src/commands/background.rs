//! The process in which the interface's sessions run, and those of `musher run --detach`.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use futures_util::future::join_all;
use musher_protocol::limits::duration;
use musher_runtime::{Hold, Runtime};
use musher_serve::{
    background::{Leash, NotStarted, Order, Started, Word, serve_starter},
    control,
};
use rustix::fs::{Mode, OFlags, open};
use tokio::time::timeout;

use crate::{
    args::{Global, NoArguments},
    context::Context,
    exit::{Exit, Failure},
    signals::Signals,
};

/// The starter was killed. Nothing is waited for, and the keepers end the commands.
const ABANDONED: Exit = Exit::Signal(libc::SIGKILL as u8);

pub(crate) async fn execute(global: &Global, _: NoArguments) -> Result<Exit, Failure> {
    let misused = || Failure::usage("only Musher starts this; use `musher run --detach`");
    let mut signals = Signals::listen()?;
    let mut leash = Leash::of_this_process().map_err(|_| misused())?;
    let order: Order = leash.receive().await.ok_or_else(misused)?;
    let Order { cwd, overrides, is_logged, terminal, work } = order;
    let bell = terminal.and_then(Bell::at);
    let context = Context { cwd, overrides, is_logged, ..Context::at(global, "/".into())? };

    let (runtime, begun) = match work {
        None => {
            let runtime = context.start_reachable_runtime().await?;
            runtime.observe(serve_starter(runtime.clone(), context.cwd.clone()));
            (runtime, None)
        }
        Some(work) => {
            let keeps_jobs_s = work.keeps_jobs_s;
            let begun = tokio::select! {
                begun = begin(&context, work) => begun,
                _ = leash.receive::<Word>() => return Ok(ABANDONED),
                exit = signals.next() => return Ok(exit),
            };
            let reply = match &begun {
                Ok((_, hold)) => Ok(Started { session_id: hold.id(), warnings: hold.warnings() }),
                Err(Failure { exit, message }) => {
                    Err(NotStarted { is_usage: *exit == Exit::Usage, message: message.clone() })
                }
            };
            // If the starter has gone, the next read tells so.
            _ = leash.send(&reply).await;
            let (runtime, hold) = begun?;
            (runtime, Some((hold, keeps_jobs_s)))
        }
    };

    let exit = match signals.unless_one_comes(leash.receive()).await {
        Ok(None) => return Ok(ABANDONED),
        Ok(Some(Word::GoOn)) => {
            let going_on = go_on(&runtime, begun, bell.as_ref());
            let exit = signals.unless_one_comes(going_on).await.err();
            _ = signals.unless_one_comes(runtime.shut_down()).await;
            return Ok(exit.unwrap_or(Exit::Completed));
        }
        Ok(Some(Word::Suspend)) => Exit::Completed,
        Err(exit) => exit,
    };
    tokio::select! {
        () = runtime.shut_down() => {}
        _ = signals.next() => {}
        // The starter has had a second signal.
        None = leash.receive::<Word>() => {}
    }
    Ok(exit)
}

/// Unlike a run in a terminal, this one is of no use unless `attach` and `stop` can reach it.
async fn begin(context: &Context, work: musher_runtime::Work) -> Result<(Runtime, Hold), Failure> {
    let (runtime, folder) = (context.start_runtime()?, context.home.sockets_dir());
    let begun = async {
        control::listen(&folder, &runtime).map_err(|error| {
            let folder = folder.display();
            Failure::failed(format!("cannot listen in {folder}, so nothing could stop it: {error}"))
        })?;
        Ok(runtime.begin(work, context.cwd.clone(), true).await?)
    };
    match begun.await {
        Ok(hold) => Ok((runtime, hold)),
        Err(failure) => {
            runtime.shut_down().await;
            Err(failure)
        }
    }
}

/// Returns once every session has closed, as each does when it has neither work nor a client.
async fn go_on(runtime: &Runtime, begun: Option<(Hold, Option<f64>)>, bell: Option<&Bell>) {
    let ring = |text: &str| bell.into_iter().for_each(|bell| bell.ring(text));
    let Some((hold, keeps_jobs_s)) = begun else {
        let sessions = runtime.sessions();
        join_all(sessions.iter().map(|it| it.run_in_background(it.last_seq(), ring))).await;
        return;
    };
    let session = hold.clone();
    let keep_jobs = async move {
        if let Some(limit_s) = keeps_jobs_s {
            _ = hold.until_idle().await;
            _ = timeout(duration(limit_s), hold.until_jobs_end()).await;
        }
        drop(hold);
    };
    tokio::join!(session.run_in_background(session.opened_after(), ring), keep_jobs);
}

/// The terminal that the work was started from. It is not kept open, or it could not close.
struct Bell {
    path: PathBuf,
    identity: (u64, i64, i64),
}

impl Bell {
    fn at(path: PathBuf) -> Option<Self> {
        Some(Self { identity: identity(&fs::metadata(&path).ok()?), path })
    }

    /// Nothing is drawn, so whatever has the terminal now is not disturbed.
    fn ring(&self, text: &str) {
        let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // A later terminal may have been given the same name.
        if fs::metadata(&self.path).is_ok_and(|file| identity(&file) == self.identity)
            && let Ok(terminal) = open(&self.path, flags, Mode::empty())
        {
            _ = rustix::io::write(terminal, musher_tui::notification(text).as_bytes());
        }
    }
}

fn identity(file: &Metadata) -> (u64, i64, i64) {
    (file.ino(), file.ctime(), file.ctime_nsec())
}
