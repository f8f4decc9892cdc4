//! Decides which commands are paused, from what they and the machine were seen to use. Pure.

use std::{mem, time::Duration};

use crate::platform::Usage;

/// A command is heavy once it has used this much CPU time, or is large.
const HEAVY_CPU: Duration = Duration::from_secs(1);
/// It is large once it has this fraction of the memory that commands hold or could get.
const LARGE_DIVISOR: u64 = 128;
/// Heavy commands that start work at once, for each core. A pause can trip a test's own timeout, so
/// the cores are well filled first.
const PLACES_PER_CORE: usize = 4;
/// CPU time that counts as work. A server that only polls takes long to use it.
const WORK: Duration = Duration::from_millis(50);
/// Without work for this long, a command rests, and gives up its place.
const RESTING: Duration = Duration::from_secs(2);
/// Without work for this long, it is asleep, and its memory is no longer waited for.
const ASLEEP: Duration = Duration::from_secs(30);
/// How long a command takes a place, and how long it has the turn while memory is short. It then
/// runs beside the next, since it may be waiting for that one.
const LONGEST_PLACE: Duration = Duration::from_secs(120);
const LONGEST_TURN: Duration = Duration::from_secs(600);
/// A turn is used up this many times as fast at rest.
const RESTING_PACE: u32 = 20;
/// Keeps a command from being paused and resumed at every reading.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// What the machine has for them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Supply {
    pub(super) cores: usize,
    pub(super) available_bytes: u64,
}

/// What is known of one command.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Standing {
    usage: Usage,
    /// Its CPU time when it last worked, and how long it has run since.
    cpu_at_work: Duration,
    idle: Duration,
    pub(super) is_heavy: bool,
    /// How long it has been paused, if it is.
    pause: Option<Duration>,
    /// How long it has run since it got a place. After that only a shortage of memory pauses it.
    placed: Option<Duration>,
    has_turn: bool,
    turn: Duration,
}

