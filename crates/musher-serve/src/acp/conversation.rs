//! One open session: the editor's commands in order, and its events as fast as the editor reads.
//!
//! A prompt is answered when the whole tree is idle, so the editor's stop button covers sub-agents
//! in the background too.

use std::{collections::BTreeMap, mem, sync::Arc};

use agent_client_protocol::v1::{
    Responder,
    schema::{
        ConfigOptionUpdate, Cost, CurrentModeUpdate, LoadSessionResponse, NewSessionResponse,
        PromptResponse, SessionUpdate, SetSessionConfigOptionResponse, SetSessionModeResponse,
        StopReason, UsageUpdate,
    },
};
use musher_host::task::Task;
use musher_protocol::{Activity, AgentId, Event, EventBody, Mode, RequestId, Seq, Status, Tokens};
use musher_runtime::{Error, Hold, Overview, Prompt, Session, Subscription};
use tokio::sync::mpsc::{self, error::TrySendError};

use super::{
    commands,
    editor::Editor,
    failure::{Failure, refuse, reply},
    folder::Folder,
    options, person,
    transcript::Transcript,
};

/// Commands that may wait for one session.
const MAX_WAITING_COMMANDS: usize = 64;

pub(super) enum Command {
    Greet(Greeting),
    Prompt(Prompt),
    SetMode(Mode),
    SetOption(Option<String>, Option<Mode>),
}

/// How the editor opened the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Greeting {
    New,
    /// The history is replayed to it.
    Load,
    Resume,
}

#[expect(clippy::large_enum_variant, reason = "nearly every order is the large one")]
enum Order {
    Answer(Command, Responder),
    Cancel,
}

pub(super) struct Handle {
    session: Hold,
    orders: mpsc::Sender<Order>,
    task: Task<()>,
}

impl Handle {
    pub(super) fn start(
        session: Hold,
        editor: Editor,
        folder: Folder,
        warnings: Vec<String>,
    ) -> Self {
        let (orders, receiver) = mpsc::channel(MAX_WAITING_COMMANDS);
        let conversation = Conversation {
            transcript: Transcript::new(folder, editor.abilities),
            events: session.subscribe(session.opened_after()),
            shown: session.opened_after(),
            warnings: [session.warnings(), warnings].concat(),
            turns: Vec::new(),
            asked: BTreeMap::new(),
            session: session.clone(),
            editor,
        };
        Self { session, orders, task: Task::spawn(conversation.run(receiver)) }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.orders.is_closed()
    }

    pub(super) fn send(&self, command: Command, responder: Responder) {
        let sent = self.orders.try_send(Order::Answer(command, responder));
        if let Err(Order::Answer(_, responder)) = sent.map_err(TrySendError::into_inner) {
            refuse(responder, Failure::failed("the session has too many requests; try again"));
        }
    }

    pub(super) async fn cancel(&self) {
        // At once too, since the conversation may be waiting for the editor to read.
        _ = self.session.interrupt(AgentId::ROOT).await;
        _ = self.orders.try_send(Order::Cancel);
    }

    /// Stops any work, and lets go of the session.
    pub(super) async fn close(self) -> Result<(), Error> {
        self.cancel().await;
        drop(self.orders);
        _ = self.task.await;
        self.session.close().await.map(drop)
    }

    pub(super) async fn until_ended(self) {
        _ = self.task.await;
    }
}

struct Conversation {
    session: Session,
    editor: Editor,
    transcript: Transcript,
    events: Subscription,
    /// The last stored event that the editor has been sent.
    shown: Seq,
    /// From the opening. They follow the reply that tells the editor of the session.
    warnings: Vec<String>,
    /// Prompts to be answered. All but the first were steers, of which the kernel takes only so many.
    turns: Vec<Responder>,
    /// Open requests that the editor has been sent, each with the wait for its answer.
    asked: BTreeMap<RequestId, Option<Task<()>>>,
}

