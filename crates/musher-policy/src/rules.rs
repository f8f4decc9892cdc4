//! Reading the lists of `[permissions]`.

use std::path::Path;

use musher_protocol::{
    DELEGATE_TASK, MCP_PREFIX, Permissions,
    text::{self, matches_wildcard},
};

use crate::{
    bash::{line::LinePattern, pattern::CommandPattern},
    path_pattern::PathPattern,
    url_pattern::UrlPattern,
};

/// Bytes in one rule.
const MAX_RULE_BYTES: usize = 4096;

/// A rule that cannot be used. Its text names the fix.
#[derive(Debug, thiserror::Error)]
#[error("the rule {rule:?} in permissions.{list} cannot be used: {problem}")]
pub struct RuleError {
    list: &'static str,
    rule: String,
    problem: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Rule<Pattern> {
    /// As the user wrote it.
    pub(crate) text: String,
    pub(crate) pattern: Pattern,
}

/// One of the three lists, sorted by what its rules are about.
#[derive(Debug, Clone, Default)]
pub(crate) struct Rules {
    /// The built-in tools that rules can name.
    builtin_tools: Vec<&'static str>,
    /// Whether this is the list `allow`.
    allows: bool,
    names: Vec<Rule<String>>,
    custom_tools: Vec<Rule<String>>,
    /// Rules on agents and skills: the tool, and a pattern for the [`name_key`].
    subjects: Vec<Rule<(&'static str, String)>>,
    pub(crate) commands: Vec<Rule<CommandPattern>>,
    pub(crate) lines: Vec<Rule<LinePattern>>,
    /// By layer, so that an exception cannot take back what another layer restricts.
    pub(crate) paths: Vec<PathRules>,
    pub(crate) urls: Vec<Rule<UrlPattern>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PathRules {
    pub(crate) reads: Vec<Rule<PathPattern>>,
    pub(crate) writes: Vec<Rule<PathPattern>>,
    /// See [`Permissions::spares_commands`].
    pub(crate) spares_commands: bool,
}

/// Checks a rule of `list` that names no custom tool. The error is a clause about "it", with the fix.
pub fn check_rule(
    list: &str,
    rule: &str,
    builtin_tools: &[&'static str],
    workspace: &Path,
) -> Result<(), String> {
    Rules::new(list, builtin_tools).add(rule, &mut PathRules::default(), &[], workspace)
}

impl Rules {
    fn new(list: &str, builtin_tools: &[&'static str]) -> Self {
        Self { builtin_tools: builtin_tools.to_vec(), allows: list == "allow", ..Self::default() }
    }

    pub(crate) fn parse(
        list: &'static str,
        layers: &[Permissions],
        texts_of: fn(&Permissions) -> &[String],
        builtin_tools: &[&'static str],
        custom_tools: &[&str],
        workspace: &Path,
    ) -> Result<Self, RuleError> {
        let mut rules = Self::new(list, builtin_tools);
        for layer in layers {
            let mut paths =
                PathRules { spares_commands: layer.spares_commands, ..PathRules::default() };
            for rule in texts_of(layer) {
                let error = |problem| RuleError { list, rule: text::headline(rule, 200), problem };
                rules.add(rule.trim(), &mut paths, custom_tools, workspace).map_err(error)?;
            }
            rules.paths.push(paths);
        }
        Ok(rules)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
            && self.commands.is_empty()
            && self.lines.is_empty()
            && self.urls.is_empty()
            && !self.has_paths()
    }

    /// Whether there are rules on paths that bind commands.
    pub(crate) fn has_paths(&self) -> bool {
        let mut binding = self.paths.iter().filter(|layer| !layer.spares_commands);
        binding.any(|layer| !layer.reads.is_empty() || !layer.writes.is_empty())
    }

    /// The rule that names `tool` with no pattern. `write` and `apply_patch` go by the name `edit`.
    pub(crate) fn naming(&self, tool: &str) -> Option<&str> {
        let is_custom = !self.builtin_tools.contains(&tool) && !tool.starts_with(MCP_PREFIX);
        let mut rules = self.names.iter().chain(self.custom_tools.iter().filter(|_| is_custom));
        Some(&rules.find(|rule| matches_wildcard(&rule.pattern, tool))?.text)
    }

    /// The rule on the agent or skill `name`, which `tool` starts or loads.
    pub(crate) fn naming_subject(&self, tool: &str, name: &str) -> Option<&str> {
        let fits = |(of, pattern): &(&str, String)| {
            *of == tool && matches_wildcard(pattern, &name_key(name))
        };
        Some(&self.subjects.iter().find(|rule| fits(&rule.pattern))?.text)
    }

    fn add_command(&mut self, text: String, pattern: &str) -> Result<(), String> {
        let Some(line) = LinePattern::parse(pattern) else {
            self.commands.push(Rule { text, pattern: CommandPattern::parse(pattern)? });
            return Ok(());
        };
        // Without spaces around it, an operator may be a part of an argument, as in a URL.
        let is_operator =
            |word: &str| word.ends_with(';') || word.chars().all(|c| "|&<>".contains(c));
        let plain = CommandPattern::parse(pattern).ok();
        match plain.filter(|_| !pattern.split_whitespace().any(is_operator)) {
            Some(pattern) => self.commands.push(Rule { text: text.clone(), pattern }),
            None if self.allows && !line.can_cover() => {
                return Err("it can allow only programs and their arguments. Leave out \
                            assignments and redirections."
                    .into());
            }
            None => {}
        }
        self.lines.push(Rule { text, pattern: line });
        Ok(())
    }

    fn add(
        &mut self,
        rule: &str,
        paths: &mut PathRules,
        custom_tools: &[&str],
        workspace: &Path,
    ) -> Result<(), String> {
        if rule.len() > MAX_RULE_BYTES {
            return Err(format!("it is longer than {MAX_RULE_BYTES} bytes. Shorten it with `*`."));
        }
        let (text, known) = (rule.to_owned(), [&self.builtin_tools, custom_tools].concat());
        let Some((tool, rest)) = rule.split_once('(') else {
            self.names.push(Rule { text, pattern: name_pattern(rule, &known)? });
            return Ok(());
        };
        let pattern = rest.strip_suffix(')').ok_or("it must end with `)`.")?.trim();
        // This form holds whether or not the tool is defined, as it is not until it is trusted.
        if tool.trim_end() == "tool" {
            if !is_name_pattern(pattern) || self.builtin_tools.contains(&pattern) {
                return Err("put a custom tool's name in it, with `*` for any text.".into());
            }
            self.custom_tools.push(Rule { text, pattern: pattern.into() });
            return Ok(());
        }
        let subjects = [("agent", DELEGATE_TASK), ("skill", "skill")];
        if let Some((_, tool)) = subjects.into_iter().find(|(form, _)| *form == tool.trim_end()) {
            if name_key(pattern).is_empty() {
                return Err("put a name in it, with `*` for any text.".into());
            }
            self.subjects.push(Rule { text, pattern: (tool, name_key(pattern)) });
            return Ok(());
        }
        let tool = name_pattern(tool.trim_end(), &known)?;
        if pattern.is_empty() {
            return Err(format!("its pattern is empty. For every call, write `{tool}` alone."));
        }
        let path = || PathPattern::parse(pattern, workspace);
        match tool.as_str() {
            "bash" => self.add_command(text, pattern)?,
            "read" => paths.reads.push(Rule { text, pattern: path()? }),
            "edit" => paths.writes.push(Rule { text, pattern: path()? }),
            "fetch" => self.urls.push(Rule { text, pattern: UrlPattern::parse(pattern)? }),
            _ => {
                return Err(format!(
                    "this tool takes no pattern. Write `{tool}` alone; or, to restrict the files \
                     that built-in tools read and search, write `read({pattern})`."
                ));
            }
        }
        Ok(())
    }
}

/// What all spellings of an agent's or a skill's name have in common.
fn name_key(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '*', "")
}

fn is_name_pattern(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c))
}

fn name_pattern(name: &str, known: &[&str]) -> Result<String, String> {
    if let Some(rest) = name.strip_prefix(MCP_PREFIX) {
        if !is_name_pattern(rest) {
            return Err("name an MCP tool as `mcp__SERVER__TOOL`, with `*` for any text.".into());
        }
        let is_whole_server = !rest.contains("__") && !rest.contains('*');
        return Ok(if is_whole_server { format!("{name}__*") } else { name.to_owned() });
    }
    match name {
        "write" | "apply_patch" => Ok("edit".into()),
        _ if known.contains(&name) => Ok(name.into()),
        _ => Err(format!(
            "there is no tool {:?}. {} A command is written `bash(git status *)`, an MCP tool \
             `mcp__SERVER__TOOL`, and a custom tool that is not always defined `tool(NAME)`.",
            text::headline(name, 60),
            text::suggest(name, known),
        )),
    }
}
