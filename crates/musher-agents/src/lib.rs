//! Agent definitions, templates, skills and system prompts. Internal to Musher; no stable API.
//!
//! A [`Library`] finds the files in a user's [`Places`] and keeps what it parsed. It hands out
//! [`Agents`], from which [`system_prompt`] makes the prompt of one [`Definition`].

mod agents;
mod check;
mod commands;
mod definition;
mod expansion;
mod files;
mod format;
mod header;
mod instructions;
mod library;
mod listing;
mod loading;
mod memory;
mod names;
mod parse;
mod placeholders;
mod places;
mod problem;
mod program;
mod prompt;
mod recipe;
mod references;
mod servers;
mod shadowing;
mod slips;
mod surroundings;
mod template;
mod tool_names;
mod tools;
mod walk;
mod workflows;

pub use agents::Agents;
pub use commands::Commands;
pub use definition::{Definition, scaffold};
pub use expansion::Expansion;
pub use format::Format;
pub use instructions::{Gate, Instructions, Survey};
pub use library::Library;
pub use placeholders::words;
pub use places::Places;
pub use problem::{Problem, Severity};
pub use prompt::{PromptParts, system_prompt};
pub use surroundings::{Situation, Today};
pub use workflows::{workflow_files, workflow_name};
