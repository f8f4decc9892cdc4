//! What a collector receives.

mod collector;
mod story;

use musher_protocol::{AgentId, Compaction, Record, Status, Tokens, ToolOutput};
use serde_json::{Value, json};

use self::{
    collector::Collector,
    story::{PRIVATE, ROOT, assigned, called, ended, replied, returned, tell, tree},
};

async fn spans_of(records: Vec<(AgentId, Record)>, variables: &[(&str, &str)]) -> Vec<Value> {
    let mut collector = Collector::start(&[]).await;
    let tracer = collector.tracer(variables);
    tell(&tracer, records);
    assert_eq!(tracer.flush().await, Ok(()));
    collector.spans()
}

fn attribute<'a>(span: &'a Value, key: &str) -> Option<&'a Value> {
    span["attributes"].as_array()?.iter().find(|it| it["key"] == key).map(|it| &it["value"])
}

/// The spans under `parent`, in order of their start, each with its error and its children.
fn outline(spans: &[Value], parent: &Value) -> String {
    let mut children = Vec::from_iter(spans.iter().filter(|it| it["parentSpanId"] == *parent));
    children.sort_by_key(|span| span["startTimeUnixNano"].as_str());
    let lines = children.into_iter().map(|span| {
        let error = attribute(span, "error.type").map(|it| format!(" !{}", it["stringValue"]));
        assert_eq!(error.is_some(), span["status"]["code"] == 2);
        let below = outline(spans, &span["spanId"]);
        let below: String = below.lines().map(|line| format!("  {line}\n")).collect();
        format!("{}{}\n{below}", span["name"], error.unwrap_or_default()).replace('"', "")
    });
    lines.collect()
}

fn calls(count: usize) -> impl Iterator<Item = (AgentId, Record)> {
    (0..count).flat_map(|_| [(ROOT, called("read")), (ROOT, returned(ToolOutput::default()))])
}

#[tokio::test]
async fn spans_nest_as_the_tree_does_and_hold_none_of_its_text() {
    let spans = spans_of(tree(), &[]).await;
    let expected = "\
invoke_agent default
  chat pro
  execute_tool delegate_task
  invoke_agent builder !timeout
    invoke_agent explore
      execute_tool read !tool_error
    chat vendor/small !transient
    chat vendor/small !context_overflow
    chat vendor/small !failed
    chat qwen:7b !cancelled
    chat qwen:7b !timeout
";
    assert_eq!(outline(&spans, &json!("")), expected);
    assert!(spans.iter().all(|span| span["traceId"] == spans[0]["traceId"]));
    assert!(!json!(spans).to_string().contains(PRIVATE));

    let chat = &spans[0];
    assert_eq!(attribute(chat, "gen_ai.provider.name").unwrap()["stringValue"], "gcp.gemini");
    assert_eq!(attribute(chat, "gen_ai.usage.input_tokens").unwrap()["intValue"], "900");
    assert_eq!(attribute(chat, "musher.cost_usd").unwrap()["doubleValue"], 0.25);
    assert_eq!(chat["startTimeUnixNano"], "1700000000002000000");
    assert_eq!(chat["endTimeUnixNano"], "1700000000003000000");
}

#[tokio::test]
async fn a_trace_can_begin_midway_and_a_suspension_ends_what_is_open() {
    let [child, grandchild] = [1, 2].map(AgentId::from_random);
    let records = vec![
        (ROOT, Record::Prompted),
        (child, assigned(ROOT, "builder")),
        (child, called("read")),
        (grandchild, assigned(child, "explore")),
        (ROOT, Record::Reopened),
        (child, returned(ToolOutput::default())),
        (grandchild, Record::Requested),
        (grandchild, replied()),
        ended(grandchild, child, Status::Completed),
        (child, called("bash")),
        (ROOT, Record::Suspended),
    ];
    let spans = spans_of(records, &[]).await;
    let expected = "\
invoke_agent default !suspended
  invoke_agent builder !suspended
    invoke_agent explore
      chat vendor/small
    execute_tool bash !suspended
";
    assert_eq!(outline(&spans, &json!("")), expected);
    assert_eq!(spans.last().unwrap()["endTimeUnixNano"], "1700000000011000000");
}

