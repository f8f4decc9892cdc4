//! Hooks in Claude Code's format. They run in the sandbox, and can object or add context, but
//! nothing that they say approves a call.

mod call;
mod events;
mod reply;
mod run;

pub(crate) use events::is_hooks_question;
