//! From efforts and sampling settings to each vendor's fields.

use std::sync::Arc;

use musher_protocol::{Api::*, Dialect as D, *};
use serde_json::{Value, json};

use super::bodies::body;
use crate::{fixtures::*, formats};

/// The fields that `sampling` adds to a request, or changes in it.
fn added(endpoint: &Endpoint, sampling: Sampling) -> Value {
    let mut request = request([]);
    Arc::make_mut(&mut request.profile).sampling = sampling;
    let mut tuned = formats::of(endpoint.api).body(endpoint, &request).into_value();
    let mut plain = endpoint.clone();
    plain.abilities.reasons = Some(false);
    let plain = body(&plain, []);
    tuned.as_object_mut().unwrap().retain(|name, value| plain[name] != *value);
    tuned
}

fn effort(effort: Effort) -> Sampling {
    Sampling { reasoning_effort: Some(effort), ..Sampling::default() }
}

fn warm() -> Sampling {
    Sampling { temperature: Some(0.5), top_p: Some(0.9), top_k: Some(4), ..Sampling::default() }
}

#[test]
fn an_effort_becomes_the_nearest_setting_that_the_model_has() {
    use Effort::{High, Low, Max, Minimal, None as Off, Xhigh};
    let named = |effort: &str| json!({"reasoning_effort": effort});
    let adaptive = |effort: &str| json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}});
    let gemini = |config: Value| json!({"generationConfig": {"thinkingConfig": config}});
    let budget = json!({"thinking": {"type": "enabled", "budget_tokens": 16_384}});
    let summed = json!({"reasoning": {"effort": "xhigh", "summary": "auto"}, "include": ["reasoning.encrypted_content"]});
    for (api, dialect, model, wanted, expected) in [
        (Anthropic, D::Anthropic, "claude-opus-5-6", Max, adaptive("max")),
        (Anthropic, D::Anthropic, "claude-opus-5-6", Off, adaptive("low")),
        (Anthropic, D::Anthropic, "claude-sonnet-4-6", Xhigh, adaptive("high")),
        (
            Anthropic,
            D::Anthropic,
            "claude-opus-4-8",
            Off,
            json!({"thinking": {"type": "disabled"}}),
        ),
        (Anthropic, D::Anthropic, "claude-opus-4-20250514", High, budget),
        (OpenaiResponses, D::Openai, "gpt-5.4", Max, summed),
        (OpenaiChat, D::Openai, "gpt-5.1", Minimal, named("low")),
        (OpenaiChat, D::Azure, "o3", Off, named("low")),
        (
            Gemini,
            D::Gemini,
            "gemini-3.8-flash",
            Max,
            gemini(json!({"includeThoughts": true, "thinkingLevel": "high"})),
        ),
        (
            Gemini,
            D::Gemini,
            "gemini-2.5-flash",
            Off,
            gemini(json!({"includeThoughts": false, "thinkingBudget": 0})),
        ),
        (
            Gemini,
            D::Gemini,
            "gemini-2.5-pro",
            Off,
            gemini(json!({"includeThoughts": true, "thinkingBudget": 2048})),
        ),
        (OpenaiChat, D::Openrouter, "any", Low, json!({"reasoning": {"effort": "low"}})),
        (OpenaiChat, D::Deepseek, "any", Off, json!({"thinking": {"type": "disabled"}})),
        (
            OpenaiChat,
            D::Zai,
            "any",
            Low,
            json!({"thinking": {"type": "enabled", "clear_thinking": false}}),
        ),
        (
            OpenaiChat,
            D::Vllm,
            "any",
            Off,
            json!({"chat_template_kwargs": {"enable_thinking": false}}),
        ),
        (OpenaiChat, D::Mistral, "any", Low, named("high")),
        (OpenaiChat, D::Groq, "qwen/qwen3-32b", High, json!({})),
        (OpenaiChat, D::Groq, "qwen/qwen3.8-27b", Off, named("none")),
        (OpenaiChat, D::Ollama, "any", Max, named("high")),
        (Ollama, D::Ollama, "any", Max, json!({"think": "high"})),
        (Ollama, D::Ollama, "any", Off, json!({"think": false})),
        (OpenaiChat, D::Xai, "grok-4-1-fast", High, json!({})),
        (OpenaiChat, D::Xai, "grok-4.3", High, named("high")),
    ] {
        let mut endpoint = vendor(api, dialect, model);
        assert_eq!(added(&endpoint, effort(wanted)), expected, "{dialect:?} {model}");
        endpoint.abilities.reasons = Some(false);
        assert_eq!(added(&endpoint, effort(wanted)), json!({}), "{dialect:?} {model}");
    }
}

