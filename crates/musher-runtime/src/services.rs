//! What one session's operations share.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use musher_auth::Credentials;
use musher_config::{Env, Home, Overrides, Settings};
use musher_protocol::{
    AgentId, EventBody, Permissions, Rights, Seq, SessionId, Surroundings, UpdateKind,
};
use musher_store::Store;
use musher_workflow::Player;
use musher_workspace::{FailedStarts, NetworkSettings, Workspace, WorkspaceSettings};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{
    Editor, Error,
    catalog::{Catalog, places},
    extras::Extras,
    feed::Feed,
    lock,
    models::Models,
    program_pool::Programs,
    web_search::WebSearch,
};

/// Different warnings that one session gives.
const MAX_WARNINGS: usize = 100;

/// What all sessions of a process share.
pub(crate) struct Shared {
    pub(crate) home: Home,
    pub(crate) env: Env,
    pub(crate) overrides: Overrides,
    pub(crate) store: Store,
    pub(crate) models: Arc<Models>,
    pub(crate) credentials: Credentials,
    pub(crate) failed_starts: FailedStarts,
    pub(crate) rescuer: Option<PathBuf>,
}

pub(crate) struct Services {
    pub(crate) session: SessionId,
    pub(crate) cwd: PathBuf,
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) feed: Arc<Feed>,
    pub(crate) catalog: Catalog,
    pub(crate) workspace: Workspace,
    pub(crate) programs: Arc<Programs>,
    /// The workflows' scripts that wait for results.
    pub(crate) players: Mutex<HashMap<AgentId, Player>>,
    pub(crate) extras: Arc<Extras>,
    /// The models that [`Services::look_up`] has seen.
    pub(crate) looked_up: Mutex<HashMap<String, Arc<OnceCell<()>>>>,
    /// The survey for the present prompt. All agents that start before the next one share it, and so
    /// their system prompts too.
    pub(crate) surveyed: Mutex<Arc<OnceCell<Surroundings>>>,
    warnings: Mutex<Vec<String>>,
    /// Whether the session had a journal when it was opened.
    is_resumed: bool,
}

impl Services {
    /// Reads the configuration afresh, so that a long-lived server sees changes to it. It blocks.
    pub(crate) fn load(
        shared: &Shared,
        session: SessionId,
        cwd: PathBuf,
        last_seq: Seq,
        stored_rules: Vec<Permissions>,
        editor: Editor,
    ) -> Result<Self, Error> {
        let Shared { home, env, overrides, store, models, credentials, failed_starts, rescuer } =
            shared;
        // A session whose folder has gone can still be opened to be stopped.
        let nearest = cwd.ancestors().find(|folder| folder.exists()).unwrap_or(&cwd);
        let mut settings = Settings::load(home, env, nearest, overrides, crate::builtin_tools())
            .map_err(Error::usage)?;
        if stored_rules.contains(&settings.restrictions) {
            settings.restrictions = Permissions::default();
        }
        settings.permissions.extend(stored_rules);
        for (name, transport) in editor.mcp_servers {
            settings.add_mcp_server(&name, transport);
        }
        let feed = Arc::new(Feed::new(session, last_seq));
        let person = Arc::clone(&feed);
        let announce = move |text| {
            person.stream(AgentId::ROOT, EventBody::update(None, UpdateKind::Job, text))
        };
        let (settings, extras) = (Arc::new(settings), Arc::<Extras>::default());
        let searcher = WebSearch {
            settings: settings.clone(),
            models: models.clone(),
            extras: extras.clone(),
        };
        let workspace = Workspace::new(WorkspaceSettings {
            session,
            limits: settings.limits.clone(),
            permissions: settings.permissions.clone(),
            sandbox: settings.sandbox.clone(),
            network: NetworkSettings::of_user(home.registries_dir(), Arc::new(announce)),
            worktree: settings.worktree.clone(),
            extensions: settings.extensions.clone(),
            credentials: credentials.clone(),
            failed_starts: failed_starts.clone(),
            rescuer: rescuer.clone(),
            guarded: settings.guarded(),
            workspace: cwd.clone(),
            project: settings.project.clone(),
            worktrees_dir: home.worktrees_dir(),
            layers_dir: home.layers_dir(),
            caches_dir: home.caches_dir(),
            snapshots_dir: home.snapshots_dir(),
            searcher: Some(Arc::new(searcher)),
            memory_file: home.memory_file(&settings.project),
            buffers: editor.buffers,
            worker: None,
        });
        let workspace = workspace.map_err(Error::usage)?;
        let catalog =
            Catalog::load(places(home, &settings, &cwd), settings, Arc::clone(models), &workspace);
        let problems = catalog.instructions.problems.iter().take(MAX_WARNINGS / 2);
        let mut warnings = catalog.settings.warnings.clone();
        warnings.extend(problems.map(|it| workspace.secrets().masked(it.to_string())));
        Ok(Self {
            session,
            cwd,
            home: home.clone(),
            store: store.clone(),
            feed,
            catalog,
            workspace,
            programs: Arc::default(),
            players: Mutex::default(),
            extras,
            looked_up: Mutex::default(),
            surveyed: Mutex::default(),
            warnings: Mutex::new(warnings),
            is_resumed: last_seq > 0,
        })
    }

    /// What the hooks add to a prompt that they let through.
    pub(crate) async fn clear_prompt(
        &self,
        rights: &Rights,
        prompt: &str,
        cancel: &CancellationToken,
    ) -> Result<Vec<String>, Error> {
        let hooks = self.workspace.before_prompt(rights, prompt, self.is_resumed, cancel);
        Box::pin(hooks).await.map_err(Error::Usage)
    }

    /// Tells the person of something that was skipped, once however many agents meet it.
    pub(crate) fn warn(&self, text: String) {
        let (text, mut warnings) = (self.masked(text), lock(&self.warnings));
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&text) {
            warnings.push(text.clone());
            self.feed.stream(AgentId::ROOT, EventBody::update(None, UpdateKind::Warning, text));
        }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).clone()
    }
}
