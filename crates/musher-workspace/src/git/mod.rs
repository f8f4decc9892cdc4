//! Lets sandboxed commands use git, without letting them change what git runs or lose history.
//!
//! A command gets a [`Guard`] on its repository. With mounts, it works on a draft of the git
//! directory, of which the harmless part is carried back. Without, it works on the real one, and
//! the rest is put right from a copy.

mod copy;
mod draft;
mod guard;
mod index;
mod objects;
mod repository;
mod role;
mod run;
mod settings;
mod tips;

use std::path::PathBuf;

pub(crate) use copy::SET_ASIDE;
pub(crate) use guard::{Guard, Guards};
pub(crate) use index::{IndexEntry, IndexWriter};
pub(crate) use objects::adopt_objects;
pub(crate) use repository::Repository;
pub(crate) use run::{Blob, Change, Git, Kind, fields, path, records, with_settings};
pub(crate) use settings::{Identity, Sifted, sift};
pub(crate) use tips::Tips;

/// Where Musher keeps its refs. No branch is there, so `git push --all` sends none of them.
pub(crate) const OWN_REFS: &str = "refs/musher";

/// How a note on changes that do not last begins. The person is told of these as denials.
pub(crate) const NOT_KEPT: &str = "Not kept";

/// What the model is told of one guard's work.
#[derive(Default)]
struct Notes {
    /// Files and settings that do not last.
    refused: Vec<String>,
    /// Where those went, if the person could have made them.
    set_aside: Option<PathBuf>,
    identity: Identity,
    lines: Vec<String>,
}

impl Notes {
    /// Records the refused part of a change to git's config, and returns the config to keep.
    fn take(&mut self, Sifted { kept, refused, identity }: Sifted) -> Vec<u8> {
        self.refused.extend(refused);
        self.identity.extend(identity);
        kept
    }

    fn finish(mut self) -> Vec<String> {
        if !self.identity.is_empty() {
            self.lines.push("The author is set for this session only, not in git's config.".into());
        }
        if !self.refused.is_empty() {
            let aside = self.set_aside.map(|folder| {
                format!(" If the user made these meanwhile, they are in {}.", folder.display())
            });
            self.lines.push(format!(
                "{NOT_KEPT} in .git: {}. A sandboxed command cannot change git's hooks or settings; \
                 `unsandboxed: true` asks the user.{}",
                crate::tree::list(&self.refused),
                aside.unwrap_or_default()
            ));
        }
        self.lines.iter().map(|line| format!("[{line}]")).collect()
    }
}
