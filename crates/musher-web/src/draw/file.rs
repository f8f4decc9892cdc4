//! The page as one file, with no script and nothing to load. It holds every screen, and the style
//! sheet shows the one that the URL's fragment names.

use maud::{DOCTYPE, PreEscaped, html};
use musher_protocol::{SessionSummary, text::printable};
use musher_view::{Timeline, View};

use super::{STYLE, Scene, cost, head, now_s, review, session, title, transcript, tree};
use crate::parts::Parts;

/// Should anything slip through the escaping, it still could not run or load.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// A session as one HTML file. `started` is its date in words.
pub fn export(summary: &SessionSummary, view: &View, started: &str) -> String {
    let scene = &Scene { parts: &Parts::whole(), summary, view, place: None, now_s: now_s() };
    let (agents, timeline) = (view.with_undone(), Timeline::new(&view.root().phases, scene.now_s));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            (head())
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (title(summary)) }
            style { (PreEscaped(STYLE)) }
            body { div #app.export { main {
                (session::heading(scene, &timeline, started))
                div.panes #agents {
                    (tree::pane(scene, &agents, &timeline))
                    @for agent in &agents { (transcript::pane(scene, agent)) }
                }
                @if review::unmerged(view).next().is_none() { div.scroll #review { (review::none()) } }
                @else { div.review.panes #review {
                    (review::list(scene, None))
                    @for agent in review::unmerged(view) { (review::work(scene, agent, None)) }
                } }
                (cost::screen(scene, &timeline))
            } } }
        }
    };
    format!("{}\n", printable(&page.0))
}
