//! The scripts that hooks and MCP servers run. Those run outside the sandbox, so an agent that
//! could change one could leave it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use musher_protocol::{Engine, Extensions, McpServer, McpTransport};

/// Programs whose first operand is a script, without any version number.
const INTERPRETERS: [&str; 13] = [
    ".", "source", "sh", "bash", "dash", "zsh", "fish", "python", "node", "ruby", "perl", "php",
    "lua",
];
/// Endings that mark a script wherever it stands, as in `uv run check.py`.
const ENDINGS: [&str; 11] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "jq", "awk"];

/// A word of such a command.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mention {
    pub(crate) path: PathBuf,
    /// Where that path starts.
    pub(crate) base: PathBuf,
    /// Whether its name or place says that it is a script. If not, being executable does.
    pub(crate) looks_like_script: bool,
}

/// The words of hooks', servers' and machines' commands that may name a script.
pub(crate) fn of(extensions: &Extensions, workspace: &Path, project: &Path) -> BTreeSet<Mention> {
    let hooks = extensions.hooks.iter();
    let hooks = hooks.flat_map(|hook| mentions(&words(&hook.command), workspace, project));
    let servers = extensions.mcp_servers.iter().flat_map(|server| of_server(server, project));
    // Claude Code runs these outside any sandbox. A plugin's folder is protected as a whole.
    let imported = extensions.claude_hooks.iter().filter(|hook| hook.variables.is_empty());
    let imported = imported.flat_map(|it| mentions(&words(&it.command), &it.project, &it.project));
    let launchers = extensions.machines.iter().flat_map(|machine| match &machine.engine {
        Engine::Command(words) => mentions(words, project, project),
        Engine::Ssh(_) | Engine::Slurm { .. } | Engine::Kubernetes(_) => Vec::new(),
    });
    hooks.chain(imported).chain(servers).chain(launchers).collect()
}

pub(crate) fn of_server(server: &McpServer, project: &Path) -> Vec<Mention> {
    let McpTransport::Stdio { command, args, .. } = &server.transport else { return Vec::new() };
    mentions(&[std::slice::from_ref(command), args].concat(), project, project)
}

/// The words of a command that starts in `folder`.
fn mentions(words: &[String], folder: &Path, project: &Path) -> Vec<Mention> {
    let (mut found, mut follows_interpreter) = (Vec::new(), false);
    for word in words.iter().filter(|word| !word.is_empty() && !word.starts_with('-')) {
        let (path, bases) = match word.split_once('/') {
            Some(("$HOME" | "${HOME}", rest)) => (Path::new("~").join(rest), vec![folder]),
            // Any other variable in this place usually holds one of the two.
            Some((variable, rest)) if variable.starts_with('$') => {
                (rest.into(), vec![folder, project])
            }
            _ => (word.into(), vec![folder]),
        };
        let has_ending = path.extension().is_some_and(|end| ENDINGS.iter().any(|e| end == *e));
        let looks_like_script = follows_interpreter || has_ending;
        let name = word.rsplit('/').next().unwrap_or(word);
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        follows_interpreter = INTERPRETERS.contains(&name) || INTERPRETERS.contains(&unversioned);
        let mention =
            |base: &Path| Mention { path: path.clone(), base: base.into(), looks_like_script };
        found.extend(bases.into_iter().map(mention));
    }
    found
}

/// Splits a command line without the parser, which would slow every start. Quoted text is given
/// both whole, as a name with spaces, and split, as the line of a `sh -c`.
fn words(line: &str) -> Vec<String> {
    let split = |text: &str| -> Vec<String> {
        let is_boundary = |c: char| c.is_whitespace() || ";|&()<>`".contains(c);
        text.replace(['"', '\''], "").split(is_boundary).map(Into::into).collect()
    };
    let quoted = ['"', '\''].into_iter().flat_map(|quote| line.split(quote).skip(1).step_by(2));
    split(line).into_iter().chain(quoted.map(Into::into)).collect()
}
