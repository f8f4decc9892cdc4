//! From histories to request bodies. No request is sent.

use musher_protocol::*;
use serde_json::{Value, json};

use super::streams::{chat, events, messages};
use crate::{address, fixtures::*, formats};

const LOCAL: &str = "http://localhost/v1";

pub(super) fn body(endpoint: &Endpoint, history: impl IntoIterator<Item = Message>) -> Value {
    formats::of(endpoint.api).body(endpoint, &request(history)).into_value()
}

/// `reply` as it goes back to the model that wrote it, and as it goes to another.
fn sent_back(api: Api, reply: Reply) -> [Value; 2] {
    ["one", "other"].map(|model| {
        let endpoint = Endpoint { model: model.into(), ..endpoint(api, LOCAL) };
        let body = body(&endpoint, answered(reply.message.clone(), "ok"));
        match api {
            Api::OpenaiChat | Api::Ollama => body["messages"][1].clone(),
            Api::Anthropic => body["messages"][0].clone(),
            Api::OpenaiResponses => body["input"].clone(),
            Api::Gemini => body["contents"][0]["parts"].clone(),
        }
    })
}

#[test]
fn a_base_url_may_have_a_final_slash_a_query_and_where_vendors_omit_it_no_version() {
    let url = |api, dialect, base: &str| {
        let endpoint = Endpoint { dialect, ..endpoint(api, base) };
        address::completion_url(&endpoint).map(String::from).unwrap_or_default()
    };
    for base in ["http://h/x", "http://h/x/", "http://h/x/v1", "http://h/x/v1/"] {
        assert_eq!(url(Api::Anthropic, Dialect::Generic, base), "http://h/x/v1/messages");
    }
    for base in ["http://h", "http://h/openai/", "http://h/openai/v1"] {
        assert_eq!(url(Api::OpenaiResponses, Dialect::Azure, base), "http://h/openai/v1/responses");
    }
    assert_eq!(
        url(Api::OpenaiChat, Dialect::Azure, "http://h/openai/deployments/d/?api-version=2"),
        "http://h/openai/deployments/d/chat/completions?api-version=2"
    );
    assert_eq!(url(Api::OpenaiChat, Dialect::Generic, "localhost:8080/v1"), "");
    let gemini = Endpoint { model: "models/../a?b".into(), ..endpoint(Api::Gemini, "http://h") };
    assert_eq!(
        address::completion_url(&gemini).unwrap().as_str(),
        "http://h/v1beta/models/..%2Fa%3Fb:streamGenerateContent?alt=sse"
    );
}

#[test]
fn a_key_goes_in_its_vendors_header_and_a_token_always_as_a_bearer() {
    for (api, dialect, name, value) in [
        (Api::OpenaiChat, Dialect::Generic, "authorization", "Bearer k"),
        (Api::OpenaiResponses, Dialect::Openai, "authorization", "Bearer k"),
        (Api::OpenaiResponses, Dialect::Azure, "api-key", "k"),
        (Api::Anthropic, Dialect::Anthropic, "x-api-key", "k"),
        (Api::Gemini, Dialect::Gemini, "x-goog-api-key", "k"),
    ] {
        let credentials = |endpoint: &Endpoint| {
            let headers = address::headers(endpoint, Some("k")).unwrap();
            let secret = headers.iter().filter(|(_, value)| value.is_sensitive());
            Vec::from_iter(secret.map(|(name, it)| format!("{name}: {}", it.to_str().unwrap())))
        };
        let mut endpoint = vendor(api, dialect, "one");
        assert_eq!(credentials(&endpoint), [format!("{name}: {value}")]);
        endpoint.key = KeySource::OAuth(OAuthSettings::default());
        assert_eq!(credentials(&endpoint), ["authorization: Bearer k"]);
    }
}

