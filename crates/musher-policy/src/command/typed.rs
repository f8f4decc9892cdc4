//! Judging what an agent types into a command's terminal.
//!
//! Whatever allowed the command did not cover its input, and any program may hand that to a shell.

use std::path::PathBuf;

use musher_protocol::{Mode, Rights};

use super::{Placement, closest, consent, files};
use crate::{
    Policy, Verdict,
    bash::{pattern::Fit, script::Script},
    path::Scope,
};

/// How a running command was started.
#[derive(Debug, Clone)]
pub struct Started {
    /// Its command line.
    pub command: String,
    /// Relative to the workspace.
    pub directory: PathBuf,
    /// Whether a sandbox confines it.
    pub placement: Placement,
    /// The mode for which that sandbox was made.
    pub mode: Mode,
}

impl Policy {
    /// Judges `text`, which starts with all that was typed before on the same line. No answer is
    /// remembered, since the same keys can mean something else the next time.
    pub fn typed(&self, text: &str, job: &Started, rights: &Rights) -> Verdict {
        let is_sandboxed = job.placement == Placement::Sandboxed;
        let ask = |reason: &str| Verdict::ask(reason, Vec::new(), rights);
        let by_mode = match rights.mode {
            Mode::ReadOnly if !is_sandboxed || job.mode != Mode::ReadOnly => {
                Verdict::read_only("typing into a command that may change things")
            }
            Mode::ReadOnly | Mode::Yolo => Verdict::Allow,
            _ if job.placement != Placement::Outside
                && consent::allows_everything(&self.0.allow) =>
            {
                Verdict::Allow
            }
            _ if !is_sandboxed => ask("The job runs outside the sandbox, with all your rights."),
            Mode::Ask => ask("The mode `ask` asks before each input to a job."),
            Mode::Auto => Verdict::Allow,
        };

        let script = Script::parse(text);
        let mut verdict = by_mode.and(self.by_name("bash", rights));
        let denied = closest(&self.0.deny, &script);
        if let Some((Fit::Yes, action, rule)) = &denied {
            return Verdict::forbidden(action, rule);
        }
        if let Some((_, action, rule)) = closest(&self.0.ask, &script)
            && rights.mode != Mode::Yolo
        {
            verdict = verdict.and(ask(&format!("The rule `{rule}` asks before {action}.")));
        }
        let scope = Scope::of_commands(self, rights);
        let by_paths = files::judge(&script, &job.directory, &scope, is_sandboxed);
        // A shell has a directory, variables and a history that one line does not show.
        let doubt = if Script::parse(&job.command).obstacle.is_some() {
            Some("the job may run its input as commands")
        } else if text.lines().any(is_edited) {
            Some("it edits its own line")
        } else {
            (denied.is_some() || by_paths.is_none()).then_some("it could come to match one")
        };
        if let Some(doubt) = doubt.filter(|_| self.has_rules_for_commands(rights.mode)) {
            let reason = format!("The input cannot be checked against the rules: {doubt}.");
            verdict = verdict.and(match rights.mode {
                Mode::Yolo => Verdict::Deny(reason + " Run each command with bash instead."),
                Mode::ReadOnly | Mode::Ask | Mode::Auto => ask(&reason),
            });
        }
        verdict.and(by_paths.unwrap_or(Verdict::Allow))
    }
}

/// Whether `line` has both text and keys that could erase, move or complete it. Up and down alone,
/// as in a menu, do not count, and nor does an indent.
fn is_edited(line: &str) -> bool {
    let line = line.replace("\x1b[A", "\x1b").replace("\x1b[B", "\x1b");
    let line = line.trim_start();
    line.contains(char::is_control) && line.contains(|c: char| !c.is_control() && c != ' ')
}
