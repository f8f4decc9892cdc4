//! Gives the file tools the view that commands have: one `/tmp`, and a worktree at the project's
//! own path.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::OptionFuture;
use musher_host::{Level, TMP, task};
use musher_policy::absolute_operands;
use musher_protocol::{Rights, path};

use super::{Shell, access, setting::Wish};
use crate::layout::Layout;

/// What a tool means to do with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    /// Change a file that exists.
    Edit,
    /// Write a whole file.
    Write,
}

/// One agent's view of the files.
pub(crate) struct Paths<'a> {
    shell: &'a Shell,
    rights: &'a Rights,
    layout: Option<Layout>,
    /// The session's temporary folder, and whether commands see it as `/tmp`.
    temporary: Option<(PathBuf, bool)>,
}

impl<'a> Paths<'a> {
    /// Readies the session's temporary folder, if `given` may be about to create a file there.
    pub(crate) async fn prepare(shell: &Shell, rights: &Rights, given: &str) {
        if !shell.is_unconfined(rights)
            && Path::new(given).starts_with(TMP)
            && !is_real(shell, given.as_ref())
        {
            // Without it the path is the real one, which the policy asks about.
            let _ = shell.sandbox.room().await;
        }
    }

    /// Where the sandbox cannot replace `/tmp`, `command` with the paths there that it names moved to
    /// the session's temporary folder, as the file tools move them. Also gives a note on that.
    pub(super) async fn for_command(
        shell: &Arc<Shell>,
        rights: &Rights,
        command: &str,
        wish: Wish,
    ) -> (String, Vec<String>) {
        let is_confined = !shell.is_unconfined(rights) && wish != Wish::Outside;
        let room = OptionFuture::from(is_confined.then(|| shell.sandbox.room())).await;
        let folder = match room {
            Some(Ok(Some(room))) if room.level() != Level::Namespaces && command.contains(TMP) => {
                room.temporary_folder().display().to_string()
            }
            _ => return (command.into(), Vec::new()),
        };
        let (shell, rights, original) = (Arc::clone(shell), rights.clone(), command.to_owned());
        let note = format!("[This command's {TMP} is {folder}, which is also $TMPDIR.]");
        let script = task::blocking(move || {
            let (paths, mut script) = (Paths::of(&shell, &rights), original.clone());
            // Any other folder's name would need quoting, which depends on where it stands.
            let is_plain = folder.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
            for operand in absolute_operands(&original).into_iter().rev().filter(|_| is_plain) {
                let path = &original[operand.clone()];
                if path.starts_with(TMP)
                    && paths.in_temporary(path.as_ref(), Intent::Edit).is_some()
                {
                    script.replace_range(operand.start..operand.start + TMP.len(), &folder);
                }
            }
            script
        });
        let script = script.await;
        let notes = Vec::from_iter((script != command).then_some(note));
        (script, notes)
    }

    /// It looks at the file system, so it blocks.
    pub(crate) fn of(shell: &'a Shell, rights: &'a Rights) -> Self {
        let room = shell.sandbox.opened().filter(|_| !shell.is_unconfined(rights));
        let temporary =
            room.map(|it| (it.temporary_folder().into(), it.level() == Level::Namespaces));
        Self { shell, rights, layout: Layout::of(&shell.settings, &rights.workspace), temporary }
    }

    /// Where the file that commands know as `given` is.
    pub(crate) fn locate(&self, given: &Path, intent: Intent) -> Result<PathBuf, String> {
        let path = path::tidy(&self.rights.workspace.join(given));
        if given.starts_with("~") {
            return Ok(given.into());
        }
        if let Some(layout) = &self.layout {
            let project = self.shell.project_top();
            let is_worktrees = path.starts_with(layout.root.parent().unwrap_or(&layout.root));
            let own = path.strip_prefix(project).ok().filter(|_| !is_worktrees);
            let own = own.map(|inside| layout.root.join(inside));
            layout.surface_folder(own.as_ref().unwrap_or(&path));
            match (layout.layer_of(own.as_ref().unwrap_or(&path)), intent) {
                (Some(_), Intent::Read) => return Ok(layout.content_of(&own.unwrap_or(path))),
                (Some(layer), Intent::Edit | Intent::Write) => {
                    let layer = layer.display();
                    return Err(format!(
                        "In a worktree, only a command can change the ignored folder `{layer}`."
                    ));
                }
                (None, _) => {}
            }
            if let Some(own) = own {
                return Ok(own);
            }
        }
        Ok(self.in_temporary(&path, intent).unwrap_or_else(|| given.into()))
    }

    fn in_temporary(&self, path: &Path, intent: Intent) -> Option<PathBuf> {
        // Where commands cannot see it as `/tmp`, a result shows the path that they can use.
        let (folder, _) = self.temporary.as_ref()?;
        let inside = path.strip_prefix(TMP).ok()?;
        let top = Path::new(inside.iter().next().unwrap_or_default());
        // The person may name a file that they have put in the real one.
        let is_the_persons = intent != Intent::Write
            && folder.join(top).symlink_metadata().is_err()
            && Path::new(TMP).join(top).symlink_metadata().is_ok();
        let is_mapped = !is_the_persons && !is_real(self.shell, path) && !path.starts_with(folder);
        is_mapped.then(|| folder.join(inside))
    }

    /// The rights by which to judge a change to the located `path`. The temporary folder is as much
    /// the agent's own as its workspace.
    pub(crate) fn rights_for(&self, path: &Path) -> Rights {
        let temporary =
            self.temporary.iter().map(|(folder, _)| folder).find(|it| path.starts_with(it));
        Rights {
            workspace: temporary.unwrap_or(&self.rights.workspace).clone(),
            ..self.rights.clone()
        }
    }

    /// Each folder that [`Paths::locate`] may lead into, and the path that it stands for.
    pub(crate) fn aliases(&self) -> Vec<(PathBuf, PathBuf)> {
        let temporary = self.temporary.iter().filter(|(_, is_tmp)| *is_tmp);
        let temporary = temporary.map(|(folder, _)| (folder.clone(), TMP.into()));
        self.layout.iter().flat_map(Layout::aliases).chain(temporary).collect()
    }
}

/// Whether commands find the host's own file at `path` in `/tmp`, since they need something there.
fn is_real(shell: &Shell, path: &Path) -> bool {
    let top: PathBuf = path.components().take(3).collect();
    let is_inside = top != Path::new(TMP);
    access::needed(shell)
        .iter()
        .any(|it| (is_inside && it.starts_with(&top)) || top.starts_with(it))
}
