//! The `job_kill` tool.

use musher_protocol::{BuiltinTool, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    shell::jobs::JobName,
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
        Ok(ToolOutput { is_error: false, ..job.report(None).for_a_later_call() })
    }
}
