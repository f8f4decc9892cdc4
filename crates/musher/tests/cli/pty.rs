//! The binary on a terminal of its own, whose screen a test can read.

use std::{
    fs::File,
    io::{PipeReader, PipeWriter, Read, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    sync::{Arc, Condvar, Mutex},
};

use musher_testkit::PATIENCE;
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags},
    process::{Pid, Signal, kill_process},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

const SCROLLBACK_ROWS: usize = 1000;

/// Which of the program's streams are the terminal. Standard error always is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Streams {
    All,
    OnlyStderr,
}

/// The program is killed when this is dropped.
pub(crate) struct Terminal {
    child: Child,
    master: File,
    /// The screen is read until this is dropped.
    reading: Option<PipeWriter>,
    seen: Arc<(Mutex<Seen>, Condvar)>,
}

struct Seen {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    is_closed: bool,
}

impl Terminal {
    /// Starts `command` in the foreground of a terminal of 24 rows and 100 columns.
    #[expect(unsafe_code, reason = "only the child can take its controlling terminal")]
    pub(crate) fn spawn(mut command: Command, streams: Streams) -> Self {
        let (master, slave) = open_pair().expect("a pseudo-terminal");
        let end = || Stdio::from(slave.try_clone().expect("a descriptor"));
        command.env("TERM", "xterm-256color").stderr(end());
        if streams == Streams::All {
            command.stdin(end()).stdout(end());
        }
        // SAFETY: both are plain system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stderr())?)
            });
        }
        let child = command.spawn().expect("the program to start");
        let parser = vt100::Parser::new(24, 100, SCROLLBACK_ROWS);
        let seen = Seen { parser, bytes: Vec::new(), is_closed: false };
        let (seen, (until, reading)) =
            (Arc::new((Mutex::new(seen), Condvar::new())), std::io::pipe().expect("a pipe"));
        let terminal = Self { child, master, reading: Some(reading), seen };
        terminal.collect(until);
        terminal
    }

    fn collect(&self, until: PipeReader) {
        let (mut master, seen) =
            (self.master.try_clone().expect("a descriptor"), self.seen.clone());
        let read = move || {
            let mut buffer = [0; 4096];
            loop {
                let mut ends =
                    [PollFd::new(&until, PollFlags::IN), PollFd::new(&master, PollFlags::IN)];
                _ = rustix::io::retry_on_intr(|| poll(&mut ends, None));
                if !ends[0].revents().is_empty() {
                    drop(master);
                    seen.0.lock().expect("no panic").is_closed = true;
                    return seen.1.notify_all();
                }
                let length = master.read(&mut buffer).unwrap_or(0);
                let mut state = seen.0.lock().expect("no panic");
                state.parser.process(&buffer[..length]);
                state.bytes.extend(&buffer[..length]);
                state.is_closed = length == 0;
                seen.1.notify_all();
                if state.is_closed {
                    return;
                }
            }
        };
        musher_host::task::thread("terminal", read).expect("a thread");
    }

    /// Closes the terminal, as closing its window does.
    pub(crate) fn hang_up(&mut self) {
        (self.master, self.reading) = (File::open("/dev/null").expect("a file"), None);
        self.wait(|seen| seen.is_closed);
    }

    pub(crate) fn type_keys(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).expect("an open terminal");
    }

    pub(crate) fn resize(&self, rows: u16, columns: u16) {
        self.seen.0.lock().expect("no panic").parser.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.master, size(rows, columns)).expect("an open terminal");
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a live program");
    }

    pub(crate) fn has_echo(&self) -> bool {
        tcgetattr(&self.master).expect("an open terminal").local_modes.contains(LocalModes::ECHO)
    }

    /// Everything that was written, escape sequences included.
    pub(crate) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.0.lock().expect("no panic").bytes).into()
    }

    /// Waits until the screen shows all of `parts`, and gives it.
    #[track_caller]
    pub(crate) fn wait_for(&self, parts: &[&str]) -> String {
        self.wait_until(|screen| parts.iter().all(|part| screen.contains(part)))
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        self.wait(|seen| is_wanted(&seen.parser.screen().contents()))
    }

    /// Waits for the program to exit with `code`, and gives the last screen.
    #[track_caller]
    pub(crate) fn expect_code(&mut self, code: i32) -> String {
        let screen = self.wait(|seen| seen.is_closed);
        let status = self.child.wait().expect("an exit status");
        assert_eq!(status.code(), Some(code), "the screen was:\n{screen}");
        screen
    }

    #[track_caller]
    fn wait(&self, is_wanted: impl Fn(&Seen) -> bool) -> String {
        let seen = self.seen.0.lock().expect("no panic");
        let is_early = |seen: &mut Seen| !is_wanted(seen) && !seen.is_closed;
        let (seen, _) = self.seen.1.wait_timeout_while(seen, PATIENCE, is_early).expect("no panic");
        let (is_found, screen) = (is_wanted(&seen), seen.parser.screen().contents());
        drop(seen);
        assert!(is_found, "the wait was in vain; the screen is:\n{screen}");
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn open_pair() -> std::io::Result<(File, OwnedFd)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(&*ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&slave, size(24, 100))?;
    Ok((master.into(), slave))
}

fn size(ws_row: u16, ws_col: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}
