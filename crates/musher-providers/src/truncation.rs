//! Servers that silently drop the start of a prompt that is too long, as Ollama does in every API
//! but its own. That API is used wherever it can be reached. Elsewhere the token count tells.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use musher_protocol::{Api, Block, Dialect, Endpoint, ModelRequest, lock};
use tokio::sync::OnceCell;

use crate::failure::Failure;

/// No server's window is smaller, so from an unknown server a lower count is just wrong.
const MIN_WINDOW: u64 = 2000;
/// Prompts whose counts are remembered. Beyond that, they are learnt afresh.
const MAX_COUNTS: usize = 4096;

/// What is known of one provider.
#[derive(Debug, Default)]
pub(crate) struct Truncation {
    has_shown_ollama: AtomicBool,
    pub(crate) has_own_api: OnceCell<()>,
    /// The tokens of earlier prompts, by their hash.
    counts: Mutex<HashMap<u64, u64>>,
}

impl Truncation {
    pub(crate) fn is_ollama(&self, endpoint: &Endpoint) -> bool {
        endpoint.dialect == Dialect::Ollama || self.has_shown_ollama.load(Relaxed)
    }

    pub(crate) fn note_ollama(&self) {
        self.has_shown_ollama.store(true, Relaxed);
    }

    /// Fails if the server has `counted` fewer tokens than `request` can possibly have: one for
    /// each word, on top of what it counted for an earlier prompt that this one starts with.
    pub(crate) fn check(
        &self,
        endpoint: &Endpoint,
        request: &ModelRequest,
        counted: u64,
    ) -> Result<(), Failure> {
        let is_ollama = self.is_ollama(endpoint);
        // A gateway to a hosted model may leave cached tokens out of its count.
        let may_be_local = endpoint.price.is_none_or(|price| price.input == 0.0)
            && matches!(endpoint.dialect, Dialect::Generic | Dialect::Lmstudio);
        // An old Ollama truncates in its own API too.
        let is_own_api = endpoint.api == Api::Ollama;
        let is_suspect =
            (is_ollama && !is_own_api) || ((is_own_api || may_be_local) && counted >= MIN_WINDOW);
        if !is_suspect {
            return Ok(());
        }
        let (profile, mut hasher) = (&request.profile, DefaultHasher::new());
        let mut counts = lock(&self.counts);
        let fixed = profile.tools.iter().map(|tool| &tool.description).chain([&profile.system]);
        endpoint.model.hash(&mut hasher);
        let mut least: u64 = fixed.map(|text| words(text, &mut hasher)).sum();
        // A template may leave these out of a later prompt. A token has at least one byte.
        let (mut reasoning_bytes, mut has_media) = (0, false);
        for message in &request.messages {
            has_media |= message.media().next().is_some();
            for block in &message.blocks {
                match block {
                    Block::Text(text) => least += words(text, &mut hasher),
                    Block::Call(call) => least += words(&call.arguments, &mut hasher),
                    Block::Result(result) => least += words(&result.text, &mut hasher),
                    Block::Reasoning(reasoning) => reasoning_bytes += reasoning.text.len() as u64,
                    Block::Media(_) => {}
                }
            }
            least = least.max(counts.get(&hasher.finish()).copied().unwrap_or(0));
        }
        if counted < least {
            return Err(Failure::PromptCut { counted });
        }
        if counts.len() >= MAX_COUNTS {
            counts.clear();
        }
        if (is_ollama || is_own_api) && !has_media {
            counts.insert(hasher.finish(), counted.saturating_sub(reasoning_bytes));
        }
        Ok(())
    }
}

/// Counts the words of `text`, and adds it to the hash.
fn words(text: &str, hasher: &mut DefaultHasher) -> u64 {
    text.hash(hasher);
    text.split_whitespace().count() as u64
}
