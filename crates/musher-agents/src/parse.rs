//! From a file's settings to a definition. Every format's keys are understood in every folder.

use std::{path::Path, sync::Arc};

use musher_protocol::{
    BuiltinTool, McpServer, Mode, Sampling, Terms, mcp_server_name,
    text::{headline, printable},
};
use serde_json::Value;

use crate::{
    Definition, Format,
    definition::Lines,
    header::{Document, Entry, fold},
    names,
    places::Source,
    problem::Fault,
    program, servers, slips,
    template::Template,
    tools::{Foreign, ToolSet},
};

/// Keys that only concern another program's display.
const DISPLAY_KEYS: [&str; 13] = [
    "color",
    "argumenthint",
    "hidden",
    "userinvocable",
    "userinvokable",
    "target",
    "handoffs",
    "displayname",
    "nicknamecandidates",
    "metadata",
    "version",
    "author",
    "tags",
];
/// Keys that mean "none" when they are left empty. To skip them would give all.
const LISTS_OF_ALLOWED: [&str; 3] = ["tools", "allowedtools", "mcp"];
/// The longest `timeout_s`: a year.
const MAX_TIMEOUT_S: f64 = 31_536_000.0;

/// What a file says, before trust is considered.
#[derive(Debug)]
pub(crate) struct Parsed {
    /// Without those of its `powers` that it can do without.
    pub(crate) definition: Arc<Definition>,
    pub(crate) powers: Vec<Power>,
    pub(crate) warnings: Vec<Fault>,
    pub(crate) state: State,
}

#[derive(Debug)]
pub(crate) enum State {
    Usable,
    Disabled,
    /// It holds its name, so that no other agent answers in its place.
    Unsupported(Fault),
}

/// Why a file cannot be read.
#[derive(Debug)]
pub(crate) struct Broken {
    pub(crate) fault: Fault,
    /// The name that it gives its agent, if that much can be read.
    pub(crate) name: Option<String>,
}

impl From<Fault> for Broken {
    fn from(fault: Fault) -> Self {
        Self { fault, name: None }
    }
}

/// A setting that runs a command or sends data elsewhere.
#[derive(Debug)]
pub(crate) struct Power {
    pub(crate) line: usize,
    /// `KEY = VALUE`, exact, printable and on one line.
    pub(crate) setting: String,
    pub(crate) effect: Effect,
}

#[derive(Debug)]
pub(crate) enum Effect {
    Verify(String),
    Server(McpServer),
    /// The definition is a program, and cannot be used without it.
    Program,
}

struct Reader<'a> {
    workspace: &'a Path,
    definition: Definition,
    powers: Vec<Power>,
    warnings: Vec<Fault>,
    state: State,
    is_template: bool,
    body_line: usize,
    /// The servers that the file names, whose tools join a list of tools.
    servers: Vec<String>,
}

/// `file` is `None` for a built-in agent.
pub(crate) fn parse(
    text: String,
    format: Format,
    file: Option<(&Path, &Source)>,
    tools: &'static [BuiltinTool],
) -> Result<Parsed, Broken> {
    let document = match format {
        Format::Codex => Document::from_toml(&text)?,
        _ => Document::from_markdown(text)?,
    };
    let name = document.entries.iter().rfind(|it| it.key == "name" && format != Format::Opencode);
    let name = name.and_then(|entry| entry.text().ok());
    read(document, format, file, tools).map_err(|fault| Broken { fault, name })
}

fn read(
    Document { entries, body, body_line, strays }: Document,
    format: Format,
    file: Option<(&Path, &Source)>,
    tools: &'static [BuiltinTool],
) -> Result<Parsed, Fault> {
    let definition = Definition {
        name: String::new(),
        description: String::new(),
        path: file.map(|(path, _)| path.into()),
        format,
        prompt: body,
        models: Vec::new(),
        may_choose_provider: false,
        program: None,
        mcp_servers: Vec::new(),
        ceiling: Mode::Yolo,
        terms: Terms::default(),
        isolated: false,
        sampling: Sampling::default(),
        skills: Vec::new(),
        tool_set: ToolSet::all(tools),
        template: None,
        lines: Lines { name: 1, ..Lines::default() },
    };
    let mut reader = Reader {
        workspace: file.map_or(Path::new("."), |(_, source)| &source.workspace),
        definition,
        powers: Vec::new(),
        warnings: Vec::new(),
        state: State::Usable,
        is_template: format == Format::Oneshot,
        body_line,
        servers: Vec::new(),
    };
    for stray in &strays {
        reader.warnings.extend(slips::stray(stray, &entries, tools)?);
    }
    for entry in entries
        .iter()
        .filter(|entry| !entry.value.is_null() || LISTS_OF_ALLOWED.contains(&&*entry.key))
    {
        let is_known = reader.identity(entry)? || reader.rights(entry)? || reader.limits(entry)?;
        if !is_known && !DISPLAY_KEYS.contains(&entry.key.as_str()) {
            reader.warnings.push(slips::unknown_entry(entry, tools)?);
        }
    }
    if format == Format::Oneshot && entries.iter().all(|entry| entry.key != "tools") {
        reader.definition.tool_set.filter.allowed = Some(Vec::new());
    }
    reader.read_program(&entries)?;
    reader.finish(file)
}

