//! A session in Harbor's Agent Trajectory Interchange Format (ATIF).
//!
//! A step is one reply with its own tokens and cost, which a `View` does not keep. So this reads
//! the journal.

use std::collections::{BTreeMap, HashMap};

use musher_protocol::{
    AgentId, AgentSpec, Compaction, Entry, Media, Profile, Record, Reply, Seq, Source, Spend,
    Status, ToolCall, ToolOutput,
};
use musher_runtime::StoredSession;
use serde_json::{Map, Value, json};

/// The first version in which a trajectory can hold those of its sub-agents.
const SCHEMA_VERSION: &str = "ATIF-v1.7";

/// The root's trajectory, with each sub-agent's inside its parent's.
pub(super) fn trajectory(stored: &StoredSession, journal: &[Entry]) -> Value {
    let mut tree = Tree::default();
    journal.iter().for_each(|entry| tree.apply(entry));
    if let Some(root) = tree.agents.get_mut(&AgentId::ROOT) {
        root.status = stored.summary.status;
    }
    tree.take(AgentId::ROOT, stored).0
}

#[derive(Default)]
struct Tree<'a> {
    profiles: HashMap<Seq, &'a Profile>,
    agents: HashMap<AgentId, Agent<'a>>,
}

#[derive(Default)]
struct Agent<'a> {
    name: &'a str,
    profile: Option<&'a Profile>,
    /// The model that it has been given, and the one that stands in for it in this task.
    model: &'a str,
    fallback: Option<&'a str>,
    status: Status,
    /// Its own, without its descendants'.
    spend: Spend,
    steps: Vec<Step<'a>>,
    children: Vec<AgentId>,
    /// The children that were just given a task, by the call that next waits or finishes.
    delegated: Vec<AgentId>,
}

struct Step<'a> {
    entry: &'a Entry,
    /// All but its id, time and observation.
    fields: Value,
    calls: Vec<&'a ToolCall>,
    /// By the index of the call.
    results: BTreeMap<usize, Outcome<'a>>,
}

#[derive(Default)]
struct Outcome<'a> {
    output: Option<&'a ToolOutput>,
    delegated: Vec<AgentId>,
}

impl<'a> Tree<'a> {
    fn apply(&mut self, entry: &'a Entry) {
        match &entry.record {
            Record::Profiled(profile) => _ = self.profiles.insert(entry.seq, profile),
            Record::Created { root, .. } => self.assign(entry, root),
            Record::Assigned(task) => {
                let is_new = !self.agents.contains_key(&entry.agent);
                self.assign(entry, &task.spec);
                let parent = self.agents.entry(task.parent).or_default();
                parent.children.extend(is_new.then_some(entry.agent));
                // The person can resume a child too.
                if parent.has_open_call() {
                    parent.delegated.push(entry.agent);
                }
                if let Some(seq) = task.forked_at.filter(|_| is_new) {
                    let step = parent.steps.partition_point(|step| step.entry.seq < seq);
                    let note = format!("It starts from its parent's history, up to step {step}.");
                    self.agents.entry(entry.agent).or_default().note(entry, &note);
                }
            }
            _ => {}
        }
        if let Some(agent) = self.agents.get_mut(&entry.agent) {
            agent.apply(entry);
        }
    }

    fn assign(&mut self, entry: &'a Entry, spec: &'a AgentSpec) {
        let agent = self.agents.entry(entry.agent).or_default();
        (agent.name, agent.model, agent.fallback) = (&spec.name, spec.backend.name(), None);
        if agent.steps.is_empty() {
            let profile = self.profiles.get(&spec.profile).copied();
            agent.profile = profile;
            agent.note(entry, profile.map_or("", |it| &it.system));
        }
    }

    /// An agent's trajectory, and what it and its descendants spent.
    fn take(&mut self, id: AgentId, stored: &StoredSession) -> (Value, Spend) {
        let agent = self.agents.remove(&id).unwrap_or_default();
        let (mut children, mut spend) = (Vec::new(), agent.spend);
        for &child in &agent.children {
            let (trajectory, spent) = self.take(child, stored);
            children.push(trajectory);
            spend += spent;
        }
        let tools = agent.profile.iter().flat_map(|profile| &profile.tools).map(|tool| {
            json!({"type": "function", "function": {
                "name": tool.name, "description": tool.description, "parameters": tool.parameters,
            }})
        });
        let is_cut_off = !agent.status.has_ended() && stored.summary.status == Status::Suspended;
        let steps = agent.steps.iter().zip(1..).map(|(step, id)| step.render(id));
        let trajectory = object([
            ("schema_version", json!(SCHEMA_VERSION)),
            ("session_id", json!(stored.summary.id)),
            ("trajectory_id", json!(id)),
            (
                "agent",
                json!({
                    "name": "musher",
                    "version": env!("CARGO_PKG_VERSION"),
                    "model_name": agent.model,
                    "tool_definitions": Vec::from_iter(tools),
                    "extra": {"definition": agent.name},
                }),
            ),
            ("steps", steps.collect()),
            (
                "final_metrics",
                object([
                    ("total_prompt_tokens", json!(spend.tokens.input)),
                    ("total_completion_tokens", json!(spend.tokens.output)),
                    ("total_cost_usd", json!(spend.cost().usd)),
                    ("total_steps", json!(agent.steps.len())),
                    ("extra", object([("cost_estimated", flag(spend.cost().is_estimate))])),
                ]),
            ),
            ("extra", json!({"status": if is_cut_off { Status::Suspended } else { agent.status }})),
            ("subagent_trajectories", children.into()),
        ]);
        (trajectory, spend)
    }
}

