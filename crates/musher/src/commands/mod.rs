//! One module for each command, with its `Arguments` and an `execute` that returns `()` or an `Exit`.

mod acp;
mod agents;
mod background;
mod bare_prompt;
mod control;
mod demo;
mod doctor;
mod eval;
mod gateway;
mod interface;
mod login;
mod mcp;
mod memory;
mod models;
mod reference;
mod rescue;
mod run;
mod sessions;
mod tools;
mod trust;
mod typed;
mod web;
mod workflow;
mod workspace;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::bare_prompt::BarePrompt;
use crate::{
    args::{self, Global, NoArguments},
    exit::{Exit, Failure},
    output::{self, Stream},
};

/// Declares each command's name, help, arguments and function.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty) => $execute:path,)*) => {
        #[derive(Debug, Subcommand)]
        enum Command {
            $($(#[$attribute])* $name($arguments),)*
        }

        impl Command {
            async fn execute(self, global: &Global) -> Result<Exit, Failure> {
                match self {
                    $(Self::$name(arguments) => $execute(global, arguments).await.map(Exit::from),)*
                }
            }
        }
    };
}

commands! {
    /// Run one task; print the answer on standard output and progress on standard error
    #[command(short_flag = 'p', long_flag = "print")]
    Run(run::Arguments) => run::execute,
    /// Wait for a session's work to end, then print and exit as `run` would have
    Wait(run::wait::Arguments) => run::wait::execute,
    /// Run, list or check workflows: scripts that direct many agents
    Workflow(workflow::Arguments) => workflow::execute,
    /// Watch sub-agents fix a scratch project, with a scripted model
    Demo(demo::Arguments) => demo::execute,
    /// Show the running sessions, what each agent is waiting for, and the work that was cut off
    Ps(control::PsArguments) => control::ps,
    /// Open the terminal interface on a session that is running in another process, or on all sessions
    Attach(interface::AttachArguments) => interface::attach,
    /// Send a message to a running agent
    Steer(control::SteerArguments) => control::steer,
    /// Stop an agent and its sub-agents
    Stop(control::StopArguments) => control::stop,
    /// Show and control all your sessions in a browser
    Web(web::Arguments) => web::execute,
    /// Serve sessions to other programs over JSON-RPC
    Gateway(gateway::Arguments) => gateway::execute,
    /// Add, list or remove MCP servers; alone, serve the agents to MCP clients
    Mcp(mcp::Arguments) => mcp::execute,
    /// Serve an editor over the Agent Client Protocol
    Acp(acp::Arguments) => acp::execute,
    /// Serve one sub-agent's workspace to a Musher on another machine, which runs this itself
    Workspace(workspace::Arguments) => workspace::execute,
    /// List, show, check or create agent definitions
    Agents(agents::Arguments) => agents::execute,
    /// List the tools that an agent can use
    Tools(tools::Arguments) => tools::execute,
    /// List models with their context windows and prices
    Models(models::Arguments) => models::execute,
    /// Store an API key, or sign in with OAuth
    Login(login::LoginArguments) => login::login,
    /// Remove a stored API key or sign-in
    Logout(login::Arguments) => login::logout,
    /// Check the configuration, the model's server, the sandbox and other machines
    Doctor(doctor::Arguments) => doctor::execute,
    /// List, show, export or delete stored sessions
    Sessions(sessions::Arguments) => sessions::execute,
    /// Show the notes that agents keep on this project
    Memory(memory::Arguments) => memory::execute,
    /// Run a directory of tasks, and compare how well models solve them
    Eval(eval::Arguments) => eval::execute,
    /// Allow this project's settings and agent files to run commands and add permissions
    Trust(trust::Arguments) => trust::execute,
    /// Print a shell completion script
    Completions(reference::CompletionsArguments) => reference::completions,
    /// Print the man page
    Man(reference::ManArguments) => reference::man,
    /// Print the JSON Schema of config.toml
    Schema(NoArguments) => reference::schema,
    /// Write the generated pages of the manual
    #[command(hide = true)]
    Reference(reference::ReferenceArguments) => reference::reference,
    /// Run the sessions of the Musher that started this process
    #[command(hide = true, name = musher_host::DETACHED_COMMAND)]
    Background(NoArguments) => background::execute,
    /// Put back the protected files of a Musher that was killed here
    #[command(hide = true, name = musher_runtime::RESCUE_COMMAND)]
    Rescue(NoArguments) => rescue::execute,
}

const EXAMPLES: &str = "\
Start here:
  musher                              Open the terminal interface here
  musher \"explain this project\"       The same, with a first prompt
  musher demo                         Watch a demo; needs no API key or network
  musher run \"fix the failing test\"   Run one task in this directory
  git diff | musher run \"review this\"";

/// A coding agent and sub-agent runtime.
#[derive(Debug, Parser)]
#[command(name = "musher", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    prompt: BarePrompt,
    #[command(flatten)]
    resuming: run::Resuming,
    #[command(flatten)]
    global: Global,
}

/// Does what the command line says, or explains why not.
pub(crate) async fn carry_out(parsed: Result<Cli, clap::Error>) -> Exit {
    let outcome = match parsed {
        Ok(cli) => dispatch(cli).await,
        Err(error) => explain(&error).await,
    };
    match outcome {
        Ok(exit) => exit,
        Err(failure) => {
            _ = Stream::Stderr.write(failure.line()).await;
            failure.exit
        }
    }
}

async fn dispatch(Cli { command, prompt, resuming, global }: Cli) -> Result<Exit, Failure> {
    let prompt = prompt.read(Cli::command)?;
    match command {
        Some(Command::Run(arguments)) => {
            run::execute(&global, arguments.after(prompt, resuming)?).await
        }
        None if prompt.is_some() && !crate::interface::has_terminal() => {
            run::execute(&global, run::Arguments::default().after(prompt, resuming)?).await
        }
        None => interface::execute(&global, prompt, resuming).await,
        Some(_) if resuming.names_a_session() || prompt.is_some() => Err(Failure::usage(
            "-c, --resume and a prompt go with `run`, or with no command at all",
        )),
        Some(command) => command.execute(&global).await,
    }
}

/// Prints the help or the version that was asked for, or what is wrong with the arguments.
async fn explain(error: &clap::Error) -> Result<Exit, Failure> {
    let text = error.to_string();
    if !error.use_stderr() {
        return output::print(text).await.map(|()| Exit::Completed);
    }
    // A flag is unknown because the command before it is mistyped.
    if let Ok(matches) = Cli::command().ignore_errors(true).try_get_matches_from(args::words())
        && let Ok(prompt) = BarePrompt::from_arg_matches(&matches)
    {
        prompt.read(Cli::command)?;
    }
    output::tell(&text).await;
    let words: Vec<_> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if has("--json") && ["run", "-p", "--print", "wait"].into_iter().any(has) {
        let cause = text.split("\n\nUsage:").next().unwrap_or_default();
        let failure = Failure::usage(cause.trim_start_matches("error: ").trim_end());
        output::print_json(&run::report_of_failure(None, &failure)).await?;
    }
    Ok(Exit::Usage)
}
