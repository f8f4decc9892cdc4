//! One attempt at a whole patch: every file is judged, claimed and revised before any is saved.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use musher_host::door;
use musher_policy::{Verdict, expand_home};
use musher_protocol::{APPLY_PATCH, Details, FileDiff, ToolOutput};

use super::{
    hunks,
    parse::{Operation, Section},
};
use crate::{
    encoding::Encoding,
    files::{
        buffer::Buffer,
        change::{self, Attempt, Held, MAX_SHOWN_DIFF_BYTES, Present, Target},
        document::{Document, MAX_DIFF_TIME},
        journal::{Journal, Patched},
        notebook,
        recovery::remove_unused,
        save::{CONTENDED, Claim, Existing},
        write,
    },
    lsp::edits::Edit,
    seen::{Fingerprint, Knowledge},
    shell::{Intent, Paths},
    tool::{Call, ToolResult},
};

/// Bytes in all the files of one patch, which are in memory together.
const MAX_TOTAL_BYTES: usize = 256 << 20;

/// One file, as it is and as the sections so far would leave it.
struct Draft<'a> {
    target: &'a Target,
    held: Held<'a>,
    content: Content,
    /// The draft whose file it was before a move, or else its own index.
    origin: usize,
    /// Whether the agent knows all of `content`.
    knowledge: Knowledge,
}

#[derive(Clone)]
enum Content {
    Absent,
    Text(Document),
    /// That of its origin.
    Binary,
}

/// An error, and the index of the file that it is about.
type Fault = (usize, io::Error);

pub(super) fn attempt(call: &Call, sections: &[Section], encoding: Option<Encoding>) -> Attempt {
    let mut targets = Vec::new();
    let mut steps = Vec::new();
    for Section { path, operation } in sections {
        let (intent, move_to) = match operation {
            Operation::Add(_) => (Intent::Write, None),
            Operation::Delete => (Intent::Edit, None),
            Operation::Update { move_to, .. } => (Intent::Edit, move_to.as_ref()),
        };
        let own = add_target(call, &mut targets, path, intent)?;
        let moved = move_to.map(|to| add_target(call, &mut targets, to, Intent::Write));
        let moved = moved.transpose()?.filter(|&to| to != own);
        if moved.is_some() || *operation == Operation::Delete {
            refuse_link(call, path)?;
        }
        steps.push((own, operation, moved));
    }
    let all = |of: fn(&Target) -> &Verdict| {
        targets.iter().map(of).cloned().fold(Verdict::Allow, Verdict::and)
    };
    // Whether a patch applies tells what its files hold.
    let names = || Vec::from_iter(targets.iter().map(|it| it.path.to_string_lossy())).join("\n");
    let may_tell = || call.enforce(all(|it| &it.reading), APPLY_PATCH, names);
    let failure = |(index, error): Fault| targets[index].failure(call, "patch", &error);

    let drafts = match revise(call, &targets, &steps, encoding) {
        Err((_, error)) if error.kind() == CONTENDED => return Ok(None),
        Err((index, error)) => {
            may_tell()?;
            let text = format!("{error}\nNo file was changed");
            let is_plain = error.kind() == io::ErrorKind::Other;
            return failure((index, if is_plain { io::Error::other(text) } else { error }));
        }
        Ok(drafts) => drafts,
    };
    let changed = Vec::from_iter((0..drafts.len()).filter(|&at| drafts[at].is_changed(at)));
    if changed.is_empty() {
        may_tell()?;
        return Ok(Some((ToolOutput::text("The files already have that content."), Vec::new())));
    }
    let (lines, diffs): (Vec<_>, Vec<_>) =
        changed.iter().filter_map(|&at| describe(&drafts, at)).unzip();
    let summary = lines.join("\n");
    let mut verdict = all(|it| &it.verdict);
    if let Verdict::Ask(question) = &mut verdict {
        // A diff does not show that a file goes or moves.
        let unseen = lines.iter().filter(|it| it.starts_with("Deleted") || it.starts_with("Moved"));
        question.reason.extend(unseen.map(|line| format!("\nIf you agree: {line}")));
    }
    change::approve(call, APPLY_PATCH, verdict, || diffs.clone())?;

    let edits = Vec::from_iter(changed.iter().filter_map(|&at| drafts[at].edit(call)));
    let files_written = Vec::from_iter(changed.iter().map(|&at| targets[at].name.clone()));
    let saved = note(call, &drafts, &changed).and_then(|journal| {
        let saved = save(call, drafts, &changed);
        journal.into_iter().for_each(Journal::end);
        saved
    });
    if let Err(fault) = saved {
        return failure(fault);
    }
    let room = MAX_SHOWN_DIFF_BYTES.max(diffs.len() << 12) / diffs.len().max(1);
    let files = diffs.into_iter().map(|diff| diff.truncated(room)).collect();
    let details = Some(Details::Diff { files });
    Ok(Some((ToolOutput { details, files_written, ..ToolOutput::text(summary) }, edits)))
}

