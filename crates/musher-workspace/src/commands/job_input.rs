//! The `job_input` tool.

use std::time::Duration;

use musher_host::task;
use musher_protocol::{BuiltinTool, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{
    shell::{self, JOB_INPUT as NAME, jobs::JobName, keyboard::INTERRUPT},
    tool::{CUT_OFF, Call, Tool, ToolResult},
};

/// The longest wait for the answer of a job that keeps printing.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// Type into a `tty` job and get its answer. End a line with \n; \u0003 is Ctrl-C, \u0004 Ctrl-D.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobInput {
    #[schemars(with = "String")]
    job_id: JobName,
    text: String,
}

impl Tool for JobInput {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Run)
        .subject("job_id")
        .summary(|call| Some(format!("{} {:?}", call["job_id"].as_str()?, call["text"].as_str()?)))
        .companion_of(shell::NAME)
        .aliases(&["write_stdin"])
        .habits(|call| {
            super::habits::of_job(call).rename("text", &["chars", "input"]);
            call.ignore(&["wait_s", "yield_time_ms"]);
        });

    async fn run(self, call: Call) -> ToolResult {
        let job = call.shared.shell.jobs.find(call.agent, &self.job_id)?;
        let Some(keyboard) = &job.keyboard else {
            return Err("That job takes no input. Start it again with `tty: true`.".into());
        };
        if job.has_ended() {
            let mut output = job.report(None).for_a_later_call();
            output.text += "\n[The job had ended, so nothing was typed.]";
            output.is_error = true;
            return Ok(output);
        }
        let text = self.text.replace("\r\n", "\n").replace('\r', "\n");
        // An interrupt does no more than job_kill.
        if !text.is_empty() && text != INTERRUPT {
            let whole = keyboard.in_context(&text)?;
            call.before_hooks(NAME, shell::NAME, &json!({"command": whole})).await?;
            let (judged, line, started) = (call.clone(), whole.clone(), keyboard.started.clone());
            let judge = move || judged.shared.policy.typed(&line, &started, &judged.rights);
            let verdict = call.signals.cancel.run_until_cancelled(task::blocking(judge)).await;
            let verdict = super::noting(verdict.ok_or(CUT_OFF)?, "It is typed into", &job.command);
            call.enforce(verdict, NAME, || whole)?;
        }
        job.link.gate.update_grants(&call.rights);
        call.shared.shell.jobs.keep_up(&call.rights.workspace).await;
        let typed = keyboard.type_in(&text).await;
        tokio::select! {
            () = job.wait_for_pause() => {}
            () = call.signals.cancel.cancelled() => {}
            () = call.signals.detach.cancelled() => {}
            () = tokio::time::sleep(MAX_WAIT) => {}
        }
        job.settle(false).await;
        let mut output = job.report(None).for_a_later_call();
        if let Err(shortfall) = typed {
            output.text += &format!("\n[{shortfall}]");
            output.is_error = true;
        }
        Ok(output)
    }
}
