//! Reads a small file that a person has written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::file_error::{FileError, check_size};

pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// The text of a file of at most 1 MiB.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    decode(&read_up_to(path, MAX_BYTES)?)
}

pub(super) fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, limit)?;
    Ok(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, FileError> {
    check_size(bytes.len() as u64, MAX_BYTES)?;
    // This follows a byte order mark, which Windows tools write.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        Err("is not UTF-8 text: save it as UTF-8".into())
    } else if text.trim().is_empty() {
        Err("is empty".into())
    } else {
        Ok(text.into())
    }
}