/// The index of the file that `given` leads to, which another section may have named otherwise.
fn add_target(
    call: &Call,
    targets: &mut Vec<Target>,
    given: &str,
    intent: Intent,
) -> ToolResult<usize> {
    let target = Target::judge(call, APPLY_PATCH, given, intent)?;
    let Some(index) = targets.iter().position(|known| known.path == target.path) else {
        targets.push(target);
        return Ok(targets.len() - 1);
    };
    let known = &mut targets[index];
    known.verdict = known.verdict.clone().and(target.verdict);
    Ok(index)
}

/// Paths are followed to their end, so it is the file behind the link that would go.
fn refuse_link(call: &Call, given: &str) -> ToolResult<()> {
    let located =
        Paths::of(&call.shared.shell, &call.rights).locate(given.as_ref(), Intent::Edit)?;
    if expand_home(&located).is_some_and(|path| call.rights.workspace.join(path).is_symlink()) {
        let fix = "Remove or move it with a command. No file was changed.";
        return Err(format!("`{given}` is a symbolic link. {fix}").into());
    }
    Ok(())
}

fn revise<'a>(
    call: &Call,
    targets: &'a [Target],
    steps: &[(usize, &Operation, Option<usize>)],
    encoding: Option<Encoding>,
) -> Result<Vec<Draft<'a>>, Fault> {
    let (mut drafts, mut total_bytes) = (Vec::new(), 0);
    for (origin, target) in targets.iter().enumerate() {
        let held = Held::take(call, &target.path, encoding).map_err(|error| (origin, error))?;
        total_bytes += held.claim.bytes().map_or(0, <[u8]>::len);
        if total_bytes > MAX_TOTAL_BYTES {
            let cause = format!("the patch's files hold over {} MiB", MAX_TOTAL_BYTES >> 20);
            return Err((origin, io::Error::other(cause)));
        }
        let (content, knowledge) = match &held.present {
            Some(Present { document, knowledge }) => (Content::Text(document.clone()), *knowledge),
            None if held.is_binary() => (Content::Binary, Knowledge::Nothing),
            None => (Content::Absent, Knowledge::Nothing),
        };
        drafts.push(Draft { target, held, content, origin, knowledge });
    }
    for &(own, operation, moved) in steps {
        drafts[own].take(call, operation, encoding).map_err(|error| (own, error))?;
        let Some(to) = moved else { continue };
        if !matches!(drafts[to].content, Content::Absent) {
            return Err((to, io::Error::other("it exists. Delete it earlier in the patch")));
        }
        let content = drafts[own].remove().map_err(|error| (own, error))?;
        (drafts[to].origin, drafts[to].knowledge) = (drafts[own].origin, drafts[own].knowledge);
        (drafts[to].content, drafts[own].origin) = (content, own);
    }
    Ok(drafts)
}

