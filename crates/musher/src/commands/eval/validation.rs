//! `musher eval --validate`: whether each check tells a solved task from an unsolved one.

use serde::Serialize;
use serde_json::json;

use super::{
    bench::{Bench, Workshop},
    task::{SOLUTION, Task},
};
use crate::{
    exit::{Exit, Failure},
    output,
};

#[derive(Serialize)]
struct Verdict<'a> {
    task: &'a str,
    valid: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

pub(super) async fn validate(
    workshop: &Workshop,
    tasks: &[Task],
    is_json: bool,
) -> Result<Exit, Failure> {
    let verdicts = workshop.each(tasks.iter(), async |bench, task| {
        let problem = examine(bench, task).await.err();
        Verdict { task: &task.name, valid: problem.is_none(), problem }
    });
    let verdicts = verdicts.await;
    if is_json {
        output::print_json(&json!({ "tasks": verdicts })).await?;
    } else {
        let line =
            |it: &Verdict| format!("{}: {}\n", it.task, it.problem.as_deref().unwrap_or("ok"));
        output::print(String::from_iter(verdicts.iter().map(line))).await?;
    }
    Ok(if verdicts.iter().all(|verdict| verdict.valid) { Exit::Completed } else { Exit::Failed })
}

async fn examine(bench: &Bench, task: &Task) -> Result<(), String> {
    if !task.folder.join(SOLUTION).is_file() {
        return Err(format!("it has no {SOLUTION}"));
    }
    if bench.check(task, &bench.lay_out(task).await?).await?.passed {
        return Err("its check passes before any work is done".into());
    }
    let workspace = bench.lay_out(task).await?;
    bench.apply_solution(task, &workspace).await?;
    let check = bench.check(task, &workspace).await?;
    let failure = || format!("its check fails after {SOLUTION}:\n{}", check.output);
    check.passed.then_some(()).ok_or_else(failure)
}
