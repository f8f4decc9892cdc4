//! The `grep` tool.

use std::{
    io::{self, Read},
    ops::ControlFlow,
    path::Path,
};

use globset::GlobSet;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::types::{Types, TypesBuilder};
use musher_host::{door, open};
use musher_protocol::{BuiltinTool, Habits, ToolKind, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    lines::Lines,
    walk::{Findings, compile_glob, walk},
};
use crate::{
    encoding::{Encoding, Format, NAME_IT, SNIFF_BYTES},
    target::{self, Names},
    tool::{Call, Tool, ToolResult},
    watch::Watch,
};

/// Matching lines, or files, in one result.
const MAX_MATCHES: usize = 200;
/// Lines shown on each side of a match.
const MAX_CONTEXT: usize = 500;
/// The longest line that is searched, or the largest file if matches may span lines. Any other file
/// is reported as not searched.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Memory for the compiled pattern, and again for its cache.
const MAX_REGEX_BYTES: usize = 16 << 20;

const NAME: &str = "grep";

/// Search file contents with a ripgrep regex; `(?i)` ignores case. Returns path:line:text, up to
/// 200 matches, with `context` lines around each. `path` is a file or directory; `include` is a glob
/// such as `*.rs`, or `!*.md` to exclude. With `multiline`, `.` matches line ends too. Skips binary
/// files and what glob skips.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grep {
    pattern: String,
    path: Option<String>,
    include: Option<String>,
    context: Option<usize>,
    output: Option<Output>,
    multiline: Option<bool>,
    encoding: Option<String>,
    // Models give these out of habit. They are not worth their bytes in every request.
    #[schemars(skip)]
    before: Option<usize>,
    #[schemars(skip)]
    after: Option<usize>,
    #[schemars(skip)]
    ignore_case: Option<bool>,
    #[schemars(skip)]
    literal: Option<bool>,
    #[schemars(skip)]
    file_type: Option<String>,
    #[schemars(skip)]
    limit: Option<usize>,
    #[schemars(skip)]
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema, Clone, Copy, Default, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Output {
    #[default]
    Lines,
    Files,
    Count,
}

fn habits(call: &mut Habits<'_>) {
    call.path().rename("path", &["dir_path"]).rename("pattern", &["query", "regex"]);
    call.rename("include", &["glob", "include_pattern"]).rename("file_type", &["type"]);
    call.rename("context", &["-C"]).rename("before", &["-B"]).rename("after", &["-A"]);
    call.rename("ignore_case", &["-i", "case_insensitive", "ignoreCase"]);
    call.convert("ignore_case", &["case_sensitive"], |it| Some((!it.as_bool()?).into()));
    call.rename("literal", &["-F", "fixed_strings"]).rename("limit", &["head_limit"]);
    call.convert("output", &["output", "output_mode"], |it| match it.as_str()? {
        "content" => Some("lines".into()),
        "files_with_matches" => Some("files".into()),
        other => Some(other.into()),
    });
    call.unquote(&["context", "before", "after", "limit", "offset", "ignore_case", "multiline"]);
    call.ignore(&["-n"]);
}

impl Tool for Grep {
    const DECLARATION: BuiltinTool = BuiltinTool::new::<Self>(NAME, ToolKind::Search)
        .subject("pattern")
        .aliases(&[
            "grep_search",
            "search_file_content",
            "textsearch",
            "usages",
            "search",
            "codebase",
        ])
        .habits(habits);

    async fn run(self, call: Call) -> ToolResult {
        Watch::run(call, move |call, watch| search(call, watch, self)).await
    }
}

fn search(call: &Call, watch: &Watch, request: Grep) -> ToolResult {
    let mut search = Search::new(call, watch, &request)?;
    let types = types(request.file_type.as_deref().filter(|name| !name.is_empty()))?;
    let include = request.include.filter(|glob| !glob.is_empty());
    let include = include.as_deref().map(Include::new).transpose()?;
    let start = request.path.filter(|path| !path.is_empty());
    let root = target::readable(call, NAME, start.as_deref().unwrap_or("."))?;
    let failure = |error| target::failure(call, "search", &root, &error);
    let limit = request.limit.filter(|&limit| limit > 0).unwrap_or(MAX_MATCHES);
    let mut findings = Findings::new(limit.min(MAX_MATCHES));
    findings.to_skip = request.offset.unwrap_or(0);

    let kind = door::inspect(&root).map_err(failure)?.file_type();
    if !kind.is_dir() {
        open::require_regular(kind).map_err(failure)?;
        if !search.file(&root, &mut findings).map_err(failure)? {
            return Err(failure(io::Error::other("it is a binary file")));
        }
        return Ok(search.finish(findings));
    }
    walk(call, watch, &root, &mut findings, |path, kind, findings| {
        let is_wanted = kind.is_file()
            && !types.matched(path, false).is_ignore()
            && include.as_ref().is_none_or(|include| include.admits(path, &root, &search.names));
        if !is_wanted {
            return ControlFlow::Continue(());
        }
        if search.file(path, findings).is_err() {
            findings.unreadable += 1;
        }
        findings.flow()
    });
    Ok(search.finish(findings))
}

/// The files of one of ripgrep's types, or else all.
fn types(name: Option<&str>) -> ToolResult<Types> {
    let Some(name) = name else { return Ok(Types::empty()) };
    let types = TypesBuilder::new().add_defaults().select(name).build();
    Ok(types.map_err(|error| format!("{error}. Give a glob as `include` instead."))?)
}

struct Include {
    matcher: GlobSet,
    is_negated: bool,
}

