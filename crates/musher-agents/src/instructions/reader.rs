//! Reading instruction files with their imports, each once and within limits.
//!
//! Paths here are the project's own, also for an agent in a worktree. Only `locate` leads there.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use musher_host::open;
use musher_protocol::{
    Guidance,
    bytes::{Strays, read_text},
    path::{self, is_absent},
};

use super::{
    Gate, Instructions,
    rules::{Applies, Rule, RuleText},
};
use crate::{
    Problem,
    files::is_public_in,
    places::{Content, Source},
    problem::Fault,
    references::{Reference, references, without_comments},
    walk,
};

/// Bytes read from one file.
const MAX_FILE_BYTES: usize = 64 << 10;
/// Bytes taken from all of them at once. Every later request pays for these.
const MAX_TOTAL_BYTES: usize = 128 << 10;
/// Imports in a chain.
const MAX_IMPORT_DEPTH: usize = 5;

/// Who answers for a file.
#[derive(Debug, Clone, Copy)]
pub(super) enum Owner<'a> {
    User,
    /// Its links and imports need trust to leave this folder.
    Project(&'a Path),
}

pub(super) struct Reader<'a> {
    /// What the prompt has.
    given: &'a Instructions,
    /// The root of the agent's worktree, or else of the project.
    top: &'a Path,
    gate: Gate<'a>,
    room_bytes: usize,
    /// The real paths of the files whose imports are being read.
    chain: Vec<PathBuf>,
    pub(super) seen: HashSet<PathBuf>,
    pub(super) files: Vec<Guidance>,
    pub(super) waiting: Vec<Rule>,
    pub(super) problems: Vec<Problem>,
    pub(super) unused: Vec<Problem>,
    pub(super) claims: BTreeSet<String>,
}

/// A file that may be used.
struct Opened {
    /// As it was named.
    path: PathBuf,
    real: PathBuf,
    text: String,
    /// The line of the file at which `text` starts.
    first_line: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(given: &'a Instructions, top: &'a Path, gate: Gate<'a>) -> Self {
        Self {
            given,
            top,
            gate,
            room_bytes: MAX_TOTAL_BYTES,
            chain: Vec::new(),
            seen: given.seen.clone(),
            files: Vec::new(),
            waiting: Vec::new(),
            problems: Vec::new(),
            unused: Vec::new(),
            claims: BTreeSet::new(),
        }
    }

    /// Reads all that one of the project's folders has.
    pub(super) fn folder(&mut self, folder: &Path) {
        let given = self.given;
        let owner = given.owner(folder);
        self.agents_file(folder, owner);
        for name in ["CLAUDE.md", ".claude/CLAUDE.md", ".cursorrules"] {
            self.file(&folder.join(name), owner);
        }
        for name in [".claude/rules", ".cursor/rules"] {
            self.rules(&folder.join(name), folder, owner);
        }
        self.file(&folder.join("CLAUDE.local.md"), owner);
    }

    /// Reads the folder's `AGENTS.md`, or what overrides it.
    pub(super) fn agents_file(&mut self, folder: &Path, owner: Owner) {
        let [usual, special] = ["AGENTS.md", "AGENTS.override.md"].map(|name| folder.join(name));
        match self.open_own(&special, owner).filter(|file| !file.text.trim().is_empty()) {
            Some(file) => {
                let fault = Fault::whole("not used, as AGENTS.override.md takes its place");
                self.unused.extend(usual.exists().then(|| fault.warning(&usual)));
                self.add(file, "", owner);
            }
            None => self.file(&usual, owner),
        }
    }

    pub(super) fn file(&mut self, path: &Path, owner: Owner) {
        if let Some(file) = self.open_own(path, owner) {
            self.add(file, "", owner);
        }
    }

