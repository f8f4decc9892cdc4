//! The `bash` tool.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use musher_host::task;
use musher_protocol::{
    Approval, BuiltinTool, Denial, Rights, ToolKind, ToolOutput,
    limits::duration,
    path,
    text::{headline, shell_word},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{NAME, Order, habits, judge};
use crate::{
    network::is_about_token,
    shell::{
        Intent, Kept, Paths, directory,
        job::{Job, Report, Terms},
        launch::{Input, Manner},
        make_room,
    },
    tool::{Call, Halt, Tool, ToolResult},
};

/// How long the start of a background job waits for a port or a failure.
const START_WAIT: Duration = Duration::from_secs(3);
/// Characters of a command that are shown before its description.
const MAX_DESCRIBED_CHARS: usize = 64;

/// Run a command. The shell starts in the workspace and keeps its directory, but no variables. A
/// slow or `background` command becomes a job; `timeout_s` kills it. It has no input, unless `tty`
/// gives it a terminal for job_input. Usually sandboxed: git and package installs work, other hosts
/// are asked for, writes only to the workspace and /tmp. `unsandboxed` asks the user to lift that.
/// `description` tells the user what it is for. For files, prefer read, edit and grep.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bash {
    command: String,
    description: Option<String>,
    timeout_s: Option<f64>,
    background: Option<bool>,
    tty: Option<bool>,
    unsandboxed: Option<bool>,
    /// For this command only
    workdir: Option<String>,
}

impl Tool for Bash {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Run)
        .subject("command")
        .aliases(&[
            "shell",
            "execute",
            "run_shell_command",
            "runcommands",
            "runinterminal",
            "terminalcommand",
        ])
        .summary(|call| {
            let description = call["description"].as_str().filter(|it| !it.trim().is_empty())?;
            let command = headline(call["command"].as_str()?, MAX_DESCRIBED_CHARS);
            Some(format!("{command}  # {}", description.trim()))
        })
        .habits(habits::of_bash);

    async fn run(mut self, mut call: Call) -> ToolResult {
        if self.timeout_s.is_some_and(|seconds| seconds <= 0.0) {
            return Err("`timeout_s` must be above 0. Leave it out for no limit.".into());
        }
        // The sandbox goes by grants, and an answer of `once` must reach it too.
        let once = call.rights.approved.iter().filter(|it| it.is_midway).flat_map(|it| &it.grants);
        call.rights.grants.extend(once.cloned());
        let (shell, network) = (&call.shared.shell, &call.shared.network);
        let is_sandboxed = self.unsandboxed != Some(true);
        self.workdir.take_if(|it| it.is_empty());
        let hidden = network
            .hidden_settings((NAME, &self.command), &call.rights)
            .await
            .filter(|_| is_sandboxed);
        let job = match shell.jobs.get(call.agent, call.serial) {
            Some(job) => {
                job.link.gate.attend(&call.rights);
                job
            }
            None => {
                let Some(manner) = self.manner(&call).await else {
                    return Ok(directory::vanished(&call.rights.directory));
                };
                let question = hidden.as_ref().and_then(|it| it.question.as_ref());
                start(&call, &self, manner, question).await?
            }
        };

        // If this call is dropped, nobody will ever learn the job's id.
        let stop_if_dropped = job.stop_on_drop();
        let question = wait(&call, &job, self.background == Some(true)).await;
        if question.is_none() {
            job.link.gate.leave();
            job.settle(false).await;
            shell.jobs.keep_up(&call.rights.workspace).await;
            if !job.has_ended() {
                job.go_to_background(call.agent).ports.look().await;
            }
        }
        stop_if_dropped.disarm();
        if let Some(question) = question {
            return Err(Halt::NeedsApproval(question));
        }

        let Report { mut output, run, has_more } = job.report(None);
        if !has_more {
            shell.jobs.forget(call.agent, call.serial);
        }
        if let Some(background) = job.background() {
            output.text.extend(["\n", background.lifetime(shell)]);
        }
        if let Some(line) =
            hidden.filter(|_| output.is_error).and_then(|it| it.explain(&output.text))
        {
            output.text += &format!("\n[{line}]");
            output.denied.push(Denial::new(NAME, &line));
        }
        make_room(&call.shared.shell, &mut output);
        if self.workdir.is_none() {
            let trail = job.trail.as_ref().filter(|_| run.exit_code.is_some());
            directory::report(&mut output, &self.command, &call.rights.directory, trail);
        }
        Ok(ToolOutput { command: Some(run), ..output })
    }
}

