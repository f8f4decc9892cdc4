//! One running command: its output, how far it has got, and what the model is told of it.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use musher_host::{OutputPipe, Process, Share};
use musher_protocol::{AgentId, CommandRun, Denial, Seq, ToolOutput, lock, text::headline};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    aftermath::Aftermath,
    background::{Background, Link},
    buffer::{Buffer, Kept},
    directory::Trail,
    hint::Surroundings,
    keyboard::Keyboard,
    pauses::Pauses,
};
use crate::{git::NOT_KEPT, network::Exit};

pub(super) const PREFIX: &str = "job-";
pub(crate) const STOPPED: &str = "[The command was cut off. It may have had effects.]";
/// How long a command's leftovers get to finish before it is reported. The `tee` in
/// `make > >(tee log)` is one, and still has the last lines to pass on.
const SETTLE: Duration = Duration::from_millis(100);
/// After this much silence in the middle of a line, a job is taken to wait at a prompt.
const PROMPT_SILENCE: Duration = Duration::from_millis(300);
/// The same for one that has printed whole lines, or nothing.
const OTHER_SILENCE: Duration = Duration::from_secs(2);
/// Notes that wait for a report.
const MAX_NOTES: usize = 100;
/// How often a running command's view of git and the real repository are brought in step.
const GIT_INTERVAL: Duration = Duration::from_millis(200);
/// Where that is slow, the pause is this many times as long as it took.
const GIT_BACK_OFF: u32 = 10;

/// What a command is held to.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// Only a job with an id can be asked about later, so only that may leave processes running.
    pub(crate) id: Option<Seq>,
    pub(crate) time_limit: Option<Duration>,

    /// Whether a call waits for it, and can ask the person about a host.
    pub(crate) is_attended: bool,
    pub(crate) kept: Kept,
}

#[derive(Clone)]
enum Stage {
    Running,
    /// The command exited with this code, and something that it started runs on.
    Lingering(i32),
    /// No process is left.
    Ended(End),
}

#[derive(Clone)]
enum End {
    Exited(i32),
    TimedOut(Duration),
    Stopped,
    Lost(String),
}

pub(crate) struct Job {
    terms: Terms,
    pub(crate) command: String,
    surroundings: Option<Surroundings>,
    aftermath: Aftermath,
    pub(crate) link: Link,
    pub(crate) trail: Option<Trail>,
    pub(crate) keyboard: Option<Keyboard>,
    pub(crate) pauses: Pauses,
    background: OnceLock<Background>,
    /// What the model has yet to be told, besides the output.
    notes: Mutex<Vec<String>>,
    started: Instant,
    buffer: Mutex<Buffer>,
    has_printed: Notify,
    stage: watch::Sender<Stage>,
    stop: CancellationToken,
}

/// A job's output and stage at one moment.
pub(crate) struct Report {
    pub(crate) output: ToolOutput,
    pub(crate) run: CommandRun,
    /// Whether the text names the job, as something to come back to.
    pub(crate) has_more: bool,
}

impl Report {
    /// For a call other than the one that started the command, where success needs saying too.
    pub(crate) fn for_a_later_call(mut self) -> ToolOutput {
        if self.run.exit_code == Some(0) {
            self.output.text += "\n[Exit code 0]";
        }
        self.output
    }
}

impl Job {
    pub(crate) fn new(
        terms: Terms,
        command: String,
        surroundings: Option<Surroundings>,
        aftermath: Aftermath,
        link: Link,
    ) -> Self {
        Self {
            terms,
            command,
            surroundings,
            aftermath,
            link,
            trail: None,
            keyboard: None,
            pauses: Pauses::default(),
            background: OnceLock::new(),
            notes: Mutex::default(),
            started: Instant::now(),
            buffer: Mutex::new(Buffer::keeping(terms.kept)),
            has_printed: Notify::new(),
            stage: watch::Sender::new(Stage::Running),
            stop: CancellationToken::new(),
        }
    }

    /// Collects the output of `process` until all that it started has gone, and then closes `exit`.
    pub(crate) async fn follow(
        self: Arc<Self>,
        mut process: Process,
        share: Option<Share>,
        pipe: OutputPipe,
        grace: Duration,
        exit: Exit,
    ) {
        let collect = |bytes: &[u8]| {
            lock(&self.buffer).push(bytes);
            self.has_printed.notify_waiters();
        };
        let is_over = CancellationToken::new();
        let run = async {
            let _is_over = is_over.drop_guard_ref();
            let (end, has_leftovers) = pipe.read_during(self.run(&mut process), collect).await;
            if let End::Exited(code) = end
                && has_leftovers
                && self.terms.id.is_some()
            {
                self.settle(false).await;
                self.stage.send_replace(Stage::Lingering(code));
                pipe.read_during(self.stop.run_until_cancelled(process.wait_for_all()), collect)
                    .await;
            }
            drop(share);
            pipe.read_during(process.stop(grace), collect).await;
            end
        };
        let (end, ()) = tokio::join!(run, self.keep_up_until(&is_over));
        drop(exit);
        self.settle(true).await;
        self.stage.send_replace(Stage::Ended(end));
    }

