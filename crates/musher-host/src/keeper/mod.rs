//! The keeper: a small process between Musher and each program that it runs.
//!
//! It adopts the program's orphans, so all that the program starts stays its descendant even after
//! `setsid` or a double fork. It outlives a killed Musher for just long enough to kill those.

#![expect(clippy::disallowed_methods, reason = "this is the keeper")]

mod resident;
mod supervise;
pub(crate) mod wire;

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::{self, Stdio},
    sync::atomic::{AtomicBool, Ordering},
};

use rustix::process::Pid;
pub(crate) use supervise::KILL_LIMIT;
use wire::{Order, Plan, Report, Sequel};

use crate::platform::{self, Context};

/// A keeper's whole command line. It avoids the word "musher", so that `pkill -9 -f musher` spares
/// the processes that clean up after it.
const COMMAND_LINE: [&str; 2] = ["mshr-keeper", "--keep-one-program"];

/// How far [`is_kept`] climbs before it gives up.
const MAX_ANCESTORS: usize = 4096;

/// Whether this binary is known to act as a keeper when asked.
static CAN_BE_KEEPER: AtomicBool = AtomicBool::new(false);

/// Never returns if this process was started as a keeper. Call it first thing in `main`.
pub fn run_keeper_if_asked() {
    if env::args_os().eq(COMMAND_LINE) {
        process::exit(i32::from(keep().is_err()));
    }
    if !CAN_BE_KEEPER.swap(true, Ordering::Relaxed) {
        platform::relocate_environment();
    }
}

/// Lets a test binary, which has no `main` of its own, start programs. Say it once at its root.
#[macro_export]
macro_rules! keeper_for_tests {
    () => {
        #[used]
        #[allow(unsafe_code, reason = "the loader calls this before the test harness starts")]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        static KEEPER_FOR_TESTS: extern "C" fn() = {
            extern "C" fn before_main() {
                $crate::run_keeper_if_asked();
            }
            before_main
        };
    };
}

/// Whether process `pid` descends from the keeper of any Musher.
///
/// A process that has gone counts as kept: it may have handed its connection to one that is.
pub fn is_kept(pid: u32) -> bool {
    let mut ancestor = pid;
    for _ in 0..MAX_ANCESTORS {
        if ancestor == 0 {
            return false;
        }
        if platform::has_command_line(ancestor, &COMMAND_LINE) {
            return true;
        }
        ancestor = match platform::parent_of(ancestor) {
            Some(parent) => parent,
            // Hidden from us, so another user's, and so not the keeper of one of our processes.
            None if ancestor != pid && platform::is_running(ancestor) => return false,
            None if ancestor == pid => return true,
            // It ended while we climbed, and its children have a new parent.
            None => pid,
        };
    }
    true
}

/// The command that starts a keeper.
pub(crate) fn command() -> io::Result<tokio::process::Command> {
    if !CAN_BE_KEEPER.load(Ordering::Relaxed) {
        return Err(io::Error::other(
            "this binary cannot start programs: call `musher_host::run_keeper_if_asked` in `main`, \
             or `musher_host::keeper_for_tests!` in a test binary",
        ));
    }
    let mut command = tokio::process::Command::new(platform::own_executable()?);
    // A group of its own keeps it from the signals that a terminal sends to Musher's.
    command.arg0(COMMAND_LINE[0]).arg(COMMAND_LINE[1]).process_group(0);
    Ok(command)
}

/// A keeper's whole life. Its standard input is the socket to Musher.
fn keep() -> io::Result<()> {
    platform::block_signals();
    platform::close_inherited_files();
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let outcome = carry_out(&mut socket);
    outcome.or_else(|error| socket.write_all(&Report::Failed(error).encode()))
}

fn carry_out(socket: &mut UnixStream) -> io::Result<()> {
    let (mut plan, mut files) = wire::receive_order::<Plan>(socket)?;
    let input = if plan.has_input { files.pop() } else { None };
    platform::adopt_orphans(COMMAND_LINE[0])?;
    if plan.holds_room {
        platform::make_namespaces(&files)?;
        drop(files);
        socket.write_all(&Report::Started.encode())?;
        return resident::serve(&input.ok_or(io::ErrorKind::InvalidInput)?.into());
    }
    match &plan.walls {
        Some(walls) => platform::enter_sandbox(walls, files),
        None if files.is_empty() => Ok(()),
        None => platform::enter_view(&plan.view, files),
    }
    .context(|| "set up the sandbox".into())?;
    let child_ended = platform::watch_children()?;
    let mut program = start(&plan, input, None)?;
    while supervise::supervise(program, plan.linger, socket, &child_ended)
        && plan.stays
        && let Some(Order::Next) = Order::receive(socket)
    {
        let (sequel, mut files) = wire::receive_order::<Sequel>(socket)?;
        let (stderr, stdout) = files.pop().zip(files.pop()).ok_or(io::ErrorKind::InvalidInput)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        plan = sequel.plan;
        program = start(&plan, files.pop(), Some(sequel.environment))?;
    }
    Ok(())
}

/// Without an `environment`, the program has the keeper's.
fn start(
    plan: &Plan,
    input: Option<OwnedFd>,
    environment: Option<Vec<(OsString, OsString)>>,
) -> io::Result<Pid> {
    let Some((name, arguments)) = plan.words.split_first() else {
        return Err(io::Error::other("there is no program to run"));
    };
    if let Some(directory) = &plan.directory {
        env::set_current_dir(directory).context(|| format!("enter {}", directory.display()))?;
    }
    let mut command = match &plan.walls {
        Some(walls) => platform::restricted_command(name, walls)?,
        None => platform::unrestricted_command(name, &plan.view)?,
    };
    if let Some(variables) = environment {
        command.env_clear().envs(variables);
    }
    command.args(arguments).stdin(input.map_or_else(Stdio::null, Stdio::from));
    platform::detach(&mut command, plan.open_file_limit, plan.has_terminal);
    let child = command.spawn().context(|| format!("run `{}`", name.display()))?;
    Ok(Pid::from_child(&child))
}
