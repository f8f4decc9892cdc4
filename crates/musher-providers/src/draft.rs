//! A reply while it is being written, whatever the wire format.

use std::collections::HashSet;

use musher_protocol::{
    Block, CachedTokens, Cost, Delta, Endpoint, Finish, Message, Reasoning, Reply, Role, Tokens,
    ToolCall,
};
use serde_json::Value;

use crate::{charge, failure::Failure};

/// Bytes of content in one reply: some sixteen times what 128,000 tokens come to.
pub(crate) const MAX_REPLY_BYTES: usize = 8 << 20;
/// What a block counts for besides its text, so that empty ones cannot pile up without end.
pub(crate) const BLOCK_OVERHEAD_BYTES: usize = 512;
/// For the estimate that stands in when a server does not count tokens.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// Parts of the finish reasons with which a model or a filter declines.
const REFUSAL_SIGNS: &[&str] = &[
    "refusal",
    "content_filter",
    "safety",
    "recitation",
    "prohibited",
    "blocklist",
    "spii",
    "language",
    "sensitive",
    "escalation",
    "model_armor",
];
/// Parts of those that say that the server, not the model, ended the reply.
const BREAKDOWN_SIGNS: &[&str] = &[
    "error",
    "abort",
    "failed",
    "insufficient_system",
    "too_many",
    "missing",
    "other",
    "unspecified",
    "disabled",
];

/// The place of a block in its draft.
pub(crate) type Slot = usize;

pub(crate) struct Draft<'a> {
    pub(crate) finish: Option<Finish>,
    /// What the server said of a refused or broken reply.
    reason: String,
    /// Whether the format's last event has come.
    pub(crate) has_ended: bool,
    /// As the server counts them. Zero means that it has not said.
    pub(crate) tokens: Tokens,
    pub(crate) cached: CachedTokens,
    /// The cap that the request set.
    pub(crate) max_output_tokens: Option<u64>,
    /// Whether to stop at the first sign that the server is Ollama.
    pub(crate) stops_for_ollama: bool,
    /// Judges the server's count of the prompt's tokens.
    pub(crate) check_count: &'a (dyn Fn(u64) -> Result<(), Failure> + Sync),
    charged_usd: Option<f64>,
    blocks: Vec<Block>,
    content_bytes: usize,
    request_bytes: usize,
    pub(crate) endpoint: &'a Endpoint,
    /// The block that has grown since `on_delta` last heard of it, and by what.
    news: (Slot, String),
    on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
}

impl<'a> Draft<'a> {
    pub(crate) fn new(
        endpoint: &'a Endpoint,
        request_bytes: usize,
        on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Self {
        Self {
            finish: None,
            reason: String::new(),
            has_ended: false,
            tokens: Tokens::default(),
            cached: CachedTokens::default(),
            max_output_tokens: None,
            stops_for_ollama: false,
            check_count: &|_| Ok(()),
            charged_usd: None,
            blocks: Vec::new(),
            content_bytes: 0,
            request_bytes,
            endpoint,
            news: (0, String::new()),
            on_delta,
        }
    }

    pub(crate) fn content_bytes(&self) -> usize {
        self.content_bytes
    }

    /// Counts content towards the reply's cap, and as progress.
    pub(crate) fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.content_bytes += bytes;
        if self.content_bytes > MAX_REPLY_BYTES {
            return Err(Failure::TooLarge { what: "a reply", max_bytes: MAX_REPLY_BYTES });
        }
        Ok(())
    }

    pub(crate) fn open_text(&mut self) -> Result<Slot, Failure> {
        self.open(Block::Text(String::new()))
    }

    pub(crate) fn open_reasoning(&mut self) -> Result<Slot, Failure> {
        let model = self.endpoint.name();
        self.open(Block::Reasoning(Reasoning { model, text: String::new(), opaque: Value::Null }))
    }

    pub(crate) fn open_call(&mut self, id: &str, name: &str) -> Result<Slot, Failure> {
        self.count(id.len() + name.len())?;
        self.open(Block::Call(ToolCall { id: id.into(), name: name.into(), arguments: "".into() }))
    }

