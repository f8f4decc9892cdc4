//! Files as git's loose objects. They are made here, since starting git takes longer than a call.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// The largest file that travels.
pub(crate) const MAX_FILE_BYTES: u64 = 128 << 20;
/// Room for `blob`, a length and the NUL after it.
const MAX_HEADER_BYTES: u64 = 32;

/// A file's kind and content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub(crate) kind: Kind,
    /// As `git hash-object` gives it.
    id: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    File,
    Executable,
    Link,
}

impl Blob {
    pub(crate) fn of(kind: Kind, content: &[u8]) -> Self {
        let id = Sha1::new_with_prefix(header(content)).chain_update(content).finalize();
        Self { kind, id: hex::encode(id) }
    }

    /// Where the object store `objects` keeps it.
    pub(crate) fn place_in(&self, objects: &Path) -> Option<PathBuf> {
        let is_id = self.id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let (start, rest) = self.id.split_at_checked(2).filter(|_| is_id)?;
        Some(objects.join(start).join(rest))
    }

    /// The content of `object`, if it is this blob's.
    pub(crate) fn unpack(&self, object: &[u8]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        ZlibDecoder::new(object).take(MAX_HEADER_BYTES + MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        bytes.drain(..memchr::memchr(0, &bytes).map_or(0, |end| end + 1));
        match Self::of(self.kind, &bytes) == *self {
            true => Ok(bytes),
            false => Err(io::Error::other("its content does not match its id")),
        }
    }
}

/// The object that holds `content`.
pub(crate) fn pack(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut object = ZlibEncoder::new(Vec::new(), Compression::fast());
    object.write_all(header(content).as_bytes())?;
    object.write_all(content)?;
    object.finish()
}

fn header(content: &[u8]) -> String {
    format!("blob {}\0", content.len())
}
