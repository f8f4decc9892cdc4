//! Programs and builtins whose job is to run another command.

use super::word::{Command, Piece, Word};

/// Something that a command does on top of running its own program.
pub(crate) enum Launch {
    Command(Vec<Word>),
    Script(String),
    Assignment,
    /// It runs something that cannot be seen, for this reason.
    Hidden(String),
}

/// A program whose arguments are options, some operands, and then a command.
struct Wrapper {
    name: &'static str,
    /// The short options that take a value.
    short: &'static str,
    /// The long options that take a value.
    long: &'static str,
    operands: usize,
}

const fn wrapper(
    name: &'static str,
    short: &'static str,
    long: &'static str,
    operands: usize,
) -> Wrapper {
    Wrapper { name, short, long, operands }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("builtin", "", "", 0),
    wrapper("busybox", "", "", 0),
    wrapper("caffeinate", "tw", "", 0),
    wrapper("chroot", "", "userspec groups", 1),
    wrapper("chrt", "TPD", "sched-runtime sched-period sched-deadline", 1),
    wrapper("command", "", "", 0),
    wrapper("doas", "aCu", "", 0),
    wrapper("env", "aCPSu", "argv0 chdir split-string unset", 0),
    wrapper("exec", "a", "", 0),
    wrapper("flock", "Ew", "conflict-exit-code timeout wait", 1),
    wrapper("ionice", "cn", "class classdata", 0),
    wrapper("nice", "n", "adjustment", 0),
    wrapper("nohup", "", "", 0),
    wrapper("setsid", "", "", 0),
    wrapper("stdbuf", "eio", "error input output", 0),
    wrapper("strace", "abeEIoOpPsSuUX", "output", 0),
    wrapper(
        "sudo",
        "CDghpRrTtUu",
        "chdir chroot close-from command-timeout group host other-user prompt role type user",
        0,
    ),
    wrapper("taskset", "", "", 1),
    wrapper("time", "fo", "format output", 0),
    wrapper("timeout", "ks", "kill-after signal", 1),
    wrapper("unshare", "GRSw", "map-group map-user propagation root setgid setgroups setuid wd", 0),
    wrapper("watch", "nq", "equexit interval", 0),
    wrapper(
        "xargs",
        "adEIJLnPRSs",
        "arg-file delimiter max-args max-chars max-procs process-slot-var",
        0,
    ),
];

const SHELLS: [&str; 8] = ["ash", "bash", "dash", "fish", "ksh", "mksh", "sh", "zsh"];

/// What `command` runs in its turn.
pub(crate) fn launches(command: &Command) -> Vec<Launch> {
    let (name, arguments) = (command.name(), command.arguments.as_slice());
    let has = |option| arguments.iter().any(|word| word.start().starts_with(option));
    let found = match name.as_str() {
        "eval" => joined_script(without_dashes(arguments)),
        "trap" => match without_dashes(arguments) {
            [action, ..] if !action.start().starts_with('-') => script(action),
            _ => Some(Vec::new()),
        },
        "source" | "." => {
            without_dashes(arguments).first().is_none_or(is_script_file).then(Vec::new)
        }
        "find" => find(arguments),
        "su" | "runuser" | "script" => command_option(arguments).and_then(script),
        "alias" | "enable" | "parallel" if !arguments.is_empty() => None,
        "hash" if has("-p") => None,
        "mapfile" | "readarray" if has("-C") => None,
        "getopts" | "let" | "mapfile" | "read" | "readarray" => Some(vec![Launch::Assignment]),
        "printf" if has("-v") => Some(vec![Launch::Assignment]),
        name if SHELLS.contains(&name) => shell(arguments),
        name => match WRAPPERS.iter().find(|wrapper| wrapper.name == name) {
            Some(wrapper) => wrapper.launches(arguments),
            None => Some(Vec::new()),
        },
    };
    found.unwrap_or_else(|| vec![Launch::Hidden(format!("what `{name}` would run cannot be seen"))])
}

/// An option's letter or long name, and its value.
type Setting<'a> = (&'a str, Option<Word>);

impl Wrapper {
    fn launches(&self, arguments: &[Word]) -> Option<Vec<Launch>> {
        let (options, rest) = self.split_options(arguments)?;
        let option = |names: &[&str]| options.iter().find(|(name, _)| names.contains(name));
        let Some((operands, mut rest)) = rest.split_at_checked(self.operands) else {
            return rest.iter().all(|word| !word.may_split).then(Vec::new);
        };
        let assignments = rest.iter().take_while(|word| word.start().contains('=')).count();
        if operands.iter().chain(&rest[..assignments]).any(|word| word.may_split) {
            return None;
        }
        rest = &rest[assignments..];
        let mut launches = match self.name {
            "command" if option(&["v", "V"]).is_some() => Vec::new(),
            "env" if options.iter().any(|(name, _)| *name == "S" || name.starts_with("sp")) => {
                return None;
            }
            "sudo" | "doas" if option(&["s", "i", "shell", "login"]).is_some() => return None,
            "flock" if rest.first().is_some_and(|word| word.start().starts_with('-')) => {
                script(command_option(rest)?)?
            }
            "watch" => joined_script(rest)?,
            "xargs" if rest.is_empty() => Vec::new(),
            "xargs" => match option(&["I", "J", "i", "replace"]) {
                Some((_, Some(marker))) => vec![with_marker(rest, marker.text()?)],
                Some((_, None)) => vec![with_marker(rest, "{}")],
                None => vec![Launch::Command([rest, &[Word::unknown()]].concat())],
            },
            _ => vec![Launch::Command(rest.to_vec())],
        };
        launches.extend((assignments > 0).then_some(Launch::Assignment));
        Some(launches)
    }

