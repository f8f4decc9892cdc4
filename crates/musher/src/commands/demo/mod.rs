//! `musher demo`: the real runtime and tools fix a scratch project, with a script for a model.

mod script;

use std::{fs, io, path::Path, time::Duration};

use clap::Args;
use musher_config::{Env, Home, Overrides};
use musher_protocol::Terms;
use musher_runtime::{
    NewSession,
    api::{Client, Role},
};
use musher_tui::Notice;

use super::run::{Format, Run};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    interface::{self, Interface},
    output::{self, Stream},
    progress::Progress,
    signals::Signals,
};

const PROJECT: [(&str, &str); 5] = [
    ("test.sh", include_str!("project/test.sh")),
    ("lib/calendar.sh", include_str!("project/lib/calendar.sh")),
    ("lib/dates.sh", include_str!("project/lib/dates.sh")),
    ("lib/money.sh", include_str!("project/lib/money.sh")),
    ("lib/words.sh", include_str!("project/lib/words.sh")),
];
const MODEL: &str = "demo/scripted";
/// How long each scripted reply takes on a terminal.
const BEAT: Duration = Duration::from_millis(450);
/// The same in the interface: long enough to open an agent and steer it.
const INTERFACE_BEAT: Duration = Duration::from_millis(3000);
const INVITATION: &str = "This is a demo: the model is scripted, and the agents, edits and tests \
                          are real. Once workers run, press ctrl+t, open one with enter, and type \
                          to steer it. ctrl+d leaves.";

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Keep the scratch directory, with the fixed project and its session
    #[arg(long)]
    keep: bool,
    /// Show progress as `musher run` does, without the terminal interface
    #[arg(long)]
    plain: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let mut signals = Signals::listen()?;
    let unwritable = |error: io::Error| {
        Failure::failed(format!(
            "cannot make a scratch folder: {error}; set TMPDIR to another place"
        ))
    };
    let mut scratch = tempfile::TempDir::with_prefix("musher-demo-").map_err(unwritable)?;
    scratch.disable_cleanup(arguments.keep);
    let (project, home) = (scratch.path().join("invoice"), scratch.path().join("home"));
    write_project(&project).map_err(unwritable)?;

    let is_plain = arguments.plain || global.debug || !interface::has_terminal();
    let beat = match is_plain {
        false => INTERFACE_BEAT,
        true if Stream::Stderr.is_terminal() => BEAT,
        true => Duration::ZERO,
    };
    let context = context(&project, &home, global.debug, beat)?;
    let exit = if is_plain {
        output::tell(
            "This is a demo: the model is scripted, and needs no key or network.\n\
             The runtime, the sub-agents, the edits and the tests are real.",
        )
        .await;
        begin(&context, global.debug).await?.follow(&mut signals).await?
    } else {
        show(&context, &mut signals).await?
    };
    if arguments.keep {
        let (project, home) = (project.display(), home.display());
        let session = format!("MUSHER_HOME={home} musher sessions list");
        output::tell(format!("\nThe project is kept in {project}\nIts session: {session}")).await;
    } else if exit == Exit::Completed {
        output::tell("\nFor the real thing, run `musher` in a project of yours.").await;
    }
    Ok(exit)
}

fn write_project(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join("lib"))?;
    // Marks the project's root, so that it gets no settings or instructions from above.
    fs::create_dir(folder.join(".git"))?;
    PROJECT.iter().try_for_each(|(path, content)| fs::write(folder.join(path), content))
}

fn context(
    project: &Path,
    home: &Path,
    is_logged: bool,
    beat: Duration,
) -> Result<Context, Failure> {
    let env = Env::from_iter([("MUSHER_HOME", home)]);
    let home = Home::locate(&env).map_err(Failure::failed)?;
    // Where there is no sandbox, `auto` would ask before each run of the tests.
    let allowed = format!("permissions.allow=['bash({0})', 'bash({0} *)']", script::TEST_COMMAND);
    let overrides = Overrides { model: Some(MODEL.into()), mode: None, set: vec![allowed] };
    let cwd = project.canonicalize().map_err(Failure::failed)?;
    let script = Some(script::paced(beat));
    Ok(Context { home, env, overrides, cwd, is_cwd_named: false, is_logged, script })
}

async fn show(context: &Context, signals: &mut Signals) -> Result<Exit, Failure> {
    let mut app = interface::app(context, None, false)?;
    app.notice(Notice::Warning(INVITATION.into()));
    app.prompt(script::PROMPT);
    let runtime = context.start_runtime()?;
    let client = Client::local(runtime.clone(), context.cwd.clone(), Role::Person);
    let outcome = Interface::run(app, client, context, &runtime, signals).await;
    runtime.shut_down().await;
    Ok(outcome?.0)
}

async fn begin(context: &Context, is_debug: bool) -> Result<Run, Failure> {
    let runtime = context.start_runtime()?;
    // The runtime checks that the tests pass, whatever the script claims.
    let terms = Terms { verify: Some(script::TEST_COMMAND.into()), ..Terms::default() };
    let session = runtime
        .create(NewSession { cwd: context.cwd.clone(), terms, ..Default::default() })
        .await?;
    session.prompt(script::PROMPT.to_owned(), false).await?;
    let progress = Progress::new(false, is_debug);
    Ok(Run {
        runtime,
        session,
        progress,
        format: Format::Answer,
        is_resumable: false,
        keeps_jobs_for: None,
    })
}
