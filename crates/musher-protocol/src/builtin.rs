//! How a built-in tool is declared.
//!
//! Each tool's own file has the type of its arguments and a [`BuiltinTool`]. The runtime collects
//! the declarations, and hands them to whatever must know tools by name.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{Habits, ToolSpec};

/// The tool that starts sub-agents.
pub const DELEGATE_TASK: &str = "delegate_task";
/// The tool that applies a sub-agent's worktree.
pub const MERGE_SUBAGENT: &str = "merge_subagent";
/// The tool that takes a patch. It does the work of `edit` and `write`, so it takes both.
pub const APPLY_PATCH: &str = "apply_patch";

/// What a tool does, as far as scheduling and display need to know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolKind {
    /// It reads a file or a job's output.
    Read,
    /// It searches the workspace.
    Search,
    /// It reads from the network.
    Fetch,
    /// It changes files.
    Edit,
    /// It starts or stops processes.
    Run,
    /// It starts or waits for sub-agents.
    Delegate,
    /// It concerns only the agent tree or the conversation.
    Other,
}

impl ToolKind {
    /// See [`ToolSpec::changes`].
    pub fn changes(self) -> bool {
        matches!(self, Self::Edit | Self::Run)
    }
}

/// Everything about a built-in tool except the code that runs it.
#[derive(Debug, Clone, Copy)]
pub struct BuiltinTool {
    /// The name that models, rules and agent files use.
    pub name: &'static str,
    /// What it does.
    pub kind: ToolKind,
    /// The argument that sums up a call for the person.
    pub subject: Option<&'static str>,
    /// Sums up a call where one argument does not do.
    pub summary: fn(&Value) -> Option<String>,
    /// Its names in other programs' agent files, in lower case. Several tools may share one.
    pub aliases: &'static [&'static str],
    /// The tool that it comes with: an agent file that names that one gives or denies both.
    pub companion_of: Option<&'static str>,
    habits: fn(&mut Habits<'_>),
    schema: fn() -> Value,
}

impl BuiltinTool {
    /// A tool that takes `Arguments`. The doc comments of that type and of its fields are what the
    /// model is told, in every request, so keep them short.
    pub const fn new<Arguments: JsonSchema>(name: &'static str, kind: ToolKind) -> Self {
        let schema = || {
            let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
            Arguments::json_schema(&mut settings.into_generator()).to_value()
        };
        Self {
            name,
            kind,
            subject: None,
            summary: |_| None,
            aliases: &[],
            companion_of: None,
            habits: |_| {},
            schema,
        }
    }

    /// Sets the field of this name.
    #[must_use]
    pub const fn subject(self, argument: &'static str) -> Self {
        Self { subject: Some(argument), ..self }
    }

    /// Sets the field of this name.
    #[must_use]
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Sets the field of this name.
    #[must_use]
    pub const fn companion_of(self, tool: &'static str) -> Self {
        Self { companion_of: Some(tool), ..self }
    }

    /// Sets the field of this name.
    #[must_use]
    pub const fn summary(self, summary: fn(&Value) -> Option<String>) -> Self {
        Self { summary, ..self }
    }

    /// Has it take the arguments that models have learnt from other programs' tools.
    #[must_use]
    pub const fn habits(self, habits: fn(&mut Habits<'_>)) -> Self {
        Self { habits, ..self }
    }

    /// `arguments` under the tool's own names, if the model used any others.
    pub fn restate(&self, arguments: &str) -> Option<String> {
        let mut arguments = arguments.parse().ok()?;
        Habits::apply(&mut arguments, self.habits).then(|| arguments.to_string())
    }

    /// Whether `name`, in lower case, is its own or an alias.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.contains(&name)
    }

    /// Whether it is `tool` or one of its companions.
    pub fn comes_with(&self, tool: &str) -> bool {
        self.name == tool || self.companion_of == Some(tool)
    }

    /// The tool as the model is told of it.
    pub fn spec(&self) -> ToolSpec {
        let schema = (self.schema)();
        ToolSpec {
            name: self.name.into(),
            description: description(&schema).unwrap_or_default(),
            parameters: compact(&schema, 0),
            changes: self.kind.changes(),
        }
    }
}

impl PartialEq for BuiltinTool {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// A doc comment on one line.
fn description(schema: &Value) -> Option<String> {
    Some(schema["description"].as_str()?.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The part of a derived schema that every provider accepts and a model needs: no `null` types,
/// formats or defaults, and descriptions only for the arguments themselves, at `depth` 1.
fn compact(schema: &Value, depth: usize) -> Value {
    // An enum with documented variants is a choice of constants.
    if let Some(variants) = schema["oneOf"].as_array() {
        let names: Vec<_> = variants.iter().map(|variant| &variant["const"]).collect();
        return json!({ "type": "string", "enum": names });
    }
    let kind = schema["type"].get(0).unwrap_or(&schema["type"]);
    let names = schema["enum"].as_array().map(|names| names.iter().filter(|it| !it.is_null()));
    let property = |(name, schema): (&String, _)| (name.clone(), compact(schema, depth + 1));
    let properties = schema["properties"].as_object().map(|all| all.iter().map(property).collect());
    let mut compacted = json!({
        "type": kind,
        "enum": names.map(Vec::from_iter),
        "properties": properties.or((depth == 0).then(Map::new)),
        "required": schema["required"],
        "items": schema.get("items").map(|items| compact(items, depth + 1)),
        "description": description(schema).filter(|_| depth == 1),
        "additionalProperties": schema["additionalProperties"].as_bool().filter(|&is_open| is_open),
    });
    if let Value::Object(keywords) = &mut compacted {
        keywords.retain(|_, value| !value.is_null());
    }
    compacted
}
