//! Measures a keeper's descendants, and lowers their priority.

use std::{fs, io, time::Duration};

use rustix::process::{Pid, getpid, getpriority_process, setpriority_process};

use super::tree::{Tree, status_of};
use crate::{disk, platform::Usage};

/// The niceness of a heavy command, which gives it a third of the usual weight.
const NICENESS: i32 = 5;

/// Every process, at one moment.
pub(crate) struct Census(Tree);

/// One keeper's descendants, parents first.
pub(crate) struct Processes {
    keeper: u32,
    descendants: Vec<Pid>,
}

impl Census {
    pub(crate) fn take() -> Self {
        Self(Tree::read())
    }

    pub(crate) fn under(&mut self, keeper: u32) -> Processes {
        Processes { keeper, descendants: self.0.descendants_of(keeper) }
    }
}

impl Processes {
    pub(crate) fn usage(&self) -> Usage {
        let number = |word: &str| word.parse::<u64>().unwrap_or_default();
        let (mut ticks, mut pages) = (0, 0);
        let pids = self.descendants.iter().map(|it| it.as_raw_pid().cast_unsigned());
        for pid in pids.chain([self.keeper]) {
            // Its own time and that of its ended children, each in user and in kernel mode.
            let status = status_of(pid).unwrap_or_default();
            ticks += status.split_whitespace().skip(11).take(4).map(number).sum::<u64>();
            // What is resident, less what files back.
            let sizes = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap_or_default();
            let sizes = sizes.split_whitespace().skip(1).take(2).map(number);
            pages += sizes.reduce(u64::saturating_sub).unwrap_or_default();
        }
        // SAFETY: `sysconf` touches no memory.
        let constant = |name| unsafe { libc::sysconf(name) }.max(1) as u64;
        let cpu = Duration::from_millis(ticks * 1000 / constant(libc::_SC_CLK_TCK));
        Usage { cpu, bytes: pages * constant(libc::_SC_PAGESIZE) }
    }

    /// Lets Musher and quick commands go first. `false` if it is worth trying again.
    pub(crate) fn lower_priority(&self) -> bool {
        let (own_session, mut is_done) = (session_of(getpid()), true);
        for &pid in &self.descendants {
            // A keeper in a sandbox is in Musher's session, and must stay prompt.
            let session = session_of(pid);
            if session == own_session {
                continue;
            }
            let folder = format!("/proc/{}", pid.as_raw_pid());
            for thread in disk::entries(format!("{folder}/task")) {
                let id = thread.file_name().to_str().and_then(|it| Pid::from_raw(it.parse().ok()?));
                if id.is_some() && getpriority_process(id).is_ok_and(|it| it < NICENESS) {
                    // It may have ended since.
                    let _ = setpriority_process(id, NICENESS);
                }
            }
            // Most desktops weigh whole sessions, and allow ten such changes a second.
            if session == Some(pid) {
                let written = fs::write(format!("{folder}/autogroup"), NICENESS.to_string());
                is_done &= !written.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
            }
        }
        is_done
    }
}

/// `None` also if its leader is outside this process's namespace.
fn session_of(pid: Pid) -> Option<Pid> {
    let status = status_of(pid.as_raw_pid().cast_unsigned())?;
    Pid::from_raw(status.split_whitespace().nth(3)?.parse().ok()?)
}
