//! An agent's system prompt.

use std::{env::consts::OS, path::Path, time::SystemTime};

use musher_protocol::{Attachment, Mode};

use crate::{Agents, Definition, Instructions, listing::Listing, template::Inputs};

/// Models that a prompt names.
const MAX_LISTED_MODELS: usize = 32;

/// Everything that a system prompt depends on.
#[derive(Debug, Clone, Copy)]
pub struct PromptParts<'a> {
    /// The kind of agent.
    pub definition: &'a Definition,
    /// The kinds that it can delegate to.
    pub agents: &'a Agents,
    /// The user's and the project's instructions.
    pub instructions: &'a Instructions,
    /// The models that it can give to a sub-agent.
    pub models: &'a [String],
    /// Whether it answers to the person.
    pub is_root: bool,
    /// Whether it is offered the delegation tools.
    pub can_delegate: bool,
    /// Its working directory, or `None` if it works in a git worktree of its own.
    pub workspace: Option<&'a Path>,
    /// Its mode.
    pub mode: Mode,
    /// What was given with its task. Only a template uses it.
    pub attachments: &'a [Attachment],
    /// The time. Only a template uses it.
    pub now: SystemTime,
}

/// The prompt. Equal parts give equal bytes, so agents can share a stored profile and a prompt cache.
/// Only a template can fail, with its file, line and fix; it blocks to read its snippets.
pub fn system_prompt(parts: &PromptParts) -> Result<String, String> {
    if parts.definition.program.is_some() {
        return preamble(parts);
    }
    let audience = match parts.is_root {
        true => include_str!("prompt/root.md"),
        false => include_str!("prompt/child.md"),
    };
    let mut sections =
        vec![opening(parts)?, include_str!("prompt/conduct.md").into(), audience.into()];
    if parts.can_delegate {
        sections.push(delegation(parts));
    }
    sections.extend(skills(parts));
    sections.push(match parts.workspace {
        Some(folder) => format!("Platform: {OS}. Working directory: {}", folder.display()),
        None => format!("Platform: {OS}. {}", include_str!("prompt/worktree.md")),
    });
    if !parts.instructions.files.is_empty() {
        sections.push(include_str!("prompt/instructions.md").into());
    }
    sections.extend(parts.instructions.files.iter().map(|file| {
        format!("<instructions from={:?}>\n{}\n</instructions>", file.source, file.text)
    }));
    sections.extend(parts.instructions.memory.clone());
    Ok(joined(&sections))
}

/// What comes before the brief of another program, which has its own prompt, tools and skills.
fn preamble(parts: &PromptParts) -> Result<String, String> {
    let mut sections = vec![opening(parts)?, include_str!("prompt/program.md").into()];
    if parts.mode.min(parts.definition.ceiling) == Mode::ReadOnly {
        sections.push(include_str!("prompt/read-only.md").into());
    }
    sections.extend(parts.workspace.is_none().then(|| include_str!("prompt/worktree.md").into()));
    Ok(joined(&sections))
}

fn joined(sections: &[String]) -> String {
    let written = sections.iter().filter(|section| !section.is_empty());
    written.map(|section| section.trim_end()).collect::<Vec<_>>().join("\n\n")
}

fn opening(parts: &PromptParts) -> Result<String, String> {
    let Definition { prompt, template, .. } = parts.definition;
    let Some(template) = template else { return Ok(prompt.clone()) };
    // An absolute path would lead an agent out of its worktree.
    let here = Path::new(".");
    let inputs = Inputs {
        attachments: parts.attachments,
        now: parts.now,
        working_directory: parts.workspace.unwrap_or(here),
        project_root: parts.workspace.map_or(here, |_| &parts.agents.project_root),
    };
    template.render(prompt, &inputs)
}

/// The preloaded skills in full, then a list of the others.
fn skills(parts: &PromptParts) -> Vec<String> {
    let preloaded: Vec<_> =
        parts.definition.skills.iter().filter_map(|name| parts.agents.skill(name)).collect();
    let (whole, others): (Vec<_>, Vec<_>) =
        parts.agents.skills().iter().partition(|skill| preloaded.contains(skill));
    let mut sections: Vec<_> = (whole.iter())
        .map(|skill| {
            format!(
                "<skill name={:?} folder={:?}>\n{}\n</skill>",
                skill.name, skill.folder, skill.instructions
            )
        })
        .collect();
    if !others.is_empty() && parts.definition.allows_tool("skill") {
        let listing = Listing::new(others.iter().map(|skill| (&*skill.name, &*skill.description)));
        let mut text = format!("{}{}", include_str!("prompt/skills.md"), listing.text);
        if listing.left_out > 0 {
            text += &format!("{} more can be loaded by name.", listing.left_out);
        }
        sections.push(text);
    }
    sections
}

fn delegation(parts: &PromptParts) -> String {
    let Listing { text, left_out } = parts.agents.listing();
    let mut text = format!("{}Agents:\n{text}", include_str!("prompt/delegation.md"));
    if left_out > 0 {
        text += &format!("There are {left_out} more: find them with `search_agents(query)`.\n");
    }
    let models = &parts.models[..parts.models.len().min(MAX_LISTED_MODELS)];
    if !models.is_empty() {
        text += &format!("Models, if yours does not suit: {}", models.join(", "));
    }
    text
}
