//! The limit on a chart's size.

use std::path::Path;

use crate::message::problem::Problem;
use crate::pak::text_file::read_up_to;

pub(crate) const MAX_BYTES: u64 = 16 << 20;

pub(super) const TOO_LARGE: &str = "is larger than the limit of 16 MiB";

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Problem> {
    if !path.is_file() {
        return Err("is not a regular file".into());
    }
    within_limit(read_up_to(path, MAX_BYTES + 1)?)
}

pub(super) fn within_limit(bytes: Vec<u8>) -> Result<Vec<u8>, Problem> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(TOO_LARGE.into());
    }
    Ok(bytes)
}