impl Standing {
    /// Takes in a reading, which comes `elapsed` after the last.
    pub(super) fn observe(&mut self, usage: Usage, elapsed: Duration) {
        self.usage = usage;
        if let Some(pause) = &mut self.pause {
            return *pause += elapsed;
        }
        self.idle += elapsed;
        if usage.cpu.abs_diff(self.cpu_at_work) >= WORK {
            (self.cpu_at_work, self.idle) = (usage.cpu, Duration::ZERO);
        }
        self.placed = self.placed.map(|time| time + elapsed);
        if mem::take(&mut self.has_turn) {
            self.turn += elapsed * if self.is_resting() { RESTING_PACE } else { 1 };
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    pub(super) fn is_resting(&self) -> bool {
        self.idle >= RESTING
    }

    /// Whether it is paused, and has never had a place.
    pub(super) fn wants_place(&self) -> bool {
        self.is_paused() && self.placed.is_none()
    }

    /// Lets it run without a place, unless memory is short.
    pub(super) fn excuse(&mut self) {
        (self.pause, self.placed) = (None, Some(LONGEST_PLACE));
    }

    fn takes_place(&self) -> bool {
        !self.is_paused() && !self.is_resting() && self.placed.is_some_and(|it| it < LONGEST_PLACE)
    }
}

/// Pauses and resumes `commands`, which come oldest first.
///
/// Memory is short once they hold more than is left. The large ones then take turns.
pub(super) fn decide(commands: &mut [Standing], supply: Supply) {
    let is_awake = |it: &Standing| it.idle < ASLEEP;
    let held: u64 = commands.iter().filter(|it| is_awake(it)).map(|it| it.usage.bytes).sum();
    let is_short = held > supply.available_bytes;
    let large_bytes = held.saturating_add(supply.available_bytes) / LARGE_DIVISOR;
    let taken = commands.iter().filter(|it| it.takes_place()).count();
    let mut places = (supply.cores * PLACES_PER_CORE).saturating_sub(taken);
    // One is resumed at a time, so that the next reading shows what it takes.
    let (mut is_turn_free, mut may_resume) = (true, true);

    for it in commands.iter_mut().filter(|it| is_awake(it)) {
        let is_large = it.usage.bytes > large_bytes;
        it.is_heavy |= is_large || it.usage.cpu >= HEAVY_CPU;
        let runs = if !it.is_heavy || it.turn >= LONGEST_TURN {
            continue;
        } else if is_short && is_large {
            it.has_turn = mem::take(&mut is_turn_free);
            it.has_turn || it.is_resting()
        } else {
            (it.placed.is_some() || places > 0 || it.is_resting())
                && it.pause.is_none_or(|time| time >= SHORTEST_PAUSE && mem::take(&mut may_resume))
        };
        it.pause = (!runs).then(|| it.pause.unwrap_or_default());
        if runs && it.placed.is_none() {
            (it.placed, places) = (Some(Duration::ZERO), places.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(100);
    const MB: u64 = 1 << 20;

    /// A command that computes while it grows to `bytes`, and then lingers.
    #[derive(Clone, Copy, Default)]
    struct Fake {
        cpu_s: f64,
        bytes: u64,
        sleep_s: f64,
        /// It cannot end before the last command has.
        awaits_last: bool,
        spins: bool,
    }

    #[derive(Default)]
    struct Outcome {
        peak_bytes: u64,
        most_heavy_at_work: usize,
        ended_s: Vec<f64>,
        paused_s: Vec<f64>,
    }

    /// Runs `fakes` to their end, on two cores.
    fn simulate(fakes: &[Fake], memory: u64) -> Outcome {
        let (step_s, zeros) = (STEP.as_secs_f64(), vec![0.0; fakes.len()]);
        let (mut cpu_s, mut slept_s) = (zeros.clone(), zeros.clone());
        let mut outcome = Outcome { ended_s: zeros.clone(), paused_s: zeros, ..Outcome::default() };
        let mut live = Vec::from_iter((0..fakes.len()).map(|id| (id, Standing::default())));
        for step in 1..100_000 {
            let works = |&(id, it): &(usize, Standing)| {
                !it.is_paused() && (cpu_s[id] < fakes[id].cpu_s || fakes[id].spins)
            };
            let working = Vec::from_iter(live.iter().copied().filter(works));
            let heavy = working.iter().filter(|(_, it)| it.is_heavy).count();
            outcome.most_heavy_at_work = outcome.most_heavy_at_work.max(heavy);
            for (id, _) in &working {
                cpu_s[*id] += step_s * (2.0 / working.len() as f64).min(1.0);
            }
            for (id, it) in &mut live {
                let done = (cpu_s[*id] / fakes[*id].cpu_s).min(1.0);
                match it.is_paused() {
                    true => outcome.paused_s[*id] += step_s,
                    false if done == 1.0 => slept_s[*id] += step_s,
                    false => {}
                }
                let bytes = (fakes[*id].bytes as f64 * done) as u64;
                it.observe(Usage { cpu: Duration::from_secs_f64(cpu_s[*id]), bytes }, STEP);
                outcome.ended_s[*id] = f64::from(step) * step_s;
            }
            let held = live.iter().map(|(_, it)| it.usage.bytes).sum();
            outcome.peak_bytes = outcome.peak_bytes.max(held);
            let has_last = live.iter().any(|(id, _)| id + 1 == fakes.len());
            live.retain(|&(id, _)| {
                slept_s[id] <= fakes[id].sleep_s || (fakes[id].awaits_last && has_last)
            });
            if live.is_empty() {
                return outcome;
            }
            let mut standings = Vec::from_iter(live.iter().map(|it| it.1));
            let available_bytes = memory.saturating_sub(held);
            decide(&mut standings, Supply { cores: 2, available_bytes });
            live.iter_mut().zip(standings).for_each(|(it, standing)| it.1 = standing);
        }
        panic!("they never end");
    }

    fn fake(cpu_s: f64, megabytes: u64) -> Fake {
        Fake { cpu_s, bytes: megabytes * MB, ..Fake::default() }
    }

    #[test]
    fn forty_commands_that_would_need_five_times_the_memory_fit_in_it() {
        for (cpu_s, sleep_s) in [(1.0, 0.0), (1.0, 10.0), (1.0, 60.0), (20.0, 0.0), (300.0, 0.0)] {
            let outcome = simulate(&[Fake { sleep_s, ..fake(cpu_s, 1000) }; 40], 8000 * MB);
            assert!(outcome.peak_bytes < 8000 * MB, "{cpu_s} {sleep_s}: {}", outcome.peak_bytes);
        }
    }

    #[test]
    fn builds_queue_for_the_cores_and_keep_them_busy_while_a_quick_command_passes() {
        let fakes = [vec![fake(10.0, 10); 40], vec![fake(0.9, 10)]].concat();
        let outcome = simulate(&fakes, 8000 * MB);
        assert_eq!((outcome.most_heavy_at_work, outcome.paused_s[40]), (8, 0.0));
        assert!(outcome.ended_s.iter().all(|&it| it < 205.0), "{:?}", outcome.ended_s);
    }

    #[test]
    fn nothing_is_paused_while_there_is_room_and_nothing_small_for_lack_of_memory() {
        for fakes in [&[fake(30.0, 400); 8][..], &[fake(30.0, 7000), fake(60.0, 20)]] {
            assert_eq!(simulate(fakes, 8000 * MB).paused_s.iter().sum::<f64>(), 0.0);
        }
    }

    #[test]
    fn commands_that_wait_for_a_paused_one_let_it_run() {
        // How many wait, their megabytes, whether they spin, and the longest pause.
        let cases = [
            (8, 10, false, 5.0),
            (8, 10, true, 125.0),
            (1, 5000, false, 35.0),
            (1, 5000, true, 605.0),
        ];
        for (count, megabytes, spins, longest_s) in cases {
            let waiter = Fake { awaits_last: true, spins, ..fake(1.1, megabytes) };
            let fakes = [vec![waiter; count], vec![fake(5.0, megabytes / 10)]].concat();
            let outcome = simulate(&fakes, 8000 * MB);
            let paused_s = outcome.paused_s[count];
            assert!(0.0 < paused_s && paused_s < longest_s, "{count} {spins}: {paused_s}");
        }
    }
}
