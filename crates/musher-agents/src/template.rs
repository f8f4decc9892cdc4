//! Prompts that are Jinja templates. Nothing is compiled until an agent starts.

use std::{
    error::Error as _,
    io::{self, Write},
    iter,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};
use musher_protocol::{
    Attachment,
    bytes::{Strays, read_file},
    text::nearest,
};

use crate::{
    Problem,
    files::{MAX_FILE_BYTES, is_public_in},
    places::Source,
    problem::Fault,
};

/// Instructions that one rendering may run.
const MAX_STEPS: u64 = 1_000_000;
/// The depth of includes and macro calls, in minijinja's units; an include costs ten.
const MAX_RECURSION: usize = 120;
/// Bytes of output, besides twice those of the attachments.
const MAX_OUTPUT_BYTES: usize = 2 << 20;
/// No snippet can have this name, which is absolute.
const BODY: &str = "/body";
const VARIABLES: [&str; 9] = [
    "provided_files",
    "provided_filepaths",
    "provided_files_summary",
    "current_date",
    "current_time",
    "current_timestamp",
    "current_datetime_friendly",
    "working_directory",
    "project_root",
];

/// Where a template is and what it may include.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Template {
    path: PathBuf,
    first_line: usize,
    snippet_folders: Vec<PathBuf>,
    project: Option<PathBuf>,
    /// Whether an unknown variable is empty, as Oneshot has it, rather than an error.
    is_lenient: bool,
}

/// What a template's variables are made of.
pub(crate) struct Inputs<'a> {
    pub(crate) attachments: &'a [Attachment],
    pub(crate) now: SystemTime,
    pub(crate) working_directory: &'a Path,
    pub(crate) project_root: &'a Path,
}

impl Template {
    pub(crate) fn new(path: &Path, source: &Source, first_line: usize, is_lenient: bool) -> Self {
        let beside = source.folder.with_file_name("snippets");
        let at_root = source.project.as_ref().map(|root| root.join("snippets"));
        let snippet_folders = iter::once(beside).chain(at_root).collect();
        Self {
            path: path.into(),
            first_line,
            snippet_folders,
            project: source.project.clone(),
            is_lenient,
        }
    }

    pub(crate) fn render(&self, body: &str, inputs: &Inputs) -> Result<String, String> {
        let rendered = self.run(body, inputs, self.is_lenient);
        rendered.map_err(|error| self.fault(body, &error).error(&self.path).message)
    }

    /// The first fault in a trial with an attachment or in one without.
    pub(crate) fn check(&self, body: &str) -> Option<Problem> {
        let failure = |is_lenient| {
            [Some("text"), None]
                .into_iter()
                .find_map(|text| self.trial(body, text, is_lenient).err())
        };
        let error = failure(self.is_lenient);
        let is_fatal = error.is_some();
        let fault = self.fault(body, &error.or_else(|| failure(false))?);
        Some(if is_fatal { fault.error(&self.path) } else { fault.warning(&self.path) })
    }

    /// A trial also sees through includes, and is not fooled by a template that only lists names.
    pub(crate) fn embeds_attachments(&self, body: &str) -> bool {
        const MARK: &str = "7391502846";
        self.trial(body, Some(MARK), true).is_ok_and(|prompt| prompt.contains(MARK))
    }

    fn trial(&self, body: &str, text: Option<&str>, is_lenient: bool) -> Result<String, Error> {
        let attachment =
            text.map(|text| Attachment::Text { name: "file.md".into(), text: text.into() });
        let inputs = Inputs {
            attachments: attachment.as_slice(),
            now: SystemTime::UNIX_EPOCH,
            working_directory: Path::new("."),
            project_root: Path::new("."),
        };
        self.run(body, &inputs, is_lenient)
    }

    fn run(&self, body: &str, inputs: &Inputs, is_lenient: bool) -> Result<String, Error> {
        let mut environment = Environment::new();
        environment.set_fuel(Some(MAX_STEPS));
        environment.set_recursion_limit(MAX_RECURSION);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_undefined_behavior(match is_lenient {
            true => UndefinedBehavior::Lenient,
            false => UndefinedBehavior::SemiStrict,
        });
        let template = self.clone();
        environment.set_loader(move |name| template.snippet(name));
        let attached_bytes: usize = texts(inputs.attachments).map(|(_, text)| text.len()).sum();
        let mut output =
            Bounded { bytes: Vec::new(), max_bytes: MAX_OUTPUT_BYTES + 2 * attached_bytes };
        environment
            .template_from_named_str(BODY, body)?
            .render_captured_to(variables(inputs), &mut output)?;
        Ok(String::from_utf8_lossy(&output.bytes).trim().into())
    }

