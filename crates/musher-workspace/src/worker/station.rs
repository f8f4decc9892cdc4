//! A worker's folder, and the ordinary [`Workspace`] in it.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use musher_auth::Credentials;
use musher_host::{Level, Program, Scratch, disk, task::blocking};
use musher_policy::expand_home;
use musher_protocol::{
    AgentId, CustomTool, Extensions, Guarded, Rights, ToolOutcome, ToolRequest, lock,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Effort, NetworkSettings, Signals, WorkerSettings, Workspace, WorkspaceSettings,
    git::Git,
    janitor::Janitor,
    machine::{
        ledger::{Batch, Change, Ledger, SharedLedger},
        object::Blob,
        wire::{Answer, Facts, Request, Terms},
    },
    request::EndCommand,
    shell, tree, worktree,
};

const PREFIX: &str = "musher-workspace-";
/// The folder in a worker's own that holds the project's.
const FILES: &str = "files";
const OBJECTS: &str = ".git/objects";
/// A build may have taken the permissions from its folders.
const REMOVE: &str = r#"chmod -R u+rwx -- "$@"; rm -rf -- "$@""#;

pub(super) struct Station {
    workspace: Workspace,
    pub(super) ledger: SharedLedger,
    scratch: Scratch,
    /// The top of the project.
    root: PathBuf,
    excludes: String,
    janitor: Mutex<Option<Janitor>>,
    /// Until the workspace is prepared: the files whose content a sibling had, to be written then.
    borrowed: Mutex<Option<Vec<(PathBuf, Blob)>>>,
    /// What could not be written, for the next reply.
    trouble: Mutex<Option<String>>,
}

impl Station {
    pub(super) async fn open(terms: Terms, guarded: Vec<PathBuf>) -> Result<(Self, Facts), String> {
        let parent = terms.directory.as_deref().and_then(|it| expand_home(it.as_ref()));
        let parent = parent.unwrap_or_else(env::temp_dir);
        let excludes = terms.excludes.clone() + &worktree::never_work().join("\n");
        let (scratch, root, workspace) = blocking(move || {
            Scratch::abandoned_in(&parent, PREFIX).for_each(|left| left.remove());
            let scratch = Scratch::temporary_in(&parent, PREFIX).map_err(|it| it.to_string())?;
            let root = scratch.path().join(FILES).join(&terms.folder);
            let settings = settings(terms, scratch.path(), &root, guarded);
            fs::create_dir_all(&settings.workspace).map_err(tree::about(&root))?;
            let workspace = Workspace::new(settings).map_err(|error| error.to_string())?;
            Ok::<_, String>((scratch, root, workspace))
        })
        .await?;

        let temporary = workspace.shared.shell.temporary_folder().map_err(|it| it.to_string())?;
        let folders = [scratch.path(), &temporary].map(|it| it.display().to_string());
        let remove = ["/bin/sh", "-c", REMOVE, "sh"].map(String::from).into_iter().chain(folders);
        let program = |words: Vec<String>| Program::new(&words[0]).args(&words[1..]);
        let janitor = Janitor::hire(remove.collect(), program).await?;
        let facts = Facts {
            host: host_name(),
            sandbox: Level::available().await.ok().flatten().map(|level| level.name().into()),
            has_bash: find_program("bash").is_some(),
            has_git: find_program("git").is_some(),
        };
        let station = Self {
            ledger: SharedLedger::new(Ledger::watching(root.clone(), &excludes)),
            janitor: Mutex::new(Some(janitor)),
            borrowed: Mutex::new(Some(Vec::new())),
            trouble: Mutex::default(),
            workspace,
            scratch,
            root,
            excludes,
        };
        Ok((station, facts))
    }

    pub(super) async fn close(self: Arc<Self>) {
        self.workspace.close().await;
        let janitor = lock(&self.janitor).take();
        blocking(move || self.scratch.remove()).await;
        if let Some(janitor) = janitor {
            janitor.dismiss().await;
        }
    }

