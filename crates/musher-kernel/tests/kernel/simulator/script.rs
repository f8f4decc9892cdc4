//! A workflow's script: a few branches of steps, some of which depend on the order of all results.

use std::collections::BTreeMap;

use fastrand::Rng;
use musher_kernel::{Cue, Outcome};
use musher_protocol::{AgentId, Note, Step, StepResult, Stride, Workflow};
use serde_json::{Value, json};

use super::{dice::Dice, world::World};

/// Enough for the person to be told of a fan-out.
const WIDE: usize = 20;

/// A script's source is its seed and its edition. An edit changes only its first branch.
pub(super) fn workflow(dice: &mut Dice, edited: Option<&Workflow>) -> Workflow {
    let seed = edited.map_or_else(|| dice.rng.u64(..), |earlier| parse(earlier).0);
    let source = format!("{seed} {}", dice.pick(&[0, 0, 1]));
    Workflow { name: "script".into(), source, ..Workflow::default() }
}

fn parse(workflow: &Workflow) -> (u64, u64) {
    let mut numbers = workflow.source.split(' ').map(|it| it.parse().expect("a number"));
    numbers.next().zip(numbers.next()).expect("a seed and an edition")
}

/// It knows nothing but its source and the results that it has had.
pub(super) struct Script {
    seed: u64,
    edition: u64,
    results: usize,
    /// The branch and the place in it of each step that has no result yet.
    outstanding: BTreeMap<String, (u64, u64)>,
    stride: Stride,
}

impl Script {
    fn start(workflow: &Workflow) -> Self {
        let (seed, edition) = parse(workflow);
        let (outstanding, stride) = Default::default();
        let mut script = Self { seed, edition, results: 0, outstanding, stride };
        match Rng::with_seed(seed).u64(..10) {
            0 => (0..WIDE as u64).for_each(|at| script.ask((at, u64::MAX), task(at, json!({})))),
            width => (0..width % 5).for_each(|branch| script.go_on((branch, 0), &Value::Null)),
        }
        script
    }

    fn deliver(&mut self, key: &str, result: &StepResult) {
        let (branch, place) = self.outstanding.remove(key).expect("a script gets each result once");
        self.results += 1;
        self.stride.notes.push(Note::Log(self.results.to_string()));
        self.stride.progress.agents.ended = self.results as u32;
        if let Some(next) = place.checked_add(1) {
            self.go_on((branch, next), &result.output.parse().unwrap_or_default());
        }
    }

    fn go_on(&mut self, (branch, place): (u64, u64), previous: &Value) {
        let edition = if branch == 0 { self.edition } else { 0 };
        let mut rng = Rng::with_seed(self.seed ^ (branch << 8 | place << 16 | edition << 32));
        let (topic, child) =
            (if rng.bool() { self.results as u64 } else { 0 }, &previous["subagent_id"]);
        let step = match rng.u8(..16) {
            _ if place > 3 => return,
            _ if previous["worktree"].is_object() && rng.u8(..4) > 0 => {
                ("merge_subagent", json!({ "subagent_id": child, "verify": "make" }))
            }
            0 if place > 0 => return self.stride.end = Some(Err("line 1: Error".into())),
            1 | 2 if place > 0 => return,
            3..=6 => ("bash", json!({ "command": format!("make {topic}") })),
            7 if child.is_string() => task(topic, json!({ "resume": child })),
            8 => task(topic, json!({ "fork": true })),
            9 => task(topic, json!({ "agent": "unknown" })),
            10 if self.seed > 3 => {
                ("run_workflow", json!({ "script": format!("{} 0", rng.u8(..4)) }))
            }
            11..=13 => task(topic, json!({ "isolation": "worktree" })),
            _ => task(topic, json!({})),
        };
        self.ask((branch, place), step);
    }

    fn ask(&mut self, at: (u64, u64), (tool, arguments): (&str, Value)) {
        let key = format!("{at:?} {tool} {arguments}");
        self.outstanding.insert(key.clone(), at);
        self.stride.steps.push(Step { key, tool: tool.into(), arguments, likely_usd: Some(0.5) });
    }
}

fn task(topic: u64, mut fields: Value) -> (&'static str, Value) {
    fields["goal"] = format!("topic {topic}").into();
    ("delegate_task", fields)
}

impl World<'_> {
    pub(super) fn play_outcome(&mut self, agent: AgentId, cue: &Cue) -> Outcome {
        if let Cue::Start { workflow, .. } = cue {
            self.scripts.insert(agent, Script::start(workflow));
        }
        let script = self.scripts.get_mut(&agent).expect("a script is started before it goes on");
        if let Cue::Result { key, result } = cue {
            script.deliver(key, result);
        }
        let progress = script.stride.progress.clone();
        let mut stride =
            std::mem::replace(&mut script.stride, Stride { progress, ..Stride::default() });
        stride.end = stride.end.or_else(|| script.outstanding.is_empty().then(|| Ok("1".into())));
        Outcome::Strode(stride)
    }
}
