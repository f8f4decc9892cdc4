//! A command that runs once Musher has gone, even after `kill -9`.

use std::time::Duration;

use musher_host::{Process, Program};
use tokio::{io::AsyncWriteExt, net::unix::pipe::Sender, time::timeout};

/// It waits for a word or the end of its input. The pause lets others clear up by themselves first,
/// and the retries outlast a short break in the network.
const SCRIPT: &str = r#"
exec >/dev/null 2>&1
trap '' HUP INT PIPE TERM
read -r word || sleep 1
[ "$word" = dismissed ] && exit
for pause in 1 2 4 8 15 30 60 60 0; do "$@" && exit; sleep $pause; done
"#;
/// How long it may take in all.
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// How long Musher waits for it. It then goes on by itself.
const PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it runs the command too.
pub(crate) struct Janitor {
    process: Process,
    input: Sender,
}

impl Janitor {
    /// `program` makes a program of some words.
    pub(crate) async fn hire(
        command: Vec<String>,
        program: impl FnOnce(Vec<String>) -> Program,
    ) -> Result<Self, String> {
        let shell = ["/bin/sh", "-c", SCRIPT, "janitor"].map(String::from);
        let program = program(shell.into_iter().chain(command).collect()).lingering(TIME_LIMIT);
        let (process, pipes) = program.spawn_piped().await.map_err(|error| error.to_string())?;
        Ok(Self { process, input: pipes.stdin })
    }

    /// Runs the command now.
    pub(crate) async fn call(self) {
        self.tell("now\n").await;
    }

    pub(crate) async fn dismiss(self) {
        self.tell("dismissed\n").await;
    }

    async fn tell(mut self, word: &str) {
        _ = self.input.write_all(word.as_bytes()).await;
        _ = timeout(PATIENCE, self.process.wait_for_all()).await;
    }
}
