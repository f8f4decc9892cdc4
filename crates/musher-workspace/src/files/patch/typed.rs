//! A patch that a model has typed as a command, as in `apply_patch <<'EOF'`.
//!
//! There is no such program. The call becomes one of the tool, so that all of its guards hold.

use musher_protocol::{APPLY_PATCH, text::shell_word};
use serde_json::{Value, json};

/// A `bash` call that starts with one or more patches.
#[derive(Debug, PartialEq)]
pub(crate) struct TypedPatch {
    /// The arguments for `apply_patch`.
    pub(crate) patch: Value,
    /// The directory that a `cd` before it enters.
    pub(crate) entered: Option<std::path::PathBuf>,
    /// The arguments for `bash`, if other commands follow.
    pub(crate) rest: Option<Value>,
}

impl TypedPatch {
    /// Looks in the `arguments` of a `bash` call, whose shell is in `directory`.
    pub(crate) fn find(arguments: &str, directory: &std::path::Path) -> Option<Self> {
        if !arguments.contains("*** ") {
            return None;
        }
        let mut arguments: Value = arguments.parse().ok()?;
        let command = arguments["command"].as_str()?.replace("\r\n", "\n");
        let given = arguments["workdir"].as_str().filter(|it| !it.is_empty());
        let mut workdir = given.map_or_else(|| directory.into(), std::path::PathBuf::from);

        let (mut rest, mut entering) = (command.trim_start(), String::new());
        if let Some(after) = rest.strip_prefix("cd ") {
            let (folder, after) = word(after)?;
            let after = after.trim_start_matches(' ');
            rest = ["&&", ";", "\n"].iter().find_map(|it| after.strip_prefix(it))?.trim_start();
            workdir =
                if folder.starts_with('~') { folder.clone().into() } else { workdir.join(&folder) };
            entering = format!("cd {} || exit\n", shell_word(&folder));
        }
        let (mut patch, mut rest) = invocation(rest)?;
        while let Some((more, after)) = invocation(rest.trim_start()) {
            (patch, rest) = (format!("{patch}\n{more}"), after);
        }
        let entered = (!entering.is_empty()).then(|| workdir.clone());
        let rest = (!rest.trim().is_empty()).then(|| {
            arguments["command"] = (entering + rest.trim()).into();
            arguments
        });
        Some(Self { patch: json!({"patch": patch, "workdir": workdir}), entered, rest })
    }
}

/// The patch of the command at the start of `script`, and the commands after it.
fn invocation(script: &str) -> Option<(String, String)> {
    let is_ours = |name: &str| name == APPLY_PATCH || name == "applypatch";
    let (program, after) = word(script)?;
    let Some(redirection) = after.trim_start().strip_prefix("<<") else {
        let (patch, rest) = word(after).filter(|_| is_ours(&program))?;
        return Some((patch, following(rest)?.into()));
    };
    let strips_tabs = redirection.starts_with('-');
    let (tag, after) = word(&redirection[usize::from(strips_tabs)..])?;
    let (mut line, body) = after.split_once('\n')?;
    if program == "cat" {
        (_, line) = word(line.trim_start().strip_prefix('|')?).filter(|(it, _)| is_ours(it))?;
    } else if !is_ours(&program) {
        return None;
    }
    let mut lines =
        body.split('\n').map(|line| if strips_tabs { line.trim_start_matches('\t') } else { line });
    let patch = Vec::from_iter(lines.by_ref().take_while(|line| *line != tag)).join("\n");
    let rest = body.split('\n').skip(body.split('\n').count() - lines.count());
    Some((patch, Vec::from_iter([following(line)?].into_iter().chain(rest)).join("\n")))
}

/// The commands in what follows a command, if they would run after its success.
fn following(rest: &str) -> Option<&str> {
    let rest = rest.trim_start_matches([' ', '\t']);
    ["&&", ";", "\n"].iter().find_map(|it| rest.strip_prefix(it)).or(rest.is_empty().then_some(""))
}

/// The first word of `text` without its quotes, and the rest. `None` if bash would expand it.
fn word(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start_matches([' ', '\t']);
    let (mut chars, mut word, mut quote) = (text.char_indices(), String::new(), None);
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => word.push(c),
            (_, '$' | '`') => return None,
            (_, '\\') => {
                let (_, escaped) = chars.next()?;
                word.extend((quote.is_some() && !"$`\"\\".contains(escaped)).then_some('\\'));
                word.push(escaped);
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, _) if " \t\n;&|<>()".contains(c) => {
                return (at > 0).then(|| (word, &text[at..]));
            }
            _ => word.push(c),
        }
    }
    (quote.is_none() && !text.is_empty()).then_some((word, ""))
}
