//! One tool call in a workspace on another machine.

use std::{sync::Arc, time::Duration};

use musher_protocol::{Action, Denial, ToolOutcome, ToolOutput, ToolRequest, text::headline};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    distrust,
    host::Failure,
    link::Controls,
    site::Site,
    wire::{Answer, Request},
};

/// How often a call that can be repeated is made, while its workspace keeps being lost.
const MAX_ATTEMPTS: usize = 3;
/// How long a call that was told to stop is waited for. The kernel allows a little more.
const CANCEL_PATIENCE: Duration = Duration::from_secs(6);
const MAX_JOBS: usize = 32;
const MAX_JOB_CHARS: usize = 300;

impl Site {
    /// Makes the call there. One that `is_repeatable` is made again if the workspace is lost.
    pub(crate) async fn call(
        self: &Arc<Self>,
        request: ToolRequest,
        is_repeatable: bool,
        controls: &Controls,
        queueing: &watch::Sender<Option<String>>,
    ) -> ToolOutcome {
        self.mirror.expect(&request.rights);
        let rights = distrust::rights_for(&self.host.machine.name, &request.rights);
        let request = ToolRequest { rights, ..request };
        let mut outcome = None;
        for _ in 0..if is_repeatable { MAX_ATTEMPTS } else { 1 } {
            outcome = self.try_call(&request, controls, queueing).await;
            if outcome.is_some() {
                break;
            }
        }
        let cut_off = "The call was cut off. What it changed may be missing, in whole or in part.";
        let mut outcome = outcome.unwrap_or(ToolOutcome::Done(ToolOutput::error(cut_off)));
        if let ToolOutcome::Done(output) = &mut outcome {
            self.add_news(&request, output);
        }
        outcome
    }

    /// `None` if the workspace was lost under it.
    async fn try_call(
        self: &Arc<Self>,
        request: &ToolRequest,
        controls: &Controls,
        queueing: &watch::Sender<Option<String>>,
    ) -> Option<ToolOutcome> {
        let name = &self.host.machine.name;
        let failed = |text| Some(ToolOutcome::Done(ToolOutput::error(text)));
        let not_run =
            format!("Not run: it was interrupted while it waited for the machine {name}.");
        let ready = tokio::select! {
            biased;
            () = controls.cancel.cancelled() => return failed(not_run),
            ready = self.ready(queueing) => ready,
            () = controls.detach.cancelled() => return failed(not_run),
        };
        let link = match ready {
            Ok(link) => link,
            Err(cause) => {
                let text = self.unavailable(&cause);
                let output = ToolOutput { halt: Some(text.clone()), ..ToolOutput::error(text) };
                return Some(ToolOutcome::Done(output));
            }
        };
        self.set_jobs(request.agent, self.jobs(request.agent).unwrap_or_default());
        let given_up = async {
            controls.cancel.cancelled().await;
            sleep(self.stop_grace() + CANCEL_PATIENCE).await;
        };
        let answer = tokio::select! {
            answer = link.ask_with(Request::Tool(Box::new(request.clone())), controls) => answer,
            () = given_up => return failed("The call was cut off. It may have had effects.".into()),
        };
        match answer {
            Ok(Answer::Tool { outcome, media, jobs }) => {
                let jobs = jobs.iter().take(MAX_JOBS).map(|job| headline(job, MAX_JOB_CHARS));
                self.set_jobs(request.agent, jobs.collect());
                Some(distrust::outcome_from(name, &request.action, *outcome, media))
            }
            Ok(_) => failed(format!("The machine {name} gave an answer of another kind.")),
            Err(Failure::Fatal(cause)) => failed(cause),
            Err(Failure::Lost(_)) => None,
        }
    }

    fn add_news(&self, request: &ToolRequest, output: &mut ToolOutput) {
        // A script gets just what its command printed, and the agent no check that has passed.
        let (tool, is_shown) = match &request.action {
            Action::Call { name, .. } => (name.as_str(), output.halt.is_none()),
            Action::Verify(_) => ("bash", output.is_error && output.halt.is_none()),
            _ => ("bash", false),
        };
        for note in self.mirror.take_notes() {
            output.text.extend(is_shown.then(|| format!("\n[{note}]")));
            output.denied.push(Denial::new(tool, &note));
        }
        if let Some(cause) = is_shown.then(|| self.take_loss(request.agent)).flatten() {
            output.text += &format!(
                "\n[Your workspace on {} was lost ({cause}), and is rebuilt from your files as of \
                 your last finished call. Running jobs, ignored files and your own commits and \
                 stashes are gone, and its absolute path is another.]",
                self.host.machine.name
            );
        }
    }

    pub(super) fn unavailable(&self, cause: &str) -> String {
        format!("Cannot work on the machine {}: {cause}", self.host.machine.name)
    }

    /// Brings the changes of running jobs into the mirror.
    pub(crate) async fn sync(&self) {
        self.tell(Request::Sync).await;
    }

    /// Makes a request that a lost workspace has no need of.
    pub(super) async fn tell(&self, request: Request) {
        if let Some(link) = self.link() {
            _ = timeout(self.farewell_limit(), link.ask(request)).await;
        }
    }
}
