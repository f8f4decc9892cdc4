//! Reads what a server says has gone wrong. No two agree on the shape.

use std::time::{Duration, SystemTime};

use musher_protocol::{
    Retry,
    limits::{self, RETRY_AFTER_CAP_MS},
};
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

/// Bytes that are read of a body that is an error, or not a stream.
pub(crate) const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// Few servers have a code for an overflow, so their wording is all there is to go by.
const OVERFLOW_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "exceeds the context window",
    "exceed context limit",
    "input token count",
    "maximum context length",
    "exceeds the available context size",
    "context size has been exceeded",
    "context length exceeded",
    "model_context_window_exceeded",
    "maximum prompt length",
    "maximum model length",
    "reduce the length of the messages",
    "greater than the context length",
    "exceeds the context length",
    "context length of only",
    "prompt exceeds max length",
    "prompt too long",
    "input is too long",
    "input tokens exceed",
    "exceeded model token limit",
    "context window exceeds limit",
];
/// Not "exceeded your current quota", which Gemini also says of a limit per minute.
const NO_CREDIT_SIGNS: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance is too low",
    "insufficient balance",
    "spend limit",
    "spend_limit",
    "spending limit",
    "api usage limits",
    "key limit exceeded",
    "arrearage",
    "budget_exceeded",
    "budget has been exceeded",
    "exceeded_current_quota",
    "insufficient credits",
    "subscription_sharing_usage_limit_exceeded",
    NOT_IN_TIER_SIGN,
];
/// Gemini, of a model that the free tier lacks.
const NOT_IN_TIER_SIGN: &str = "limit: 0,";
/// A 403 from a content filter or a firewall is about the request, not the account.
const FILTER_SIGNS: &[&str] = &["moderation", "flagged", "guardrail", "</"];
pub(crate) const OUTPUT_CAP_SIGNS: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];
/// How those say it that answer a wrong model, or a model in the wrong region, with 400.
const UNKNOWN_MODEL_SIGNS: &[&str] = &[
    "model identifier is invalid",
    "on-demand throughput",
    "not servable in region",
    "not a valid model",
    "invalid model",
    "unknown model",
    "model not exist",
    "model_not_found",
];
const RATE_LIMIT_SIGNS: &[&str] = &["rate limit", "rate_limit", "too_many_requests", "slow_down"];
/// The settings that a model may refuse, as their errors name them.
const SETTING_SIGNS: &[&str] =
    &["effort", "thinking.type", "thinking level", "temperature", "top_p", "top_k"];
/// How servers say that they could not parse the model's tool call.
const BAD_CALL_SIGNS: &[&str] =
    &["tool_use_failed", "output_parse_failed", "error parsing tool call"];
const DAILY_SIGNS: &[&str] = &["per day", "per-day", "perday", "daily"];
/// The wait for a daily quota where the time is not known.
const LIKELY_RESET: Duration = Duration::from_secs(3600);
/// What comes before a wait that is given only in the body.
const WAIT_SIGNS: &[&str] = &["\"retrydelay\":", "try again in", "retry in", "retry after"];

#[derive(Debug)]
pub(crate) struct Complaint {
    /// Absent for an error under status 200.
    pub(crate) status: Option<u16>,
    pub(crate) cause: Cause,
    /// In the server's words.
    pub(crate) message: String,
    pub(crate) retry: Retry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Overflow,
    NoCredit,
    Key,
    Forbidden,
    NotFound,
    /// The reply's cap is not one that the model takes.
    OutputCap,
    /// The reasoning effort or a sampling setting is not one that the model takes.
    Setting,
    /// No wait will get a request of this size under the rate limit.
    TooLarge,
    /// The model wrote a tool call that the server could not parse.
    BadCall,
    /// Anything else that is wrong with the request.
    Rejected,
    RateLimit,
    Overload,
    /// Any other fault in the server.
    Passing,
}

impl Complaint {
    pub(crate) fn from_response(
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
        now: SystemTime,
    ) -> Self {
        let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
        let seconds = |name, scale: f64| wait_of(header(name)?.parse::<f64>().ok()? * scale);
        let date = || httpdate::parse_http_date(header("retry-after")?).ok();
        let wait = seconds("retry-after-ms", 0.001)
            .or_else(|| seconds("retry-after", 1.0))
            .or_else(|| date()?.duration_since(now).ok());
        let should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        Self::read(
            Some(status.as_u16()),
            &String::from_utf8_lossy(body),
            wait,
            should_retry,
            Some(now),
        )
    }

    /// From an event that is known to be an error.
    pub(crate) fn from_event(data: &str) -> Self {
        Self::read(None, data, None, None, None)
    }

    /// The error in a body that came under status 200, if it is one.
    pub(crate) fn within(body: &str) -> Option<Self> {
        let value: Value = serde_json::from_str(body).ok()?;
        is_error(value.get(0).unwrap_or(&value)).then(|| Self::from_event(body))
    }