impl Conversation {
    async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        let failure = Failure::from(self.follow(&mut orders).await.err().unwrap_or(Error::Closed));
        self.end_turns(&Err(failure.clone()));
        orders.close();
        while let Ok(order) = orders.try_recv() {
            if let Order::Answer(_, responder) = order {
                refuse(responder, failure.clone());
            }
        }
        // After an error in reading the journal it may still be open, with nobody to follow it.
        self.session.begin_closing();
    }

    async fn follow(&mut self, orders: &mut mpsc::Receiver<Order>) -> Result<(), Error> {
        loop {
            tokio::select! {
                // The first order is the greeting, and no update may go before that.
                biased;
                order = orders.recv() => match order {
                    Some(Order::Answer(command, responder)) => self.obey(command, responder).await?,
                    Some(Order::Cancel) => self.cancel().await?,
                    None => return Ok(()),
                },
                event = next(&self.editor, &mut self.events) => {
                    let Some(event) = event? else { return self.session.closed().await.map(drop) };
                    self.show(&event).await;
                    if let EventBody::TreeIdle { .. } = event.body {
                        self.settle().await?;
                    }
                }
            }
            self.ask();
        }
    }

    async fn obey(&mut self, command: Command, responder: Responder) -> Result<(), Error> {
        match command {
            Command::Greet(greeting) => return self.greet(greeting, responder).await,
            Command::Prompt(prompt) => {
                let text = self.session.masked(prompt.text.clone());
                match submit(&self.session, &self.editor, prompt).await {
                    Ok(()) => {
                        self.transcript.own_prompts.push(text);
                        self.turns.push(responder);
                    }
                    Err(error) => refuse(responder, error.into()),
                }
            }
            Command::SetMode(mode) => {
                let outcome = self.session.configure(None, Some(mode)).await.map_err(Failure::from);
                reply(responder, outcome.map(|()| SetSessionModeResponse::new()));
            }
            Command::SetOption(model, mode) => {
                let outcome = self.session.configure(model, mode).await;
                let outcome = outcome.and(self.session.overview().await).map_err(Failure::from);
                let pickers = outcome.map(|it| options::pickers(&self.session, it.mode, &it.model));
                reply(responder, pickers.map(SetSessionConfigOptionResponse::new));
            }
        }
        Ok(())
    }

    async fn greet(&mut self, greeting: Greeting, responder: Responder) -> Result<(), Error> {
        let Overview { mode, model, last_seq, .. } = match self.recall(greeting).await {
            Ok(overview) => overview,
            Err(error) => {
                refuse(responder, error.clone().into());
                return Err(error);
            }
        };
        let (modes, pickers) =
            (options::modes(mode), options::pickers(&self.session, mode, &model));
        if greeting == Greeting::New {
            let new = NewSessionResponse::new(self.session.id().to_string());
            reply(responder, Ok(new.modes(modes).config_options(pickers)));
            (self.events, self.shown) = (self.session.subscribe(last_seq), last_seq);
        } else {
            reply(responder, Ok(LoadSessionResponse::new().modes(modes).config_options(pickers)));
        }
        self.editor.show(self.session.id(), [commands::offer(&self.session).await]);
        for warning in mem::take(&mut self.warnings) {
            self.transcript.warn(&warning);
        }
        self.flush();
        Ok(())
    }

    /// Goes through what has happened so far, and shows it to an editor that is loading.
    async fn recall(&mut self, greeting: Greeting) -> Result<Overview, Error> {
        self.transcript.begin_again();
        self.asked.clear();
        let count = usize::try_from(self.shown).unwrap_or(usize::MAX);
        for event in without_undone(self.session.events(0, count).await?) {
            self.transcript.recall(&event);
            let updates = self.transcript.take_updates();
            if greeting == Greeting::Load && !updates.is_empty() {
                self.editor.ready().await;
                self.editor.show(self.session.id(), updates);
            }
        }
        self.session.overview().await
    }

    async fn show(&mut self, event: &Event) {
        self.shown = event.seq.unwrap_or(self.shown);
        self.transcript.take(event);
        self.flush();
        match &event.body {
            EventBody::SessionConfigured { model, mode } => {
                let pickers = options::pickers(&self.session, *mode, model);
                let updates = [
                    SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode.name())),
                    SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(pickers)),
                ];
                self.editor.show(self.session.id(), updates);
            }
            EventBody::MessageStored { subagent_id: None, tokens: Some(tokens), .. } => {
                self.editor.show(self.session.id(), usage(&self.session, *tokens).await);
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.editor.show(self.session.id(), self.transcript.take_updates());
    }

    async fn catch_up(&mut self, seq: Seq) -> Result<(), Error> {
        while self.shown < seq {
            let event = next(&self.editor, &mut self.events).await?.ok_or(Error::Closed)?;
            self.show(&event).await;
        }
        Ok(())
    }

    /// Answers the prompts, unless the ending that was just shown was that of earlier work.
    async fn settle(&mut self) -> Result<(), Error> {
        let (overview, report) = (self.session.overview().await?, self.session.report().await?);
        if overview.activity != Activity::Idle {
            return Ok(());
        }
        self.catch_up(overview.last_seq).await?;
        self.transcript.own_prompts.clear();
        let outcome = match report.status {
            Status::Completed => Ok(StopReason::EndTurn),
            Status::Interrupted => Ok(StopReason::Cancelled),
            Status::BudgetExhausted => Ok(StopReason::MaxTurnRequests),
            status => Err(Failure::failed(report.error.as_deref().unwrap_or(status.name()))),
        };
        let is_told = outcome.is_err() && !self.turns.is_empty();
        if let Some(error) = report.error.filter(|_| report.status != Status::Interrupted)
            && !is_told
        {
            self.transcript.warn(&error);
            self.flush();
        }
        self.end_turns(&outcome);
        Ok(())
    }

    async fn cancel(&mut self) -> Result<(), Error> {
        self.session.stop_tree().await?;
        let last_seq = self.session.overview().await?.last_seq;
        self.catch_up(last_seq).await?;
        self.end_turns(&Ok(StopReason::Cancelled));
        Ok(())
    }

    fn end_turns(&mut self, outcome: &Result<StopReason, Failure>) {
        for turn in self.turns.drain(..) {
            reply(turn, outcome.clone().map(PromptResponse::new));
        }
    }

    /// Puts new requests to the person, and withdraws those that need no answer any more.
    fn ask(&mut self) {
        let mut before = mem::take(&mut self.asked);
        for (id, event) in self.session.open_requests() {
            if event.seq <= Some(self.shown) {
                let wait = before.remove(&id).unwrap_or_else(|| self.put(id, &event.body));
                self.asked.insert(id, wait);
            }
        }
    }

    fn put(&mut self, id: RequestId, request: &EventBody) -> Option<Task<()>> {
        let (session, editor) = (self.session.clone(), &self.editor);
        match request {
            EventBody::ApprovalRequest { grants, .. } => {
                Some(person::approve(session, editor, id, self.transcript.approval(id)?, grants))
            }
            EventBody::QuestionRequest { text, .. } if editor.abilities.has_forms => {
                Some(person::answer(session, editor, id, text))
            }
            // The transcript has the question, and the next prompt answers it as a steer would.
            _ => {
                self.end_turns(&Ok(StopReason::EndTurn));
                None
            }
        }
    }
}

