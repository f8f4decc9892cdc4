//! The driver, the store and the clock: one run from its first prompt until everyone has ended.

use std::{collections::BTreeMap, fmt, mem};

use musher_kernel::{Effect, Kernel, OpId, Settings, Step, hooked_tools};
use musher_protocol::{AgentId, Compaction, Entry, Limits, Merging, Millis, Mode, Record, Seq};

use super::{
    Tally,
    dice::Dice,
    faults::{Fate, Flight},
    invariants::{self, Ledger, Promise},
    script::{self, Script},
};
use crate::fixtures::{self, START, WORKSPACE};

/// Steps in which every agent must end, once faults and commands have stopped.
const MAX_CALM_STEPS: usize = 3000;

pub(super) struct World<'a> {
    pub(super) dice: Dice,
    pub(super) kernel: Kernel,
    pub(super) ledger: Ledger,
    pub(super) tally: &'a mut Tally,
    pub(super) now: Millis,
    /// Whether faults strike and the person gives commands.
    pub(super) is_stormy: bool,
    /// What the replies since the last commit say, each as of a record.
    pub(super) promises: Vec<(Seq, Promise)>,
    /// The child that the person is merging.
    pub(super) merging: Option<(AgentId, Merging)>,
    /// The mark of the compaction that the person has begun, and its summary once there is one.
    pub(super) compacting: Option<(Seq, Option<Compaction>)>,
    pub(super) scripts: BTreeMap<AgentId, Script>,
    journal: Vec<Entry>,
    flights: Vec<Flight>,
    /// Operations that were settled or given up, or that belonged to an earlier process.
    stale: Vec<OpId>,
    /// Operations that were ended by force, and are not yet among the stale.
    aborted: Vec<OpId>,
    is_suspending: bool,
    is_traced: bool,
}

impl<'a> World<'a> {
    pub(super) fn new(seed: u64, is_traced: bool, tally: &'a mut Tally) -> Self {
        let mut dice = Dice::new(seed);
        let settings = Settings {
            limits: limits(&mut dice),
            is_attended: !dice.one_in(4),
            waits_out_outages: dice.rng.bool(),
            max_workflow_agents: dice.pick(&[None, Some(4), Some(24)]),
            grants: Vec::new(),
            tools: &[],
            hooked_before: hooked(&mut dice),
            hooked_after: hooked(&mut dice),
            hooks_stop: dice.one_in(4),
            hooks_child_stop: dice.one_in(4),
            seed: dice.rng.u64(..),
        };
        let (root, mode) = (fixtures::root(), dice.pick(&Mode::ALL));
        Self {
            dice,
            kernel: Kernel::create(settings.clone(), START, root, mode, WORKSPACE.into()),
            ledger: Ledger::new(settings),
            tally,
            now: START,
            is_stormy: false,
            promises: Vec::new(),
            merging: None,
            compacting: None,
            scripts: BTreeMap::new(),
            journal: Vec::new(),
            flights: Vec::new(),
            stale: Vec::new(),
            aborted: Vec::new(),
            is_suspending: false,
            is_traced,
        }
    }

    /// Panics at the first broken invariant. Gives the journal.
    pub(super) fn run(mut self) -> Vec<Entry> {
        self.trace(format_args!("{:?}", self.ledger.settings));
        let configuration = self.configuration();
        self.kernel.configure(configuration).expect("a new session can be configured");
        if self.dice.one_in(8) {
            self.run_as_root();
        }
        self.commit();

        self.is_stormy = true;
        for _ in 0..self.dice.pick(&[15, 30, 60, 120]) {
            self.pass_time();
            if self.compacting.is_none() && self.strikes("person's compaction", 10) {
                self.compacting = self.kernel.begin_compaction().ok().map(|mark| (mark, None));
            }
            if !self.kernel.is_live(AgentId::ROOT) && self.dice.one_in(2) {
                _ = self.prompt();
            }
            self.take_inputs();
            self.commit();
        }

        self.is_stormy = false;
        self.trace(format_args!("the faults stop"));
        self.finish_merge();
        // This is refused only during a suspension, and reopening lifts a pause too.
        _ = self.kernel.pause(false);
        self.commit();
        for _ in 0..MAX_CALM_STEPS {
            if !self.kernel.is_live(AgentId::ROOT) && !self.is_suspending {
                self.ledger.check_all_over(&self.flights);
                self.compare_with_restored();
                return self.journal;
            }
            self.pass_time();
            self.take_inputs();
            self.commit();
        }
        panic!("every agent ends once the faults stop: {:#?}", self.kernel.live_subagents());
    }

    fn run_as_root(&mut self) {
        let workflow = script::workflow(&mut self.dice, None);
        self.kernel.run_script(AgentId::ROOT, workflow).expect("the session has just been opened");
    }

    /// Has the workflows go on with their scripts, perhaps edited.
    fn rerun_scripts(&mut self) {
        for (id, stored) in self.kernel.workflows() {
            let workflow = script::workflow(&mut self.dice, Some(&stored));
            self.kernel.run_script(id, workflow).expect("the session has just been opened");
        }
    }

