//! What a parent can do with an agent's work: see it, drop it, or merge it into its present files.
//!
//! Merges into one checkout take turns. Nothing on disk changes until the result is free of
//! conflicts, the policy has passed every path, and any `verify` command has passed on it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use musher_host::{door, open, task};
use musher_policy::Verdict;
use musher_protocol::{
    AgentId, Landing, MERGE_SUBAGENT, Merging, Mode, ToolOutput, Worktree, path, text::shorten,
};
use serde_json::json;

use super::{
    Branch, apply,
    branch::{self, Work},
    checkout::Checkout,
    moves,
    outputs::{self, Output},
    parent::Parent,
    report,
    three_way::{Merged, ThreeWay},
    trial,
};
use crate::{
    git::{Blob, Change, Kind},
    layout::home::Turn,
    target::Names,
    tool::{Call, Halt, ToolResult},
    tree::{self, about},
};

pub(crate) const TOOL: &str = MERGE_SUBAGENT;
/// How often the merge is worked out, while the parent's files keep changing under it.
const MAX_ATTEMPTS: usize = 8;
/// How often it is checked while other files keep changing. Those changes then count as later ones.
const MAX_CHECKS: usize = 3;
/// Bytes of a diff that the model is shown.
const MAX_PREVIEW_BYTES: usize = 64 << 10;
/// Files outside git of which both sides are shown.
const MAX_WHOLE_SIDES: usize = 8;
/// The largest file outside git whose content is shown.
const MAX_SHOWN_BYTES: u64 = 16 << 20;
const APPLIED_BEFORE: &str = "It had been applied when Musher's process ended.";

pub(crate) async fn merge(
    call: Call,
    worktree: Worktree,
    merging: Merging,
    landing: Landing,
) -> ToolResult {
    let name = &worktree.branch;
    if call.rights.mode == Mode::ReadOnly && merging != Merging::Preview {
        return Err(format!("You are read-only, so you can only preview. {name} stays.").into());
    }
    run(&call, &worktree, merging, &landing).await.map_err(|halt| match halt {
        Halt::Failed(cause) => format!("Cannot merge {name}, which is kept: {cause}").into(),
        Halt::Denied(_) | Halt::NeedsApproval(_) => halt,
    })
}

async fn run(call: &Call, worktree: &Worktree, merging: Merging, landing: &Landing) -> ToolResult {
    let mut branch = Branch::open(&call.shared, worktree, &call.signals.cancel).await?;
    if !branch.checkout.exists() && branch.tip().await?.is_none() {
        branch.remove().await?;
        return Ok(match merging {
            Merging::Discard => ToolOutput::text(json!({"status": "discarded"}).to_string()),
            // Removing the worktree is the last thing that a merge does.
            Merging::All if landing.is_repeat => {
                report::merged(Vec::new(), Some(APPLIED_BEFORE.into()))
            }
            _ => {
                ToolOutput::error(format!("{} is gone: it was merged or deleted.", worktree.branch))
            }
        });
    }
    trial::clear(&branch).await?;
    let base = branch.base(&worktree.base).await?;
    // Somebody may have worked in the folder since the agent ended.
    let work = branch.commit_work(&base, &[]).await?;
    match merging {
        Merging::Preview => {
            let mut diff =
                branch.diff(&base, &["--stat=100", "--patch"]).await? + &work.remarks().join("\n");
            let readable = call.shared.policy.walk_filter(&call.rights);
            let root = &branch.checkout.root;
            for output in work.outputs.iter().filter(|it| it.is_meant) {
                let is_readable = [root, &call.rights.workspace]
                    .iter()
                    .all(|top| readable.allows_file(&top.join(&output.path)));
                if is_readable && diff.len() < MAX_PREVIEW_BYTES {
                    diff += &format!("\n{}", whole(output));
                }
            }
            let whole = format!("\n[The files are in {}]", worktree.path.display());
            Ok(ToolOutput::text(shorten(&diff, MAX_PREVIEW_BYTES).into_owned() + &whole))
        }
        Merging::Discard => {
            branch.remove().await?;
            Ok(report::discarded(work))
        }
        Merging::All => apply(call, &mut branch, &base, &work, None, landing).await,
        Merging::Paths(paths) => apply(call, &mut branch, &base, &work, Some(paths), landing).await,
    }
}

