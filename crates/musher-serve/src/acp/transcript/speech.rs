//! The root's text and reasoning. An editor cannot take back what it has been sent, and deltas can
//! be lost, so each stored reply is compared with what was streamed of it.

use std::mem;

use agent_client_protocol::v1::schema::{ContentChunk, SessionUpdate};
use musher_protocol::Seq;

use super::Transcript;

#[derive(Default)]
pub(super) struct Speech {
    /// The event at which the present message began.
    message: Seq,
    text: String,
    reasoning: String,
    /// The message whose text was the last thing shown. Some editors would run the next into it.
    last_shown: Option<Seq>,
}

impl Speech {
    pub(super) fn break_off(&mut self) {
        self.last_shown = None;
    }

    fn chunk(&self, text: &str) -> ContentChunk {
        ContentChunk::new(text.into()).message_id(&*format!("m{}", self.message))
    }
}

impl Transcript {
    pub(super) fn begin_message(&mut self) {
        self.speech =
            Speech { message: self.seq, last_shown: self.speech.last_shown, ..Speech::default() };
    }

    pub(super) fn stream_text(&mut self, text: &str) {
        let speech = &mut self.speech;
        if text.is_empty() {
            return;
        }
        speech.text += text;
        let chunk = match speech.last_shown.replace(speech.message) {
            Some(message) if message != speech.message => speech.chunk(&format!("\n\n{text}")),
            _ => speech.chunk(text),
        };
        self.updates.push(SessionUpdate::AgentMessageChunk(chunk));
    }

    pub(super) fn stream_reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.speech.reasoning += text;
            self.updates.push(SessionUpdate::AgentThoughtChunk(self.speech.chunk(text)));
        }
    }

    pub(super) fn finish_message(&mut self, reasoning: &str, text: &str) {
        let streamed = mem::take(&mut self.speech.text);
        if streamed.is_empty() {
            let rest = reasoning.strip_prefix(&self.speech.reasoning);
            self.stream_reasoning(rest.unwrap_or_default());
        }
        let rest = text.trim_start().strip_prefix(streamed.trim_start());
        match rest {
            Some(rest) => self.stream_text(rest),
            None if streamed.trim() == text.trim() => {}
            None => {
                self.begin_message();
                self.stream_text(text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use agent_client_protocol::v1::schema::ContentBlock;

    use super::*;

    #[test]
    fn the_whole_reply_is_shown_whichever_deltas_were_lost() {
        for (deltas, shown) in [
            (&["one ", "two"][..], "one two"),
            (&["one "], "one two"),
            (&[], "one two"),
            (&["two"], "two\n\none two"),
        ] {
            let mut transcript = Transcript::new(Default::default(), Default::default());
            deltas.iter().for_each(|delta| transcript.stream_text(delta));
            transcript.seq += 1;
            transcript.finish_message("", "one two");
            let texts = transcript.updates.into_iter().map(|update| match update {
                SessionUpdate::AgentMessageChunk(ContentChunk {
                    content: ContentBlock::Text(it),
                    ..
                }) => it.text,
                other => panic!("{other:?}"),
            });
            assert_eq!(String::from_iter(texts), shown);
        }
    }
}
