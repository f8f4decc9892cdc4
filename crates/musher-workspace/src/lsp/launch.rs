//! Which server takes a file, and the rights that it runs with.
//!
//! A server is shared, and may run code that any agent in its workspace wrote. So whoever starts
//! it, it gets the rights that all of them have: those of a command in the mode `read-only`.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::{Level, Program, task::blocking};
use musher_peers::lsp::{Place, Server};
use musher_policy::Verdict;
use musher_protocol::{LanguageServer, Mode, Rights, path};
use tokio_util::sync::CancellationToken;

use crate::{
    shared::Shared,
    shell::{Setting, Wish},
    tool::Call,
};

/// Variables that name the folders which a server cannot work without writing.
const CACHES: [(&str, &str); 6] = [
    ("CARGO_TARGET_DIR", "cargo"),
    ("CARGO_BUILD_BUILD_DIR", "cargo"),
    ("GOCACHE", "go"),
    ("GOPLSCACHE", "gopls"),
    ("XDG_CACHE_HOME", "cache"),
    ("ZIG_LOCAL_CACHE_DIR", "zig"),
];

/// The first server for such a file that may start, or else one that waits for trust.
pub(super) fn server_for<'a>(shared: &'a Shared, path: &Path) -> Option<&'a LanguageServer> {
    let servers = shared.settings.extensions.language_servers.iter();
    servers.filter(|server| server.serves(path)).min_by_key(|server| server.needs_trust)
}

/// Why this agent may not use `server` for the resolved `path`, as an error of [`Server`].
pub(super) async fn refusal(
    call: &Call,
    server: &LanguageServer,
    path: &Path,
) -> Option<&'static str> {
    if server.needs_trust {
        return Some("can run this project's code, so it waits for the user's `musher trust`");
    }
    let (policy, rights, path) = (call.shared.policy.clone(), rights(call), path.to_owned());
    let by_path = blocking(move || {
        // A server loads the project around a file, and only this one is trusted.
        if !path.starts_with(path::real(&rights.workspace)) {
            return Some("takes only files in the workspace");
        }
        // What one agent was let to see, the server would pass on to the others.
        (policy.read(&path, &rights).verdict != Verdict::Allow)
            .then_some("takes no file that a rule asks about")
    });
    if let Some(refusal) = by_path.await {
        return Some(refusal);
    }
    let has_sandbox = matches!(Level::available().await, Ok(Some(_)));
    (!has_sandbox && call.rights.mode != Mode::Yolo)
        .then_some("needs a sandbox in this mode, and this system has none")
}

/// The workspace's server, which is started if need be. Ask for a [`refusal`] first.
pub(super) async fn connect(call: &Call, server: &LanguageServer) -> Result<Arc<Server>, String> {
    let rights = rights(call);
    let (shared, own_rights) = (Arc::clone(&call.shared), rights.clone());
    let place = blocking(move || place(&shared, &own_rights)).await;
    let place = place.map_err(|cause| format!("did not start: {cause}"))?;
    let program = program(Arc::clone(&call.shared), server.clone(), rights);
    call.shared.language_servers.get(server, place, program)
}

fn rights(call: &Call) -> Rights {
    Rights::new(Mode::ReadOnly, &call.rights.workspace)
}

fn place(shared: &Shared, rights: &Rights) -> Result<Place, String> {
    let root = path::real(&rights.workspace);
    let worktrees = path::real(&shared.settings.worktrees_dir);
    // Other agents' worktrees come and go, which is no reason for a new server.
    let is_of_concern = |path: &PathBuf| path.starts_with(&root) || !path.starts_with(&worktrees);
    let identity = |path: PathBuf| {
        let file = fs::metadata(&path).ok()?;
        Some((path, file.ino(), file.created().ok()))
    };
    let hidden = shared.shell.masks(rights)?.hidden;
    let hidden = hidden.into_iter().filter(is_of_concern).filter_map(identity).collect();
    Ok(Place { workspace: rights.workspace.clone(), root, hidden })
}

async fn program(
    shared: Arc<Shared>,
    server: LanguageServer,
    rights: Rights,
) -> Result<Program, String> {
    let (path, arguments) = server.command.split_first().ok_or("it has no command")?;
    let (program, never) = (Program::new(path).args(arguments), CancellationToken::new());
    let Setting { mut program, .. } =
        Setting::place(&shared.shell, program, &rights, Wish::Server, &never).await?;
    if let Some(temporary) = program.temporary_folder() {
        let workspace = rights.workspace.strip_prefix("/").unwrap_or(&rights.workspace);
        let caches = temporary.join("language-servers").join(workspace);
        for (variable, folder) in CACHES {
            program = program.env(variable, caches.join(folder));
        }
        if !shared.settings.sandbox.network {
            // Cargo would try each download several times before it used what it has.
            program = program.env("CARGO_NET_OFFLINE", "true");
        }
    } else if !matches!(Level::available().await, Ok(None)) {
        return Err("the sandbox cannot enforce the rules on paths for it".into());
    }
    Ok(server.env.iter().fold(program, |it, (name, value)| it.env(name, value.expose())))
}
