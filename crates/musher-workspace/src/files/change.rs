//! The steps that `write`, `edit` and `apply_patch` share: judge, claim, revise, ask, save.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use musher_host::task;
use musher_policy::Verdict;
use musher_protocol::{Details, FileDiff, ToolOutput};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    buffer::Buffer,
    document::{Document, MAX_DIFF_TIME},
    save::{CONTENDED, Claim},
};
use crate::{
    encoding::{Encoding, NAME_IT},
    lsp::edits::Edit,
    secrets::FileSecrets,
    seen::{Fingerprint, Knowledge},
    shell::{Intent, Paths},
    target::{self, Names},
    tool::{Call, Halt, ToolResult},
};

/// How long a change waits for a file that others keep busy.
const MAX_CONTENTION: Duration = Duration::from_secs(30);
/// The pause between attempts doubles up to this.
const MAX_PAUSE: Duration = Duration::from_millis(16);
/// The largest diff that a person is asked to approve.
const MAX_DIFF_BYTES: usize = 1 << 20;

/// The most of a diff that is stored for showing what was changed.
pub(super) const MAX_SHOWN_DIFF_BYTES: usize = 64 << 10;

/// The file that is about to change.
pub(super) struct Present {
    pub(super) document: Document,
    pub(super) knowledge: Knowledge,
}

/// The file as it should be.
pub(super) struct Revised {
    pub(super) document: Document,
    /// What was done, as the start of a sentence that ends with the file's name.
    pub(super) summary: String,
}

/// One call's change to a file.
pub(super) struct Revision {
    pub(super) tool: &'static str,
    /// With [`Intent::Write`] the agent wrote all of the new content, and so knows it.
    pub(super) intent: Intent,
    /// As the call gives it.
    pub(super) path: String,
    pub(super) encoding: Option<Encoding>,
    pub(super) revise: Box<Revise>,
}

/// Gives the new content, or the reason why there is none. It gets `None` where there is no file.
pub(super) type Revise = dyn Fn(&Path, Option<&Present>, &FileSecrets, &CancellationToken) -> io::Result<Revised>
    + Send
    + Sync;

/// The result, and the changes for language servers to check. `None` if somebody else was changing
/// a file.
pub(super) type Attempt = ToolResult<Option<(ToolOutput, Vec<Edit>)>>;

/// A path that a call would change, and that no rule denies.
pub(super) struct Target {
    pub(super) path: PathBuf,
    /// As the model is told it.
    pub(super) name: String,
    pub(super) verdict: Verdict,
    /// The part of `verdict` that is about reading it.
    pub(super) reading: Verdict,
}

/// A file that the call has to itself.
pub(super) struct Held<'a> {
    pub(super) claim: Claim<'a>,
    pub(super) buffer: Buffer,
    /// `None` if it is missing or binary.
    pub(super) present: Option<Present>,
}

impl Target {
    pub(super) fn judge(call: &Call, tool: &str, given: &str, intent: Intent) -> ToolResult<Self> {
        if given.ends_with('/') {
            return Err(format!("`{given}` names a directory. Give the path of a file.").into());
        }
        let paths = Paths::of(&call.shared.shell, &call.rights);
        let located = paths.locate(target::parse_path(given)?, intent)?;
        // Whether an edit matches tells what the file holds, so changing it takes the right to read.
        let (policy, rights) = (&call.shared.policy, paths.rights_for(&located));
        let judged = policy.write(&located, &rights);
        let reading = policy.read(&judged.path, &rights).verdict;
        let verdict = judged.verdict.and(reading.clone());
        call.unless_denied(&verdict, tool)?;
        Ok(Self { name: Names::new(call).of(&judged.path), path: judged.path, verdict, reading })
    }

    pub(super) fn failure(&self, call: &Call, verb: &str, error: &io::Error) -> Attempt {
        if error.kind() == CONTENDED {
            return Ok(None);
        }
        Err(target::failure(call, verb, &self.path, error))
    }
}

impl<'a> Held<'a> {
    pub(super) fn take(call: &Call, path: &'a Path, named: Option<Encoding>) -> io::Result<Self> {
        let claim = Claim::take(path)?;
        let buffer = Buffer::of(call, path, claim.bytes(), named);
        let present = buffer.unsaved().or(claim.bytes()).and_then(|bytes| {
            let knowledge = call.shared.seen.knowledge(call.agent, path, Fingerprint::of(bytes));
            Some(Present { document: Document::decode(bytes.to_vec(), named)?, knowledge })
        });
        Ok(Self { claim, buffer, present })
    }

    pub(super) fn is_binary(&self) -> bool {
        self.present.is_none() && self.buffer.unsaved().or(self.claim.bytes()).is_some()
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.present.as_ref().map(|file| file.document.text())
    }
}