    /// Makes the coordinator's changes.
    pub(super) async fn take(&self, batch: Batch) {
        let objects = lock(&self.borrowed).is_some().then(|| self.root.join(OBJECTS));
        let take = move |ledger: &mut Ledger| {
            let has_crossed = ledger.begin_taking(&batch);
            let failures = batch.changes.iter().filter_map(|change| {
                let path = change.name.path()?;
                let failure = put(ledger, &path, change, objects.as_deref()).err();
                // The coordinator may have taken an older file since, so it gets this one back.
                if has_crossed {
                    ledger.doubt(path.clone());
                }
                failure.map(tree::about(&path))
            });
            failures.last()
        };
        if let Some(failure) = self.ledger.with(take).await {
            *lock(&self.trouble) = Some(failure);
        }
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        request: Request,
        signals: Signals,
    ) -> Result<Answer, String> {
        if let Some(failure) = lock(&self.trouble).take() {
            return Err(format!("a file could not be written there: {failure}"));
        }
        let workspace = &self.workspace;
        match request {
            Request::Start(_) => return Err("the workspace has started already".into()),
            Request::Offer(offer) => return Ok(blocking(move || self.borrow(&offer)).await),
            Request::Prepare { agent, rights, setup, keeps_changes } => {
                self.check_out(&signals.cancel).await?;
                let sent = self.ledger.with(|ledger| ledger.known()).await;
                if let Some(command) = setup {
                    Box::pin(self.set_up(agent, &command, *rights, &signals.cancel)).await?;
                }
                if !keeps_changes {
                    self.put_back(sent).await?;
                }
            }
            Request::Tool(request) => return Ok(Box::pin(self.use_tool(*request, signals)).await),
            Request::EndCommand(agent, serial) => {
                workspace.run(EndCommand { agent, serial }, signals).await;
            }
            Request::Release(agent) => Box::pin(workspace.release(agent)).await,
            Request::Finish => workspace.shared.shell.jobs.end(..).await,
            Request::Sync => {}
        }
        Ok(Answer::Done)
    }

    /// Links in the objects that this user's other workspaces here have. It blocks.
    fn borrow(&self, offer: &[Change]) -> Answer {
        let (own, objects) = (self.scratch.path(), self.root.join(OBJECTS));
        let inside = objects.strip_prefix(own).unwrap_or(&objects);
        let is_sibling = |entry: &fs::DirEntry| {
            let is_users = |found: fs::Metadata| found.uid() == rustix::process::geteuid().as_raw();
            entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.metadata().is_ok_and(is_users)
        };
        let siblings = disk::entries(own.parent().unwrap_or(own)).filter(is_sibling);
        let stores = Vec::from_iter(siblings.map(|entry| entry.path().join(inside)));
        let link = |change: &Change| {
            let (path, blob) = change.name.path().zip(change.blob.clone())?;
            let target = blob.place_in(&objects)?;
            tree::make_parent(&target).ok()?;
            let mut sources = stores.iter().filter_map(|store| blob.place_in(store));
            let is_there = target.exists() || sources.any(|it| fs::hard_link(it, &target).is_ok());
            is_there.then_some((path, blob))
        };
        let linked = Vec::from_iter(offer.iter().map(link));
        let lacking = (0..linked.len()).filter(|&at| linked[at].is_none()).collect();
        *lock(&self.borrowed) = Some(linked.into_iter().flatten().collect());
        Answer::Lacks(lacking)
    }

    /// Writes the borrowed files, and makes all the files the one commit of a repository.
    async fn check_out(self: &Arc<Self>, cancel: &CancellationToken) -> Result<(), String> {
        let borrowed = lock(&self.borrowed).take();
        self.write(borrowed.unwrap_or_default()).await?;
        if find_program("git").is_some() {
            commit(&self.root, &self.excludes, cancel).await?;
        }
        let station = Arc::clone(self);
        blocking(move || station.workspace.secrets().look(Effort::Thorough)).await;
        Ok(())
    }

    /// Undoes what a repeated setup did to the files that were `sent`, which hold the agent's work.
    async fn put_back(&self, mut sent: BTreeMap<PathBuf, Blob>) -> Result<(), String> {
        let changes = self.ledger.with(Ledger::pass_over).await;
        let earlier = |change: &Change| sent.remove_entry(&change.name.path()?);
        self.write(changes.iter().filter_map(earlier).collect()).await
    }

    /// Makes `files` from the objects that are here.
    async fn write(&self, files: Vec<(PathBuf, Blob)>) -> Result<(), String> {
        let objects = self.root.join(OBJECTS);
        let write = move |ledger: &mut Ledger| {
            files.into_iter().try_for_each(|(path, blob)| {
                let object = fs::read(blob.place_in(&objects).unwrap_or_default());
                let content = object.and_then(|object| blob.unpack(&object));
                let written = content.and_then(|it| ledger.put(&path, Some((&blob, &it))));
                written.map_err(tree::about(&path))
            })
        };
        self.ledger.with(write).await
    }

    async fn set_up(
        &self,
        agent: AgentId,
        command: &str,
        rights: Rights,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        let (shell, rights) = (&self.workspace.shared.shell, self.here(rights));
        let result = shell::set_up(shell, agent, command, &rights, cancel).await;
        result.map_err(|cause| format!("worktree.setup (`{command}`) failed: {cause}"))
    }

