//! An agent's history, folded from its records.

use std::sync::Arc;

use crate::{
    Block, Entry, Guidance, Media, Message, Record, Role, Seq, Source, ToolOutput, ToolResult,
};

/// Low for prose and about right for code, so that an estimate errs towards compacting early.
pub const BYTES_PER_TOKEN: usize = 3;
/// What one image or document is taken to cost until a server has counted it.
const TOKENS_PER_MEDIA: u64 = 1500;

/// With a record's number after it, the path at which `read` gives a cleared output back.
pub const CLEARED_PATH: &str = "musher://output/";

/// A message, and the record that completed it: 0 for a compaction's summary. Results and the
/// guidance after them share a record.
pub type Placed = (Seq, Arc<Message>);

/// A result that is whole in a history, and is no instruction.
#[derive(Debug, Clone)]
pub struct Output {
    /// The record that holds it.
    pub seq: Seq,
    /// The tool that gave it.
    pub tool: Arc<str>,
    /// Roughly how much of a context window it takes.
    pub tokens: u64,
    /// The place of its message.
    pub message: Seq,
    index: usize,
}

/// A result that waits for the others of its reply.
#[derive(Debug, Clone)]
struct Finished {
    seq: Seq,
    id: String,
    tool: Arc<str>,
    output: ToolOutput,
}

/// The messages that an agent's model sees.
///
/// Results are stored in the order in which calls finish. Here they become one message, in call
/// order, once the last has come.
#[derive(Debug, Clone, Default)]
pub struct Transcript {
    messages: Vec<Placed>,
    results: Vec<Option<Finished>>,
    outputs: Vec<Output>,
    instructions: Vec<Placed>,
    /// What the server counted for the latest reply, and an estimate for the messages since.
    tokens: Option<u64>,
    tokens_after_compaction: Option<u64>,
}

impl Transcript {
    /// Takes in the agent's next record.
    pub fn apply(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Heard { source, text, media, .. } => {
                let mut message = Message::user(text);
                message.blocks.extend(media.iter().cloned().map(Block::Media));
                self.push(entry.seq, message);
                if matches!(source, Source::Task | Source::Steer) {
                    self.instructions.extend(self.messages.last().cloned());
                }
            }
            Record::Replied(reply) => {
                self.results = vec![None; reply.message.calls().count()];
                self.push(entry.seq, reply.message.clone());
                let counted = Some(reply.tokens.total()).filter(|&tokens| tokens > 0);
                if self.tokens.is_none() && self.messages[0].0 == 0 {
                    self.tokens_after_compaction = counted;
                }
                self.tokens = counted.or(self.tokens);
            }
            Record::CallFinished { index, id, name, output, .. } => {
                let Some(slot) = self.results.get_mut(*index) else { return };
                let (id, tool, output) =
                    (id.clone(), name.as_str().into(), ToolOutput::clone(output));
                *slot = Some(Finished { seq: entry.seq, id, tool, output });
                if self.results.iter().all(Option::is_some) {
                    self.push_results(entry.seq);
                }
            }
            Record::OutputsCleared(outputs) => self.clear(outputs),
            Record::Compacted(compaction) => {
                self.messages.retain(|(seq, _)| *seq >= compaction.kept_from.max(1));
                self.outputs.retain(|output| output.message >= compaction.kept_from);
                self.messages.insert(0, (0, Arc::new(Message::user(&compaction.summary))));
                self.start_anew();
            }
            _ => {}
        }
    }

    /// The history so far.
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.messages.iter().map(|(_, message)| Arc::clone(message)).collect()
    }

    /// The history so far, with each message's place in the journal.
    pub fn placed(&self) -> &[Placed] {
        &self.messages
    }

    /// All that the agent was given to follow, also what a compaction has since replaced.
    pub fn instructions(&self) -> &[Placed] {
        &self.instructions
    }

    /// The results that could be cleared, oldest first.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// What one of those says.
    pub fn result(&self, output: &Output) -> Option<&ToolResult> {
        self.messages.get(self.position(output))?.1.results().nth(output.index)
    }

    /// Replaces the outputs in these records by references.
    pub fn clear(&mut self, records: &[Seq]) {
        let cleared = Vec::from_iter(self.outputs.extract_if(.., |it| records.contains(&it.seq)));
        let mut tokens = self.tokens;
        for output in &cleared {
            let position = self.position(output);
            let message = Arc::make_mut(&mut self.messages[position].1);
            if let Some(Block::Result(result)) = message.blocks.get_mut(output.index) {
                result.text = format!(
                    "[Cleared to save room. To see it again, read {CLEARED_PATH}{}]",
                    output.seq
                );
                result.media.clear();
                tokens =
                    tokens.map(|it| it.saturating_sub(output.tokens) + result.estimated_tokens());
            }
        }
        // Vendors refuse reasoning that was written after a message which has since changed.
        self.start_anew();
        (self.tokens, self.tokens_after_compaction) = (tokens, None);
    }

    /// The size of the next request, if the model has replied since the history began or was
    /// compacted.
    pub fn tokens(&self) -> Option<u64> {
        self.tokens
    }

    /// The size of the first request after the latest compaction.
    pub fn tokens_after_compaction(&self) -> Option<u64> {
        self.tokens_after_compaction
    }

    /// The media whose content has yet to be fetched from the store.
    pub fn absent_media(&mut self) -> impl Iterator<Item = &mut Media> {
        let is_absent = |media: &Media| media.content.is_none();
        (self.messages.iter_mut())
            .filter(move |(_, message)| message.media().any(is_absent))
            .flat_map(|(_, message)| Arc::make_mut(message).media_mut())
            .filter(move |media| is_absent(media))
    }

    /// The history before the record `at`, for a fork to start from.
    #[must_use]
    pub fn fork(&self, at: Seq) -> Self {
        let before = |all: &[Placed]| all.iter().take_while(|it| it.0 < at).cloned().collect();
        let (messages, instructions) = (before(&self.messages), before(&self.instructions));
        let outputs = self.outputs.iter().take_while(|it| it.message < at).cloned().collect();
        let mut fork = Self { messages, instructions, outputs, ..Self::default() };
        fork.start_anew();
        fork
    }

    /// Forgets what held only for the old prefix: the count and the reasoning.
    fn start_anew(&mut self) {
        self.messages.iter_mut().for_each(|(_, message)| message.drop_reasoning());
        self.tokens = None;
    }

    fn position(&self, output: &Output) -> usize {
        self.messages.partition_point(|(seq, _)| *seq < output.message)
    }

    /// Adds the latest reply's results, and after them the guidance that they brought.
    fn push_results(&mut self, message: Seq) {
        let (mut blocks, mut reached) = (Vec::new(), Vec::new());
        for (index, finished) in self.results.drain(..).flatten().enumerate() {
            let Finished { seq, id: call_id, tool, output } = finished;
            let ToolOutput { text, is_error, media, is_to_follow, guidance, .. } = output;
            let result = ToolResult { call_id, text, is_error, media };
            if is_to_follow {
                // An answer means little without its question.
                let call = self.messages.last().and_then(|(_, reply)| reply.calls().nth(index));
                let call = call.cloned().map(Block::Call);
                let blocks = call.into_iter().chain([Block::Result(result.clone())]).collect();
                self.instructions.push((message, Arc::new(Message { role: Role::Tool, blocks })));
            } else {
                let tokens = result.estimated_tokens();
                self.outputs.push(Output { seq, tool, tokens, message, index });
            }
            blocks.push(Block::Result(result));
            reached.extend(guidance.into_iter().map(|Guidance { source, text }| {
                format!("<instructions from={source:?}>\n{}\n</instructions>", text.trim_end())
            }));
        }
        self.push(message, Message { role: Role::Tool, blocks });
        if !reached.is_empty() {
            let lead =
                "[musher] Your work has reached these instructions. Follow them where they apply.";
            self.push(message, Message::user(format!("{lead}\n{}", reached.join("\n"))));
            self.instructions.extend(reached.iter().map(|it| (message, Message::user(it).into())));
        }
    }

    fn push(&mut self, seq: Seq, message: Message) {
        self.tokens = self.tokens.map(|tokens| tokens.saturating_add(message.estimated_tokens()));
        self.messages.push((seq, Arc::new(message)));
    }
}

