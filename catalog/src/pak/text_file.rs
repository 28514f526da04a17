//! Reads a small file that a person has written.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::message::problem::{Problem, problem};

pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// The text of a file of at most 1 MiB. The error completes a sentence that starts with the file's name.
pub fn read_text(path: &Path) -> Result<String, String> {
    Ok(decode(&read_up_to(path, MAX_BYTES + 1)?)?)
}

pub(super) fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

pub(super) fn unreadable(error: io::Error) -> Problem {
    problem!("cannot be read: {error}")
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, Problem> {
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