    fn open(&mut self, block: Block) -> Result<Slot, Failure> {
        self.count(BLOCK_OVERHEAD_BYTES)?;
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    /// Adds to a block's text, reasoning or arguments.
    pub(crate) fn append(&mut self, slot: Slot, piece: &str) -> Result<(), Failure> {
        self.count(piece.len())?;
        match &mut self.blocks[slot] {
            Block::Text(text) | Block::Reasoning(Reasoning { text, .. }) => text.push_str(piece),
            Block::Call(call) => {
                call.arguments.push_str(piece);
                return Ok(());
            }
            Block::Result(_) | Block::Media(_) => return Ok(()),
        }
        if self.news.0 != slot && !piece.is_empty() {
            self.announce();
            self.news.0 = slot;
        }
        self.news.1.push_str(piece);
        Ok(())
    }

    /// Hands over the new text as one delta. No listener runs while a read is being decoded, so a
    /// delta for each of its events could overrun even one that keeps up.
    pub(crate) fn announce(&mut self) {
        let (slot, text) = &mut self.news;
        match self.blocks.get(*slot).filter(|_| !text.is_empty()) {
            Some(Block::Reasoning(_)) => (self.on_delta)(Delta::Reasoning(text)),
            Some(_) => (self.on_delta)(Delta::Text(text)),
            None => {}
        }
        text.clear();
    }

    /// Hands over an event that may hold the results of a search.
    pub(crate) fn show(&mut self, event: &Value) {
        if self.endpoint.access.searches {
            (self.on_delta)(Delta::Event(event));
        }
    }

    pub(crate) fn call(&mut self, slot: Slot) -> Option<&mut ToolCall> {
        if let Block::Call(call) = &mut self.blocks[slot] { Some(call) } else { None }
    }

    /// Stores what is needed to send the reasoning in `slot` back.
    pub(crate) fn set_opaque(&mut self, slot: Slot, opaque: Value) {
        if let Block::Reasoning(reasoning) = &mut self.blocks[slot] {
            reasoning.opaque = opaque;
        }
    }

    /// As [`Self::set_opaque`], for what has not been counted yet.
    pub(crate) fn keep(&mut self, slot: Slot, opaque: Value) -> Result<(), Failure> {
        self.count(opaque.to_string().len())?;
        self.set_opaque(slot, opaque);
        Ok(())
    }

    /// Notes the charge in a `usage` object, if it has one.
    pub(crate) fn note_charge(&mut self, usage: &Value) {
        self.charged_usd = charge::reported_usd(usage, self.endpoint.dialect).or(self.charged_usd);
    }

    /// Ends the reply here if the model is to be asked for it again, and else passes `failure` on.
    pub(crate) fn break_off(&mut self, failure: Failure) -> Result<(), Failure> {
        self.reason = failure.flaw().ok_or(failure)?;
        (self.finish, self.has_ended) = (Some(Finish::Broken), true);
        Ok(())
    }

    /// Notes a refusal, with the server's name for it and its `explanation`, if that is text.
    pub(crate) fn refuse(&mut self, name: &str, explanation: &Value) {
        self.reason = explanation.as_str().map_or(name.into(), |more| format!("{name}: {more}"));
        self.finish = Some(Finish::Refused);
    }

    /// Takes a finish reason. One table serves all formats, because gateways mix their words.
    pub(crate) fn finish_because(
        &mut self,
        reason: &str,
        explanation: &Value,
    ) -> Result<(), Failure> {
        self.finish = Some(match reason.to_ascii_lowercase().as_str() {
            "" => return Ok(()),
            "length" | "max_tokens" | "pause_turn" | "continuation" => Finish::Truncated,
            "model_context_window_exceeded" | "model_length" => return Err(Failure::WindowFull),
            other if REFUSAL_SIGNS.iter().any(|sign| other.contains(sign)) => {
                self.refuse(reason, explanation);
                Finish::Refused
            }
            other if other.contains("malformed") || other.contains("unexpected") => {
                self.reason = explanation.as_str().unwrap_or(reason).into();
                Finish::Broken
            }
            other if BREAKDOWN_SIGNS.iter().any(|sign| other.contains(sign)) => {
                return Err(Failure::GaveUp(reason.into()));
            }
            _ => Finish::Complete,
        });
        Ok(())
    }

    pub(crate) fn into_reply(mut self) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or(Failure::Unfinished)?;
        if self.tokens.input > 0 && self.cached == CachedTokens::default() {
            (self.check_count)(self.tokens.input)?;
        }
        let or_estimate = |counted: u64, bytes: usize| match counted {
            0 => bytes.div_ceil(BYTES_PER_TOKEN) as u64,
            counted => counted,
        };
        let written_bytes = self.blocks.iter().map(written_bytes).sum();
        let tokens = Tokens {
            input: or_estimate(self.tokens.input, self.request_bytes),
            output: or_estimate(self.tokens.output, written_bytes),
        };
        self.blocks.retain(|block| match block {
            Block::Reasoning(it) => !(it.text.is_empty() && it.opaque.is_null()),
            other => other.as_text() != Some(""),
        });
        make_ids_unique(&mut self.blocks);
        let cost = match (self.charged_usd, self.endpoint.price) {
            (Some(usd), _) => Cost::exact(usd),
            (None, Some(price)) => {
                let usd = price.of(tokens, self.cached);
                let rests_on_a_guess = price.is_estimate || tokens != self.tokens;
                Cost { usd: Some(usd), is_estimate: rests_on_a_guess && usd > 0.0 }
            }
            (None, None) => Cost::UNKNOWN,
        };
        if self.cached.read > 0 {
            (self.on_delta)(Delta::Cached(self.cached.read));
        }
        let message = Message { role: Role::Assistant, blocks: self.blocks };
        Ok(Reply { message, finish, reason: self.reason, tokens, cost })
    }
}

fn written_bytes(block: &Block) -> usize {
    match block {
        Block::Text(text) | Block::Reasoning(Reasoning { text, .. }) => text.len(),
        Block::Call(call) => call.name.len() + call.arguments.len(),
        Block::Result(_) | Block::Media(_) => 0,
    }
}

fn make_ids_unique(blocks: &mut [Block]) {
    let (mut used, mut serial) = (HashSet::new(), 0);
    for block in blocks {
        let Block::Call(call) = block else { continue };
        while call.id.is_empty() || !used.insert(call.id.clone()) {
            serial += 1;
            call.id = format!("call_{serial}");
        }
    }
}
