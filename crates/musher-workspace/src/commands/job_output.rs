//! The `job_output` tool.

use musher_protocol::{
    BuiltinTool, ToolKind,
    limits::{MAX_TOOL_WAIT_S, duration},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::habits;
use crate::{
    shell::jobs::JobName,
    tool::{Call, Tool, ToolResult},
};

/// A job's status and new output. `wait_s` waits for it to end; `offset` reads from that byte.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobOutput {
    #[schemars(with = "String")]
    job_id: JobName,
    wait_s: Option<f64>,
    offset: Option<u64>,
}

impl Tool for JobOutput {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("job_output", ToolKind::Read)
        .subject("job_id")
        .companion_of(super::NAME)
        .aliases(&["bashoutput", "getterminaloutput"])
        .habits(|call| {
            habits::of_job(call).unquote(&["wait_s", "offset"]);
            if call.get("block").is_some_and(|it| it == false) {
                call.ignore(&["timeout"]);
            }
            call.convert("wait_s", &["timeout"], habits::seconds).ignore(&["block"]);
            call.milliseconds("wait_s", &["timeout_ms", "yield_time_ms"]);
        });

    async fn run(self, call: Call) -> ToolResult {
        let Self { job_id, wait_s, offset } = self;
        let job = call.shared.shell.jobs.find(call.agent, &job_id)?;
        job.link.gate.update_grants(&call.rights);
        if let Some(wait_s) = wait_s {
            tokio::select! {
                biased;
                () = job.wait_for_outcome() => {}
                () = call.signals.cancel.cancelled() => {
                    return Err("The wait was cut off. It changed nothing.".into());
                }
                () = call.signals.detach.cancelled() => {}
                never = job.pauses.show(&call.signals.queueing) => match never {},
                () = tokio::time::sleep(duration(wait_s.min(MAX_TOOL_WAIT_S))) => {}
            }
        }
        if let Some(background) = job.background() {
            background.ports.look().await;
        }
        Ok(job.report(offset).for_a_later_call())
    }
}
