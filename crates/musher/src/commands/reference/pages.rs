//! The reference pages for the tools and the command line, in Markdown.

use clap::{Arg, Command};
use musher_protocol::{BuiltinTool, ToolKind};
use serde_json::Value;

/// The page `docs/reference/tools.md`.
pub(super) fn tools(tools: &[BuiltinTool]) -> String {
    let mut page = String::from(
        "# Tool reference\n\n\
         The built-in tools, with the descriptions that the model gets. `?` marks an optional \
         argument. Agent files may use the other names, in any letter case. `musher tools` lists \
         what an agent is offered in your project.\n",
    );
    for tool in tools {
        let spec = tool.spec();
        let signature = fields(&spec.parameters);
        page += &format!("\n## {}\n\n`{}({signature})`\n\n", tool.name, tool.name);
        page += &format!("{}\n", spec.description);
        let arguments = spec.parameters["properties"].as_object().into_iter().flatten();
        let described =
            arguments.filter_map(|(name, it)| Some((name, it["description"].as_str()?)));
        let mut notes: Vec<_> =
            described.map(|(name, text)| format!("`{name}`: {text}.")).collect();
        notes.extend(match tool.kind {
            ToolKind::Edit => Some("Changes files.".into()),
            ToolKind::Run => Some("Starts or stops processes.".into()),
            _ => None,
        });
        notes.extend(tool.companion_of.map(|other| format!("Comes with `{other}`.")));
        if !tool.aliases.is_empty() {
            notes.push(format!("Other names: `{}`.", tool.aliases.join("`, `")));
        }
        if !notes.is_empty() {
            page += &format!("\n- {}\n", notes.join("\n- "));
        }
    }
    page
}

/// An object's fields, such as `path, limit?, edits?: [{old_string, new_string}]`.
fn fields(object: &Value) -> String {
    let field = |(name, schema): (&String, &Value)| {
        let is_required =
            object["required"].as_array().is_some_and(|all| all.contains(&name[..].into()));
        let mark = if is_required { "" } else { "?" };
        match (schema["enum"].as_array(), schema.get("items")) {
            (Some(names), _) => {
                let names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
                format!("{name}{mark}: {}", names.join("|"))
            }
            (_, Some(item)) if item["type"] == "object" => {
                let more = if item["additionalProperties"] == true { ", ..." } else { "" };
                format!("{name}{mark}: [{{{}{more}}}]", fields(item))
            }
            (_, Some(_)) => format!("{name}{mark}: [...]"),
            (None, None) => format!("{name}{mark}"),
        }
    };
    let properties = object["properties"].as_object().into_iter().flatten();
    properties.map(field).collect::<Vec<_>>().join(", ")
}

/// The page `docs/reference/cli.md`.
pub(super) fn cli(mut musher: Command) -> String {
    musher.build();
    let mut page = String::from(
        "# Command line reference\n\n`musher COMMAND --help` prints the same. Global options go \
         before or after the command.\n",
    );
    add_command(&mut page, "musher", &musher, None);
    page
}

fn add_command(page: &mut String, path: &str, command: &Command, parent: Option<&Command>) {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    *page += &format!("\n## {path}\n\n{}.\n", about.trim_end_matches('.'));
    // A global option is listed once, where it is declared.
    let is_inherited = |argument: &Arg| {
        let mut parents = parent.into_iter().flat_map(Command::get_arguments);
        parents.any(|it| it.is_global_set() && it.get_id() == argument.get_id())
    };
    let is_listed = |it: &&Arg| !it.is_hide_set() && it.get_id() != "help" && !is_inherited(it);
    let items: String = command.get_arguments().filter(is_listed).map(item).collect();
    if !items.is_empty() {
        *page += &format!("\n{items}");
    }
    for inner in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        add_command(page, &format!("{path} {}", inner.get_name()), inner, Some(command));
    }
}

fn item(argument: &Arg) -> String {
    let short = argument.get_long().and(argument.get_short()).map(|short| format!("-{short}, "));
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let mut line = format!("- `{}{argument}`: {help}", short.unwrap_or_default());
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        if !values.is_empty() {
            line += &format!(" (`{}`)", values.join("`, `"));
        }
        if let [default] = argument.get_default_values() {
            line += &format!(" (default: {})", default.display());
        }
    }
    if argument.is_global_set() {
        line += " (global)";
    }
    line + "\n"
}
