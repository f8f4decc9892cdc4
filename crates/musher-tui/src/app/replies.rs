//! What is done with the replies to calls.

use musher_protocol::{
    AgentId, Details, PromptView, SessionId, SessionSummary, Status, Undo, api::*, text::headline,
};
use musher_view::{
    Tone,
    units::{age, counted},
};

use super::{
    App, Call, Choosing, Focus, Link,
    saying::{Timing, mentions},
};
use crate::view::{Entry, Page, short_path};

const MAX_LABEL_CHARS: usize = 200;
/// Less than this of a session's id is more likely the start of a title.
const MIN_ID_CHARS: usize = 4;

impl App {
    pub(super) fn settle(&mut self, call: Call, result: Result<Reply, String>) {
        let outcome = result.and_then(|reply| self.take_reply(&call, reply));
        match call.request.command {
            Command::ShellRun(_) => self.end_command(),
            Command::SteerWithdraw(_) => self.withdrawing = None,
            _ => {}
        }
        let Err(cause) = outcome else { return };
        match (&call.request.command, &self.focus) {
            (Command::SessionInfo(_) | Command::CommandList(_), _) => return,
            (Command::SessionCreate(_) | Command::SessionResume(_), _) => {
                if let Link::Opening(waiting) = &mut self.link {
                    let waiting = std::mem::take(waiting);
                    self.link = Link::None;
                    waiting
                        .into_iter()
                        .rev()
                        .for_each(|call| self.settle(call, Err(cause.clone())));
                }
            }
            (
                Command::SessionDiff(_)
                | Command::SubagentDiff(_)
                | Command::UndoRequest(_)
                | Command::SessionContext(_)
                | Command::McpList(_),
                Focus::Pager(_),
            )
            | (Command::SessionList(_) | Command::SessionPrompts(_), Focus::Picker(..)) => {
                self.focus = Focus::Editor;
            }
            _ => {}
        }
        self.give_back(call.draft, &cause);
    }

    fn take_reply(&mut self, call: &Call, reply: Reply) -> Result<(), String> {
        use Acceptance::Rejected;
        match reply {
            Reply::SessionCreate(Created { session_id, .. }) => {
                self.unprompted.push(session_id);
                self.enter(session_id, 0);
            }
            Reply::SessionResume(it) => self.enter(it.session_id, it.last_seq),
            Reply::SessionInfo(it) => _ = self.windows.insert(it.model, it.context_window),
            Reply::SessionSteer(RootSteered { status: Rejected, .. }) => {
                return Err(self.had_ended(AgentId::ROOT));
            }
            Reply::SubagentSteer(ChildSteered {
                status: Rejected,
                subagent_id: Named::Id(id),
                ..
            }) => {
                return Err(self.had_ended(id));
            }
            Reply::SubagentResume(ChildResumed { reason: Some(reason), .. }) => return Err(reason),
            Reply::QuestionRespond(Answered { resolved: false }) => {
                return Err("That question needs no answer any more.".into());
            }
            Reply::ApprovalRespond(Settled { resolved: 0 }) if call.draft.is_some() => {
                return Err("That request needs no answer any more.".into());
            }
            Reply::SteerWithdraw(Withdrawal { withdrawn }) => {
                self.withdrawing
                    .take()
                    .into_iter()
                    .for_each(|it| self.take_withdrawal(it, withdrawn));
            }
            Reply::SessionContext(it) => self.show(Page::Context(it)),
            Reply::CommandExpand(Expansion { is_workflow: true, .. }) => self.run_workflow(call)?,
            Reply::CommandExpand(Expansion { text, .. }) => {
                // The files that the command itself names are in its text already.
                let mentions = call.draft.iter().flat_map(|it| mentions(&it.text)).collect();
                self.say(call.addressee, text, mentions, Timing::NextTurn);
            }
            Reply::CommandList(Commands { mut commands, .. }) => {
                commands.retain(|command| command.path.is_none());
                self.prompts = commands;
                self.refresh_menu(true);
            }
            Reply::McpList(it) => self.show(Page::Servers(it.servers)),
            Reply::SessionList(it) => self.list_sessions(it.sessions),
            Reply::SessionPrompts(it) => self.list_prompts(it.prompts),
            Reply::SessionDiff(WorkspaceDiff { diff, warnings }) => {
                self.show(Page::Diff { diff, warnings, mergeable: None });
            }
            Reply::SubagentDiff(ChildDiff { subagent_id, diff, .. }) => {
                let mergeable = subagent_id.id().filter(|&id| !self.model.agent(id).is_live());
                self.show(Page::Diff { diff, warnings: Vec::new(), mergeable });
            }
            Reply::UndoRequest(undo) => match &call.request.command {
                Command::UndoRequest(request) if request.preview => self.show(Page::Undo(undo)),
                _ => self.take_undo(undo),
            },
            Reply::SubagentMerge(merge) => self.take_merge(&merge),
            Reply::SessionCompact(Compacted { compacted: false, .. }) => {
                self.model.note(AgentId::ROOT, Tone::Quiet, "There was nothing to summarise.");
            }
            // Events show what the other calls did.
            _ => {}
        }
        Ok(())
    }

