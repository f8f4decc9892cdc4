//! A folder of tasks, read and checked before anything runs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use musher_protocol::bytes::{Strays, read_file};
use musher_runtime::eval::places_of;

const PROMPT: &str = "prompt.md";
const REPOSITORY: &str = "repo";
pub(super) const CHECK: &str = "check.sh";
pub(super) const SOLUTION: &str = "solution.patch";
const LAYOUT: &str = "a task is a directory with prompt.md, repo/ and check.sh";
/// Bytes in a prompt or a check's script.
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Task {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) prompt: String,
    /// The script, with the line ends that bash needs.
    pub(super) check: String,
    /// What else the folder holds for the check.
    pub(super) check_files: Vec<PathBuf>,
}

impl Task {
    /// The tasks in `folder` by name, or that one if it is a task itself. The error names every
    /// task that is wrong.
    pub(super) fn all_in(folder: &Path) -> Result<Vec<Self>, String> {
        let is_task = [PROMPT, CHECK].iter().any(|name| folder.join(name).is_file());
        let mut folders = if is_task { vec![folder.to_owned()] } else { entries(folder)? };
        folders.retain(|path| is_task || path.is_dir() && !name_of(path).starts_with('.'));
        if folders.is_empty() {
            return Err(format!("{} has no tasks; {LAYOUT}", folder.display()));
        }
        let (mut tasks, mut problems) = (Vec::new(), Vec::new());
        for folder in folders {
            match Self::read(folder) {
                Ok(task) => tasks.push(task),
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() { Ok(tasks) } else { Err(problems.join("\n")) }
    }

    fn read(folder: PathBuf) -> Result<Self, String> {
        let prompt = text(&folder.join(PROMPT), Strays::Guessed)?;
        let check = text(&folder.join(CHECK), Strays::Marked)?;
        let repository = folder.join(REPOSITORY);
        if !repository.is_dir() {
            return Err(format!(
                "{} is missing or not a directory; {LAYOUT}",
                repository.display()
            ));
        }
        let mut check_files = entries(&folder)?;
        check_files.retain(|path| {
            ![PROMPT, CHECK, REPOSITORY, SOLUTION, ".git"].iter().any(|name| path.ends_with(name))
        });
        Ok(Self { name: name_of(&folder), folder, prompt, check, check_files })
    }

    pub(super) fn repository(&self) -> PathBuf {
        self.folder.join(REPOSITORY)
    }

    /// Wherever its check or solution could be read, also through links and git.
    pub(super) fn secret_places(&self) -> impl Iterator<Item = PathBuf> {
        let named = [self.folder.join(CHECK), self.folder.join(SOLUTION), self.folder.clone()];
        let present = named.into_iter().chain(self.check_files.clone()).filter(|it| it.exists());
        present.flat_map(|path| places_of(&path))
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().map_or("task".into(), |name| name.to_string_lossy().into())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let listed = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<_> =
        listed.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

fn text(path: &Path, strays: Strays) -> Result<String, String> {
    let problem = match read_file(path, MAX_TEXT_BYTES, strays) {
        Err(error) => format!("cannot be read: {error}"),
        Ok(None) => format!("is missing; {LAYOUT}"),
        Ok(Some(text)) if text.is_cut => format!("is over {MAX_TEXT_BYTES} bytes; shorten it"),
        // An empty check would pass, whatever the agent did.
        Ok(Some(text)) if text.content.trim().is_empty() => "is empty".into(),
        Ok(Some(text)) if text.content.contains('\0') => "is not text".into(),
        Ok(Some(text)) => return Ok(text.content),
    };
    Err(format!("{} {problem}", path.display()))
}