#[test]
fn anthropic_caches_the_prompt_this_request_and_the_one_before() {
    let turn = |id| answered(assistant([call(id, "f", "{}")]), "ok");
    let history = [vec![Message::user("go")], turn("a"), turn("b"), vec![Message::user("steer")]];
    let body = body(&endpoint(Api::Anthropic, LOCAL), history.concat());
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
    for block in ["/system/0", "/messages/2/content/0", "/messages/4/content/1"] {
        assert_eq!(body.pointer(block).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
}

#[test]
fn signed_thinking_goes_back_unchanged_and_only_to_its_author() {
    let start = json!({"type": "thinking", "thinking": "", "signature": ""});
    let thought = json!({"type": "thinking_delta", "thinking": "hm"});
    let (redacted, text) = (
        json!({"type": "redacted_thinking", "data": "xyz"}),
        json!({"type": "text", "text": "hi"}),
    );
    let reply = messages(&[
        &[start.clone(), thought.clone(), json!({"type": "signature_delta", "signature": "s"})],
        std::slice::from_ref(&redacted),
        std::slice::from_ref(&text),
        &[start, thought],
    ]);
    let [own, other] = sent_back(Api::Anthropic, reply);
    let signed = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
    assert_eq!(own["content"], json!([signed, redacted, text]));
    assert_eq!(other["content"], json!([text]));
}

#[test]
fn chat_reasoning_goes_back_in_the_field_that_it_came_in_and_only_to_its_author() {
    for (field, text) in
        [("reasoning", "hm"), ("reasoning_content", "hm"), ("reasoning_content", "")]
    {
        let reply = chat([json!({field: text}), json!({"content": "hi"})]);
        let [own, other] = sent_back(Api::OpenaiChat, reply);
        assert_eq!(own, json!({"role": "assistant", "content": "hi", field: text}));
        assert_eq!(other, json!({"role": "assistant", "content": "hi"}));
    }
}

#[test]
fn reasoning_details_go_back_whole_and_signatures_go_back_with_their_calls() {
    let detail = |text, signature: Value| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = json!({"type": "reasoning.encrypted", "data": "xyz"});
    let extra = json!({"google": {"thought_signature": "s"}});
    let function = json!({"name": "f", "arguments": "{}"});
    let reply = chat([
        json!({"reasoning": "h", "reasoning_details": [detail("h", Value::Null)]}),
        json!({"reasoning": "m", "reasoning_details": [detail("m", "s".into()), sealed]}),
        json!({"tool_calls": [{"function": function, "extra_content": extra}, {"function": function}]}),
    ]);
    let [own, other] = sent_back(Api::OpenaiChat, reply);
    assert_eq!(own["reasoning_details"], json!([detail("hm", "s".into()), sealed]));
    assert_eq!(own["tool_calls"][0]["extra_content"], extra);
    assert_eq!(
        own["tool_calls"][1],
        json!({"type": "function", "id": "call_2", "function": function})
    );
    assert!(!other.to_string().contains("signature"), "{other}");
}

#[test]
fn each_strict_server_gets_what_it_demands_of_a_foreign_history() {
    let body_for = |dialect| {
        let history = answered(assistant([call("toolu_01", "f", "{}")]), "ok");
        let endpoint = vendor(Api::OpenaiChat, dialect, "anthropic/claude");
        body(&endpoint, history.into_iter().chain([Message::user("steer")]))
    };
    let mistral = body_for(Dialect::Mistral);
    assert_eq!(mistral["messages"][2]["tool_call_id"], "c00000001");
    assert_eq!(mistral["messages"][3]["role"], "assistant");
    assert_eq!(mistral.get("stream_options"), None);
    assert_eq!(body_for(Dialect::Deepseek)["messages"][1]["reasoning_content"], "");
    assert_eq!(body_for(Dialect::Openrouter)["cache_control"]["type"], "ephemeral");
    assert!(body_for(Dialect::Gemini).to_string().contains("skip_thought"));
    let plain = body_for(Dialect::Generic).to_string();
    for oddity in ["c00000001", "no reply", "reasoning", "cache_control", "extra_content"] {
        assert!(!plain.contains(oddity), "{plain}");
    }
}

#[test]
fn mistrals_thinking_goes_back_as_a_piece_of_the_content() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
    let reply = chat([json!({"content": [thinking]}), json!({"content": "hi"})]);
    let [own, other] = sent_back(Api::OpenaiChat, reply);
    assert_eq!(own["content"], json!([thinking, {"type": "text", "text": "hi"}]));
    assert_eq!(other["content"], "hi");
}

/// A Responses reply whose items come only in its last event.
fn responses_items(output: Value) -> [Value; 2] {
    let end = json!({"type": "response.completed", "response": {"output": output}});
    sent_back(Api::OpenaiResponses, events(Api::OpenaiResponses, [end]).unwrap())
}

fn said(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "status": "completed", "id": "msg_1",
        "phase": "commentary", "content": [{"type": "output_text", "text": text, "annotations": []}]})
}

