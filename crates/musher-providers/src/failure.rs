//! The ways in which an attempt fails, and what the person is told of each.

use std::time::Duration;

use musher_auth::http::{causes, root_cause};
use musher_protocol::{
    Dialect, Endpoint, KeySource, ModelError, Platform, Retry,
    text::{headline, printable},
};
use reqwest::Url;

use crate::complaint::{Cause, Complaint};

/// Characters of a server's own words that an error quotes.
const MAX_QUOTED_CHARS: usize = 600;
/// A shorter key is a placeholder for a server that needs none, and would match ordinary words.
const MIN_SECRET_BYTES: usize = 4;
/// A shorter value in a query or a plain header is a setting, such as `api-version`, and no key.
const MIN_POSSIBLE_KEY_BYTES: usize = 12;

const OVERFLOW: &str = "the conversation does not fit the model's context window";
const OVERFLOW_ADVICE: &str =
    "Start a new session, split the task, or use a model with a larger window.";

#[derive(Debug)]
pub(crate) enum Failure {
    BadUrl,
    BadKey,
    Client(reqwest::Error),
    /// No response came.
    Send(reqwest::Error),
    /// The response broke off.
    Cut(reqwest::Error),
    /// No bytes for this long.
    Silent(Duration),
    /// No content for this long.
    Stuck(Duration),
    /// A probe had no answer in this time.
    NoAnswer(Duration),
    Redirect(String),
    Complaint(Complaint),
    NotAStream(String),
    Malformed {
        data: String,
    },
    /// A field of an event has a type that cannot be read.
    Mistyped(String),
    TooLarge {
        what: &'static str,
        max_bytes: usize,
    },
    /// The finish reason is a fault in the server.
    GaveUp(String),
    /// The context window filled during the reply.
    WindowFull,
    /// The server counted too few tokens to have read the whole prompt.
    PromptCut {
        counted: u64,
    },
    /// The stream shows that the server is Ollama, which the request did not allow for.
    Ollama,
    Unfinished,
}

impl From<Complaint> for Failure {
    fn from(complaint: Complaint) -> Self {
        Self::Complaint(complaint)
    }
}

impl Failure {
    /// Every text from outside passes through here, so no error can hold the key.
    pub(crate) fn explain(self, endpoint: &Endpoint, key: Option<&str>) -> ModelError {
        let retry = match &self {
            // AWS answers 403 to credentials that have expired.
            Self::Complaint(Complaint { cause: Cause::Forbidden, .. }) if endpoint.is_signed() => {
                Retry::Reauthorized
            }
            _ => self.retry(),
        };
        let text = self.describe(&Context { endpoint, key });
        ModelError { message: format!("{}: {text}", endpoint.name()), retry }
    }