    /// Reads the rules in `folder`, whose patterns start at `base`. Those with patterns wait.
    pub(super) fn rules(&mut self, folder: &Path, base: &Path, owner: Owner) {
        // Links are judged file by file.
        let source = Source { folder: self.locate(folder), ..Source::own(Content::Rules) };
        let scan = walk::scan(&[Arc::new(source)]);
        self.problems.extend(scan.problems);
        for found in scan.files {
            let path = self.in_project(&found.path);
            let Some((file, applies)) = self.open_rule(&path, owner) else { continue };
            match applies {
                Applies::Always => self.add(file, "", owner),
                Applies::At(patterns) => {
                    let is_users = matches!(owner, Owner::User);
                    self.waiting.push(Rule { path, base: base.into(), is_users, patterns });
                }
                Applies::When(description) => {
                    let text = format!("Read this file if the work concerns: {description}");
                    self.add(Opened { text, ..file }, "", owner);
                }
                Applies::OnMention => {
                    let fix = "give it `alwaysApply: true`, `globs` or a `description`";
                    let fault = Fault::whole(format!("used only if you attach it; {fix}"));
                    self.unused.push(fault.warning(&path));
                }
            }
        }
    }

    /// Reads a rule that has waited.
    pub(super) fn rule(&mut self, rule: &Rule) {
        let given = self.given;
        let owner = if rule.is_users { Owner::User } else { given.owner(&rule.base) };
        if let Some((file, _)) = self.open_rule(&rule.path, owner) {
            self.add(file, &format!("For files that match {}:\n", rule.patterns), owner);
        }
    }

    fn open_rule(&mut self, path: &Path, owner: Owner) -> Option<(Opened, Applies)> {
        let file = self.open_own(path, owner)?;
        let rule = RuleText::parse(file.text, path);
        let RuleText { applies, body, first_line } =
            rule.map_err(|fault| self.problems.push(fault.error(path))).ok()?;
        Some((Opened { text: body, first_line, ..file }, applies))
    }

    /// Opens a file that is found by its name, and need not exist.
    fn open_own(&mut self, path: &Path, owner: Owner) -> Option<Opened> {
        let located = self.locate(path);
        located.symlink_metadata().ok()?;
        let opened = located.canonicalize().map_err(|error| unreadable(&error));
        let opened = opened.and_then(|real| self.open(path, &real, path, owner));
        let warning = |cause| Fault::whole(format!("skipped, as {cause}")).warning(path);
        opened.map_err(|cause| self.problems.push(warning(cause))).ok()
    }

    /// Opens `path`, which is really at `found`, on behalf of the file `asker`.
    fn open(
        &mut self,
        path: &Path,
        found: &Path,
        asker: &Path,
        owner: Owner,
    ) -> Result<Opened, String> {
        let (real, given) = (self.in_project(found), self.given);
        let above = if real.starts_with(&given.root) { &given.root } else { Path::new("/") };
        // No agent may read the user's own file, only because none may change it.
        let is_own = matches!(owner, Owner::User) && path == given.places.instructions_file();
        let may_show = [path, found, &real].into_iter().all(self.gate.may_show);
        if !(is_own || (may_show && is_public_in(above, &real))) {
            return Err("agents may not read it, or it may hold secrets".into());
        }
        if let Owner::Project(bound) = owner
            && !real.starts_with(bound)
            && !self.seen.contains(&real)
        {
            let asker = asker.strip_prefix(&given.root).unwrap_or(asker).to_string_lossy();
            let claim = format!("{}: import {real:?}", asker.escape_debug());
            let is_trusted = (self.gate.trusts)(&claim);
            self.claims.insert(claim);
            if !is_trusted {
                return Err("it leads out of the project; `musher trust` allows that".into());
            }
        }
        let read = || {
            let file = open::for_reading(found)?;
            open::require_regular(file.metadata()?.file_type())?;
            read_text(file, MAX_FILE_BYTES, Strays::Guessed)
        };
        let text = read().map_err(|error| unreadable(&error))?;
        if text.content.contains('\0') {
            return Err("it is not text".into());
        } else if text.content.lines().any(is_start_of_key) {
            return Err("it holds a private key".into());
        } else if text.is_cut && !self.seen.contains(&real) {
            let fault = format!("only the first {MAX_FILE_BYTES} bytes are used; shorten it");
            self.problems.push(Fault::whole(fault).warning(path));
        }
        Ok(Opened { path: path.into(), real, text: text.content, first_line: 1 })
    }

