//! Reads a small file that a person has written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// The text of a file of at most 1 MiB. The error completes a sentence that starts with the file's name.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    decode(&bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err("is larger than the limit of 1 MiB".into());
    }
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