    /// Whether the provider wants fewer requests from everyone.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Complaint(Complaint { cause: Cause::RateLimit | Cause::Overload, .. }))
    }

    /// Why the reply broke, if the model is to be asked for it again. The same request would most
    /// likely break it in the same way.
    pub(crate) fn flaw(&self) -> Option<String> {
        match self {
            Self::Mistyped(data) => Some(format!("the server sent something unreadable: {data}")),
            Self::Complaint(Complaint { cause: Cause::BadCall, message, .. }) => {
                Some(message.clone())
            }
            _ => None,
        }
    }

    /// The server's words, in lower case, if it may object to just a part of the request.
    pub(crate) fn objection(&self) -> Option<String> {
        let Self::Complaint(Complaint { status, cause, message, .. }) = self else { return None };
        let may_object = match cause {
            Cause::Rejected | Cause::Setting | Cause::OutputCap | Cause::NotFound => true,
            // As local servers answer an image. A proxy's error page could have any word in it.
            Cause::Passing => matches!(status, None | Some(500 | 501)) && !message.contains("</"),
            _ => false,
        };
        may_object.then(|| message.to_lowercase())
    }

    fn retry(&self) -> Retry {
        match self {
            Self::Complaint(complaint) => complaint.retry,
            Self::Send(error) if is_untrusted(error) || is_not_tls(error) => Retry::Never,
            Self::Send(error) if error.is_connect() => Retry::Unreachable,
            Self::BadUrl | Self::Client(_) | Self::Ollama => Retry::Never,
            Self::BadKey => Retry::Account,
            Self::WindowFull | Self::PromptCut { .. } => Retry::Compacted,
            Self::NoAnswer(_) => Retry::Soon,
            Self::Redirect(_) | Self::NotAStream(_) | Self::TooLarge { .. } => Retry::Never,
            Self::Send(_) | Self::Cut(_) | Self::Silent(_) | Self::Stuck(_) => Retry::Soon,
            Self::Mistyped(_) => Retry::Never,
            Self::Malformed { .. } => Retry::Briefly,
            Self::GaveUp(_) | Self::Unfinished => Retry::Soon,
        }
    }

    fn describe(self, context: &Context<'_>) -> String {
        let (url, quote) = (context.base_url_setting(), |text: &str| context.quote(text));
        let cause = |error| quote(&root_cause(&error));
        match self {
            Self::BadUrl => format!("{url} is not an http:// or https:// URL. Correct it."),
            Self::BadKey => format!(
                "the key has a character that a header cannot carry. {}",
                context.key_advice()
            ),
            Self::Client(error) => format!(
                "cannot set up HTTPS: {}. Install the system's CA certificates, or set SSL_CERT_FILE.",
                cause(error)
            ),
            Self::Send(error) if is_untrusted(&error) => format!(
                "the server is not trusted: {}. Check {url}, or name its authority in SSL_CERT_FILE.",
                cause(error)
            ),
            Self::Send(error) if is_not_tls(&error) => {
                format!("the server does not speak HTTPS. Check the scheme and port in {url}.")
            }
            Self::Send(error) if error.is_connect() => format!(
                "cannot reach the server: {}. Check that it is up, the network or proxy, and {url}.",
                cause(error)
            ),
            Self::Send(error) => format!("the connection broke before a reply: {}", cause(error)),
            Self::Cut(error) => format!("the connection broke during the reply: {}", cause(error)),
            Self::Silent(span) => format!(
                "the server sent nothing for {} s (limits.stream_idle_s)",
                span.as_secs_f64()
            ),
            Self::Stuck(span) => format!(
                "the server sent no content for {} s (limits.stream_progress_s)",
                span.as_secs_f64()
            ),
            Self::NoAnswer(span) => {
                format!("no answer in {} s. Check the network and {url}.", span.as_secs())
            }
            Self::PromptCut { counted } => format!(
                "the server read only {counted} tokens of a longer prompt, and dropped the rest. \
                 Give it a larger context window; for Ollama, set OLLAMA_CONTEXT_LENGTH."
            ),
            Self::Ollama => "the server is Ollama. Set the provider's `dialect`.".into(),
            Self::WindowFull => format!("{OVERFLOW}. {OVERFLOW_ADVICE}"),
            Self::Redirect(location) => format!(
                "the server redirects to {}, and a key is never sent on. Correct {url}.",
                quote(&location)
            ),
            Self::Complaint(complaint) => context.describe_complaint(&complaint),
            Self::NotAStream(body) => format!(
                "the answer is not an event stream. Check {url} and the provider's `api`. It began: {}",
                quote(&body)
            ),
            Self::Malformed { data } | Self::Mistyped(data) => {
                format!("cannot read this event: {}", quote(&data))
            }
            Self::TooLarge { what, max_bytes } => format!(
                "the server sent {what} of more than {} MiB. Set the model's max_output_tokens.",
                max_bytes >> 20
            ),
            Self::GaveUp(reason) => format!("the server gave up on the reply: {}", quote(&reason)),
            Self::Unfinished => "the stream ended without a finish reason".into(),
        }
    }
}

struct Context<'a> {
    endpoint: &'a Endpoint,
    key: Option<&'a str>,
}

