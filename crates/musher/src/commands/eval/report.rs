//! What is said of the runs: a line as each ends, then each model's totals.

use musher_protocol::{Cost, Spend, Status, Tokens};
use musher_view::units;
use serde::Serialize;
use serde_json::json;

use super::attempt::Run;
use crate::{exit::Failure, output, table::print_table};

/// One model's runs, added up. The JSON form is this, as it stands.
#[derive(Serialize)]
struct Totals<'a> {
    model: &'a str,
    runs: u64,
    solved: u64,
    /// The runs whose check did not get to judge the model's work.
    errors: u64,
    /// Of all runs; `None` if there are none.
    share_solved: Option<f64>,
    turns: u64,
    input_tokens: u64,
    output_tokens: u64,
    #[serde(flatten)]
    cost: Cost,
    seconds: f64,
}

impl<'a> Totals<'a> {
    fn of(model: &'a str, all: &[Run]) -> Self {
        let runs = || all.iter().filter(|run| run.model == model);
        let count =
            |is_counted: fn(&Run) -> bool| runs().filter(|it| is_counted(it)).count() as u64;
        let (solved, total) = (count(|run| run.solved), count(|_| true));
        let mut spend = Spend::default();
        // A run with no reply has no cost, not an unknown one.
        for usage in runs().filter(|run| run.turns > 0).map(|run| run.usage) {
            let tokens = Tokens { input: usage.input_tokens, output: usage.output_tokens };
            spend += Spend::reply(tokens, usage.cost);
        }
        Self {
            model,
            runs: total,
            solved,
            errors: count(|run| run.check.is_none()),
            share_solved: (total > 0).then(|| solved as f64 / total as f64),
            turns: runs().map(|run| run.turns).sum(),
            input_tokens: spend.tokens.input,
            output_tokens: spend.tokens.output,
            cost: spend.cost(),
            seconds: runs().fold(0.0, |sum, run| sum + run.seconds),
        }
    }

    fn row(&self) -> [String; 7] {
        let share = self.share_solved.map(|share| format!(" ({:.0}%)", share * 100.0));
        [
            self.model.into(),
            format!("{}/{}{}", self.solved, self.runs, share.unwrap_or_default()),
            self.errors.to_string(),
            self.turns.to_string(),
            units::tokens(self.input_tokens.saturating_add(self.output_tokens)),
            units::cost(self.cost).unwrap_or_else(|| "-".into()),
            units::span(self.seconds),
        ]
    }
}

pub(super) async fn print(models: &[String], runs: &[Run], is_json: bool) -> Result<(), Failure> {
    let totals = Vec::from_iter(models.iter().map(|model| Totals::of(model, runs)));
    if is_json {
        return output::print_json(&json!({ "models": totals, "runs": runs })).await;
    }
    let headings = ["MODEL", "SOLVED", "ERRORS", "TURNS", "TOKENS", "COST", "TIME"];
    print_table(headings, totals.iter().map(Totals::row)).await
}

/// Such as `csv-quoting, acme/large: solved (7 turns, 41s)`.
pub(super) fn line(run: &Run) -> String {
    let Run { task, model, .. } = run;
    let Some(check) = &run.check else {
        return format!("{task}, {model}: error: {}", run.error.as_deref().unwrap_or_default());
    };
    let mut facts = vec![units::counted(run.turns, "turn"), units::span(run.seconds)];
    facts.extend(run.status.filter(|status| *status != Status::Completed).map(units::status));
    facts.extend(check.exit_code.is_none().then(|| "the check timed out".into()));
    facts.extend(run.error.clone());
    let verdict = if run.solved { "solved" } else { "not solved" };
    format!("{task}, {model}: {verdict} ({})", facts.join(", "))
}
