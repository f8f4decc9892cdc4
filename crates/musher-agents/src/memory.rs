//! The project's memory, as a prompt has it.

use std::path::Path;

use musher_protocol::{
    bytes::{Strays, read_file},
    limits::MAX_MEMORY_BYTES,
};

use crate::{Problem, problem::Fault, walk};

/// Nothing, while there are no notes. Agents wrote them, so they import no file.
pub(crate) fn section(file: &Path, problems: &mut Vec<Problem>) -> Option<String> {
    let read = read_file(file, MAX_MEMORY_BYTES, Strays::Guessed);
    let text =
        read.map_err(|error| problems.push(walk::unreadable(&error).warning(file))).ok()??;
    if text.is_cut {
        let fault = format!("only the first {MAX_MEMORY_BYTES} bytes are used; shorten it");
        problems.push(Fault::whole(fault).warning(file));
    }
    let notes = text.content.trim().replace("</memory", "<\\/memory");
    let lead = include_str!("prompt/memory.md");
    (!notes.is_empty()).then(|| format!("{lead}<memory>\n{notes}\n</memory>"))
}
