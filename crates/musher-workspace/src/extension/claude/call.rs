//! A call of one of Musher's tools, under Claude Code's names.

use std::path::Path;

use musher_policy::expand_home;
use musher_protocol::{DELEGATE_TASK, ToolOutput, path::tidy, text::headline};
use serde_json::{Value, json};

/// Each tool's names there, the usual one first, and the arguments that are named otherwise.
type Counterpart = (&'static str, &'static [&'static str], &'static [(&'static str, &'static str)]);

#[rustfmt::skip]
const COUNTERPARTS: &[Counterpart] = &[
    ("bash", &["Bash"], &[("background", "run_in_background"), ("unsandboxed", "dangerouslyDisableSandbox")]),
    ("read", &["Read"], &[("path", "file_path")]),
    ("write", &["Write"], &[("path", "file_path")]),
    ("edit", &["Edit", "MultiEdit"], &[("path", "file_path")]),
    ("glob", &["Glob"], &[]),
    ("grep", &["Grep"], &[("include", "glob")]),
    ("fetch", &["WebFetch"], &[]),
    ("web_search", &["WebSearch"], &[]),
    ("skill", &["Skill"], &[("name", "skill")]),
    ("job_output", &["BashOutput", "TaskOutput"], &[("job_id", "bash_id")]),
    ("job_kill", &["KillShell", "TaskStop"], &[("job_id", "shell_id")]),
    ("todo", &["TodoWrite"], &[("items", "todos")]),
    ("ask", &["AskUserQuestion"], &[]),
    (DELEGATE_TASK, &["Agent", "Task"], &[("goal", "prompt"), ("agent", "subagent_type"), ("background", "run_in_background")]),
];
/// What `edit` and `write` are also called, for a notebook.
pub(super) const NOTEBOOK_EDIT: &str = "NotebookEdit";
/// Characters in the `description` of a task.
const MAX_DESCRIPTION_CHARS: usize = 80;

/// One call as a hook knows it.
pub(super) struct ClaudeCall<'a> {
    pub(super) names: Vec<&'a str>,
    pub(super) input: Value,
    /// Its command, absolute path, URL, skill or agent.
    pub(super) subject: String,
}

pub(super) fn names(tool: &str) -> Vec<&str> {
    counterpart(tool).map_or_else(|| vec![tool], |(_, names, _)| names.to_vec())
}

/// The names of the agent that `definition` defines.
pub(super) fn agent_names(definition: &str) -> Vec<&str> {
    if definition == "default" { vec!["general-purpose", definition] } else { vec![definition] }
}

fn counterpart(tool: &str) -> Option<&'static Counterpart> {
    COUNTERPARTS.iter().find(|(ours, ..)| *ours == tool)
}

/// The calls that stand for one of an agent that works in `cwd`. A batch of tasks is one call each.
pub(super) fn calls<'a>(tool: &'a str, arguments: &Value, cwd: &Path) -> Vec<ClaudeCall<'a>> {
    let tasks = arguments["tasks"].as_array().filter(|it| tool == DELEGATE_TASK && !it.is_empty());
    let (Some(tasks), Some(shared)) = (tasks, arguments.as_object()) else {
        return vec![ClaudeCall::new(tool, arguments.clone(), cwd)];
    };
    let whole = |task: &Value| {
        let own = task.as_object().into_iter().flatten().filter(|(_, it)| is_given(it));
        let fields = shared.iter().filter(|(key, _)| *key != "tasks").chain(own);
        ClaudeCall::new(tool, fields.map(|(key, it)| (key, it.clone())).collect(), cwd)
    };
    tasks.iter().map(whole).collect()
}

fn is_given(value: &Value) -> bool {
    !value.is_null() && *value != ""
}

impl<'a> ClaudeCall<'a> {
    fn new(tool: &'a str, mut input: Value, cwd: &Path) -> Self {
        let mut names = names(tool);
        let (Some((.., renamed)), Some(fields)) = (counterpart(tool), input.as_object_mut()) else {
            return Self { names, input, subject: String::new() };
        };
        fields.retain(|_, value| !value.is_null());
        if let Some(Value::String(path)) = fields.get_mut("path") {
            let given = expand_home(path.as_ref()).unwrap_or_else(|| path.as_str().into());
            *path = tidy(&cwd.join(given)).to_string_lossy().into();
        }
        for (ours, theirs) in *renamed {
            if let Some(value) = fields.remove(*ours) {
                fields.insert((*theirs).into(), value);
            }
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if let Some(seconds) = input["timeout_s"].as_f64() {
            input["timeout"] = musher_protocol::limits::millis(seconds).into();
        }
        // A hook that reads only the fields of one edit must still see all the new text.
        for field in ["old_string", "new_string"] {
            let edits = input["edits"].as_array().into_iter().flatten();
            let parts = [&input].into_iter().chain(edits).filter_map(|edit| edit[field].as_str());
            let parts = Vec::from_iter(parts);
            if parts.len() > usize::from(input[field].is_string()) {
                input[field] = parts.join("\n").into();
            }
        }
        if matches!(tool, "edit" | "write") && text(&input["file_path"]).ends_with(".ipynb") {
            names.push(NOTEBOOK_EDIT);
            input["notebook_path"] = input["file_path"].clone();
        }
        if tool == DELEGATE_TASK {
            let agent = input["subagent_type"].as_str().filter(|it| !it.is_empty());
            input["subagent_type"] = agent_names(agent.unwrap_or("default"))[0].to_owned().into();
            input["description"] = headline(&text(&input["prompt"]), MAX_DESCRIPTION_CHARS).into();
        }
        let subjects = ["command", "file_path", "url", "skill", "subagent_type"];
        let subject = subjects.iter().find_map(|field| input.get(field)).map(text);
        Self { names, subject: subject.unwrap_or_default(), input }
    }

    /// The `tool_response` of a call that succeeded with `text`.
    pub(super) fn response(&self, output: &ToolOutput, text: &str) -> Value {
        match (&output.command, self.input.get("file_path")) {
            (Some(run), _) => json!({
                "stdout": text, "stderr": "", "interrupted": false, "exit_code": run.exit_code,
            }),
            (None, Some(path)) => json!({"filePath": path, "success": true, "content": text}),
            (None, None) => json!({"success": true, "content": text}),
        }
    }
}
