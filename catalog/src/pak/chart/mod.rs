//! A Helm chart as one archive, whether it came as one or as a folder.

pub(crate) mod helmignore;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::{
    DuplicateKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter,
};

use super::archive::plain_header;
use super::files::inside;
use super::text_file::{MAX_BYTES as MAX_TEXT_BYTES, decode};
use crate::message::problem::Problems;
use crate::message::refusal::quoted;
use crate::values::digest::Digest;
use helmignore::Ignore;

pub(super) const MAX_BYTES: u64 = 16 << 20;
/// Helm's own limit.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 5_000;
const MAX_DEPTH: usize = 32;
const TOO_LARGE: &str = "is larger than the limit of 16 MiB";

/// The bytes of a `.tgz`. Each error completes a sentence that starts with the chart's name.
#[derive(Clone, PartialEq, Eq)]
pub struct ChartArchive(pub(super) Vec<u8>);

#[derive(Deserialize)]
struct Metadata {
    version: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
}

impl ChartArchive {
    /// Reads an archive, or packs a folder. The same files always give the same bytes.
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::read_within(path, path).map_err(|problems| problems.to_string())
    }

    /// No link may lead out of `root`.
    pub(super) fn read_within(root: &Path, path: &Path) -> Result<Self, Problems> {
        let path = inside(root, path)?;
        if !path.is_dir() {
            return Ok(Self(read_file(&path, MAX_BYTES)?));
        }
        let rules = fs::read(path.join(".helmignore")).unwrap_or_default();
        let rules = encoding_rs::UTF_8.decode(&rules).0;
        let mut walk = Walk {
            root,
            ignore: Ignore::parse(&rules).map_err(|why| why.under("has a .helmignore that "))?,
            files: BTreeMap::new(),
            seen: 0,
            room: MAX_BYTES,
        };
        walk.folder(&path, "")?;
        match pack(walk.files).map_err(unreadable)? {
            bytes if bytes.len() as u64 > MAX_BYTES => Err(TOO_LARGE.into()),
            bytes => Ok(Self(bytes)),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }

    /// Fails unless Helm could install it, as that version.
    pub fn check(&self, version: &str) -> Result<(), String> {
        let problems = self
            .unpack()
            .map(|contents| contents.check_metadata(version));
        let problems = problems.unwrap_or_else(|unreadable| unreadable);
        problems.or_ok(()).map_err(|problems| problems.to_string())
    }

    /// As `check`, and its values too. Helm has read those of a repository's chart as it packaged it.
    pub(super) fn check_local(&self, version: &str) -> Result<(), Problems> {
        let contents = self.unpack()?;
        let mut problems = contents.check_metadata(version);
        for (path, bytes) in &contents.values {
            problems.check(&format!("has a {path:.200} that "), check_values(bytes));
        }
        problems.or_ok(())
    }

    fn unpack(&self) -> Result<Contents, Problems> {
        Contents::read(self.bytes()).map_err(|error| {
            format!("is not a whole chart archive ({error:.200}): give a .tgz from `helm pull` or `helm package`").into()
        })
    }
}

/// What is checked of a chart's archive.
#[derive(Default)]
struct Contents {
    chart_yaml: Option<Vec<u8>>,
    /// The names in `charts/`.
    subcharts: BTreeSet<String>,
    /// The `values.yaml` of the chart and of each subchart that is a folder, by path.
    values: BTreeMap<String, Vec<u8>>,
}

