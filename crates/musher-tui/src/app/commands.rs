//! Slash commands, and the choices that they offer.

use musher_protocol::{
    AgentId, CommandView, Mode, Seq, UndoRequest,
    api::{
        Command as Request, CommandExpand, DelegationPause, McpList, SessionCompact,
        SessionContext, SessionDiff, SessionList, SessionPrompts, SubagentDiff, WorkflowRun,
    },
    text::nearest,
};
use musher_view::{Tone, units};

use super::{
    App, Call, Choosing, Effect, Focus, Link, Parting, exchange::Draft, saying::Timing, shadowing,
    shell::STILL_RUNNING,
};
use crate::view::{Entry, Page, Pager, Picker};

const MAX_LISTED_SESSIONS: usize = 1000;

struct Command {
    name: &'static str,
    /// In brackets if they may be left out.
    arguments: &'static str,
    description: &'static str,
    /// An error gives a line with arguments back to the editor.
    run: fn(&mut App, &str) -> Result<(), String>,
}

/// Declares each command's name, arguments and description, the checks that it must pass, and what
/// it does.
macro_rules! commands {
    ($($name:literal $arguments:literal $description:literal
        [$($check:ident),*] |$app:ident, $text:pat_param| $run:expr;)*) => {
        const COMMANDS: &[Command] = &[$(Command {
            name: $name,
            arguments: $arguments,
            description: $description,
            run: |$app, $text| {
                $($app.$check()?;)*
                $run;
                Ok(())
            },
        }),*];
    };
}

commands! {
    "help" "" "Show the keys and the commands"
        [] |app, _| app.page("Help", Page::Help(app.command_entries()));
    "model" "[NAME]" "Change the root's model"
        [] |app, name| match name { "" => app.choose_model(None), _ => app.set_model(name.into()) };
    "mode" "[MODE]" "Change what agents may do unasked"
        [] |app, name| match name { "" => app.choose_mode(), _ => app.set_mode(name.parse()?) };
    "plan" "[TASK]" "Have a plan made, to edit and approve" [] |app, task| app.plan(task);
    "agents" "" "Show the tree of agents" [] |app, _| app.show_tree();
    "diff" "" "Show what this session or worktree has changed" [need_session] |app, _| app.diff();
    "undo" "" "Take conversation and files back to before a prompt"
        [need_session, need_rest] |app, _| app.undo();
    "sessions" "" "Go on with a stored session"
        [need_own_process, need_rest] |app, _| app.choose_session("");
    "resume" "[ID]" "Go on with a stored session, by its id or title"
        [need_own_process, need_rest] |app, query| app.choose_session(query);
    "new" "" "Begin a new session" [need_own_process, need_rest] |app, _| app.renew();
    "clear" "" "The same as /new" [need_own_process, need_rest] |app, _| app.renew();
    "init" "[WISHES]" "Have an AGENTS.md written for this project"
        [] |app, wishes| app.init(wishes);
    "context" "" "Show what fills the root's context window" [] |app, _| app.show_context();
    "compact" "" "Replace the older history with a summary"
        [need_session, need_rest] |app, _| app.compact();
    "cost" "" "Show tokens and cost by model and by agent"
        [] |app, _| app.page("Cost", Page::Cost);
    "mcp" "" "Show the MCP servers" [] |app, _| app.show_servers();
    "attach" "PATH|URL" "Send a file or a page with the next prompt"
        [] |app, name| app.attach(name)?;
    "copy" "" "Copy the last answer" [] |app, _| app.copy_answer()?;
    "pause" "" "Hold new sub-agents in the queue, or let them go" [] |app, _| app.toggle_pause();
    "login" "" "Sign in to a provider" [need_own_process, need_rest] |app, _| app.choose_provider();
    "ps" "" "Show all your sessions, and attach to one" [need_background] |app, _| app.show_board();
    "detach" "" "Leave, and let the work go on"
        [need_background] |app, _| app.leave(Parting::GoOn);
    "quit" "" "Leave; asks what to do with unfinished work" [] |app, _| app.quit_by_command();
    "exit" "" "The same as /quit" [] |app, _| app.quit_by_command();
}

