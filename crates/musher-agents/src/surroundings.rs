//! The last part of a system prompt: what holds for this agent, here and today.

use std::time::SystemTime;

use jiff::{Timestamp, ZonedDateTime, civil::Date, tz::TimeZone};
use musher_protocol::{Excerpt, Head, Mode, Openings, SURROUNDINGS, Surroundings};
use serde_json::json;

/// A date in the user's time zone.
#[derive(Debug, Clone, Copy)]
pub struct Today(Date);

impl Today {
    /// The first call reads the system's time zones, and blocks meanwhile.
    pub fn at(now: SystemTime) -> Self {
        Self(local(now).date())
    }
}

pub(crate) fn local(time: SystemTime) -> ZonedDateTime {
    ZonedDateTime::new(Timestamp::try_from(time).unwrap_or_default(), TimeZone::system())
}

/// How an agent stands in its surroundings.
#[derive(Debug, Clone, Copy)]
pub struct Situation {
    /// It is told only the date, so that a prompt cache lasts the day.
    pub today: Today,
    /// Its mode.
    pub mode: Mode,
    /// Whether a person can answer questions and approvals.
    pub is_attended: bool,
    /// Whether it answers to the person.
    pub is_root: bool,
    /// Whether it works in a worktree, whose branch and changes are not the session's.
    pub is_in_worktree: bool,
}

impl Situation {
    /// The section for a new agent's system prompt.
    pub fn describe(&self, found: &Surroundings) -> String {
        let mut lines = vec![self.conditions(found)];
        lines.extend(found.top.iter().map(|top| format!("Top of the tree: {}", listed(top))));
        lines.extend(found.changed.iter().filter(|_| !self.is_in_worktree).map(|changed| {
            let changed = if changed.is_empty() { "none".into() } else { listed(changed) };
            format!("Uncommitted before you began: {changed}")
        }));
        format!("{SURROUNDINGS}{}\n</surroundings>", lines.join("\n"))
    }

    /// The part of it that the agent must hear of again if it changes.
    pub fn conditions(&self, found: &Surroundings) -> String {
        let git = match &found.head {
            _ if self.is_in_worktree => String::new(),
            None => " This is not a git repository.".into(),
            Some(Head::Branch(name)) => format!(" The git branch is {}.", json!(name)),
            Some(Head::Detached) => " Git's HEAD is detached.".into(),
            Some(Head::Unknown) => " This is a git repository.".into(),
        };
        let (date, rights) =
            (self.today.0.strftime("%A, %Y-%m-%d"), self.rights(found.sandbox.as_ref()));
        format!("Today is {date}.{git}\n{}\n{rights}", self.audience())
    }

    fn audience(&self) -> &'static str {
        match (self.is_attended, self.is_root) {
            (true, true) => "The user is there to answer questions and approvals.",
            (true, false) => "The user is there to answer approvals.",
            (false, true) => {
                "Nobody can answer a question, and whatever needs approval is denied. Make a \
                 reasonable assumption, state it, and go on."
            }
            (false, false) => "No user is there, so whatever needs approval is denied.",
        }
    }

    fn rights(&self, sandbox: Option<&Openings>) -> String {
        let mode = match self.mode {
            Mode::ReadOnly => include_str!("prompt/read-only.md"),
            Mode::Ask => "Edits and commands need approval.\n",
            Mode::Auto => "You may edit files in the working directory without approval.\n",
            Mode::Yolo => {
                return "You may edit files and run commands with the user's full rights, without \
                        a sandbox. Take care with what cannot be undone."
                    .into();
            }
        };
        let Some(Openings { has_network, hosts, writable }) = sandbox else {
            let outcome = if self.mode == Mode::ReadOnly { "are refused" } else { "need approval" };
            return format!("{mode}This system has no sandbox, so commands {outcome}.");
        };
        let also = |more: &Excerpt| match more.is_empty() {
            true => String::new(),
            false => format!(" and {}", listed(more)),
        };
        let writes = match self.mode {
            Mode::ReadOnly => "$TMPDIR".into(),
            _ => format!("the working directory, $TMPDIR, package caches{}", also(writable)),
        };
        let network = match has_network {
            true => "They have the network.".into(),
            false => {
                format!("They reach package registries{}; other hosts need approval.", also(hosts))
            }
        };
        format!(
            "{mode}Sandboxed commands cannot read credentials, and write only to {writes}. {network}"
        )
    }
}

/// As JSON, so that a file's name cannot pass for an instruction.
fn listed(list: &Excerpt) -> String {
    format!("{}{}", json!(list.shown), if list.has_more { " and more" } else { "" })
}
