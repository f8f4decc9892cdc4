//! Files as the person's editor holds them, saved or not.
//!
//! The editor is asked only about a path that the rules have let through, and has no say in what
//! may be read or changed.

use std::{io, path::Path, time::Duration};

use futures_util::future::BoxFuture;
use musher_host::open;
use musher_protocol::text::headline;
use tokio::{runtime::Handle, time::timeout};

use super::{document::Document, save::Claim};
use crate::{encoding::Encoding, tool::Call};

/// The largest file that is loaded whole, and so can count as read. Larger ones are streamed.
pub(super) const MAX_LOADED_BYTES: usize = 1 << 20;

/// How long the editor has to give a buffer, and to take one.
const EDITOR_PATIENCE: Duration = Duration::from_secs(10);
/// Characters of the editor's refusal that the model is told.
const MAX_REFUSAL_CHARS: usize = 300;

/// What the editor said of one file.
pub(super) enum Buffer {
    /// There is no editor, or the file is not one for it.
    Unasked,
    /// It did not answer in time.
    Silent,
    /// It gave no text.
    Absent,
    Open {
        /// In the editor's own form, which may have other line ends than the file.
        given: Document,
        /// What saving would put in the file, if that differs from what is there.
        unsaved: Option<Document>,
    },
}

impl Buffer {
    /// Asks about the file at a judged `path`, which holds `saved` in the encoding `named`.
    /// It blocks.
    pub(super) fn of(
        call: &Call,
        path: &Path,
        saved: Option<&[u8]>,
        named: Option<Encoding>,
    ) -> Self {
        let settings = &call.shared.settings;
        // The editor's protocol carries only Unicode, and it knows nothing of worktrees.
        let is_plain = |bytes: &[u8]| bytes.len() <= MAX_LOADED_BYTES && is_plain_text(bytes);
        let Some(buffers) = settings.buffers.as_ref().filter(|_| {
            path.starts_with(&settings.workspace)
                && !path.starts_with(&settings.worktrees_dir)
                && saved.is_none_or(is_plain)
                && named.is_none_or(|named| named == Encoding::UTF_8)
        }) else {
            return Self::Unasked;
        };
        let text = match wait(call, buffers.read(settings.session, path)) {
            None => return Self::Silent,
            // Some editors give an empty text for a file that does not exist.
            Some(Some(text)) if saved.is_some() || !text.is_empty() => text,
            Some(_) => return Self::Absent,
        };
        let given = Document::create(&text);
        let unsaved = match saved.and_then(|bytes| Document::decode(bytes.to_vec(), None)) {
            Some(saved) if is_same(&saved, &given) => {
                call.shared.synced.remember(path, &text);
                None
            }
            _ if call.shared.synced.is_untouched(path, &text) => None,
            None => Some(given.clone()),
            Some(saved) => saved.rewrite(&text).ok(),
        };
        Self::Open { given, unsaved }
    }

    /// The file's content with the changes that are not saved, if there are any.
    pub(super) fn unsaved(&self) -> Option<&[u8]> {
        match self {
            Self::Open { unsaved, .. } => unsaved.as_ref().map(Document::bytes),
            Self::Unasked | Self::Silent | Self::Absent => None,
        }
    }

    /// What the model should know of a file that it has read.
    pub(super) fn note(&self) -> &'static str {
        match self {
            Self::Open { unsaved: Some(_), .. } => {
                "\n[With the user's unsaved changes, which commands and searches do not see.]"
            }
            Self::Silent => "\n[As saved: the user's editor did not answer.]",
            Self::Unasked | Self::Absent | Self::Open { .. } => "",
        }
    }

    /// Makes `revised` the content of the buffer, and then of the file. It blocks.
    ///
    /// The editor goes first, because one that saw the file change would load it and then apply the
    /// same change again.
    pub(super) fn save(&self, call: &Call, claim: &Claim, revised: &Document) -> io::Result<()> {
        let (settings, bytes) = (&call.shared.settings, revised.bytes());
        let text = match self {
            Self::Open { given, .. } => {
                let text = given.rewrite(revised.text()).map_err(io::Error::other)?;
                String::from_utf8_lossy(text.bytes()).into_owned()
            }
            Self::Absent => String::from_utf8_lossy(bytes).into_owned(),
            Self::Silent if call.signals.cancel.is_cancelled() => {
                return Err(io::Error::other("the call was cut off"));
            }
            Self::Unasked | Self::Silent => return claim.save(bytes, &settings.layers_dir),
        };
        let Some(buffers) = &settings.buffers else {
            return claim.save(bytes, &settings.layers_dir);
        };
        claim.require_current()?;
        claim.path().parent().map(open::create_directory).transpose()?;
        match wait(call, buffers.write(settings.session, claim.path(), text.clone())) {
            None => Err(io::Error::other(
                "the user's editor did not confirm the change, and may yet make it. Read the file \
                 before you go on",
            )),
            Some(Err(cause)) if matches!(self, Self::Open { .. }) => {
                Err(io::Error::other(format!(
                    "the user's editor refused the change ({})",
                    headline(&cause, MAX_REFUSAL_CHARS)
                )))
            }
            // It has no buffer to keep in step.
            Some(Err(_)) => claim.save(bytes, &settings.layers_dir),
            // If the file is no longer the one that was claimed, the editor has saved it.
            Some(Ok(())) => match claim.save(bytes, &settings.layers_dir) {
                Err(error) if claim.require_current().is_ok() => Err(error),
                _ => {
                    call.shared.synced.remember(claim.path(), &text);
                    Ok(())
                }
            },
        }
    }
}

fn is_plain_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

/// Editors that hold a list of lines leave out the last one's end.
fn is_same(saved: &Document, given: &Document) -> bool {
    let given = given.text().trim_start_matches('\u{feff}');
    saved.text() == given || saved.text().strip_suffix('\n') == Some(given)
}

/// `None` if the time ran out or the call was cut off.
fn wait<T>(call: &Call, answer: BoxFuture<'static, T>) -> Option<T> {
    let bounded = async { timeout(EDITOR_PATIENCE, answer).await.ok() };
    Handle::current().block_on(call.signals.cancel.run_until_cancelled(bounded)).flatten()
}
