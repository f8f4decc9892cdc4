//! Shares the machine among heavy commands.
//!
//! A command's text does not say what it will take, so each starts at once. While there are several,
//! a thread measures them, and has their keepers pause those that prove heavy and do not fit.

mod memory;
mod turns;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    os::unix::net::UnixStream,
    path::Path,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::watch;
use turns::{Standing, Supply};

use crate::{Family, keeper::wire::Order, platform, task};

/// The bounds on the time between two readings.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
/// Between those, it is the time in which the cores could take all memory at this rate each, which
/// is several times what they can.
const BYTES_PER_CORE_S: f64 = 8e9;

static MEMBERS: Mutex<Members> =
    Mutex::new(Members { by_age: BTreeMap::new(), joined: 0, is_watched: false });
static HAS_JOINED: Condvar = Condvar::new();

struct Members {
    by_age: BTreeMap<u64, Member>,
    joined: u64,
    is_watched: bool,
}

struct Member {
    family: Family,
    keeper: UnixStream,
    standing: Standing,
    has_low_priority: bool,
    is_paused: watch::Sender<bool>,
}

/// A program's share of the machine. Once this is dropped, the program is not paused.
#[derive(Debug)]
pub struct Share {
    number: u64,
    /// Whether it waits for its turn.
    pub is_paused: watch::Receiver<bool>,
}

impl Share {
    pub(crate) fn new(family: Family, keeper: UnixStream) -> io::Result<Self> {
        let mut members = members();
        if !members.by_age.is_empty() && !members.is_watched {
            task::thread("sharing", watch_over_members)?;
            members.is_watched = true;
        }
        let ((is_paused, receiver), standing) = (watch::channel(false), Standing::default());
        members.joined += 1;
        let number = members.joined;
        let member = Member { family, keeper, standing, has_low_priority: false, is_paused };
        members.by_age.insert(number, member);
        HAS_JOINED.notify_one();
        Ok(Self { number, is_paused: receiver })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        members().by_age.remove(&self.number).inspect(|member| member.set_paused(false));
    }
}

impl Member {
    fn set_paused(&self, is_paused: bool) {
        if *self.is_paused.borrow() != is_paused {
            let order = if is_paused { Order::Pause } else { Order::Resume };
            // A keeper that cannot be written to has nothing left to keep.
            let _ = (&self.keeper).write_all(&order.encode());
            self.is_paused.send_replace(is_paused);
        }
    }
}

fn members() -> MutexGuard<'static, Members> {
    MEMBERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends once at most one member is left.
fn watch_over_members() {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (mut interval, mut last) = (SHORTEST_INTERVAL, Instant::now());
    loop {
        thread::park_timeout(interval);
        let mut all = members();
        if all.by_age.len() < 2 {
            for member in all.by_age.values_mut().filter(|it| it.standing.is_paused()) {
                member.standing.excuse();
                member.set_paused(false);
            }
            all.is_watched = false;
            return;
        }
        if all.by_age.values().all(|it| it.standing.is_resting()) {
            drop(HAS_JOINED.wait_timeout(all, LONGEST_INTERVAL));
        } else {
            drop(all);
        }
        let available_bytes = memory::available_bytes(Path::new("/")).unwrap_or(u64::MAX);
        let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
        review(Supply { cores, available_bytes }, elapsed);
        let to_fill_s = available_bytes as f64 / BYTES_PER_CORE_S / cores as f64;
        interval = Duration::from_secs_f64(to_fill_s).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    }
}

/// Measures the members, and carries out the decision. Nothing slow happens under the lock.
fn review(supply: Supply, elapsed: Duration) {
    let listed =
        |(number, it): (&u64, &Member)| ((*number, it.family, it.has_low_priority), it.standing);
    let (listed, mut standings): (Vec<_>, Vec<_>) = members().by_age.iter().map(listed).unzip();
    let mut census = platform::Census::take();
    let processes = Vec::from_iter(listed.iter().map(|it| census.under(it.1.keeper)));
    for (standing, processes) in standings.iter_mut().zip(&processes) {
        standing.observe(processes.usage(), elapsed);
    }
    let before = standings.clone();
    turns::decide(&mut standings, supply);

    for (index, (number, family, has_low_priority)) in listed.into_iter().enumerate() {
        let mut standing = standings[index];
        // A server's clients would wait with it.
        if standing.wants_place() && !before[index].is_paused() && !family.listeners().is_empty() {
            standing.excuse();
        }
        let has_low_priority =
            has_low_priority || (standing.is_heavy && processes[index].lower_priority());
        if let Some(member) = members().by_age.get_mut(&number) {
            (member.standing, member.has_low_priority) = (standing, has_low_priority);
            member.set_paused(standing.is_paused());
        }
    }
}