async fn apply(
    call: &Call,
    branch: &mut Branch,
    base: &str,
    work: &Work,
    only: Option<Vec<String>>,
    Landing { verify, .. }: &Landing,
) -> ToolResult {
    let Call { shared, rights, signals, .. } = call;
    let parent = Parent::open(shared, rights, &signals.cancel).await?;
    let Checkout { home, note, root, .. } = &parent.checkout;
    if note.repository != branch.checkout.note.repository {
        return Err("it belongs to another repository".into());
    }
    let three_way = ThreeWay { parent: &parent, base, work };
    let job = Merge::choose(call, branch, three_way, only.as_deref()).await?;
    let turn = home.lock(note, Turn::Queue(home.owner(root)), &signals.cancel).await?;
    let mut outcome = job.attempt(1, verify.as_deref()).await?;
    for number in 2..=MAX_ATTEMPTS {
        if matches!(outcome, Outcome::Stale(_)) {
            outcome = job.attempt(number, verify.as_deref()).await?;
        }
    }
    drop(turn);

    let names = Names::new(call);
    let named = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| names.of(&root.join(it))));
    let refusal = match outcome {
        Outcome::Applied(paths) => {
            let warning = match only {
                Some(_) => Some("The rest stays in the worktree, to merge or discard.".into()),
                None => {
                    let left = moves::left_behind(&job.three_way, &job.changes).await;
                    let kept = clear_up(branch, work, &job.outputs).await;
                    left.into_iter().chain(kept).reduce(|first, next| first + " " + &next)
                }
            };
            return Ok(report::merged(named(&paths), warning));
        }
        Outcome::Conflict(paths, sides) => report::conflict(branch, named(&paths), &sides),
        Outcome::Stale(paths) => report::conflict(branch, named(&paths), ""),
        Outcome::Failed(output) => report::verify_failed(branch, *output),
    };
    branch.checkout.note.has_conflict = true;
    branch.save_note()?;
    Ok(refusal)
}

/// Removes a merged worktree, but for the outputs that were not `merged`. Says what is left.
async fn clear_up(branch: &mut Branch, work: &Work, merged: &[&Output]) -> Option<String> {
    let is_left =
        |it: &&Output| it.file.is_some() && merged.iter().all(|other| other.path != it.path);
    let left: Vec<_> = work.outputs.iter().filter(is_left).collect();
    let folder = branch.checkout.root.with_extension("kept");
    let removed = match outputs::set_aside(&left, &folder).map_err(about(&folder)) {
        Ok(()) => branch.remove().await,
        failed => failed,
    };
    let names = tree::list(&Vec::from_iter(left.iter().map(|output| output.name())));
    match removed {
        Err(cause) => Some(format!("The worktree could not be removed: {cause}")),
        Ok(()) if left.is_empty() => None,
        Ok(()) => Some(format!(
            "Its commands also made files that git does not hold. They are in {}: {names}.",
            folder.display()
        )),
    }
}

enum Outcome {
    Applied(Vec<PathBuf>),
    /// With the two sides, as a diff.
    Conflict(Vec<PathBuf>, String),
    /// These files are not, or no longer, what git took them for.
    Stale(Vec<PathBuf>),
    /// The output of the `verify` command.
    Failed(Box<ToolOutput>),
}

struct Merge<'a> {
    call: &'a Call,
    three_way: ThreeWay<'a>,
    child: AgentId,
    /// The top of its worktree.
    folder: PathBuf,
    /// Where the child worked, if on another machine.
    machine: Option<String>,
    /// What is to be merged.
    changes: Vec<Change>,
    outputs: Vec<&'a Output>,
    is_partial: bool,
    /// The files among them that are still in an earlier conflict.
    unresolved: Vec<PathBuf>,
}

