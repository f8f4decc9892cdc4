//! Which events a hook in Claude Code's format is for.

use std::path::Path;

use fancy_regex::Regex;
use musher_protocol::Permissions;
use url::{Position, Url};

use crate::{
    RuleError,
    bash::{pattern::Fit, script::Script},
    path_pattern::PathPattern,
    rules::Rules,
};

/// A hook's `matcher`.
#[derive(Debug, Clone)]
pub struct Matcher(Regex);

impl Matcher {
    /// Nothing or `*` matches all, a list of names matches those, and any other text is a regular
    /// expression that may match a part. Letter case counts for nothing, so that no guard is missed.
    pub fn parse(written: &str) -> Result<Self, String> {
        let is_list = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_- ,|".contains(c));
        let expression = match written.trim() {
            "" | "*" => "^".into(),
            list if is_list(list) => format!("^({})$", list.replace(' ', "").replace(',', "|")),
            expression => expression.to_owned(),
        };
        let compiled = Regex::new(&format!("(?i){expression}"));
        compiled.map(Self).map_err(|_| "its matcher is not a regular expression".into())
    }

    /// An expression that takes too long matches.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name).unwrap_or(true)
    }
}

/// A hook's `if`: permission rules, of which a call must match one.
#[derive(Debug, Clone)]
pub struct Condition(Rules);

impl Condition {
    /// Relative paths start at `workspace`.
    pub fn parse(
        rules: &[String],
        builtin_tools: &[&'static str],
        workspace: &Path,
    ) -> Result<Self, RuleError> {
        let layer = [Permissions { deny: rules.into(), ..Permissions::default() }];
        Rules::parse("deny", &layer, |it| &it.deny, builtin_tools, &[], workspace).map(Self)
    }

    /// Whether a call of `tool` may match. `subject` is its command, URL, name or absolute path.
    pub fn may_hold(&self, tool: &str, subject: &str, workspace: &Path) -> bool {
        let (rules, path) = (&self.0, Path::new(subject));
        let tool = if tool == "write" { "edit" } else { tool };
        let is_in = |pattern: &PathPattern| {
            let base = workspace.join(&pattern.base);
            path.ancestors().any(|above| pattern.matches(&base, above, above != path))
        };
        let mut paths = rules.paths.iter();
        match tool {
            _ if rules.naming(tool).or(rules.naming_subject(tool, subject)).is_some() => true,
            "bash" if !rules.commands.is_empty() || !rules.lines.is_empty() => {
                let script = Script::parse(subject);
                let fits = |it| rules.commands.iter().any(|rule| rule.pattern.fit(it) != Fit::No);
                script.obstacle.is_some()
                    || script.commands.iter().any(fits)
                    || rules.lines.iter().any(|rule| rule.pattern.is_in(&script))
            }
            "read" => paths.any(|it| it.reads.iter().any(|rule| is_in(&rule.pattern))),
            "edit" => paths.any(|it| it.writes.iter().any(|rule| is_in(&rule.pattern))),
            "fetch" => Url::parse(subject).is_ok_and(|url| {
                let target = &url[Position::BeforePath..Position::AfterQuery];
                rules.urls.iter().any(|rule| rule.pattern.matches(&url, target))
            }),
            _ => false,
        }
    }
}
