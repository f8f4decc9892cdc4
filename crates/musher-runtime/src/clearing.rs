//! Clears old tool output from a history that is filling its window, and reads it back.
//!
//! That costs no request and loses nothing, so it comes before a compaction. It does change the
//! cached prefix, so it is done seldom, for many outputs at once.

use musher_protocol::{
    AgentId, CLEARED_PATH, Output, Profile, Role, Seq, ToolKind, ToolOutput, Transcript,
};
use serde::Deserialize;

use crate::{builtin_tools, compaction::share, histories, services::Services};

const READ: &str = "read";
const GREP: &str = "grep";

/// The share of the context window at which outputs are cleared, and which that must get below.
const DUE_PERCENT: u64 = 70;
/// The least that is worth a new prefix.
const MIN_FREED_PERCENT: u64 = 15;
/// The latest outputs, which stay.
const KEPT_PERCENT: u64 = 20;
/// A smaller output says more than a reference would, in little more room.
const MIN_OUTPUT_TOKENS: u64 = 150;

pub(crate) fn is_filling(history: &Transcript, window: Option<u64>) -> bool {
    history.tokens().zip(window).is_some_and(|(it, window)| it >= share(window, DUE_PERCENT))
}

/// The records whose outputs to clear before the next request. Mostly there are none.
pub(crate) fn due(history: &Transcript, profile: &Profile, window: Option<u64>) -> Vec<Seq> {
    let (Some(tokens), Some(window)) = (history.tokens(), window) else { return Vec::new() };
    if !is_filling(history, Some(window)) || profile.tool(READ).is_none() {
        return Vec::new();
    }
    let reply = history.placed().iter().rfind(|(_, message)| message.role == Role::Assistant);
    let (seen_before, mut later_tokens) = (reply.map_or(0, |(seq, _)| *seq), 0);
    let old = history.outputs().iter().rev().skip_while(|output| {
        later_tokens += output.tokens;
        later_tokens <= share(window, KEPT_PERCENT) || output.message > seen_before
    });
    let old = Vec::from_iter(old.filter(|output| is_dispensable(output)));
    let freed: u64 = old.iter().map(|output| output.tokens).sum();
    let is_enough = freed >= share(window, MIN_FREED_PERCENT)
        && tokens.saturating_sub(freed) < share(window, DUE_PERCENT);
    old.iter().filter(|_| is_enough).map(|output| output.seq).collect()
}

/// Sub-agents' reports and the checklist are conclusions, not raw material.
fn is_dispensable(output: &Output) -> bool {
    let tool = builtin_tools().iter().find(|tool| tool.name == &*output.tool);
    output.tokens >= MIN_OUTPUT_TOKENS
        && !tool.is_some_and(|tool| matches!(tool.kind, ToolKind::Delegate | ToolKind::Other))
}

/// A call of `read` or `grep` whose path is a reference.
#[derive(Deserialize)]
pub(crate) struct Recall {
    path: String,
    pattern: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Recall {
    pub(crate) fn of(tool: &str, arguments: &str) -> Option<Self> {
        let call: Self =
            [READ, GREP].contains(&tool).then(|| serde_json::from_str(arguments).ok())??;
        call.path.trim().starts_with(CLEARED_PATH).then_some(call)
    }
}

impl Services {
    /// An agent can read only what has been in its own history.
    pub(crate) async fn recall(
        &self,
        agent: AgentId,
        call: Recall,
        room_bytes: Option<usize>,
    ) -> Result<ToolOutput, String> {
        if call.pattern.is_some() {
            return Err("That is no file. Only `read` takes it, with `offset` and `limit`.".into());
        }
        let (store, session) = (&self.store, self.session);
        let history = histories::unabridged(store, session, agent, Seq::MAX).await;
        let history = history.map_err(|error| error.to_string())?;
        let seq = call.path.trim().strip_prefix(CLEARED_PATH).and_then(|it| it.parse().ok());
        let output = history.outputs().iter().find(|output| Some(output.seq) == seq);
        let result = output.and_then(|output| history.result(output));
        let result = result.ok_or("You have had no such output. Copy the path from its note.")?;

        let skipped = call.offset.unwrap_or(1).saturating_sub(1);
        let count = call.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let mut text = String::new();
        for (number, line) in (1..).zip(result.text.split_inclusive('\n')).skip(skipped).take(count)
        {
            if room_bytes.is_some_and(|room| text.len() >= room) {
                text += &format!("[More follows: read with offset={number}.]");
                break;
            }
            text += line;
        }
        if text.is_empty() && skipped > 0 {
            return Err(format!(
                "`offset` is past its last line, {}.",
                result.text.lines().count()
            ));
        }
        let mut media = result.media.clone();
        for file in &mut media {
            let content = store.media(session, &file.digest).await;
            file.content = content.map_err(|error| error.to_string())?.map(Into::into);
        }
        Ok(ToolOutput { media, ..ToolOutput::text(text) })
    }
}