    /// Gemini has the same words for a full minute and for a request that no minute has room for.
    pub(crate) fn weigh(&mut self, request_tokens: u64) {
        let rest = self.message.split_once("input_token_count, limit: ").unwrap_or_default().1;
        let limit = rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok());
        if self.cause == Cause::RateLimit && limit.is_some_and(|it: u64| it < request_tokens) {
            (self.cause, self.retry) = (Cause::TooLarge, Retry::Compacted);
        }
    }

    fn read(
        status: Option<u16>,
        body: &str,
        wait: Option<Duration>,
        should_retry: Option<bool>,
        now: Option<SystemTime>,
    ) -> Self {
        let value: Value = serde_json::from_str(body).unwrap_or_default();
        let outer = value.get(0).unwrap_or(&value);
        let error = outer.get("error").filter(|error| error.is_object()).unwrap_or(outer);
        let words = body.to_ascii_lowercase();
        let cause = cause_of(status.or_else(|| implied_status(error)), &words);
        let may_pass = matches!(cause, Cause::RateLimit | Cause::Overload | Cause::Passing);
        let wait = wait.or_else(|| wait_in(&words));
        let retry = match cause {
            Cause::Overflow | Cause::TooLarge => Retry::Compacted,
            Cause::RateLimit if DAILY_SIGNS.iter().any(|sign| words.contains(sign)) => {
                Retry::After(until_reset(&words, wait, now))
            }
            Cause::Key => Retry::Reauthorized,
            Cause::NoCredit if words.contains(NOT_IN_TIER_SIGN) => Retry::Forbidden,
            Cause::NoCredit => Retry::Account,
            Cause::Forbidden if !FILTER_SIGNS.iter().any(|sign| words.contains(sign)) => {
                Retry::Forbidden
            }
            _ if !should_retry.unwrap_or(may_pass) => Retry::Never,
            _ => wait.map_or(Retry::Soon, Retry::After),
        };
        Self { status, cause, message: message_of(error).unwrap_or_else(|| body.into()), retry }
    }
}

/// Whether an event or a body reports an error, in any format.
pub(crate) fn is_error(json: &Value) -> bool {
    !json["error"].is_null() || json["object"] == "error" || json["type"] == "error"
}

fn message_of(error: &Value) -> Option<String> {
    let message =
        ["message", "Message", "error", "detail"].iter().find_map(|field| error[field].as_str())?;
    // A gateway's own message is generic, and the upstream server's is here.
    Some(match error["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{message}: {upstream}"),
        None => message.into(),
    })
}

/// The status that an error inside a stream would have had outside one.
fn implied_status(error: &Value) -> Option<u16> {
    let code = error["code"].as_u64().filter(|code| (400..600).contains(code));
    let name = error["code"].as_str().unwrap_or_default();
    code.map(|code| code as u16).or(match error["type"].as_str() {
        _ if name == "rate_limit_exceeded" => Some(429),
        _ if ["invalid", "image", "policy"].iter().any(|sign| name.contains(sign)) => Some(400),
        Some("invalid_request_error") => Some(400),
        Some("authentication_error") => Some(401),
        Some("permission_error") => Some(403),
        Some("not_found_error") => Some(404),
        Some("request_too_large") => Some(413),
        Some("rate_limit_error") => Some(429),
        _ => None,
    })
}

fn cause_of(status: Option<u16>, words: &str) -> Cause {
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    match status {
        _ if says(BAD_CALL_SIGNS) => Cause::BadCall,
        _ if says(NO_CREDIT_SIGNS) => Cause::NoCredit,
        _ if says(&["request too large for"]) => Cause::TooLarge,
        Some(429) => Cause::RateLimit,
        Some(408 | 409) => Cause::Passing,
        _ if says(OVERFLOW_SIGNS) => Cause::Overflow,
        Some(503 | 529) => Cause::Overload,
        None | Some(500..) if says(&["overloaded"]) => Cause::Overload,
        None if says(RATE_LIMIT_SIGNS) => Cause::RateLimit,
        None | Some(500..) => Cause::Passing,
        Some(401) => Cause::Key,
        Some(402) => Cause::NoCredit,
        Some(403) => Cause::Forbidden,
        Some(404 | 405) => Cause::NotFound,
        Some(413) => Cause::Overflow,
        // Gemini and xAI answer a bad key with 400.
        Some(_) if says(&["api key", "api_key", "organization has been disabled"]) => Cause::Key,
        Some(_) if says(UNKNOWN_MODEL_SIGNS) => Cause::NotFound,
        Some(_) if says(OUTPUT_CAP_SIGNS) => Cause::OutputCap,
        Some(_) if says(SETTING_SIGNS) => Cause::Setting,
        Some(_) => Cause::Rejected,
    }
}

/// The wait for a spent daily quota. Google's ends at midnight in California, whatever short wait it
/// names. Others name the real wait, or reset at midnight UTC.
fn until_reset(words: &str, named: Option<Duration>, now: Option<SystemTime>) -> Duration {
    const DAY_S: u64 = 86_400;
    let is_google = words.contains("resource_exhausted");
    let reset_s = if is_google { 8 * 3600 } else { 0 };
    let until_midnight = || {
        let now_s = now?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        Some(Duration::from_secs(DAY_S - (now_s + DAY_S - reset_s) % DAY_S))
    };
    let real = named.filter(|wait| !is_google || wait.as_millis() > RETRY_AFTER_CAP_MS.into());
    real.or_else(until_midnight).unwrap_or(LIKELY_RESET)
}

/// Finds a wait such as `20ms`, `1.5s`, `6m0s` or `7 seconds`.
fn wait_in(words: &str) -> Option<Duration> {
    let (_, rest) = WAIT_SIGNS.iter().find_map(|sign| words.split_once(sign))?;
    let (mut rest, mut total_s) = (rest.trim_start_matches([' ', '"']), None);
    while rest.starts_with(|c: char| c.is_ascii_digit()) {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let after = after.trim_start();
        let unit_end = after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len());
        let unit_s = match &after[..unit_end] {
            "ms" => 0.001,
            "s" | "second" | "seconds" => 1.0,
            "m" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => return None,
        };
        *total_s.get_or_insert(0.0) += number.parse::<f64>().ok()? * unit_s;
        rest = &after[unit_end..];
    }
    wait_of(total_s?)
}

fn wait_of(seconds: f64) -> Option<Duration> {
    (seconds >= 0.0).then(|| limits::duration(seconds))
}
