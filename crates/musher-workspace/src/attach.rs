//! Files and pages that are given to a task as context.

use std::{
    io::{self, Read},
    ops::RangeInclusive,
    path::Path,
    sync::Arc,
};

use musher_host::{door, open};
use musher_protocol::{AgentId, Attachment, MediaFormat, Mode, Rights, path, text::headline};
use reqwest::Url;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    Effort, Signals, Workspace,
    encoding::{Format, NAME_IT, SNIFF_BYTES},
    extension::hooks,
    fetch::{self, Download},
    target,
    tool::{Call, Halt, ToolResult},
    watch::Watch,
    worktree,
};

/// Files and pages for one task.
const MAX_ATTACHMENTS: usize = 100;
/// Bytes of text in all of them: about a million tokens, which is all that a large model holds.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// Bytes of media in all of them.
const MAX_TOTAL_MEDIA_BYTES: usize = 32 << 20;

/// Entries of a directory that are listed.
const MAX_LISTED_ENTRIES: usize = 1000;

const READ_IT_INSTEAD: &str = "attach less, and name the rest in the task for the agent to read";

/// Who chose what to attach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attacher {
    /// The person, whose naming of a file or host stands for their approval.
    Person,
    /// An agent, which may attach what it could `read` or `fetch` unasked.
    Agent(AgentId),
}

#[derive(Clone, Copy)]
enum Source {
    File,
    Url,
}

impl Workspace {
    /// Loads `files` and then `urls`, in order and each once. The error names the first that fails.
    pub async fn attach(
        &self,
        rights: &Rights,
        by: Attacher,
        files: &[String],
        urls: &[String],
        cancel: &CancellationToken,
    ) -> Result<Vec<Attachment>, String> {
        let count = files.len() + urls.len();
        if count > MAX_ATTACHMENTS {
            return Err(format!(
                "Cannot attach {count} files and pages: the limit is {MAX_ATTACHMENTS}; \
                 {READ_IT_INSTEAD}."
            ));
        }
        if !files.is_empty() {
            worktree::enter(&self.shared, &rights.workspace).await?;
        }
        let mut attachments = Vec::new();
        for (source, names) in [(Source::File, files), (Source::Url, urls)] {
            for (index, name) in names.iter().enumerate() {
                if names[..index].contains(name) {
                    continue;
                }
                let loaded = self.load(source, name, by, rights, cancel).await;
                attachments.push(loaded.map_err(|halt| explain(name, by, halt))?);
                check_totals(&attachments).map_err(|excess| refusal(name, &excess))?;
            }
        }
        Ok(attachments)
    }

    async fn load(
        &self,
        source: Source,
        name: &str,
        by: Attacher,
        rights: &Rights,
        cancel: &CancellationToken,
    ) -> ToolResult<Attachment> {
        let (agent, rights_to_name) = match by {
            // That mode asks nothing, and keeps the deny rules and the guarded paths.
            Attacher::Person => (AgentId::ROOT, Rights { mode: Mode::Yolo, ..rights.clone() }),
            Attacher::Agent(agent) => {
                // Otherwise an agent could get round a hook by having a child sent the file.
                let (tool, arguments) = match source {
                    Source::File => ("read", json!({"path": split_lines(rights, name).0})),
                    Source::Url => ("fetch", json!({"url": name})),
                };
                let arguments = arguments.to_string();
                let passed = self.before_tool(agent, rights, tool, &arguments, cancel).await;
                passed.map_err(hooks::refusal)?;
                (agent, rights.clone())
            }
        };
        let signals = Signals { cancel: cancel.clone(), ..Signals::default() };
        let (shared, rights) = (Arc::clone(&self.shared), rights.clone());
        let call = Call { shared, agent, serial: 0, rights, signals };
        let (file, _) = split_lines(&call.rights, name);
        call.look(Effort::Known, call.files_named_in(file)).await;
        let mut attachment = match source {
            Source::File => load_file(Call { rights: rights_to_name, ..call }, name.into()).await,
            Source::Url => load_url(&call, name, &rights_to_name).await,
        }?;
        // Before a template can escape or cut a value.
        if let Attachment::Text { text, .. } = &mut attachment {
            self.shared.secrets.mask(text);
        }
        Ok(attachment)
    }
}

fn check_totals(attachments: &[Attachment]) -> Result<(), String> {
    let (mut text_bytes, mut media_bytes) = (0, 0);
    for attachment in attachments {
        match attachment {
            Attachment::Text { text, .. } => text_bytes += text.len(),
            Attachment::Media(it) => media_bytes += it.content.as_ref().map_or(0, |it| it.len()),
        }
    }
    if text_bytes > MAX_TEXT_BYTES {
        return Err(too_much("text", MAX_TEXT_BYTES));
    }
    if media_bytes > MAX_TOTAL_MEDIA_BYTES {
        return Err(too_much("media", MAX_TOTAL_MEDIA_BYTES));
    }
    Ok(())
}

fn too_much(kind: &str, limit_bytes: usize) -> String {
    format!("a task takes at most {} MiB of {kind}; {READ_IT_INSTEAD}", limit_bytes >> 20)
}

fn refusal(name: &str, cause: &str) -> String {
    format!("Cannot attach `{}`: {cause}.", headline(name, 300))
}

