//! The `musher` command of the wheel and the npm package. It becomes the real binary by `exec`, so
//! that signals, the exit code and the terminal need no passing on.
//!
//! `uvx` and `npx` stay as parents, and would leave Musher running when they are killed. Under
//! them it first forks a watcher, which ends Musher then.

#![expect(clippy::disallowed_methods, reason = "it comes before Musher and its keepers")]

use std::{
    convert::Infallible,
    env,
    ffi::{OsStr, c_int, c_long, c_short, c_ulong},
    fs, io, iter,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            process::{CommandExt, parent_id},
        },
    },
    path::{Path, PathBuf},
    process::{self, Command, ExitCode},
    ptr,
};

/// How long Musher has to suspend its work before it is killed.
const GRACE_MS: c_int = 10_000;
const FOREVER: c_int = -1;

// These numbers are the same on x86, Arm and RISC-V.
const SIGINT: c_int = 2;
const SIGQUIT: c_int = 3;
const SIGKILL: c_int = 9;
const SIGTERM: c_int = 15;
const SIG_IGN: usize = 1;
const POLLIN: c_short = 1;
const PIDFD_SEND_SIGNAL: c_long = 424;
const PIDFD_OPEN: c_long = 434;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    fn fork() -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
    fn signal(number: c_int, handler: usize) -> usize;
    fn syscall(number: c_long, ...) -> c_long;
}

fn main() -> ExitCode {
    let Err(error) = launch();
    eprintln!("error: cannot start Musher: {error}; install its package again");
    ExitCode::from(127)
}

fn launch() -> io::Result<Infallible> {
    let runner = Runner::find();
    if let Some(runner) = runner {
        runner.fork_watcher()?;
    }
    let binary = binary(&env::current_exe()?);
    let mut command = Command::new(&binary);
    command.arg0("musher").args(env::args_os().skip(1));
    if let Some(runner) = runner {
        runner.restore_environment(&mut command);
    }
    Err(io::Error::other(format!("{}: {}", binary.display(), command.exec())))
}

/// The static binary is the second choice, as it can crash in another glibc's name services.
fn binary(launcher: &Path) -> PathBuf {
    let usual = launcher.with_file_name("../libexec/musher");
    let runs = Command::new(&usual).arg("--version").output().is_ok_and(|it| it.status.success());
    if runs { usual } else { launcher.with_file_name("../lib/musher/musher-static") }
}

/// The ancestors that are there only to run Musher.
#[derive(Clone, Copy)]
enum Runner {
    Uvx(u32),
    Npx { npx: u32, shell: Option<u32> },
}

impl Runner {
    fn find() -> Option<Self> {
        let is_npx = |pid| status(pid, "Name").is_some_and(|name| name.starts_with("npm exec"));
        let parent = parent_id();
        match status(parent, "Name")?.as_str() {
            // `uvx` is `uv tool run`. Plain `uv run` is asked for the environment that it makes.
            "uv" => {
                let mut words = list(parent, "cmdline").into_iter();
                let command = words.find(|word| word == b"tool" || word == b"run")?;
                (command == b"tool").then_some(Self::Uvx(parent))
            }
            "sh" => {
                let npx = status(parent, "PPid")?.parse().ok()?;
                is_npx(npx).then_some(Self::Npx { npx, shell: Some(parent) })
            }
            _ => is_npx(parent).then_some(Self::Npx { npx: parent, shell: None }),
        }
    }

    fn fork_watcher(self) -> io::Result<()> {
        let ids = match self {
            Self::Uvx(uv) => [Some(uv), None],
            Self::Npx { npx, shell } => [Some(npx), shell],
        };
        let runners = Vec::from_iter(ids.into_iter().flatten().filter_map(Process::open));
        // Before Linux 5.3 no process can be opened, and Musher runs unwatched.
        let Some(musher) = Process::open(process::id()) else { return Ok(()) };
        // SAFETY: this process has one thread, so its copy may do anything.
        match unsafe { fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => watch(&musher, &runners),
            _ => Ok(()),
        }
    }

    /// uvx puts its own `python` first on `PATH`. npx does so with the project's
    /// `node_modules/.bin`, where an agent could plant a `git`, and hands its flags on to any other npx.
    fn restore_environment(self, command: &mut Command) {
        let (Self::Uvx(pid) | Self::Npx { npx: pid, .. }) = self;
        let original = list(pid, "environ");
        if matches!(self, Self::Npx { .. }) && !original.is_empty() {
            command.env_clear();
        }
        command.envs(original.iter().filter_map(|entry| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
        }));
    }
}

fn list(pid: u32, file: &str) -> Vec<Vec<u8>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    bytes.split(|&byte| byte == 0).filter(|it| !it.is_empty()).map(Vec::from).collect()
}

fn status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(":\t")?.into()))
}

/// A closing terminal's SIGHUP ends the watcher too, which lets the work go on as it would alone.
fn watch(musher: &Process, runners: &[Process]) -> ! {
    for from_keyboard in [SIGINT, SIGQUIT] {
        // SAFETY: ignoring a signal installs no code.
        unsafe { signal(from_keyboard, SIG_IGN) };
    }
    if has_any_ended(iter::once(musher).chain(runners), FOREVER) {
        musher.send(SIGTERM);
        if !has_any_ended([musher], GRACE_MS) {
            musher.send(SIGKILL);
        }
    }
    process::exit(0)
}

fn has_any_ended<'a>(processes: impl IntoIterator<Item = &'a Process>, within_ms: c_int) -> bool {
    let entry =
        |process: &Process| PollFd { fd: process.0.as_raw_fd(), events: POLLIN, revents: 0 };
    let mut entries = Vec::from_iter(processes.into_iter().map(entry));
    // SAFETY: the pointer and the count are those of one live vector.
    unsafe { poll(entries.as_mut_ptr(), entries.len() as c_ulong, within_ms) > 0 }
}

/// A handle that, unlike an id, never comes to mean another process.
struct Process(OwnedFd);

impl Process {
    fn open(pid: u32) -> Option<Self> {
        // SAFETY: the call takes two integers, and a descriptor that it returns is new.
        unsafe {
            let fd = syscall(PIDFD_OPEN, pid, 0) as c_int;
            (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// Does nothing to a process that has ended.
    fn send(&self, number: c_int) {
        // SAFETY: the descriptor is open, and the signal's details may be null.
        unsafe { syscall(PIDFD_SEND_SIGNAL, self.0.as_raw_fd(), number, ptr::null::<u8>(), 0) };
    }
}
