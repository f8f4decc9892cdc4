//! What a session keeps of its hooks in Claude Code's format.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use musher_policy::{Condition, Matcher};
use musher_protocol::{AgentId, ClaudeEvent, ClaudeHook, Rights, lock};
use tokio::sync::OnceCell;

/// Notes that wait for one agent's next result.
const MAX_NOTES: usize = 64;

/// One session's hooks, and what they have said that no agent has been told yet.
#[derive(Default)]
pub(crate) struct ClaudeHooks {
    all: Vec<Filtered>,
    notes: Mutex<HashMap<AgentId, Vec<String>>>,
    /// What the hooks on the session's start have added, until a prompt takes it along.
    pub(crate) opening: OnceCell<Mutex<Vec<String>>>,
    /// The root's rights at the latest prompt.
    pub(crate) root: Mutex<Option<Arc<Rights>>>,
}

/// The configuration has checked both filters. Without one, the hook runs for all.
pub(crate) struct Filtered {
    pub(crate) hook: ClaudeHook,
    matcher: Option<Matcher>,
    pub(crate) condition: Option<Condition>,
}

impl Filtered {
    /// The first of `names` that it is for.
    pub(crate) fn name_in<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.matcher.as_ref().is_none_or(|it| it.matches(name)))
    }
}

impl ClaudeHooks {
    pub(crate) fn new(hooks: &[ClaudeHook], tools: &[&'static str], workspace: &Path) -> Self {
        let filtered = |hook: &ClaudeHook| Filtered {
            matcher: Matcher::parse(&hook.matcher).ok(),
            condition: Condition::parse(&hook.condition, tools, workspace)
                .ok()
                .filter(|_| !hook.condition.is_empty()),
            hook: hook.clone(),
        };
        Self { all: hooks.iter().map(filtered).collect(), ..Self::default() }
    }

    pub(crate) fn on(&self, event: ClaudeEvent) -> impl Iterator<Item = &Filtered> {
        self.all.iter().filter(move |it| it.hook.event == event)
    }

    /// Whether a hook on `event` may be for a tool that has these `names`.
    pub(crate) fn is_on(&self, event: ClaudeEvent, names: &[&str]) -> bool {
        self.on(event).any(|it| it.name_in(names).is_some())
    }

    pub(crate) fn note(&self, agent: AgentId, notes: impl IntoIterator<Item = String>) {
        let mut all = lock(&self.notes);
        let waiting = all.entry(agent).or_default();
        for note in notes {
            if waiting.len() < MAX_NOTES && !waiting.contains(&note) {
                waiting.push(note);
            }
        }
    }

    /// What hooks have added around the agent's calls since its last result.
    pub(crate) fn take_notes(&self, agent: AgentId) -> Vec<String> {
        lock(&self.notes).remove(&agent).unwrap_or_default()
    }
}
