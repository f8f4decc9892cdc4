//! Reads a patch in OpenAI's format.

use musher_protocol::{LineKind, text::headline};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";
const HEADERS: &str = "`*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`";

/// What a patch does to one file.
#[derive(Debug, PartialEq)]
pub(super) struct Section {
    pub(super) path: String,
    pub(super) operation: Operation,
}

#[derive(Debug, PartialEq)]
pub(super) enum Operation {
    Add(String),
    Delete,
    Update { hunks: Vec<Hunk>, move_to: Option<String> },
}

/// Changed lines, and the lines by which to find them.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Hunk {
    /// Lines that come before it, outermost first, such as a class's and then a method's.
    pub(super) anchors: Vec<String>,
    pub(super) lines: Vec<(LineKind, String)>,
    pub(super) ends_file: bool,
}

impl Hunk {
    /// Its text without the lines of one `kind`.
    pub(super) fn without(&self, kind: LineKind) -> String {
        let lines = self.lines.iter().filter(|line| line.0 != kind);
        lines.flat_map(|(_, text)| [text, "\n"]).collect()
    }
}

/// The sections of `patch`, which may be several patches in a row. The error names a line.
pub(super) fn parse(patch: &str) -> Result<Vec<Section>, String> {
    let (mut sections, mut is_open, mut blanks) = (Vec::<Section>::new(), false, 0);
    // Those of an earlier patch take no more lines.
    let mut closed = 0;
    for (number, line) in (1..).zip(patch.trim_start_matches('\u{feff}').lines()) {
        let fault =
            |fix: &str| format!("Line {number} of the patch, `{}`, {fix}", headline(line, 80));
        // A patch of a patch has these words too, after a space, `+` or `-`.
        let bare = if is_open { line.trim_end() } else { line.trim() };
        if let Some(section) = header(bare) {
            sections.push(section);
            is_open = true;
        } else if bare == BEGIN || bare == END {
            (is_open, closed) = (bare == BEGIN, sections.len());
        } else if line.is_empty() {
            // It is a line of the file only if another follows.
            blanks += 1;
            continue;
        } else if let Some(Section { operation, .. }) = sections[closed..].last_mut() {
            operation.take(line, blanks).map_err(fault)?;
        } else if is_open || line.starts_with(['*', '+', '-', '@']) {
            // Anything else is wrapping, such as a code fence.
            return Err(fault(&format!("is in no file's section. Start one with {HEADERS}.")));
        }
        blanks = 0;
    }
    if sections.is_empty() {
        return Err(format!("The patch names no file. After `{BEGIN}`, write {HEADERS}."));
    }
    if is_open {
        return Err(format!("The patch does not end with `{END}`, so it may be cut short."));
    }
    sections.iter_mut().try_for_each(Section::finish)?;
    Ok(sections)
}

fn header(line: &str) -> Option<Section> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let operation = match verb {
        "Add" => Operation::Add(String::new()),
        "Delete" => Operation::Delete,
        "Update" => Operation::Update { hunks: Vec::new(), move_to: None },
        _ => return None,
    };
    Some(Section { path: path.trim().into(), operation })
}

impl Section {
    fn finish(&mut self) -> Result<(), String> {
        let Operation::Update { hunks, move_to } = &mut self.operation else { return Ok(()) };
        hunks.retain(|hunk| !hunk.lines.is_empty());
        let mut lines = hunks.iter().flat_map(|hunk| &hunk.lines);
        if move_to.is_none() && lines.all(|(kind, _)| *kind == LineKind::Context) {
            return Err(format!("The section for `{}` has no line with `+` or `-`.", self.path));
        }
        Ok(())
    }
}

impl Operation {
    /// Adds a `line` that follows some empty ones. The error ends a sentence about that line.
    fn take(&mut self, line: &str, blanks: usize) -> Result<(), &'static str> {
        match self {
            Self::Delete => return Err("follows `*** Delete File`, which takes no lines."),
            Self::Add(_) if line.trim_end() == END_OF_FILE => {}
            Self::Add(content) => {
                let text = line.strip_prefix('+').ok_or("is in a new file, so it needs a `+`.")?;
                content.extend([&"\n".repeat(blanks), text, "\n"]);
            }
            Self::Update { hunks, move_to } => match line.strip_prefix("*** Move to:") {
                Some(path) if move_to.is_none() => *move_to = Some(path.trim().into()),
                _ => take_in_hunk(hunks, line, blanks)?,
            },
        }
        Ok(())
    }
}

fn take_in_hunk(hunks: &mut Vec<Hunk>, line: &str, blanks: usize) -> Result<(), &'static str> {
    let heading = line.strip_prefix("@@");
    let is_full = |hunk: &Hunk| hunk.ends_file || (heading.is_some() && !hunk.lines.is_empty());
    let mut hunk = hunks.pop_if(|hunk| !is_full(hunk)).unwrap_or_default();
    let kinds = [LineKind::Context, LineKind::Removed, LineKind::Added];
    if let Some(heading) = heading {
        // A unified diff has line numbers here, which mean nothing in this format.
        let numbered = heading.split_once("@@").filter(|_| heading.starts_with(" -"));
        let anchor = numbered.map_or(heading.trim_end_matches(" @@"), |(_, rest)| rest).trim();
        hunk.anchors.extend((!anchor.is_empty()).then(|| anchor.into()));
    } else if line.trim_end() == END_OF_FILE {
        hunk.ends_file = true;
    } else if let Some(kind) = kinds.into_iter().find(|kind| line.starts_with(kind.sign())) {
        let blanks = if hunk.lines.is_empty() { 0 } else { blanks };
        hunk.lines.extend(std::iter::repeat_n((LineKind::Context, String::new()), blanks));
        hunk.lines.push((kind, line[1..].into()));
    } else if !line.starts_with("\\ No newline") {
        return Err("must start with a space, `-`, `+` or `@@`.");
    }
    hunks.push(hunk);
    Ok(())
}
