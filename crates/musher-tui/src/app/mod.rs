//! The interface's state, and what it does about keys, events and replies.

mod answering;
mod commands;
mod draw;
mod exchange;
mod keys;
mod leaving;
mod menu;
mod plan;
mod recalling;
mod replies;
mod saying;
mod setup;
mod shadowing;
mod shell;

use std::{collections::HashMap, path::PathBuf, time::Duration};

use musher_protocol::{
    AgentId, CommandView, Event, EventBody, Mode, Receipt, Seq, SessionId,
    api::{SessionClose, SessionConfigure, SessionCreate, SessionInfo, SessionResume},
    text::headline,
};
use musher_view::{Agent, Phase, Tone, View, units::SPINNER_STEP_S};

pub use self::exchange::{Call, Effect, Notice, Offer, Provider, SignIn, Start};
use self::{exchange::Draft, menu::Menu, saying::Timing, shell::Running};
pub use self::{leaving::Parting, saying::mentions};
use crate::{
    editor::{Editor, Field},
    escapes::notification,
    view::{Board, Card, KeyEntry, Pager, Picker, PlanView, Readiness, TranscriptView, TreeView},
};

/// The whole interface.
#[derive(Default)]
pub struct App {
    model: View,
    link: Link,
    /// The sessions that it has begun, and in which it has seen no prompt.
    unprompted: Vec<SessionId>,
    /// Events up to this one are a replay, and ring no bell.
    replayed_until: Seq,
    /// What the person chose, for the next new session.
    chosen_model: Option<String>,
    chosen_mode: Option<Mode>,
    shell: Option<Running>,
    /// What was sent to working agents, oldest first.
    sent: Vec<(Draft, Timing)>,
    /// The steer that is being taken back.
    withdrawing: Option<Receipt>,
    /// Whether the person has signed in since the session was opened.
    has_new_login: bool,
    is_attached: bool,
    /// Whether work can go on without the interface, and other sessions can be reached.
    has_background: bool,
    parting: Parting,
    is_unfocused: bool,
    /// Whose server's form the person has just answered a field of.
    form_of: Option<AgentId>,
    home: Option<PathBuf>,
    /// Each model's context window, once it has been asked for.
    windows: HashMap<String, Option<u64>>,
    files: Vec<String>,
    commands: Option<Vec<CommandView>>,
    /// Those of the MCP servers.
    prompts: Vec<CommandView>,
    offer: Offer,

    viewed: AgentId,
    focus: Focus,
    transcript: TranscriptView,
    tree: TreeView,
    card: Card,
    plan: PlanView,
    editor: Editor,
    /// What Enter means. Text that was taken out of the queue goes back as it was.
    timing: Timing,
    menu: Menu,
    /// Shown until the next key.
    message: Option<(Tone, String)>,
    /// The action that waits for a second press of its key.
    armed: Option<Armed>,
    effects: Vec<Effect>,
    /// The time of the latest frame.
    now_s: f64,
}

#[derive(Default)]
enum Link {
    /// No session exists until the first prompt.
    #[default]
    None,
    /// With the calls that wait for the session.
    Opening(Vec<Call>),
    Open(SessionId),
    Gone(SessionId),
}

/// What gets the keys. Only the person moves it away from the editor.
#[derive(Default)]
enum Focus {
    #[default]
    Editor,
    Search(Field),
    Request,
    Plan,
    Tree,
    Picker(Choosing, Picker),
    Pager(Box<Pager>),
    KeyEntry(KeyEntry),
    Board(Board),
}

/// What a picker is for.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Choosing {
    Provider,
    /// Of one provider, or of all.
    Model(Option<String>),
    Mode,
    Session,
    Prompt,
    History,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Armed {
    Quit,
    Stop(AgentId),
    Mode,
    /// Text was just cut from the editor.
    Cut,
}

impl App {
    /// Its first [`App::take_effects`] opens the session, if there is one.
    pub fn new(start: Start) -> Self {
        let Start { cwd, home, model, mode, session, agent, is_attached, history } = start;
        let transcript = TranscriptView::default();
        let mut app = Self {
            model: View::planned(cwd, model.unwrap_or_default(), mode),
            is_attached,
            home,
            viewed: agent,
            tree: TreeView::new(transcript.afresh()),
            transcript,
            ..Self::default()
        };
        history.into_iter().for_each(|entry| app.editor.remember(entry));
        match session {
            Some(id) => app.resume(id),
            None if app.model.root().model.is_empty() => app.choose_provider(),
            None => {}
        }
        app
    }

