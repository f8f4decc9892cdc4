//! The queue of approvals and questions, one at a time.

use musher_protocol::{Choice, Details, RequestId};
use musher_view::{Need, Request, View, units::counted};

use super::{Frame, Readiness, key_row, panels::NARROW_COLUMNS, rule, steps};
use crate::{
    editor::Field,
    input::Key,
    text::{Row, blank, block, diff, span, wrap},
    theme::{BOLD, DIM, PLAIN, WARNING},
};

const MAX_GRANT_ROWS: usize = 4;
const ALLOWANCES: [(Choice, &str); 3] = [
    (Choice::Once, "allow once"),
    (Choice::Session, "allow this session"),
    (Choice::Always, "allow always"),
];

#[derive(Debug, Default)]
pub(crate) struct Card {
    /// The request that the person has turned to. Until they do, the oldest shows.
    id: Option<RequestId>,
    /// The request in the latest frame.
    shown: Option<RequestId>,
    pub(crate) readiness: Readiness,
    /// Whether the editor's text is from before that request appeared, and so is not about it.
    pub(crate) is_draft_older: bool,
    pub(crate) answer: Field,
    /// A place in [`ALLOWANCES`].
    allowance: usize,
    top: usize,
    height: usize,
    /// The rows of one request at one width.
    body: Option<((RequestId, usize), Vec<Row>)>,
}

impl Card {
    pub(crate) fn id(&self) -> Option<RequestId> {
        self.id
    }

    pub(crate) fn request<'a>(&self, model: &'a View) -> Option<&'a Request> {
        let own = || model.requests.iter().find(|request| request.is_for_person());
        self.id.and_then(|id| model.request(id)).or_else(own).or(model.requests.first())
    }

    /// Takes note of a frame that shows it.
    pub(crate) fn show(&mut self, model: &View, has_draft: bool, now_s: f64) {
        let id = self.request(model).map(|request| request.id);
        if std::mem::replace(&mut self.shown, id) != id {
            (self.readiness, self.is_draft_older) = (Readiness::Unseen, has_draft);
        }
        if id.is_some() {
            self.readiness.show(now_s);
        }
    }

    /// Takes note of a frame that does not.
    pub(crate) fn hide(&mut self) {
        (self.shown, self.readiness) = Default::default();
    }

    pub(crate) fn is_showing(&self, id: RequestId) -> bool {
        self.shown == Some(id)
    }

    /// Whether the latest frame left out some of the request.
    pub(crate) fn is_cut(&self) -> bool {
        self.body.as_ref().is_some_and(|(_, body)| body.len() > self.height)
    }

    pub(crate) fn turn_to(&mut self, id: RequestId) {
        (self.id, self.top, self.allowance) = (Some(id), 0, 0);
    }

    /// What allowing the request would mean.
    pub(crate) fn allowance(&self) -> Choice {
        ALLOWANCES[self.allowance].0
    }

    pub(crate) fn press(&mut self, key: Key, need: &Need) {
        match (key, need) {
            (Key::PageUp | Key::PageDown, _) => self.scroll(steps(key, self.height)),
            (_, Need::Answer) if self.answer.press(key) => {}
            (Key::Left, _) => self.allowance = self.allowance.saturating_sub(1),
            (Key::Right, Need::Approval { grants, .. }) if !grants.is_empty() => {
                self.allowance = (self.allowance + 1).min(ALLOWANCES.len() - 1);
            }
            _ => self.scroll(steps(key, self.height)),
        }
    }

    pub(crate) fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows);
    }

    /// About `room` rows, or none if nothing is asked.
    pub(crate) fn draw(
        &mut self,
        model: &View,
        has_focus: bool,
        has_draft: bool,
        columns: usize,
        room: usize,
    ) -> Frame {
        let Some(request) = self.request(model) else { return Frame::default() };
        let mut foot = Frame::default();
        let mut keys = Vec::new();
        let deny = match (has_draft, self.is_draft_older) {
            (true, false) => ("ctrl+n", "deny, with your text as the reason"),
            (false, _) if !has_focus => ("ctrl+n", "deny (type first to say why)"),
            _ => ("ctrl+n", "deny"),
        };
        match &request.need {
            Need::Answer if !has_focus => keys.push(("tab", "to answer")),
            Need::Approval { grants, .. } if !has_focus => {
                keys.extend([("ctrl+y", "allow once"), deny]);
                keys.push(("tab", if grants.is_empty() { "look" } else { "allow for longer" }));
            }
            Need::Answer => {
                foot.add_field(self.answer.rows(span(" › ", WARNING), PLAIN, columns, room / 3));
                keys.push(("enter", "answer"));
            }
            Need::Approval { grants, .. } if grants.is_empty() => {
                keys.extend([("ctrl+y", "allow"), deny]);
            }
            Need::Approval { .. } => {
                let mut rows = grants(request, columns);
                if rows.len() > MAX_GRANT_ROWS {
                    rows.truncate(MAX_GRANT_ROWS - 1);
                    rows.push(vec![span(" … and more", WARNING)].into());
                }
                foot.extend(rows);
                let (_, allow) = ALLOWANCES[self.allowance];
                keys.extend([("ctrl+y", allow), ("←→", "how long"), deny]);
            }
        }
        keys.extend((has_focus && model.requests.len() > 1).then_some(("tab", "next")));
        keys.extend(has_focus.then_some(("esc", "later")));
        if request.need != Need::Answer && self.readiness != Readiness::Ready {
            keys.clear();
        }
        foot.extend([key_row(&keys, columns)]);
        foot.extend(has_focus.then(|| rule(Vec::new(), WARNING, columns)));

        let key = (request.id, columns);
        let known = self.body.take().filter(|(known, _)| *known == key);
        let (_, body) = self.body.insert(known.unwrap_or_else(|| (key, body(request, columns))));
        let room = room.saturating_sub(foot.rows.len() + 1).max(2);
        self.height = if body.len() > room { room - 1 } else { body.len() };
        self.top = if has_focus { self.top.min(body.len() - self.height) } else { 0 };

        let mut frame = Frame::default();
        let place = model.requests.iter().take_while(|it| it.id != request.id).count() + 1;
        frame.extend([title(model, request, (place, model.requests.len()), has_focus, columns)]);
        frame.extend(body[self.top..self.top + self.height].iter().cloned());
        if body.len() > self.height {
            let below = counted((body.len() - self.top - self.height) as u64, "more line");
            let how = if has_focus { "; ↑ and ↓ scroll" } else { "; tab shows them" };
            frame.extend([vec![span(format!(" … {below}{how}"), WARNING)].into()]);
        }
        frame.append(foot);
        frame
    }
}