async fn submit(session: &Session, editor: &Editor, prompt: Prompt) -> Result<(), Error> {
    // Without forms, the prompt that follows an MCP server's question is its answer.
    for (id, event) in session.open_requests().into_iter().filter(|_| !editor.abilities.has_forms) {
        if let EventBody::QuestionRequest { tool: Some(_), .. } = event.body {
            return crate::answering::answer(session, id, Some(&prompt.text)).await;
        }
    }
    session.prompt(Prompt { typed_bytes: prompt.text.len(), ..prompt }, false).await.map(drop)
}

async fn next(editor: &Editor, events: &mut Subscription) -> Result<Option<Arc<Event>>, Error> {
    editor.ready().await;
    events.next().await
}

/// How full the root's context is after a reply of `tokens`, if its size is known.
async fn usage(session: &Session, tokens: Tokens) -> Option<SessionUpdate> {
    let overview = session.overview().await.ok()?;
    let update = UsageUpdate::new(tokens.total(), session.context_window(&overview.model)?);
    let spent = overview.usage.cost;
    let meta = spent.is_estimate.then(|| [("estimated".into(), true.into())].into_iter().collect());
    let cost = spent.usd.map(|amount| Cost::new(amount, "USD").meta(meta));
    Some(SessionUpdate::UsageUpdate(update.cost(cost)))
}

fn without_undone(events: Vec<Event>) -> Vec<Event> {
    let mut kept: Vec<Event> = Vec::with_capacity(events.len());
    for event in events {
        match event.body {
            EventBody::SessionUndone { prompt_seq } => {
                kept.truncate(kept.partition_point(|it| it.seq < Some(prompt_seq)));
            }
            _ => kept.push(event),
        }
    }
    kept
}
