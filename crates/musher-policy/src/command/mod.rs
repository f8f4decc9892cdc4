//! Judging a bash command line.

mod consent;
mod files;
mod operands;
mod typed;

use std::path::Path;

use musher_protocol::{Mode, Rights};
pub use operands::absolute_operands;
pub use typed::Started;

use crate::{
    Policy, Verdict,
    bash::{pattern::Fit, script::Script},
    path::Scope,
    rules::Rules,
};

/// Where a command would run. It makes no difference in `yolo`, which has no sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// In the sandbox, which in `read-only` must keep the workspace read-only.
    Sandboxed,
    /// Unconfined, because this system has no sandbox.
    NoSandbox,
    /// Unconfined, because the model asked for that.
    Outside,
}

impl Policy {
    /// Judges a bash command that starts in the agent's workspace. Allowing it never moves it out
    /// of the sandbox.
    pub fn command(&self, command: &str, placement: Placement, rights: &Rights) -> Verdict {
        self.command_in(command, Path::new(""), placement, rights)
    }

    /// As [`Policy::command`], for one that starts in `directory`, relative to the workspace.
    pub fn command_in(
        &self,
        command: &str,
        directory: &Path,
        placement: Placement,
        rights: &Rights,
    ) -> Verdict {
        let is_sandboxed = placement == Placement::Sandboxed;
        let needs_consent = match rights.mode {
            Mode::ReadOnly if !is_sandboxed => {
                return Verdict::read_only("commands that no sandbox confines");
            }
            Mode::ReadOnly | Mode::Yolo => false,
            Mode::Ask => true,
            Mode::Auto => !is_sandboxed,
        };
        let mut verdict = self.by_name("bash", rights);
        let is_ruled = self.has_rules_for_commands(rights.mode);
        let is_at_top = directory.as_os_str().is_empty();
        if !needs_consent && !is_ruled && is_at_top && !self.mentions_special_path(command) {
            return verdict;
        }

        let script = Script::parse(command);
        let grant = consent::exact_grant(command, directory, placement);
        let mut doubt = script.obstacle.clone();
        match closest(&self.0.deny, &script) {
            Some((Fit::Yes, action, rule)) => return Verdict::forbidden(&action, rule),
            Some((_, action, rule)) => {
                doubt.get_or_insert(format!("{action} could come to match the deny rule `{rule}`"));
            }
            None => {}
        }
        if let Some((_, action, rule)) = closest(&self.0.ask, &script) {
            verdict = verdict.and(Verdict::ruled(&action, rule, grant.clone(), rights));
        }
        match files::judge(&script, directory, &Scope::of_commands(self, rights), is_sandboxed) {
            Some(by_paths) => verdict = verdict.and(by_paths),
            None => _ = doubt.get_or_insert_with(|| "it names too many files or folders".into()),
        }
        if let Some(doubt) = doubt.filter(|_| is_ruled) {
            verdict = verdict.and(unjudged(&doubt, grant, rights));
        }
        if needs_consent {
            let allow = if is_sandboxed { &self.0.allow } else { &self.0.own_allow };
            verdict =
                verdict.and(consent::judge(command, &script, directory, placement, allow, rights));
        }
        verdict
    }

    /// Whether a command that cannot be judged might be one that a rule is meant to stop.
    fn has_rules_for_commands(&self, mode: Mode) -> bool {
        let restricts = |rules: &Rules| {
            !rules.commands.is_empty() || !rules.lines.is_empty() || rules.has_paths()
        };
        match mode {
            Mode::ReadOnly | Mode::Ask | Mode::Auto => {
                restricts(&self.0.deny) || restricts(&self.0.ask)
            }
            Mode::Yolo => !self.0.deny.is_empty(),
        }
    }

    /// A cheap test of whether parsing could turn up a guarded, protected or hidden path.
    fn mentions_special_path(&self, command: &str) -> bool {
        let guarded = self.0.guarded.iter().filter_map(|path| path.file_name()?.to_str());
        guarded.chain(["/proc/"]).any(|name| command.contains(name))
            || self.mentions_protected(command)
            || self.mentions_hidden(command)
    }
}

/// The best fit between a command of `script` and one of `rules`: how sure, what, and the rule.
fn closest<'a>(rules: &'a Rules, script: &Script) -> Option<(Fit, String, &'a str)> {
    if let Some(rule) = rules.lines.iter().find(|rule| rule.pattern.is_in(script)) {
        return Some((Fit::Yes, "this command line".into(), &rule.text));
    }
    let fits = script.commands.iter().rev().flat_map(|command| {
        rules.commands.iter().map(move |rule| (rule.pattern.fit(command), command, rule))
    });
    let (fit, command, rule) =
        fits.max_by_key(|(fit, ..)| *fit).filter(|(fit, ..)| *fit != Fit::No)?;
    let program = musher_protocol::text::headline(&command.program, 60);
    Some((fit, format!("this use of `{program}`"), &rule.text))
}

fn unjudged(doubt: &str, grant: String, rights: &Rights) -> Verdict {
    let reason = format!("The command cannot be checked against the rules: {doubt}.");
    match rights.mode {
        Mode::ReadOnly | Mode::Ask | Mode::Auto => Verdict::ask(reason, vec![grant], rights),
        Mode::Yolo => Verdict::Deny(format!(
            "{reason} It was not run. Write it as plain commands, with programs and arguments \
             spelled out."
        )),
    }
}
