//! What each key does, by what has the focus.

use musher_protocol::{
    AgentId, Choice, Mode, OnChanged, UndoRequest,
    api::{
        AgentInterruptTurn, PlanCancel, SessionInterrupt, ShellStop, SubagentInterrupt,
        SubagentMerge,
    },
};
use musher_view::{Need, Tone, units::counted};

use super::{App, Armed, Call, Choosing, Effect, Focus, Parting, saying::Timing};
use crate::{
    editor::Field,
    escapes::clipboard,
    input::{Input, Key, MAX_PASTE_BYTES, Mouse},
    view::{Gesture, Page},
};

const WHEEL_ROWS: isize = 3;
/// The most that terminals take for the clipboard.
const MAX_COPIED_BYTES: usize = 512 << 10;

impl App {
    /// Takes something that the person did.
    pub fn input(&mut self, input: Input) {
        match input {
            Input::Key(key) => {
                self.message = None;
                self.transcript.deselect();
                let armed = self.armed.take();
                self.press(key, armed);
            }
            Input::Paste(text) => self.paste(&text),
            Input::PasteTooLong => {
                let limit = MAX_PASTE_BYTES >> 20;
                let cause = format!("A paste holds at most {limit} MiB. Put the text in a file.");
                self.tell(Tone::Error, cause);
            }
            Input::Mouse(action, column, row) => self.point(action, column, row),
            Input::Focus(is_focused) => self.is_unfocused = !is_focused,
        }
        if self.editor.is_empty() {
            (self.card.is_draft_older, self.timing) = (false, Timing::NextTurn);
        }
        self.refresh_menu(false);
    }

    fn press(&mut self, key: Key, armed: Option<Armed>) {
        match (key, &mut self.focus) {
            (Key::Ctrl('z'), _) => self.effects.push(Effect::Suspend),
            (Key::Ctrl('l'), _) => self.effects.push(Effect::Repaint),
            (Key::Esc | Key::Ctrl('c'), Focus::KeyEntry(_)) => self.cancel_sign_in(),
            (Key::Enter, Focus::KeyEntry(_)) => self.store_key(),
            (_, Focus::KeyEntry(entry)) => _ = entry.field.press(key),
            (_, Focus::Editor) => self.press_in_editor(key, armed),
            (_, Focus::Pager(_)) => self.press_in_pager(key),
            (_, Focus::Plan) => self.press_in_plan(key),
            (Key::Ctrl('r'), Focus::Picker(Choosing::History, picker)) => picker.press(Key::Down),
            (Key::Esc | Key::Ctrl('c'), _) => self.focus = Focus::Editor,
            (_, Focus::Search(_)) => self.press_in_search(key),
            (_, Focus::Board(_)) => self.press_in_board(key),
            (_, Focus::Request) => self.press_in_card(key),
            (_, Focus::Tree) => self.press_in_tree(key, armed),
            (Key::Enter, Focus::Picker(purpose, picker)) => {
                if let Some(value) = picker.chosen() {
                    let purpose = purpose.clone();
                    self.focus = Focus::Editor;
                    self.choose(purpose, value);
                }
            }
            (_, Focus::Picker(_, picker)) => picker.press(key),
        }
    }

    fn press_in_editor(&mut self, key: Key, armed: Option<Armed>) {
        if self.press_in_menu(key) {
            return;
        }
        let (is_empty, id) = (self.editor.is_empty(), self.agent().id);
        match key {
            Key::Enter if self.editor.field.before_cursor().ends_with('\\') => {
                self.editor.field.replace_back(1, "\n");
            }
            Key::Enter
                if armed == Some(Armed::Quit) && is_empty && self.has_choice_on_leaving() =>
            {
                self.leave(Parting::GoOn);
            }
            Key::Enter => self.submit(self.timing),
            Key::Ctrl('s') => self.submit(Timing::Now),
            Key::Ctrl('q') => self.submit(Timing::AfterAnswer),
            Key::Ctrl('r') => self.search_history(),
            Key::Up if self.recall_unheard() => {}
            Key::Ctrl('y') => self.answer_from_editor(Choice::Once, armed),
            Key::Ctrl('n') => self.answer_from_editor(Choice::Deny, armed),
            Key::Ctrl('k' | 'u' | 'w') | Key::WordBackspace | Key::WordDelete => {
                self.armed = Some(Armed::Cut);
                self.editor.press(key);
            }
            Key::Ctrl('p') => self.review_plan(),
            Key::Esc | Key::Ctrl('c') if self.shell.is_some() && (key == Key::Esc || is_empty) => {
                self.call(Call::new(ShellStop {}));
            }
            Key::Esc if self.agent().is_live() => {
                let subagent_id = id.as_subagent().map(Into::into);
                self.call(Call::new(AgentInterruptTurn { subagent_id }));
            }
            Key::Esc => self.view(AgentId::ROOT),
            Key::Ctrl('b') => self.view(self.agent().parent),
            Key::Ctrl('x') => self.stop(id, armed),
            Key::Ctrl('t') => self.show_tree(),
            Key::Ctrl('a') if is_empty && self.has_background => self.show_board(),
            Key::Left if is_empty => self.show_tree(),
            Key::Tab => self.tab_to_card(),
            Key::BackTab => self.next_mode(armed),
            Key::Ctrl('o') => self.transcript.toggle_all(),
            Key::Ctrl('f') => self.focus = Focus::Search(Field::default()),
            Key::Ctrl('g') => self.effects.push(Effect::Edit(self.editor.text())),
            Key::Ctrl('c') if !is_empty || !self.editor.attachments.is_empty() => {
                self.editor.clear()
            }
            Key::Ctrl('d') if is_empty && !self.is_working() => self.effects.push(Effect::Quit),
            Key::Ctrl('c' | 'd') if is_empty => self.quit(armed),
            Key::PageUp | Key::PageDown | Key::Top | Key::Bottom => {
                self.transcript.press(self.model.agent(id), key);
            }
            _ => self.editor.press(key),
        }
    }

