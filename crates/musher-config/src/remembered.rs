//! What the terminal interface keeps between runs: earlier prompts, and the first choice of model.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
};

use musher_protocol::path;

use crate::{
    ConfigError, Home,
    files::{MAX_FILE_BYTES, read_text, write_private},
};

/// A prompt that is longer than this as JSON is not kept.
const MAX_PROMPT_BYTES: usize = 32 << 10;
/// A larger history loses its older half.
const MAX_HISTORY_BYTES: usize = MAX_FILE_BYTES / 2;

fn history_file(home: &Home, folder: &Path) -> PathBuf {
    home.project_dir(folder).join("prompts.jsonl")
}

/// The prompts that were typed in `folder`, oldest first. Damaged ones are left out.
pub fn load_prompts(home: &Home, folder: &Path) -> Vec<String> {
    let text = read_text(&history_file(home, folder)).ok().flatten().unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Adds a prompt to those of `folder`.
pub fn remember_prompt(home: &Home, folder: &Path, prompt: &str) -> Result<(), ConfigError> {
    let (path, line) = (history_file(home, folder), format!("{}\n", serde_json::json!(prompt)));
    if line.len() > MAX_PROMPT_BYTES {
        return Ok(());
    }
    if fs::metadata(&path).is_ok_and(|file| file.len() <= MAX_HISTORY_BYTES as u64) {
        let file = OpenOptions::new().append(true).open(&path);
        let added = file.and_then(|mut file| file.write_all(line.as_bytes()));
        return added.map_err(|error| ConfigError::io("write", &path, &error));
    }
    let old = read_text(&path).ok().flatten().unwrap_or_default();
    let newer = old[old.ceil_char_boundary(old.len() / 2)..].split_once('\n').unwrap_or_default().1;
    write_private(&path, &format!("{newer}{line}"))
}

/// Removes these prompts from those of `folder`.
pub fn forget_prompts(home: &Home, folder: &Path, prompts: &[String]) -> Result<(), ConfigError> {
    let kept = load_prompts(home, folder).into_iter().filter(|prompt| !prompts.contains(prompt));
    let lines: String = kept.map(|prompt| format!("{}\n", serde_json::json!(prompt))).collect();
    write_private(&history_file(home, folder), &lines)
}

/// Sets `model` in the user's settings, which must not have one yet. The rest stays as written.
pub fn remember_model(home: &Home, model: &str) -> Result<(), ConfigError> {
    // Settings are often a link into a repository of dotfiles.
    let path = path::real(home.config_file());
    let old = read_text(&path)?.unwrap_or_default();
    let text = format!("model = {}\n{old}", toml::Value::from(model));
    if text.parse::<toml::Table>().is_err() {
        return Err(ConfigError::new(format!("set `model` in {} yourself", path.display())));
    }
    write_private(&path, &text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Env;

    #[test]
    fn a_full_history_keeps_its_latest_prompts_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(&Env::from_iter([("MUSHER_HOME", folder.path())])).unwrap();
        let prompts: Vec<_> = (0..60).map(|it| format!("{it}\n{}", "é".repeat(10_000))).collect();
        prompts.iter().for_each(|prompt| remember_prompt(&home, folder.path(), prompt).unwrap());
        let kept = load_prompts(&home, folder.path());
        assert!((10..30).contains(&kept.len()) && prompts.ends_with(&kept), "{}", kept.len());
    }
}
