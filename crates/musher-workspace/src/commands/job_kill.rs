//! The `job_kill` tool.

use musher_protocol::{BuiltinTool, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    shell::{job::STOPPED, jobs::JobName},
    tool::{Call, Tool, ToolResult},
};

/// End a job and all its processes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobKill {
    #[schemars(with = "String")]
    job_id: JobName,
}

impl Tool for JobKill {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("job_kill", ToolKind::Run)
        .subject("job_id")
        .companion_of(super::NAME)
        .aliases(&["killshell", "killbash"])
        .habits(|call| _ = super::habits::of_job(call));

    async fn run(self, call: Call) -> ToolResult {
        let Self { job_id } = self;
        let job = call.shared.shell.jobs.find(call.agent, &job_id)?;
        job.stop().await;
        let output = job.report(None).for_a_later_call();
        let text = output.text.replace(STOPPED, "[The job has been ended.]");
        Ok(ToolOutput { is_error: false, text, ..output })
    }
}
