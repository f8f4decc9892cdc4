use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use musher_host::{Output, Program, task};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

/// Longer than any test takes.
pub(crate) const LONG: Duration = Duration::from_secs(600);

/// Leaves a process of every awkward kind. Each holds the FIFO `alive` open until it dies, and the
/// last to be ready writes one byte to it.
pub(crate) const STUBBORN: &str = "exec 3>alive; trap '' TERM HUP
    sleep 999 &
    (setsid sh -c 'sleep 999 & printf x >&3; exec sleep 999' &)
    sleep 999";

pub(crate) fn bash(script: &str) -> Program {
    Program::new("bash").args(["-c", script])
}

pub(crate) async fn run(program: Program) -> Output {
    program.output(LONG, 1 << 20, &CancellationToken::new()).await.unwrap()
}

/// The standard output of a program that must succeed.
pub(crate) async fn stdout(program: Program) -> String {
    let output = run(program).await;
    assert!(output.is_success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A folder that holds the FIFO `alive`.
pub(crate) async fn folder_with_fifo() -> TempDir {
    let folder = TempDir::new().unwrap();
    stdout(bash("mkfifo alive").current_dir(folder.path())).await;
    folder
}

/// The reading end of the FIFO `alive`.
pub(crate) struct Lifeline(fs::File);

impl Lifeline {
    /// Waits for the byte that says that every process has started.
    pub(crate) async fn wait_in(folder: &Path) -> Self {
        let path = folder.join("alive");
        task::blocking(move || {
            let mut fifo = fs::File::open(path).unwrap();
            fifo.read_exact(&mut [0]).unwrap();
            Self(fifo)
        })
        .await
    }

    pub(crate) fn is_held(&self) -> bool {
        rustix::io::ioctl_fionbio(&self.0, true).unwrap();
        (&self.0).read(&mut [0]).is_err()
    }

    pub(crate) async fn wait_until_let_go(mut self) {
        rustix::io::ioctl_fionbio(&self.0, false).unwrap();
        task::blocking(move || self.0.read_to_end(&mut Vec::new()).unwrap()).await;
    }
}

/// A copy of this binary in `folder`, which any user can run.
pub(crate) async fn copy_of_this_binary(folder: &Path) -> PathBuf {
    let copy = folder.join("tests");
    // Copied by another process, so that no child forked meanwhile holds it open for writing.
    stdout(Program::new("cp").arg(env::current_exe().unwrap()).arg(&copy)).await;
    copy
}

/// Runs the ignored test `name` of `binary` in `folder`, as a stand-in for Musher.
pub(crate) fn stand_in(binary: &Path, name: &str, folder: &Path) -> Command {
    #[expect(clippy::disallowed_methods, reason = "Musher itself has no keeper")]
    let mut command = Command::new(binary);
    command.args(["--ignored", "--exact", name]).current_dir(folder).env("STAND_IN", "1");
    command.stdout(std::process::Stdio::null());
    command
}

/// Fails unless [`stand_in`] started this process, as opposed to `cargo test -- --ignored`.
pub(crate) fn assert_is_stand_in() {
    assert!(env::var_os("STAND_IN").is_some(), "only another test starts this");
}
