//! Judges paths, commands and URLs against modes and rules. Internal to Musher; no stable API.
//!
//! A tool asks the session's [`Policy`] for a [`Verdict`] and passes it to [`Verdict::enforce`].
//! Judging starts nothing and changes nothing, but it looks at the file system, so it blocks.

mod absence;
mod bash;
mod command;
mod home;
mod hook_filter;
mod mentions;
mod path;
mod path_pattern;
mod program;
mod resolve;
mod rules;
mod scripts;
pub mod secret;
mod tool;
mod url;
mod url_pattern;
mod verdict;
mod wildcard;

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use command::{Placement, Started, absolute_operands};
use home::Home;
pub use hook_filter::{Condition, Matcher};
use mentions::Mention;
use musher_protocol::{Extensions, Guarded, Permissions};
pub use path::{
    ChangeFilter, JudgedPath, Masks, PROTECTED_PATHS, Searches, WalkFilter, Watch,
    has_protected_name, is_dependency_folder, is_named_like_credentials, is_tool_made,
    read_settings,
};
pub use resolve::{expand_home, follow_links};
use rules::Rules;
pub use rules::{RuleError, check_rule};
pub use url::{Destination, is_from_person};
use url_pattern::UrlPattern;
pub use verdict::{Question, Verdict};

/// One session's rules. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Policy(Arc<Session>);

#[derive(Debug, Clone)]
struct Session {
    allow: Rules,
    /// Those of `allow` that are not [imported](Permissions::is_imported).
    own_allow: Rules,
    ask: Rules,
    deny: Rules,
    hosts: Vec<UrlPattern>,
    guarded: Vec<PathBuf>,
    home: Home,
    /// The protected paths that only the file system can tell, as they were last found.
    found: Arc<Mutex<Option<Arc<[PathBuf]>>>>,
    /// None is ever dropped, since a server that a session has known can start again.
    scripts: Arc<Mutex<BTreeSet<Mention>>>,
    workspace: PathBuf,
    project: PathBuf,
    worktrees: Option<PathBuf>,
}

impl Policy {
    /// Checks the rules of each layer of the configuration. `workspace` is the session's, and
    /// `project` is where MCP servers start. Touches no file.
    pub fn new(
        layers: &[Permissions],
        guarded: &Guarded,
        builtin_tools: &[&'static str],
        extensions: &Extensions,
        workspace: &Path,
        project: &Path,
    ) -> Result<Self, RuleError> {
        let custom: Vec<_> = extensions.tools.iter().map(|tool| tool.name.as_str()).collect();
        let rules = |list, texts_of: fn(&Permissions) -> &[String]| {
            Rules::parse(list, layers, texts_of, builtin_tools, &custom, workspace)
        };
        Ok(Self(Arc::new(Session {
            allow: rules("allow", |layer| &layer.allow)?,
            own_allow: rules("allow", |layer| if layer.is_imported { &[] } else { &layer.allow })?,
            ask: rules("ask", |layer| &layer.ask)?,
            deny: rules("deny", |layer| &layer.deny)?,
            hosts: Vec::new(),
            guarded: guarded.paths.clone(),
            home: Home::new(env::vars_os()),
            found: Arc::default(),
            scripts: Arc::new(mentions::of(extensions, workspace, project).into()),
            workspace: workspace.to_owned(),
            project: project.to_owned(),
            worktrees: None,
        })))
    }

    /// Makes relative patterns hold in every worktree directly under `folder`, whoever looks.
    #[must_use]
    pub fn with_worktrees(mut self, folder: &Path) -> Self {
        Arc::make_mut(&mut self.0).worktrees = Some(folder.to_owned());
        self
    }

    /// The user's files that `places` stand for. Each starts with `~/` or `$VARIABLE`.
    pub fn places(&self, places: &[&str]) -> Vec<PathBuf> {
        self.0.home.resolve(places)
    }

    /// Finds the user's own files by `variables`, in place of this process's environment.
    #[must_use]
    pub fn with_environment(
        mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        Arc::make_mut(&mut self.0).home = Home::new(variables);
        self
    }
}

#[cfg(test)]
mod tests;
