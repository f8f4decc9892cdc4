//! The interface's work on this machine, outside any session. It runs off the interface's thread.

use std::{collections::HashMap, io::ErrorKind, path::Path, time::Duration};

use musher_auth::Subject;
use musher_config::{remember_model, remember_prompt};
use musher_host::task::{Task, blocking};
use musher_protocol::Secret;
use musher_runtime::{Runtime, masked_prompt};
use musher_serve::control;
use musher_tui::Notice;
use musher_view::roster;
use tokio::{sync::mpsc, time::sleep};

use crate::{context::Context, exit::Failure};

/// Notices that wait to be taken; an errand with more to say waits.
const MAX_NOTICES: usize = 16;
/// The latest stored sessions that the screen of all sessions has, besides the suspended ones.
const MAX_RECENT_SESSIONS: usize = 20;

pub(super) struct Errands {
    context: Context,
    runtime: Runtime,
    sender: mpsc::Sender<Notice>,
    notices: mpsc::Receiver<Notice>,
    /// One of each kind at a time: a later one cancels the one before.
    tasks: HashMap<&'static str, Task<()>>,
}

impl Errands {
    pub(super) fn new(context: Context, runtime: Runtime) -> Self {
        let (sender, notices) = mpsc::channel(MAX_NOTICES);
        Self { context, runtime, sender, notices, tasks: HashMap::new() }
    }

    pub(super) async fn next(&mut self) -> Option<Notice> {
        self.notices.recv().await
    }

    /// Starts blocking work in the session's directory.
    pub(super) fn start(
        &mut self,
        kind: &'static str,
        cwd: &Path,
        work: impl FnOnce(&Context) -> Notice + Send + 'static,
    ) {
        let (context, sender) =
            (Context { cwd: cwd.into(), ..self.context.clone() }, self.sender.clone());
        let work = blocking(move || work(&context));
        self.tasks.insert(kind, Task::spawn(async move { _ = sender.send(work.await).await }));
    }

    pub(super) fn list_sessions(&mut self, delay: Duration) {
        let (runtime, sender) = (self.runtime.clone(), self.sender.clone());
        let folder = self.context.home.sockets_dir();
        let task = Task::spawn(async move {
            sleep(delay).await;
            _ = sender.send(all_sessions(&folder, &runtime).await).await;
        });
        self.tasks.insert("sessions", task);
    }

    pub(super) fn sign_in(&mut self, provider: String, key: Option<Secret>) {
        let (context, sender) = (self.context.clone(), self.sender.clone());
        let task = Task::spawn(async move {
            let outcome = sign_in(&context, provider, key, &sender).await;
            _ = sender.send(Notice::SignedIn(outcome.map_err(|it| it.message))).await;
        });
        self.tasks.insert("sign-in", task);
    }

    pub(super) fn cancel_sign_in(&mut self) {
        self.tasks.remove("sign-in");
    }

    pub(super) async fn save_model(&self, model: String) -> Option<Notice> {
        let home = self.context.home.clone();
        let saved = blocking(move || remember_model(&home, &model)).await;
        saved.err().map(|cause| {
            Notice::Warning(format!("The model was not saved as your default: {cause}"))
        })
    }

    pub(super) async fn remember(&self, prompt: String) -> Option<Notice> {
        let context = self.context.clone();
        let save = move || {
            let prompt = masked_prompt(&context.settings()?, &context.cwd, prompt);
            remember_prompt(&context.home, &context.cwd, &prompt).map_err(Failure::failed)
        };
        let saved = blocking(save).await;
        saved
            .err()
            .map(|it| Notice::Warning(format!("The prompt history was not saved: {}", it.message)))
    }
}

pub(super) async fn check_file(cwd: &Path, name: String) -> Option<Notice> {
    let path = cwd.join(&name);
    let cause = match blocking(move || path.metadata()).await {
        Ok(found) if found.is_file() => return None,
        Ok(_) => "it is not a file".into(),
        Err(error) if error.kind() == ErrorKind::NotFound => "it does not exist".into(),
        Err(error) => error.to_string(),
    };
    Some(Notice::NoFile(name, cause))
}

async fn all_sessions(sockets: &Path, runtime: &Runtime) -> Notice {
    let control::Listing { sessions, unanswered } = (control::list(sockets).await)
        .unwrap_or_else(|error| control::Listing { sessions: Vec::new(), unanswered: vec![error] });
    let mut problems = Vec::from_iter(unanswered.iter().map(ToString::to_string));
    let mut stored = Vec::new();
    for found in [runtime.suspended_sessions().await, runtime.list(MAX_RECENT_SESSIONS).await] {
        match found {
            Ok(found) => stored.extend(found),
            Err(error) => problems.push(error.to_string()),
        }
    }
    Notice::Sessions(roster(sessions, stored), problems)
}

async fn sign_in(
    context: &Context,
    provider: String,
    key: Option<Secret>,
    sender: &mpsc::Sender<Notice>,
) -> Result<(), Failure> {
    let credentials = context.credentials()?;
    let entry = context.settings()?.providers().into_iter().find(|entry| entry.name == provider);
    let subject = Subject::Provider(provider);
    let stored = match (key, entry.and_then(|entry| entry.oauth)) {
        (Some(key), _) => credentials.store_key(&subject, &key, None).await,
        (None, Some(oauth)) => {
            let show = |prompt| _ = sender.try_send(Notice::SignInAt(format!("{prompt}")));
            credentials.sign_in(&subject, &oauth, show).await
        }
        (None, None) => return Err(Failure::usage("This provider no longer has an oauth table.")),
    };
    stored.map_err(Failure::failed)
}