/// The heading of the request at `place` among `count`.
pub(crate) fn title(
    model: &View,
    request: &Request,
    (place, count): (usize, usize),
    has_focus: bool,
    columns: usize,
) -> Row {
    let asker = model.agent(request.asker);
    let wish = match &request.need {
        Need::Approval { tool, .. } => format!("needs approval for {tool}"),
        Need::Answer if request.is_from_server => "has a question from a server".into(),
        Need::Answer if asker.id.is_root() => "asks".into(),
        Need::Answer => "asks its parent".into(),
    };
    let style = if has_focus { BOLD.patch(WARNING) } else { WARNING };
    let heading = match &request.need {
        Need::Approval { tool, .. } if columns < NARROW_COLUMNS => {
            format!("{tool} for {}", asker.id)
        }
        _ => format!("{} {wish}", model.path(asker.id)),
    };
    let mut label = vec![span(heading, style)];
    if count > 1 {
        label.insert(0, span(format!("{place} of {count}  "), DIM));
    }
    label.extend((!asker.id.is_root()).then(|| span(format!("  {}", asker.goal), DIM)));
    rule(label, WARNING, columns)
}

/// What allowing it for longer than once would remember, if anything.
pub(crate) fn grants(request: &Request, columns: usize) -> Vec<Row> {
    let grants @ [_, ..] = request.grants() else { return Vec::new() };
    let text = format!("For this session or always, it allows: {}", grants.join("; "));
    block(&text, DIM, &[blank(1)], columns)
}

pub(crate) fn body(request: &Request, columns: usize) -> Vec<Row> {
    let mut rows = block(&request.text, PLAIN, &[blank(1)], columns);
    match &request.need {
        Need::Approval { details: Some(Details::Diff { files }), .. } => {
            for file in files {
                rows.extend(wrap(vec![span(&file.path, BOLD)], &[blank(1)], &[blank(1)], columns));
                rows.extend(diff::rows(file, 1, columns));
            }
        }
        Need::Approval { details: Some(subject), .. } => {
            rows.extend(block(subject.to_string().trim_end(), BOLD, &[blank(3)], columns));
        }
        Need::Approval { .. } | Need::Answer => {}
    }
    rows
}