    /// Where it may have been meant for a request or a plan, it widens rights only at a second press.
    fn next_mode(&mut self, armed: Option<Armed>) {
        let before_plan = self.model.planning.as_ref().map(|planning| planning.mode_before);
        let next = before_plan.unwrap_or(match self.model.mode {
            Mode::ReadOnly => Mode::Ask,
            Mode::Ask => Mode::Auto,
            Mode::Auto | Mode::Yolo => Mode::ReadOnly,
        });
        let is_doubtful =
            before_plan.is_some() || (next > self.model.mode && !self.model.requests.is_empty());
        if is_doubtful && armed != Some(Armed::Mode) {
            let cost = if before_plan.is_some() { "stop planning and " } else { "" };
            self.armed = Some(Armed::Mode);
            self.tell(Tone::Warning, format!("Press it again to {cost}switch to {next}."));
        } else if before_plan.is_some() {
            self.call(Call::new(PlanCancel {}));
        } else {
            self.set_mode(next);
        }
    }

    fn stop(&mut self, id: AgentId, armed: Option<Armed>) {
        let agent = self.model.agent(id);
        if !agent.is_live() {
            self.tell(Tone::Quiet, format!("{} has no task to stop.", agent.label()));
        } else if armed != Some(Armed::Stop(id)) {
            let text =
                format!("Press it again to stop {} and every agent under it.", agent.label());
            self.armed = Some(Armed::Stop(id));
            self.tell(Tone::Warning, text);
        } else if id.is_root() {
            self.call(Call::new(SessionInterrupt {}));
        } else {
            self.call(Call::new(SubagentInterrupt { subagent_id: id.into() }));
        }
    }

    pub(super) fn show_tree(&mut self) {
        (self.tree.selected, self.focus) = (self.agent().id, Focus::Tree);
    }

    fn press_in_tree(&mut self, key: Key, armed: Option<Armed>) {
        let id = self.model.agent(self.tree.selected).id;
        match key {
            Key::Enter | Key::Right | Key::Char('c') => {
                self.view(id);
                self.focus = Focus::Editor;
            }
            Key::Ctrl('t') | Key::Char('q') => self.focus = Focus::Editor,
            Key::Char('t') => self.tree.is_timeline ^= true,
            Key::Char('x') | Key::Ctrl('x') => self.stop(id, armed),
            Key::Char('p') => self.toggle_pause(),
            Key::Char('d' | 'm') => self.show_diff(id),
            Key::Tab => self.open_card(Some(id)),
            _ => self.tree.press(&self.model, key),
        }
    }

    fn press_in_search(&mut self, key: Key) {
        let Focus::Search(field) = &mut self.focus else { return };
        let agent = self.model.agent(self.viewed);
        match key {
            Key::Enter | Key::Up | Key::Ctrl('f') => self.transcript.find_next(agent, true),
            Key::Down | Key::NewLine => self.transcript.find_next(agent, false),
            Key::PageUp | Key::PageDown => self.transcript.press(agent, key),
            _ if field.press(key) => self.transcript.find(agent, field.text()),
            _ => {}
        }
    }

