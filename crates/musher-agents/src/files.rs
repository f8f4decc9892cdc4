//! Reading text as editors save it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use musher_protocol::{
    bytes::{Strays, file_text},
    path::is_absent,
};

/// Bytes in a definition, a skill or a snippet.
pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;

/// The start of a text file, with `\n` line ends.
pub(crate) struct Text {
    pub(crate) content: String,
    pub(crate) is_cut: bool,
}

/// Reads up to `max_bytes` of a file, or gives `None` if there is no such file.
pub(crate) fn read_text(path: &Path, max_bytes: usize) -> io::Result<Option<Text>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => {
            read_regular(path, metadata.len(), max_bytes).map(Some)
        }
        // Opening a FIFO would wait for ever.
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Reads up to `max_bytes` of what was just seen to be a regular file of `size_bytes`.
pub(crate) fn read_regular(path: &Path, size_bytes: u64, max_bytes: usize) -> io::Result<Text> {
    let wanted = size_bytes.min(max_bytes as u64);
    let mut bytes = Vec::with_capacity(wanted as usize);
    File::open(path)?.take(wanted).read_to_end(&mut bytes)?;
    let is_cut = size_bytes > wanted;
    if is_cut {
        // The cut may have split a character.
        bytes.truncate(bytes.len() - bytes.utf8_chunks().last().map_or(0, |it| it.invalid().len()));
    }
    Ok(Text { content: file_text(&bytes, Strays::Guessed), is_cut })
}

/// Whether a project's link may lead to `target`. Both paths are canonical. A clone's links can
/// also point at what the user adds to it later.
pub(crate) fn is_public_in(root: &Path, target: &Path) -> bool {
    target.strip_prefix(root).is_ok_and(|inside| {
        !inside.iter().any(|part| part == ".git" || part.as_encoded_bytes().starts_with(b".env"))
    })
}
