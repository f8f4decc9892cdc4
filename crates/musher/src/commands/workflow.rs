//! `musher workflow`: scripts that direct many agents.

use std::path::Path;

use clap::{Args, Subcommand};
use musher_runtime::{Saved, Workflows, places};
use musher_view::units::counted;
use serde_json::{Value, json};

use super::run::{self, Conduct};
use crate::{
    args::Global,
    context::Context,
    exit::{Exit, Failure},
    output,
    table::print_table,
};

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Run a workflow as a session's root, and print what it returns as JSON
    Run {
        /// A file, or the name of a saved or built-in workflow
        #[arg(value_name = "FILE|NAME")]
        workflow: String,
        /// The script's `args`
        #[arg(long, value_name = "JSON")]
        args: Option<String>,
        #[command(flatten)]
        conduct: Conduct,
    },
    /// List the saved and built-in workflows (the default)
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check scripts without running them; exit 1 if one cannot run
    Check {
        /// Files or names; all saved workflows if there are none
        #[arg(value_name = "FILE|NAME")]
        workflows: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a workflow's script, to read or to start your own from
    Show {
        /// A saved or built-in workflow
        name: String,
    },
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<Exit, Failure> {
    match arguments.action.unwrap_or(Action::List { json: false }) {
        Action::Run { workflow, args, conduct } => {
            let loaded = Context::new(global).and_then(|context| {
                let args = args.as_deref().map(parse_args).transpose()?;
                find(&context, &workflow)?.with(args).map_err(Failure::usage)
            });
            match loaded {
                Ok(it) => run::execute(global, run::Arguments::of_workflow(it, conduct)).await,
                Err(failure) => Err(run::give_up(failure, conduct.format()).await),
            }
        }
        Action::List { json } => list(&Context::new(global)?, json).await.map(Exit::from),
        Action::Check { workflows, json } => check(&Context::new(global)?, &workflows, json).await,
        Action::Show { name } => {
            let workflow =
                find(&Context::new(global)?, &name)?.with(None).map_err(Failure::usage)?;
            output::print(workflow.source).await.map(Exit::from)
        }
    }
}

fn parse_args(text: &str) -> Result<Value, Failure> {
    serde_json::from_str(text).map_err(|error| {
        let example = r#"such as '{"goal": "Add tests"}' or '"text"'"#;
        Failure::usage(format!("--args is not JSON ({error}); give one value, {example}"))
    })
}

fn load(context: &Context) -> Result<Workflows, Failure> {
    Ok(Workflows::load(&places(&context.home, &context.settings()?, &context.cwd)))
}

/// What looks like a path is one. A bare word is a name first, and else a file.
fn find(context: &Context, named: &str) -> Result<Saved, Failure> {
    let path = context.cwd.join(named);
    let is_path = named.contains('/') || Path::new(named).extension().is_some();
    let workflows = load(context)?;
    match workflows.find(named).filter(|_| !is_path) {
        None if is_path || path.is_file() => Ok(Saved::read(&path)),
        _ => workflows.get(named).map_err(Failure::usage),
    }
}

async fn list(context: &Context, is_json: bool) -> Result<(), Failure> {
    let Workflows { all, warnings } = load(context)?;
    let usable = || all.iter().filter_map(|it| Some((it, it.description.as_ref().ok()?)));
    let problems = [errors(&all), warnings].concat();
    if is_json {
        let workflows = usable().map(|(Saved { name, path, .. }, description)| {
            let path = path.as_ref().map(|path| path.to_string_lossy());
            json!({ "name": name, "description": description, "path": path })
        });
        let workflows = Vec::from_iter(workflows);
        return output::print_json(&json!({ "workflows": workflows, "problems": problems })).await;
    }
    let rows = usable().map(|(it, description)| [it.name.clone(), description.clone()]);
    print_table(["NAME", "DESCRIPTION"], rows).await?;
    output::warn(&problems).await;
    Ok(())
}

async fn check(context: &Context, named: &[String], is_json: bool) -> Result<Exit, Failure> {
    let Workflows { mut all, mut warnings } = load(context)?;
    all.retain(|saved| saved.path.is_some());
    if !named.is_empty() {
        all = named.iter().map(|it| find(context, it)).collect::<Result<_, _>>()?;
        warnings.clear();
    }
    let errors = errors(&all);
    if is_json {
        output::print_json(&json!({ "errors": errors, "warnings": warnings })).await?;
    } else {
        let (checked, broken) = (all.len() as u64, errors.len() as u64);
        let summary =
            format!("{} checked; {}\n", counted(checked, "workflow"), counted(broken, "error"));
        let lines = errors.iter().map(|it| format!("error: {it}\n"));
        let lines = lines.chain(warnings.iter().map(|it| format!("warning: {it}\n")));
        output::print(String::from_iter(lines.chain([summary]))).await?;
    }
    Ok(if errors.is_empty() { Exit::Completed } else { Exit::Failed })
}

fn errors(all: &[Saved]) -> Vec<String> {
    all.iter().filter_map(|saved| saved.description.clone().err()).collect()
}