    /// What there is to do, in order. A frame can add to it.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.effects.extend(self.transcript.grammars().take_wanted().map(Effect::Load));
        std::mem::take(&mut self.effects)
    }

    /// The session on the screen, once there is one.
    pub fn session(&self) -> Option<SessionId> {
        match self.link {
            Link::Open(id) | Link::Gone(id) => Some(id),
            Link::None | Link::Opening(_) => None,
        }
    }

    /// The sessions that it has begun, and in which it has seen no prompt.
    pub fn unprompted(&self) -> &[SessionId] {
        &self.unprompted
    }

    /// The folder in which it works.
    pub fn cwd(&self) -> &std::path::Path {
        &self.model.cwd
    }

    /// Whether any agent has a task.
    pub fn is_working(&self) -> bool {
        self.model.root().is_live()
    }

    /// Whether an approval or a question waits for the person.
    pub fn is_asking(&self) -> bool {
        self.model.requests.iter().any(|request| request.is_for_person())
    }

    /// When the screen changes by itself; `None` if it does not.
    pub fn next_frame_in(&self) -> Option<Duration> {
        let is_active = |agent: &Agent| matches!(agent.phase(), Phase::Model | Phase::Tool);
        let readiness = match self.focus {
            Focus::Plan => self.plan.readiness,
            _ => self.card.readiness,
        };
        if self.transcript.is_behind() || matches!(self.focus, Focus::Tree) && self.tree.is_behind()
        {
            Some(Duration::ZERO)
        } else if matches!(readiness, Readiness::Fresh(_))
            || self.shell.is_some()
            || self.model.agents().iter().any(is_active)
        {
            Some(Duration::from_secs_f64(SPINNER_STEP_S))
        } else {
            (self.model.root().phase() != Phase::Idle).then_some(Duration::from_secs(1))
        }
    }

    /// Takes news from the owner.
    pub fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::Event(event) => self.observe(event),
            Notice::Reply(call, result) => self.settle(call, result),
            Notice::Warning(text) => self.model.warn(text),
            Notice::Released(id) => self.lose(id),
            Notice::Files(files) => {
                self.files = files;
                self.refresh_menu(true);
            }
            Notice::NoFile(name, cause) => self.refuse_attachment(&name, &cause),
            Notice::Commands(commands, problems) => self.take_commands(commands, problems),
            Notice::Loaded(grammar) => self.transcript.grammars().add(grammar),
            Notice::Sessions(sessions, problems) => self.fill_board(sessions, problems),
            Notice::Offer(offer) => self.take_offer(offer),
            Notice::SignInAt(text) => self.show_sign_in(text),
            Notice::SignedIn(outcome) => self.end_sign_in(outcome),
            Notice::Unattached(text) => self.model.note(AgentId::ROOT, Tone::Warning, text),
            Notice::Edited(Ok(text)) if matches!(self.focus, Focus::Plan) => {
                self.plan.set(text.trim_end());
            }
            Notice::Edited(Ok(text)) => self.editor.set(text.trim_end()),
            Notice::Edited(Err(cause)) => self.tell(Tone::Error, cause),
        }
    }

    fn observe(&mut self, event: Event) {
        if self.session() != Some(event.session_id) {
            return;
        }
        let is_live = event.seq.is_none_or(|seq| seq > self.replayed_until);
        let news = match &event.body {
            EventBody::ApprovalRequest { tool, .. } => {
                let asker = self.model.agent(event.agent_id);
                Some(format!("{} needs approval for {tool}", asker.label()))
            }
            EventBody::QuestionRequest { text, .. } => Some(text.clone()),
            EventBody::TreeIdle { status, .. } => {
                // A provider may have stated a new model's window meanwhile.
                self.windows.retain(|_, window| window.is_some() || !is_live);
                let goal = headline(&self.model.root().goal, 80);
                self.is_unfocused.then(|| format!("{status}: {goal}"))
            }
            EventBody::SessionPlanning { mode_before: None } => {
                self.plan = PlanView::default();
                if matches!(self.focus, Focus::Plan) {
                    self.focus = Focus::Editor;
                }
                None
            }
            EventBody::MessageStart {} | EventBody::SessionUndone { .. } => {
                self.unprompted.retain(|&id| id != event.session_id);
                None
            }
            _ => None,
        };
        self.effects.extend(news.filter(|_| is_live).map(|it| Effect::Write(notification(&it))));
        let is_undo = matches!(event.body, EventBody::SessionUndone { .. });
        self.model.apply(&event);
        if is_undo && is_live {
            self.view(AgentId::ROOT);
        }
        self.drop_stale_card();
        self.go_on_with_form(&event);
        self.ask_for_window();
    }

    /// Keys that were meant for one request must not answer the next.
    fn drop_stale_card(&mut self) {
        if self.card.id().is_none_or(|id| self.model.request(id).is_some()) {
            return;
        }
        let answer = std::mem::take(&mut self.card).answer.take();
        if !answer.is_empty() {
            self.editor.restore(&answer);
        }
        if matches!(self.focus, Focus::Request) {
            self.focus = Focus::Editor;
            self.tell(Tone::Warning, "That request needs no answer any more.");
        }
    }

    fn ask_for_window(&mut self) {
        let model = &self.agent().model;
        if matches!(self.link, Link::Open(_)) && !self.windows.contains_key(model) {
            let call = Call::new(SessionInfo { model: Some(model.clone()) });
            self.windows.insert(model.clone(), None);
            self.call(call);
        }
    }

    fn is_gone(&self) -> bool {
        matches!(self.link, Link::Gone(_))
    }

    fn lose(&mut self, id: SessionId) {
        if matches!(self.link, Link::Open(open) if open == id) {
            (self.link, self.message) = (Link::Gone(id), None);
            self.model.suspend();
            self.model.requests.clear();
            self.drop_stale_card();
            self.model.warn(gone(id));
        }
    }

    /// Sends a call about the session, and begins one if there is none.
    fn call(&mut self, mut call: Call) {
        match &mut self.link {
            Link::Open(id) => {
                call.request.session_id = Some(*id);
                self.effects.push(Effect::Call(call));
            }
            Link::Opening(waiting) => waiting.push(call),
            Link::Gone(id) => {
                let cause = gone(*id);
                self.settle(call, Err(cause));
            }
            Link::None => {
                let configure =
                    |mode| Call::new(SessionConfigure { model: None, mode: Some(mode) });
                let waiting = self.chosen_mode.map(configure).into_iter().chain([call]);
                self.link = Link::Opening(waiting.collect());
                let (cwd, model) = (Some(self.model.cwd.clone()), self.chosen_model.clone());
                let create = SessionCreate { cwd, model, ..SessionCreate::default() };
                self.effects.push(Effect::Call(Call::new(create)));
            }
        }
    }

    /// The present session stays until the other one has opened.
    fn resume(&mut self, id: SessionId) {
        if matches!(self.link, Link::None) {
            self.link = Link::Opening(Vec::new());
        }
        let mut call = Call::new(SessionResume { after_seq: Some(0), ..SessionResume::default() });
        call.request.session_id = Some(id);
        self.effects.push(Effect::Call(call));
    }

    /// Lets go of the session and empties the screen.
    fn close(&mut self) {
        if matches!(self.link, Link::Open(_)) {
            self.call(Call::new(SessionClose {}));
        }
        let (cwd, model) = (self.model.cwd.clone(), self.model.chosen_model().to_owned());
        let mode = self.model.planning.as_ref().map_or(self.model.mode, |it| it.mode_before);
        (self.chosen_model, self.chosen_mode) = (Some(model.clone()), Some(mode));
        self.model = View::planned(cwd, model, mode);
        (self.link, self.plan) = Default::default();
        self.tree = TreeView::new(self.transcript.afresh());
        self.view(AgentId::ROOT);
    }

    /// The agent in view.
    fn agent(&self) -> &Agent {
        self.model.agent(self.viewed)
    }

    fn view(&mut self, id: AgentId) {
        (self.viewed, self.transcript) = (id, self.transcript.afresh());
        self.ask_for_window();
    }

    fn tell(&mut self, tone: Tone, text: impl Into<String>) {
        self.message = Some((tone, text.into()));
    }
}

fn gone(id: SessionId) -> String {
    format!("The session has closed. Resume it with `musher --resume {id}`.")
}