impl App {
    pub(super) fn run_command(&mut self, name: &str, arguments: &str, line: &str) {
        let draft = Draft { text: line.into(), ..Draft::default() };
        let built_in = self.built_in_name(name);
        let outcome = match COMMANDS.iter().find(|command| Some(command.name) == built_in) {
            Some(command) if command.arguments.is_empty() && !arguments.is_empty() => {
                Err(format!("/{name} takes no arguments."))
            }
            Some(command) => (command.run)(self, arguments),
            None => self.expand(shadowing::added_name(name), arguments, draft.clone()),
        };
        if let Err(cause) = outcome {
            // A bare command name would only be in the way of the next input.
            self.give_back((!arguments.is_empty()).then_some(draft), &cause);
        }
    }

    fn expand(&mut self, name: &str, arguments: &str, draft: Draft) -> Result<(), String> {
        // A server's prompt is `SERVER:PROMPT`, and only the session knows those.
        if let Some(known) = self.commands.as_ref().filter(|_| !name.contains(':'))
            && !known.iter().any(|command| shadowing::answers_to(command, name))
        {
            let names = COMMANDS.iter().map(|it| it.name).chain(known.iter().map(|it| &*it.name));
            return Err(match nearest(name, names) {
                Some(near) => format!("There is no /{name}. Did you mean /{near}?"),
                None => format!("There is no /{name}. Put a space first to send it as text."),
            });
        }
        let call = Call::new(CommandExpand { name: name.into(), arguments: arguments.into() });
        self.call(Call { addressee: self.agent().id, ..call }.keeping(draft));
        Ok(())
    }

    /// Starts the workflow that a command has turned out to be.
    pub(super) fn run_workflow(&mut self, expanded: &Call) -> Result<(), String> {
        let Request::CommandExpand(CommandExpand { name, arguments }) =
            expanded.request.command.clone()
        else {
            return Ok(());
        };
        if !expanded.addressee.is_root() {
            return Err(format!("/{name} is a workflow, which only the root can start."));
        }
        let call = Call::new(WorkflowRun { name, arguments });
        self.call(Call { draft: expanded.draft.clone(), ..call });
        self.transcript.follow();
        Ok(())
    }

    /// Takes the commands that files add, and says which have the names of built-in ones.
    pub(super) fn take_commands(&mut self, added: Vec<CommandView>, problems: Vec<String>) {
        let clashes = added.iter().filter(|it| COMMANDS.iter().any(|own| own.name == it.name));
        for warning in problems.into_iter().chain(clashes.filter_map(shadowing::news)) {
            self.model.warn(warning);
        }
        self.commands = Some(added);
        self.refresh_menu(true);
    }

    fn choose_mode(&mut self) {
        let entries = Mode::ALL.map(|mode| Entry::new(mode.name(), units::mode(mode)));
        let mut picker = Picker::new("Choose a mode", "");
        picker.fill(entries.into(), self.model.mode.name());
        self.focus = Focus::Picker(Choosing::Mode, picker);
    }

    fn diff(&mut self) {
        let agent = self.agent();
        self.show_diff(if agent.worktree.is_some() { agent.id } else { AgentId::ROOT });
    }

    pub(super) fn show_diff(&mut self, id: AgentId) {
        let agent = self.model.agent(id);
        let (title, call) = match &agent.worktree {
            _ if self.session().is_none() => return,
            Some(worktree) => (
                format!("Worktree of {} · {}", agent.label(), worktree.branch),
                Call::new(SubagentDiff { subagent_id: id.into() }),
            ),
            None if id.is_root() => {
                ("Changes in this session".into(), Call::new(SessionDiff { prompt_seq: None }))
            }
            None => {
                let text = "It has no worktree with unmerged work. The root's diff has the rest.";
                return self.tell(Tone::Quiet, text);
            }
        };
        self.page(&title, Page::Loading);
        self.call(call);
    }

    fn show_servers(&mut self) {
        self.page("MCP servers", Page::Loading);
        self.call(Call::new(McpList {}));
    }

    fn show_context(&mut self) {
        self.page("Context", Page::Loading);
        self.call(Call::new(SessionContext {}));
    }

    fn init(&mut self, wishes: &str) {
        self.view(AgentId::ROOT);
        let text = musher_protocol::commands::init(wishes);
        self.say(AgentId::ROOT, text, Vec::new(), Timing::AfterAnswer);
    }