impl ToolResult {
    fn estimated_tokens(&self) -> u64 {
        self.text.len().div_ceil(BYTES_PER_TOKEN) as u64
            + self.media.len() as u64 * TOKENS_PER_MEDIA
    }
}

impl Message {
    /// Roughly how much of a context window it takes.
    pub fn estimated_tokens(&self) -> u64 {
        let bytes = self.blocks.iter().map(|block| match block {
            Block::Text(text) => text.len(),
            Block::Reasoning(reasoning) => reasoning.text.len(),
            Block::Call(call) => call.name.len() + call.arguments.len(),
            Block::Result(result) => result.text.len(),
            Block::Media(_) => 0,
        });
        let text = bytes.sum::<usize>().div_ceil(BYTES_PER_TOKEN) as u64;
        text + self.media().count() as u64 * TOKENS_PER_MEDIA
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AgentId, Compaction, Finish, Reply, Tokens, ToolCall};

    fn fold(records: Vec<Record>) -> Transcript {
        let mut transcript = Transcript::default();
        for (record, seq) in records.into_iter().zip(1..) {
            transcript.apply(&Entry { seq, at: 0, agent: AgentId::ROOT, record });
        }
        transcript
    }

    fn heard(text: &str) -> Record {
        Record::Heard { source: Source::Task, text: text.into(), media: vec![], mail: vec![] }
    }

    #[test]
    fn results_come_in_call_order_whichever_finished_first() {
        let call = |id: &str| {
            Block::Call(ToolCall { id: id.into(), name: "read".into(), arguments: String::new() })
        };
        let finished = |index, id: &str| Record::CallFinished {
            index,
            id: id.into(),
            name: "read".into(),
            output: Box::new(ToolOutput::default()),
            mail: Vec::new(),
        };
        let message = Message { role: Role::Assistant, blocks: vec![call("a"), call("b")] };
        let reply = Reply {
            message,
            finish: Finish::Complete,
            reason: String::new(),
            tokens: Tokens::default(),
            cost: crate::Cost::UNKNOWN,
        };
        let messages =
            fold(vec![Record::Replied(reply), finished(1, "b"), finished(0, "a")]).messages();
        let ids: Vec<_> = messages[1].results().map(|result| result.call_id.as_str()).collect();
        assert_eq!(ids, ["a", "b"]);
    }

    #[test]
    fn a_compaction_replaces_only_what_came_before_its_mark() {
        let summary = "so far".into();
        let compacted =
            Record::Compacted(Compaction { summary, kept_from: 2, ..Default::default() });
        let messages = fold(vec![heard("old"), heard("new"), compacted]).messages();
        let texts: Vec<_> = messages.iter().map(|message| message.text()).collect();
        assert_eq!(texts, ["so far", "new"]);
    }
}
