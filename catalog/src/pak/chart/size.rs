//! The limit on a chart's size.

use std::path::Path;

use crate::pak::file_error::FileError;
use crate::pak::text_file::read_up_to;

pub(crate) const MAX_BYTES: u64 = 16 << 20;

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, FileError> {
    if !path.is_file() {
        return Err("is not a regular file".into());
    }
    read_up_to(path, MAX_BYTES)
}
