//! One request to a model and its outcome.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Abilities, Cost, Header, Message, Price, Profile, Sampling, Secret, Tokens};

/// Hands the list of wire formats to the macro `$then`. Each entry is a variant of [`Api`], and the
/// module in `musher-providers` whose type of the same name implements it.
#[macro_export]
macro_rules! wire_formats {
    ($then:ident) => {
        $then! {
            OpenaiChat in openai_chat,
            OpenaiResponses in openai_responses,
            Anthropic in anthropic,
            Gemini in gemini,
            Ollama in ollama,
        }
    };
}

macro_rules! declare_api {
    ($($name:ident in $module:ident,)*) => {
        /// A wire format.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[expect(missing_docs, reason = "each format's module describes it")]
        pub enum Api { $($name,)* }
    };
}
wire_formats!(declare_api);

/// Whose server speaks a wire format, where that changes what it demands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the vendor or program of that name")]
pub enum Dialect {
    /// Any other server.
    #[default]
    Generic,
    Openai,
    Azure,
    Anthropic,
    Gemini,
    Openrouter,
    Deepseek,
    Mistral,
    Groq,
    Xai,
    Zai,
    Kimi,
    Minimax,
    Qwen,
    Ollama,
    Lmstudio,
    Llamacpp,
    Vllm,
}

/// A service that offers a vendor's models under an address, a sign-in and rules of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    /// Amazon Bedrock.
    Bedrock,
    /// Google's Vertex AI.
    Vertex,
    /// OpenAI's API, paid for by a ChatGPT plan.
    Chatgpt,
}

/// An `oauth` table: how to sign in to a server whose endpoints are known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuthSettings {
    /// The id under which the user registered Musher.
    pub client_id: String,
    /// Where codes and refresh tokens are exchanged.
    pub token_url: String,
    /// For the device flow.
    pub device_url: Option<String>,
    /// For the authorization code flow with PKCE.
    pub authorize_url: Option<String>,
    /// The scopes to ask for.
    #[serde(default)]
    pub scopes: Vec<String>,
}

impl OAuthSettings {
    /// The `client_id` with which any open-source program asks ChatGPT for an id of its own.
    pub const CHATGPT_CLIENT_ID: &str = "dynamic_agent_client";
}

/// Where a provider's key comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeySource {
    /// The server needs none.
    None,
    /// An environment variable.
    Env {
        /// Its name, for error messages.
        variable: String,
        /// Its value.
        key: Secret,
    },
    /// As [`KeySource::Env`], for a bearer token.
    Token {
        /// Its name, for error messages.
        variable: String,
        /// Its value.
        token: Secret,
    },
    /// AWS credentials from the environment: the key's id, its secret and any session token, with
    /// a space between them.
    AwsVariables(Secret),
    /// A cloud's own program, which prints a bearer token or AWS credentials.
    Cloud {
        /// The program and its arguments.
        command: Vec<String>,
        /// The command with which the user signs in to it.
        sign_in: String,
    },
    /// The standard output of a shell command.
    Command(String),
    /// The API key that `musher login` stored for this provider.
    Stored,
    /// The bearer token that `musher login` got for this provider, refreshed as needed.
    OAuth(OAuthSettings),
}

/// What a provider changes in the requests of its wire format.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Access {
    /// The service that stands between Musher and the model's vendor.
    pub platform: Option<Platform>,
    /// The cloud's region.
    pub region: Option<String>,
    /// These replace Musher's own headers of the same name.
    pub headers: Vec<Header>,
    /// A JSON merge patch for each request's body.
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    /// Whether the request turns on the vendor's own web search.
    pub searches: bool,
}

