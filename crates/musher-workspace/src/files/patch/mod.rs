//! The `apply_patch` tool.

mod batch;
mod hunks;
mod parse;
pub(crate) mod typed;

use std::path::Path;

use musher_protocol::{APPLY_PATCH, BuiltinTool, LineKind, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::parse::{Operation, Section};
use super::change;
use crate::{
    encoding::Encoding,
    shell::Paths,
    tool::{Call, Tool, ToolResult},
};

/// Sections in one patch. Each file is held open until all are saved.
const MAX_SECTIONS: usize = 200;

/// Change several files, all or none. Between `*** Begin Patch` and `*** End Patch`:
/// `*** Add File: PATH` and `+` lines; `*** Delete File: PATH`; `*** Update File: PATH`, optionally
/// `*** Move to: PATH`, then `@@` hunks of ` `, `-` and `+` lines.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApplyPatch {
    patch: String,
    encoding: Option<String>,
    /// Where its relative paths start.
    #[schemars(skip)]
    workdir: Option<String>,
}

impl Tool for ApplyPatch {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(APPLY_PATCH, ToolKind::Edit)
        .companion_of("edit")
        .summary(|arguments| {
            let sections = parse::parse(arguments["patch"].as_str()?).ok()?;
            Some(Vec::from_iter(sections.into_iter().map(|section| section.path)).join(", "))
        })
        .habits(|call| _ = call.rename("patch", &["input", "patchText", "patch_text", "diff"]));

    async fn run(self, call: Call) -> ToolResult {
        let encoding = Encoding::named(self.encoding.as_deref())?;
        let mut sections = parse::parse(&self.patch).map_err(|it| it + " Nothing was changed.")?;
        if sections.len() > MAX_SECTIONS {
            return Err(format!("One patch takes at most {MAX_SECTIONS} files. Split it.").into());
        }
        for path in sections.iter_mut().flat_map(Section::paths_mut) {
            if let Some(start) = self.workdir.as_ref().filter(|_| !path.starts_with("~/")) {
                *path = Path::new(start).join(&*path).to_string_lossy().into_owned();
            }
            Box::pin(Paths::prepare(&call.shared.shell, &call.rights, path)).await;
        }
        let equivalents = Vec::from_iter(sections.iter().flat_map(Section::equivalents));
        for (tool, arguments) in &equivalents {
            call.before_hooks(APPLY_PATCH, tool, arguments).await?;
        }
        let attempt = move |call: &Call| batch::attempt(call, &sections, encoding);
        let mut output: ToolOutput = change::persist(&call, "the patch's files", attempt).await?;
        for (tool, arguments) in &equivalents {
            call.after_hooks(tool, arguments, &mut output).await;
        }
        Ok(output)
    }
}

impl Section {
    fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let moved = match &mut self.operation {
            Operation::Update { move_to, .. } => move_to.as_mut(),
            Operation::Add(_) | Operation::Delete => None,
        };
        [&mut self.path].into_iter().chain(moved)
    }

    /// The calls of `edit` and `write` that are most like it, so that their hooks hold for each path.
    fn equivalents(&self) -> Vec<(&'static str, Value)> {
        let write =
            |path: &str, content: &str| ("write", json!({"path": path, "content": content}));
        match &self.operation {
            Operation::Add(content) => vec![write(&self.path, content)],
            Operation::Delete => vec![write(&self.path, "")],
            Operation::Update { hunks, move_to } => {
                let [old, new] = [LineKind::Added, LineKind::Removed]
                    .map(|kind| String::from_iter(hunks.iter().map(|hunk| hunk.without(kind))));
                let edit = json!({"path": self.path, "old_string": old, "new_string": new});
                [("edit", edit)]
                    .into_iter()
                    .chain(move_to.iter().map(|to| write(to, &new)))
                    .collect()
            }
        }
    }
}
