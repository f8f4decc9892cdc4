//! One module a command. Each has its `Arguments` and an `execute` that gives the exit status.

pub(crate) mod acp;
pub(crate) mod agents;
pub(crate) mod control;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod gateway;
pub(crate) mod interface;
pub(crate) mod login;
pub(crate) mod mcp;
pub(crate) mod models;
pub(crate) mod reference;
pub(crate) mod run;
pub(crate) mod sessions;
pub(crate) mod tools;
pub(crate) mod trust;
mod typed;

use crate::{
    args::{Cli, Command},
    exit::{Exit, Failure},
    output::{self, Stream},
};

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

async fn dispatch(Cli { command, interface, global }: Cli) -> Result<Exit, Failure> {
    match command {
        None => interface::execute(&global, interface).await,
        Some(_) if interface.names_a_session() => {
            Err(Failure::usage("-c and --resume go after `run`, or with no command at all"))
        }
        Some(Command::Run(arguments)) => run::execute(&global, arguments).await,
        Some(Command::Demo(arguments)) => demo::execute(&global, arguments).await,
        Some(Command::Ps(arguments)) => control::ps(&global, arguments).await,
        Some(Command::Attach(arguments)) => interface::attach(&global, arguments).await,
        Some(Command::Steer(arguments)) => control::steer(&global, arguments).await,
        Some(Command::Stop(arguments)) => control::stop(&global, arguments).await,
        Some(Command::Gateway(arguments)) => gateway::execute(&global, arguments).await,
        Some(Command::Mcp(arguments)) => mcp::execute(&global, arguments).await,
        Some(Command::Acp) => acp::execute(&global).await,
        Some(Command::Agents(arguments)) => agents::execute(&global, arguments).await,
        Some(Command::Tools(arguments)) => tools::execute(&global, arguments).await,
        Some(Command::Models(arguments)) => models::execute(&global, arguments).await,
        Some(Command::Login(arguments)) => login::login(&global, arguments).await,
        Some(Command::Logout(arguments)) => login::logout(&global, arguments).await,
        Some(Command::Completions(arguments)) => reference::completions(arguments).await,
        Some(Command::Man(arguments)) => reference::man(arguments).await,
        Some(Command::Reference(arguments)) => reference::reference(arguments).await,
        Some(Command::Schema) => reference::schema().await,
        Some(Command::Doctor(arguments)) => doctor::execute(&global, arguments).await,
        Some(Command::Sessions(arguments)) => sessions::execute(&global, arguments).await,
        Some(Command::Trust(arguments)) => trust::execute(&global, arguments).await,
    }
}

/// Prints the help or the version that was asked for, or what is wrong with the arguments.
async fn explain(error: &clap::Error) -> Result<Exit, Failure> {
    let text = error.to_string();
    if !error.use_stderr() {
        return output::print(text).await.map(|()| Exit::Completed);
    }
    output::tell(&text).await;
    let words: Vec<_> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
    if ["run", "--json"].iter().all(|wanted| words.iter().any(|word| word == wanted)) {
        let cause = text.split("\n\nUsage:").next().unwrap_or_default();
        let failure = Failure::usage(cause.trim_start_matches("error: ").trim_end());
        output::print_json(&run::report_of_failure(None, &failure)).await?;
    }
    Ok(Exit::Usage)
}