/// The error for a change to a file that is not text.
pub(super) fn binary() -> io::Error {
    io::Error::other(format!("it is a binary file; use a command, or {NAME_IT}"))
}

/// Applies `revision` to whatever its file holds once this call has it to itself.
pub(super) async fn apply(call: Call, revision: Revision) -> ToolResult {
    Box::pin(Paths::prepare(&call.shared.shell, &call.rights, &revision.path)).await;
    let subject = format!("`{}`", revision.path);
    persist(&call, &subject, move |call| attempt(call, &revision)).await
}

/// Repeats an `attempt` to change `subject` until nobody else is in its way.
pub(super) async fn persist(
    call: &Call,
    subject: &str,
    attempt: impl Fn(&Call) -> Attempt + Send + Sync + 'static,
) -> ToolResult {
    let deadline = Instant::now() + MAX_CONTENTION;
    let mut pause = Duration::from_millis(1);
    let job = Arc::new((call.clone(), attempt));
    loop {
        if call.signals.cancel.is_cancelled() {
            return Err(format!("The call was cut off before it changed {subject}.").into());
        }
        // An attempt is never abandoned, so the result tells what really happened.
        let job = Arc::clone(&job);
        if let Some((mut output, edits)) = task::blocking(move || (job.1)(&job.0)).await? {
            output.text.extend(join_all(edits.into_iter().map(|edit| edit.report(call))).await);
            return Ok(output);
        }
        if Instant::now() >= deadline {
            let cause =
                format!("another program kept it locked or changing for {MAX_CONTENTION:?}");
            return Err(format!("Cannot change {subject}: {cause}. Nothing was changed.").into());
        }
        sleep(pause).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

fn attempt(call: &Call, revision: &Revision) -> Attempt {
    let Revision { tool, intent, path: ref given, .. } = *revision;
    let target = Target::judge(call, tool, given, intent)?;
    let Target { path, name, verdict, reading } = &target;
    let may_tell = || call.enforce(reading.clone(), tool, || path.display().to_string());
    let (held, revised) = match prepare(call, path, revision) {
        Ok(prepared) => prepared,
        Err(error) => {
            if error.kind() != CONTENDED {
                may_tell()?;
            }
            return target.failure(call, tool, &error);
        }
    };
    let (Held { claim, buffer, present }, bytes) = (&held, revised.document.bytes());
    if claim.bytes() == Some(bytes) && buffer.unsaved().is_none() {
        may_tell()?;
        let output = ToolOutput::text(format!("`{name}` already has that content."));
        return Ok(Some((output, Vec::new())));
    }
    let diff = || FileDiff::between(name, held.text(), revised.document.text(), MAX_DIFF_TIME);
    approve(call, tool, verdict.clone(), || vec![diff()])?;
    if let Err(error) = buffer.save(call, claim, &revised.document) {
        return target.failure(call, tool, &error);
    }
    let edit = Edit::of(call, path, held.text().unwrap_or_default(), revised.document.text());
    if intent == Intent::Write
        || present.as_ref().is_some_and(|it| it.knowledge == Knowledge::Whole)
    {
        call.shared.seen.saw(call.agent, path, Fingerprint::of(bytes), 1..u64::MAX);
    }
    let output = ToolOutput {
        details: Some(diff().truncated(MAX_SHOWN_DIFF_BYTES).into()),
        files_written: vec![name.clone()],
        ..ToolOutput::text(format!("{} `{name}`.", revised.summary))
    };
    Ok(Some((output, Vec::from_iter(edit))))
}

fn prepare<'a>(
    call: &Call,
    path: &'a Path,
    revision: &Revision,
) -> io::Result<(Held<'a>, Revised)> {
    let held = Held::take(call, path, revision.encoding)?;
    if held.is_binary() {
        return Err(binary());
    }
    let secrets = call.shared.secrets.of_file(path, held.text().unwrap_or_default());
    let revised = (revision.revise)(path, held.present.as_ref(), &secrets, &call.signals.cancel)?;
    Ok((held, revised))
}

/// Goes on only if `verdict` allows the change, or the person has agreed to its `diffs`.
pub(super) fn approve(
    call: &Call,
    tool: &str,
    verdict: Verdict,
    diffs: impl FnOnce() -> Vec<FileDiff>,
) -> ToolResult<()> {
    let details = || {
        let mut files = diffs();
        // An approval holds only while its text stays the same, and another agent's edit further
        // up the file should not make the person answer twice.
        files.iter_mut().flat_map(|file| &mut file.hunks).for_each(|hunk| hunk.start = None);
        Details::Diff { files }
    };
    match call.enforce(verdict, tool, details) {
        Err(Halt::NeedsApproval(approval)) if approval.description.len() > MAX_DIFF_BYTES => {
            Err("This change is too large to show for approval. Make it in parts.".into())
        }
        enforced => enforced,
    }
}