impl Draft<'_> {
    fn take(
        &mut self,
        call: &Call,
        step: &Operation,
        encoding: Option<Encoding>,
    ) -> io::Result<()> {
        let (path, before) = (&self.target.path, self.held.text().unwrap_or_default());
        let secrets = call.shared.secrets.of_file(path, before);
        let revised = match (step, &self.content) {
            (Operation::Delete, _) => return self.remove().map(drop),
            (Operation::Update { .. }, Content::Absent) => {
                return Err(io::ErrorKind::NotFound.into());
            }
            (Operation::Update { hunks, .. }, _) if hunks.is_empty() => return Ok(()),
            (_, Content::Binary) => return Err(change::binary()),
            (Operation::Update { hunks, .. }, Content::Text(document)) => {
                let apply = |it: &Document| hunks::apply(hunks, it, &secrets, &call.signals.cancel);
                notebook::through_cells(path, document, apply).map_err(io::Error::other)?
            }
            (Operation::Add(content), now) => {
                // A file that is deleted and added again keeps its encoding and line ends.
                let present = match now {
                    Content::Text(document) => Some((document, self.knowledge)),
                    _ => self.held.present.as_ref().map(|it| (&it.document, Knowledge::Whole)),
                };
                let present =
                    present.map(|(it, knowledge)| Present { document: it.clone(), knowledge });
                self.knowledge = Knowledge::Whole;
                write::revise(path, content, encoding, present.as_ref(), &secrets)?.document
            }
        };
        self.content = Content::Text(revised);
        Ok(())
    }

    fn remove(&mut self) -> io::Result<Content> {
        match std::mem::replace(&mut self.content, Content::Absent) {
            Content::Absent => Err(io::ErrorKind::NotFound.into()),
            _ if self.held.buffer.unsaved().is_some() => {
                Err(io::Error::other("the user has unsaved changes to it"))
            }
            content => Ok(content),
        }
    }

    fn text(&self) -> Option<&str> {
        if let Content::Text(document) = &self.content { Some(document.text()) } else { None }
    }

    fn missing_folders(&self) -> impl Iterator<Item = &Path> {
        self.target.path.ancestors().skip(1).take_while(|it| door::inspect(it).is_err())
    }

    fn is_changed(&self, index: usize) -> bool {
        let (saved, is_unsaved) = (self.held.claim.bytes(), self.held.buffer.unsaved().is_some());
        match &self.content {
            Content::Absent => saved.is_some(),
            _ if self.origin != index => true,
            Content::Text(document) => saved != Some(document.bytes()) || is_unsaved,
            Content::Binary => false,
        }
    }

    fn edit(&self, call: &Call) -> Option<Edit> {
        let (before, after) = (self.held.text().unwrap_or_default(), self.text()?);
        let mut edit = Edit::of(call, &self.target.path, before, after)?;
        edit.name = Some(self.target.name.clone());
        Some(edit)
    }
}

/// A line of the result, and a diff. `None` for a file that has only moved away.
fn describe(drafts: &[Draft], index: usize) -> Option<(String, FileDiff)> {
    let draft = &drafts[index];
    let (name, origin) = (&draft.target.name, &drafts[draft.origin]);
    let is_gone = |draft: &Draft| matches!(draft.content, Content::Absent);
    let (line, before) = if is_gone(draft) {
        let has_moved = drafts.iter().any(|other| other.origin == index && !is_gone(other));
        (!has_moved).then(|| (format!("Deleted `{name}`."), draft.held.text()))?
    } else if draft.origin != index {
        let over = if draft.held.claim.bytes().is_some() { ", replacing that file" } else { "" };
        (format!("Moved `{}` to `{name}`{over}.", origin.target.name), origin.held.text())
    } else if draft.held.claim.bytes().is_some() {
        (format!("Updated `{name}`."), draft.held.text())
    } else {
        let (before, after) = (draft.held.text(), draft.text().unwrap_or_default());
        let diff = FileDiff::between(name, before, after, MAX_DIFF_TIME);
        return Some((format!("Created `{name}`."), diff));
    };
    let (before, after) = (before.unwrap_or_default(), draft.text().unwrap_or_default());
    Some((line, FileDiff::between(name, Some(before), after, MAX_DIFF_TIME)))
}