fn explain(name: &str, by: Attacher, halt: Halt) -> String {
    match halt {
        Halt::Failed(reason) => reason,
        Halt::Denied(refusal) => refusal.text,
        Halt::NeedsApproval(approval) => {
            let fix = match by {
                Attacher::Person => "It redirects there; if you mean that, attach that URL",
                Attacher::Agent(_) => {
                    "Name it in the task instead, and the agent that gets it can ask"
                }
            };
            let question = approval.description.split_whitespace().collect::<Vec<_>>().join(" ");
            refusal(name, &format!("it needs approval ({question}). {fix}"))
        }
    }
}

/// The file that `name` stands for, and the lines of it that a `#L1-9` at its end asks for.
fn split_lines<'a>(rights: &Rights, name: &'a str) -> (&'a str, Option<RangeInclusive<usize>>) {
    match path::with_lines(name) {
        Some((file, lines)) if !rights.workspace.join(name).exists() => (file, Some(lines)),
        _ => (name, None),
    }
}

async fn load_file(call: Call, name: String) -> ToolResult<Attachment> {
    Watch::run(call, move |call, watch| {
        let (file, lines) = split_lines(&call.rights, &name);
        target::parse_path(file).map_err(|_| refusal(&name, "it is not a path"))?;
        let path = target::readable(call, "read", file)?;
        let loaded = read_file(call, watch, &path, name).and_then(|whole| match lines {
            Some(lines) => excerpt(call, &path, whole, lines),
            None => Ok(whole),
        });
        loaded.map_err(|error| target::failure(call, "attach", &path, &error))
    })
    .await
}

fn read_file(call: &Call, watch: &Watch, path: &Path, name: String) -> io::Result<Attachment> {
    let kind = door::inspect(path)?.file_type();
    match kind.is_dir() {
        true if name.ends_with('/') => Ok(Attachment::Text { name, text: listing(call, path)? }),
        true => Err(io::Error::other(
            "it is a directory; attach the files in it, or end its name with `/` to list them",
        )),
        false => {
            open::require_regular(kind)?;
            attachment(name, watch.reader(open::for_reading(path)?))
        }
    }
}

fn listing(call: &Call, directory: &Path) -> io::Result<String> {
    let mut names = target::marked_names(call, directory)?;
    let heading = format!("[A directory of {} entries.]", names.len());
    if names.len() > MAX_LISTED_ENTRIES {
        names.truncate(MAX_LISTED_ENTRIES);
        names.push("[The rest is left out.]".into());
    }
    Ok([vec![heading], names].concat().join("\n"))
}

fn excerpt(
    call: &Call,
    path: &Path,
    whole: Attachment,
    lines: RangeInclusive<usize>,
) -> io::Result<Attachment> {
    let Attachment::Text { name, text } = whole else {
        return Err(io::Error::other("only text has lines"));
    };
    let count = text.lines().count();
    if lines.is_empty() || !(1..=count).contains(lines.start()) {
        return Err(io::Error::other(format!("name a range within its {count} lines")));
    }
    let after = |lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
    let mut part = after(lines.start() - 1)..after(*lines.end());
    // A secret of several lines is masked only where it is whole.
    for secret in call.shared.secrets.of_file(path, &text).places(&text) {
        if secret.start < part.end && part.start < secret.end {
            part = part.start.min(secret.start)..part.end.max(secret.end);
        }
    }
    Ok(Attachment::Text { name, text: text[part].into() })
}

/// The content of `file` as text or media, whichever its first bytes say that it is.
pub fn attachment(name: String, mut file: impl Read) -> io::Result<Attachment> {
    let mut bytes = Vec::new();
    file.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut bytes)?;
    if let Some(format) = MediaFormat::sniff(&bytes) {
        return format.load(name, bytes.as_slice().chain(file)).map(Attachment::Media);
    }
    // UTF-16 takes up to twice the bytes of the text that it becomes.
    let max_bytes = 2 * MAX_TEXT_BYTES;
    let is_too_long = file.take(max_bytes as u64).read_to_end(&mut bytes)? == max_bytes;
    let format = Format::sniff(&bytes, None).ok_or_else(|| {
        io::Error::other("it is neither text nor an image, PDF, sound or video that models take")
    })?;
    if is_too_long {
        return Err(io::Error::other(too_much("text", MAX_TEXT_BYTES)));
    }
    let (mut text, has_strays) = format.text(&bytes);
    if has_strays && format.is_assumed {
        text += &format!("\n[Not valid UTF-8: read the file and {NAME_IT}.]");
    }
    Ok(Attachment::Text { name, text })
}

async fn load_url(call: &Call, name: &str, rights_to_name: &Rights) -> ToolResult<Attachment> {
    let url = Url::parse(name.trim())
        .map_err(|error| refusal(name, &format!("{error}; give a whole http(s) URL")))?;
    match fetch::download(call, &url, rights_to_name).await? {
        Download::Page { is_cut: true, .. } => {
            Err(refusal(name, &format!("the page is too long; {READ_IT_INSTEAD}")).into())
        }
        Download::Page { text, .. } => Ok(Attachment::Text { name: name.into(), text }),
        Download::Media(media) => Ok(Attachment::Media(media)),
    }
}
