//! Streaming adapters for model APIs. Internal to Musher; no stable API.
//!
//! [`Providers::complete`] makes one attempt at one request. Only `transport`, `exchange`,
//! `fetch` and `search` do I/O: a `format` turns a `history` into bytes, and the events of a stream into a
//! `draft` reply. `backoff` and `cache` decide when a request may go, and `images`, `schema` and
//! `omissions` what it holds.

mod address;
mod backoff;
mod cache;
mod charge;
mod complaint;
mod decode;
mod dialect;
mod draft;
mod exchange;
mod failure;
mod fetch;
#[cfg(test)]
mod fixtures;
mod format;
mod formats;
mod history;
mod images;
mod media;
mod ollama_probe;
mod omissions;
mod platform;
mod recording;
mod schema;
mod search;
mod signature;
mod sse;
mod surrogates;
#[cfg(test)]
mod tests;
mod transport;
mod truncation;
mod tuning;

use musher_protocol::{Delta, Endpoint, Media, ModelError, ModelRequest, Reply, Secret};
use reqwest::Method;

use crate::{
    decode::Decoding,
    draft::{BYTES_PER_TOKEN, Draft},
    failure::Failure,
    images::Scaler,
    omissions::{MAX_REPEATS, Omissions},
    recording::Recording,
    transport::Transport,
};
pub use crate::{decode::replay, exchange::Deadlines, search::VendorSearch};

/// Why the model would get only a note in place of `media`, if it would.
pub fn refusal_of(endpoint: &Endpoint, media: &Media) -> Option<String> {
    let format = formats::of(endpoint.api);
    if !media::can_send(format, endpoint, media.kind) {
        return Some(format!("cannot take {}", media.kind));
    }
    let refusal = media::Attachment::of(format, endpoint, media).err();
    refusal.map(|cause| format!("cannot take this {} ({cause})", media.media_type))
}

/// The connections, request slots and back-offs of a whole process. It costs nothing until it is
/// used.
#[derive(Debug, Default)]
pub struct Providers {
    transport: Transport,
    scaler: Box<Scaler>,
    repairs: Box<schema::Repairs>,
}

/// A failed attempt.
struct Failed {
    error: ModelError,
    /// See [`Failure::objection`].
    objection: Option<String>,
    /// See [`Failure::Ollama`].
    is_ollama: bool,
}

impl From<ModelError> for Failed {
    fn from(error: ModelError) -> Self {
        Self { error, objection: None, is_ollama: false }
    }
}

