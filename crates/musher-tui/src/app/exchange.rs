//! What passes between an [`App`](super::App) and its owner.

use std::{path::PathBuf, time::Duration};

use musher_protocol::{
    AgentId, CommandView, Event, Mode, Secret, SessionId,
    api::{Command, Reply, Request},
};
use musher_view::Listed;

use crate::Grammar;

/// What the interface starts from.
#[derive(Debug, Clone)]
pub struct Start {
    /// Where a new session works.
    pub cwd: PathBuf,
    /// The user's home folder, which is shown as `~`.
    pub home: Option<PathBuf>,
    /// The model of a new session. Without one, the person is led through choosing.
    pub model: Option<String>,
    /// The mode of a new session.
    pub mode: Mode,
    /// A session to carry on. Otherwise the first prompt begins one.
    pub session: Option<SessionId>,
    /// The agent that is in view at first.
    pub agent: AgentId,
    /// Whether another process runs the session.
    pub is_attached: bool,
    /// Earlier prompts, oldest first.
    pub history: Vec<String>,
}

/// Something for the owner to do.
#[derive(Debug)]
pub enum Effect {
    /// Send its request, and answer with [`Notice::Reply`].
    Call(Call),
    /// Write this escape sequence to the terminal.
    Write(String),
    /// Load this off the interface's thread, and answer with [`Notice::Loaded`].
    Load(Grammar),
    /// Answer with [`Notice::Files`].
    ListFiles,
    /// Answer with [`Notice::NoFile`] unless this path, from the session's folder, is a file.
    CheckFile(String),
    /// Answer with [`Notice::Commands`].
    ListCommands,
    /// Answer with [`Notice::Offer`].
    ListModels,
    /// After this long, answer with [`Notice::Sessions`].
    ListSessions(Duration),
    /// Store a provider's key, or with none begin its OAuth sign-in. Answer with
    /// [`Notice::SignedIn`].
    SignIn(String, Option<Secret>),
    /// Give that sign-in up.
    CancelSignIn,
    /// Make this the user's model.
    SaveModel(String),
    /// Keep this prompt for [`Start::history`].
    Remember(String),
    /// Open this in `$EDITOR`, and answer with [`Notice::Edited`].
    Edit(String),
    /// Draw the whole screen again.
    Repaint,
    /// Do what Ctrl-Z does.
    Suspend,
    /// Leave, as [`App::parting`](super::App::parting) says.
    Quit,
}

/// A request, with what the interface needs once it has the reply.
#[derive(Debug)]
pub struct Call {
    /// What to send.
    pub request: Request,
    /// Words that follow an `@`. Those that name something in the workspace belong in `files`.
    pub mentions: Vec<String>,
    /// Who hears the text that a Markdown command expands to.
    pub(super) addressee: AgentId,
    /// What goes back to the editor if it fails.
    pub(super) draft: Option<Draft>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Draft {
    pub(super) text: String,
    pub(super) attachments: Vec<String>,
}

/// News from the owner.
#[derive(Debug)]
pub enum Notice {
    /// Something happened in a session.
    Event(Event),
    /// The result of a call, or its error for a person to read.
    Reply(Call, Result<Reply, String>),
    /// Something that the person should know, which stays in the transcript.
    Warning(String),
    /// No more of this session's events follow.
    Released(SessionId),
    /// The workspace's files and folders. A folder ends in `/`.
    Files(Vec<String>),
    /// A path is no file, and why.
    NoFile(String, String),
    /// Why some of [`Call::mentions`] attach nothing.
    Unattached(String),
    /// The Markdown commands, and what is wrong with their files.
    Commands(Vec<CommandView>, Vec<String>),
    /// What [`Grammar::load`] gave.
    Loaded(Grammar),
    /// The providers and models.
    Offer(Result<Offer, String>),
    /// All the person's sessions, and why some may be missing.
    Sessions(Vec<Listed>, Vec<String>),
    /// Where to go for an OAuth sign-in.
    SignInAt(String),
    /// A sign-in has ended.
    SignedIn(Result<(), String>),
    /// What `$EDITOR` left.
    Edited(Result<String, String>),
}

/// What there is to choose from.
#[derive(Debug, Clone, Default)]
pub struct Offer {
    /// Every provider.
    pub providers: Vec<Provider>,
    /// The models and aliases that are ready for use, each with a few words about it.
    pub models: Vec<(String, String)>,
}

/// A provider in an [`Offer`].
#[derive(Debug, Clone)]
pub struct Provider {
    /// Its name.
    pub name: String,
    /// A few words about it.
    pub detail: String,
    /// What it takes to use it.
    pub sign_in: SignIn,
}

/// How a provider knows its user.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignIn {
    /// It needs nothing.
    None,
    /// By an API key.
    Key,
    /// By an API key, if its server wants one.
    OptionalKey,
    /// By OAuth.
    OAuth,
}

impl Call {
    pub(super) fn new(command: impl Into<Command>) -> Self {
        let request = Request { session_id: None, command: command.into() };
        Self { request, mentions: Vec::new(), addressee: AgentId::ROOT, draft: None }
    }

    pub(super) fn keeping(self, draft: Draft) -> Self {
        Self { draft: Some(draft), ..self }
    }
}