    /// The leading options, and the words after them. `None` if an expansion hides where they end.
    fn split_options<'a>(&self, mut words: &'a [Word]) -> Option<(Vec<Setting<'a>>, &'a [Word])> {
        let mut options = Vec::new();
        while let Some((word, rest)) =
            words.split_first().filter(|(word, _)| word.start().starts_with('-'))
        {
            words = rest;
            let start = word.start();
            if word.may_split {
                return None;
            }
            let mut value_after = |bytes: usize| match word.text() {
                Some(text) if text.len() <= bytes => {
                    words.split_off_first().filter(|value| !value.may_split).cloned()
                }
                _ => Some(word.after(bytes)),
            };
            if let Some(long) = start.strip_prefix("--") {
                match long.split_once('=') {
                    None if word.text()? == "--" => break,
                    Some((name, _)) => options.push((name, Some(word.after(name.len() + 3)))),
                    // Long options may be abbreviated.
                    None if self.long.split(' ').any(|known| known.starts_with(long)) => {
                        options.push((long, Some(value_after(start.len())?)));
                    }
                    None => options.push((long, None)),
                }
                continue;
            }
            let valued = start.find(|c| self.short.contains(c));
            let flags = &start[1..valued.unwrap_or(start.len())];
            options.extend(flags.split_inclusive(|_| true).map(|flag| (flag, None)));
            match valued {
                Some(at) => options.push((&start[at..=at], Some(value_after(at + 1)?))),
                None => _ = word.text()?,
            }
        }
        Some((options, words))
    }
}

fn without_dashes(words: &[Word]) -> &[Word] {
    &words[usize::from(words.first().is_some_and(|word| word.text() == Some("--")))..]
}

fn script(word: &Word) -> Option<Vec<Launch>> {
    Some(vec![Launch::Script(word.text()?.to_owned())])
}

fn joined_script(words: &[Word]) -> Option<Vec<Launch>> {
    let texts: Option<Vec<_>> = words.iter().map(Word::text).collect();
    Some(vec![Launch::Script(texts?.join(" "))])
}

/// The value of `-c` or `--command`.
fn command_option(words: &[Word]) -> Option<&Word> {
    let is_option = |text: &str| {
        text == "--command"
            || (text.starts_with('-') && !text.starts_with("--") && text.ends_with('c'))
    };
    words.get(words.iter().position(|word| word.text().is_some_and(is_option))? + 1)
}

/// Whether `word` names an ordinary file, which is judged as a program is, rather than a stream.
fn is_script_file(word: &Word) -> bool {
    let is_stream = |path: &std::path::Path| {
        path == "-" || path.iter().any(|part| part == "dev" || part == "proc") && path.has_root()
    };
    !word.pieces.contains(&Piece::Glob) && word.path().is_some_and(|path| !is_stream(&path))
}

fn shell(mut words: &[Word]) -> Option<Vec<Launch>> {
    let (mut has_command, mut reads_input) = (false, false);
    while let Some(word) = words.split_off_first() {
        if !word.start().starts_with(['-', '+']) {
            return if has_command {
                script(word)
            } else {
                (!reads_input && is_script_file(word)).then(Vec::new)
            };
        }
        let values = match word.text()? {
            "--version" | "--help" => return Some(Vec::new()),
            "--rcfile" | "--init-file" => 1,
            long if long.starts_with("--") => 0,
            letters => {
                has_command |= letters.contains('c');
                reads_input |= letters.contains('s');
                letters.matches(['o', 'O']).count()
            }
        };
        words = words.get(values..)?;
    }
    None
}

fn find(mut words: &[Word]) -> Option<Vec<Launch>> {
    let mut launches = Vec::new();
    while let Some(word) = words.split_off_first() {
        if word.may_split && word.path().is_none() {
            return None;
        }
        if matches!(word.text(), Some("-exec" | "-execdir" | "-ok" | "-okdir")) {
            let is_end = |at: &usize| match words[*at].text() {
                Some(";") => true,
                Some("+") => words[..*at].last().is_some_and(|word| word.text() == Some("{}")),
                _ => false,
            };
            let end = (0..words.len()).find(is_end).unwrap_or(words.len());
            launches.push(with_marker(&words[..end], "{}"));
            words = &words[end..];
        }
    }
    Some(launches)
}

/// The command `words`, in which `marker` is replaced when it runs.
fn with_marker(words: &[Word], marker: &str) -> Launch {
    let is_marked = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(marker));
    let filled = |word: &Word| {
        if word.pieces.iter().any(is_marked) { Word::unknown() } else { word.clone() }
    };
    Launch::Command(words.iter().map(filled).collect())
}