impl Contents {
    fn read(tgz: &[u8]) -> io::Result<Self> {
        let unpacked = flate2::read::GzDecoder::new(tgz).take(MAX_UNPACKED_BYTES);
        let mut archive = tar::Archive::new(unpacked);
        let mut contents = Self::default();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let parts: Vec<_> = path.split('/').skip(1).collect();
            if let ["charts", name, ..] = parts[..] {
                contents.subcharts.insert(name.to_owned());
            }
            if parts == ["Chart.yaml"] {
                let bytes = contents.chart_yaml.insert(Vec::new());
                entry.take(MAX_TEXT_BYTES + 1).read_to_end(bytes)?;
            } else if is_values_file(&parts) {
                entry.read_to_end(contents.values.entry(parts.join("/")).or_default())?;
            }
        }
        // gzip's checksum comes last.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(contents)
    }

    fn metadata(&self) -> Result<Metadata, String> {
        let bytes = self
            .chart_yaml
            .as_ref()
            .ok_or("has no Chart.yaml at its top")?;
        let text = decode(bytes).map_err(|why| format!("has a Chart.yaml that {why}"))?;
        serde_saphyr::from_str(&text).map_err(|error| {
            let error = error.to_string();
            let error = error.lines().next().unwrap_or_default();
            format!("has a Chart.yaml that cannot be read ({error:.200})")
        })
    }

    fn check_metadata(&self, version: &str) -> Problems {
        let mut problems = Problems::default();
        let Some(metadata) = problems.check("", self.metadata()) else {
            return problems;
        };
        // Helm takes v1.2.3 and 1.2.3 for the same.
        if metadata.version.trim_start_matches('v') != version.trim_start_matches('v') {
            let found = quoted(&metadata.version);
            problems.add(format!(
                "has version {found} in its Chart.yaml, and is pinned at {version}: make the two agree"
            ));
        }
        if metadata.kind.as_deref() == Some("library") {
            problems.add("is a library chart, which Helm cannot install");
        }
        for Dependency { name } in metadata.dependencies.iter().flatten() {
            if !self.subcharts.iter().any(|held| held.starts_with(name)) {
                problems.add(format!(
                    "lacks its dependency {}: run `helm dependency build` on it",
                    quoted(name)
                ));
            }
        }
        problems
    }
}

fn is_values_file(path: &[&str]) -> bool {
    match path {
        ["values.yaml"] => true,
        // Helm skips a subchart whose name starts so.
        ["charts", name, rest @ ..] => !name.starts_with(['_', '.']) && is_values_file(rest),
        _ => false,
    }
}

/// Like Helm, this takes an empty file, a repeated key and a file of any size.
fn check_values(bytes: &[u8]) -> Result<(), String> {
    type Mapping = Option<BTreeMap<String, IgnoredAny>>;
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match serde_saphyr::from_str_multiple_with_options::<Mapping, Vec<_>>(&text, options) {
        Err(error) if error.budget_breach().is_none() => {
            let why = UserMessageFormatter.format_message(error.original_error());
            let line = error.location().map_or(1, |location| location.line());
            Err(format!("cannot be read (line {line}: {why:.200})"))
        }
        _ => Ok(()),
    }
}

struct Walk<'a> {
    root: &'a Path,
    ignore: Ignore,
    files: BTreeMap<String, Vec<u8>>,
    seen: usize,
    room: u64,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), String> {
        for entry in fs::read_dir(folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            self.seen += 1;
            if self.seen > MAX_FILES || name.matches('/').count() > MAX_DEPTH {
                return Err(format!(
                    "has more than {MAX_FILES} files or {MAX_DEPTH} levels of folders, or a link to a folder that it is in"
                ));
            }
            if self.ignore.covers(&name, entry.path().is_dir()) {
                continue;
            }
            let within = |why| format!("holds {}, which {why}", quoted(&name));
            let path = inside(self.root, &entry.path()).map_err(within)?;
            if path.is_dir() {
                self.folder(&path, &format!("{name}/"))?;
            } else {
                let bytes = read_file(&path, MAX_BYTES).map_err(within)?;
                self.room = (self.room.checked_sub(bytes.len() as u64)).ok_or(TOO_LARGE)?;
                self.files.insert(name, bytes);
            }
        }
        Ok(())
    }
}

fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    if !path.is_file() {
        return Err("is not a regular file".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    match bytes.len() as u64 > limit {
        true => Err(TOO_LARGE.into()),
        false => Ok(bytes),
    }
}

fn pack(files: BTreeMap<String, Vec<u8>>) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = plain_header(tar::Header::new_gnu(), bytes.len() as u64);
        tar.append_data(&mut header, format!("chart/{name}"), &*bytes)?;
    }
    Ok(gzip_uncompressed(&tar.into_inner()?))
}

/// Clusters keep the digest of this, and a compressor's output changes between its releases.
/// So these are the stored blocks of RFC 1951, in the frame of RFC 1952.
fn gzip_uncompressed(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    for block in bytes.chunks(u16::MAX.into()).chain([&[][..]]) {
        let length = block.len() as u16;
        gzip.push(block.is_empty().into());
        gzip.extend([length.to_le_bytes(), (!length).to_le_bytes()].concat());
        gzip.extend_from_slice(block);
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    gzip.extend(
        [
            checksum.sum().to_le_bytes(),
            checksum.amount().to_le_bytes(),
        ]
        .concat(),
    );
    gzip
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