#[test]
fn sampling_settings_go_only_where_they_are_taken() {
    let config = json!({"generationConfig": {"temperature": 0.5, "topP": 0.9, "topK": 4}});
    for (api, dialect, model, expected) in [
        (OpenaiChat, D::Vllm, "any", json!({"temperature": 0.5, "top_p": 0.9, "top_k": 4})),
        (OpenaiResponses, D::Openai, "gpt-4.1", json!({"temperature": 0.5, "top_p": 0.9})),
        (Anthropic, D::Anthropic, "claude-haiku-4-5", json!({"temperature": 0.5, "top_k": 4})),
        (Anthropic, D::Anthropic, "claude-opus-5", json!({})),
        (Gemini, D::Gemini, "any", config),
    ] {
        let mut endpoint = vendor(api, dialect, model);
        endpoint.abilities.reasons = Some(false);
        assert_eq!(added(&endpoint, warm()), expected, "{model}");
        endpoint.abilities.takes_sampling = Some(false);
        assert_eq!(added(&endpoint, warm()), json!({}), "{model}");
    }
    for endpoint in [vendor(OpenaiChat, D::Openai, "any"), vendor(Anthropic, D::Generic, "any")] {
        assert_eq!(added(&endpoint, warm().or(effort(Effort::Low))).get("temperature"), None);
    }
}

#[test]
fn an_agents_settings_come_before_its_models() {
    let endpoint = Endpoint { sampling: warm(), ..vendor(OpenaiChat, D::Generic, "any") };
    let own = Sampling { temperature: Some(0.1), ..Sampling::default() };
    assert_eq!(added(&endpoint, own), json!({"temperature": 0.1}));
    assert_eq!(body(&endpoint, [])["top_p"], 0.9);
}

#[test]
fn the_output_cap_has_the_name_that_the_server_knows_and_stays_within_the_models_limit() {
    let cap = |tokens| Sampling { max_output_tokens: Some(tokens), ..Sampling::default() };
    for (api, dialect, expected) in [
        (OpenaiChat, D::Openai, json!({"max_completion_tokens": 90_000})),
        (OpenaiChat, D::Mistral, json!({"max_tokens": 90_000})),
        (OpenaiResponses, D::Openai, json!({"max_output_tokens": 90_000})),
        (Anthropic, D::Anthropic, json!({"max_tokens": 90_000})),
        (Gemini, D::Gemini, json!({"generationConfig": {"maxOutputTokens": 90_000}})),
    ] {
        let mut endpoint = vendor(api, dialect, "any");
        endpoint.abilities.output_limit = Some(90_000);
        assert_eq!(added(&endpoint, cap(u64::MAX)), expected);
    }
    let mut claude = vendor(Anthropic, D::Anthropic, "claude-haiku-4-5");
    assert_eq!(
        added(&claude, cap(4000).or(effort(Effort::Max)))["thinking"]["budget_tokens"],
        3000
    );
    assert_eq!(added(&claude, cap(1000).or(effort(Effort::Max))).get("thinking"), None);
    assert_eq!(body(&claude, [])["max_tokens"], 64_000);
    claude.abilities.context_window = Some(16_000);
    assert_eq!(body(&claude, [])["max_tokens"], 4000);
}

#[test]
fn kimi_minimax_and_qwen_are_asked_to_reason_in_their_own_ways() {
    let kimi = |model| added(&vendor(OpenaiChat, D::Kimi, model), effort(Effort::Xhigh));
    assert_eq!(kimi("kimi-k3.1-pro"), json!({"reasoning_effort": "high"}));
    assert_eq!(kimi("kimi-k2.7-code"), json!({}));
    let qwen = vendor(OpenaiChat, D::Qwen, "qwen4-max");
    assert_eq!(added(&qwen, effort(Effort::None)), json!({"enable_thinking": false}));
    assert_eq!(added(&qwen, effort(Effort::Max))["reasoning_effort"], "xhigh");
    assert_eq!(body(&qwen, [])["tool_stream"], true);
    let minimax = vendor(Anthropic, D::Minimax, "MiniMax-M3");
    assert_eq!(body(&minimax, [])["thinking"], json!({"type": "adaptive"}));
    assert_eq!(added(&minimax, effort(Effort::High)), json!({}));
}

#[test]
fn a_default_request_asks_for_visible_reasoning_and_the_advised_output_limit() {
    let default = |api, dialect, model| {
        let mut endpoint = vendor(api, dialect, model);
        (endpoint.abilities.reasons, endpoint.abilities.output_limit) = (Some(true), Some(128_000));
        body(&endpoint, [])
    };
    let opus = default(Anthropic, D::Anthropic, "claude-opus-5-5");
    assert_eq!(opus["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    assert_eq!((&opus["max_tokens"], opus.get("output_config")), (&json!(128_000), None));
    assert_eq!(default(Anthropic, D::Anthropic, "claude-haiku-4-5")["thinking"]["type"], "enabled");
    let other = default(Anthropic, D::Generic, "other");
    assert_eq!((&other["max_tokens"], other.get("thinking")), (&json!(32_000), None));
    let gpt = default(OpenaiResponses, D::Openai, "gpt-6.2-sol");
    assert_eq!(
        (&gpt["reasoning"], gpt.get("max_output_tokens")),
        (&json!({"summary": "auto"}), None)
    );

    let haiku = vendor(Anthropic, D::Anthropic, "claude-haiku-4-5");
    assert_eq!(added(&haiku, warm()), json!({"temperature": 0.5, "top_k": 4}));
}