impl<'a> Agent<'a> {
    fn apply(&mut self, entry: &'a Entry) {
        self.status = entry.record.status().unwrap_or(self.status);
        match &entry.record {
            Record::Configured { backend, .. } if backend.name() != self.model => {
                (self.model, self.fallback) = (backend.name(), None);
            }
            Record::FellBack { model, .. } | Record::Stalled { model, .. } => {
                self.fallback = Some(model);
            }
            Record::Prompted => self.fallback = None,
            Record::Heard { source, text, media, .. } => {
                let is_users = matches!(source, Source::Task | Source::Steer);
                let extra = object([("kind", json!(source)), ("attachments", names(media))]);
                let source = if is_users { "user" } else { "system" };
                self.push(entry, json!({"source": source, "message": text, "extra": extra}));
            }
            Record::Replied(reply) => self.reply(entry, reply),
            Record::CallWaiting { index, .. } => self.observe(*index, None),
            Record::CallFinished { index, output, .. } => self.observe(*index, Some(output)),
            Record::Compacted(compaction) => self.compact(entry, compaction),
            Record::Undone { prompt } => {
                let step = self.steps.partition_point(|step| step.entry.seq < *prompt);
                self.note(entry, &format!("The user undid what came after step {step}."));
            }
            _ => {}
        }
    }

    fn reply(&mut self, entry: &'a Entry, Reply { message, tokens, cost, .. }: &'a Reply) {
        self.spend += Spend::reply(*tokens, *cost);
        let metrics = object([
            ("prompt_tokens", json!(tokens.input)),
            ("completion_tokens", json!(tokens.output)),
            ("cost_usd", json!(cost.usd)),
        ]);
        let fields = object([
            ("source", json!("agent")),
            ("model_name", json!(self.fallback.unwrap_or(self.model))),
            ("message", json!(message.text())),
            ("reasoning_content", json!(Some(message.reasoning()).filter(|it| !it.is_empty()))),
            ("tool_calls", message.calls().map(tool_call).collect()),
            ("metrics", metrics),
        ]);
        let calls = message.calls().collect();
        self.steps.push(Step { entry, fields, calls, results: BTreeMap::new() });
    }

    /// Only an agent's step may have `metrics`, so what the summary took goes in `extra`.
    fn compact(&mut self, entry: &'a Entry, compaction: &Compaction) {
        let Compaction { summary, kept_from, tokens, cost, .. } = compaction;
        self.spend += Spend::reply(*tokens, *cost);
        let replaced = self.steps.partition_point(|step| step.entry.seq < *kept_from);
        let extra = json!({
            "context_management": {"type": "compaction", "boundary": "replace"},
            "replaces_up_to_step": replaced,
            "prompt_tokens": tokens.input, "completion_tokens": tokens.output, "cost_usd": cost.usd,
        });
        self.push(entry, json!({"source": "system", "message": summary, "extra": extra}));
    }

    fn observe(&mut self, index: usize, output: Option<&'a ToolOutput>) {
        let Some(step) = self.steps.iter_mut().rfind(|step| !step.calls.is_empty()) else { return };
        let outcome = step.results.entry(index).or_default();
        outcome.output = output;
        outcome.delegated.append(&mut self.delegated);
    }

    fn has_open_call(&self) -> bool {
        self.steps.last().is_some_and(|step| {
            step.results.values().filter(|it| it.output.is_some()).count() < step.calls.len()
        })
    }

    fn note(&mut self, entry: &'a Entry, text: &str) {
        self.push(entry, json!({"source": "system", "message": text}));
    }

    fn push(&mut self, entry: &'a Entry, fields: Value) {
        self.steps.push(Step { entry, fields, calls: Vec::new(), results: BTreeMap::new() });
    }
}

impl Step<'_> {
    fn render(&self, id: usize) -> Value {
        let results = self.results.iter().map(|(&index, Outcome { output, delegated })| {
            let children = delegated.iter().map(|id| json!({"trajectory_id": id}));
            let extra = output
                .map(|it| object([("is_error", flag(it.is_error)), ("media", names(&it.media))]));
            object([
                ("source_call_id", json!(self.calls.get(index).map(|call| &call.id))),
                ("content", json!(output.map(|it| &it.text))),
                ("subagent_trajectory_ref", children.collect()),
                ("extra", json!(extra)),
            ])
        });
        let time = jiff::Timestamp::from_millisecond(self.entry.at as i64).ok();
        let fields = self.fields.as_object().into_iter().flatten();
        let start = [("step_id", json!(id)), ("timestamp", json!(time.map(|it| it.to_string())))];
        let fields = fields.map(|(name, value)| (name.as_str(), value.clone()));
        let observation = ("observation", object([("results", results.collect())]));
        object(start.into_iter().chain(fields).chain([observation]))
    }
}

/// The format wants an object for arguments, so anything else that a model wrote goes in `extra`.
fn tool_call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    let parsed = serde_json::from_str::<Map<_, _>>(arguments).ok();
    let mut call = json!({"tool_call_id": id, "function_name": name, "arguments": {}});
    match parsed {
        Some(parsed) => call["arguments"] = parsed.into(),
        None => call["extra"] = json!({"unparsed_arguments": arguments}),
    }
    call
}

/// An object without those of `fields` that are null, an empty list or an empty object.
fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    fields.into_iter().filter(|(_, value)| !is_empty(value)).collect()
}

fn flag(is_set: bool) -> Value {
    json!(is_set.then_some(true))
}

fn names(media: &[Media]) -> Value {
    media.iter().map(|it| json!(it.name)).collect()
}
