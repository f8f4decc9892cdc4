//! OpenAI Chat Completions, and the many servers that copy it more or less closely.

mod request;
mod stream;

use musher_protocol::{Dialect, Endpoint, Media, MediaKind, ModelRequest};

use super::json::MAX_OPENAI_ID_BYTES;
use crate::{
    dialect,
    format::{Body, Decoder, Format},
};

pub(super) struct OpenaiChat;

impl Format for OpenaiChat {
    fn path(&self, _: &str) -> Vec<String> {
        vec!["chat".into(), "completions".into()]
    }

    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        request::body(self, endpoint, request)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<stream::Stream>::default()
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        (1..=MAX_OPENAI_ID_BYTES).contains(&id.len())
    }

    fn has_place_for(&self, kind: MediaKind, dialect: Dialect) -> bool {
        use Dialect::*;
        let takes_files = matches!(dialect, Generic | Openai | Azure | Openrouter | Mistral);
        match kind {
            MediaKind::Image => true,
            MediaKind::Pdf => takes_files,
            MediaKind::Audio => takes_files || matches!(dialect, Gemini | Llamacpp | Vllm),
            MediaKind::Video => matches!(dialect, Openrouter | Zai | Vllm),
        }
    }

    fn accepts_type(&self, media: &Media, dialect: Dialect) -> bool {
        match media.kind {
            MediaKind::Audio => request::audio_format(media).is_some(),
            _ => dialect::accepts_type(dialect, media),
        }
    }

    fn needs_breakpoints(&self, endpoint: &Endpoint) -> bool {
        endpoint.dialect == Dialect::Openrouter && endpoint.model.contains("claude")
    }
}
