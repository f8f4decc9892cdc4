//! Reading and changing files.

mod buffer;
mod change;
mod document;
pub(crate) mod edit;
mod journal;
mod mismatch;
mod notebook;
pub(crate) mod patch;
pub(crate) mod read;
mod recovery;
mod save;
#[cfg(test)]
mod tests;
pub(crate) mod write;

pub(crate) use recovery::recover;
pub(crate) use save::{Claim, copy_attributes};
