//! What a wire format declares. The defaults suit servers that are compatible with OpenAI's.

use musher_protocol::{Dialect, Effort, Endpoint, Media, MediaKind, ModelRequest, Sampling};
use reqwest::Url;
use serde::Serialize;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{dialect, draft::Draft, failure::Failure, platform};

/// Everything that is particular to one wire format.
pub(crate) trait Format: Sync {
    /// The segments of a request's path, after the base URL and the version.
    fn path(&self, model: &str) -> Vec<String>;

    /// What does not change between an agent's requests comes first, and the history last.
    fn body(&self, endpoint: &Endpoint, request: &ModelRequest) -> Body;

    fn decoder(&self) -> Box<dyn Decoder>;

    /// Whether the server accepts this id for a tool call. Other ids are replaced.
    fn accepts_call_id(&self, id: &str) -> bool;

    /// Whether a request to this kind of server has a place for such media.
    fn has_place_for(&self, kind: MediaKind, dialect: Dialect) -> bool;

    /// What to add to a base URL that lacks the API's version.
    fn version(&self, base: &Url, dialect: Dialect) -> &'static str {
        match (dialect, base.path().trim_end_matches('/')) {
            (Dialect::Azure, "") => "/openai/v1",
            (Dialect::Azure, "/openai") if base.query().is_none() => "/v1",
            _ => "",
        }
    }

    /// The query parameter that asks for a stream, if the body does not.
    fn query(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The header that holds an API key, or `None` for a bearer token.
    fn key_header(&self, dialect: Dialect) -> Option<&'static str> {
        (dialect == Dialect::Azure).then_some("api-key")
    }

    /// Further headers for every request.
    fn headers(&self, _: &Endpoint) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether a tool's result can hold media. If not, they follow in a user message.
    fn has_media_in_results(&self) -> bool {
        false
    }

    /// Whether the server accepts this file's type, given that it has a place for its kind.
    fn accepts_type(&self, media: &Media, dialect: Dialect) -> bool {
        dialect::accepts_type(dialect, media)
    }

    /// Whether a stream is lines of JSON rather than server-sent events.
    fn has_an_event_per_line(&self) -> bool {
        false
    }

    /// Whether the model caches only up to marked places, so that what siblings share needs a mark.
    fn needs_breakpoints(&self, _: &Endpoint) -> bool {
        false
    }

    /// The reasoning efforts that the model accepts, from least to most.
    fn efforts(&self, endpoint: &Endpoint) -> &'static [Effort] {
        dialect::efforts(endpoint.dialect, &endpoint.model)
    }

    /// `wanted` without the `temperature`, `top_p` or `top_k` that the server would refuse.
    fn accepted_sampling(&self, endpoint: &Endpoint, wanted: Sampling) -> Sampling {
        dialect::accepted_sampling(endpoint, wanted)
    }
}

/// A request's JSON.
#[derive(Serialize)]
pub(crate) struct Body {
    /// An object, which may yet be adapted to the server.
    #[serde(flatten)]
    pub(crate) fields: Value,
    /// The tools and the history, if they are not among those. They are sent whole each time, and a
    /// tree of values would cost several times as much as writing them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Box<RawValue>>,
}

impl Body {
    pub(crate) fn new(
        fields: Value,
        tools: &[impl Serialize],
        messages: &[impl Serialize],
    ) -> Self {
        let tools = to_raw_value(tools).ok().filter(|_| !tools.is_empty());
        Self { fields, tools, messages: to_raw_value(messages).ok() }
    }

    /// As `endpoint` wants it, whose own fields come before the tools and the history too.
    pub(crate) fn adapted(self, endpoint: &Endpoint) -> Self {
        let fields = platform::adapt(endpoint, self.fields);
        let is_free =
            |name| fields.get(name).is_none() && !endpoint.access.extra_body.contains_key(name);
        let tools = self.tools.filter(|_| is_free("tools"));
        let messages = self.messages.filter(|_| is_free("messages"));
        Self { fields, tools, messages }
    }

    pub(crate) fn into_text(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn into_value(self) -> Value {
        serde_json::json!(self)
    }
}

impl From<Value> for Body {
    fn from(fields: Value) -> Self {
        Self { fields, tools: None, messages: None }
    }
}

/// Reads one stream's events into a draft.
pub(crate) trait Decoder: Send {
    /// Takes the next event, which is a JSON object and not an error.
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<(), Failure>;

    /// Hands over what had to wait for the end of the stream.
    fn close(&mut self, _: &mut Draft<'_>) {}
}
