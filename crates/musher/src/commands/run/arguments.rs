//! The arguments of `musher run`.

use clap::Args;
use musher_protocol::{Terms, Workflow};

use super::Format;
use crate::exit::Failure;

#[derive(Debug, Default, Args)]
pub(crate) struct Arguments {
    /// The task. Piped input is attached, or is the prompt if there is none. Pass `-` to always wait for standard input
    #[arg(value_parser = crate::args::text)]
    pub(super) prompt: Vec<String>,
    /// The agent to run; `musher agents` lists them
    #[arg(short, long, value_name = "NAME", conflicts_with_all = ["resume", "is_continued"])]
    pub(super) agent: Option<String>,
    /// Attach a file: text, an image, a PDF, audio or video; repeatable
    #[arg(short, long = "file", value_name = "PATH", value_parser = crate::args::text)]
    pub(super) files: Vec<String>,
    /// Attach a web page; repeatable
    #[arg(long = "url", value_name = "URL", value_parser = crate::args::text)]
    pub(super) urls: Vec<String>,
    #[command(flatten)]
    pub(super) resuming: Resuming,
    /// A command that must pass before the run counts as completed
    #[arg(long, value_name = "COMMAND", value_parser = parse_command)]
    verify: Option<String>,
    /// After the answer, stay for up to this long while the root agent's jobs, such as a server, still run
    #[arg(long, value_name = "TIME", value_parser = parse_span_s, conflicts_with = "events")]
    pub(super) keep_jobs: Option<f64>,
    #[command(flatten)]
    pub(super) conduct: Conduct,
    /// The script that is the root, in place of an agent with a prompt.
    #[arg(skip)]
    pub(super) workflow: Option<Box<Workflow>>,
}

/// The limits and the output of a run, which `musher workflow run` takes too.
#[derive(Debug, Default, Args)]
pub(crate) struct Conduct {
    /// Limit each agent's model replies
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_turns: Option<u32>,
    /// Limit the tokens of all agents together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_total_tokens: Option<u64>,
    /// Limit the cost of all agents together
    #[arg(long, value_name = "USD", value_parser = parse_cost_usd)]
    max_cost: Option<f64>,
    /// Limit the working time, such as 90s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_span_s)]
    timeout: Option<f64>,
    /// Print the session's id and return, while the work goes on in the background
    #[arg(long, conflicts_with = "events")]
    pub(super) detach: bool,
    /// Print one JSON object instead of the answer, even if the run fails
    #[arg(long)]
    json: bool,
    /// Print each event as a line of JSON instead of the answer
    #[arg(long, conflicts_with = "json")]
    events: bool,
}

/// The flags that name a stored session, which the terminal interface takes too.
#[derive(Debug, Default, Args)]
pub(crate) struct Resuming {
    /// Resume a stored session, by its id or a unique prefix. In the interface, leave ID out to choose one
    #[arg(short, long, value_name = "ID")]
    pub(super) resume: Option<Option<String>>,
    /// Resume the latest session in this directory
    #[arg(short = 'c', long = "continue", conflicts_with = "resume")]
    pub(super) is_continued: bool,
}

impl Resuming {
    pub(crate) fn names_a_session(&self) -> bool {
        self.resume.is_some() || self.is_continued
    }

    /// Whether the person is to choose the session.
    pub(crate) fn is_open_choice(&self) -> bool {
        self.resume == Some(None)
    }
}

impl Arguments {
    pub(crate) fn of_workflow(workflow: Workflow, conduct: Conduct) -> Self {
        Self { workflow: Some(workflow.into()), conduct, ..Self::default() }
    }

    /// With what came before `run` or `-p`.
    pub(crate) fn after(
        mut self,
        prompt: Option<String>,
        resuming: Resuming,
    ) -> Result<Self, Failure> {
        if resuming.names_a_session() {
            if self.resuming.names_a_session() || self.agent.is_some() {
                return Err(Failure::usage("give only one of -c, --resume and --agent"));
            }
            self.resuming = resuming;
        }
        self.prompt.splice(..0, prompt);
        Ok(self)
    }

    pub(super) fn terms(&self) -> Terms {
        Terms {
            max_turns: self.conduct.max_turns,
            max_total_tokens: self.conduct.max_total_tokens,
            max_cost_usd: self.conduct.max_cost,
            timeout_s: self.conduct.timeout,
            verify: self.verify.clone(),
            output_schema: None,
        }
    }
}

impl Conduct {
    pub(crate) fn format(&self) -> Format {
        match (self.json, self.events) {
            (true, _) => Format::Json,
            (_, true) => Format::Events,
            _ => Format::Answer,
        }
    }
}

fn is_positive(number: &f64) -> bool {
    number.is_finite() && *number > 0.0
}

pub(crate) fn parse_cost_usd(text: &str) -> Result<f64, &'static str> {
    let cost = text.strip_prefix('$').unwrap_or(text).parse().ok();
    cost.filter(is_positive).ok_or("give US dollars above zero, such as 2.50")
}

pub(crate) fn parse_span_s(text: &str) -> Result<f64, &'static str> {
    let (number, unit_s) = [("s", 1.0), ("m", 60.0), ("h", 3600.0)]
        .into_iter()
        .find_map(|(suffix, unit_s)| Some((text.strip_suffix(suffix)?, unit_s)))
        .unwrap_or((text, 1.0));
    let span_s = number.parse().ok().map(|number: f64| number * unit_s);
    span_s.filter(is_positive).ok_or("give seconds above zero, or such as 90s, 5m or 2h")
}

/// A blank command always passes, and is usually a shell variable that was not set.
fn parse_command(text: &str) -> Result<String, &'static str> {
    let Ok(text) = crate::args::text(text);
    if text.trim().is_empty() { Err("the command is blank") } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_seconds_or_has_a_unit() {
        for (text, span_s) in [("90", 90.0), ("0.5s", 0.5), ("5m", 300.0), ("2h", 7200.0)] {
            assert_eq!(parse_span_s(text), Ok(span_s));
        }
        for text in ["", "m", "0", "-1s", "5ms", "1d", "inf", "NaN", "1e308h"] {
            assert!(parse_span_s(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_cost_is_above_zero() {
        assert_eq!(parse_cost_usd("$2.50"), Ok(2.5));
        assert!(["0", "-1", "NaN", "two"].iter().all(|text| parse_cost_usd(text).is_err()));
    }
}
