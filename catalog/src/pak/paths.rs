//! Keeps each path that a pak names inside its folder.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use super::file_error::FileError;
use crate::message::problem::Problem;

/// The one spelling of a path that stays in its folder.
pub(super) fn plain_path(path: &str) -> Result<String, Problem> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let parts = parts.map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    let parts: Option<Vec<_>> = parts.collect();
    parts
        .filter(|parts| !parts.is_empty() && !path.contains(char::is_control))
        .map(|parts| parts.iter().join("/"))
        .ok_or_else(|| "must be a relative path inside the manifest's folder".into())
}

/// Follows links, unless they lead out of `folder`: what is out there is not the pak's to publish.
pub(super) fn inside(folder: &Path, path: &Path) -> Result<PathBuf, FileError> {
    let real = |path: &Path| Path::new(".").join(path).canonicalize();
    let path = real(path)?;
    if path.starts_with(real(folder)?) {
        Ok(path)
    } else {
        Err("is a link that leads out of the pak: put a copy in its place".into())
    }
}
