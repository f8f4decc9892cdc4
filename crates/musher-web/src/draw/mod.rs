//! The page as HTML. `maud` escapes all that is spliced in, and [`crate::prose`] a model's Markdown.
//!
//! There is no `style` attribute, which the page's policy forbids: what has a size is SVG.

mod cost;
mod diff;
mod file;
mod inbox;
mod review;
mod rows;
mod session;
mod sessions;
mod transcript;
mod tree;

use std::path::Path;

pub use file::export;
use maud::{DOCTYPE, Markup, html};
use musher_protocol::{AgentId, SessionId, SessionSummary, Spend, Status};
use musher_view::{View, units};
pub(crate) use review::{Diff, reviewed};

use crate::{
    board::State,
    parts::Parts,
    place::{Place, Screen},
};

pub(crate) const STYLE: &str = include_str!("../../assets/page.css");
const KEYS: [(&str, &str); 10] = [
    ("s", "Sessions"),
    ("i", "Inbox"),
    ("n", "New prompt"),
    ("1 2 3", "Agents, review, cost"),
    ("j k", "Next and previous row"),
    ("/", "Filter the list"),
    ("m", "Write a message"),
    ("Ctrl+Enter", "Send it"),
    ("Esc", "Leave the field"),
    ("t", "Light or dark"),
];

/// One session, as a tab or a file shows it.
struct Scene<'a> {
    parts: &'a Parts,
    summary: &'a SessionSummary,
    view: &'a View,
    /// `None` in a file, which holds everything at once and has no controls.
    place: Option<&'a Place>,
    now_s: f64,
}

impl Scene<'_> {
    fn link(&self, screen: Screen, agent: Option<AgentId>) -> String {
        match (self.place, screen, agent) {
            (Some(_), ..) => screen.link(Some(self.summary.id), agent),
            (None, Screen::Cost, _) => "#cost".into(),
            (None, Screen::Review, None) => "#review".into(),
            (None, Screen::Review, Some(agent)) => format!("#review-{agent}"),
            (None, _, agent) => format!("#{}", agent.unwrap_or(AgentId::ROOT)),
        }
    }

    fn part(&self, name: std::fmt::Arguments, markup: Markup) -> Markup {
        self.parts.part(format!("{}-{name}", self.summary.id), markup)
    }
}

/// In whole seconds, so that running clocks change a part once a second.
fn now_s() -> f64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0.0, |since| since.as_secs_f64().ceil())
}

fn head() -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1, interactive-widget=resizes-content";
        meta name="referrer" content="no-referrer";
    }
}

/// What a browser gets without the token. It says nothing of any session.
pub(crate) fn shell() -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            (head())
            title { "Musher" }
            link rel="icon" href="icon.svg";
            link rel="stylesheet" href="page.css";
            script type="module" src="page.js" {}
            body {
                p #connection role="alert" hidden {}
                div #app { noscript { "This page needs JavaScript." } }
                div #notices role="status" {}
                div #keys popover {
                    h2 { "Keys" }
                    dl { @for (keys, what) in KEYS {
                        dt { @for key in keys.split(' ') { kbd { (key) } } } dd { (what) }
                    } }
                }
            }
        }
    }
}

/// Draws all that a tab shows into `parts`. New sessions work in `cwd` by default.
pub(crate) fn app(parts: &Parts, state: &State, place: &Place, diff: Option<&Diff>, cwd: &Path) {
    let (now_s, waiting) = (now_s(), inbox::waiting(state));
    let listed = sessions::by_need(state);
    let (title, main) = match place.screen {
        Screen::Sessions => ("Sessions", sessions::screen(parts, state, &listed, place, now_s)),
        Screen::Inbox => ("Inbox", inbox::screen(parts, &waiting)),
        Screen::New => ("New prompt", sessions::new_prompt(&listed, cwd)),
        Screen::Agents | Screen::Review | Screen::Cost => {
            match place.session().map(|id| state.followed.get(&id)) {
                Some(Some(Ok(it))) => {
                    let (summary, view) = (&it.summary, &it.view);
                    let scene = Scene { parts, summary, view, place: Some(place), now_s };
                    (title(summary), session::screen(&scene, place, diff))
                }
                Some(Some(Err(cause))) => {
                    ("Session", nothing("This session cannot be shown", cause))
                }
                Some(None) => ("Session", nothing("Loading…", "")),
                None => ("Session", nothing("No such session", "The link is incomplete.")),
            }
        }
    };
    let count = if waiting.is_empty() { String::new() } else { format!("({}) ", waiting.len()) };
    let navigation = sessions::navigation(&listed, place, waiting.len());
    let page = html! { div #app data-title={ (count) (title) " · Musher" } {
        (parts.part("navigation".into(), navigation))
        (parts.part("main".into(), html! { main { (main) } }))
    } };
    parts.part("app".into(), page);
}

fn title(summary: &SessionSummary) -> &str {
    if summary.title.is_empty() { "No prompt yet" } else { &summary.title }
}

fn folder(cwd: &Path) -> std::borrow::Cow<'_, str> {
    cwd.file_name().unwrap_or(cwd.as_os_str()).to_string_lossy()
}

fn nothing(heading: &str, text: &str) -> Markup {
    html! { div.nothing { h2 { (heading) } p { (text) } } }
}

/// Its shape says the status as well as its colour.
fn dot(status: Status) -> Markup {
    html! { i.dot.(status) role="img" aria-label=(units::status(status)) {} }
}

fn badge(status: Status) -> Markup {
    html! { span.badge.(status) { (units::status(status)) } }
}

/// The cost, or the tokens where there is no price.
fn spent(spend: &Spend) -> String {
    units::known_cost(spend).unwrap_or_else(|| match spend.tokens.total() {
        0 => String::new(),
        total => format!("{} tok", units::tokens(total)),
    })
}

/// A browser drops the first line end in a `pre`.
fn verbatim(text: &str) -> Markup {
    html! { pre { "\n" (text) } }
}

/// The fields by which a form says whom its action is about.
fn about(session: SessionId, agent: AgentId) -> Markup {
    html! {
        input type="hidden" name="session" value=(session);
        input type="hidden" name="agent" value=(agent);
    }
}

fn filter(label: &str) -> Markup {
    html! { input #filter type="search" placeholder=(label) aria-label=(label) data-key="/" autocomplete="off"; }
}