    async fn keep_up_until(&self, is_over: &CancellationToken) {
        let mut pause = GIT_INTERVAL;
        while self.aftermath.overlays.is_some()
            && is_over.run_until_cancelled(sleep(pause)).await.is_some()
        {
            let began = Instant::now();
            self.keep_up().await;
            pause = GIT_INTERVAL.max(began.elapsed() * GIT_BACK_OFF);
        }
    }

    /// Brings its view of git and the real repository in step, unless its git is at work.
    pub(super) async fn keep_up(&self) {
        self.add_notes(self.aftermath.keep_up(self.link.processes).boxed().await);
    }

    /// Lets other commands see the git work that this one has done so far.
    pub(crate) async fn settle(&self, is_over: bool) {
        self.add_notes(self.aftermath.settle(is_over).await);
    }

    pub(crate) fn add_notes(&self, notes: Vec<String>) {
        let mut untold = lock(&self.notes);
        for note in notes {
            if !untold.contains(&note) && untold.len() < MAX_NOTES {
                untold.push(note);
            }
        }
    }

    /// Begins to forward its ports. `agent` is the one that started it.
    pub(crate) fn go_to_background(&self, agent: AgentId) -> &Background {
        let (name, mut stage) =
            (describe(self.terms.id.unwrap_or_default(), &self.command), self.stage.subscribe());
        let ended = async move { _ = stage.wait_for(|it| matches!(it, Stage::Ended(_))).await };
        self.background.get_or_init(|| Background::new(name, agent, &self.link, ended))
    }

    /// Its life in the background, while that lasts.
    pub(crate) fn background(&self) -> Option<&Background> {
        self.background.get().filter(|_| !self.has_ended())
    }