/// Each of the first three methods says whether the entry was one of its own.
impl Reader<'_> {
    fn identity(&mut self, entry: &Entry) -> Result<bool, Fault> {
        let definition = &mut self.definition;
        match entry.key.as_str() {
            "name" => {
                (definition.name, definition.lines.name) =
                    (names::agent(&entry.text()?), entry.line)
            }
            "description" => definition.description = names::one_line(&entry.text()?),
            "developerinstructions" | "prompt" if definition.prompt.is_empty() => {
                (definition.prompt, self.body_line) = (entry.text()?, entry.line);
            }
            "template" => self.is_template = entry.flag()?,
            "model" | "models" => {
                let models = entry.list()?.into_iter().map(|model| names::model(&model));
                definition.models = models.take_while(|model| model != "inherit").collect();
                definition.lines.model = entry.line;
            }
            "skills" if !entry.value.is_object() => {
                definition.skills = entry.list()?.iter().map(|name| names::path(name)).collect();
                definition.lines.skills = entry.line;
            }
            "disable" | "disabled" if entry.flag()? => self.state = State::Disabled,
            "kind" if fold(&entry.text()?) != "remote" => {}
            "disable" | "disabled" | "acp" | "passenv" => {}
            "kind" => {
                let cause = "names a remote agent, which Musher cannot run";
                let fault = entry.fault(format!("{cause}; remove the line to run it on a model"));
                self.state = State::Unsupported(fault);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn rights(&mut self, entry: &Entry) -> Result<bool, Fault> {
        let (format, tools) = (self.definition.format, &mut self.definition.tool_set);
        let mut ceiling = Mode::Yolo;
        match entry.key.as_str() {
            "tools" | "allowedtools" => tools.read_allowed(entry, format, &mut self.warnings)?,
            "disallowedtools" => tools.read_denied(entry, format)?,
            "permission" | "permissions" => {
                ceiling = tools.read_permission(entry, &mut self.warnings)?
            }
            "mode" | "permissionmode" | "sandboxmode" => ceiling = mode(entry)?,
            "readonly" if entry.flag()? => ceiling = Mode::ReadOnly,
            "readonly" => {}
            "mcp" | "mcpservers" => self.read_servers(entry)?,
            "isolation" => {
                self.definition.isolated = match fold(&entry.text()?).as_str() {
                    "worktree" => true,
                    "none" => false,
                    _ => return Err(entry.fault("must be `worktree` or `none`")),
                };
            }
            "verify" => {
                let command = entry.text()?;
                self.add_power(
                    entry.line,
                    "verify",
                    &command.as_str().into(),
                    Effect::Verify(command),
                );
            }
            _ => return Ok(false),
        }
        self.definition.ceiling = self.definition.ceiling.min(ceiling);
        Ok(true)
    }

    fn limits(&mut self, entry: &Entry) -> Result<bool, Fault> {
        const COUNT: &str = "a whole number above 0";
        let Definition { terms, sampling, format, .. } = &mut self.definition;
        let seconds = |unit_s: f64| {
            let time = entry.number("a number above 0, within a year", |&time: &f64| {
                time > 0.0 && time * unit_s <= MAX_TIMEOUT_S
            });
            time.map(|time| time.map(|time| time * unit_s))
        };
        let up_to = |most: f64| {
            entry.number(&format!("a number from 0 to {most}"), |number| {
                (0.0..=most).contains(number)
            })
        };
        match entry.key.as_str() {
            "maxturns" | "steps" | "maxsteps" | "requestlimit" => {
                terms.max_turns = entry.number(COUNT, |&n| n > 0)?
            }
            "timeouts" => terms.timeout_s = seconds(1.0)?,
            "timeout" if *format == Format::Oneshot => terms.timeout_s = seconds(1.0)?,
            "timeoutmins" => terms.timeout_s = seconds(60.0)?,
            "outputschema" => {
                let schema = match &entry.value {
                    Value::String(json) => serde_json::from_str(json).ok(),
                    value => Some(value.clone()),
                };
                let fault = || entry.fault("must be a JSON Schema, such as {type: object}");
                terms.output_schema = Some(schema.filter(Value::is_object).ok_or_else(fault)?);
            }
            "temperature" => sampling.temperature = up_to(2.0)?,
            "topp" => sampling.top_p = up_to(1.0)?,
            "topk" => sampling.top_k = entry.number(COUNT, |&n| n > 0)?,
            "maxoutputtokens" | "maxtokens" => {
                sampling.max_output_tokens = entry.number(COUNT, |&n| n > 0)?
            }
            "reasoningeffort" | "modelreasoningeffort" | "effort" => {
                sampling.reasoning_effort =
                    serde_json::from_value(fold(&entry.text()?).into()).ok();
                if sampling.reasoning_effort.is_none() {
                    self.warnings.push(
                        entry.fault(
                            "is ignored; use none, minimal, low, medium, high, xhigh or max",
                        ),
                    );
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read_servers(&mut self, entry: &Entry) -> Result<(), Fault> {
        if entry.value.is_null() {
            self.warnings
                .push(entry.fault("is empty, so the agent has none; remove the line for all"));
        }
        for (written, settings) in servers::named(entry)? {
            let name = if written == "*" {
                written.clone()
            } else {
                mcp_server_name(&written).to_lowercase()
            };
            self.servers.push(name.clone());
            let tools = &mut self.definition.tool_set;
            let Some(settings) = settings else {
                tools.foreign.push(Foreign {
                    written,
                    line: entry.line,
                    server: Some(name),
                    is_mcp: true,
                });
                continue;
            };
            tools
                .filter
                .picked
                .extend(servers::picked_tools(&settings).map(|picked| (name, picked)));
            match servers::server(&written, &settings, self.workspace) {
                Ok(server) => {
                    let key = format!("mcp_servers.{}", server.name);
                    self.add_power(entry.line, &key, &settings, Effect::Server(server));
                }
                Err(cause) => self
                    .warnings
                    .push(entry.fault(format!("has `{written}`, which is left out: {cause}"))),
            }
        }
        if entry.key == "mcp" {
            self.definition.tool_set.filter.servers = Some(Vec::new());
        }
        Ok(())
    }

    fn read_program(&mut self, entries: &[Entry]) -> Result<(), Fault> {
        let Some((line, program)) = program::read(entries, &mut self.warnings)? else {
            return Ok(());
        };
        self.add_power(line, "acp", &program.command_line().into(), Effect::Program);
        if !program.pass_env.is_empty() {
            self.add_power(line, "pass_env", &program.pass_env.clone().into(), Effect::Program);
        }
        self.definition.program = Some(program);
        Ok(())
    }

    fn add_power(&mut self, line: usize, key: &str, value: &Value, effect: Effect) {
        let setting = printable(&format!("{key} = {value}")).into();
        self.powers.push(Power { line, setting, effect });
    }

    fn finish(self, file: Option<(&Path, &Source)>) -> Result<Parsed, Fault> {
        let Self {
            mut definition,
            powers,
            mut warnings,
            state,
            is_template,
            body_line,
            servers,
            ..
        } = self;
        if let Some((path, source)) = file {
            if definition.name.is_empty() || definition.format == Format::Opencode {
                definition.name = names::of_file(path);
            }
            if source.plugin.is_some() {
                definition.name = source.qualified(&definition.name);
            }
            definition.prompt = source.with_variables(&definition.prompt);
            let is_lenient = definition.format == Format::Oneshot;
            definition.template =
                is_template.then(|| Template::new(path, source, body_line, is_lenient));
        }
        if definition.name.is_empty() {
            return Err(Fault::at(
                definition.lines.name,
                "the agent has no name; add a `name` with letters or digits",
            ));
        }
        let needs_prompt = matches!(state, State::Usable) && definition.program.is_none();
        if definition.prompt.is_empty() && needs_prompt {
            let fix = match definition.format {
                Format::Codex => "set `developer_instructions`",
                _ => "write it below the frontmatter",
            };
            warnings.push(Fault::at(body_line, format!("the agent has no prompt; {fix}")));
        }
        if definition.description.is_empty() {
            definition.description = headline(definition.prompt.trim_start_matches('#'), 200);
        }
        if definition.format == Format::Oneshot {
            // Its model ids are OpenRouter's.
            let routed = definition.models.iter().filter(|model| model.contains('/'));
            let routed: Vec<_> = routed.map(|model| format!("openrouter/{model}")).collect();
            definition.models.extend(routed);
        }
        // Copilot's list of tools has to name a server's tools as well.
        if definition.format != Format::Copilot {
            servers.iter().for_each(|server| definition.tool_set.add_server(server));
        }
        if let Some(scope) = &mut definition.tool_set.filter.servers {
            *scope = servers;
        }
        Ok(Parsed { definition: Arc::new(definition), powers, warnings, state })
    }
}

fn mode(entry: &Entry) -> Result<Mode, Fault> {
    match fold(&entry.text()?).as_str() {
        "readonly" | "plan" => Ok(Mode::ReadOnly),
        "ask" => Ok(Mode::Ask),
        "auto" | "acceptedits" | "dontask" | "workspacewrite" => Ok(Mode::Auto),
        "yolo" | "bypasspermissions" | "dangerfullaccess" | "default" | "inherit" => Ok(Mode::Yolo),
        // In opencode and Copilot, `mode` says where the agent is shown.
        "primary" | "subagent" | "all" | "agent" | "edit" => Ok(Mode::Yolo),
        _ => Err(entry.fault(format!("is {}; use read-only, ask, auto or yolo", entry.value))),
    }
}
