//! Tools whose schemas a vendor would refuse.

use std::sync::Arc;

use musher_protocol::*;
use musher_testkit::{Response, Server, Value, json};

use super::wire::Client;
use crate::{fixtures::*, schema::Repairs};

fn offering(schema: Value) -> ModelRequest {
    let mut request = request([Message::user("go")]);
    Arc::make_mut(&mut request.profile).tools[0].parameters = schema;
    request
}

fn repaired(schema: Value) -> Value {
    Repairs::default().of(&offering(schema).profile).tools[0].parameters.clone()
}

#[test]
fn a_profile_is_repaired_once_for_all_its_requests() {
    let repairs = Repairs::default();
    let [one, other] = ["a", "b"].map(|name| offering(json!({"properties": {name: {}}})).profile);
    assert!(Arc::ptr_eq(&repairs.of(&one), &repairs.of(&one)));
    let wanted = json!({"properties": {"b": {}}, "type": "object"});
    assert_eq!(repairs.of(&other).tools[0].parameters, wanted);
}

#[tokio::test]
async fn an_argument_with_an_odd_name_is_sent_under_another_and_comes_back_under_its_own() {
    let request = offering(json!({
        "type": "object", "required": ["$filter"],
        "properties": {"$filter": {"type": "string"}, "ids": {"type": "array"}},
    }));
    let server =
        Server::start(|_| Response::call("get_weather", json!({"_filter": "a", "ids": []})));
    for api in APIS {
        let reply = Client::new(&server, api).complete(&request).await.unwrap();
        let arguments = &reply.message.calls().next().unwrap().arguments;
        assert_eq!(arguments.parse::<Value>().unwrap(), json!({"$filter": "a", "ids": []}));
        let body = &server.requests().pop().unwrap().body;
        assert!(!body.contains("$filter") && body.contains("\"required\":[\"_filter\"]"), "{body}");
        assert!(body.contains("{\"type\":\"array\",\"items\":{}}"), "{body}");
    }
}

#[test]
fn names_that_would_clash_or_be_too_long_stay_apart() {
    let long = "é".repeat(99);
    let schema = repaired(json!({"properties": {"$a": {}, "@a": {}, "_a": {}, "": {}, long: {}}}));
    let names = Vec::from_iter(schema["properties"].as_object().unwrap().keys());
    assert!(names.len() == 5 && names.iter().any(|name| *name == "_a"), "{names:?}");
    assert!(names.iter().all(|name| name.is_ascii() && (1..=64).contains(&name.len())));
}

#[test]
fn alternatives_at_the_top_become_one_set_of_properties() {
    let schema = repaired(json!({
        "$defs": {"b": {"properties": {"kind": {"const": "b"}, "n": {}}}},
        "oneOf": [{"properties": {"kind": {"const": "a"}}}, {"$ref": "#/$defs/b"}],
    }));
    let kind = json!({"anyOf": [{"const": "a"}, {"const": "b"}]});
    assert_eq!(schema["properties"], json!({"kind": kind, "n": {}}));
    assert!(schema.get("oneOf").is_none());
}

#[test]
fn invalid_keywords_go_at_any_depth_and_valid_ones_stay() {
    for schema in [json!(null), json!({"type": "string", "required": 1, "enum": ["a"]})] {
        assert_eq!(repaired(schema), json!({"type": "object", "properties": {}}));
    }
    let nested = |it| json!({"type": "object", "properties": {"id": {"anyOf": [it]}}});
    for (given, expected) in [
        (json!({"type": ["array", "null"]}), json!({"type": ["array", "null"], "items": {}})),
        (json!({"items": [{"type": "int"}]}), json!({"items": {"anyOf": [{}]}})),
        (json!({"minimum": 0, "exclusiveMinimum": true, "required": true}), json!({"minimum": 0})),
        (json!({"$ref": "#/$defs/gone", "format": "uri"}), json!({"format": "uri"})),
        (json!({"$ref": "#"}), json!({"$ref": "#"})),
    ] {
        assert_eq!(repaired(nested(given)), nested(expected));
    }
}
