//! OpenAI Responses, without state on the server: every request carries the whole history.

mod request;
mod stream;

use musher_protocol::{Dialect, Endpoint, MediaKind, ModelRequest};

use super::json::MAX_OPENAI_ID_BYTES;
use crate::{
    dialect::{is_self_hosted, version},
    format::{Body, Decoder, Format},
    history::is_identifier,
};

pub(super) struct OpenaiResponses;

impl Format for OpenaiResponses {
    fn path(&self, _: &str) -> Vec<String> {
        vec!["responses".into()]
    }

    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        request::body(self, endpoint, request).into()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<stream::Stream>::default()
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        id.len() <= MAX_OPENAI_ID_BYTES && is_identifier(id)
    }

    fn has_place_for(&self, kind: MediaKind, dialect: Dialect) -> bool {
        match kind {
            MediaKind::Image => true,
            MediaKind::Pdf => !is_self_hosted(dialect),
            MediaKind::Audio => matches!(dialect, Dialect::Generic | Dialect::Openai),
            MediaKind::Video => false,
        }
    }

    fn has_media_in_results(&self) -> bool {
        true
    }

    fn needs_breakpoints(&self, endpoint: &Endpoint) -> bool {
        endpoint.dialect == Dialect::Openai
            && endpoint.access.platform.is_none()
            && version(&endpoint.model, "gpt") >= Some((5, 6))
    }
}
