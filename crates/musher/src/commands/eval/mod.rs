//! `musher eval`: models attempt a folder of tasks, and each task's check judges their work.

mod attempt;
mod bench;
mod report;
mod task;
mod validation;

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, ValueHint, value_parser};
use musher_host::disk::{entries, outermost};
use musher_protocol::{
    Mode, Terms,
    path::{real, tidy},
};
use musher_runtime::eval::places_of;
use tokio_util::sync::CancellationToken;

use self::{attempt::Attempt, bench::Workshop, task::Task};
use super::run::{parse_cost_usd, parse_span_s};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
    signals::Signals,
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// A directory of tasks, or one task. Each has prompt.md, repo/ and check.sh
    #[arg(value_name = "DIR", value_parser = crate::args::path(), value_hint = ValueHint::DirPath)]
    tasks: PathBuf,
    /// A model to evaluate, or its alias; repeatable
    // It takes the place of the global flag, because it has the same id.
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<String>,
    /// Attempt each task this many times with each model
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Runs at once
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Limit each run's working time
    #[arg(long, value_name = "TIME", default_value = "20m", value_parser = parse_span_s)]
    timeout: f64,
    /// Limit each check's time
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_span_s)]
    check_timeout: f64,
    /// Limit each run's cost
    #[arg(long, value_name = "USD", value_parser = parse_cost_usd)]
    max_cost: Option<f64>,
    /// Export each run's session to this new directory, as HTML and as a Harbor trajectory
    #[arg(long, value_name = "DIR", value_parser = crate::args::path(), value_hint = ValueHint::DirPath)]
    logs: Option<PathBuf>,
    /// Use no model: test that each check fails at first, and passes after the task's solution.patch
    #[arg(long, conflicts_with_all = ["repeat", "logs"])]
    validate: bool,
    /// Print one JSON object, with every run
    #[arg(long)]
    json: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let (mut signals, cancel) = (Signals::listen()?, CancellationToken::new());
    let mut work = Box::pin(evaluate(global, &arguments, &cancel));
    let exit = match signals.unless_one_comes(&mut work).await {
        Ok(outcome) => return outcome,
        Err(exit) => exit,
    };
    // The runs that have finished are still reported, unless a second signal comes.
    cancel.cancel();
    Ok(signals.unless_one_comes(work).await.err().unwrap_or(exit))
}

async fn evaluate(
    global: &Global,
    arguments: &Arguments,
    cancel: &CancellationToken,
) -> Result<Exit, Failure> {
    let mut context = Context::new(global)?;
    // The configured mode may be one that asks, and nobody is there to answer.
    if *context.overrides.mode.get_or_insert(Mode::Auto) == Mode::Yolo {
        return Err(Failure::usage("in yolo mode agents could read the checks; leave out --mode"));
    }
    let folder = real(context.cwd.join(&arguments.tasks));
    let tasks = Task::all_in(&folder).map_err(Failure::usage)?;
    let logs = arguments.logs.as_ref().map(|logs| make_logs(&context.cwd.join(logs), &folder));
    let logs = logs.transpose()?;

    let secrets = tasks.iter().flat_map(Task::secret_places).chain(places_of(&folder));
    let hidden = outermost(secrets.chain(logs.clone()));
    let (jobs, limit_s) = (arguments.jobs.into(), arguments.check_timeout);
    let workshop = Workshop::open(&context, jobs, &hidden, limit_s, cancel).await?;
    if arguments.validate {
        validation::validate(&workshop, &tasks, arguments.json).await
    } else {
        compare(&workshop, &tasks, arguments, logs.as_deref()).await
    }
}

/// The folder is hidden from agents, so it must hold nothing that they need.
fn make_logs(logs: &Path, tasks: &Path) -> Result<PathBuf, Failure> {
    let refusal =
        |cause: &str| Failure::usage(format!("cannot log to {}: {cause}", logs.display()));
    if tidy(logs).ancestors().any(|folder| real(folder) == tasks) {
        return Err(refusal("it is among the tasks; name a directory elsewhere"));
    }
    if entries(logs).next().is_some() {
        return Err(refusal("it is not empty; name a new directory"));
    }
    fs::create_dir_all(logs).map_err(|error| refusal(&error.to_string()))?;
    Ok(real(logs))
}

async fn compare(
    workshop: &Workshop,
    tasks: &[Task],
    arguments: &Arguments,
    logs: Option<&Path>,
) -> Result<Exit, Failure> {
    let (timeout_s, max_cost_usd) = (Some(arguments.timeout), arguments.max_cost);
    let terms = &Terms { timeout_s, max_cost_usd, ..Terms::default() };
    let models = &models(workshop, &arguments.model, terms).await?;

    // In this order, an evaluation that is cut short has given every model the same tasks.
    let rounds = (1..=arguments.repeat).flat_map(|repeat| tasks.iter().map(move |it| (repeat, it)));
    let attempts = rounds.flat_map(|(repeat, task)| {
        models.iter().map(move |model| Attempt { task, model, repeat, terms, logs })
    });
    let (done, total) = (Cell::new(0), arguments.repeat as usize * tasks.len() * models.len());
    let runs = workshop.each(attempts, async |bench, attempt| {
        let run = attempt.make(bench).await;
        if !bench.cancel.is_cancelled() {
            done.set(done.get() + 1);
            output::tell(format!("[{}/{total}] {}", done.get(), report::line(&run))).await;
        }
        run
    });
    let runs = runs.await;
    if runs.len() < total {
        output::tell(format!("Stopped after {} of {total} runs.", runs.len())).await;
    }
    report::print(models, &runs, arguments.json).await?;
    Ok(if runs.iter().any(|run| run.error.is_some()) { Exit::Failed } else { Exit::Completed })
}

/// The different models that `names` stand for, or else the default. A misspelt name or a missing
/// key stops the evaluation here, before any other model has cost money.
async fn models(
    workshop: &Workshop,
    names: &[String],
    terms: &Terms,
) -> Result<Vec<String>, Failure> {
    let names =
        names.iter().map(|name| Some(name.as_str())).chain(names.is_empty().then_some(None));
    let tried =
        workshop.each(names, async |bench, name| attempt::try_model(bench, name, terms).await);
    let (mut models, mut told) = (Vec::new(), Vec::new());
    for tried in tried.await {
        let (model, mut warnings) = tried?;
        warnings.retain(|warning| !told.contains(warning));
        output::warn(&warnings).await;
        told.append(&mut warnings);
        if !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(models)
}
