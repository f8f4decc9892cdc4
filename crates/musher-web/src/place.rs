//! What one tab shows. The script takes it from the URL's fragment, the filter and the scroll bars.

use musher_protocol::{AgentId, SessionId, api::Named};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Place {
    pub(crate) screen: Screen,
    pub(crate) session: Option<Named<SessionId>>,
    pub(crate) agent: Option<Named<AgentId>>,
    /// Words that each row of the list must have.
    pub(crate) filter: String,
    /// The one group of agents that the tree lists.
    pub(crate) group: String,
    /// The row at the top of the list.
    pub(crate) top: usize,
    /// The transcript's first item. Unset, the transcript follows its end.
    pub(crate) from: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Screen {
    Inbox,
    New,
    Agents,
    Review,
    Cost,
    #[default]
    #[serde(other)]
    Sessions,
}

impl Place {
    pub(crate) fn session(&self) -> Option<SessionId> {
        let is_of_one = matches!(self.screen, Screen::Agents | Screen::Review | Screen::Cost);
        self.session.as_ref().filter(|_| is_of_one)?.id()
    }

    pub(crate) fn agent(&self) -> Option<AgentId> {
        self.agent.as_ref()?.id()
    }

    /// Whether each word of the filter is in the text, which is made only if there is a filter.
    pub(crate) fn admits(&self, text: impl FnOnce() -> String) -> bool {
        self.filter.trim().is_empty() || {
            let text = text().to_lowercase();
            self.filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
        }
    }
}

impl Screen {
    /// The link to this screen, of a session and an agent where it has them.
    pub(crate) fn link(self, session: Option<SessionId>, agent: Option<AgentId>) -> String {
        let screen = format!("{self:?}").to_lowercase();
        let session = session.map(|id| format!("&session={id}")).unwrap_or_default();
        let agent = agent.map(|id| format!("&agent={id}")).unwrap_or_default();
        format!("#screen={screen}{session}{agent}")
    }
}