#[tokio::test]
async fn each_prompt_is_a_trace_unless_the_caller_has_one() {
    let prompts = || vec![(ROOT, Record::Prompted); 2];
    let own = spans_of(prompts(), &[]).await;
    assert_ne!(own[0]["traceId"], own[1]["traceId"]);

    let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "00ad6b7169203331");
    let joined = spans_of(prompts(), &[("TRACEPARENT", &format!("00-{trace}-{parent}-01"))]).await;
    let expected = "invoke_agent default\ninvoke_agent default !suspended\n";
    assert_eq!(outline(&joined, &json!(parent)), expected);
    assert!(joined.iter().all(|span| span["traceId"] == trace));
}

#[tokio::test]
async fn a_request_for_a_summary_is_marked_and_the_persons_compaction_begins_no_task() {
    let (summary, tokens) = (PRIVATE.into(), Tokens { input: 40, output: 1 });
    let compacted =
        Record::Compacted(Compaction { summary, kept_from: 1, tokens, ..Compaction::default() });
    assert!(spans_of(vec![(ROOT, compacted.clone())], &[]).await.is_empty());
    let spans = spans_of(vec![(ROOT, Record::Requested), (ROOT, compacted)], &[]).await;
    assert_eq!(attribute(&spans[0], "musher.purpose").unwrap()["stringValue"], "compaction");
    assert_eq!(attribute(&spans[0], "gen_ai.usage.input_tokens").unwrap()["intValue"], "40");
}

#[tokio::test]
async fn a_halted_turn_and_its_request_are_interrupted_unless_the_agent_goes_on() {
    let halted = [Record::Prompted, Record::Requested, Record::Halted];
    let gone_on = [Record::Requested, replied(), Record::Prompted];
    let records = [&halted[..], &halted, &gone_on].concat();
    let spans = spans_of(records.into_iter().map(|it| (ROOT, it)).collect(), &[]).await;
    let expected = "\
invoke_agent default !interrupted
  chat pro !interrupted
invoke_agent default
  chat pro !interrupted
  chat pro
invoke_agent default !suspended
";
    assert_eq!(outline(&spans, &json!("")), expected);
    assert_eq!(spans[2]["endTimeUnixNano"], "1700000000006000000");
}

#[tokio::test]
async fn a_request_has_the_users_headers_protocol_and_resource() {
    let mut collector = Collector::start(&[]).await;
    let tracer = collector.tracer(&[
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=core,service.name=overridden"),
        ("OTEL_SERVICE_NAME", "nightly"),
    ]);
    tell(&tracer, tree());
    tracer.flush().await.unwrap();
    let (head, body) = collector.requests.try_recv().unwrap();
    for line in ["post /v1/traces ", "x-key: a b\r", "content-type: application/x-protobuf\r"] {
        assert!(head.contains(line), "{head}");
    }
    let body = String::from_utf8_lossy(&body);
    assert!(body.contains("nightly") && body.contains("core") && !body.contains("overridden"));
}

#[tokio::test]
async fn a_busy_collector_is_asked_again_and_a_refusal_is_reported_once() {
    let collector = Collector::start(&[503, 200, 401]).await;
    let tracer = collector.tracer(&[]);
    tell(&tracer, calls(1));
    assert_eq!(tracer.flush().await, Ok(()));
    tell(&tracer, calls(1));
    assert!(tracer.flush().await.unwrap_err().contains("2 of the spans (it answered 401"));
    assert_eq!(tracer.flush().await, Ok(()));
}

#[tokio::test]
async fn a_full_batch_goes_unasked_and_a_silent_collector_holds_up_neither_work_nor_flush() {
    let mut collector = Collector::start(&[0]).await;
    let tracer = collector.tracer(&[("OTEL_EXPORTER_OTLP_TIMEOUT", "0")]);
    tell(&tracer, calls(600));
    collector.requests.recv().await.unwrap();
    tell(&tracer, calls(10_000));
    tokio::time::pause();
    assert!(tracer.flush().await.unwrap_err().contains("within 3 s"));
}

#[tokio::test]
async fn spans_beyond_the_queue_are_dropped_and_counted() {
    let mut collector = Collector::start(&[]).await;
    let tracer = collector.tracer(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")]);
    tell(&tracer, calls(8200));
    for _ in 0..16 {
        collector.requests.recv().await.unwrap();
    }
    assert!(tracer.flush().await.unwrap_err().contains("9 of the spans (it did not keep up)"));
}
