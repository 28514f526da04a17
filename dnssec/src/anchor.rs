//! The keys that are trusted without proof.
//!
//! hickory's reader of these files refuses the parentheses and RRSIG lines that `dig` prints,
//! and its errors name no line.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use hickory_proto::{
    dnssec::{Algorithm, PublicKeyBuf, TrustAnchors, Verifier, rdata::DNSKEY},
    rr::Name,
};

use crate::{parse_name, signature::may_sign};

const MAX_FILE_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Anchors(Vec<(Name, DNSKEY)>);

/// Why a file of trust anchors cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AnchorError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is over {} KiB", MAX_FILE_BYTES / 1024)]
    TooLarge,
    #[error("it is UTF-16 or binary, and must be saved as UTF-8")]
    NotText,
    #[error("line {line} {problem}")]
    BadRecord { line: usize, problem: &'static str },
    #[error("it holds no DNSKEY record")]
    NoKey,
    #[error("each of its keys is revoked, no zone key, or of an unsupported algorithm")]
    NoUsableKey,
}

impl Anchors {
    pub(crate) fn of_root() -> Self {
        let built_in = TrustAnchors::default();
        let keys = (0..).map_while(|index| built_in.get(index));
        Self(keys.map(|key| (Name::root(), DNSKEY::from_key(key))).collect())
    }

    pub(crate) fn read(path: &Path) -> Result<Self, AnchorError> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(AnchorError::TooLarge);
        }
        if bytes.contains(&0) {
            return Err(AnchorError::NotText);
        }
        // Only a comment can hold anything but ASCII.
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, AnchorError> {
        let mut keys: Vec<(Name, DNSKEY)> = Vec::new();
        for (line, entry) in entries(text)? {
            let previous_owner = keys.last().map(|(owner, _)| owner);
            let key = parse_entry(&entry, previous_owner);
            keys.extend(key.map_err(|problem| AnchorError::BadRecord { line, problem })?);
        }
        if keys.is_empty() {
            return Err(AnchorError::NoKey);
        }
        keys.retain(|(_, key)| may_sign(key));
        if keys.is_empty() {
            return Err(AnchorError::NoUsableKey);
        }
        Ok(Self(keys))
    }

    /// The nearest anchored zone at or above `name`, with its trusted keys.
    pub(crate) fn covering(&self, name: &Name) -> Option<(&Name, Vec<&DNSKEY>)> {
        let zones = self.0.iter().map(|(zone, _)| zone);
        let nearest =
            zones.filter(|zone| zone.zone_of(name)).max_by_key(|zone| zone.num_labels())?;
        let keys = self.0.iter().filter(|(zone, _)| zone == nearest);
        Some((nearest, keys.map(|(_, key)| key).collect()))
    }
}

/// Each record on one line, without comments, with the number of the line where it starts.
fn entries(text: &str) -> Result<Vec<(usize, String)>, AnchorError> {
    let text = text.replace('\u{feff}', "").replace("\r\n", "\n");
    let mut entries: Vec<(usize, String)> = Vec::new();
    let mut in_parentheses = false;
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let line = line.split([';', '#']).next().unwrap_or_default();
        let words = line.replace(['(', ')'], " ");
        match entries.last_mut() {
            Some((_, entry)) if in_parentheses => entry.extend([" ", &words]),
            _ => entries.push((index + 1, words)),
        }
        in_parentheses = (in_parentheses || line.contains('(')) && !line.contains(')');
    }
    match entries.last() {
        Some(&(line, _)) if in_parentheses => Err(AnchorError::BadRecord {
            line,
            problem: "opens a parenthesis that is never closed",
        }),
        _ => Ok(entries),
    }
}

fn parse_entry(
    entry: &str,
    previous_owner: Option<&Name>,
) -> Result<Option<(Name, DNSKEY)>, &'static str> {
    let words: Vec<&str> = entry.split_whitespace().collect();
    // The type comes after at most a name, a TTL and a class.
    let find = |wanted: &str| {
        let mut head = words.iter().take(4);
        head.position(|word| word.eq_ignore_ascii_case(wanted))
    };
    if words.is_empty() || find("$TTL").is_some() || find("RRSIG").is_some() {
        return Ok(None);
    }
    let Some(type_at) = find("DNSKEY") else {
        return Err(match find("DS") {
            Some(_) => "is a DS record, which is a key's digest and not the key",
            None => "is not a record of the form `NAME DNSKEY FLAGS 3 ALGORITHM KEY`",
        });
    };
    let is_ttl_or_class =
        |word: &str| word.eq_ignore_ascii_case("IN") || word.parse::<u32>().is_ok();
    let owner = match words[..type_at].first() {
        Some(word) if !is_ttl_or_class(word) => {
            parse_name(word).ok_or("does not start with a valid zone name")?
        }
        // In a zone file, an indented record belongs to the name before it.
        _ => previous_owner
            .filter(|_| entry.starts_with(char::is_whitespace))
            .ok_or("does not start with the zone's name (the root's is `.`)")?
            .clone(),
    };
    Ok(Some((owner, parse_key(&words[type_at + 1..])?)))
}

fn parse_key(words: &[&str]) -> Result<DNSKEY, &'static str> {
    const EXPECTED: &str = "must have the numbers `FLAGS 3 ALGORITHM` and then a key after DNSKEY";
    let [flags, "3", algorithm, base64 @ ..] = words else {
        return Err(EXPECTED);
    };
    let (Ok(flags), Ok(algorithm)) = (flags.parse(), algorithm.parse()) else {
        return Err(EXPECTED);
    };
    let bytes = BASE64_STANDARD.decode(base64.concat()).map_err(
        |_| "has a key that is not whole base64 (put a key of several lines in parentheses)",
    )?;
    let key = DNSKEY::with_flags(flags, PublicKeyBuf::new(bytes, Algorithm::from_u8(algorithm)));
    if may_sign(&key) && key.key().is_err() {
        return Err("has a key that is cut short, or not of the algorithm that it states");
    }
    Ok(key)
}
