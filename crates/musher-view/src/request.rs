//! Approvals and questions that wait for an answer.

use musher_protocol::{AgentId, Choice, Details, Event, EventBody, RequestId};

/// An open approval or question.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// What an answer names.
    pub id: RequestId,
    /// The agent that waits.
    pub asker: AgentId,
    /// When it asked, in seconds since the Unix epoch.
    pub at: f64,
    /// The question, or the reason for the approval.
    pub text: String,
    /// What would settle it.
    pub need: Need,
    /// Whether it is a question from an MCP server that the agent is calling.
    pub is_from_server: bool,
}

/// The kinds of [`Request`].
#[derive(Debug, Clone, PartialEq)]
pub enum Need {
    /// An answer in words.
    Answer,
    /// A [`Choice`].
    Approval {
        /// The tool that needs it.
        tool: String,
        /// The command, diff or other input.
        details: Option<Details>,
        /// What a choice of `session` or `always` would remember.
        grants: Vec<String>,
        /// The [`OpenCall::index`](crate::OpenCall::index) of the call that needs it.
        call_index: Option<usize>,
    },
}

impl Request {
    /// The request that `event` opens, if any.
    pub fn opened_by(event: &Event) -> Option<Self> {
        let (id, text, need) = match &event.body {
            EventBody::ApprovalRequest {
                request_id,
                tool,
                reason,
                details,
                grants,
                call_index,
                ..
            } => {
                let (tool, details, grants) = (tool.clone(), details.clone(), grants.clone());
                (
                    request_id,
                    reason,
                    Need::Approval { tool, details, grants, call_index: *call_index },
                )
            }
            EventBody::QuestionRequest { request_id, text, .. }
            | EventBody::SubagentQuestion { request_id, text, .. } => {
                (request_id, text, Need::Answer)
            }
            _ => return None,
        };
        let is_from_server = matches!(event.body, EventBody::QuestionRequest { tool: Some(_), .. });
        Some(Self {
            id: *id,
            asker: event.agent_id,
            at: event.at.unwrap_or_default(),
            text: text.trim_end().into(),
            need,
            is_from_server,
        })
    }

    /// A sub-agent's question goes to its parent. Everything else goes to the person.
    pub fn is_for_person(&self) -> bool {
        self.asker.is_root() || self.is_from_server || self.need != Need::Answer
    }

    /// What a choice of `session` or `always` would remember. With none, every choice counts once.
    pub fn grants(&self) -> &[String] {
        match &self.need {
            Need::Approval { grants, .. } => grants,
            Need::Answer => &[],
        }
    }

    /// How long `choice` holds, in words, if it outlasts this request.
    pub fn lasts(&self, choice: Choice) -> Option<&'static str> {
        match choice {
            _ if self.grants().is_empty() => None,
            Choice::Session => Some("for this session"),
            Choice::Always => Some("from now on"),
            Choice::Once | Choice::Deny => None,
        }
    }
}
