//! What a worker is told of the session: its rules and limits, and of its secrets only those named.

use std::{env, path::Path};

use musher_protocol::{LanguageServer, Machine, SandboxSettings};

use super::{
    mirror::Mirror,
    wire::{Request, Terms},
};
use crate::WorkspaceSettings;

/// The first request for the workspace of `mirror`, or for an empty one.
pub(super) fn start(
    settings: &WorkspaceSettings,
    machine: &Machine,
    mirror: Option<&Mirror>,
) -> Request {
    let prefix = mirror.map_or(Path::new(""), |it| &it.prefix);
    let (cwd, extensions) = (&settings.workspace, &settings.extensions);
    let from_home =
        env::home_dir().and_then(|home| Some(Path::new("~").join(cwd.strip_prefix(home).ok()?)));
    let spellings = [cwd.clone()].into_iter().chain(from_home);
    let top = cwd.ancestors().nth(prefix.iter().count()).and_then(Path::file_name);
    let variable = |name: &String| Some((name.clone(), env::var(name).ok()?));
    Request::Start(Box::new(Terms {
        session: settings.session,
        limits: settings.limits.clone(),
        permissions: settings.permissions.clone(),
        sandbox: SandboxSettings { pass_env: machine.pass_env.clone(), ..settings.sandbox.clone() },
        language_servers: extensions.language_servers.iter().map(by_name).collect(),
        custom_tools: extensions.tools.iter().map(|tool| tool.name.clone()).collect(),
        spellings: spellings.map(|path| path.display().to_string()).collect(),
        folder: top.map_or("project".into(), |name| name.to_string_lossy().into()),
        prefix: prefix.into(),
        excludes: mirror.map(|it| it.excludes.clone()).unwrap_or_default(),
        directory: machine.directory.clone(),
        is_isolated: machine.is_isolated,
        variables: machine.pass_env.iter().filter_map(variable).collect(),
        lost_after_s: machine.lost_after_s,
    }))
}

/// `server` with the bare name of its program, for the worker to find. Its variables stay here.
fn by_name(server: &LanguageServer) -> LanguageServer {
    let mut server = LanguageServer { env: Vec::new(), ..server.clone() };
    if let Some(program) = server.command.first_mut() {
        program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
    }
    server
}