    fn snippet(&self, name: &str) -> Result<Option<String>, Error> {
        let refuse = |cause: &str| Error::new(ErrorKind::BadInclude, format!("`{name}` {cause}"));
        let relative = Path::new(name.trim_start_matches("./"));
        let relative = relative.strip_prefix("snippets").unwrap_or(relative);
        if !relative.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(refuse("is outside snippets/"));
        }
        let mut paths = self.snippet_folders.iter().map(|folder| folder.join(relative));
        let Some(path) = paths.find_map(|path| path.canonicalize().ok()) else { return Ok(None) };
        if self.project.as_ref().is_some_and(|root| !is_public_in(root, &path)) {
            return Err(refuse("is a link out of the project or to a private file"));
        }
        match read_file(&path, MAX_FILE_BYTES, Strays::Guessed) {
            Ok(Some(text)) if text.is_cut => {
                Err(refuse(&format!("is over {} KiB", MAX_FILE_BYTES >> 10)))
            }
            Ok(text) => Ok(text.map(|text| text.content)),
            Err(error) => Err(refuse(&format!("cannot be read: {error}"))),
        }
    }

    /// The line is that of the definition; a fault in a snippet adds the snippet's own.
    fn fault(&self, body: &str, error: &Error) -> Fault {
        let chain = || iter::successors(Some(error), |&error| error.source()?.downcast_ref());
        let line = chain().find(|error| error.name() == Some(BODY)).and_then(Error::line);
        let cause = chain().last().unwrap_or(error);
        // A snippet's syntax error does not say who included it.
        let mentions = |name| body.lines().position(|line| line.contains(name));
        let line = line.or_else(|| Some(mentions(error.name()?)? + 1));
        let place = match (cause.name(), cause.line()) {
            (Some(name), Some(line)) if name != BODY => format!("in the snippet {name}:{line}, "),
            _ => String::new(),
        };
        let fix = match cause.kind() {
            ErrorKind::UndefinedError => undefined(body, cause),
            ErrorKind::TemplateNotFound | ErrorKind::BadInclude => {
                format!("put the file in {}", self.snippet_folders[0].display())
            }
            ErrorKind::OutOfFuel => "it takes too many steps, so shorten its loops".into(),
            ErrorKind::WriteFailure => {
                format!("keep its output under {} MiB", MAX_OUTPUT_BYTES >> 20)
            }
            _ => "fix it, or put literal braces between {% raw %} and {% endraw %}".into(),
        };
        let detail = cause.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let text = format!("the template fails: {place}{}{detail}; {fix}", cause.kind());
        match line {
            Some(line) => Fault::at(self.first_line + line - 1, text),
            None => Fault::whole(text),
        }
    }
}

/// The fix for an undefined value, with the nearest variable if `error` is in `body` itself.
fn undefined(body: &str, error: &Error) -> String {
    let known = format!("the variables are {}", VARIABLES.join(", "));
    let range = error.range().filter(|_| error.name() == Some(BODY));
    let written = range.and_then(|range| body.get(range)).unwrap_or_default();
    let mut words = written.split(|c: char| !c.is_alphanumeric() && c != '_');
    let name = words.find(|word| !word.is_empty()).filter(|name| !VARIABLES.contains(name));
    match name.and_then(|name| Some((name, nearest(name, VARIABLES)?))) {
        Some((name, near)) => format!("for `{name}`, did you mean `{near}`? Otherwise, {known}"),
        None => known,
    }
}

fn texts(attachments: &[Attachment]) -> impl Iterator<Item = (&str, &str)> {
    attachments.iter().filter_map(|attachment| match attachment {
        Attachment::Text { name, text } => Some((name.as_str(), text.as_str())),
        Attachment::Media(_) => None,
    })
}

fn variables(inputs: &Inputs) -> Value {
    let now = crate::surroundings::local(inputs.now);
    let time = |format: &str| Value::from(now.strftime(format).to_string());
    let name = |attachment: &Attachment| match attachment {
        Attachment::Text { name, .. } => name.clone(),
        Attachment::Media(media) => media.name.clone(),
    };
    let names: Vec<_> = inputs.attachments.iter().map(name).collect();
    let summary = match names.len() {
        0 => "No files were provided.".into(),
        1 => format!("1 file: {}", names[0]),
        count => format!("{count} files: {}", names.join(", ")),
    };
    let values: [Value; VARIABLES.len()] = [
        Value::from_pairs(texts(inputs.attachments)),
        names.into_iter().collect(),
        summary.into(),
        time("%Y-%m-%d"),
        time("%H:%M:%S"),
        time("%Y-%m-%dT%H:%M:%S%:z"),
        time("%A, %B %-d, %Y at %-I:%M %p"),
        inputs.working_directory.display().to_string().into(),
        inputs.project_root.display().to_string().into(),
    ];
    Value::from_pairs(VARIABLES.into_iter().zip(values))
}

struct Bounded {
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
