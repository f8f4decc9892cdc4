//! `musher memory`: the notes that agents keep on this project.

use clap::Args;
use musher_protocol::bytes::{Strays, read_file};

use crate::{args::Global, context::Context, exit::Failure, output};

/// Bytes of the file that are shown.
const MAX_SHOWN_BYTES: usize = 1 << 20;

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    /// Print only the file's path, as in `$EDITOR "$(musher memory --path)"`
    #[arg(long)]
    path: bool,
}

pub(crate) async fn execute(global: &Global, arguments: Arguments) -> Result<(), Failure> {
    let context = Context::new(global)?;
    let file = context.home.memory_file(&context.settings()?.project);
    let failure = |error| Failure::failed(format!("cannot use {}: {error}", file.display()));
    if arguments.path {
        // An editor would not create it.
        musher_host::disk::create_private(file.parent().unwrap_or(&file)).map_err(failure)?;
        return output::print(format!("{}\n", file.display())).await;
    }
    let notes = read_file(&file, MAX_SHOWN_BYTES, Strays::Guessed).map_err(failure)?;
    let notes = notes.map(|text| text.content).unwrap_or_default();
    let state = if notes.trim().is_empty() { "There are no notes yet" } else { "The notes are" };
    output::tell(format!("{state} in {}", file.display())).await;
    output::print(notes).await
}
