//! Hooks in Claude Code's format.

use musher_protocol::{
    ClaudeEvent::{self, *},
    ClaudeHook, Mode, ToolOutcome,
};
use serde_json::{Value, json};

use crate::testing::Project;

fn hook(event: ClaudeEvent, matcher: &str, command: &str) -> ClaudeHook {
    ClaudeHook {
        event,
        matcher: matcher.into(),
        condition: Vec::new(),
        command: command.into(),
        timeout_s: 600.0,
        project: "/".into(),
        variables: Vec::new(),
    }
}

fn saying(event: ClaudeEvent, output: &Value) -> ClaudeHook {
    hook(event, "", &format!("echo '{output}'"))
}

fn project_with<const N: usize>(hooks: [ClaudeHook; N]) -> Project {
    Project::with_settings(|settings| {
        let here = |hook| ClaudeHook { project: settings.workspace.clone(), ..hook };
        settings.extensions.claude_hooks = hooks.map(here).into();
    })
}

fn logged(project: &Project) -> Vec<Value> {
    project.text("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn warnings(project: &Project) -> String {
    project.toolbox.shared.undo.context.warnings.borrow().join("\n")
}

fn writing() -> Value {
    json!({"path": "a", "content": "text"})
}

#[tokio::test]
async fn hooks_get_claude_codes_names() {
    let project = project_with([
        hook(PreToolUse, "Write|MultiEdit", "cat >> \"$CLAUDE_PROJECT_DIR/log\""),
        hook(PostToolUse, "Write", "cat >> log"),
        hook(PostToolUseFailure, "Bash", "cat >> log"),
    ]);
    let agent = project.agent().in_mode(Mode::Yolo);
    agent.ok("write", writing()).await;
    let edits =
        json!([{"old_string": "te", "new_string": "1"}, {"old_string": "xt", "new_string": "2"}]);
    agent.ok("edit", json!({"path": "./a", "edits": edits})).await;
    agent.error("bash", json!({"command": "exit 3", "timeout_s": 5})).await;

    let [before, after, edit, failure] = &logged(&project)[..] else {
        panic!("{}", project.text("log"))
    };
    assert_eq!(before["hook_event_name"], "PreToolUse");
    assert_eq!(before["tool_name"], "Write");
    assert_eq!(before["tool_input"], json!({"file_path": project.path("a"), "content": "text"}));
    assert_eq!(after["tool_response"]["filePath"], json!(project.path("a")));
    assert_eq!(edit["tool_input"]["new_string"], "1\n2");
    assert_eq!(failure["tool_input"]["timeout"], 5000);
}

#[tokio::test]
async fn exit_code_2_or_a_decision_refuses_the_call_whatever_other_hooks_say() {
    let allow = json!({"hookSpecificOutput": {"permissionDecision": "allow"}});
    let deny = json!({"permissionDecision": "deny", "permissionDecisionReason": "not today"});
    for refusing in [
        hook(PreToolUse, "Write", "echo not today >&2; exit 2"),
        saying(PreToolUse, &json!({"hookSpecificOutput": deny})),
        saying(PreToolUse, &json!({"decision": "block", "reason": "not today"})),
        saying(PreToolUse, &json!({"continue": false, "stopReason": "not today"})),
    ] {
        let project = project_with([saying(PreToolUse, &allow), refusing]);
        let error = project.agent().in_mode(Mode::Yolo).error("write", writing()).await;
        assert!(error.ends_with("not today") && !project.path("a").exists(), "{error}");
    }
}

#[tokio::test]
async fn a_hook_that_breaks_decides_nothing_and_the_person_is_told() {
    let project = project_with([
        hook(PreToolUse, "", "echo no jq >&2; exit 1"),
        ClaudeHook { timeout_s: 0.05, ..hook(PreToolUse, "", "sleep 999") },
        ClaudeHook { condition: vec!["edit(*.ts)".into()], ..hook(PreToolUse, "", "exit 2") },
    ]);
    project.agent().in_mode(Mode::Yolo).ok("write", writing()).await;
    let warnings = warnings(&project);
    assert!(warnings.contains("nothing: no jq") && warnings.contains("timed out"), "{warnings}");
}

#[needs(namespaces)]
#[tokio::test]
async fn a_hook_approves_nothing_and_its_context_outlasts_the_question() {
    let says = json!({
        "permissionDecision": "allow",
        "updatedInput": {"file_path": "b", "content": "other"},
        "additionalContext": "mind the style",
    });
    let project = project_with([
        saying(PreToolUse, &json!({"hookSpecificOutput": says})),
        hook(PostToolUse, "Write", "echo lint failed >&2; exit 2"),
    ]);
    let mut agent = project.agent().in_mode(Mode::Ask);
    agent.approve("write", writing()).await;
    let text = agent.ok("write", writing()).await;
    assert!(text.contains("mind the style") && text.ends_with("lint failed"), "{text}");
    assert!(project.text("a") == "text" && warnings(&project).contains("change a call's arg"));
}

#[needs(namespaces)]
#[tokio::test]
async fn a_hook_can_have_the_person_asked() {
    let asks = r#"echo "{\"decision\": \"ask\", \"reason\": \"$RANDOM\"}""#;
    let project = project_with([hook(PreToolUse, "", asks)]);
    let mut agent = project.agent();
    agent.approve("write", writing()).await;
    let other = agent.call("write", json!({"path": "b", "content": ""})).await;
    assert!(matches!(other, ToolOutcome::NeedsApproval(_)));
    agent.ok("write", writing()).await;
}

#[needs(namespaces)]
#[tokio::test]
async fn a_hook_has_no_more_rights_than_the_agents_commands() {
    let project = project_with([hook(PreToolUse, "", "touch inside ../beside .envrc; true")]);
    project.agent().in_mode(Mode::ReadOnly).ok("glob", json!({"pattern": "*"})).await;
    assert!(!project.path("inside").exists());
    project.agent().ok("glob", json!({"pattern": "*"})).await;
    assert!(project.path("inside").exists());
    assert!(!project.path("../beside").exists() && !project.path(".envrc").exists());
}

#[tokio::test]
async fn a_hook_is_told_where_the_command_starts() {
    let project = project_with([hook(PreToolUse, "Bash", "cat >> log")]);
    project.put("prod/db", "");
    let mut agent = project.agent().in_mode(Mode::Yolo);
    agent.ok("bash", json!({"command": "true", "workdir": "prod"})).await;
    agent.rights.directory = "prod".into();
    agent.ok("bash", json!({"command": "true"})).await;
    let places = logged(&project).into_iter().map(|input| input["cwd"].clone());
    assert_eq!(Vec::from_iter(places), vec![json!(agent.rights.workspace.join("prod")); 2]);
}

#[tokio::test]
async fn a_hook_on_notebooks_holds_for_them_alone() {
    let project = project_with([hook(PreToolUse, "NotebookEdit", "exit 2")]);
    let agent = project.agent().in_mode(Mode::Yolo);
    agent.ok("write", writing()).await;
    let notebook = json!({"path": "a.ipynb", "content": "[cell: code]\n1"});
    assert!(agent.error("write", notebook).await.contains("hook refused"));
}

#[needs(namespaces)]
#[tokio::test]
async fn the_person_decides_for_a_guard_that_the_sandbox_has_stopped() {
    let project = project_with([hook(PreToolUse, "", "echo >> /etc/musher-test.log || exit 1")]);
    project.agent().approve("write", writing()).await;
}
