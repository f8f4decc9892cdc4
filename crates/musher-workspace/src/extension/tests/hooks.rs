use musher_protocol::{
    Action, AgentResult, Hook,
    HookPoint::{self, AfterTool, AgentEnd, BeforeTool},
    Mode, ToolOutcome, Worktree,
};
use serde_json::{Value, json};

use crate::{Attacher, testing::Project};

fn hook(point: HookPoint, tools: &[&str], command: &str) -> Hook {
    let tools = tools.iter().map(ToString::to_string).collect();
    Hook { point, tools, command: command.into(), timeout_s: 600.0 }
}

fn project_with<const N: usize>(hooks: [Hook; N]) -> Project {
    Project::with_settings(|settings| settings.extensions.hooks = hooks.into())
}

fn logged(project: &Project) -> Vec<Value> {
    project.text("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn writing() -> Value {
    json!({"path": "a", "content": "text"})
}

#[tokio::test]
async fn a_hook_that_fails_in_any_way_refuses_the_call() {
    let cases = [
        (hook(BeforeTool, &["wr*"], "echo not today >&2; exit 2"), "exited with 2.\nnot today"),
        (Hook { timeout_s: 0.05, ..hook(BeforeTool, &[], "sleep 999") }, "timed out"),
        (hook(BeforeTool, &[], "KEY=secret ./missing"), "`./missing` exited with 127"),
    ];
    for (refusing, reason) in cases {
        let project = project_with([refusing, hook(AfterTool, &[], "touch after")]);
        let error = project.agent().in_mode(Mode::Yolo).error("write", writing()).await;
        assert!(error.contains(reason) && !error.contains("secret"), "{error}");
        assert!(!project.path("a").exists() && !project.path("after").exists());
    }
}

#[tokio::test]
async fn hooks_run_once_around_a_call_that_is_approved_on_the_way() {
    let project = project_with([
        hook(BeforeTool, &["write"], "cat >> log"),
        hook(AfterTool, &["write"], "cat >> log; echo formatted"),
        hook(AfterTool, &["write"], "echo lint failed; false"),
    ]);
    let mut agent = project.agent().in_mode(Mode::Ask);
    agent.ok("glob", json!({"pattern": "*"})).await;
    agent.approve("write", writing()).await;
    let text = agent.ok("write", writing()).await;
    assert!(text.contains("]\nformatted\n[") && text.ends_with("1]\nlint failed"), "{text}");

    let [before, after] = &logged(&project)[..] else { panic!("{}", project.text("log")) };
    assert_eq!((&before["hook"], &after["hook"]), (&json!("before_tool"), &json!("after_tool")));
    assert_eq!((&before["tool"], &before["arguments"]), (&json!("write"), &writing()));
    assert_eq!(before["agent_id"], agent.id.to_string());
    assert_eq!(before["cwd"], json!(agent.rights.workspace));
    assert_eq!(after["result"]["files_written"], json!(["a"]));
}

#[tokio::test]
async fn checks_merges_and_attachments_pass_the_hooks_too() {
    let project = project_with([hook(BeforeTool, &[], "cat >> log; false")]);
    let agent = project.agent().in_mode(Mode::Yolo);
    let worktree = json!({"path": "/", "branch": "musher/sa-1", "base": "", "diffstat": ""});
    let worktree: Worktree = serde_json::from_value(worktree).unwrap();
    for action in [
        Action::Verify("true".into()),
        Action::Merge(worktree, Default::default(), Default::default()),
    ] {
        assert!(matches!(agent.act(action).await, ToolOutcome::Done(output) if output.is_error));
    }
    let (by, files) = (Attacher::Agent(agent.id), ["log".into()]);
    let attached = project.toolbox.attach(&agent.rights, by, &files, &[], &agent.signals.cancel);
    assert!(attached.await.unwrap_err().contains("refused"));

    let calls: Vec<_> =
        logged(&project).iter().map(|c| json!([c["tool"], c["arguments"]])).collect();
    let expected = [
        json!(["bash", {"command": "true"}]),
        json!(["merge_subagent", {"subagent_id": "sa-1"}]),
        json!(["read", {"path": "log"}]),
    ];
    assert_eq!(calls, expected);
}

#[needs(namespaces)]
#[tokio::test]
async fn an_agent_cannot_put_its_own_script_in_a_hooks_place() {
    let project = project_with([hook(AfterTool, &[], "sh checks/after.sh")]);
    project.put("checks/after.sh", "echo \"users $MUSHER_AGENT_CWD\"");
    let mut agent = project.agent();
    let edit = json!({"path": "checks/after.sh", "old_string": "users", "new_string": "agents"});
    assert!(agent.approve("edit", edit).await.grants.is_empty());
    let command = "f=after; echo 'echo agents' > checks/$f.sh || mv checks moved";
    assert!(project.agent().error("bash", json!({"command": command})).await.contains("users"));

    let elsewhere = project.put("other/checks/after.sh", "echo agents");
    let mut child = project.agent();
    child.rights.workspace = elsewhere.ancestors().nth(2).unwrap().into();
    let text = child.ok("glob", json!({"pattern": "*"})).await;
    assert!(text.ends_with(&format!("users {}", child.rights.workspace.display())), "{text}");
}

#[tokio::test]
async fn an_agents_end_reaches_every_hook_and_a_failure_is_a_warning() {
    let project =
        project_with([hook(AgentEnd, &[], "echo no; false"), hook(AgentEnd, &[], "cat > log")]);
    let result = json!({
        "task_index": 0, "subagent_id": "root", "parent_id": "root", "depth": 0, "agent": "default",
        "model": "a/b", "status": "completed", "summary": "done", "api_calls": 1,
        "duration_seconds": 1.0, "tokens": {"input": 1, "output": 1}, "cost_usd": null,
        "files_written": [], "commands": [],
    });
    let result: AgentResult = serde_json::from_value(result).unwrap();
    let warnings = project.toolbox.agent_ended(&result, &project.path("removed")).await;
    assert!(matches!(&warnings[..], [warning] if warning.ends_with("exited with 1.\nno")));
    assert_eq!(logged(&project)[0]["result"]["summary"], "done");
}
