//! Small helpers for the text of requests.

use sha2::{Digest, Sha256};

pub(crate) fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

/// The first `digits` hex digits of the SHA-256 of `text`.
pub(crate) fn digest(text: &str, digits: usize) -> String {
    let mut digest = hex::encode(Sha256::digest(text));
    digest.truncate(digits);
    digest
}