    /// Adds the file's imports and then the file, so that it has the last word.
    fn add(&mut self, file: Opened, heading: &str, owner: Owner) {
        if !self.seen.insert(file.real.clone()) {
            return;
        }
        let body = without_comments(&file.text);
        let mut text = format!("{heading}{}", body.trim());
        let is_copy = self.given.files.iter().chain(&self.files).any(|it| it.text == text);
        if is_copy || body.trim().is_empty() {
            text.clear();
        } else if text.len() > self.room_bytes {
            let (kept, limit) = (self.room_bytes, MAX_TOTAL_BYTES >> 10);
            let fault = format!(
                "only the first {kept} bytes are used, as instructions take over {limit} KiB in \
                 all; shorten some"
            );
            self.problems.push(Fault::whole(fault).warning(&file.path));
            text.truncate(text.floor_char_boundary(kept));
        }
        self.room_bytes -= text.len();

        self.chain.push(file.real.clone());
        for reference in references(&file.text) {
            if let Err(cause) = self.import(&file, &reference, owner) {
                let text = format!("`@{}` is not imported, as {cause}", reference.written);
                let line = file.first_line + reference.line - 1;
                self.problems.push(Fault::at(line, text).warning(&file.path));
            }
        }
        self.chain.pop();
        if !text.is_empty() {
            self.files.push(Guidance { source: self.given.label(&file.path), text });
        }
    }

    fn import(&mut self, from: &Opened, reference: &Reference, owner: Owner) -> Result<(), String> {
        // A file in `.claude` or `.cursor` may also name paths from the folder that has that.
        let is_programs = |it: &&Path| it.ends_with(".claude") || it.ends_with(".cursor");
        let files = [Some(&*from.path), Some(&from.real), from.path.ancestors().find(is_programs)];
        let folders = files.into_iter().filter_map(|file| file?.parent());
        let home = self.given.places.user_home.as_deref();
        let mut paths = folders.flat_map(|folder| reference.paths(folder, home));
        let found = paths.find_map(|path| {
            let path = path::tidy(&path);
            Some((self.locate(&path).canonicalize().ok().filter(|it| !it.is_dir())?, path))
        });
        let Some((found, path)) = found else {
            let cause = "there is no such file; correct it, or put it in backticks";
            return if reference.is_plainly_a_path { Err(cause.into()) } else { Ok(()) };
        };
        let real = self.in_project(&found);
        if self.chain.contains(&real) {
            return Err("that would make a cycle; remove it".into());
        } else if self.seen.contains(&real) {
            return Ok(());
        } else if self.chain.len() > MAX_IMPORT_DEPTH {
            return Err(format!("it is over {MAX_IMPORT_DEPTH} imports deep; import it sooner"));
        } else if self.room_bytes == 0 {
            return Err("there is no room for more instructions; shorten some".into());
        }
        let file = self.open(&path, &found, &from.path, owner)?;
        self.add(file, "", owner);
        Ok(())
    }

    /// The worktree's own copy of `path`, if that works. A link out of the project may not.
    fn locate(&self, path: &Path) -> PathBuf {
        let own = path.strip_prefix(&self.given.root).map(|inside| self.top.join(inside));
        own.ok().filter(|own| own.exists()).unwrap_or_else(|| path.into())
    }

    fn in_project(&self, located: &Path) -> PathBuf {
        located.strip_prefix(self.top).map_or(located.into(), |it| self.given.root.join(it))
    }
}

fn is_start_of_key(line: &str) -> bool {
    line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY")
}

fn unreadable(error: &io::Error) -> String {
    match is_absent(error) {
        true => "it is a link to nothing; mend or remove it".into(),
        false => format!("it cannot be read: {error}"),
    }
}
