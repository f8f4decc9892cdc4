//! This same binary, run again as a process that can outlive the one that started it.

#![expect(clippy::disallowed_methods, reason = "the one process that has no keeper")]

use std::{
    env, io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{self, Stdio},
};

use tokio::process::{Child, Command};

use crate::{is_kept, platform};

/// The one argument of a detached process.
pub const DETACHED_COMMAND: &str = "background-process";
const NAME: &str = "musher";

/// Starts a detached process with these sockets as its standard input and output, and a pipe as its
/// standard error. Dropping the result leaves it running.
///
/// Started by an agent's command, it stays in that command's session and under its keeper.
pub fn start_detached(input: UnixStream, output: UnixStream) -> io::Result<Child> {
    let mut command = process::Command::new(platform::own_executable()?);
    command.arg0(NAME).arg(DETACHED_COMMAND);
    command.stdin(OwnedFd::from(input)).stdout(OwnedFd::from(output)).stderr(Stdio::piped());
    if !is_kept(process::id()) {
        platform::detach(&mut command, platform::original_open_file_limit(), false);
    }
    // Only the new process will learn which variables are secret, and its commands may look here.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    platform::conceal_variables(&Vec::from_iter(names));
    Command::from(command).spawn()
}

/// In a detached process, lets go of the pipes and locks that its starter's starter left open.
/// Call it in `main` before any file is opened.
pub fn settle_if_detached() {
    if env::args_os().eq([NAME, DETACHED_COMMAND]) {
        platform::close_inherited_files();
        // Otherwise `pgrep` knows it as `exe`.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_name(c"musher");
    }
}
