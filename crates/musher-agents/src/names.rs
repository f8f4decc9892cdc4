//! Names of agents and models, from the ways in which people write them.

use std::path::Path;

/// Characters in the name of an agent or a skill.
const MAX_NAME_CHARS: usize = 100;

/// `Rust Helper` is known as `rust-helper`. Empty if `written` has no letter or digit.
pub(crate) fn agent(written: &str) -> String {
    let name = joined(written, |c| c.is_alphanumeric() || c == '.' || c == '_');
    name.trim_matches(['.', '_', '-']).chars().take(MAX_NAME_CHARS).collect()
}

/// `Git/Quick Fix` is known as `git:quick-fix`.
pub(crate) fn path(written: &str) -> String {
    let parts = written.split(['/', ':']).map(agent).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(":")
}

/// What all spellings of one name have in common.
pub(crate) fn key(written: &str) -> String {
    joined(&agent(written), char::is_alphanumeric)
}

fn joined(text: &str, is_kept: impl Fn(char) -> bool) -> String {
    let text = text.to_lowercase();
    text.split(|c| !is_kept(c)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The name that a file's own name gives its agent.
pub(crate) fn of_file(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    agent(stem.strip_suffix(".agent").unwrap_or(&stem))
}

/// `Claude Sonnet 4.5 (copilot)` is `claude-sonnet-4-5`. `PROVIDER/MODEL` stays as it is.
pub(crate) fn model(written: &str) -> String {
    if written.contains('/') {
        return written.trim().into();
    }
    let name = joined(written.split('(').next().unwrap_or(written), |c| !c.is_whitespace());
    if name.starts_with("claude-") { name.replace('.', "-") } else { name }
}

/// Whether `written` is `known` but for letter case, punctuation and a typo or two.
pub(crate) fn is_misspelling(written: &str, known: &str) -> bool {
    let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let (written, known) = (letters(written), letters(known));
    let slips = if known.len() < 8 { 1 } else { 2 };
    written.len() <= 2 * known.len() && strsim::osa_distance(&written, &known) <= slips
}

/// `text` with each run of white space, line ends included, as one space.
pub(crate) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
