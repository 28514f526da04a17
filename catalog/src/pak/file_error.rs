//! Why a file or a chart cannot be used.

use std::io;

use crate::message::problem::Problems;

/// It completes a sentence that starts with the name of the file or the chart.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: u64 },
    #[error("has changed since the pak was opened")]
    Changed,
    #[error(transparent)]
    Invalid(Problems),
}

impl<T: Into<Problems>> From<T> for FileError {
    fn from(problems: T) -> Self {
        Self::Invalid(problems.into())
    }
}

pub(super) fn check_size(bytes: u64, limit: u64) -> Result<(), FileError> {
    if bytes > limit { Err(FileError::TooLarge { limit }) } else { Ok(()) }
}