impl<'a> Merge<'a> {
    async fn choose(
        call: &'a Call,
        branch: &Branch,
        three_way: ThreeWay<'a>,
        only: Option<&[String]>,
    ) -> Result<Self, String> {
        let (Checkout { root, note, .. }, work) = (&branch.checkout, three_way.work);
        let mut changes = three_way.git().changes(three_way.base, &work.tip).await?;
        // An ignored file may be a by-product, unless it is all that there is.
        let mut outputs: Vec<_> =
            work.outputs.iter().filter(|it| !it.path.iter().any(|it| it == ".git")).collect();
        let mut unresolved = Vec::from_iter(branch.checkout.unresolved());
        match only {
            None => outputs.retain(|it| {
                it.is_meant
                    || (changes.is_empty() && it.earlier.is_none() && !three_way.is_contested(it))
            }),
            Some(paths) => {
                let tops = [&three_way.parent.checkout.root, root];
                let places: Vec<_> =
                    paths.iter().map(|path| place(path, &note.prefix, tops)).collect();
                let all =
                    changes.iter().map(|it| &it.path).chain(outputs.iter().map(|it| &it.path));
                let all: Vec<_> = all.collect();
                let is_unchanged =
                    |place: &PathBuf| !all.iter().any(|path| path.starts_with(place));
                if let Some(at) = places.iter().position(is_unchanged) {
                    let all = Vec::from_iter(all.iter().map(|path| path.display().to_string()));
                    return Err(format!(
                        "it did not change `{}`, only {}",
                        paths[at],
                        tree::list(&all)
                    ));
                }
                let is_chosen = |path: &Path| places.iter().any(|place| path.starts_with(place));
                changes.retain(|change| is_chosen(&change.path));
                outputs.retain(|output| is_chosen(&output.path));
                unresolved.retain(|path| is_chosen(path));
            }
        }
        let (child, machine, is_partial) = (branch.agent, note.machine.clone(), only.is_some());
        Ok(Self {
            call,
            three_way,
            child,
            folder: root.clone(),
            machine,
            changes,
            outputs,
            is_partial,
            unresolved,
        })
    }

    async fn attempt(&self, number: usize, verify: Option<&str>) -> ToolResult<Outcome> {
        let (git, parent) = (self.three_way.git(), &self.three_way.parent.checkout);
        let extras = || self.outputs.iter().map(|output| output.path.clone());
        // Before the snapshot takes these files in, and a conflict says anything about them.
        let touched = self.changes.iter().map(|change| change.path.clone()).chain(extras());
        self.call.unless_denied(&self.judge(touched.collect()).await, TOOL)?;
        if !self.unresolved.is_empty() {
            let sides = "The sub-agent has not resolved the conflicts in these files.";
            return Ok(Outcome::Conflict(self.unresolved.clone(), sides.into()));
        }
        let merged = self.three_way.merge(&self.changes, self.is_partial).await?;
        let changes = git.changes(&merged.present, &merged.tree).await?;
        let is_submodule = |change: &&Change| {
            [&change.old, &change.new].into_iter().flatten().any(|it| it.kind == Kind::Submodule)
        };
        let mut conflicts = merged.conflicts.clone();
        conflicts.extend(changes.iter().filter(is_submodule).map(|change| change.path.clone()));
        let contested = self.outputs.iter().filter(|it| self.three_way.is_contested(it));
        conflicts.extend(contested.clone().map(|it| it.path.clone()));
        if !conflicts.is_empty() {
            let mut sides = self.three_way.both_sides(&merged).await?;
            for output in contested.take(MAX_WHOLE_SIDES) {
                let both =
                    self.three_way.sides_of(output).unwrap_or("[not text on both sides]".into());
                sides += &format!("+++ {}\n{both}\n", output.name());
            }
            return Ok(Outcome::Conflict(conflicts, sides));
        }

        let paths: Vec<_> =
            changes.iter().map(|change| change.path.clone()).chain(extras()).collect();
        let verdict = self.judge(paths.clone()).await;
        let mut diff = String::new();
        if let Verdict::Ask(_) = verdict {
            let trees = [&*merged.present, &merged.tree];
            diff = branch::diff(&git, trees, &["--patch", "--full-index"], Vec::new()).await?;
            diff.extend(self.outputs.iter().map(|output| whole(output)));
        }
        let (name, tip) = (super::name(self.child), &self.three_way.work.tip);
        self.call.enforce(verdict, TOOL, || format!("Merge {name} at {tip}:\n{diff}"))?;

        let scratch = parent.home.scratch()?;
        let plan = self.plan(&merged, changes, scratch.path()).await?;
        if let Some(command) = verify.filter(|_| !plan.changes.is_empty()) {
            let checked = trial::check(self.call, self.machine.clone(), self.child, &plan, command);
            if let Some(failure) = checked.await? {
                return Ok(Outcome::Failed(Box::new(failure)));
            }
            if number < MAX_CHECKS
                && self.three_way.present(&self.changes).await?.tree != merged.present
            {
                return Ok(Outcome::Stale(paths));
            }
        }
        let turn = parent.home.lock(&parent.note, Turn::Merge, &self.call.signals.cancel).await?;
        // Never abandoned midway, so the result tells what really happened.
        let stale = task::blocking(move || (plan.carry_out(), drop((scratch, turn))).0).await?;
        Ok(if stale.is_empty() { Outcome::Applied(paths) } else { Outcome::Stale(stale) })
    }

