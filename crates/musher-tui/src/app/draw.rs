//! Lays the screen out: one column of rows, with the editor and the status line at its foot.

use musher_protocol::{Mode, Status, text::headline};
use musher_view::{Phase, Tone, units};

use super::{App, Focus, Link};
use crate::{
    text::{Row, Spans, block, clip, hints, span, spread, width},
    theme::{self, ACCENT, BOLD, CHILD, DIM, PLAIN, WARNING},
    view::{Frame, entry_rows, panels, rule, short_path, welcome},
};

const MAX_MESSAGE_ROWS: usize = 8;
const MAX_MENU_ROWS: usize = 8;
const SHELL_LABEL: &str = "your own command: no sandbox, and the root sees its output";

impl App {
    pub(crate) fn draw(&mut self, columns: usize, rows: usize, now_s: f64) -> Frame {
        self.now_s = now_s;
        self.transcript.begin_frame();
        // Terminals differ in what they do in the last column.
        let columns = columns.saturating_sub(1);
        let mut foot = self.message_rows(columns);
        if !self.model.requests.is_empty() {
            let waiting = units::counted(self.model.requests.len() as u64, "request");
            foot.push(vec![span(format!(" ? {waiting} waiting for an answer"), WARNING)].into());
        }
        match self.focus {
            Focus::Editor | Focus::Search(_) | Focus::Request => {
                self.card.show(&self.model, !self.editor.is_empty(), now_s);
            }
            _ => self.card.hide(),
        }
        let window = (self.session().filter(|_| !self.is_gone()), self.home.as_deref());
        let mut frame = match &mut self.focus {
            Focus::Board(board) => board.draw(window, foot, (columns, rows), now_s),
            Focus::Editor | Focus::Search(_) | Focus::Request => self.draw_chat(columns, rows),
            Focus::Tree => self.tree.draw(&self.model, foot, columns, rows, now_s),
            Focus::Plan => self.plan.draw(foot, columns, rows, now_s),
            Focus::Picker(_, picker) => picker.draw(foot, columns, rows),
            Focus::Pager(pager) => pager.draw(&self.model, foot, columns, rows),
            Focus::KeyEntry(entry) => entry.draw(foot, columns, rows),
        };
        frame.keep_last(rows);
        frame
    }

    fn draw_chat(&mut self, columns: usize, rows: usize) -> Frame {
        let mut foot = Frame::default();
        let is_answering = matches!(self.focus, Focus::Request);
        let room = if is_answering { rows.saturating_sub(4) } else { rows / 2 };
        foot.append(self.card.draw(
            &self.model,
            is_answering,
            !self.editor.is_empty(),
            columns,
            room,
        ));
        foot.extend(self.message_rows(columns));
        if !is_answering {
            foot.append(self.draw_editor(columns, rows));
        }
        foot.extend([self.status_line(columns)]);

        let agent = self.model.agent(self.viewed);
        let mut frame = Frame::default();
        if !agent.id.is_root() {
            frame.extend(panels::heading(&self.model, agent, columns));
        }
        let spare = rows.saturating_sub(foot.rows.len() + frame.rows.len());
        let has_keys = matches!(self.focus, Focus::Editor);
        let mut panels =
            panels::progress(&self.model, agent, has_keys, columns, spare / 2, self.now_s);
        if self.proposal().is_some() && agent.id.is_root() {
            let keys = [("ctrl+p", "opens the plan, to edit and approve")];
            panels.push([vec![span(" ", PLAIN)], hints(&keys, columns)].concat().into());
        }
        panels.extend(self.command_row(columns));
        let height = spare.saturating_sub(panels.len() + 1);
        let query = if let Focus::Search(field) = &self.focus { field.text() } else { "" };
        let mut body = Vec::new();
        if self.session().is_none() && matches!(self.link, Link::None) {
            body = welcome(&short_path(&self.model.cwd, self.home.as_deref()), columns);
            body.truncate(height);
        }
        let (top, left) = (frame.rows.len() + body.len(), height - body.len());
        body.extend(self.transcript.draw(agent, query, top, columns, left));
        body.resize(height, Row::default());
        frame.extend(body);
        let below = hints(&[("ctrl+end", "goes to the latest")], columns);
        frame.extend([match self.transcript.is_following() {
            true => Row::default(),
            false => spread(Vec::new(), below, columns).into(),
        }]);
        frame.extend(panels);
        frame.append(foot);
        frame
    }

    fn command_row(&self, columns: usize) -> Option<Row> {
        let running = self.shell.as_ref()?;
        let glyph = span(format!(" {} ", units::glyph(Status::Running, self.now_s)), ACCENT);
        let mut left =
            vec![glyph, span(format!("! {}", headline(&running.command, columns)), PLAIN)];
        let waiting = running.waiting.len();
        left.extend((waiting > 0).then(|| span(format!("  then {waiting} more from you"), DIM)));
        Some(spread(left, hints(&[("esc", "stop")], columns / 2), columns).into())
    }

    fn message_rows(&self, columns: usize) -> Vec<Row> {
        let Some((tone, text)) = &self.message else { return Vec::new() };
        let style = if *tone == Tone::Quiet { PLAIN } else { theme::of_tone(*tone) };
        let mut rows = block(text, style, &[span(" ", PLAIN)], columns);
        rows.truncate(MAX_MESSAGE_ROWS);
        rows
    }