#[test]
fn encrypted_reasoning_goes_back_with_the_id_and_phase_of_what_followed_it() {
    let thought =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{}"});
    let [own, other] = responses_items(json!([thought, said("hi"), call]));
    assert_eq!(own.as_array().unwrap()[..3], [thought.clone(), said("hi"), call.clone()]);
    for private in ["rs_1", "msg_1", "fc_1", "phase"] {
        assert!(!other.to_string().contains(private), "{other}");
    }

    let unsealed = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    for output in [json!([thought]), json!([thought, said(" "), call]), json!([unsealed, call])] {
        let [own, _] = responses_items(output);
        assert!(!own.to_string().contains("\"id\""), "half of a pair went back: {own}");
    }
    assert_eq!(responses_items(json!([said("hi")]))[0][0]["phase"], "commentary");
}

#[test]
fn a_thought_signature_goes_back_on_its_part_and_another_model_gets_the_stand_in() {
    let sent = |parts: Value| {
        let chunk = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]});
        sent_back(Api::Gemini, events(Api::Gemini, [chunk]).unwrap())
    };
    let call = |id| json!({"id": id, "name": "f", "args": {}});
    let unnamed = json!({"name": "f"});
    let [own, other] = sent(json!([{"text": "hm", "thought": true}, {"text": "hi"},
        {"functionCall": unnamed, "thoughtSignature": "s"}, {"functionCall": unnamed}]));
    let expected = |signature| {
        json!([{"text": "hi"}, {"functionCall": call("call_1"), "thoughtSignature": signature},
            {"functionCall": call("call_2")}])
    };
    assert_eq!((own, other), (expected("s"), expected("skip_thought_signature_validator")));
    let [own, other] = sent(json!([{"text": "hi"}, {"text": "", "thoughtSignature": "s"}]));
    assert_eq!(own, json!([{"text": "hi", "thoughtSignature": "s"}]));
    assert_eq!(other, json!([{"text": "hi"}]));
}

#[test]
fn gemini_gets_schemas_without_references_or_keywords_that_it_refuses() {
    let schema = json!({
        "$schema": "draft", "type": "object", "required": ["const", "gone"],
        "$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}},
        "properties": {
            "const": {"oneOf": [{"const": "a"}, {"type": "integer", "exclusiveMinimum": 0}]},
            "tree": {"allOf": [{"$ref": "#/$defs/node"}], "description": "A tree."},
            "list": {"type": "array", "uniqueItems": true},
        },
    });
    let narrow = json!({"type": "object", "required": ["const"], "properties": {
        "const": {"anyOf": [{"enum": ["a"]}, {"type": "integer"}]},
        "tree": {"type": "object", "properties": {"next": {"type": "object"}}, "description": "A tree."},
        "list": {"type": "array", "items": {}},
    }});
    let mut request = request([]);
    std::sync::Arc::make_mut(&mut request.profile).tools[0].parameters = schema;
    for (api, place) in [
        (Api::Gemini, "/tools/0/functionDeclarations/0/parametersJsonSchema"),
        (Api::OpenaiChat, "/tools/0/function/parameters"),
    ] {
        let body =
            formats::of(api).body(&vendor(api, Dialect::Gemini, "one"), &request).into_value();
        assert_eq!(body.pointer(place), Some(&narrow));
    }
}

#[test]
fn a_gateways_fields_merge_into_the_body_and_its_betas_join_mushers() {
    let mut endpoint = vendor(Api::Anthropic, Dialect::Anthropic, "one");
    let patch =
        json!({"stream_options": {"more": 1}, "store": null, "model": "two", "tools": null});
    endpoint.access.extra_body = patch.as_object().unwrap().clone();
    let own = json!({"model": "one", "stream_options": {"include_usage": true}, "store": false});
    let merged = json!({"model": "two", "stream_options": {"include_usage": true, "more": 1}, "messages": ["own"]});
    let sent = |endpoint: &_| {
        crate::format::Body::new(own.clone(), &["own"], &["own"]).adapted(endpoint).into_value()
    };
    assert_eq!(sent(&endpoint), merged);

    let (name, value) = ("Anthropic-Beta".into(), Secret::new("theirs"));
    endpoint.access.headers.push(Header { name, value, is_secret: false });
    endpoint.key = KeySource::OAuth(OAuthSettings::default());
    assert_eq!(
        address::headers(&endpoint, None).unwrap()["anthropic-beta"],
        "oauth-2025-04-20,theirs"
    );
}
