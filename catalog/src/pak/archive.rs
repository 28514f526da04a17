//! A built pak: a tar file that holds a label, an index, and then the files that the index lists.
//!
//! The label gives the format and the index's digest, and the index gives every other digest.
//! A header follows from a path and a size, so each byte of the file has one right value.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::file_error::{FileError, check_size};
use super::paths::plain_path;

use crate::message::problem::{Problem, problem};
use crate::message::quoted;
use crate::spec::pins::Pins;
use crate::values::digest::Digest;

/// The newest. Every format starts with a label that has a `format`.
const FORMAT: u32 = 2;
pub(super) const LABEL: &str = "eks-broker-pak.json";
const INDEX: &str = "index.json";
const MAX_BYTES: u64 = 128 << 20;
const MAX_INDEX_BYTES: u64 = 1 << 20;
const BLOCK: u64 = 512;
const END: [u8; 1024] = [0; 1024];
const COPY_AGAIN: &str = "Copy it again, or build it again with `eks-broker pak build`";

#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    index: Entry,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Index {
    contents: Contents,
    files: Vec<Entry>,
}

/// What a built pak says of itself, besides its files.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    /// The manifest's file name.
    pub manifest: String,
    /// The built-in pins that its charts were fetched by, which a later release must not replace.
    pub inherited: Pins,
    /// By the chart's name. Format 1 has none.
    #[serde(default)]
    pub origins: BTreeMap<String, ChartOrigin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: String,
    size: u64,
    digest: Digest,
}

impl Entry {
    fn of(path: &str, bytes: &[u8]) -> Self {
        Self { path: path.into(), size: bytes.len() as u64, digest: Digest::of(bytes) }
    }

    fn header(&self) -> io::Result<tar::Header> {
        let mut header = plain_header(tar::Header::new_ustar(), self.size);
        header.set_path(&self.path)?;
        header.set_cksum();
        Ok(header)
    }

    fn padding(&self) -> &'static [u8] {
        &END[..((BLOCK - self.size % BLOCK) % BLOCK) as usize]
    }
}

/// Says nothing of who made the file, or when.
pub(super) fn plain_header(mut header: tar::Header, size: u64) -> tar::Header {
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).unwrap_or_default()
}

pub(super) fn write(
    contents: Contents,
    files: &BTreeMap<String, &[u8]>,
) -> Result<Vec<u8>, Problem> {
    let entries = files.iter().map(|(path, bytes)| Entry::of(path, bytes));
    let index = json(&Index { contents, files: entries.collect() });
    let label = json(&Label { format: FORMAT, index: Entry::of(INDEX, &index) });
    let files = files.iter().map(|(path, bytes)| (path.as_str(), *bytes));
    let mut pak = Vec::new();
    for (path, bytes) in [(LABEL, &*label), (INDEX, &*index)].into_iter().chain(files) {
        let entry = Entry::of(path, bytes);
        let header = entry
            .header()
            .map_err(|_| problem!("the path {path} is too long for a tar file: shorten it"))?;
        for part in [&header.as_bytes()[..], bytes, entry.padding()] {
            pak.extend_from_slice(part);
        }
    }
    pak.extend(END);
    if pak.len() as u64 > MAX_BYTES {
        return Err("the pak would be larger than the limit of 128 MiB: pin fewer charts".into());
    }
    Ok(pak)
}

/// A built pak that has been verified. It stays open, so another may take its name.
#[derive(Debug)]
pub(super) struct Archive {
    file: File,
    /// Each with its offset.
    entries: BTreeMap<String, (u64, Entry)>,
    pub contents: Contents,
    pub format: u32,
    /// Of the whole file.
    pub digest: Digest,
}

impl Archive {
    pub(super) fn open(mut file: File) -> Result<Self, FileError> {
        let size = file.metadata()?.len();
        check_size(size, MAX_BYTES)?;
        file.rewind()?;
        let label = read_label(&file)?;
        let mut scan = Scan { reader: BufReader::new(&file), whole: Sha256::new(), at: 0, size };
        scan.entry(&Entry::of(LABEL, &json(&label)))?;
        if label.index.size > MAX_INDEX_BYTES {
            return Err(damaged("its index is larger than the limit of 1 MiB"));
        }
        let index = read_entry(&file, scan.entry(&label.index)?, &label.index)?;
        let Index { contents, files } = serde_json::from_slice(&index)
            .map_err(|error| damaged(&format!("its index cannot be read ({error:.200})")))?;
        let mut entries = BTreeMap::new();
        for entry in files {
            let path = entry.path.clone();
            if plain_path(&path).as_ref() != Ok(&path) {
                let path = quoted(&path);
                return Err(damaged(&format!("the path {path} leads out of the pak")));
            }
            let offset = scan.entry(&entry)?;
            if entries.insert(path.clone(), (offset, entry)).is_some() {
                return Err(damaged(&format!("it holds {} twice", quoted(&path))));
            }
        }
        if !scan.holds(&END)? || scan.at != size {
            return Err(damaged("something has been added at its end"));
        }
        let digest = Digest::finish(scan.whole);
        Ok(Self { file, entries, contents, format: label.format, digest })
    }

