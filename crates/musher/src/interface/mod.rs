//! Runs a [`musher_tui::App`]: brings it keys, events and replies, and carries out its effects.

mod editing;
mod errands;
mod hosted;
mod lookup;
mod tty;

use std::{collections::HashMap, io, pin::pin, sync::Arc, time::Duration};

use musher_protocol::{
    AgentId, SessionId,
    api::{self, Command, Incoming, NoticeBody},
};
use musher_runtime::{Runtime, api::Client};
use musher_tui::{App, Call, Decoder, Effect, Notice, Parting, Screen, Start};
use rustix::{stdio, termios};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep_until},
};

pub(crate) use self::hosted::Hosted;
use self::{
    errands::Errands,
    tty::{HeldPanics, Tty},
};
use crate::{
    clock::now_s,
    context::Context,
    exit::{Exit, Failure},
    mentions,
    output::Stream,
    signals::{Signals, TerminalStops},
    terminal,
};

/// The least time between frames.
const FRAME_GAP: Duration = Duration::from_millis(16);
/// How long the rest of an escape sequence may take to come.
const ESCAPE_PATIENCE: Duration = Duration::from_millis(30);
const HANG_UP: Exit = Exit::Signal(libc::SIGHUP as u8);

pub(crate) fn has_terminal() -> bool {
    termios::isatty(stdio::stdin()) && terminal::can_draw(Stream::Stdout)
}

/// The interface for this folder, on a session and one of its agents or before any.
pub(crate) fn app(
    context: &Context,
    target: Option<(SessionId, AgentId)>,
    is_attached: bool,
) -> Result<App, Failure> {
    let settings = context.settings()?;
    let model = match settings.model() {
        Err(error) if settings.names_a_model() && target.is_none() => {
            return Err(Failure::usage(error));
        }
        model => model.ok(),
    };
    let mut app = App::new(Start {
        cwd: context.cwd.clone(),
        home: settings.home_folder().map(Into::into),
        model,
        mode: settings.mode,
        session: target.map(|(session, _)| session),
        agent: target.map_or(AgentId::ROOT, |(_, agent)| agent),
        is_attached,
        history: musher_config::load_prompts(&context.home, &context.cwd),
    });
    if target.is_none() {
        settings.warnings.into_iter().for_each(|text| app.notice(Notice::Warning(text)));
        // A file may replace a built-in command, so this must be known before the first key.
        app.notice(lookup::commands(context));
    }
    Ok(app)
}

pub(crate) struct Interface<'a> {
    app: App,
    /// `None` once the other side has gone.
    client: Option<Client>,
    /// The calls that have no reply yet.
    calls: HashMap<u64, Call>,
    errands: Errands,
    context: &'a Context,
    signals: &'a mut Signals,
    stops: TerminalStops,
    resizes: Signal,
    tty: Tty,
    decoder: Decoder,
    screen: Screen,
    last_frame: Instant,
    next_frame: Option<Instant>,
    last_input: Instant,
    has_lost_terminal: bool,
}

/// Why the loop ends.
type Ending = Result<Exit, Failure>;

impl<'a> Interface<'a> {
    /// Returns once the person leaves or a signal comes, with the terminal as it was. If the
    /// terminal is closed, they have left as with `/detach`.
    pub(crate) async fn run(
        app: App,
        client: Client,
        context: &'a Context,
        runtime: &Runtime,
        signals: &'a mut Signals,
    ) -> Result<(Exit, App), Failure> {
        let (_panics, now) = (HeldPanics::begin(), Instant::now());
        let mut interface = Self {
            app,
            client: Some(client),
            calls: HashMap::new(),
            errands: Errands::new(context.clone(), runtime.clone()),
            context,
            signals,
            stops: TerminalStops::listen(),
            resizes: signal(SignalKind::window_change()).map_err(unusable)?,
            tty: Tty::open(stdio::stdin(), stdio::stdout()).map_err(unusable)?,
            decoder: Decoder::default(),
            screen: Screen::new(terminal::has_color(Stream::Stdout)),
            last_frame: now,
            next_frame: Some(now),
            last_input: now,
            has_lost_terminal: false,
        };
        loop {
            if let Err(ending) = interface.step().await {
                if interface.has_lost_terminal || terminal::has_hung_up(Stream::Stdout) {
                    interface.app.leave(Parting::GoOn);
                    return Ok((HANG_UP, interface.app));
                }
                return Ok((ending?, interface.app));
            }
        }
    }