/// Lets the next process take back a patch that a crash cuts off between two files.
fn note(call: &Call, drafts: &[Draft], changed: &[usize]) -> Result<Option<Journal>, Fault> {
    if changed.len() < 2 {
        return Ok(None);
    }
    let files = changed.iter().map(|&at| &drafts[at]).map(|draft| Patched {
        path: draft.target.path.clone(),
        mode: draft.held.claim.existing().map(Existing::mode),
        new_folders: draft.missing_folders().count(),
        old: draft.held.claim.bytes(),
        new: match &draft.content {
            Content::Absent => None,
            Content::Text(document) => Some(document.bytes()),
            Content::Binary => drafts[draft.origin].held.claim.bytes(),
        },
    });
    let noted = Journal::of_patch(&call.shared.settings.layers_dir, &Vec::from_iter(files));
    noted.map(Some).map_err(|error| (changed[0], error))
}

/// Saves the `changed` drafts. If one fails, those before it are put back.
fn save(call: &Call, drafts: Vec<Draft>, changed: &[usize]) -> Result<(), Fault> {
    // Removals go last, so that even a crash loses no moved file.
    let mut order = changed.to_vec();
    order.sort_by_key(|&at| matches!(drafts[at].content, Content::Absent));
    let folders = order.iter().flat_map(|&at| drafts[at].missing_folders());
    let new_folders = BTreeSet::from_iter(folders.map(PathBuf::from));
    let failed = order.iter().enumerate().find_map(|(count, &at)| {
        save_one(call, &drafts[at], &drafts[drafts[at].origin]).err().map(|error| (count, error))
    });
    let Some((count, error)) = failed else { return Ok(()) };

    let mut left = Vec::new();
    for (at, Draft { target, held, .. }) in drafts.into_iter().enumerate() {
        if order[..count].contains(&at) && put_back(call, held).is_err() {
            left.push(format!("`{}`", target.name));
        }
    }
    remove_unused(&new_folders);
    let text = match &left[..] {
        [] if error.kind() == CONTENDED => return Err((order[count], error)),
        [] => format!("{error}. No file was changed"),
        _ => format!("{error}. These could not be put back, and stay changed: {}", left.join(", ")),
    };
    Err((order[count], io::Error::other(text)))
}

fn save_one(call: &Call, draft: &Draft, origin: &Draft) -> io::Result<()> {
    let Held { claim, buffer, .. } = &draft.held;
    let bytes = match &draft.content {
        Content::Absent => return claim.remove(),
        Content::Text(document) => buffer.save(call, claim, document).map(|()| document.bytes()),
        Content::Binary => {
            let bytes = origin.held.claim.bytes().unwrap_or_default();
            claim.save(bytes, &call.shared.settings.layers_dir).map(|()| bytes)
        }
    }?;
    if let Some(moved) = origin.held.claim.existing().filter(|_| !std::ptr::eq(draft, origin)) {
        moved.lend_properties(claim.path());
    }
    if draft.knowledge == Knowledge::Whole {
        call.shared.seen.saw(call.agent, claim.path(), Fingerprint::of(bytes), 1..u64::MAX);
    }
    Ok(())
}

fn put_back(call: &Call, Held { claim, present, .. }: Held) -> io::Result<()> {
    let (path, earlier) = (claim.path(), claim.give_up());
    let claim = Claim::take(path)?;
    let Some(earlier) = earlier else { return claim.remove() };
    match present {
        Some(Present { document, knowledge }) => {
            Buffer::of(call, path, claim.bytes(), None).save(call, &claim, &document)?;
            if knowledge == Knowledge::Whole {
                let content = Fingerprint::of(document.bytes());
                call.shared.seen.saw(call.agent, path, content, 1..u64::MAX);
            }
        }
        None => claim.save(earlier.bytes(), &call.shared.settings.layers_dir)?,
    }
    earlier.lend_properties(path);
    Ok(())
}