    pub(super) fn digest_of(&self, path: &str) -> Option<Digest> {
        self.entries.get(path).map(|(_, entry)| entry.digest)
    }

    pub(super) fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, FileError> {
        let (offset, entry) = self.entries.get(path).ok_or("is not in the built pak")?;
        check_size(entry.size, limit)?;
        read_entry(&self.file, *offset, entry)
    }
}

fn read_label(file: &File) -> Result<Label, FileError> {
    #[derive(Deserialize)]
    struct AnyFormat {
        format: u32,
    }
    let mut start = [0; 2 * BLOCK as usize];
    file.read_exact_at(&mut start, 0).map_err(unreadable)?;
    let text = start[BLOCK as usize..].split(|byte| *byte == 0).next().unwrap_or_default();
    let no_label = |_| {
        problem!(
            "does not start as a built pak does: it is damaged, or something else. {COPY_AGAIN}"
        )
    };
    match serde_json::from_slice(text).map_err(no_label)? {
        AnyFormat { format: 1..=FORMAT } => Ok(serde_json::from_slice(text).map_err(no_label)?),
        AnyFormat { format } => Err(problem!(
            "has format {format}, and eks-broker {} reads up to format {FORMAT}. Upgrade the broker, \
             or build the pak again with this release",
            env!("CARGO_PKG_VERSION")
        )
        .into()),
    }
}

fn read_entry(file: &File, offset: u64, entry: &Entry) -> Result<Vec<u8>, FileError> {
    let mut bytes = vec![0; entry.size as usize];
    if file.read_exact_at(&mut bytes, offset).is_ok() && Digest::of(&bytes) == entry.digest {
        Ok(bytes)
    } else {
        Err(FileError::Changed)
    }
}

/// One pass over the file, which holds none of it in memory.
struct Scan<'a> {
    reader: BufReader<&'a File>,
    whole: Sha256,
    at: u64,
    size: u64,
}

impl Scan<'_> {
    /// Checks that `entry` comes next, and gives the offset of its bytes.
    fn entry(&mut self, entry: &Entry) -> Result<u64, FileError> {
        let path = quoted(&entry.path);
        let out_of_place = || damaged(&format!("{path} is not stored as it was built"));
        if !self.holds(entry.header().map_err(|_| out_of_place())?.as_bytes())? {
            return Err(out_of_place());
        }
        let offset = self.at;
        if self.digest(entry.size)? != entry.digest {
            return Err(damaged(&format!("{path} does not match its digest")));
        }
        if self.holds(entry.padding())? { Ok(offset) } else { Err(out_of_place()) }
    }

    fn holds(&mut self, expected: &[u8]) -> Result<bool, FileError> {
        Ok(self.digest(expected.len() as u64)? == Digest::of(expected))
    }

    /// Of the next `length` bytes.
    fn digest(&mut self, length: u64) -> Result<Digest, FileError> {
        if length > self.size - self.at {
            return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
        }
        let mut hasher = Sha256::new();
        let mut buffer = [0; 8192];
        let end = self.at + length;
        while self.at < end {
            let part = &mut buffer[..(end - self.at).min(8192) as usize];
            self.reader.read_exact(part).map_err(unreadable)?;
            hasher.update(&*part);
            self.whole.update(&*part);
            self.at += part.len() as u64;
        }
        Ok(Digest::finish(hasher))
    }
}

fn damaged(how: &str) -> FileError {
    format!("is damaged or has been altered: {how}. {COPY_AGAIN}").into()
}

fn unreadable(error: io::Error) -> FileError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => format!("is cut short. {COPY_AGAIN}").into(),
        _ => error.into(),
    }
}

/// Where the bytes of a pak's chart came from. Its serialised form is stored in built paks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChartOrigin {
    /// The one that its pin names.
    Repository,
    /// A folder that stood in for that repository.
    ChartsDir,
    /// The pak's own files.
    Pak,
    /// The pak was built before this was recorded.
    Unrecorded,
}
