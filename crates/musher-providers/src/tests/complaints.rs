//! From error responses to advice and retries.

use std::time::{Duration, SystemTime};

use musher_protocol::*;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::json;

use super::assert_says;
use crate::{complaint::Complaint, failure::Failure, fixtures::*};

fn error(status: u16, headers: &[(&'static str, &str)], body: impl ToString) -> ModelError {
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let (status, body) = (StatusCode::from_u16(status).unwrap(), body.to_string());
    let complaint =
        Complaint::from_response(status, &headers, body.as_bytes(), SystemTime::UNIX_EPOCH);
    let endpoint = endpoint(Api::OpenaiChat, "http://me:hunter2@host/v1?token=hunter2");
    Failure::from(complaint).explain(&endpoint, Some(KEY))
}

fn after_ms(millis: u64) -> Retry {
    Retry::After(Duration::from_millis(millis))
}

#[test]
fn only_failures_that_may_pass_are_retried_unless_the_server_says_otherwise() {
    for status in [408, 409, 429, 500, 503, 529] {
        assert_eq!(error(status, &[], "").retry, Retry::Soon);
        assert_eq!(error(status, &[("x-should-retry", "false")], "").retry, Retry::Never);
    }
    for status in [400, 404, 422] {
        assert_eq!(error(status, &[("retry-after", "1")], "").retry, Retry::Never);
    }
    assert_eq!([402, 403].map(|it| error(it, &[], "").retry), [Retry::Account, Retry::Forbidden]);
    assert_eq!(error(403, &[], "Your input was flagged").retry, Retry::Never);
    assert_says(&error(403, &[], "Credential should be scoped to a valid region"), "Set `region`");
    assert_eq!(error(400, &[("x-should-retry", "true")], "").retry, Retry::Soon);
}

#[test]
fn a_wait_is_read_in_each_form_that_servers_use() {
    let header = |value| error(429, &[("retry-after", value)], "").retry;
    assert_eq!(header("1.5"), after_ms(1500));
    assert_eq!(header("Thu, 01 Jan 1970 00:01:00 GMT"), after_ms(60_000));
    assert!(matches!(header("1e300"), Retry::After(wait) if wait.as_secs() > 86_400));
    for nonsense in ["-1", "NaN", "soon", ""] {
        assert_eq!(header(nonsense), Retry::Soon);
    }
    let both = [("retry-after", "9"), ("retry-after-ms", "250")];
    assert_eq!(error(429, &both, "").retry, after_ms(250));
    for (body, retry) in [
        ("[{\"error\": {\"details\": [{\"retryDelay\": \"34s\"}]}}]", after_ms(34_000)),
        ("Please try again in 20ms.", after_ms(20)),
        ("Please try again in 1m2.5s", after_ms(62_500)),
        ("Retry in 7 seconds", after_ms(7000)),
        ("Try again in a moment", Retry::Soon),
    ] {
        assert_eq!(error(429, &[], body).retry, retry, "{body}");
    }
}

#[test]
fn a_spent_quota_needs_the_person_but_a_quota_per_minute_does_not() {
    let quota =
        |code| json!({"error": {"message": "You exceeded your current quota", "code": code}});
    let spent = error(429, &[("retry-after", "1")], quota("insufficient_quota"));
    assert_eq!(spent.retry, Retry::Account);
    assert_says(&spent, "Add credit");
    for code in ["Arrearage", "budget_exceeded"] {
        let body = json!({"error": {"message": "No.", "code": code, "type": code}});
        assert_eq!(error(400, &[], body).retry, Retry::Account);
    }
    assert_eq!(error(429, &[], quota("RESOURCE_EXHAUSTED")).retry, Retry::Soon);
}

#[test]
fn a_spent_daily_quota_is_waited_for_until_its_reset() {
    let google = json!({"error": {"status": "RESOURCE_EXHAUSTED", "details": [
        {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]},
        {"retryDelay": "36s"},
    ]}});
    for (body, wait_s) in [
        (&*google.to_string(), 8 * 3600),
        ("Rate limit exceeded: free-models-per-day", 24 * 3600),
        ("Rate limit reached on tokens per day (TPD). Please try again in 9m38s.", 578),
    ] {
        assert_eq!(error(429, &[], body).retry, after_ms(wait_s * 1000), "{body}");
    }
    let in_stream = json!({"error": {"code": 429, "message": "free-models-per-day"}});
    assert_eq!(Complaint::from_event(&in_stream.to_string()).retry, after_ms(3_600_000));
}

#[test]
fn a_request_that_no_minute_has_room_for_asks_for_compaction() {
    for status in [413, 429] {
        let body = "Request too large for model `m` on tokens per minute (TPM): Limit 6000";
        let error = error(status, &[("retry-after", "1")], body);
        assert_eq!(error.retry, Retry::Compacted);
        assert_says(&error, "larger than the account's rate limit");
    }
    let message = "Quota exceeded for metric: free_tier_input_token_count, limit: 250000, model: m";
    let body = json!({"error": {"code": 429, "message": message}}).to_string();
    for (tokens, retry) in [(200_000, Retry::Soon), (300_000, Retry::Compacted)] {
        let mut complaint = Complaint::from_event(&body);
        complaint.weigh(tokens);
        assert_eq!(complaint.retry, retry);
    }
}

#[test]
fn an_overflow_asks_for_compaction_in_any_vendors_words_and_whatever_its_status() {
    for (status, body) in [
        (400, include_str!("captures/chat_overflow.json")),
        (400, "prompt is too long: 200001 tokens > 200000 maximum"),
        (500, "This model's maximum context length is 4096 tokens. Reduce max_tokens."),
        (400, "Your input exceeds the context window of this model."),
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed"),
        (
            400,
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        ),
        (400, "Please reduce the length of the messages or completion."),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length",
        ),
        (400, "{\"error\":{\"code\":\"1261\",\"message\":\"Prompt exceeds max length\"}}"),
        (413, ""),
    ] {
        let error = error(status, &[], body);
        assert_eq!(error.retry, Retry::Compacted, "{body}");
        assert_says(&error, "does not fit the model's context window");
    }
}

#[test]
fn errors_name_the_setting_that_mends_them() {
    assert_eq!(
        error(401, &[], json!({"error": {"message": "Bad key"}})).message,
        "acme/one: the key was refused (HTTP 401: Bad key). Check the key in ACME_KEY."
    );
    assert_eq!(error(401, &[("retry-after", "1")], "").retry, Retry::Reauthorized);
    assert_says(&error(400, &[], "'reasoning.effort' does not support 'max'"), "reasoning_effort");
    assert_says(&error(403, &[], ""), "ACME_KEY");
    assert_says(&error(404, &[], ""), "`one`, providers.acme.base_url (http://host/v1) and");
    assert_says(&error(400, &[], "max_tokens: 32000 > 8192"), "Set max_output_tokens");
    let relayed = json!({"error": {"message": "Provider error", "metadata": {"raw": "the cause"}}});
    assert_says(&error(400, &[], relayed), "Provider error: the cause");
}

#[test]
fn a_servers_words_are_quoted_as_one_short_line_with_no_part_of_the_key() {
    for padding in [0, 590] {
        let text = format!("{}\x1b[2J\n{KEY} {}", "x".repeat(padding), "y".repeat(9000));
        let escaped = json!({"odd": text}).to_string().replace('/', "\\/");
        for body in [json!({"error": text}).to_string(), escaped, text] {
            let message = error(401, &[], body).message;
            assert!(message.len() < 800 && !message.contains(['\x1b', '\n']), "{message}");
            assert!(!message.contains("sk-"), "{message}");
        }
    }
}
