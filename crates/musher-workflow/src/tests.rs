use std::{sync::Arc, time::Duration};

use musher_protocol::{Note, Step, StepKind, StepResult, Stride, Workflow};
use serde_json::{Value, json};

use crate::{BUILT_IN, Meta, Player, check};

/// Far more than any script here needs.
const AMPLE: Duration = Duration::from_secs(600);

fn player(source: &str, allowed: Duration) -> Player {
    let workflow =
        Workflow { source: source.into(), args: Some("[1, 2]".into()), ..Workflow::default() };
    Player::start(Arc::new(workflow), Some(1000), allowed)
}

fn result(output: impl ToString) -> StepResult {
    StepResult { output: output.to_string().into(), exit_code: Some(0), is_error: false }
}

/// A child that completes, unless its goal says otherwise, or a command that prints itself.
fn usual(step: &Step) -> StepResult {
    let Some(goal) = step.arguments["goal"].as_str() else {
        return result(step.arguments["command"].as_str().unwrap_or_default());
    };
    let id = step.arguments["resume"].as_str().map(String::from);
    result(json!({
        "status": if goal == "fail" { "failed" } else { "completed" }, "error": "it broke",
        "subagent_id": id.unwrap_or_else(|| format!("sa-{}", &step.key[..12])), "summary": goal,
        "output": { "goal": goal }, "tokens": { "input": 90, "output": 10 },
    }))
}

/// Plays a script to its end, with each step answered in turn. Gives all that it did.
async fn play_with(source: &str, mut answer: impl FnMut(&Step) -> StepResult) -> Stride {
    let mut player = player(source, AMPLE);
    let (mut whole, mut answered) = (player.stride().await, 0);
    while whole.end.is_none() {
        let step = &whole.steps[answered];
        player.hand(step.key.clone(), answer(step));
        let next = player.stride().await;
        answered += 1;
        whole.steps.extend(next.steps);
        whole.notes.extend(next.notes);
        (whole.progress, whole.end) = (next.progress, next.end);
    }
    whole
}

async fn value(source: &str) -> Value {
    serde_json::from_str(&play_with(source, usual).await.end.unwrap().unwrap()).unwrap()
}

async fn error(source: &str) -> String {
    play_with(source, usual).await.end.unwrap().unwrap_err()
}

fn failures(stride: &Stride) -> Vec<(StepKind, &str)> {
    let failed = stride.notes.iter().filter_map(|note| match note {
        Note::Failed(failure) => Some((failure.step, failure.error.as_str())),
        _ => None,
    });
    failed.collect()
}

#[tokio::test]
async fn a_script_awaits_its_steps_and_returns_json() {
    let script = "const { output } = await sh('ls'); const child = await task(output);
        return { args, said: child.summary, set: new Set([1]), half: '🐕'.slice(0, 1), q: quote(`a'b`) }";
    let expected =
        json!({ "args": [1, 2], "said": "ls", "set": [1], "half": "\u{fffd}", "q": r"'a'\''b'" });
    assert_eq!(value(script).await, expected);
    assert_eq!(value("await sh('ls')").await, Value::Null);
}

#[tokio::test]
async fn a_step_is_known_by_its_content_and_its_occurrence() {
    let keys = async |source| {
        Vec::from_iter(play_with(source, usual).await.steps.into_iter().map(|step| step.key))
    };
    let first = keys("task('a', {model: 'm', agent: 'x'}); sh('b'); sh('b')").await;
    let edited = keys("sh('c'); sh('b'); task('a', {agent: 'x', label: 'A', model: 'm'})").await;
    assert_eq!([&edited[1], &edited[2]], [&first[1], &first[0]]);
    assert!(first[1] != first[2] && !first.contains(&edited[0]));
}

