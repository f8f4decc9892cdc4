//! A seeded simulator of the real kernel. See docs/simulator.md.
//!
//! `world` plays the driver and the store, `model`, `program`, `script` and `person` play who they are named after,
//! `faults` decides how each operation ends, and `invariants` judges what the kernel does.

mod dice;
mod faults;
mod invariants;
mod model;
mod person;
mod program;
mod script;
mod world;

use std::{
    collections::BTreeMap,
    env,
    ops::Range,
    panic::{self, AssertUnwindSafe},
};

use self::world::World;

/// One seed (`17`), whose journal is then printed, or a range (`0..1000000`).
const SEEDS_VARIABLE: &str = "MUSHER_SEEDS";
const DEFAULT_SEEDS: Range<u64> = 0..1000;
/// Rare schedules that have found a fault, and are run by default too.
const TELLING_SEEDS: [u64; 6] = [11_279, 81_904, 120_675, 393_870, 3_420_379, 4_605_844];
/// Failed seeds after which a run ends.
const MAX_FAILURES: usize = 20;

/// What the default seeds must reach, so that no invariant holds only because nothing tried it.
const MUST_REACH: [&str; 70] = [
    "approval given",
    "approval withdrawn or timed out",
    "call cut off",
    "call refused by a hook",
    "command goes on without a host",
    "compaction refused",
    "compaction",
    "crash, step lost",
    "crash, step stored",
    "denial reported",
    "ended budget_exhausted",
    "ended completed with a missed steer",
    "ended completed",
    "ended failed",
    "ended interrupted",
    "ended timeout",
    "fallback",
    "fan-out agreed",
    "merge made again",
    "nested workflow",
    "result replayed",
    "script edited",
    "unfinished step goes on",
    "workflow completed",
    "workflow out of budget",
    "workflow's fork",
    "stall",
    "stranded",
    "fork",
    "grandchild",
    "guest in a worktree",
    "halt",
    "halt ended by news",
    "halt with children running",
    "held command ended",
    "last overflow",
    "loop warning",
    "merge",
    "machine",
    "machine's queue",
    "notice",
    "output checked",
    "overflow",
    "person's compaction",
    "program approved",
    "program completed",
    "program goes back to its session",
    "program's prompt cut short",
    "program's steer held",
    "question carried over",
    "question",
    "reminder",
    "restored from JSON",
    "resume",
    "retry",
    "spending confirmed",
    "stale outcome",
    "steer delivered",
    "steer missed",
    "suspension",
    "unmerged work carried over",
    "unread work passed on",
    "unseen result comes back",
    "verify passed",
    "warned of cost",
    "warned of time",
    "warned of tokens",
    "warned of turns",
    "watchdog fault",
    "worktree renewed",
];

/// How often each kind of thing happened.
#[derive(Debug, Default)]
struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    fn note(&mut self, what: &'static str) {
        self.add(what, 1);
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = env::var(SEEDS_VARIABLE).ok()?;
    let number = |digits: &str| -> u64 {
        let complaint =
            |_| panic!("{SEEDS_VARIABLE}={text}: give a seed, or a range such as 0..99");
        digits.parse().unwrap_or_else(complaint)
    };
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn every_invariant_holds_under_faults_and_then_every_agent_ends() {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or(DEFAULT_SEEDS);
    let is_replay = seeds.end == seeds.start + 1;
    let mut tally = Tally::default();
    let telling = TELLING_SEEDS.into_iter().filter(|_| chosen.is_none());
    let fails = |&seed: &u64| {
        tally.note("seeds");
        let run = AssertUnwindSafe(|| World::new(seed, is_replay, &mut tally).run());
        panic::catch_unwind(run).is_err()
    };
    let failed = Vec::from_iter(seeds.chain(telling).filter(fails).take(MAX_FAILURES));
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with {SEEDS_VARIABLE}=SEED");
    println!("{:#?}", tally.0);
    if chosen.is_none() {
        let missed = Vec::from_iter(MUST_REACH.iter().filter(|it| !tally.0.contains_key(*it)));
        assert!(missed.is_empty(), "the default seeds no longer reach {missed:?}");
    }
}

#[test]
fn a_seed_gives_the_same_journal_every_time() {
    let journal = |seed| World::new(seed, false, &mut Tally::default()).run();
    for seed in 0..20 {
        assert_eq!(journal(seed), journal(seed));
    }
    assert_ne!(journal(0), journal(1));
}
