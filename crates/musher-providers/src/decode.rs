//! From the bytes of a response to a reply, without I/O.

use musher_protocol::{Delta, Endpoint, ModelError, Reply};
use serde_json::Value;

use crate::{
    complaint::{Complaint, MAX_ERROR_BODY_BYTES, is_error},
    draft::Draft,
    failure::Failure,
    format::Decoder,
    formats,
    sse::Splitter,
    surrogates::Joiner,
};

/// Decodes a recorded stream as if it had come from `endpoint` in these chunks.
pub fn replay<'a>(
    endpoint: &Endpoint,
    chunks: impl IntoIterator<Item = &'a [u8]>,
    mut on_delta: impl FnMut(Delta<'_>) + Send,
) -> Result<Reply, ModelError> {
    let mut decoding = Decoding::new(Draft::new(endpoint, 0, &mut on_delta));
    let fed = chunks.into_iter().try_for_each(|chunk| decoding.feed(chunk));
    fed.and_then(|()| decoding.end(true)).map_err(|failure| failure.explain(endpoint, None))
}

/// How far a stream has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Writing,
    /// The finish reason has come. Token counts may follow.
    Finished,
    /// The format's last event has come.
    Ended,
}

pub(crate) struct Decoding<'a> {
    splitter: Splitter,
    joiner: Joiner,
    decoder: Box<dyn Decoder>,
    draft: Draft<'a>,
    /// The start of the body, kept until an event shows that it is a stream.
    preamble: Option<Vec<u8>>,
}

impl<'a> Decoding<'a> {
    pub(crate) fn new(draft: Draft<'a>) -> Self {
        let format = formats::of(draft.endpoint.api);
        Self {
            splitter: Splitter::new(format.has_an_event_per_line()),
            joiner: Joiner::default(),
            decoder: format.decoder(),
            draft,
            preamble: Some(Vec::new()),
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        match (self.draft.has_ended, self.draft.finish) {
            (true, _) => Stage::Ended,
            (false, Some(_)) => Stage::Finished,
            (false, None) => Stage::Writing,
        }
    }

    pub(crate) fn content_bytes(&self) -> usize {
        self.draft.content_bytes()
    }

    pub(crate) fn has_events(&self) -> bool {
        self.preamble.is_none()
    }

    pub(crate) fn is_long_without_events(&self) -> bool {
        self.preamble.as_ref().is_some_and(|preamble| preamble.len() >= MAX_ERROR_BODY_BYTES)
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let fed = self.splitter.feed(bytes, |event| {
            self.preamble = None;
            // Gateways that translate from Chat Completions let this through in other formats.
            self.draft.has_ended |= event.data == "[DONE]";
            if self.draft.has_ended {
                return Ok(());
            }
            let json = serde_json::from_str::<Value>(event.data)
                .or_else(|_| serde_json::from_str(&self.joiner.join(event.data)));
            let taken = match json.ok().filter(Value::is_object) {
                Some(json) if !event.is_error && !is_error(&json) => {
                    self.draft.show(&json);
                    self.decoder.event(&json, &mut self.draft)
                }
                None if !event.is_error => Err(Failure::Malformed { data: event.data.into() }),
                _ => Err(Complaint::from_event(event.data).into()),
            };
            taken.or_else(|failure| self.draft.break_off(failure))
        });
        self.draft.announce();
        fed?;
        if let Some(preamble) = &mut self.preamble {
            preamble.extend(bytes.iter().take(MAX_ERROR_BODY_BYTES - preamble.len()));
        }
        Ok(())
    }

    /// The body has ended before the format's last event.
    pub(crate) fn end(mut self, claims_stream: bool) -> Result<Reply, Failure> {
        // The last event may lack its blank line, or half of itself.
        match self.feed(b"\n\n") {
            Ok(()) | Err(Failure::Malformed { .. }) => {}
            Err(failure) => return Err(failure),
        }
        let body = String::from_utf8_lossy(self.preamble.as_deref().unwrap_or_default());
        if let Some(complaint) = Complaint::within(&body) {
            return Err(complaint.into());
        }
        if !claims_stream && !body.trim().is_empty() {
            return Err(Failure::NotAStream(body.into()));
        }
        self.into_reply()
    }

    pub(crate) fn into_reply(mut self) -> Result<Reply, Failure> {
        self.decoder.close(&mut self.draft);
        self.draft.announce();
        self.draft.into_reply()
    }
}