    fn undo(&mut self) {
        let about = "Choose the first prompt to take back. You see what changes before it does.";
        self.focus = Focus::Picker(Choosing::Prompt, Picker::new("Undo", about));
        self.call(Call::new(SessionPrompts {}));
    }

    pub(super) fn preview_undo(&mut self, prompt_seq: Option<Seq>) {
        let params = UndoRequest { prompt_seq, preview: true, ..UndoRequest::default() };
        self.call(Call::new(params));
    }

    /// Offers the stored sessions that match `query`, or opens the one whose id starts with it.
    pub fn choose_session(&mut self, query: &str) {
        let mut picker = Picker::new("Sessions", "");
        picker.paste(query);
        self.focus = Focus::Picker(Choosing::Session, picker);
        let call = Call::new(SessionList { limit: Some(MAX_LISTED_SESSIONS) });
        self.effects.push(Effect::Call(call));
    }

    fn renew(&mut self) {
        self.editor.attachments.clear();
        if self.session().is_some() {
            self.close();
        }
    }

    fn compact(&mut self) {
        self.model.note(AgentId::ROOT, Tone::Quiet, "Summarising the history…");
        self.call(Call::new(SessionCompact {}));
    }

    fn attach(&mut self, name: &str) -> Result<(), String> {
        let name = name.trim_start_matches('@').trim_matches(['"', '\'']);
        if name.is_empty() {
            return Err("Name a file or a URL after /attach.".into());
        }
        self.add_attachment(name);
        Ok(())
    }

    fn copy_answer(&mut self) -> Result<(), String> {
        let answer = self.agent().transcript.last_reply().map(String::from);
        self.copy(&answer.ok_or("There is no answer to copy yet.")?);
        Ok(())
    }

    pub(super) fn toggle_pause(&mut self) {
        self.call(Call::new(DelegationPause { paused: !self.model.is_paused }));
    }

    fn need_session(&self) -> Result<(), String> {
        self.session().map(drop).ok_or_else(|| "There has been no prompt yet.".into())
    }

    fn need_rest(&self) -> Result<(), String> {
        if self.shell.is_some() {
            return Err(STILL_RUNNING.into());
        }
        let is_busy = self.is_working() || matches!(self.link, Link::Opening(_));
        let cause = "Agents are still working. Wait for them, or stop them with ctrl+x.";
        if is_busy { Err(cause.into()) } else { Ok(()) }
    }

    fn need_own_process(&self) -> Result<(), String> {
        let cause = "This window is attached to one session. Run `musher` for that.";
        if self.is_attached { Err(cause.into()) } else { Ok(()) }
    }

    fn page(&mut self, title: &str, page: Page) {
        let is_from_tree = matches!(self.focus, Focus::Tree);
        self.focus = Focus::Pager(Box::new(Pager::new(title, page, is_from_tree)));
    }

    /// The built-in commands, then the Markdown ones, then servers' prompts.
    pub(super) fn command_entries(&self) -> Vec<Entry> {
        let entry = |name: &str, arguments: &str, description: &str| Entry {
            label: format!("/{name} {arguments}").trim_end().into(),
            detail: description.into(),
            value: format!("/{name}"),
        };
        let own = COMMANDS
            .iter()
            .map(|it| entry(&self.typed_for_built_in(it.name), it.arguments, it.description));
        let added = (self.commands.iter().flatten().chain(&self.prompts)).map(|it| {
            entry(&shadowing::typed_for_added(&it.name), &it.argument_hint, &it.description)
        });
        own.chain(added).collect()
    }

    /// Acts on what was chosen in a picker.
    pub(super) fn choose(&mut self, purpose: Choosing, value: String) {
        match purpose {
            Choosing::Provider => self.sign_in(value),
            Choosing::Model(Some(provider)) if !value.starts_with(&format!("{provider}/")) => {
                self.set_model(format!("{provider}/{value}"));
            }
            Choosing::Model(_) => self.set_model(value),
            Choosing::Mode => value.parse().into_iter().for_each(|mode| self.set_mode(mode)),
            Choosing::Session => {
                let other = value.parse().ok().filter(|&id| self.session() != Some(id));
                other.into_iter().for_each(|id| self.resume(id));
            }
            Choosing::History => self.recall(&value),
            Choosing::Prompt => {
                self.page("Undo", Page::Loading);
                self.preview_undo(value.parse().ok());
            }
        }
    }
}
