//! A driver whose model, tools and clock are moved by hand.

use std::sync::Arc;

use musher_kernel::{Ask, Configuration, Effect, Kernel, OpId, Outcome, Settings, Work};
use musher_protocol::{
    AgentId, AgentResult, Entry, Isolation, Limits, Millis, Mode, Record, RequestId, Seq, Source,
    Status, ToolOutcome, ToolRequest, Transcript, Worktree,
};
use serde_json::Value;

use crate::fixtures::{self, START, WORKSPACE};

pub(super) const ROOT: AgentId = AgentId::ROOT;

pub(super) struct Bench {
    pub(super) kernel: Kernel,
    pub(super) journal: Vec<Entry>,
    pub(super) settings: Settings,
    /// Operations that wait for the test to settle them.
    pub(super) ops: Vec<(OpId, Work)>,
    pub(super) cancelled: Vec<OpId>,
    pub(super) aborted: Vec<OpId>,
    pub(super) ended_commands: Vec<(AgentId, Seq)>,
    /// Whether clean-ups wait for the test too.
    pub(super) holds_cleanups: bool,
    now: Millis,
}

impl Bench {
    /// An attended session whose root has been prompted, and waits for its model.
    pub(super) fn new(limits: Limits) -> Self {
        Self::with(Settings { limits, is_attended: true, ..Settings::default() })
    }

    pub(super) fn with(settings: Settings) -> Self {
        let (root, workspace) = (fixtures::root(), WORKSPACE.into());
        let mut bench = Self {
            kernel: Kernel::create(settings.clone(), START, root, Mode::Auto, workspace),
            journal: Vec::new(),
            settings,
            ops: Vec::new(),
            cancelled: Vec::new(),
            aborted: Vec::new(),
            ended_commands: Vec::new(),
            holds_cleanups: false,
            now: START,
        };
        bench.prompt("begin");
        bench
    }

    pub(super) fn usual() -> Self {
        Self::new(Limits::default())
    }

    /// Steps until nothing is left but what the test has to settle.
    pub(super) fn step(&mut self) {
        let step = self.kernel.at(self.now).step();
        self.journal.extend(step.entries);
        let mut settled = Vec::new();
        for effect in step.effects {
            match effect {
                Effect::Start(op, Work::Resolve(_, wanted)) => {
                    let setups = wanted.iter().map(fixtures::resolve).collect();
                    settled.push((op, Outcome::Resolved(setups)));
                }
                Effect::Start(op, Work::CleanUp(worktree, _)) if !self.holds_cleanups => {
                    settled.push((op, Outcome::CleanedUp(Ok(worktree))));
                }
                Effect::Start(op, work) => self.ops.push((op, work)),
                Effect::Cancel(op) => self.cancelled.push(op),
                Effect::Abort(op) => self.aborted.push(op),
                Effect::EndCommand(agent, serial) => self.ended_commands.push((agent, serial)),
                Effect::Detach(_)
                | Effect::Hush(_)
                | Effect::SaveGrants(_)
                | Effect::AfterCall(..) => {}
            }
        }
        for (op, outcome) in settled {
            self.kernel.settle(op, outcome);
            self.step();
        }
    }

    /// Gives a command, and steps.
    pub(super) fn command<T>(&mut self, command: impl FnOnce(&mut Kernel) -> T) -> T {
        let reply = command(&mut self.kernel);
        self.step();
        reply
    }

    pub(super) fn prompt(&mut self, text: &str) {
        self.command(|kernel| kernel.prompt(text.into(), false)).expect("a prompt is accepted");
    }

    /// Lets time pass, stepping only when the kernel has asked to be stepped.
    pub(super) fn pass_ms(&mut self, span_ms: Millis) {
        let end = self.now + span_ms;
        while let Some(due) = self.kernel.next_deadline().filter(|&due| due <= end) {
            self.now = due;
            self.step();
        }
        self.now = end;
        self.kernel.at(end);
    }

    /// The process dies, and another takes the session up later.
    pub(super) fn restart_after_ms(&mut self, span_ms: Millis) {
        self.now += span_ms;
        self.ops.clear();
        self.settings.seed += 1;
        self.kernel = Kernel::restore(self.settings.clone(), &self.journal).expect("it restores");
        self.kernel.at(self.now).reopen(Configuration::default());
        self.step();
    }

    /// Settles the agent's oldest operation, without a step.
    pub(super) fn feed(&mut self, agent: AgentId, outcome: Outcome) {
        let place = self.ops.iter().position(|(op, _)| op.agent == agent);
        let (op, _) = self.ops.remove(place.expect("the agent has an operation"));
        self.kernel.settle(op, outcome);
    }

