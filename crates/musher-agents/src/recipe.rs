//! The format that command files and `SKILL.md` share.

use musher_protocol::text::headline;
use serde_json::Value;

use crate::{
    header::{Document, Entry, scalar},
    names,
    places::Content,
    problem::Fault,
    walk::Found,
};

/// Characters in a description that is taken from the text.
const MAX_HEADLINE_CHARS: usize = 200;

/// A command or a skill.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    /// With its plugin's name and its folders, as in `git:commit`.
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) when_to_use: String,
    pub(crate) hint: String,
    /// The names of its arguments, in order.
    pub(crate) parameters: Vec<String>,
    pub(crate) body: String,
    /// What the model is told of the settings, after the body.
    pub(crate) notes: Vec<String>,
    pub(crate) is_for_model: bool,
    pub(crate) is_for_person: bool,
    /// The settings that have no effect.
    pub(crate) unused: Vec<Fault>,
}

impl Recipe {
    pub(crate) fn parse(text: String, file: &Found) -> Result<Self, Fault> {
        let Document { entries, body, .. } = Document::from_any_markdown(text)?;
        let is_skill = file.source.content == Content::Skills;
        let mut body = file.source.with_variables(&body);
        if let Some(folder) = file.path.parent() {
            body = body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy());
        }
        let mut recipe = Self {
            name: name_by_path(file),
            description: headline(body.trim_start_matches('#').trim(), MAX_HEADLINE_CHARS),
            body,
            is_for_model: true,
            is_for_person: true,
            ..Self::default()
        };
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            match entry.key.as_str() {
                "name" if is_skill => match names::agent(&entry.text()?).as_str() {
                    "" => {}
                    _ => recipe.name = file.source.qualified(&entry.text()?),
                },
                _ => recipe.read(entry, &entries)?,
            }
        }
        if recipe.hint.is_empty() {
            recipe.hint = recipe.parameters.iter().map(|it| format!("[{it}] ")).collect();
        }
        if recipe.name.is_empty() {
            return Err(Fault::whole("its name has no letter or digit; rename it"));
        } else if recipe.body.is_empty() && is_skill {
            recipe.body.clone_from(&recipe.description);
        }
        if recipe.body.is_empty() {
            return Err(Fault::whole("it has no prompt; write one, after the frontmatter if any"));
        }
        Ok(recipe)
    }

    fn read(&mut self, entry: &Entry, all: &[Entry]) -> Result<(), Fault> {
        let mut unused = |cause: &str| self.unused.push(entry.fault(cause));
        match entry.key.as_str() {
            "description" => self.description = names::one_line(&entry.text()?),
            "whentouse" => self.when_to_use = names::one_line(&as_written(&entry.value)),
            "argumenthint" => self.hint = as_written(&entry.value),
            "arguments" => self.parameters = parameters_in(entry),
            "disablemodelinvocation" => self.is_for_model = !entry.flag()?,
            "userinvocable" => self.is_for_person = entry.flag()?,
            "context" if entry.value == "fork" => {
                let agent = all.iter().find(|it| it.key == "agent").map(|it| as_written(&it.value));
                let agent = agent.filter(|name| !["", "general-purpose"].contains(&name.as_str()));
                let agent =
                    agent.map_or("a sub-agent".into(), |name| format!("the agent `{name}`"));
                self.notes.push(format!(
                    "If you can delegate, give all of the above to {agent} as its goal, and report \
                     its result."
                ));
            }
            "disallowedtools" => {
                unused("is only a request to the model; a deny rule under [permissions] binds it");
                self.notes.push(format!("Do this without: {}", as_written(&entry.value)));
            }
            "allowedtools" => unused("grants nothing; add allow rules under [permissions]"),
            "model" | "effort" => unused("is not used; the session's holds"),
            "paths" => unused("is not used; the skill is always on offer"),
            "hooks" => unused("is not used; move them to the settings"),
            "shell" if entry.value != "bash" => unused("is not used; commands run in bash"),
            _ => {}
        }
        Ok(())
    }
}

/// A command is called after its path, and a skill after its folder.
pub(crate) fn name_by_path(file: &Found) -> String {
    let name = match file.path.strip_prefix(&file.source.folder) {
        _ if file.source.content == Content::Skills => {
            file.path.parent().and_then(|folder| folder.file_name()).unwrap_or_default().into()
        }
        Ok(inside) if inside.file_name().is_some() => inside.with_extension(""),
        _ => file.path.file_stem().unwrap_or_default().into(),
    };
    file.source.qualified(&name.to_string_lossy())
}

/// YAML reads a hint such as `[file]` as a list.
fn as_written(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(as_written).collect())),
        Value::Object(pairs) => joined(
            pairs.iter().map(|(key, value)| format!("{key}: {}", as_written(value))).collect(),
        ),
        other => scalar(other).unwrap_or_default(),
    }
}

/// People write a line of names, a list of them, or a list of tables that each have a `name`.
fn parameters_in(entry: &Entry) -> Vec<String> {
    let items = entry.value.as_array().map_or(std::slice::from_ref(&entry.value), Vec::as_slice);
    let texts = items.iter().filter_map(|item| item.get("name").unwrap_or(item).as_str());
    let names = texts.flat_map(|text| text.split([',', ' '])).filter(|name| !name.is_empty());
    names.map(From::from).collect()
}
