//! An agent's checklist, as events carry it.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One line of a checklist.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display("{}{content}", status.mark())]
pub struct TodoItem {
    /// What is to be done.
    #[serde(alias = "text", alias = "step")]
    pub content: String,
    /// How far it has got.
    #[serde(default)]
    pub status: TodoStatus,
}

/// How far a [`TodoItem`] has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    /// Not begun.
    #[default]
    Pending,
    /// Begun.
    InProgress,
    /// Done.
    #[serde(alias = "done")]
    Completed,
}

impl TodoStatus {
    fn mark(self) -> &'static str {
        match self {
            Self::Pending => "[ ] ",
            Self::InProgress => "[>] ",
            Self::Completed => "[x] ",
        }
    }
}

impl TodoItem {
    /// The list as the model reads it: one line an item.
    pub fn write_all(items: &[Self]) -> String {
        items.iter().map(|item| format!("{item}\n")).collect()
    }

    /// Reads the list in a record that was stored without [`Details`](crate::Details).
    pub(crate) fn read_all(list: &str) -> Vec<Self> {
        let statuses = [TodoStatus::Pending, TodoStatus::InProgress, TodoStatus::Completed];
        let item = |line: &str, status: TodoStatus| {
            Some(Self { content: line.strip_prefix(status.mark())?.into(), status })
        };
        list.lines().filter_map(|line| statuses.iter().find_map(|&it| item(line, it))).collect()
    }
}