impl Bash {
    /// `None` if the shell's directory is gone. A `workdir` that is no folder of the workspace becomes
    /// a `cd` in the command, where rules and the person see it.
    async fn manner(&mut self, call: &Call) -> Option<Manner> {
        let is_kept = self.workdir.is_none() && self.background != Some(true);
        let input = match self.tty {
            Some(true) => Input::Terminal,
            _ if is_kept && directory::may_change(&self.command) => Input::Trail,
            _ => Input::None,
        };
        let Some(workdir) = &self.workdir else {
            let directory = call.rights.directory.clone();
            return is_folder(call, &directory).await.then_some(Manner { directory, input });
        };
        let whole = path::tidy(&call.rights.workspace.join(workdir));
        match whole.strip_prefix(&call.rights.workspace) {
            Ok(inside) if is_folder(call, inside).await => {
                Some(Manner { directory: inside.into(), input })
            }
            _ => {
                let (home, rest) = workdir.split_at(if workdir.starts_with("~/") { 2 } else { 0 });
                self.command =
                    format!("cd -- {home}{} || exit\n{}", shell_word(rest), self.command);
                Some(Manner { directory: PathBuf::new(), input })
            }
        }
    }
}

/// Whether commands find a folder at this path in the workspace.
pub(super) async fn is_folder(call: &Call, inside: &Path) -> bool {
    if inside.as_os_str().is_empty() {
        return true;
    }
    let (call, path) = (call.clone(), call.rights.workspace.join(inside));
    let locate = move || Paths::of(&call.shared.shell, &call.rights).locate(&path, Intent::Read);
    task::blocking(move || locate().is_ok_and(|path| path.is_dir())).await
}

/// Starts the command, once the person has had their say on it and on the `question` about a token.
async fn start(
    call: &Call,
    request: &Bash,
    manner: Manner,
    question: Option<&Approval>,
) -> ToolResult<Arc<Job>> {
    let Rights { approved, refused, .. } = &call.rights;
    if approved.iter().chain(refused).any(|it| it.is_midway && !is_about_token(it)) {
        return Err(
            "The command was cut off while it waited for an answer. It may have had effects."
                .into(),
        );
    }
    let jobs = &call.shared.shell.jobs;
    jobs.check_room(call.agent, request.background == Some(true) || request.tty == Some(true))?;
    let order = Order {
        command: &request.command,
        description: request.description.as_deref().unwrap_or_default(),
        manner,
        is_unsandboxed: request.unsandboxed == Some(true),
    };
    let launch = judge(call, order).await?;
    if let Some(question) = question.filter(|it| !approved.contains(it) && !refused.contains(it)) {
        return Err(Halt::NeedsApproval(question.clone()));
    }
    let terms = Terms {
        time_limit: request.timeout_s.map(duration),
        id: Some(call.serial),
        is_attended: request.background != Some(true),
        kept: Kept::Excerpt,
    };
    let (job, work) = launch.start(&call.shared.shell, terms, &call.signals.cancel).await?;
    jobs.add(call.agent, call.serial, Arc::clone(&job), work);
    Ok(job)
}

/// Waits for as long as the call should. Gives the question for which a connection is held.
async fn wait(call: &Call, job: &Job, is_background: bool) -> Option<Approval> {
    let mut patience = duration(call.shared.settings.limits.background_after_s);
    if is_background {
        patience = patience.min(START_WAIT);
    }
    let started = async {
        if is_background {
            // What `server &` leaves behind may yet listen.
            let ports = &job.go_to_background(call.agent).ports;
            tokio::select! { () = job.wait_for_all() => {}, () = ports.wait_for_one() => {} }
        } else if job.keyboard.is_some() {
            job.wait_for_pause().await;
        } else {
            job.wait_for_command().await;
        }
    };
    tokio::select! {
        biased;
        () = started => {}
        () = call.signals.cancel.cancelled() => job.stop().await,
        () = call.signals.detach.cancelled() => {}
        question = job.link.gate.question() => return Some(question),
        never = job.pauses.show(&call.signals.queueing) => match never {},
        () = tokio::time::sleep(patience), if is_background => {}
        () = job.pauses.run_for(patience) => {}
    }
    None
}