    fn draw_editor(&self, columns: usize, rows: usize) -> Frame {
        let agent = self.agent();
        let color = if agent.id.is_root() { DIM } else { CHILD };
        let mut frame = Frame::default();
        if let Focus::Search(field) = &self.focus {
            let label = match self.transcript.match_count() {
                _ if field.text().is_empty() => span("search", ACCENT),
                0 => span("no match", WARNING),
                1 => span("1 match", ACCENT),
                count => span(format!("{count} matches"), ACCENT),
            };
            frame.extend([rule(vec![label], ACCENT, columns)]);
            frame.add_field(field.rows(span(" / ", ACCENT), PLAIN, columns, 1));
            frame.extend([rule(Vec::new(), ACCENT, columns)]);
            return frame;
        }
        let label = (self.editor.attachments.iter())
            .map(|name| span(format!("[{}] ", name.rsplit('/').next().unwrap_or(name)), ACCENT));
        frame.extend([match self.is_writing_command() {
            true => rule(vec![span(SHELL_LABEL, WARNING)], WARNING, columns),
            false => rule(label.collect(), color, columns),
        }]);
        let mark = span(" › ", BOLD.patch(if agent.id.is_root() { ACCENT } else { CHILD }));
        let (mut lines, cursor) = self.editor.field.rows(mark, PLAIN, columns, rows / 3);
        if self.editor.is_empty() {
            let name = agent.label();
            let invitation = match (agent.is_live(), agent.id.is_root()) {
                _ if self.is_gone() => "The session has closed; ctrl+d leaves".into(),
                (true, _) => format!("Steer {name}: enter at its next turn, ctrl+s now"),
                (false, false) => format!("Continue {name} with a further task"),
                (false, true) if self.proposal().is_some() => "Say what to change".into(),
                (false, true) if self.model.planning.is_some() => "Say what to plan".into(),
                (false, true) if self.model.mode == Mode::ReadOnly => {
                    "Ask, or have a plan made with /plan".into()
                }
                (false, true) => {
                    "Say what to do; / for commands, @ for files, ! for the shell".into()
                }
            };
            lines[0].line.extend(clip(vec![span(invitation, DIM)], columns.saturating_sub(3)));
        }
        frame.add_field((lines, cursor));
        frame.extend([rule(Vec::new(), color, columns)]);
        let height = MAX_MENU_ROWS.min(rows / 3);
        let entries: Vec<_> = self.menu.entries.iter().collect();
        frame.extend(entry_rows(&entries, self.menu.selected, columns, height));
        frame
    }

    fn status_line(&self, columns: usize) -> Row {
        let (agent, mode) = (self.agent(), self.model.mode);
        // A fallback holds for one prompt.
        let is_between_prompts = agent.id.is_root() && !agent.is_live();
        let model = if is_between_prompts { self.model.chosen_model() } else { &agent.model };
        let mut facts: Vec<Spans> = vec![
            vec![span(mode.name(), theme::of_mode(mode))],
            vec![span(if model.is_empty() { "no model" } else { model }, DIM)],
        ];
        if agent.context > 0 {
            let window = self.windows.get(&agent.model).copied().flatten().filter(|&it| it > 0);
            let share = window.map(|window| agent.context.saturating_mul(100) / window);
            let used = share.map_or_else(|| units::tokens(agent.context), |it| format!("{it}%"));
            let style = if share >= Some(80) { WARNING } else { DIM };
            facts.push(vec![span(format!("{used} context"), style)]);
        }
        let cost = units::known_cost(&self.model.spend).unwrap_or_default();
        facts.extend((!cost.is_empty()).then(|| vec![span(cost, DIM)]));
        facts.extend(self.model.planning.as_ref().map(|_| vec![span("planning", ACCENT)]));
        facts.extend(self.model.is_paused.then(|| vec![span("delegation paused", WARNING)]));
        let link =
            if self.is_gone() { Some("closed") } else { self.is_attached.then_some("attached") };
        facts.extend(link.map(|link| vec![span(link, DIM)]));
        let line =
            |facts: &[Spans]| [vec![span(" ", PLAIN)], facts.join(&span(" · ", DIM))].concat();
        // If the line is too long, the model's name is shortened.
        let excess = width(&line(&facts)).saturating_sub(columns);
        facts[1] = clip(facts[1].clone(), width(&facts[1]).saturating_sub(excess));
        let left = line(&facts);

        let mut keys = Vec::new();
        match self.focus {
            Focus::Search(_) => keys.extend([("↑", "earlier"), ("↓", "later"), ("esc", "close")]),
            Focus::Editor => {
                keys.extend((!agent.id.is_root()).then_some(("ctrl+b", "parent")));
                keys.extend((self.model.agents().len() > 1).then_some(("ctrl+t", "agents")));
                keys.extend((agent.phase() == Phase::Idle).then_some(("/help", "keys")));
            }
            _ => {}
        }
        let right = hints(&keys, columns.saturating_sub(width(&left) + 2));
        if right.is_empty() { left.into() } else { spread(left, right, columns).into() }
    }
}
