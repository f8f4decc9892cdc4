//! Calls a person who is away from the session: by their hooks, and on their desktop.

use std::{env, path::PathBuf, sync::Arc, time::Duration};

use musher_host::{Program, task::blocking};
use musher_protocol::{AgentId, HookPoint};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::Workspace;

/// How long the desktop has to take a notification.
const DESKTOP_LIMIT: Duration = Duration::from_secs(5);
const IS_MACOS: bool = cfg!(target_os = "macos");

impl Workspace {
    /// Runs the `attention` hooks with `details`, and returns a warning for each that fails.
    pub async fn run_attention_hooks(
        &self,
        agent: AgentId,
        details: Value,
        cancel: &CancellationToken,
    ) -> Vec<String> {
        let shell = self.shell("attention", agent, &self.shared.settings.workspace, details);
        self.tell_hooks(HookPoint::Attention, &shell, "When you were to be called", cancel).await
    }

    /// Shows a notification, if there is a desktop that takes one.
    pub async fn notify_desktop(&self, title: &str, text: &str, cancel: &CancellationToken) {
        let workspace = Self { shared: Arc::clone(&self.shared) };
        let Some(notifier) = blocking(move || workspace.notifier()).await else { return };
        let program = Program::new(notifier).withhold(&self.shared.settings.guarded.variables);
        _ = program.args(arguments(title, text)).output(DESKTOP_LIMIT, 0, cancel).await;
    }

    /// It runs outside the sandbox, so one that an agent could have written is passed over.
    fn notifier(&self) -> Option<PathBuf> {
        let name = if IS_MACOS { "osascript" } else { "notify-send" };
        let is_users = |path: &PathBuf| path.is_absolute() && !self.shared.network.is_agents(path);
        let path = env::var_os("PATH")?;
        let mut places = env::split_paths(&path).map(|folder| folder.join(name)).filter(is_users);
        places.find(|place| place.is_file())
    }
}

/// The words stay arguments, and are never read as a script, an option or markup.
fn arguments(title: &str, text: &str) -> Vec<String> {
    if IS_MACOS {
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of \
                      argv)\nend run";
        return ["-e", script, "--", title, text].map(String::from).into();
    }
    let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\\", "\\\\")];
    let text = escapes.iter().fold(text.to_owned(), |text, (raw, safe)| text.replace(raw, safe));
    ["--app-name=Musher", "--", title, &text].map(String::from).into()
}
