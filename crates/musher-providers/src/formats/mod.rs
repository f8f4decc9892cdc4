//! The wire formats. A new one is a module that implements [`Format`], listed in [`of`].

mod anthropic;
mod gemini;
mod json;
mod openai_chat;
mod openai_responses;

use musher_protocol::Api;

use crate::format::Format;

pub(crate) fn of(api: Api) -> &'static dyn Format {
    match api {
        Api::OpenaiChat => &openai_chat::OpenaiChat,
        Api::OpenaiResponses => &openai_responses::OpenaiResponses,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
    }
}
