//! The `lsp` tool.

use std::time::Duration;

use musher_peers::lsp::{Answer, Position, Question, Source};
use musher_protocol::{BuiltinTool, ToolKind, ToolOutput, text::headline};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::{NAME, launch, listing, sentence};
use crate::{
    shared::Shared,
    target,
    tool::{CUT_OFF, Call, Tool, ToolResult},
    watch::Watch,
};

/// Lines that an error about a wrong `line` offers in its place.
const MAX_OFFERED_LINES: usize = 10;
/// Places of a name that are asked about. The first may be in a comment or a string.
const MAX_PLACES: usize = 20;
/// After this no further place is asked about.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(60);

/// Ask the language server about a source file. definition, references and hover need `symbol`, a
/// name as written there, and its `line`. symbols outlines the file, or finds `symbol` in the
/// workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lsp {
    action: Action,
    path: String,
    symbol: Option<String>,
    line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Definition,
    References,
    Hover,
    Symbols,
    Diagnostics,
}

impl Tool for Lsp {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Search)
        .subject("path")
        .habits(|call| _ = call.path());

    /// Only if a server may start. None is started to find that out.
    fn is_offered(shared: &Shared) -> bool {
        shared.settings.extensions.language_servers.iter().any(|server| !server.needs_trust)
    }

    async fn run(self, call: Call) -> ToolResult {
        let given = self.path.clone();
        let source = Watch::run(call.clone(), move |call, _| {
            let path = target::readable(call, NAME, &given)?;
            let text =
                listing::load(&path).map_err(|it| target::failure(call, "read", &path, &it))?;
            Ok(Source { path, text: text.into() })
        })
        .await?;
        let server = launch::server_for(&call.shared, &source.path)
            .ok_or("No language server takes this kind of file. Use grep and read.")?;
        let mut questions = self.questions(&source.text)?.into_iter();
        let asking = async {
            if let Some(refusal) = launch::refusal(&call, server, &source.path).await {
                return ToolResult::Err(sentence(server, refusal).into());
            }
            let failed = |error: String| sentence(server, &error);
            let connected = launch::connect(&call, server).await.map_err(failed)?;
            let give_up_at = Instant::now() + MAX_SEARCH_TIME;
            let (mut text, mut is_partial) = (String::new(), false);
            for question in questions.by_ref().take(MAX_PLACES) {
                let Answer { findings, is_partial: is_indexing } =
                    connected.ask(&source, question).await.map_err(failed)?;
                text = Watch::run(call.clone(), move |call, _| Ok(listing::of(call, &findings)))
                    .await?;
                is_partial = is_indexing;
                if !text.is_empty() || Instant::now() >= give_up_at {
                    break;
                }
            }
            Ok((text, is_partial))
        };
        let (mut text, is_partial) = tokio::select! {
            answer = asking => answer?,
            () = call.signals.cancel.cancelled() => return Err(CUT_OFF.into()),
            () = call.signals.detach.cancelled() => return Err(CUT_OFF.into()),
        };
        if text.is_empty() {
            text += match questions.next() {
                Some(_) => {
                    "Nothing found at the first uses of that name. Give a `line` of code with it."
                }
                None => "Nothing found.",
            };
        }
        if is_partial {
            text += "\n[The server is still indexing, so there may be more]";
        }
        Ok(ToolOutput::text(text))
    }
}

impl Lsp {
    /// What to ask, in order, until there is an answer.
    fn questions(&self, text: &str) -> Result<Vec<Question>, String> {
        // Models that must fill in every argument leave the unused ones empty.
        let symbol = self.symbol.as_deref().map(str::trim).filter(|symbol| !symbol.is_empty());
        let at_each_place = |question: fn(Position) -> Question| {
            let symbol = symbol.ok_or("This action needs `symbol`, a name in the file.")?;
            let places = locate(text, symbol, self.line.filter(|&line| line > 0))?;
            Ok(places.into_iter().map(question).collect())
        };
        match self.action {
            Action::Definition => at_each_place(Question::Definition),
            Action::References => at_each_place(Question::References),
            Action::Hover => at_each_place(Question::Hover),
            Action::Symbols => {
                Ok(vec![symbol.map_or(Question::Outline, |it| Question::Search(it.into()))])
            }
            Action::Diagnostics => Ok(vec![Question::Diagnostics]),
        }
    }
}

/// Where `symbol` stands as a whole word, on `line` if there is one. Of `a.b`, that is `b`. One
/// place more than [`MAX_PLACES`] stands for all the rest.
fn locate(text: &str, symbol: &str, line: Option<usize>) -> Result<Vec<Position>, String> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let columns = |line: &str| {
        let is_whole = |&start: &usize| {
            let (before, after) = (&line[..start], &line[start + symbol.len()..]);
            !(before.ends_with(is_word) && symbol.starts_with(is_word)
                || after.starts_with(is_word) && symbol.ends_with(is_word))
        };
        line.match_indices(symbol).map(|(start, _)| start).filter(is_whole).collect::<Vec<_>>()
    };
    let last_part = symbol.trim_end_matches(['.', ':']).rfind(['.', ':']).map_or(0, |at| at + 1);
    let (mut offset, mut places, mut elsewhere) = (0, Vec::new(), Vec::new());
    for (number, content) in (1..).zip(text.split_inclusive('\n')) {
        let columns = columns(content);
        if line.is_none_or(|line| line == number) {
            let wanted = columns.iter().take(MAX_PLACES + 1 - places.len());
            places.extend(wanted.map(|at| Position::after(&text[..offset + at + last_part])));
        } else if !columns.is_empty() {
            elsewhere.push(number);
        }
        offset += content.len();
    }
    if !places.is_empty() {
        return Ok(places);
    }
    let symbol = headline(symbol, 100);
    let Some(line) = line.filter(|_| !elsewhere.is_empty()) else {
        return Err(format!("`{symbol}` is not in this file. Give a name as it is written there."));
    };
    elsewhere.sort_by_key(|number| number.abs_diff(line));
    let nearest: Vec<_> = elsewhere.iter().take(MAX_OFFERED_LINES).map(usize::to_string).collect();
    Err(format!("`{symbol}` is not on line {line}. Lines that have it: {}.", nearest.join(", ")))
}