    pub(super) fn suspend(&mut self) {
        self.is_suspending = true;
        self.kernel.suspend();
    }

    #[expect(clippy::print_stdout, reason = "a replay is for a person to read")]
    pub(super) fn trace(&self, line: fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>9} ms  {line}", self.now - START);
        }
    }

    /// Goes to the next outcome or deadline, or to a moment before it for the person to act in.
    fn pass_time(&mut self) {
        let dues = self.flights.iter().filter_map(Flight::due).chain(self.kernel.next_deadline());
        let next = dues.min().unwrap_or(self.now).max(self.now);
        self.now = match self.is_stormy {
            true if self.dice.happens("lag", 5) => next + 300,
            true if !self.dice.one_in(4) => next.min(self.now + 3000),
            true | false => next,
        };
        self.kernel.at(self.now);
    }

    /// Gives the kernel what has become due and what the person does, in any order.
    fn take_inputs(&mut self) {
        let now = self.now;
        let is_due = |flight: &mut Flight| flight.due().is_some_and(|due| due <= now);
        let mut inputs: Vec<_> = self.flights.extract_if(.., is_due).map(Some).collect();
        while self.strikes("command", 22) {
            inputs.push(None);
        }
        self.dice.rng.shuffle(&mut inputs);
        for input in inputs {
            let Some(flight) = input else {
                self.command();
                continue;
            };
            let outcome = self.outcome(&flight);
            self.trace(format_args!("{:?} settles: {outcome:?}", flight.op));
            self.kernel.settle(flight.op, outcome);
            self.stale.push(flight.op);
        }
        if !self.kernel.open_requests().is_empty() && self.strikes("attention", 50) {
            _ = self.respond();
        }
        if self.dice.one_in(3) {
            self.finish_merge();
        }
        if self.dice.one_in(3) {
            self.advance_compaction();
        }
        self.move_queues();
        if self.strikes("stale outcome", 10) {
            self.settle_stale();
        }
        if self.dice.one_in(10) {
            let is_running = |flight: &Flight, op| flight.op == op && flight.fate != Fate::Vanishes;
            self.kernel.audit(|op| self.flights.iter().any(|flight| is_running(flight, op)));
        }
    }

    /// Has operations on other machines join and leave the queues there.
    fn move_queues(&mut self) {
        let is_remote = |flight: &&Flight| flight.work.may_queue() && flight.due().is_some();
        let ops = self.flights.iter().filter(is_remote).map(|flight| flight.op);
        for op in Vec::from_iter(ops.chain(self.stale.last().copied())) {
            if self.strikes("queue", 50) {
                let place = self.dice.pick(&[None, Some("a slot"), Some("a node")]);
                self.kernel.set_queueing(op, place.map(String::from));
            }
        }
    }

    fn settle_stale(&mut self) {
        let Some(&op) = self.dice.rng.choice(&self.stale) else { return };
        let (before, outcome) = (self.kernel.overview().last_seq, self.stale_outcome());
        self.kernel.settle(op, outcome);
        assert_eq!(self.kernel.overview().last_seq, before, "a stale outcome is dropped");
        self.tally.note("stale outcome");
    }

    /// Steps the kernel, stores its entries and starts its effects, unless the process dies.
    fn commit(&mut self) {
        let Step { entries, effects } = self.kernel.at(self.now).step();
        self.tally.note("steps");
        let crashes = self.strikes("crash", 2);
        if crashes && self.dice.rng.bool() {
            self.trace(format_args!("crash, with the step lost"));
            self.tally.note("crash, step lost");
            return self.restart();
        }
        self.store(entries);
        if crashes {
            self.trace(format_args!("crash, with the step stored"));
            self.tally.note("crash, step stored");
            self.compare_with_restored();
            return self.restart();
        }
        effects.into_iter().for_each(|effect| self.carry_out(effect));
        self.forget_abandoned();
        if !self.is_suspending {
            self.ledger.check_at_rest(self.now, &self.flights);
            self.ledger.check_statuses(&self.kernel);
        } else if self.kernel.is_suspended() {
            assert!(self.flights.is_empty(), "a suspended session has nothing in flight");
            self.compare_with_restored();
            self.tally.note("suspension");
            self.restart();
        }
    }

    fn store(&mut self, entries: Vec<Entry>) {
        self.tally.add("records", entries.len() as u64);
        let mut promises = mem::take(&mut self.promises).into_iter().peekable();
        let mut check_promises = |ledger: &Ledger| {
            while let Some((_, promise)) = promises.next_if(|(seq, _)| *seq <= ledger.seq) {
                ledger.check_promise(&promise);
            }
        };
        self.is_suspending |= entries.iter().any(|it| matches!(it.record, Record::Stranded(_)));
        self.ledger.begin_step();
        check_promises(&self.ledger);
        for entry in entries {
            if !matches!(entry.record, Record::Profiled(_)) {
                self.trace(format_args!("{} {}: {:?}", entry.seq, entry.agent, entry.record));
            }
            self.ledger.take(&entry, &self.flights, self.tally);
            check_promises(&self.ledger);
            self.journal.push(entry);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Start(op, work) => {
                self.trace(format_args!("{op:?} starts"));
                assert!(!self.stale.contains(&op), "an operation's id is never reused");
                self.ledger.check_start(op.agent, &work, &self.flights, self.tally);
                let fate = self.fate();
                self.flights.push(Flight {
                    op,
                    work,
                    fate,
                    is_cancelled: false,
                    is_detached: false,
                });
            }
            Effect::Cancel(op) | Effect::Detach(op) => {
                self.trace(format_args!("{effect:?}"));
                let latest = self.now + self.dice.pick(&[0, 10, 1500]);
                if let Some(flight) = self.flights.iter_mut().find(|flight| flight.op == op) {
                    flight.is_cancelled |= matches!(effect, Effect::Cancel(_));
                    flight.is_detached |= matches!(effect, Effect::Detach(_));
                    flight.hurry(latest);
                }
            }
            Effect::Abort(op) => {
                self.aborted.push(op);
                self.carry_out(Effect::Cancel(op));
            }
            Effect::AfterCall(agent, rights, call, _) => {
                self.ledger.check_after_call(agent, &rights, &call)
            }
            Effect::EndCommand(agent, serial) => self.ledger.end_command(agent, serial, self.tally),
            Effect::Hush(agent) => self.ledger.hush(agent),
            Effect::SaveGrants(grants) => self.ledger.save_grants(grants),
        }
    }

    /// Once the watchdog has reported all of an agent's lost operations, they are stale.
    fn forget_abandoned(&mut self) {
        let abandoned = self.ledger.take_abandoned(&self.flights);
        let aborted = self.aborted.extract_if(.., |op| abandoned.contains(op)).count();
        assert_eq!(aborted, abandoned.len(), "an operation that is given up is ended");
        self.flights.retain(|flight| !abandoned.contains(&flight.op));
        self.stale.extend(abandoned);
    }

    /// Another process takes the session up, some time later.
    fn restart(&mut self) {
        let may_reuse = self.is_suspending && self.kernel.is_suspended() && self.dice.one_in(3);
        let is_whole = self.kernel.overview().last_seq == self.ledger.seq;
        self.stale.extend(self.flights.drain(..).map(|flight| flight.op));
        (self.is_suspending, self.merging, self.compacting) = (false, None, None);
        self.promises.clear();
        self.scripts.clear();
        self.now += self.dice.pick(&[0, 1000, 86_400_000]);
        self.ledger.restart();
        if !(may_reuse && is_whole) {
            self.ledger.settings.seed = self.dice.rng.u64(..);
            self.ledger.settings.is_attended ^= self.dice.one_in(5);
            self.kernel = self.restore();
        }
        let change = if self.dice.one_in(4) { self.configuration() } else { Default::default() };
        self.kernel.at(self.now).reopen(change);
        assert!(!self.kernel.overview().is_paused, "a pause ends with the process that made it");
        if self.is_stormy {
            self.rerun_scripts();
        }
        if self.is_stormy && self.dice.one_in(4) {
            self.command();
        }
        self.commit();
    }

    fn compare_with_restored(&mut self) {
        let restored = self.restore();
        invariants::check_same_reports(&self.kernel, &restored);
    }

    fn restore(&mut self) -> Kernel {
        let mut read_back = None;
        if self.dice.one_in(8) {
            self.tally.note("restored from JSON");
            let json = serde_json::to_string(&self.journal).expect("entries can be written");
            read_back = Some(serde_json::from_str(&json).expect("entries can be read back"));
        }
        let journal = read_back.as_ref().unwrap_or(&self.journal);
        let mut kernel = Kernel::restore(self.ledger.settings.clone(), journal)
            .expect("a stored journal can be restored");
        kernel.at(self.now);
        kernel
    }
}

/// None of the kernel's tools, all of them, or some.
fn hooked(dice: &mut Dice) -> Vec<String> {
    let percent = dice.pick(&[0, 0, 50, 100]);
    hooked_tools().filter(|_| dice.rng.u8(..100) < percent).map(String::from).collect()
}

/// Small enough to be reached.
fn limits(dice: &mut Dice) -> Limits {
    Limits {
        max_depth: dice.pick(&[1, 2, 3, 3]),
        max_agents: dice.pick(&[2, 6, 12]),
        max_concurrent_children: dice.pick(&[1, 2, 16]),
        max_turns: dice.pick(&[2, 5, 10, 10]),
        max_total_tokens: dice.one_in(6).then_some(1500),
        max_cost_usd: dice.one_in(6).then_some(3.0),
        confirm_cost_usd: dice.pick(&[1.5, 20.0, 20.0]),
        agent_timeout_s: dice.pick(&[20.0, 3600.0, 1e6]),
        max_retries: dice.pick(&[0, 2, 6]),
        approval_timeout_s: dice.pick(&[5.0, 1800.0]),
        ..Limits::default()
    }
}
