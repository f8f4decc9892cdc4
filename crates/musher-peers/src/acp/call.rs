//! One tool call as a program has reported it so far, and how Musher shows it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, Plan, PlanEntryStatus, ToolCallContent, ToolCallStatus,
    ToolCallUpdateFields, ToolKind,
};
use musher_protocol::{
    CommandRun, Deed, DeedKind, Details, FileDiff, TodoItem, TodoStatus, ToolCall, ToolOutput,
    limits::MAX_LISTED_EFFECTS,
    text::{shell_word, shorten},
};
use serde_json::{Map, Value};

/// Bytes kept of each of a call's title, input, output and diff.
const MAX_PART_BYTES: usize = 64 << 10;
/// After this a diff is still right, but may be longer than it need be.
const MAX_DIFF_TIME: Duration = Duration::from_millis(100);
/// What programs call the file in a call's input.
const PATH_KEYS: [&str; 4] = ["path", "file_path", "filePath", "filepath"];
/// Where programs put an exit code in a call's raw output.
const EXIT_POINTERS: [&str; 3] = ["/exit_code", "/exitCode", "/metadata/exit"];

#[derive(Default)]
pub(crate) struct Call {
    kind: ToolKind,
    plan: Option<Vec<TodoItem>>,
    pub(crate) status: ToolCallStatus,
    title: String,
    input: Map<String, Value>,
    /// Never shortened, because the rules judge it.
    command: Option<String>,
    paths: Vec<PathBuf>,
    text: String,
    diff: Vec<FileDiff>,
    exit_code: Option<i32>,
}

impl Call {
    /// A plan is shown as a finished call of `todo`.
    pub(crate) fn of_plan(plan: Plan) -> Self {
        let items = plan.entries.into_iter().map(|entry| TodoItem {
            content: entry.content,
            status: match entry.status {
                PlanEntryStatus::InProgress => TodoStatus::InProgress,
                PlanEntryStatus::Completed => TodoStatus::Completed,
                _ => TodoStatus::Pending,
            },
        });
        let mut bytes = 0;
        let plan = items.take_while(|item| {
            bytes += item.content.len() + 1;
            bytes <= MAX_PART_BYTES
        });
        Self { plan: Some(plan.collect()), status: ToolCallStatus::Completed, ..Self::default() }
    }

    pub(crate) fn update(&mut self, fields: ToolCallUpdateFields, workspace: &Path) {
        self.kind = fields.kind.unwrap_or(self.kind);
        self.status = fields.status.unwrap_or(self.status);
        if let Some(title) = fields.title {
            self.title = bounded(&title);
        }
        for location in fields.locations.into_iter().flatten() {
            self.add_path(&location.path, workspace);
        }
        if let Some(Value::Object(input)) = fields.raw_input {
            self.take_input(input, workspace);
        }
        if let Some(output) = &fields.raw_output {
            let code = EXIT_POINTERS.iter().find_map(|pointer| output.pointer(pointer)?.as_i64());
            self.exit_code = code.and_then(|code| code.try_into().ok());
            self.text = bounded(&output.as_str().map_or_else(|| output.to_string(), Into::into));
        }
        self.take_content(fields.content.unwrap_or_default(), workspace);
    }

    fn take_input(&mut self, mut input: Map<String, Value>, workspace: &Path) {
        for path in PATH_KEYS.iter().filter_map(|key| input.get(*key)?.as_str()) {
            self.add_path(path.as_ref(), workspace);
        }
        match input.get("command") {
            Some(Value::String(command)) => self.command = Some(command.clone()),
            Some(Value::Array(words)) => {
                let words = words.iter().filter_map(Value::as_str).map(shell_word);
                self.command = Some(Vec::from_iter(words).join(" "));
            }
            _ => {}
        }
        let mut bytes = 0;
        input.retain(|key, value| {
            let total = bytes + key.len() + value.to_string().len();
            (total <= MAX_PART_BYTES).then(|| bytes = total).is_some()
        });
        if !input.is_empty() {
            self.input = input;
        }
    }

    fn take_content(&mut self, content: Vec<ToolCallContent>, workspace: &Path) {
        let (mut texts, mut diff, mut room) = (Vec::new(), Vec::new(), MAX_PART_BYTES);
        for part in content {
            match part {
                ToolCallContent::Content(part) => texts.push(text_of(part.content)),
                ToolCallContent::Diff(change) => {
                    self.add_path(&change.path, workspace);
                    if room > 0 {
                        let file = file_diff(&change, workspace).truncated(room);
                        room = room.saturating_sub(file.to_string().len());
                        diff.push(file);
                    }
                }
                _ => {}
            }
        }
        if !texts.is_empty() {
            self.text = bounded(&texts.join("\n"));
        }
        if !diff.is_empty() {
            self.diff = diff;
        }
    }

