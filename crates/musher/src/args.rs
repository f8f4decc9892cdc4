//! The flags and value parsers that all commands share. Each command's own arguments stand beside its code.

use std::{
    convert::Infallible,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use clap::{
    Args, ValueHint,
    builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser},
};
use musher_protocol::{Effort, Mode, keys::variants};

/// For a command that takes only the global flags.
#[derive(Debug, Args)]
pub(crate) struct NoArguments {}

/// No real argument can start with this.
const TEXT_MARK: &str = "\0";

/// The process's arguments, with those that start like a Markdown list marked as text, not flags.
pub(crate) fn words() -> impl Iterator<Item = OsString> {
    std::env::args_os().map(|word| match word.as_encoded_bytes().starts_with(b"- ") {
        true => OsString::from_iter([TEXT_MARK.as_ref(), word.as_os_str()]),
        false => word,
    })
}

/// Parses an argument that is free text.
pub(crate) fn text(word: &str) -> Result<String, Infallible> {
    Ok(word.strip_prefix(TEXT_MARK).unwrap_or(word).to_owned())
}

/// Parses an argument that is a path, which may start like a Markdown list too.
pub(crate) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| {
        let bytes = path.as_os_str().as_bytes();
        PathBuf::from(OsStr::from_bytes(bytes.strip_prefix(TEXT_MARK.as_bytes()).unwrap_or(bytes)))
    })
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name))
        .try_map(|name| name.to_lowercase().parse::<Mode>())
}

/// The flags that every command takes.
#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// Work in this directory
    #[arg(short = 'C', global = true, value_name = "DIR", value_parser = path())]
    #[arg(value_hint = ValueHint::DirPath)]
    pub(crate) directory: Option<PathBuf>,
    /// The model, or its alias
    #[arg(short, long, global = true, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<String>,
    /// How hard the model thinks
    #[arg(long, global = true, ignore_case = true, value_name = "LEVEL")]
    #[arg(value_parser = PossibleValuesParser::new(variants::<Effort>()))]
    pub(crate) effort: Option<String>,
    /// How much agents may do without approval
    #[arg(long, global = true, ignore_case = true, value_parser = mode())]
    pub(crate) mode: Option<Mode>,
    /// Put sub-agents' worktrees on this machine
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) machine: Option<String>,
    /// Override a config key, such as limits.max_depth=1; repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Log every stored event and failed model request on standard error
    #[arg(long, global = true)]
    pub(crate) debug: bool,
}
