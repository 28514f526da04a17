//! Packs a chart's folder. The same files always give the same bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::helmignore::Ignore;
use super::size::{MAX_BYTES, read_file};
use crate::message::quoted;
use crate::pak::archive::plain_header;
use crate::pak::file_error::{FileError, check_size};
use crate::pak::paths::inside;

const MAX_FILES: usize = 5_000;

const MAX_DEPTH: usize = 32;

/// No link may lead out of `root`.
pub(super) fn pack(root: &Path, path: &Path) -> Result<Vec<u8>, FileError> {
    let rules = fs::read(path.join(".helmignore")).unwrap_or_default();
    let rules = encoding_rs::UTF_8.decode(&rules).0;
    let mut walk = Walk {
        root,
        ignore: Ignore::parse(&rules).map_err(|why| why.under("has a .helmignore that "))?,
        files: BTreeMap::new(),
        seen: 0,
        size: 0,
    };
    walk.folder(path, "")?;
    let packed = tgz(walk.files)?;
    check_size(packed.len() as u64, MAX_BYTES)?;
    Ok(packed)
}

struct Walk<'a> {
    root: &'a Path,
    ignore: Ignore,
    files: BTreeMap<String, Vec<u8>>,
    seen: usize,
    size: u64,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), FileError> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            self.seen += 1;
            if self.seen > MAX_FILES || name.matches('/').count() > MAX_DEPTH {
                return Err(format!(
                    "has more than {MAX_FILES} files or {MAX_DEPTH} levels of folders, or a link to a folder that it is in"
                ).into());
            }
            if self.ignore.covers(&name, entry.path().is_dir()) {
                continue;
            }
            let within = |why| format!("holds {}, which {why}", quoted(&name));
            let path = inside(self.root, &entry.path()).map_err(within)?;
            if path.is_dir() {
                self.folder(&path, &format!("{name}/"))?;
            } else {
                let bytes = read_file(&path).map_err(within)?;
                self.size += bytes.len() as u64;
                check_size(self.size, MAX_BYTES)?;
                self.files.insert(name, bytes);
            }
        }
        Ok(())
    }
}

fn tgz(files: BTreeMap<String, Vec<u8>>) -> io::Result<Vec<u8>> {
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
    gzip.extend([checksum.sum().to_le_bytes(), checksum.amount().to_le_bytes()].concat());
    gzip
}
