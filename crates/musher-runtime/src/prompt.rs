//! A prompt with the files and pages that come with it.

use musher_protocol::{Attachment, Content, Workflow};
use serde::{Deserialize, Serialize};

/// What the root is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    /// What to do.
    pub text: String,
    /// Files to attach, absolute or relative to the session's directory.
    pub files: Vec<String>,
    /// Files that `text` mentions. Unless all can be attached unasked, a warning takes their place.
    pub mentioned: Vec<String>,
    /// Pages to attach.
    pub urls: Vec<String>,
    /// What the person has pasted in, which needs no loading. It stays in this process.
    #[serde(skip)]
    pub pasted: Vec<Attachment>,
    /// Whether a model named the files and pages, so that naming them approves nothing.
    pub is_from_model: bool,
    /// How much of the start of `text` the person typed. That may call up a command.
    pub typed_bytes: usize,
    /// The workflow that it has been found to call up.
    #[serde(skip)]
    pub workflow: Option<Box<Workflow>>,
}

impl Prompt {
    /// The name and the arguments, if it is typed as a command, and the rest of the text.
    pub(crate) fn command(&self) -> Option<(&str, &str, &str)> {
        let (typed, rest) = self.text.split_at_checked(self.typed_bytes)?;
        let line = typed.strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        (!name.is_empty() && !name.contains('/')).then_some((name, arguments, rest))
    }

    pub(crate) fn is_only_text(&self) -> bool {
        [&self.files, &self.mentioned, &self.urls].iter().all(|names| names.is_empty())
            && self.pasted.is_empty()
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Attachments as they follow a prompt or a brief. Text that a template has already put in the
/// system prompt is left out.
pub(crate) fn attached(attachments: Vec<Attachment>, is_text_embedded: bool) -> Content {
    let mut content = Content::default();
    for attachment in attachments {
        match attachment {
            Attachment::Text { .. } if is_text_embedded => {}
            Attachment::Text { name, text } => {
                // Longer than any in the text, so that nothing in a file can end its own block.
                let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
                let fence = "`".repeat(longest.max(2) + 1);
                let text = text.strip_suffix('\n').unwrap_or(&text);
                content.text += &format!("\n\nAttached, {name:?}:\n{fence}\n{text}\n{fence}");
            }
            Attachment::Media(media) => {
                content.text += &format!("\n\nAttached: {:?}", media.name);
                content.media.push(media);
            }
        }
    }
    content
}
