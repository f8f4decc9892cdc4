//! Gemini's `streamGenerateContent`.

pub(super) mod request;
pub(super) mod schema;
mod stream;

use musher_protocol::{Dialect, Effort, Endpoint, Media, MediaKind, ModelRequest, Sampling};
use reqwest::Url;

use crate::{
    dialect,
    format::{Body, Decoder, Format},
    history::is_identifier,
};

pub(super) struct Gemini;

impl Format for Gemini {
    fn path(&self, model: &str) -> Vec<String> {
        let model = model.strip_prefix("models/").unwrap_or(model);
        vec!["models".into(), format!("{model}:streamGenerateContent")]
    }

    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        request::body(self, endpoint, request).into()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<stream::Stream>::default()
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        is_identifier(id)
    }

    fn has_place_for(&self, _: MediaKind, _: Dialect) -> bool {
        true
    }

    fn version(&self, base: &Url, _: Dialect) -> &'static str {
        if base.path().trim_end_matches('/').is_empty() { "/v1beta" } else { "" }
    }

    fn query(&self) -> Option<(&'static str, &'static str)> {
        Some(("alt", "sse"))
    }

    fn key_header(&self, _: Dialect) -> Option<&'static str> {
        Some("x-goog-api-key")
    }

    fn accepts_type(&self, media: &Media, _: Dialect) -> bool {
        dialect::accepts_type(Dialect::Gemini, media)
    }

    fn efforts(&self, endpoint: &Endpoint) -> &'static [Effort] {
        dialect::efforts(Dialect::Gemini, &endpoint.model)
    }

    fn accepted_sampling(&self, _: &Endpoint, wanted: Sampling) -> Sampling {
        wanted
    }
}
