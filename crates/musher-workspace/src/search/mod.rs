//! Finding files and text, with ripgrep's libraries.

pub(crate) mod glob;
pub(crate) mod grep;
mod lines;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use walk::walker;