    pub(super) fn settle(&mut self, agent: AgentId, outcome: Outcome) {
        self.feed(agent, outcome);
        self.step();
    }

    /// Settles the agent's request, which must have been cancelled.
    pub(super) fn drop_request(&mut self, agent: AgentId, partial: &str) {
        assert!(self.ops.iter().any(|(op, _)| op.agent == agent && self.cancelled.contains(op)));
        self.settle(agent, Outcome::Dropped(partial.into()));
    }

    pub(super) fn answer(&mut self, agent: AgentId, text: &str) {
        assert!(self.is_asking_model(agent));
        self.settle(agent, Outcome::Replied(fixtures::reply(text, Vec::new())));
    }

    pub(super) fn calls(&mut self, agent: AgentId, calls: &[(&str, Value)]) {
        assert!(self.is_asking_model(agent));
        let calls = calls.iter().map(|(name, arguments)| (*name, arguments.to_string())).collect();
        self.settle(agent, Outcome::Replied(fixtures::reply("", calls)));
    }

    pub(super) fn call(&mut self, agent: AgentId, tool: &str, arguments: Value) {
        self.calls(agent, &[(tool, arguments)]);
    }

    /// Gives the newest sub-agents.
    pub(super) fn delegate<const N: usize>(&mut self, agent: AgentId, task: Value) -> [AgentId; N] {
        self.call(agent, "delegate_task", task);
        let all = self.kernel.subagents();
        std::array::from_fn(|index| all[all.len() - N + index].subagent_id)
    }

    /// Has the agent's tool ask for approval. Gives a request that is open for the person.
    pub(super) fn need_approval(&mut self, agent: AgentId) -> RequestId {
        let approval = fixtures::approval("leave the sandbox", &[]);
        self.settle(agent, Outcome::Tool(ToolOutcome::NeedsApproval(approval)));
        self.kernel.open_requests()[0]
    }

    /// Gives the agent the worktree that it has asked for.
    pub(super) fn isolate(&mut self, agent: AgentId, path: &str, briefing: Option<&str>) {
        assert!(matches!(self.work(agent), Some(Work::Isolate(..))));
        let (branch, base, diffstat, files) = Default::default();
        let worktree = Worktree { path: path.into(), branch, base, diffstat, files };
        let isolation = Isolation { worktree, briefing: briefing.map(String::from) };
        self.settle(agent, Outcome::Isolated(Ok(isolation)));
    }

    pub(super) fn work(&self, agent: AgentId) -> Option<&Work> {
        self.ops.iter().find(|(op, _)| op.agent == agent).map(|(_, work)| work)
    }

    pub(super) fn tool_request(&self, agent: AgentId) -> &ToolRequest {
        match self.work(agent) {
            Some(Work::Tool(request)) => request,
            other => panic!("{agent} runs no tool, but {other:?}"),
        }
    }

    pub(super) fn ask(&self, agent: AgentId) -> &Ask {
        match self.work(agent) {
            Some(Work::Request(ask)) => ask,
            other => panic!("{agent} asks no model, but {other:?}"),
        }
    }

    pub(super) fn is_asking_model(&self, agent: AgentId) -> bool {
        matches!(self.work(agent), Some(Work::Request(_)))
    }

    pub(super) fn result(&self, agent: AgentId) -> Arc<AgentResult> {
        self.kernel.result(agent).expect("the agent exists")
    }

    pub(super) fn status(&self, agent: AgentId) -> Status {
        self.result(agent).status
    }

    pub(super) fn error(&self, agent: AgentId) -> String {
        self.result(agent).error.clone().expect("the agent has an error")
    }

    pub(super) fn records(&self, agent: AgentId) -> impl DoubleEndedIterator<Item = &Record> {
        self.journal.iter().filter(move |entry| entry.agent == agent).map(|entry| &entry.record)
    }

    /// The user messages from `wanted` in the agent's history.
    pub(super) fn heard(&self, agent: AgentId, wanted: Source) -> Vec<&str> {
        let texts = self.records(agent).filter_map(|record| match record {
            Record::Heard { source, text, .. } if *source == wanted => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The text of the last result in the agent's history.
    pub(super) fn last_result(&self, agent: AgentId) -> String {
        let mut transcript = Transcript::default();
        self.journal.iter().filter(|it| it.agent == agent).for_each(|it| transcript.apply(it));
        let history = transcript.messages();
        let last = history.iter().flat_map(|message| message.results()).last();
        last.expect("the agent has had a result").text.clone()
    }

    /// The first RESULT in that text.
    pub(super) fn last_report(&self, agent: AgentId) -> Value {
        let report: Value = serde_json::from_str(&self.last_result(agent)).expect("it is JSON");
        report["results"][0].clone()
    }
}