    /// Lays out in `scratch` the files as they should be now, and as they are to become.
    async fn plan(
        &self,
        merged: &Merged,
        mut changes: Vec<Change>,
        scratch: &Path,
    ) -> Result<apply::Plan, String> {
        let parent = &self.three_way.parent.checkout;
        let (old, new) = (scratch.join("old"), scratch.join("new"));
        self.export(&merged.present, &changes, |it| &it.old, &old).await?;
        self.export(&merged.tree, &changes, |it| &it.new, &new).await?;
        let in_git = changes.len();
        for Output { path, file, .. } in &self.outputs {
            let theirs = parent.root.join(path);
            tree::copy_all(&theirs, &old.join(path)).map_err(about(&theirs))?;
            if let Some(file) = file {
                // With the time that it had, a build would take it for older than the last.
                let target = new.join(path);
                tree::make_parent(&target)
                    .and_then(|()| fs::copy(file, &target))
                    .map_err(about(file))?;
            }
            let blob = |file: &PathBuf| {
                let is_executable = door::inspect(file).ok()?.mode() & 0o100 != 0;
                let kind = if is_executable { Kind::Executable } else { Kind::File };
                Some(Blob { kind, id: String::new() })
            };
            let (old, new) = (blob(&theirs), file.as_ref().and_then(blob));
            changes.push(Change { path: path.clone(), old, new });
        }
        let (root, workspace) = (parent.root.clone(), parent.workspace());
        let (child, journals) = (self.folder.clone(), parent.home.work.clone());
        let plan = apply::Plan { root, workspace, child, journals, changes, old, new };
        let finish = move || {
            plan.refuse_obstacles()?;
            plan.restore_line_ends(&plan.changes[..in_git]).map(|()| plan)
        };
        task::blocking(finish).await
    }

    async fn judge(&self, paths: Vec<PathBuf>) -> Verdict {
        let parent = &self.three_way.parent.checkout;
        let (call, root, workspace) = (self.call.clone(), parent.root.clone(), parent.workspace());
        let judge = move |path: PathBuf| {
            let write = |path: &Path| call.shared.policy.write(path, &call.rights);
            let judged = write(&path);
            if judged.path == path || path.starts_with(&workspace) {
                return judged.verdict;
            }
            // A merge replaces a link, not what it leads to, so the link's own place counts too.
            let is_real = |above: &&Path| above.canonicalize().is_ok_and(|real| real == *above);
            judged
                .verdict
                .and(write(path.ancestors().skip(1).find(is_real).unwrap_or(&path)).verdict)
        };
        let verdicts = paths.into_iter().map(move |path| judge(root.join(path)));
        task::blocking(|| verdicts.fold(Verdict::Allow, Verdict::and)).await
    }

    /// Writes under `folder` one `side` of the changes, which is as `tree` has it.
    async fn export(
        &self,
        tree: &str,
        changes: &[Change],
        side: fn(&Change) -> &Option<Blob>,
        folder: &Path,
    ) -> Result<(), String> {
        let files = changes.iter().filter_map(|it| Some((&*it.path, side(it).as_ref()?)));
        fs::create_dir(folder).map_err(about(folder))?;
        let git = self.three_way.git().at(folder).with_index(&folder.with_extension("index"));
        git.export(tree, &Vec::from_iter(files)).await
    }
}

/// The path from the top of a checkout that `given` names, in the workspace at `prefix` or under
/// one of `tops`.
fn place(given: &str, prefix: &Path, tops: [&PathBuf; 2]) -> PathBuf {
    let given = Path::new(given);
    let inside = tops.iter().rev().find_map(|top| given.strip_prefix(top).ok());
    path::tidy(&inside.map_or_else(|| prefix.join(given), Path::to_owned))
}

/// An output as an approval shows it.
fn whole(output: &Output) -> String {
    let read = |file: &PathBuf| String::from_utf8(open::read(file, MAX_SHOWN_BYTES).ok()?).ok();
    let content = output.file.as_ref().map(|it| read(it).unwrap_or("[binary or large]".into()));
    let content = content.unwrap_or("[removed]".into());
    format!("+++ {}\n{}\n", output.name(), shorten(&content, MAX_PREVIEW_BYTES))
}
