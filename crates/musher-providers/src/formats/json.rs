//! The JSON that several formats read or write alike.

use std::{borrow::Cow, ops::Deref};

use musher_protocol::CachedTokens;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{failure::Failure, media::Attachment};

/// The longest call id that OpenAI takes.
pub(super) const MAX_OPENAI_ID_BYTES: usize = 40;

/// `object` without its null fields, which strict servers refuse.
pub(super) fn fields(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

pub(super) fn as_string<S: Serializer>(json: &RawValue, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(json.get())
}

/// A string where that is enough, because some servers take nothing else.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a, Piece> {
    Text(Cow<'a, str>),
    Pieces(Vec<Piece>),
}

impl<'a, Piece> Content<'a, Piece> {
    pub(super) fn of(
        text: Cow<'a, str>,
        media: Vec<Attachment<'a>>,
        text_piece: impl FnOnce(Cow<'a, str>) -> Piece,
        media_piece: impl FnMut(Attachment<'a>) -> Piece,
    ) -> Self {
        if media.is_empty() {
            return Self::Text(text);
        }
        let media = media.into_iter().map(media_piece);
        Self::Pieces([text_piece(text)].into_iter().chain(media).collect())
    }
}

pub(super) fn to_bytes(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("a request has only string keys")
}

pub(super) fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|_| Failure::Malformed { data: data.into() })
}

/// Reads a field that was left unread, and may be missing.
pub(super) fn field<'a, T: Deserialize<'a> + Default>(
    raw: Option<&'a RawValue>,
) -> Result<T, Failure> {
    raw.map_or_else(|| Ok(T::default()), |raw| parse(raw.get()))
}

/// Whichever a format prescribes, some server sends arguments as a string and some as an object.
pub(super) fn arguments_of(raw: Option<&RawValue>) -> Result<Text<'_>, Failure> {
    match raw.map_or("", RawValue::get) {
        string if string.starts_with('"') => parse(string),
        other => Ok(Text(other.into())),
    }
}

/// How both of OpenAI's formats break the input tokens down.
#[derive(Deserialize)]
pub(super) struct InputDetails {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl From<InputDetails> for CachedTokens {
    fn from(InputDetails { cached_tokens, cache_write_tokens }: InputDetails) -> Self {
        Self { read: cached_tokens.unwrap_or(0), written: cache_write_tokens.unwrap_or(0) }
    }
}

/// A string that borrows from its event unless it has escapes. A bare `Cow` inside an `Option`
/// is always copied.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Reads token counts. Ones that make no sense are left to be estimated, and cost no reply.
pub(super) fn counts<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(from)?.get()).ok())
}

/// Servers write "nothing" as a missing field, as null and as the empty string.
pub(super) fn or_empty<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_deref().unwrap_or_default()
}

/// Asks for the request to be cached up to here.
#[derive(Serialize, Clone, Copy)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum CacheControl {
    Ephemeral,
}
