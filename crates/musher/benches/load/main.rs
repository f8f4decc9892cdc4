//! The release binary under load, against the scripted server. Linux only.
//!
//! `cargo bench --bench load [NAME...]` prints each figure beside its target, and fails on a miss.
//! `MUSHER_BIN` names another binary to measure.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

mod children;
mod client;
mod process;
mod resuming;
mod sessions;
mod steering;
mod streaming;
mod workflow;

use std::{env, process::ExitCode};

type Benchmark = fn(&mut Report);

const BENCHMARKS: [(&str, Benchmark); 6] = [
    ("steering", steering::measure),
    ("children", children::measure),
    ("workflow", workflow::measure),
    ("streaming", streaming::measure),
    ("resuming", resuming::measure),
    ("sessions", sessions::measure),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        println!("no benchmark is called {unknown:?}; choose among {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let mut report = Report::default();
    for (name, measure) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("{name}");
            measure(&mut report);
        }
    }
    if report.has_miss { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

#[derive(Default)]
struct Report {
    has_miss: bool,
}

impl Report {
    fn note(&self, text: &str) {
        println!("         {text}");
    }

    fn at_most(&mut self, what: &str, figure: f64, target: f64) {
        let is_met = figure <= target;
        self.has_miss |= !is_met;
        let verdict = if is_met { "met   " } else { "MISSED" };
        println!("  {verdict} {what}: {figure:.2}, of at most {target}");
    }
}

/// The sample that `rank` in a hundred are no larger than.
fn percentile(samples: &[f64], rank: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * rank).div_ceil(100) - 1]
}

fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}