    fn had_ended(&self, id: AgentId) -> String {
        format!("{} had ended. Enter sends this as a new task.", self.model.agent(id).label())
    }

    fn take_merge(&mut self, merge: &ChildMerged) {
        let Some(agent) = merge.subagent_id.id().map(|id| self.model.agent(id)) else { return };
        if merge.discarded {
            return self.tell(Tone::Quiet, format!("Discarded the work of {}.", agent.label()));
        }
        let tone = if merge.merged { Tone::Quiet } else { Tone::Error };
        let name = agent.label();
        let outcome = match &merge.details {
            Some(files @ Details::Merge { warning, .. }) if merge.merged => {
                let warning = warning.as_deref().unwrap_or_default();
                format!("Merged the work of {name}: {files}\n{warning}")
            }
            Some(files) => format!(
                "Nothing was merged, since these conflict: {files}. Tell {name} to resolve them."
            ),
            None => merge.text.clone(),
        };
        // A plain success comes as an event, too.
        if tone == Tone::Error || outcome.trim_end().contains('\n') {
            self.model.note(agent.parent, tone, outcome.clone());
        }
        self.tell(tone, outcome);
    }

    fn enter(&mut self, id: SessionId, last_seq: u64) {
        if self.session().is_some() {
            self.close();
        }
        (self.replayed_until, self.has_new_login) = (last_seq, false);
        if let Link::Opening(waiting) = std::mem::replace(&mut self.link, Link::Open(id)) {
            waiting.into_iter().for_each(|call| self.call(call));
        }
    }

    /// Fills the loading page. If the user has closed it, the reply is dropped.
    fn show(&mut self, page: Page) {
        if let Focus::Pager(pager) = &mut self.focus
            && matches!(pager.page, Page::Loading)
        {
            pager.show(page);
        }
    }

    fn fill(&mut self, purpose: &Choosing, entries: Vec<Entry>) {
        if let Focus::Picker(open, picker) = &mut self.focus
            && open == purpose
        {
            picker.fill(entries, "");
        }
    }

    /// Those of this folder come first.
    fn list_sessions(&mut self, mut sessions: Vec<SessionSummary>) {
        sessions.retain(|session| session.status != Status::Queued || !session.title.is_empty());
        if let Focus::Picker(Choosing::Session, picker) = &self.focus
            && picker.query().len() >= MIN_ID_CHARS
            && let named = sessions.iter().map(|session| session.id.to_string())
            && let [id] = &Vec::from_iter(named.filter(|id| id.starts_with(picker.query())))[..]
        {
            self.focus = Focus::Editor;
            return self.choose(Choosing::Session, id.clone());
        }
        sessions.sort_by_key(|session| session.cwd != self.model.cwd);
        let entry = |SessionSummary { id, title, status, started_at, cwd }| {
            let mut detail = format!("{} · {status}", age(self.now_s - started_at));
            if cwd != self.model.cwd {
                detail += &format!(" · {}", short_path(&cwd, self.home.as_deref()));
            }
            let label = if title.is_empty() { id.to_string() } else { title };
            Entry { label, detail, value: id.to_string() }
        };
        self.fill(&Choosing::Session, sessions.into_iter().map(entry).collect());
    }

    fn list_prompts(&mut self, prompts: Vec<PromptView>) {
        let entry = |prompt: PromptView| Entry {
            label: headline(&prompt.text, MAX_LABEL_CHARS),
            detail: age(self.now_s - prompt.at),
            value: prompt.prompt_seq.to_string(),
        };
        self.fill(&Choosing::Prompt, prompts.into_iter().rev().map(entry).collect());
    }

    fn take_undo(&mut self, undo: Undo) {
        if !undo.undone {
            // A refusal has no diffs.
            self.tell(Tone::Warning, "Nothing was undone: a file has changed since the preview.");
            return self.preview_undo(Some(undo.prompt_seq));
        }
        if matches!(self.focus, Focus::Pager(_)) {
            self.focus = Focus::Editor;
        }
        let files = counted(undo.files.iter().filter(|it| !it.is_kept).count() as u64, "file");
        let mut text = format!("Took back {} and {files}.", counted(undo.prompts as u64, "prompt"));
        if let Some(folder) = &undo.saved_in {
            let folder = short_path(folder, self.home.as_deref());
            text += &format!(" What they held is kept in {folder}");
        }
        self.editor.restore(&undo.prompt);
        self.tell(Tone::Quiet, [vec![text], undo.warnings].concat().join("\n"));
    }
}