impl Providers {
    /// Makes one attempt at `request`, handing text and reasoning to `on_delta` as they come. If
    /// the server refuses a part that the request can do without, it is sent again without that.
    ///
    /// Dropping the future hangs up and frees the provider slot. A reply's calls have ids that are
    /// unique within it, and their arguments as the model wrote them.
    pub async fn complete(
        &self,
        endpoint: &Endpoint,
        key: Option<&Secret>,
        request: &ModelRequest,
        deadlines: Deadlines,
        mut on_delta: impl FnMut(Delta<'_>) + Send,
    ) -> Result<Reply, ModelError> {
        let (key, provider) = (address::usable(key), self.transport.provider(endpoint));
        let (mut omissions, mut left_out) =
            (provider.omissions.recall(&endpoint.model), Vec::new());
        let mut reply = loop {
            let (mut endpoint, sent) = self.prepare(endpoint, request, &omissions).await;
            self.avoid_truncation(&mut endpoint, key, &mut on_delta).await;
            let attempt = self.attempt(&endpoint, key, &sent, &omissions, deadlines, &mut on_delta);
            let Failed { error, objection, is_ollama } = match attempt.await {
                Ok(reply) => break reply,
                Err(failed) => failed,
            };
            let objection = objection.filter(|_| left_out.len() < MAX_REPEATS);
            if is_ollama {
                provider.truncation.note_ollama();
            } else {
                left_out.push(
                    objection
                        .and_then(|it| omissions.concede(&it, &endpoint, &sent))
                        .ok_or(error)?,
                );
            }
            on_delta(Delta::Repeated);
        };
        if !left_out.is_empty() {
            provider.omissions.learn(&endpoint.model, omissions);
            left_out.iter().for_each(|what| on_delta(Delta::LeftOut(what)));
        }
        schema::restore_names(&mut reply.message, &request.profile);
        Ok(Reply { reason: failure::quote(&reply.reason, endpoint, key), ..reply })
    }

    /// The request as this server takes it, and the endpoint with the prices that then apply.
    async fn prepare(
        &self,
        endpoint: &Endpoint,
        request: &ModelRequest,
        omissions: &Omissions,
    ) -> (Endpoint, ModelRequest) {
        let (mut endpoint, mut request) = (endpoint.clone(), request.clone());
        request.profile = self.repairs.of(&request.profile);
        omissions.apply(&mut endpoint, &mut request);
        self.scaler.scale(&mut request.messages).await;
        media::ration(&endpoint, &mut request.messages);
        if cache::is_kept_an_hour(formats::of(endpoint.api), &endpoint, &request)
            && let Some(price) = &mut endpoint.price
        {
            price.cache_write = Some(price.input * cache::HOUR_WRITE_FACTOR);
        }
        (endpoint, request)
    }

    async fn attempt(
        &self,
        endpoint: &Endpoint,
        key: Option<&str>,
        request: &ModelRequest,
        omissions: &Omissions,
        deadlines: Deadlines,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Reply, Failed> {
        let explain = |failure: Failure| failure.explain(endpoint, key);
        let url = address::completion_url(endpoint).map_err(explain)?;
        let headers = address::headers(endpoint, key).map_err(explain)?;

        let (format, provider) = (formats::of(endpoint.api), self.transport.provider(endpoint));
        let prefix = provider.prefixes.await_turn(format, endpoint, &request.profile).await;
        let _slot = provider.admit(&endpoint.model, on_delta).await?;
        // Only now, so that a queued request holds no copy of its history.
        let body = omissions.body(endpoint, request).adapted(endpoint).into_text();
        let text_bytes = body.len().saturating_sub(media::encoded_bytes(format, endpoint, request));
        let check_count = |counted| provider.truncation.check(endpoint, request, counted);
        let mut draft = Draft::new(endpoint, text_bytes, on_delta);
        draft.stops_for_ollama = !provider.truncation.is_ollama(endpoint);
        draft.check_count = &check_count;
        draft.max_output_tokens =
            tuning::settle(format, endpoint, &request.profile).max_output_tokens;
        let decoding = Decoding::new(draft);
        let client = self.transport.client(&url, provider.keeps_connections()).map_err(explain)?;
        let signature = address::signature(endpoint, key, (&Method::POST, &url, &body));
        let post =
            client.post(url).headers(headers).headers(signature.map_err(explain)?).body(body);
        let on_start = || {
            provider.backoff.note_served();
            if let Some(turn) = prefix {
                turn.note_cached();
            }
        };
        // The back-off begins while the slot is held, so that the next in the queue sees it.
        let mut recording = Recording::of(&post);
        let outcome =
            exchange::run(post, &provider, decoding, deadlines, &mut recording, on_start).await;
        let outcome = outcome.or_else(|failure| {
            let mut draft = Draft::new(endpoint, text_bytes, on_delta);
            draft.break_off(failure).and_then(|()| draft.into_reply())
        });
        outcome.inspect(|_| provider.backoff.note_healthy()).map_err(|mut failure| {
            if let Failure::Complaint(complaint) = &mut failure {
                complaint.weigh((text_bytes / BYTES_PER_TOKEN) as u64);
            }
            if let Some(exchange) = recording.into_json(endpoint, key) {
                on_delta(Delta::Failed(&exchange));
            }
            let (is_busy, objection) = (failure.is_busy(), failure.objection());
            let is_ollama = matches!(failure, Failure::Ollama);
            let error = explain(failure);
            if is_busy {
                provider.backoff.note_busy(&endpoint.model, &error);
            }
            Failed { error, objection, is_ollama }
        })
    }
}
