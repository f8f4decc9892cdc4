//! Sends what the person wrote: as a prompt, a steer, or a further task for a child that has ended.

use musher_protocol::{
    AgentId, Mode,
    api::{PromptSubmit, SessionConfigure, SessionSteer, SubagentResume, SubagentSteer},
};
use musher_view::Tone;

use super::{App, Call, Effect, Focus, exchange::Draft};

const HOW_TO_DETACH: &str =
    "\nctrl+c clears the editor and its attachments; ↑ then brings the text back.";

/// When a working agent is to hear it.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timing {
    #[default]
    NextTurn,
    Now,
    AfterAnswer,
}

impl App {
    pub(super) fn submit(&mut self, timing: Timing) {
        // A long paste is somebody else's text, so an `@` in it attaches nothing.
        let mentions = mentions(self.editor.field.text());
        let is_for_shell = self.is_writing_command();
        if matches!(self.editor.field.text().trim(), "" | "!") {
            if !self.editor.attachments.is_empty() {
                self.tell(Tone::Warning, "Say what to do with the attachments.");
            }
            return;
        }
        let text = self.editor.take();
        self.editor.remember(text.clone());
        self.effects.push(Effect::Remember(text.clone()));
        match parse_command(&text) {
            _ if is_for_shell => self.run_in_shell(text),
            Some((name, arguments)) => self.run_command(name, arguments, &text),
            None => self.say(self.agent().id, text, mentions, timing),
        }
    }

    /// Takes a prompt or a slash command, as if the person had typed it. While something has yet to
    /// be chosen, it waits in the editor.
    pub fn prompt(&mut self, text: &str) {
        // It may be text that a script passed on, so it is never a shell command.
        self.editor.set(&if text.starts_with('!') { format!(" {text}") } else { text.into() });
        if matches!(self.focus, Focus::Editor) {
            self.submit(Timing::NextTurn);
        }
    }

    pub(super) fn say(&mut self, id: AgentId, text: String, mentions: Vec<String>, timing: Timing) {
        let attachments = std::mem::take(&mut self.editor.attachments);
        let (is_live, now) = (self.model.agent(id).is_live(), timing == Timing::Now);
        let draft = Draft { text: text.clone(), attachments: attachments.clone() };
        let is_steer = !id.is_root() || (now && is_live && attachments.is_empty());
        if is_steer && !mentions.is_empty() {
            self.tell(Tone::Warning, "That went as text: @ attaches only to the root's prompts.");
        }
        let call = match id.as_subagent() {
            None if self.model.root().model.is_empty() && self.model.root().progress.is_none() => {
                self.choose_provider();
                Err("Choose a model first.")
            }
            None if is_steer => {
                Ok(Call::new(SessionSteer { text, now: Some(true), steer_id: None }))
            }
            None => {
                let (urls, files) = attachments.into_iter().partition(|it| is_url(it));
                let queue = Some(timing == Timing::AfterAnswer);
                let text = text + &self.plan_edit().unwrap_or_default();
                let prompt = PromptSubmit { text, files: Some(files), urls: Some(urls), queue };
                Ok(Call { mentions, ..Call::new(prompt) })
            }
            Some(_) if !attachments.is_empty() => {
                Err("Only the root takes attachments. Name the file for this agent to read.")
            }
            Some(_) if is_live => {
                let (subagent_id, now) = (id.into(), Some(now));
                Ok(Call::new(SubagentSteer { subagent_id, text, now, steer_id: None }))
            }
            Some(_) => Ok(Call::new(SubagentResume { subagent_id: id.into(), text })),
        };
        match call {
            Ok(call) if is_live => {
                self.keep_sent(draft.clone(), timing);
                self.call(call.keeping(draft));
            }
            Ok(call) => self.call_after_command(call.keeping(draft)),
            Err(cause) => self.give_back(Some(draft), cause),
        }
        self.transcript.follow();
    }

    pub(super) fn give_back(&mut self, draft: Option<Draft>, cause: &str) {
        let Some(Draft { text, attachments }) = draft else { return self.tell(Tone::Error, cause) };
        let way_out = if attachments.is_empty() { "" } else { HOW_TO_DETACH };
        self.editor.restore(&text);
        self.editor.attachments.extend(attachments);
        self.tell(Tone::Error, format!("{cause}{way_out}"));
    }

    pub(super) fn add_attachment(&mut self, name: &str) {
        let name = match (name.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
            _ => name.to_owned(),
        };
        self.effects.extend((!is_url(&name)).then(|| Effect::CheckFile(name.clone())));
        self.editor.attachments.push(name);
    }

    pub(super) fn refuse_attachment(&mut self, name: &str, cause: &str) {
        self.editor.attachments.retain(|attached| attached != name);
        self.tell(Tone::Error, format!("{name} is not attached: {cause}."));
    }

    pub(super) fn set_mode(&mut self, mode: Mode) {
        if self.session().is_some() || matches!(self.link, super::Link::Opening(_)) {
            self.call(Call::new(SessionConfigure { model: None, mode: Some(mode) }));
        } else {
            (self.model.mode, self.chosen_mode) = (mode, Some(mode));
        }
    }
}

/// The name and the arguments, if `text` is a command and not a path.
fn parse_command(text: &str) -> Option<(&str, &str)> {
    let line = text.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.is_empty() && !name.contains('/')).then(|| (name, arguments.trim()))
}

fn is_url(name: &str) -> bool {
    name.starts_with("http://") || name.starts_with("https://")
}

/// The words of `text` that follow an `@`. One with spaces is written `@"like this"`.
pub fn mentions(text: &str) -> Vec<String> {
    let starts_word =
        |at: usize| text[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    let mut found = Vec::new();
    for (at, _) in text.match_indices('@').filter(|(at, _)| starts_word(*at)) {
        let rest = &text[at + 1..];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next(),
            None => rest.split(char::is_whitespace).next(),
        };
        // A diff's `@@` names nothing.
        found.extend(word.filter(|it| !it.trim_matches('@').is_empty()).map(String::from));
    }
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word_and_may_be_quoted() {
        let found = mentions("@a.rs, me@host.org and @\"my notes.md\" @ @@ (@b.rs) @");
        assert_eq!(found, ["a.rs,", "my notes.md", "b.rs)"]);
    }
}