    fn press_in_pager(&mut self, key: Key) {
        let Focus::Pager(pager) = &mut self.focus else { return };
        match (key, &pager.page) {
            (Key::Esc | Key::Ctrl('c') | Key::Char('q'), _) => {
                self.focus = if pager.is_from_tree { Focus::Tree } else { Focus::Editor };
            }
            (Key::Char('x'), &Page::Diff { mergeable: Some(id), .. }) => {
                pager.show(Page::Discard(id))
            }
            (Key::Char('m'), &Page::Diff { mergeable: Some(id), .. })
            | (Key::Char('y'), &Page::Discard(id)) => {
                let discard = matches!(pager.page, Page::Discard(_));
                self.focus = if pager.is_from_tree { Focus::Tree } else { Focus::Editor };
                let call =
                    Call::new(SubagentMerge { subagent_id: id.into(), paths: None, discard });
                self.tell(Tone::Quiet, if discard { "Discarding…" } else { "Merging…" });
                self.call(call);
            }
            (Key::Char('c'), Page::Diff { diff, .. }) => {
                let diff = diff.clone();
                self.copy(&diff);
            }
            (Key::Enter | Key::Char('k' | 'o'), Page::Undo(undo)) => {
                let changed = undo.files.iter().filter(|file| file.changed_since);
                let changed: Vec<_> = changed.map(|file| file.path.clone()).collect();
                let plain = UndoRequest { prompt_seq: Some(undo.prompt_seq), ..Default::default() };
                let params = match key {
                    _ if changed.is_empty() != (key == Key::Enter) => return,
                    Key::Char('o') => UndoRequest { on_changed: OnChanged::Overwrite, ..plain },
                    // Keep only the files that the preview showed as changed.
                    _ => UndoRequest { keep: changed, ..plain },
                };
                pager.show(Page::Loading);
                self.call(Call::new(params));
            }
            _ => pager.press(key),
        }
    }

    fn paste(&mut self, text: &str) {
        let line = || text.trim().lines().next().unwrap_or_default();
        let need = self.card.request(&self.model).map(|request| &request.need);
        match &mut self.focus {
            Focus::Search(field) => {
                field.insert(line());
                self.transcript.find(self.model.agent(self.viewed), field.text());
            }
            Focus::Picker(_, picker) => picker.paste(line()),
            Focus::Plan => self.plan.paste(text),
            Focus::KeyEntry(entry) => entry.field.insert(text.trim()),
            Focus::Request if need == Some(&Need::Answer) => self.card.answer.insert(text),
            Focus::Editor | Focus::Request | Focus::Tree | Focus::Pager(_) | Focus::Board(_) => {
                self.focus = Focus::Editor;
                match dropped_media(text) {
                    Some(path) => self.add_attachment(&path),
                    None => self.editor.paste(text),
                }
            }
        }
    }

    fn point(&mut self, action: Mouse, column: usize, row: usize) {
        let agent = self.model.agent(self.viewed);
        let turn = match action {
            Mouse::WheelUp => Some((Key::Up, -WHEEL_ROWS)),
            Mouse::WheelDown => Some((Key::Down, WHEEL_ROWS)),
            Mouse::Press | Mouse::Drag | Mouse::Release => None,
        };
        match (&mut self.focus, turn) {
            (Focus::Editor | Focus::Search(_), Some((_, rows))) => {
                self.transcript.scroll(agent, rows);
            }
            (Focus::Editor, None) => match self.transcript.point(agent, action, column, row) {
                Some(Gesture::Copy(text)) => self.copy(&text),
                Some(Gesture::Open(child)) => self.view(child),
                None => {}
            },
            (Focus::Pager(pager), Some((_, rows))) => pager.scroll(rows),
            (Focus::Plan, Some((_, rows))) => self.plan.scroll(rows),
            (Focus::Request, Some((_, rows))) => self.card.scroll(rows),
            (Focus::Picker(_, picker), Some((key, _))) => picker.press(key),
            (Focus::Board(board), Some((key, _))) => board.press(key),
            (Focus::Tree, Some((key, _))) => self.tree.press(&self.model, key),
            (Focus::Tree, None) if action == Mouse::Press => self.tree.point(&self.model, row),
            _ => {}
        }
    }

    pub(super) fn copy(&mut self, text: &str) {
        if text.len() > MAX_COPIED_BYTES {
            let cause = "That is too much for the clipboard. Use `musher sessions export`.";
            return self.tell(Tone::Error, cause);
        }
        self.effects.push(Effect::Write(clipboard(text)));
        let lines = counted(text.lines().count() as u64, "line");
        self.tell(Tone::Quiet, format!("Sent {lines} to the terminal's clipboard."));
    }
}

/// The path that a terminal pastes when a picture or a PDF is dropped on it.
fn dropped_media(text: &str) -> Option<String> {
    let path = text.trim().trim_matches(['\'', '"']);
    let extension = path.rsplit_once('.')?.1.to_lowercase();
    let is_media = ["png", "jpg", "jpeg", "gif", "webp", "pdf"].contains(&&*extension);
    (is_media && path.starts_with('/') && !path.contains('\n')).then(|| path.replace("\\ ", " "))
}
