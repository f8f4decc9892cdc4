//! What the interface has done on this machine rather than by the gateway. None holds up a key.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use musher_agents::Commands;
use musher_auth::Subject;
use musher_config::{Settings, remember_model, remember_prompt};
use musher_host::task::{Task, blocking};
use musher_protocol::Secret;
use musher_runtime::masked_prompt;
use musher_tui::{Grammar, Notice};
use tokio::sync::mpsc;

use super::lookup;
use crate::context::Context;

/// Notices that wait to be taken; an errand with more to say waits.
const MAX_NOTICES: usize = 16;

/// One of each kind at a time: a later one ends the one before.
pub(super) struct Errands {
    context: Context,
    sender: mpsc::Sender<Notice>,
    notices: mpsc::Receiver<Notice>,
    files: Option<Task<()>>,
    commands: Option<Task<()>>,
    models: Option<Task<()>>,
    grammar: Option<Task<()>>,
    sign_in: Option<Task<()>>,
}

impl Errands {
    pub(super) fn new(context: Context) -> Self {
        let (sender, notices) = mpsc::channel(MAX_NOTICES);
        Self {
            context,
            sender,
            notices,
            files: None,
            commands: None,
            models: None,
            grammar: None,
            sign_in: None,
        }
    }

    pub(super) async fn next(&mut self) -> Option<Notice> {
        self.notices.recv().await
    }

    pub(super) fn list_files(&mut self, cwd: &Path) {
        self.files = Some(self.look_up(cwd, |context| Notice::Files(lookup::files(&context.cwd))));
    }

    pub(super) fn list_commands(&mut self, cwd: &Path) {
        self.commands = Some(self.look_up(cwd, |context| match settings(context) {
            Ok(settings) => {
                let places = musher_runtime::places(&context.home, &settings, &context.cwd);
                let commands = Commands::load(&places);
                let problems = commands.problems().iter().map(ToString::to_string);
                Notice::Commands(commands.views(), problems.collect())
            }
            Err(cause) => Notice::Warning(cause),
        }));
    }

    pub(super) fn list_models(&mut self, cwd: &Path) {
        let offer =
            |context: &Context| Notice::Offer(settings(context).map(|it| lookup::offer(&it)));
        self.models = Some(self.look_up(cwd, offer));
    }

    pub(super) fn load(&mut self, grammar: Grammar) {
        self.grammar = Some(self.run(|| Notice::Loaded(grammar.load())));
    }

    fn look_up(&self, cwd: &Path, work: fn(&Context) -> Notice) -> Task<()> {
        let context = Context { cwd: PathBuf::from(cwd), ..self.context.clone() };
        self.run(move || work(&context))
    }

    fn run(&self, work: impl FnOnce() -> Notice + Send + 'static) -> Task<()> {
        let sender = self.sender.clone();
        Task::spawn(async move { _ = sender.send(blocking(work).await).await })
    }

    pub(super) fn sign_in(&mut self, provider: String, key: Option<Secret>) {
        let (context, sender) = (self.context.clone(), self.sender.clone());
        self.sign_in = Some(Task::spawn(async move {
            let outcome = sign_in(&context, provider, key, &sender).await;
            _ = sender.send(Notice::SignedIn(outcome)).await;
        }));
    }

    pub(super) fn cancel_sign_in(&mut self) {
        self.sign_in = None;
    }

    pub(super) async fn save_model(&self, model: String) -> Option<Notice> {
        let home = self.context.home.clone();
        let saved = blocking(move || remember_model(&home, &model)).await;
        saved.err().map(|cause| Notice::Warning(format!("The model holds for now only: {cause}")))
    }

    pub(super) async fn remember(&self, prompt: String) -> Option<Notice> {
        let context = self.context.clone();
        let save = move || {
            let prompt = masked_prompt(&settings(&context)?, &context.cwd, prompt);
            remember_prompt(&context.home, &context.cwd, &prompt).map_err(|error| error.to_string())
        };
        let saved = blocking(save).await;
        saved.err().map(|cause| Notice::Warning(format!("The history is not kept: {cause}")))
    }
}

pub(super) async fn check_file(cwd: &Path, name: String) -> Option<Notice> {
    let path = cwd.join(&name);
    let cause = match blocking(move || path.metadata()).await {
        Ok(found) if found.is_file() => return None,
        Ok(_) => "it is no file".into(),
        Err(error) if error.kind() == ErrorKind::NotFound => "it does not exist".into(),
        Err(error) => error.to_string(),
    };
    Some(Notice::NoFile(name, cause))
}

fn settings(context: &Context) -> Result<Settings, String> {
    context.settings().map_err(|failure| failure.message)
}

async fn sign_in(
    context: &Context,
    provider: String,
    key: Option<Secret>,
    sender: &mpsc::Sender<Notice>,
) -> Result<(), String> {
    let credentials = context.credentials().map_err(|failure| failure.message)?;
    let entry = settings(context)?.providers().into_iter().find(|entry| entry.name == provider);
    let subject = Subject::Provider(provider);
    let stored = match (key, entry.and_then(|entry| entry.oauth)) {
        (Some(key), _) => credentials.store_key(&subject, &key, None).await,
        (None, Some(oauth)) => {
            let show = |prompt| _ = sender.try_send(Notice::SignInAt(format!("{prompt}")));
            credentials.sign_in(&subject, &oauth, None, show).await
        }
        (None, None) => return Err(format!("{} has no oauth table any more.", subject.name())),
    };
    stored.map_err(|error| error.to_string())
}
