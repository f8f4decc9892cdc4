//! `ask`: a question to the parent, or from the root to the person.

use musher_protocol::{AgentId, BuiltinTool, Record, RequestId, ToolKind, limits::MAX_STEER_BYTES};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{Handler, Tool};
use crate::{Kernel, Refusal, requests::no_answer};

/// Ask whoever gave you the task a question, and wait for the answer. Only when you cannot find out
/// or safely assume.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Ask {
    question: String,
}

impl Tool for Ask {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("ask", ToolKind::Other)
        .subject("question")
        .aliases(&["askuserquestion", "askquestions", "ask_user", "question"]);
    const RUN: Handler<Self> = Kernel::ask;
}

impl Kernel {
    fn ask(&mut self, id: AgentId, index: usize, arguments: Ask) -> Result<(), String> {
        let Ask { question } = arguments;
        Refusal::check_text(&question, MAX_STEER_BYTES)
            .map_err(|_| format!("`question` must be text of 1 to {MAX_STEER_BYTES} bytes."))?;
        if self.state.agent(id).inbox.has_due_steer() {
            let advice = "Not asked: a message came first. Read it, and ask again if you need to.";
            self.answer_call(id, index, advice);
        } else if id.is_root() && !self.is_attended() {
            self.finish_call(id, index, no_answer("nobody can answer in this run"), Vec::new());
        } else {
            let request = RequestId::from_random(self.rng.u64(..));
            self.record(id, Record::Asked { request, index, question });
        }
        Ok(())
    }
}