    async fn step(&mut self) -> Result<(), Ending> {
        while let effects = self.app.take_effects()
            && !effects.is_empty()
        {
            for effect in effects {
                self.carry_out(effect).await?;
            }
        }
        if self.next_frame.is_some_and(|due| due <= Instant::now()) {
            return self.paint().await;
        }
        let escape = self.decoder.is_undecided().then_some(self.last_input + ESCAPE_PATIENCE);
        let incoming = async {
            match &mut self.client {
                Some(client) => client.next().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            exit = self.signals.next() => return Err(Ok(exit)),
            () = self.stops.next() => self.suspend()?,
            _ = self.resizes.recv() => self.screen.forget(),
            bytes = self.tty.read() => {
                if bytes.is_empty() {
                    self.has_lost_terminal = true;
                    return Err(Ok(HANG_UP));
                }
                self.last_input = Instant::now();
                self.decoder.feed(&bytes).into_iter().for_each(|input| self.app.input(input));
            }
            () = until(escape) => {
                if !self.tty.has_input() {
                    self.decoder.decide().into_iter().for_each(|input| self.app.input(input));
                }
            }
            Some(notice) = self.errands.next() => self.app.notice(notice),
            incoming = incoming => self.receive(incoming),
            () = until(self.next_frame) => return Ok(()),
        }
        self.next_frame = Some(self.last_frame + FRAME_GAP);
        Ok(())
    }

    async fn paint(&mut self) -> Result<(), Ending> {
        let (columns, rows) = terminal::size(Stream::Stdout);
        let side = |length: usize| u16::try_from(length).unwrap_or(u16::MAX);
        let bytes = self.screen.paint(&mut self.app, side(columns + 1), side(rows), now_s());
        self.write(bytes).await?;
        self.last_frame = Instant::now();
        let wait = self.app.next_frame_in();
        self.next_frame = wait.map(|wait| self.last_frame + wait.max(FRAME_GAP));
        Ok(())
    }

    /// A blocked terminal delays neither the agents nor the handling of a signal.
    async fn write(&mut self, bytes: String) -> Result<(), Ending> {
        let written = self.signals.unless_one_comes(Stream::Stdout.write(bytes)).await;
        self.has_lost_terminal = matches!(written, Ok(Err(_)));
        written.map_err(Ok)?.map_err(|_| Ok(HANG_UP))
    }

    fn receive(&mut self, incoming: Option<Incoming>) {
        let notice = match incoming {
            Some(Incoming::Event(event)) => Notice::Event(Arc::unwrap_or_clone(event)),
            Some(Incoming::Notice(api::Notice { body, session_id })) => match (body, session_id) {
                (NoticeBody::Warning { text }, _) => Notice::Warning(text),
                (NoticeBody::Released { .. }, Some(id)) => Notice::Released(id),
                _ => return,
            },
            Some(Incoming::Reply(id, result)) => match self.calls.remove(&id) {
                Some(call) => Notice::Reply(call, result.map_err(|error| error.message)),
                None => return,
            },
            None => {
                self.client = None;
                std::mem::take(&mut self.calls).into_values().for_each(|call| self.send(call));
                let Some(session_id) = self.app.session() else { return };
                Notice::Released(session_id)
            }
        };
        self.app.notice(notice);
    }

    fn send(&mut self, call: Call) {
        let Some(client) = &mut self.client else {
            let cause = "The process that ran the session has exited.".into();
            return self.app.notice(Notice::Reply(call, Err(cause)));
        };
        let mut request = call.request.clone();
        if let Command::PromptSubmit(prompt) = &mut request.command {
            let (mentioned, warning) = mentions::resolve(self.app.cwd(), &call.mentions);
            warning.into_iter().for_each(|text| self.app.notice(Notice::Unattached(text)));
            prompt.files.get_or_insert_default().extend(mentioned);
        }
        self.calls.insert(client.send(request), call);
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<(), Ending> {
        let (mut notice, errands, cwd) = (None, &mut self.errands, self.app.cwd());
        match effect {
            Effect::Call(call) => self.send(call),
            Effect::Write(sequence) => self.write(sequence).await?,
            Effect::Load(it) => errands.start("grammar", cwd, |_| Notice::Loaded(it.load())),
            Effect::ListFiles => errands.start("files", cwd, lookup::files),
            Effect::CheckFile(name) => notice = errands::check_file(cwd, name).await,
            Effect::ListCommands => errands.start("commands", cwd, lookup::commands),
            Effect::ListModels => errands.start("models", cwd, lookup::models),
            Effect::ListSessions(delay) => errands.list_sessions(delay),
            Effect::SignIn(provider, key) => errands.sign_in(provider, key),
            Effect::CancelSignIn => errands.cancel_sign_in(),
            Effect::SaveModel(model) => notice = errands.save_model(model).await,
            Effect::Remember(prompt) => notice = errands.remember(prompt).await,
            Effect::Edit(draft) => notice = Some(Notice::Edited(self.edit(&draft).await?)),
            Effect::Repaint => self.screen.forget(),
            Effect::Suspend => self.suspend()?,
            Effect::Quit => return Err(Ok(Exit::Completed)),
        }
        notice.into_iter().for_each(|notice| self.app.notice(notice));
        Ok(())
    }

    fn suspend(&mut self) -> Result<(), Ending> {
        self.tty.give_back();
        self.stops.stop_until_continued();
        self.take_terminal()
    }

    /// The agents work on meanwhile, and their events are caught up with afterwards.
    async fn edit(&mut self, draft: &str) -> Result<Result<String, String>, Ending> {
        self.tty.give_back();
        let mut editing = pin!(editing::edit(&self.context.env, draft));
        let edited = loop {
            tokio::select! {
                biased;
                // The terminal sends Ctrl-C and Ctrl-Z to the editor and to this process alike.
                exit = self.signals.next() => if exit != Exit::Signal(libc::SIGINT as u8) {
                    return Err(Ok(exit));
                },
                () = self.stops.next() => self.stops.stop_until_continued(),
                edited = &mut editing => break edited,
            }
        };
        self.take_terminal().map(|()| edited)
    }

    fn take_terminal(&mut self) -> Result<(), Ending> {
        self.screen.forget();
        self.tty.take().map_err(|error| Err(unusable(error)))
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

fn unusable(error: io::Error) -> Failure {
    Failure::failed(format!("cannot use the terminal: {error}; `musher run` needs none"))
}
