//! Anthropic Messages.

mod request;
mod stream;

use musher_protocol::{Dialect, Effort, Endpoint, KeySource, MediaKind, ModelRequest, Sampling};
use reqwest::Url;

use crate::{
    dialect::{is_self_hosted, version, without_sampling},
    format::{Body, Decoder, Format},
    history::is_identifier,
};

/// The version that every compatible server knows.
const VERSION: (&str, &str) = ("anthropic-version", "2023-06-01");
/// Without this, Anthropic refuses a bearer token.
const OAUTH_BETA: (&str, &str) = ("anthropic-beta", "oauth-2025-04-20");

pub(super) struct Anthropic;

impl Format for Anthropic {
    fn path(&self, _: &str) -> Vec<String> {
        vec!["messages".into()]
    }

    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body {
        request::body(self, endpoint, request)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<stream::Stream>::default()
    }

    fn accepts_call_id(&self, id: &str) -> bool {
        is_identifier(id)
    }

    fn has_place_for(&self, kind: MediaKind, dialect: Dialect) -> bool {
        kind == MediaKind::Image || (kind == MediaKind::Pdf && !is_self_hosted(dialect))
    }

    fn version(&self, base: &Url, _: Dialect) -> &'static str {
        if base.path().trim_end_matches('/').ends_with("/v1") { "" } else { "/v1" }
    }

    fn key_header(&self, _: Dialect) -> Option<&'static str> {
        Some("x-api-key")
    }

    fn headers(&self, endpoint: &Endpoint) -> &'static [(&'static str, &'static str)] {
        match (&endpoint.key, endpoint.dialect) {
            (KeySource::OAuth(_), Dialect::Anthropic) => &[VERSION, OAUTH_BETA],
            _ => &[VERSION],
        }
    }

    fn has_media_in_results(&self) -> bool {
        true
    }

    fn needs_breakpoints(&self, endpoint: &Endpoint) -> bool {
        endpoint.dialect == Dialect::Anthropic || endpoint.model.contains("claude")
    }

    fn efforts(&self, endpoint: &Endpoint) -> &'static [Effort] {
        use Effort::{High, Low, Max, Medium, Minimal, None as Off, Xhigh};
        match version(&endpoint.model, "claude") {
            Some((5.., _)) => &[Low, Medium, High, Xhigh, Max],
            Some((4, 7..)) => &[Off, Low, Medium, High, Xhigh, Max],
            Some((4, 6)) => &[Off, Low, Medium, High, Max],
            _ => &[Off, Minimal, Low, Medium, High, Xhigh, Max],
        }
    }

    fn accepted_sampling(&self, endpoint: &Endpoint, wanted: Sampling) -> Sampling {
        let is_thinking = wanted.reasoning_effort > Some(Effort::None);
        if is_thinking || version(&endpoint.model, "claude") >= Some((4, 7)) {
            return without_sampling(wanted);
        }
        // Claude takes one or the other.
        Sampling { top_p: wanted.top_p.filter(|_| wanted.temperature.is_none()), ..wanted }
    }
}