    /// Waits for the command itself. Also says whether it left something running.
    async fn run(&self, process: &mut Process) -> (End, bool) {
        let limit = self.terms.time_limit.unwrap_or(Duration::MAX);
        let exit = tokio::select! {
            biased;
            exit = process.wait() => exit,
            () = self.stop.cancelled() => return (End::Stopped, true),
            never = self.pauses.count() => match never {},
            () = self.pauses.run_for(limit) => return (End::TimedOut(limit), true),
        };
        match exit {
            Ok(exit) => {
                let lingers =
                    exit.has_leftovers && timeout(SETTLE, process.wait_for_all()).await.is_err();
                (End::Exited(exit.code), lingers)
            }
            Err(error) => (End::Lost(error.to_string()), false),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(*self.stage.borrow(), Stage::Ended(_))
    }

    pub(crate) async fn wait_for_command(&self) {
        self.wait_for(|stage| !matches!(stage, Stage::Running)).await;
    }

    pub(crate) async fn wait_for_all(&self) {
        self.wait_for(|stage| matches!(stage, Stage::Ended(_))).await;
    }

    /// Waits until it has ended, or falls silent as if it wanted input.
    pub(crate) async fn wait_for_pause(&self) {
        loop {
            let more = self.has_printed.notified();
            let is_prompt = lock(&self.buffer).last_unreported().is_some_and(|byte| byte != b'\n');
            tokio::select! {
                biased;
                () = self.wait_for_all() => return,
                () = more => {}
                () = sleep(if is_prompt { PROMPT_SILENCE } else { OTHER_SILENCE }) => return,
            }
        }
    }

    /// Waits until it has ended. One with a terminal never does that by itself, so for such a job
    /// a prompt will do.
    pub(crate) async fn wait_for_outcome(&self) {
        while self.keyboard.is_some() && !self.has_ended() {
            self.wait_for_pause().await;
            if lock(&self.buffer).last_unreported().is_some_and(|byte| byte != b'\n') {
                return;
            }
        }
        self.wait_for_all().await;
    }

    async fn wait_for(&self, is_reached: fn(&Stage) -> bool) {
        // It fails only without a sender, and `self` has the sender.
        let _ = self.stage.subscribe().wait_for(is_reached).await;
    }

    /// Starts to end the job's processes at once. The future waits until they have gone.
    pub(crate) fn stop(&self) -> impl Future<Output = ()> {
        self.stop.cancel();
        self.wait_for_all()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    /// The output since the last report, or from `offset`, and then notes in brackets.
    pub(crate) fn report(&self, offset: Option<u64>) -> Report {
        let stage = self.stage.borrow().clone();
        let has_ended = matches!(stage, Stage::Ended(_));
        let excerpt = match offset {
            Some(offset) => lock(&self.buffer).page(offset),
            None => lock(&self.buffer).news(has_ended),
        };
        let (exit_code, is_error) = match stage {
            Stage::Running => (None, false),
            Stage::Lingering(code) | Stage::Ended(End::Exited(code)) => (Some(code), code != 0),
            Stage::Ended(End::TimedOut(_) | End::Stopped | End::Lost(_)) => (None, true),
        };

        let shown = excerpt.text.strip_suffix('\n').unwrap_or(&excerpt.text);
        let mut lines = vec![if shown.is_empty() { "[No output]" } else { shown }.to_owned()];
        lines.extend(self.terms.id.zip(excerpt.more_at).map(|(id, offset)| {
            format!("[For more: job_output(job_id: \"{}\", offset: {offset})]", name_of(id))
        }));
        lines.extend(exit_code.filter(|_| is_error).map(|code| format!("[Exit code {code}]")));
        if shown.contains("apply_patch: command not found") {
            lines.push(
                "[No patch was applied. `apply_patch <<'EOF'` must start the command.]".into(),
            );
        }
        if shown.contains("cross-device link") {
            let fix = "Use `mv` on its entries, except dependency folders, then `git add -A`.";
            lines.push(format!("[That cannot be renamed in one step here. {fix}]"));
        }
        lines.extend(self.note_on(&stage));
        lines.extend(self.pauses.note(is_error));
        let own_notes = std::mem::take(&mut *lock(&self.notes));
        let dropped = own_notes.iter().map(|note| note.trim_matches(['[', ']']));
        let dropped = dropped.filter(|note| note.starts_with(NOT_KEPT));
        let dropped = dropped.chain(super::subfolder_git::refusals(shown).take(1));
        let mut denied = Vec::from_iter(dropped.map(|note| Denial::new("bash", note)));
        lines.extend(own_notes);
        lines.extend(self.background().into_iter().flat_map(|it| it.ports.take_news()));
        let (notes, refused) = self.link.gate.take_notes();
        denied.extend(refused);
        // What is known beats a guess.
        // A pipeline may exit with 0 all the same, as git does if it could not write every file.
        let is_blocked = is_error
            || [": Read-only file system", "] Read-only file system", "EROFS:"]
                .iter()
                .any(|it| shown.contains(it));
        let blocker = self.surroundings.filter(|_| is_blocked && notes.is_empty());
        lines.extend(notes);
        lines.extend(blocker.and_then(|sandbox| sandbox.explain(shown, self.terms.id.is_some())));
        let text = match (self.terms.kept, exit_code) {
            (Kept::Whole, Some(_)) => lock(&self.buffer).whole(),
            _ => lines.join("\n"),
        };
        Report {
            output: ToolOutput { is_error, denied, ..ToolOutput::text(text) },
            run: CommandRun { command: self.command.clone(), exit_code },
            has_more: !has_ended || excerpt.more_at.is_some(),
        }
    }

    fn note_on(&self, stage: &Stage) -> Option<String> {
        // With the time in it, polling a quiet job does not look like a loop.
        let as_job = |id| {
            let (name, age_s) = (name_of(id), self.started.elapsed().as_secs_f64());
            let input = if self.keyboard.is_some() { "job_input, " } else { "" };
            format!(
                "running as {name}, for {age_s:.3} s so far; see {input}job_output and job_kill"
            )
        };
        let effects = "It may have had effects.";
        Some(match stage {
            Stage::Running => format!("[Still {}]", as_job(self.terms.id?)),
            Stage::Lingering(_) => {
                format!("[It exited, and left processes {}]", as_job(self.terms.id?))
            }
            Stage::Ended(End::Exited(_)) => return None,
            Stage::Ended(End::TimedOut(limit)) => {
                format!("[Timed out after {} s and was killed. {effects}]", limit.as_secs_f64())
            }
            Stage::Ended(End::Stopped) => STOPPED.into(),
            Stage::Ended(End::Lost(cause)) => format!("[The command was lost: {cause}. {effects}]"),
        })
    }
}

/// What the model calls job `id`.
pub(super) fn name_of(id: Seq) -> String {
    format!("{PREFIX}{id}")
}

pub(super) fn describe(id: Seq, command: &str) -> String {
    format!("{} (`{}`)", name_of(id), headline(command, 40))
}