    async fn use_tool(&self, request: ToolRequest, signals: Signals) -> Answer {
        let (agent, rights) = (request.agent, self.here(request.rights.clone()));
        let prefix = rights.workspace.strip_prefix(&self.root).unwrap_or(&self.root).to_owned();
        let outcome = self.workspace.run(ToolRequest { rights, ..request }, signals).await;
        let mut media = Vec::new();
        if let ToolOutcome::Done(output) = &outcome {
            let contents = output.media.iter().map(|it| it.content.as_deref().unwrap_or_default());
            media.extend(contents.map(|content| BASE64_STANDARD.encode(content)));
            // What a tool has written is the agent's work, even if git ignores it.
            let written = Vec::from_iter(output.files_written.iter().map(|it| prefix.join(it)));
            if !written.is_empty() {
                self.ledger
                    .with(|ledger| written.into_iter().for_each(|it| ledger.follow(it)))
                    .await;
            }
        }
        Answer::Tool { outcome: Box::new(outcome), media, jobs: self.workspace.running_jobs(agent) }
    }

    fn here(&self, rights: Rights) -> Rights {
        Rights { workspace: self.workspace.shared.settings.workspace.clone(), ..rights }
    }
}

/// Makes one change. While the workspace is being filled, it keeps the object in `objects`.
fn put(
    ledger: &mut Ledger,
    path: &Path,
    change: &Change,
    objects: Option<&Path>,
) -> io::Result<()> {
    let Some(blob) = &change.blob else { return ledger.put(path, None) };
    let object = change.object()?;
    ledger.put(path, Some((blob, &blob.unpack(&object)?)))?;
    let place = objects.and_then(|objects| blob.place_in(objects));
    place.map_or(Ok(()), |place| disk::write_whole(&place, &object))
}

async fn commit(root: &Path, excludes: &str, cancel: &CancellationToken) -> Result<(), String> {
    let (git, own) = (Git::searching_from(root, &[], cancel), root.join(".git"));
    git.args(["init", "--quiet", "--template="]).run().await?;
    let settings = own.join("config");
    let author = fs::read_to_string(&settings).map_err(tree::about(&settings))?
        + "[user]\n\tname = Musher\n\temail = musher@localhost\n";
    fs::write(&settings, author).map_err(tree::about(&settings))?;
    disk::write_whole(&own.join("info/exclude"), excludes.as_bytes()).map_err(tree::about(&own))?;
    let git = git.in_repository(&own).await?;
    git.args(["add", "--all", "--force"]).run().await?;
    let tree = git.args(["write-tree"]).text().await?;
    let commit = git.commit(&tree, None, "Start from the files that were sent").await?;
    git.args(["update-ref", "HEAD", &commit]).run().await
}

/// Those of a workspace at `root`, which keeps all else that it needs in `folder`.
fn settings(
    mut terms: Terms,
    folder: &Path,
    root: &Path,
    guarded: Vec<PathBuf>,
) -> WorkspaceSettings {
    let workspace: PathBuf = root.join(&terms.prefix).components().collect();
    let rules =
        terms.permissions.iter_mut().flat_map(|it| [&mut it.allow, &mut it.ask, &mut it.deny]);
    for rule in rules.flatten() {
        for theirs in &terms.spellings {
            *rule = rule.replace(&format!("({theirs}/"), &format!("({}/", workspace.display()));
        }
    }
    terms.sandbox.writable.retain(|path| path.exists());
    terms.language_servers.retain_mut(|server| {
        let Some(name) = server.command.first_mut() else { return false };
        find_program(name).map(|path| *name = path.display().to_string()).is_some()
    });
    // These run on the coordinator, and are known here only so that the rules on them parse.
    let stand_in = |name| CustomTool {
        name,
        description: String::new(),
        command: Vec::new(),
        parameters: Default::default(),
        is_read_only: true,
        timeout_s: 0.0,
    };
    let own = |name: &str| folder.join("own").join(name);
    let mut network = NetworkSettings::of_user(own("registries"), Arc::new(drop));
    network.environment.extend(terms.variables.iter().cloned());
    WorkspaceSettings {
        session: terms.session,
        limits: terms.limits,
        permissions: terms.permissions,
        sandbox: terms.sandbox,
        network,
        worktree: Default::default(),
        guarded: Guarded {
            paths: [guarded, vec![own("layers"), own("registries")]].concat(),
            ..Guarded::default()
        },
        workspace,
        project: root.into(),
        worktrees_dir: own("worktrees"),
        layers_dir: own("layers"),
        caches_dir: own("caches"),
        snapshots_dir: own("snapshots"),
        memory_file: own("MEMORY.md"),
        extensions: Extensions {
            tools: terms.custom_tools.into_iter().map(stand_in).collect(),
            language_servers: terms.language_servers,
            ..Extensions::default()
        },
        credentials: Credentials::at(own("credentials.json")),
        failed_starts: Default::default(),
        rescuer: None,
        searcher: None,
        buffers: None,
        worker: Some(WorkerSettings { is_isolated: terms.is_isolated, variables: terms.variables }),
    }
}

fn find_program(name: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|it| it.join(name)).find(|it| it.is_absolute() && it.is_file())
}

fn host_name() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or(env::consts::OS.into(), |name| name.trim().into())
}