#[tokio::test]
async fn an_error_names_its_line() {
    let meta = "#!/usr/bin/env musher\n/* x */ export const\nmeta = { name: 'a' }\n";
    for (rest, cause) in [
        ("let x = ;", "SyntaxError"),
        ("await sh('a'); null.x", "TypeError"),
        ("await task()", "takes text first"),
        ("await merge(task('a'))", "`await` missing"),
        ("await Promise.all([1].map(async () => { throw new Error('no') }))", "Error: no"),
        ("const f = () => f() + 1; f()", "stack"),
        ("import fs from 'fs'", "SyntaxError"),
    ] {
        let error = error(&format!("{meta}{rest}")).await;
        assert!(error.starts_with("line 4: ") && error.contains(cause), "{rest}: {error}");
    }
    assert!(error("throw {code: 7}").await.contains(r#"{"code":7}"#));
    assert!(error("return [task('a')]").await.contains("`await` missing"));
    assert!(error("await new Promise(() => {})").await.contains("no step will ever settle"));
}

#[tokio::test]
async fn a_script_has_no_files_network_clock_or_randomness() {
    for source in [
        "Date.now()",
        "new Date()",
        "Date()",
        "new (new Date(0).constructor)()",
        "Math.random()",
        "performance.now()",
        "setTimeout(() => {})",
        "new WeakRef({})",
        "require('fs')",
        "fetch('http://127.0.0.1')",
        "await import('os')",
    ] {
        assert!(play_with(source, usual).await.end.unwrap().is_err(), "{source}");
    }
    assert_eq!(value("return new Date(0).toISOString()").await, "1970-01-01T00:00:00.000Z");
}

#[tokio::test]
async fn an_endless_loop_is_stopped_whatever_it_catches() {
    for source in [
        "for (;;);",
        "for (;;) try { for (;;); } catch {}",
        "for (;;) await null",
        "for (;;) await parallel([async () => { for (;;); }])",
        "const again = () => Promise.resolve().then(again); again()",
        "/(a*)*b/.test('a'.repeat(99))",
        "for (;;) log('spam')",
    ] {
        let end = player(source, Duration::from_millis(50)).stride().await.end;
        let error = end.unwrap().unwrap_err();
        assert!(error.contains("computing for 0.05 s"), "{source}: {error}");
    }
}

#[tokio::test]
async fn runaway_allocation_is_stopped() {
    let error = error("const all = []\nfor (;;) all.push(new ArrayBuffer(1 << 26))").await;
    assert_eq!(error, "line 2: the script ran out of its 512 MiB of memory");
}

#[tokio::test]
async fn steps_that_nothing_awaits_are_still_made_and_their_errors_listed() {
    let script =
        "['a', 'b'].forEach(async (it) => { await task(it); await sh(it); it.x.y }); return 1";
    let played = play_with(script, usual).await;
    assert_eq!((played.steps.len(), &played.end), (4, &Some(Ok("1".into()))));
    let failures = failures(&played);
    assert!(failures.len() == 2 && failures[0].1.starts_with("line 1: TypeError"), "{failures:?}");
}

#[tokio::test]
async fn claude_codes_names_give_null_for_a_failure_and_list_it() {
    let script = "export const meta = { name: 'x', description: 'y', phases: [{ title: 'One' }] }
        const all = await parallel([
            () => agent('text', { label: 'T', phase: 'One', agentType: 'general-purpose' }),
            () => agent('object', { schema: { type: 'object' }, agentType: 'explore' }),
            () => agent('fail'),
            () => { throw new Error('no') },
        ])
        const piped = await pipeline(['a', 'b'], (it) => agent(it), (last, item, at) => at ? at.x.y : last + item)
        return [all, piped, meta.name, budget.total, budget.spent(), budget.remaining()]";
    let played = play_with(script, usual).await;
    let expected =
        json!([["text", { "goal": "object" }, null, null], ["aa", null], "x", 1000, 500, 500]);
    assert_eq!(played.end, Some(Ok(expected.to_string())));
    assert_eq!(played.steps[0].arguments, json!({ "label": "T", "goal": "text" }));
    assert_eq!(played.steps[1].arguments["agent"], "explore");
    let kinds = Vec::from_iter(failures(&played).into_iter().map(|(kind, _)| kind));
    assert_eq!(kinds, [StepKind::Script, StepKind::Task, StepKind::Script]);
    assert_eq!(played.progress.to_string(), "One: 5/5 agents, 1 failed");
}

#[tokio::test]
async fn children_that_conflict_in_one_file_mend_their_work_in_turn() {
    let script = "return Promise.all(['a', 'b'].map(async (it) => (await merge(await task(it), { retries: 1 })).status))";
    let played = play_with(script, |step| match &*step.tool {
        "merge_subagent" if step.key.ends_with("-1") => {
            result(json!({ "status": "conflict", "conflicts": ["list"] }))
        }
        "merge_subagent" => result(json!({ "status": "merged" })),
        _ => usual(step),
    })
    .await;
    let tools = String::from_iter(played.steps.iter().map(|step| &step.tool[..1]));
    assert_eq!((&*tools, failures(&played)), ("ddmmdmdm", Vec::new()));
    assert_eq!(played.end, Some(Ok(r#"["merged","merged"]"#.into())));
}

#[tokio::test]
async fn a_command_that_is_cut_off_gives_its_cause_apart_and_may_be_repeated() {
    let script = "return [await sh('a'), await sh('b', { repeatable: true })]";
    let played = play_with(script, |step| match step.key.ends_with("-1") {
        true => StepResult { exit_code: None, is_error: true, ..result("It was cut off.") },
        false => usual(step),
    })
    .await;
    let cut_off = json!({ "exit_code": null, "output": "", "error": "It was cut off." });
    assert_eq!(failures(&played), [(StepKind::Sh, "It was cut off.")]);
    assert_eq!(
        played.end,
        Some(Ok(json!([cut_off, { "exit_code": 0, "output": "b" }]).to_string()))
    );
}

#[tokio::test]
async fn a_failed_childs_work_is_merged_only_with_a_check() {
    let played = play_with("return (await merge(await task('fail'))).status", usual).await;
    assert_eq!((played.steps.len(), played.end), (1, Some(Ok(r#""failed""#.into()))));
}

#[test]
fn a_check_reads_the_meta_and_runs_nothing_else() {
    let meta = check("// Hello\nexport const meta = { name: 'a', description: 'b' };\nfor (;;);");
    assert_eq!(meta, Ok(Meta { name: Some("a".into()), description: "b".into() }));
    assert_eq!(check("log(`\nexport const meta = 1`); for (;;);"), Ok(Meta::default()));
    assert!(check("export const meta = { name: 1 }").unwrap_err().contains("`name`"));
    assert!(check("\nexport const meta = { name: x }").unwrap_err().starts_with("line 2: "));
    assert!(check("sh('a')\nconst x: number = 1").unwrap_err().starts_with("line 2: SyntaxError"));
    assert!(check("return (\n").unwrap_err().starts_with("line 1: SyntaxError: the script ends"));
    for (name, source) in BUILT_IN {
        assert_eq!(check(source).unwrap().name.as_deref(), Some(name));
    }
}