/// A model and everything needed to reach it.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// The provider's name in the configuration.
    pub provider: String,
    /// The model's name at that provider.
    pub model: String,
    /// The wire format.
    pub api: Api,
    /// Whose server it is.
    pub dialect: Dialect,
    /// The URL before the API's own path.
    pub base_url: String,
    /// Where the key comes from.
    pub key: KeySource,
    /// The platform, and what a gateway wants added.
    pub access: Access,
    /// How many requests the provider gets at once, from the whole process.
    pub max_concurrent_requests: usize,
    /// The model's configured settings. An agent's own come first.
    pub sampling: Sampling,
    /// What the catalogue and the configuration say of the model.
    pub abilities: Abilities,
    /// The price or an estimate of it. Every hosted model has one.
    pub price: Option<Price>,
}

impl Endpoint {
    /// `PROVIDER/MODEL`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }

    /// Whether its key is AWS credentials, which sign each request and are not sent.
    pub fn is_signed(&self) -> bool {
        self.access.platform == Some(Platform::Bedrock)
            && matches!(self.key, KeySource::AwsVariables(_) | KeySource::Cloud { .. })
    }
}

/// What a model is asked.
#[derive(Debug, Clone, Default)]
pub struct ModelRequest {
    /// The system prompt and tools.
    pub profile: Arc<Profile>,
    /// The history: every call in it has its result.
    pub messages: Vec<Arc<Message>>,
    /// Whether the next request may be long in coming, so that the prompt cache should last.
    pub keeps_cache: bool,
}

/// A piece of a reply that is still being written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delta<'a> {
    /// Answer text.
    Text(&'a str),
    /// Reasoning text.
    Reasoning(&'a str),
    /// The request is held back for this long, because the provider has refused others with this error.
    HeldBack(Duration, &'a str),
    /// The request is being sent once more within this attempt.
    Repeated,
    /// What the person should know about the server.
    Warning(&'a str),
    /// An event of the stream as it came, if the request [searches](Access::searches).
    Event(&'a serde_json::Value),
    /// The server refused this part of the request, and has answered without it.
    LeftOut(&'a str),
    /// The request has failed. This is it and its reply, without the key, if the debug log is on.
    Failed(&'a serde_json::Value),
    /// This many input tokens were read from the prompt cache. It comes last, and never with 0.
    Cached(u64),
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// The model was done, with or without tool calls.
    Complete,
    /// The output limit cut it off, or the server paused it. Its calls are never run.
    Truncated,
    /// The model or a content filter declined.
    Refused,
    /// The server could not parse the model's tool call, or sent a piece that cannot be read.
    Broken,
    /// The agent was stopped while the reply streamed.
    Stopped,
}

/// A model's whole reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The assistant message.
    pub message: Message,
    /// Why it ended.
    pub finish: Finish,
    /// What the server said of a refused or broken reply.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Tokens as the server counted them, or an estimate if it did not say.
    pub tokens: Tokens,
    /// What the server charged, or else the tokens at the model's price.
    #[serde(flatten)]
    pub cost: Cost,
}

/// Why one attempt at a request failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// The cause and, where there is one, the fix.
    pub message: String,
    /// Whether another attempt could succeed.
    pub retry: Retry,
}

impl ModelError {
    /// A failure that a retry will not fix.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry: Retry::Never }
    }

    /// A failure that lasts until the person mends their key, sign-in or credit.
    pub fn of_account(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry: Retry::Account }
    }

    /// A failure that a retry may fix.
    pub fn transient(message: impl Into<String>) -> Self {
        Self { message: message.into(), retry: Retry::Soon }
    }
}

/// When a failed request may be tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// Not at all.
    Never,
    /// After the usual back-off.
    Soon,
    /// As [`Retry::Soon`], but the server is up, so a longer wait will not help.
    Briefly,
    /// As [`Retry::Soon`] if the provider has answered before. If not, its address is likely wrong.
    Unreachable,
    /// After the wait that the server asked for.
    After(Duration),
    /// With a shorter history: the context window overflowed.
    Compacted,
    /// With a fresh credential: this one was refused.
    Reauthorized,
    /// Once the person has mended their key, sign-in or credit.
    Account,
    /// As [`Retry::Account`] if this model has answered before. If not, the account may just lack it.
    Forbidden,
}