impl Include {
    fn new(include: &str) -> ToolResult<Self> {
        let negated = include.strip_prefix('!');
        let glob = negated.unwrap_or(include);
        let matcher = compile_glob(glob.trim_start_matches("./"), glob.contains('/'))?;
        Ok(Self { matcher, is_negated: negated.is_some() })
    }

    /// Models write the glob from the searched directory or from the workspace, so both count.
    fn admits(&self, path: &Path, root: &Path, names: &Names) -> bool {
        let is_match = path.strip_prefix(root).is_ok_and(|below| self.matcher.is_match(below))
            || self.matcher.is_match(names.of(path));
        is_match != self.is_negated
    }
}

struct Search<'a> {
    watch: &'a Watch,
    names: Names,
    matcher: RegexMatcher,
    searcher: Searcher,
    output: Output,
    encoding: Option<Encoding>,
    /// Whether the pattern would miss its text in another encoding than UTF-8.
    needs_encoding: bool,
    /// The first file in which it may have.
    undecoded: Option<String>,
}

impl<'a> Search<'a> {
    fn new(call: &Call, watch: &'a Watch, request: &Grep) -> ToolResult<Self> {
        let Grep { pattern, context, multiline, .. } = request;
        let encoding = Encoding::named(request.encoding.as_deref())?;
        let compile = |spans_lines: bool| {
            let matcher = RegexMatcherBuilder::new()
                .multi_line(true)
                .crlf(true)
                .line_terminator((!spans_lines).then_some(b'\n'))
                .dot_matches_new_line(*multiline == Some(true))
                .case_insensitive(request.ignore_case == Some(true))
                .fixed_strings(request.literal == Some(true))
                .size_limit(MAX_REGEX_BYTES)
                .dfa_size_limit(MAX_REGEX_BYTES)
                .build(pattern);
            matcher.map(|matcher| (matcher, spans_lines))
        };
        // A pattern with a line end in it can mean only one thing.
        let compiled = compile(*multiline == Some(true)).or_else(|_| compile(true));
        let (matcher, spans_lines) = compiled.map_err(|error| {
            format!("`pattern` is not valid: {error}\nPut `\\` before a literal ( [ {{ * + ? or |.")
        })?;
        let output = request.output.unwrap_or_default();
        let around = |side: Option<usize>| match output {
            Output::Lines => side.or(*context).unwrap_or(0).min(MAX_CONTEXT),
            Output::Files | Output::Count => 0,
        };
        let searcher = SearcherBuilder::new()
            .bom_sniffing(false)
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .multi_line(spans_lines)
            .before_context(around(request.before))
            .after_context(around(request.after))
            .build();

        let (names, needs_encoding) = (Names::new(call), encoding.is_none() && !pattern.is_ascii());
        Ok(Self {
            watch,
            names,
            matcher,
            searcher,
            output,
            encoding,
            needs_encoding,
            undecoded: None,
        })
    }

    fn finish(self, findings: Findings) -> ToolOutput {
        let mut output = findings.finish();
        let note = |name| format!("\n[`{name}` is not UTF-8. To search such a file, {NAME_IT}.]");
        output.text.extend(self.undecoded.map(note));
        output
    }

    /// Searches one file, and says whether it was text.
    fn file(&mut self, path: &Path, findings: &mut Findings) -> io::Result<bool> {
        let Self { watch, names, matcher, searcher, output, encoding, needs_encoding, undecoded } =
            self;
        let (file, head) = (open::for_reading(path)?, &mut Vec::with_capacity(SNIFF_BYTES));
        let is_whole = (&file).take(SNIFF_BYTES as u64).read_to_end(head)? < SNIFF_BYTES;
        let Some(format) = Format::sniff(head, *encoding) else {
            return Ok(false);
        };
        let is_utf8 = || str::from_utf8(head).err().is_none_or(|it| it.error_len().is_none());
        if *needs_encoding && format.is_assumed && !is_utf8() {
            undecoded.get_or_insert_with(|| names.of(path));
        }
        let rest = watch.reader((&file).take(if is_whole { 0 } else { u64::MAX }));
        let mut text = format.stream(head, rest);
        if searcher.multi_line() {
            text = Box::new(io::Cursor::new(with_plain_line_ends(text)?));
        }
        let (matcher, name) = (&*matcher, &|| names.of(path));
        if *output == Output::Lines {
            searcher.search_reader(
                matcher,
                text,
                Lines { name, matcher, findings, is_apart: true },
            )?;
            return Ok(true);
        }
        let (mut count, spans_lines) = (0, searcher.multi_line());
        let counter = sinks::Bytes(|_, lines| {
            count += if spans_lines { lines.split_inclusive(|&it| it == b'\n').count() } else { 1 };
            Ok(*output == Output::Count)
        });
        searcher.search_reader(matcher, text, counter)?;
        match output {
            _ if count == 0 => {}
            Output::Count => _ = findings.push(&format!("{}:{count}", name())),
            Output::Files | Output::Lines => _ = findings.push(&name()),
        }
        Ok(true)
    }
}

/// All of `text`, with LF for each CRLF, so that `\n` in a pattern finds either.
fn with_plain_line_ends(text: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if text.take(MAX_LINE_BYTES as u64).read_to_end(&mut bytes)? == MAX_LINE_BYTES {
        let limit = MAX_LINE_BYTES >> 20;
        return Err(io::Error::other(format!("a search across lines takes only {limit} MiB")));
    }
    bytes.dedup_by(|next, last| {
        let is_pair = [*last, *next] == *b"\r\n";
        *last = if is_pair { b'\n' } else { *last };
        is_pair
    });
    Ok(bytes)
}
