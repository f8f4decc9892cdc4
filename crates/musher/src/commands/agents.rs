//! `musher agents`: the definitions that apply in this folder.

use std::{
    fs::{self, File},
    io::Write,
};

use clap::{Args, Subcommand};
use musher_agents::{Definition, Problem, Severity, scaffold};
use musher_protocol::text::headline;
use musher_runtime::{Inventory, places};
use musher_view::units::counted;
use serde_json::{Value, json};

use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
    table::print_table,
};

const MAX_DESCRIPTION_CHARS: usize = 120;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the agents (the default)
    List,
    /// Print an agent's settings and prompt
    Show {
        /// The agent
        name: String,
    },
    /// Check the agent files; exit 1 if a file cannot be used
    Check,
    /// Create an agent file in this project's .musher/agents
    New {
        /// The new agent's name
        name: String,
    },
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    let context = Context::new(global)?;
    match arguments.action.unwrap_or(Action::List) {
        Action::List => list(&context.inventory().await?, arguments.json).await?,
        Action::Show { name } => show(&context.inventory().await?, &name, arguments.json).await?,
        Action::Check => return check(&context.inventory().await?, arguments.json).await,
        Action::New { name } => create(&context, &name, arguments.json).await?,
    }
    Ok(Exit::Completed)
}

async fn list(inventory: &Inventory, is_json: bool) -> Result<(), Failure> {
    let (agents, problems) = (&inventory.agents, inventory.agents.problems());
    if is_json {
        let agents: Vec<_> = agents.iter().map(|agent| describe(inventory, agent)).collect();
        return output::print_json(&json!({ "agents": agents, "problems": problems })).await;
    }
    let row = |agent: &Definition| {
        let model = model_of(agent).unwrap_or("-").to_owned();
        [agent.name.clone(), model, headline(&agent.description, MAX_DESCRIPTION_CHARS)]
    };
    print_table(["NAME", "MODEL", "DESCRIPTION"], agents.iter().map(row)).await?;
    if !problems.is_empty() {
        output::tell(format!("{}; `musher agents check` shows them", tally(&problems))).await;
    }
    Ok(())
}

async fn show(inventory: &Inventory, name: &str, is_json: bool) -> Result<(), Failure> {
    let agent = inventory.agents.get(name).map_err(Failure::usage)?;
    if is_json {
        let mut shown = describe(inventory, agent);
        shown["prompt"] = json!(agent.prompt);
        return output::print_json(&shown).await;
    }
    let listed = |names: &[String], otherwise: &str| match names {
        [] => otherwise.to_owned(),
        names => names.join(", "),
    };
    let path = agent.path.as_ref().map_or("built in".into(), |path| path.display().to_string());
    let tools = inventory.tool_names(agent).map_or("all".into(), |tools| listed(&tools, "none"));
    let Definition { name, description, ceiling, prompt, .. } = agent;
    let runs_on = match &agent.program {
        Some(program) => format!("program: {}", program.command_line()),
        None => format!("model: {}\ntools: {tools}", listed(&agent.models, "its parent's")),
    };
    output::print(format!(
        "{name}: {description}\nfile: {path}\n{runs_on}\nwidest mode: {ceiling}\n\n{}\n",
        prompt.trim_end()
    ))
    .await
}

async fn check(inventory: &Inventory, is_json: bool) -> Result<Exit, Failure> {
    let problems = inventory.check().await;
    if is_json {
        output::print_json(&json!({ "problems": problems })).await?;
    } else {
        let line = |problem: &Problem| match problem.severity {
            Severity::Error => format!("error: {}\n", problem.message),
            Severity::Warning => format!("warning: {}\n", problem.message),
        };
        let files = inventory.agents.iter().filter(|agent| agent.path.is_some()).count();
        let summary = format!("{} loaded; {}\n", counted(files as u64, "agent"), tally(&problems));
        output::print(problems.iter().map(line).chain([summary]).collect::<String>()).await?;
    }
    let is_broken = problems.iter().any(|problem| problem.severity == Severity::Error);
    Ok(if is_broken { Exit::Failed } else { Exit::Completed })
}

async fn create(context: &Context, name: &str, is_json: bool) -> Result<(), Failure> {
    let places = places(&context.home, &context.settings()?, &context.cwd);
    let path = places.new_agent_file(name).map_err(Failure::usage)?;
    let agents = context.inventory().await?.agents;
    let replaced = agents.get(name).ok().filter(|agent| agent.path.is_none());
    let text = scaffold(name, replaced);
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| File::create_new(&path)?.write_all(text.as_bytes())).map_err(|error| {
        Failure::failed(format!("cannot create {}: {error}; choose another name", path.display()))
    })?;
    if let Some(Definition { name, .. }) = replaced {
        output::tell(format!("In this project it replaces the built-in agent {name}.")).await;
    }
    let path = path.display().to_string();
    if is_json {
        output::print_json(&json!({ "path": path })).await
    } else {
        output::print(path + "\n").await
    }
}

fn model_of(agent: &Definition) -> Option<&str> {
    agent.program.as_ref().map(|program| &program.label).or(agent.models.first()).map(|it| &**it)
}

fn describe(inventory: &Inventory, agent: &Definition) -> Value {
    json!({
        "name": agent.name,
        "description": agent.description,
        "model": model_of(agent),
        "tools": inventory.tool_names(agent),
        "path": agent.path.as_ref().map(|path| path.to_string_lossy()),
    })
}

pub(super) fn tally(problems: &[Problem]) -> String {
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    let warnings = problems.len() - errors;
    format!("{}, {}", counted(errors as u64, "error"), counted(warnings as u64, "warning"))
}
