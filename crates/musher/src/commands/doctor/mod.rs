//! `musher doctor`: checks everything that a run depends on. Only `--live` spends tokens.

mod live;
mod machines;

use std::time::Duration;

use clap::Args;
use musher_agents::Severity;
use musher_config::Settings;
use musher_host::{Level, Program};
use musher_protocol::{LanguageServer, Mode, text::headline};
use musher_runtime::{Inventory, Runtime, check_git_version};
use musher_view::units::counted;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::Health::{Error, Warning};
use super::agents::tally;
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
};

const VERSION_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Also hold a small real conversation with each provider in use, which costs a few cents each
    #[arg(long)]
    live: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Health,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    Warning,
    /// A run would fail.
    Error,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &'static str, status: Health, message: impl ToString) {
        self.0.push(Finding { check, status, message: message.to_string() });
    }

    /// Notes an error if there is one.
    fn pass<T>(&mut self, check: &'static str, outcome: Result<T, Failure>) -> Option<T> {
        outcome.map_err(|failure| self.add(check, Error, failure.message)).ok()
    }
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let context = Context::new(global)?;
    let mut findings = Findings::default();
    findings.add("version", Health::Ok, env!("CARGO_PKG_VERSION"));
    check_machine(&mut findings).await;
    let settings = findings.pass("configuration", context.settings());
    if let Some(runtime) = findings.pass("store", context.start_runtime()) {
        findings.add("store", Health::Ok, context.home.database().display());
        if let Some(settings) = settings {
            check_setup(&mut findings, &context, &runtime, &settings, arguments.live).await;
        }
        runtime.shut_down().await;
    }

    let Findings(findings) = findings;
    if arguments.json {
        output::print_json(&json!({ "checks": findings })).await?;
    } else {
        let line = |Finding { check, status, message }: &Finding| {
            let status = match status {
                Health::Ok => "ok",
                Warning => "warning",
                Error => "ERROR",
            };
            let message = message.replace('\n', &format!("\n{:23}", ""));
            format!("{status:8}{check:15}{message}\n")
        };
        output::print(findings.iter().map(line).collect::<String>()).await?;
    }
    let is_broken = findings.iter().any(|finding| finding.status == Error);
    Ok(if is_broken { Exit::Failed } else { Exit::Completed })
}

async fn check_machine(findings: &mut Findings) {
    for (program, if_missing, need) in [
        ("bash", Error, "agents cannot run commands"),
        ("git", Warning, "worktrees need git 2.38 or later"),
    ] {
        let never = CancellationToken::new();
        let ran = Program::new(program).arg("--version").output(VERSION_TIME_LIMIT, 4096, &never);
        let output = ran.await.ok().filter(|output| output.is_success());
        match output.map(|it| headline(&String::from_utf8_lossy(&it.stdout), 60)) {
            Some(version) => match check_git_version(&version) {
                Ok(()) => findings.add(program, Health::Ok, version),
                Err(too_old) => findings.add(program, Warning, too_old),
            },
            None => findings.add(program, if_missing, format!("not found, and {need}; install it")),
        }
    }
    match Level::available().await {
        Err(error) => findings.add("sandbox", Error, error),
        Ok(Some(Level::Landlock)) => {
            let weaker = "landlock only, which is weaker; allow unprivileged user namespaces";
            findings.add("sandbox", Warning, weaker);
        }
        Ok(Some(level)) => findings.add("sandbox", Health::Ok, level.name()),
        Ok(None) => findings.add("sandbox", Warning, "none, so `auto` asks before each command"),
    }
}

async fn check_setup(
    findings: &mut Findings,
    context: &Context,
    runtime: &Runtime,
    settings: &Settings,
    is_live: bool,
) {
    let inventory = runtime.inventory(&context.cwd).await.map_err(Failure::from);
    let Some(inventory) = findings.pass("configuration", inventory) else { return };
    let found = format!("{}, mode {}", context.home.config_file().display(), settings.mode);
    findings.add("configuration", Health::Ok, found);
    check_model(findings, &inventory, settings, is_live).await;

    let problems = inventory.check().await;
    let agents = counted(inventory.agents.iter().count() as u64, "agent");
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        let tally = tally(&problems);
        findings.add("agents", Warning, format!("{tally}; see `musher agents check`"));
    } else {
        findings.add("agents", Health::Ok, agents);
    }
    for problem in inventory.instruction_problems().await {
        if !inventory.warnings().contains(&problem.message) {
            findings.add("instructions", Warning, problem);
        }
    }
    let of_configuration = inventory.warnings().len();
    if let Some(tools) = findings.pass("tools", inventory.tools(None).await.map_err(Failure::from))
    {
        findings.add("tools", Health::Ok, counted(tools.len() as u64, "tool"));
    }
    check_language_servers(findings, settings).await;
    machines::check(findings, &inventory, settings).await;
    for (index, warning) in inventory.warnings().into_iter().enumerate() {
        let check = if index < of_configuration { "configuration" } else { "tools" };
        findings.add(check, Warning, warning);
    }
    for unused in settings.unused(&context.cwd) {
        findings.add("unused", Warning, unused);
    }
    if is_live {
        live::check(findings, &inventory, settings).await;
    }
}

/// Reports on each language server without starting it.
async fn check_language_servers(findings: &mut Findings, settings: &Settings) {
    let servers = &settings.extensions.language_servers;
    if servers.is_empty() {
        findings.add("lsp", Health::Ok, "no language server is installed and turned on");
    }
    let is_barred = settings.mode != Mode::Yolo && matches!(Level::available().await, Ok(None));
    for LanguageServer { name, command, extensions, needs_trust, .. } in servers {
        let found = format!("{name} for .{}: {}", extensions.join(" ."), command[0]);
        if *needs_trust {
            let wait = "it can run this project's code, so it waits for `musher trust`";
            findings.add("lsp", Warning, format!("{found}; {wait}"));
        } else if is_barred {
            let bar = "without a sandbox it starts only in the mode yolo";
            findings.add("lsp", Warning, format!("{found}; {bar}"));
        } else {
            findings.add("lsp", Health::Ok, found);
        }
    }
}

async fn check_model(
    findings: &mut Findings,
    inventory: &Inventory,
    settings: &Settings,
    is_live: bool,
) {
    let Some(model) = findings.pass("model", settings.model().map_err(Failure::usage)) else {
        return;
    };
    let endpoint = inventory.endpoint(&model).await.map_err(Failure::from);
    let Some(endpoint) = findings.pass("model", endpoint) else { return };
    let name = endpoint.name();
    match inventory.probe(&endpoint).await.map_err(Failure::from) {
        Ok(true) => findings.add("model", Health::Ok, format!("{name}, whose server answers")),
        // The conversation shows whether it works.
        _ if is_live => findings.add("model", Health::Ok, name),
        Ok(false) => {
            let note = "whose server answers but lists no models; --live checks the key and URL";
            findings.add("model", Health::Ok, format!("{name}, {note}"));
        }
        Err(failure) => findings.add("model", Error, failure.message),
    }
    for (is_unknown, loss) in [
        (endpoint.price.is_none(), "price is unknown, so cost limits cannot hold"),
        (
            endpoint.price.is_some_and(|it| it.is_estimate),
            "price is unknown, so costs are estimates",
        ),
        (
            endpoint.abilities.context_window.is_none(),
            "context window is unknown, so it compacts only after an overflow",
        ),
    ] {
        if is_unknown {
            let fix = "set it in config.toml, or run `musher models --refresh`";
            findings.add("model", Warning, format!("its {loss}; {fix}"));
        }
    }
}
