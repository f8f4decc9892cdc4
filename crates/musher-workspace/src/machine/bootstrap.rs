//! Gets from a machine's engine to a worker that has said its version.

use std::{
    env::{self, consts},
    fs::File,
    io::Read,
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
};

use musher_host::task::blocking;
use musher_protocol::{
    Engine,
    bytes::{digest, output_text},
    limits::duration,
    text::{headline, printable},
};
use tokio::time::timeout;

use super::{
    host::{Failure, Host, Report},
    job::{Connection, Job},
    wire::{GREETING, VERSION},
};
use crate::tree::about;

const WORKER: [&str; 3] = ["musher", "workspace", "--stdio"];
/// Where a package keeps the static binary, from the folder of the usual one.
const STATIC_BINARY: &str = "../lib/musher/musher-static";
/// What a user's start-up files may print before the worker does.
const MAX_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 64 << 10;
const PIECE_BYTES: u64 = 256 << 10;

/// The copy of Musher that a machine without one gets.
struct Binary {
    path: PathBuf,
    bytes: u64,
    /// Differs for any other.
    name: String,
}

pub(super) async fn connect(
    host: &Host,
    job: &mut Job,
    report: Report<'_>,
) -> Result<Connection, Failure> {
    let machine = &host.machine;
    let is_pinned = machine.binary.is_some();
    if matches!(machine.engine, Engine::Command(_))
        && !is_pinned
        && !host.lacks_musher.load(Relaxed)
    {
        let direct =
            async { greet(host, start(host, job, &WORKER, "", report).await?, job, None).await };
        match direct.await {
            Err(Failure::Lost(_)) => job.end(host, false).await,
            outcome => return outcome,
        }
        host.lacks_musher.store(true, Relaxed);
    }
    let binary = Binary::find(machine.binary.clone()).map_err(Failure::Fatal)?;
    let script = format!(
        "{{\nname={} bytes={} is_pinned={}\n{}}}\n",
        binary.name,
        binary.bytes,
        if is_pinned { "yes" } else { "" },
        include_str!("bootstrap.sh"),
    );
    greet(host, start(host, job, &["sh"], &script, report).await?, job, Some(&binary)).await
}

async fn start(
    host: &Host,
    job: &mut Job,
    program: &[&str],
    input: &str,
    report: Report<'_>,
) -> Result<Connection, Failure> {
    let limit_s = host.machine.queue_timeout_s;
    let started = timeout(duration(limit_s), job.start(host, program, input, report)).await;
    let late = format!("it had no place within queue_timeout_s ({limit_s} s)");
    started.map_err(|_| Failure::Fatal(late))?
}

/// Follows `bootstrap.sh`, if that runs, up to the worker's first line.
async fn greet(
    host: &Host,
    mut connection: Connection,
    job: &mut Job,
    binary: Option<&Binary>,
) -> Result<Connection, Failure> {
    let fix = format!("set machines.{}.binary to a static Musher {VERSION}", host.machine.name);
    let fix = fix.split('/').next().unwrap_or_default();
    let (mut _turn, mut hint) = (None, String::new());
    for _ in 0..MAX_LINES {
        let line = connection.0.line(MAX_LINE_BYTES).await;
        let line = output_text(&line.map_err(|cause| Failure::Lost(cause + &hint))?);
        let Some(line) = line.find("musher-").map(|start| line[start..].trim()) else { continue };
        if let Some(version) = line.strip_prefix(GREETING) {
            job.has_begun = true;
            let version = printable(&headline(version, 40)).into_owned();
            let other = format!("it has Musher {version} and this is {VERSION}; upgrade, or {fix}");
            return if version == VERSION { Ok(connection) } else { Err(Failure::Fatal(other)) };
        }
        match (line.split_once(' ').unwrap_or((line, "")), binary) {
            (("musher-installed", _), _) => {
                hint = format!(" before the Musher there answered (if it is old, {fix})");
            }
            (("musher-copied", _), _) => {
                hint =
                    format!(" before the copy of Musher answered (if it cannot run there, {fix})");
            }
            (("musher-missing", system), _) => {
                if host.machine.binary.is_none() && !is_like_this(system) {
                    let system = printable(&headline(system, 40)).into_owned();
                    return Err(Failure::Fatal(format!("it has no Musher; {fix} for {system}")));
                }
                _turn = host.upload().await;
                connection.1.write(b"go\n").await.map_err(Failure::Lost)?;
            }
            (("musher-send", _), Some(binary)) => binary.send(host, &mut connection).await?,
            _ => continue,
        }
        job.has_begun = true;
    }
    Err(Failure::Fatal(format!("it printed {MAX_LINES} lines, and started no Musher")))
}

/// Whether what `uname -sm` printed describes this machine too.
fn is_like_this(system: &str) -> bool {
    let system = system.to_lowercase().replace("darwin", "macos").replace("arm64", "aarch64");
    system == format!("{} {}", consts::OS, consts::ARCH)
}

impl Binary {
    fn find(named: Option<PathBuf>) -> Result<Self, String> {
        let own = || {
            let own = env::current_exe().map_err(|error| error.to_string())?;
            Ok::<_, String>(
                Some(own.with_file_name(STATIC_BINARY)).filter(|it| it.is_file()).unwrap_or(own),
            )
        };
        let path = named.map_or_else(own, Ok)?;
        let found = path.metadata().map_err(about(&path))?;
        if !found.is_file() {
            return Err(format!("{} is not a file", path.display()));
        }
        let id = digest(format!("{VERSION} {} {:?}", found.len(), found.modified().ok()));
        Ok(Self { path, bytes: found.len(), name: format!("musher-{id:.16}") })
    }

    async fn send(&self, host: &Host, (_, outlet): &mut Connection) -> Result<(), Failure> {
        let unreadable = |error| Failure::Fatal(about(&self.path)(error));
        let mut file = File::open(&self.path).map_err(unreadable)?.take(self.bytes);
        loop {
            let read;
            (read, file) = blocking(move || {
                let mut piece = Vec::new();
                (file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map(|_| piece), file)
            })
            .await;
            let piece = read.map_err(unreadable)?;
            if piece.is_empty() {
                return Ok(());
            }
            let sent = timeout(host.patience(), outlet.write(&piece)).await;
            sent.unwrap_or(Err("the copying of Musher stalled".into())).map_err(Failure::Lost)?;
        }
    }
}
