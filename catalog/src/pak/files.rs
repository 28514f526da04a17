//! Where a pak's files come from: a folder, a built pak, or the binary.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::{Archive, LABEL};
use super::error::LoadError;
use super::file_error::FileError;
use super::paths::{inside, plain_path};
use super::text_file::{MAX_BYTES, decode, read_text};

/// The folder of a built pak that holds the author's files.
pub(super) const SOURCES: &str = "pak";
pub(super) const TERRAFORM_ADVICE: &str = "eks-broker runs no Terraform. Start a pak with \
    `eks-broker pak init`, and describe your plans there; docs/operators/brokerpak.md shows how";
const MANIFEST: &str = "manifest.yml";
const MAX_FILES: usize = 1_000;
const MAX_TEXT_BYTES: usize = 8 << 20;
const BUILT_IN: [(&str, &str); 2] = [
    (MANIFEST, include_str!("../../manifest.yml")),
    ("catalog/eks-service-definition.yml", include_str!("../../eks-service-definition.yml")),
];

/// The files of one pak, by their paths from its manifest. What is read here is what `build` packs.
pub(crate) struct Files {
    pub(super) origin: Origin,
    /// The manifest's own path.
    pub(super) manifest: String,
    read: RefCell<BTreeMap<String, String>>,
}

pub(super) enum Origin {
    BuiltIn,
    Folder(PathBuf),
    Built(PathBuf, Arc<Archive>),
}

impl Files {
    pub(super) fn built_in() -> Self {
        Self::new(Origin::BuiltIn, MANIFEST)
    }

    /// `path` is a folder, a manifest or a built pak.
    pub(super) fn open(path: &Path) -> Result<Self, LoadError> {
        Self::detect(path).map_err(|error| LoadError::new(path.display(), error))
    }

    fn detect(path: &Path) -> Result<Self, FileError> {
        if path.is_dir() {
            return Ok(Self::new(Origin::Folder(path.into()), MANIFEST));
        }

        if !path.metadata()?.is_file() {
            return Err("is neither a file nor a folder".into());
        }
        let file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(512).read_to_end(&mut start)?;
        let is_tar = start.get(257..263) == Some(&b"ustar\0"[..]);
        if start.starts_with(b"PK\x03\x04") {
            Err(format!("is a zip file, as a Terraform brokerpak is, and {TERRAFORM_ADVICE}")
                .into())
        } else if start.starts_with(b"\x1f\x8b") {
            let problem = "is compressed with gzip, and a built pak is not: give the file as \
                `eks-broker pak build` wrote it";
            Err(problem.into())
        } else if is_tar
            || start.starts_with(LABEL.as_bytes())
            || path.extension().is_some_and(|ending| ending == "pak")
        {
            let archive = Archive::open(file)?;
            let manifest = archive.contents.manifest.clone();
            Ok(Self::new(Origin::Built(path.into(), archive.into()), &manifest))
        } else {
            let folder = Origin::Folder(path.parent().unwrap_or(Path::new("")).into());
            let name = path.file_name().unwrap_or_default();
            Ok(Self::new(folder, &name.to_string_lossy()))
        }
    }

    fn new(origin: Origin, manifest: &str) -> Self {
        Self { origin, manifest: manifest.into(), read: RefCell::default() }
    }

    /// What a message calls the file.
    pub(crate) fn name(&self, path: &str) -> String {
        let path = plain_path(path).unwrap_or_else(|_| path.into());
        match &self.origin {
            Origin::BuiltIn => format!("built-in {path}"),
            Origin::Folder(root) | Origin::Built(root, _) => root.join(path).display().to_string(),
        }
    }

    /// With Unix's line ends.
    pub(crate) fn text(&self, path: &str) -> Result<String, FileError> {
        let path = plain_path(path)?;
        let mut read = self.read.borrow_mut();
        if let Some(text) = read.get(&path) {
            return Ok(text.clone());
        }
        let text = match &self.origin {
            Origin::BuiltIn => BUILT_IN
                .iter()
                .find(|(name, _)| *name == path)
                .map(|(_, text)| text.to_string())
                .ok_or("is not built in")?,
            // The operator has named this one, so it may be a link to anywhere.
            Origin::Folder(folder) if path == self.manifest => read_text(&folder.join(&path))?,
            Origin::Folder(folder) => {
                let file = inside(folder, &folder.join(&path))?;
                if !file.is_file() {
                    return Err("is not a regular file: name each file by itself".into());
                }
                read_text(&file)?
            }
            Origin::Built(_, archive) => {
                decode(&archive.read(&format!("{SOURCES}/{path}"), MAX_BYTES)?)?
            }
        };
        let text = text.replace("\r\n", "\n");
        let total: usize = read.values().chain([&text]).map(String::len).sum();
        if read.len() == MAX_FILES || total > MAX_TEXT_BYTES {
            return Err(format!(
                "takes the pak past its limit of {MAX_FILES} files and 8 MiB, charts aside"
            )
            .into());
        }
        read.insert(path, text.clone());
        Ok(text)
    }

    pub(super) fn into_texts(self) -> BTreeMap<String, String> {
        self.read.into_inner()
    }
}