    fn add_path(&mut self, path: &Path, workspace: &Path) {
        let path = relative(path, workspace);
        if self.paths.len() < MAX_LISTED_EFFECTS && !self.paths.iter().any(|known| known == path) {
            self.paths.push(path.to_owned());
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    /// Some programs announce a call before their model has written its input.
    pub(crate) fn is_worth_showing(&self) -> bool {
        match self.kind {
            _ if self.status != ToolCallStatus::Pending => true,
            ToolKind::Execute => self.command.is_some(),
            _ => !self.input.is_empty() || !self.paths.is_empty(),
        }
    }

    /// The program's own name for a tool is not used, since Musher reads meaning into some names.
    fn name(&self) -> &'static str {
        match self.kind {
            _ if self.plan.is_some() => "todo",
            ToolKind::Read => "read",
            ToolKind::Edit => "edit",
            ToolKind::Delete => "delete",
            ToolKind::Move => "move",
            ToolKind::Search => "search",
            ToolKind::Execute => "bash",
            ToolKind::Think => "think",
            ToolKind::Fetch => "fetch",
            _ => "tool",
        }
    }

    fn changes_files(&self) -> bool {
        matches!(self.kind, ToolKind::Edit | ToolKind::Delete | ToolKind::Move)
    }

    fn command(&self) -> Option<&str> {
        self.command.as_deref().filter(|_| self.kind == ToolKind::Execute)
    }

    pub(crate) fn shown(&self, id: String) -> ToolCall {
        let mut input = self.input.clone();
        input.insert("name".into(), self.title.clone().into());
        if let Some(command) = self.command() {
            input.insert("command".into(), bounded(command).into());
        } else if let Some(path) = self.paths.first() {
            input.insert("path".into(), path.to_string_lossy().into());
        }
        ToolCall { id, name: self.name().into(), arguments: Value::Object(input).to_string() }
    }

    /// Takes the text that came with a request for permission, which is no output of the call.
    pub(crate) fn take_deed(&mut self) -> Deed {
        let text = std::mem::take(&mut self.text);
        let url = self.input.get("url").and_then(Value::as_str).unwrap_or_default();
        let kind = match (self.kind, self.command()) {
            (_, Some(command)) => DeedKind::Run(command.into()),
            (ToolKind::Execute, None) => DeedKind::RunTitled(self.title.clone()),
            (ToolKind::Read | ToolKind::Search, _) => DeedKind::Read(self.paths.clone()),
            (ToolKind::Fetch, _) => DeedKind::Fetch(url.into()),
            _ if self.changes_files() => DeedKind::Change(self.paths.clone()),
            _ => DeedKind::Other,
        };
        let subject = match self.command() {
            Some(command) => command.to_owned().into(),
            None if !self.diff.is_empty() => Details::Diff { files: self.diff.clone() },
            None => {
                let paths = self.paths.iter().map(|path| path.display().to_string());
                let input = Value::Object(self.input.clone());
                let input = (!self.input.is_empty()).then(|| format!("{input:#}"));
                let parts = [self.title.clone(), text].into_iter().chain(paths).chain(input);
                Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n").into()
            }
        };
        Deed { tool: self.name().into(), subject, kind }
    }

    /// The result of a call that has ended.
    pub(crate) fn output(&self) -> ToolOutput {
        if let Some(items) = &self.plan {
            return ToolOutput::checklist(items.clone());
        }
        let is_error = self.status == ToolCallStatus::Failed;
        let has_diff = !self.diff.is_empty() && !is_error;
        let written = self.paths.iter().filter(|_| self.changes_files() && !is_error);
        let run = |command| CommandRun { command: bounded(command), exit_code: self.exit_code };
        ToolOutput {
            is_error,
            files_written: written.map(|path| path.to_string_lossy().into()).collect(),
            command: self.command().map(run),
            details: has_diff.then(|| Details::Diff { files: self.diff.clone() }),
            ..ToolOutput::text(&self.text)
        }
    }
}

pub(crate) fn text_of(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::ResourceLink(link) => link.uri,
        _ => "[content that is not text]".into(),
    }
}

fn file_diff(change: &Diff, workspace: &Path) -> FileDiff {
    let path = relative(&change.path, workspace).to_string_lossy();
    let (old, new) = (change.old_text.as_deref(), &change.new_text);
    let mut diff = FileDiff::between(&path, old, new, MAX_DIFF_TIME);
    // The texts may be only the changed part of the file, so a missing line end says nothing.
    let lines = diff.hunks.iter_mut().flat_map(|hunk| &mut hunk.lines);
    lines.filter(|line| line.lacks_newline()).for_each(|line| line.text.push('\n'));
    diff
}

fn relative<'a>(path: &'a Path, workspace: &Path) -> &'a Path {
    path.strip_prefix(workspace).ok().filter(|rest| *rest != Path::new("")).unwrap_or(path)
}

fn bounded(text: &str) -> String {
    shorten(text, MAX_PART_BYTES).into_owned()
}
