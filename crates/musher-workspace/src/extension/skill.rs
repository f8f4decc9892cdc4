//! The `skill` tool.

use std::{path::Path, sync::Arc};

use musher_policy::Verdict;
use musher_protocol::{BuiltinTool, Skill, ToolKind, ToolOutput, lock, text};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Workspace,
    search::walker,
    shared::Shared,
    tool::{Call, Tool, ToolResult},
    watch::Watch,
};

/// Files of one skill that are listed.
const MAX_FILES: usize = 100;
/// Skills that the error for an unknown name lists.
const MAX_NAMES: usize = 50;

impl Workspace {
    /// Replaces the skills that the `skill` tool knows.
    pub fn set_skills(&self, skills: Arc<[Skill]>) {
        *lock(&self.shared.shell.skills) = skills;
    }
}

/// Load a skill's instructions by its name. Do so before work that a listed skill describes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoadSkill {
    name: String,
}

impl Tool for LoadSkill {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>("skill", ToolKind::Read)
        .subject("name")
        .aliases(&["activate_skill"])
        .habits(|call| _ = call.rename("name", &["skill", "command"]).ignore(&["args"]));

    fn is_offered(shared: &Shared) -> bool {
        !lock(&shared.shell.skills).is_empty()
    }

    async fn run(self, call: Call) -> ToolResult {
        let Self { name } = self;
        Watch::run(call, move |call, watch| {
            let skills = Arc::clone(&lock(&call.shared.shell.skills));
            let skill = find(&skills, name.trim())?;
            let verdict = call.shared.policy.subject("skill", &skill.name, &call.rights);
            call.enforce(verdict, "skill", || skill.name.clone())?;
            let (session, folder) = (call.shared.settings.session, skill.folder.display());
            let instructions =
                skill.instructions.trim().replace("${CLAUDE_SESSION_ID}", &session.to_string());
            let mut text = format!("{instructions}\n\n[The skill's folder: {folder}]");
            let files = files_in(call, watch, &skill.folder);
            if !files.is_empty() {
                text.extend(["\n[Its files]\n", &files[..files.len().min(MAX_FILES)].join("\n")]);
            }
            if files.len() > MAX_FILES {
                text += "\n[There are more: find them with glob.]";
            }
            Ok(ToolOutput::instruction(text))
        })
        .await
    }
}

fn find<'a>(skills: &'a [Skill], name: &str) -> Result<&'a Skill, String> {
    // A skill whose file says `Low Case` is known as `low-case`.
    let wanted = name.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-");
    let of_plugin = || skills.iter().find(|it| it.name.rsplit(':').next() == Some(&wanted));
    skills.iter().find(|skill| skill.name == wanted).or_else(of_plugin).ok_or_else(|| {
        let mut names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
        if names.len() > MAX_NAMES {
            names = text::nearest(name, names).into_iter().collect();
        }
        let hint = if names.is_empty() { String::new() } else { text::suggest(name, &names) };
        format!("There is no skill `{}`. {hint}", text::headline(name, 100)).trim_end().into()
    })
}

/// Up to one more than [`MAX_FILES`] of the other files that the agent may read, in path order.
fn files_in(call: &Call, watch: &Watch, folder: &Path) -> Vec<String> {
    let root = call.shared.policy.read(folder, &call.rights);
    let walker = (root.verdict == Verdict::Allow)
        .then(|| walker(call, &root.path, "node_modules", Arc::default()));
    let Some(Some(mut walker)) = walker else { return Vec::new() };
    // Ignore files above it often list the whole folder of skills.
    let entries = walker.parents(false).git_global(false).build();
    (entries.take_while(|_| !watch.is_over()).flatten())
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .filter_map(|entry| Some(entry.path().strip_prefix(&root.path).ok()?.display().to_string()))
        .filter(|name| !name.eq_ignore_ascii_case("SKILL.md"))
        .take(MAX_FILES + 1)
        .collect()
}
