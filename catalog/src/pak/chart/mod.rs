//! A Helm chart as one archive, whether it came as one or as a folder.

mod contents;
mod folder;
mod helmignore;
pub(super) mod size;
mod values;
mod values_as_json;

use std::path::Path;

use super::file_error::FileError;
use super::paths::inside;
use crate::message::problem::Problems;
use crate::values::digest::Digest;
use contents::Contents;
use size::read_file;

/// The bytes of a `.tgz`. Each error completes a sentence that starts with the chart's name.
#[derive(Clone, PartialEq, Eq)]
pub struct ChartArchive(pub(super) Vec<u8>);

impl ChartArchive {
    /// Reads an archive, or packs a folder. The same files always give the same bytes.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        Self::read_within(path, path)
    }

    /// No link may lead out of `root`.
    pub(super) fn read_within(root: &Path, path: &Path) -> Result<Self, FileError> {
        let path = inside(root, path)?;
        if !path.is_dir() {
            return Ok(Self(read_file(&path)?));
        }
        folder::pack(root, &path).map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }

    /// Fails unless Helm could install it, as that version.
    pub fn check(&self, version: &str) -> Result<(), Problems> {
        self.unpack()?.check_metadata(version).or_ok(())
    }

    pub(super) fn check_values(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (path, bytes) in &self.unpack()?.values {
            problems.check(&format!("has a {path:.200} that "), values::check(bytes));
        }
        problems.or_ok(())
    }

    fn unpack(&self) -> Result<Contents, Problems> {
        Contents::read(self.bytes()).map_err(|error| {
            format!("is not a whole chart archive ({error:.200}): give a .tgz from `helm pull` or `helm package`").into()
        })
    }
}