impl Context<'_> {
    fn describe_complaint(&self, complaint: &Complaint) -> String {
        let Endpoint { provider, model, .. } = self.endpoint;
        let url = self.base_url_setting();
        let (what, advice) = match complaint.cause {
            Cause::Overflow => (OVERFLOW, OVERFLOW_ADVICE.into()),
            Cause::NoCredit if self.endpoint.access.platform == Some(Platform::Chatgpt) => (
                "the plan's usage limit is reached",
                "See https://chatgpt.com/settings/usage, or choose another model with --model."
                    .into(),
            ),
            Cause::NoCredit => (
                "the account's credit or quota is used up",
                "Add credit with the provider, or choose another model with --model.".into(),
            ),
            Cause::Key | Cause::Forbidden if complaint.message.contains("valid region") => {
                ("the region is wrong", format!("Set `region` under [providers.{provider}]."))
            }
            // With a `base_url`, a provider of this name is the user's own.
            Cause::Key | Cause::Forbidden
                if self.endpoint.access.platform.is_none()
                    && ["bedrock", "vertex"].contains(&&**provider) =>
            {
                let cloud =
                    format!("For the cloud's own sign-in, add `platform = \"{provider}\"`.");
                ("access was denied", format!("{} {cloud}", self.key_advice()))
            }
            Cause::Key if self.key.is_none() => ("the server wants a key", self.key_advice()),
            Cause::Key => ("the key was refused", self.key_advice()),
            Cause::Forbidden => (
                "access was denied",
                format!("The account may not be allowed this model. {}", self.key_advice()),
            ),
            Cause::NotFound => (
                "no such model or path",
                format!("Check the name `{model}`, {url} and the provider's `api`."),
            ),
            Cause::OutputCap => (
                "the request was rejected",
                format!("Set max_output_tokens under [providers.{provider}.models.\"{model}\"]."),
            ),
            Cause::TooLarge => (
                "the request is larger than the account's rate limit",
                "Raise the limit with the provider, or choose another model with --model.".into(),
            ),
            Cause::Rejected | Cause::BadCall => ("the request was rejected", String::new()),
            Cause::Setting => (
                "the request was rejected",
                "Check the agent's and the model's reasoning_effort and sampling settings.".into(),
            ),
            Cause::RateLimit => ("rate limited", String::new()),
            Cause::Overload => ("the server is overloaded", String::new()),
            Cause::Passing => ("the server failed", String::new()),
        };
        let status = complaint.status.map_or("in the stream".into(), |code| format!("HTTP {code}"));
        let said = self.quote(&complaint.message);
        let colon = if said.is_empty() { "" } else { ": " };
        format!("{what} ({status}{colon}{said}). {advice}").trim_end().into()
    }

    fn key_advice(&self) -> String {
        let provider = &self.endpoint.provider;
        let header = self.endpoint.access.headers.iter().find(|header| header.is_secret);
        let advice = match &self.endpoint.key {
            KeySource::None if header.is_some() => String::new(),
            KeySource::None => {
                format!("Set providers.{provider}.api_key_env to the variable that holds the key.")
            }
            KeySource::Env { variable, .. } => format!("Check the key in {variable}."),
            KeySource::Token { variable, .. } => format!("Check the token in {variable}."),
            KeySource::AwsVariables(_) => {
                "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.".into()
            }
            KeySource::Cloud { sign_in, .. } => {
                format!("Check the account's permissions, or sign in again with `{sign_in}`.")
            }
            KeySource::Stored => format!("Store another with `musher login {provider}`."),
            KeySource::OAuth(_) => format!("Sign in again with `musher login {provider}`."),
            KeySource::Command(_) => {
                format!("Check the key that providers.{provider}.api_key_command prints.")
            }
        };
        let more = match (header, self.endpoint.dialect) {
            (Some(header), _) => format!("Check providers.{provider}.headers.{}.", header.name),
            (None, Dialect::Kimi | Dialect::Minimax | Dialect::Qwen) => {
                format!("A key works only in its own region: see {}.", self.base_url_setting())
            }
            (None, _) => String::new(),
        };
        format!("{advice} {more}").trim().into()
    }

    /// The setting and its value, without the parts of a URL that can hold credentials.
    fn base_url_setting(&self) -> String {
        let key = if self.endpoint.access.region.is_some() { "region" } else { "base_url" };
        let setting = format!("providers.{}.{key}", self.endpoint.provider);
        match Url::parse(&self.endpoint.base_url).ok().filter(Url::has_host) {
            Some(url) => {
                let shown = url.origin().ascii_serialization() + url.path();
                format!("{setting} ({})", self.quote(&shown))
            }
            None => setting,
        }
    }

    fn quote(&self, text: &str) -> String {
        quote(text, self.endpoint, self.key)
    }
}

/// `text` as one short, printable line. The key goes first, so that no cut can leave half of it.
pub(crate) fn quote(text: &str, endpoint: &Endpoint, key: Option<&str>) -> String {
    let text = without_secrets(text, endpoint, key);
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    printable(&headline(&line, MAX_QUOTED_CHARS)).into()
}

/// `text` with `[key]` in place of every credential that a request to `endpoint` carries.
pub(crate) fn without_secrets(text: &str, endpoint: &Endpoint, key: Option<&str>) -> String {
    let (secret, plain): (Vec<_>, Vec<_>) =
        endpoint.access.headers.iter().partition(|header| header.is_secret);
    // AWS credentials have several parts, and a header's may follow a scheme such as `Bearer`.
    let known = key.into_iter().flat_map(|key| key.split(' '));
    let known = known.chain(secret.iter().filter_map(|it| it.value.expose().rsplit(' ').next()));
    // Some gateways take their key in the query, or in a header with an innocent name.
    let url = Url::parse(&endpoint.base_url).ok();
    let query = Vec::from_iter(url.iter().flat_map(Url::query_pairs).map(|(_, value)| value));
    let possible = plain.iter().map(|it| it.value.expose()).chain(query.iter().map(|it| &**it));
    let possible = possible.filter(|value| value.len() >= MIN_POSSIBLE_KEY_BYTES);
    let secrets = known.filter(|key| key.len() >= MIN_SECRET_BYTES).chain(possible);
    // Some JSON writers escape slashes.
    secrets.fold(text.into(), |text: String, key| {
        text.replace(key, "[key]").replace(&key.replace('/', "\\/"), "[key]")
    })
}

/// Whether the server answered in something other than TLS, as one for `http://` does.
fn is_not_tls(error: &reqwest::Error) -> bool {
    causes(error).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidMessage(_))))
}

fn is_untrusted(error: &reqwest::Error) -> bool {
    causes(error).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}
