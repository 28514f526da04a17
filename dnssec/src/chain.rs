//! What a check found.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The links that validated, from the anchor down, and the first that did not. Its serialised
/// form is stored data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Chain {
    pub links: Vec<Link>,
    /// `None` if the chain is secure.
    pub broken: Option<Break>,
}

/// A set of records whose signature validated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    /// `DNSKEY`, `DS`, `SOA`, `A` and so on.
    pub record_type: String,
    /// The keys that a DNSKEY set holds, or that a DS set names.
    pub key_tags: Vec<u16>,
    /// Where a CNAME points.
    pub alias_of: Option<String>,
    /// The zone that signed the records.
    pub signer: String,
    pub signer_key_tag: u16,
    pub algorithm: String,
    /// When the signature expires.
    pub expires: Timestamp,
}

/// The first link that does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Break {
    /// The zone or name at fault, with no last dot; the root is `.`.
    pub zone: String,
    pub kind: BreakKind,
    /// The name that was asked for, if the break is in a zone above it.
    pub above: Option<String>,
    pub cause: String,
    pub cure: String,
    /// Where a DS matches no key: how much longer the resolver may keep the keys that it gave.
    #[serde(skip)]
    pub keys_cached_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakKind {
    /// The zone is delegated, but its parent holds no DS for it.
    NoDs,
    DsMatchesNoKey,
    AnchorMatchesNoKey,
    /// The name is outside the zones of the trust anchor file.
    NoAnchor,
    ExpiredSignatures,
    SignaturesNotYetValid,
    /// The signatures are wrong, or were made by a key that nothing vouches for.
    BadSignatures,
    UnsupportedAlgorithm,
    UnsignedUnderDs,
    SignaturesStripped,
    /// The resolvers were silent, out of reach, or answered with an error.
    NoAnswer,
    /// A zone was asked for, and the name is not delegated.
    NoSuchZone,
    /// The name does not exist, or lacks the record that was asked for.
    NoRecord,
    InvalidName,
}

impl Chain {
    pub fn is_secure(&self) -> bool {
        self.broken.is_none()
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.links.iter().map(|link| link.name.len()).max().unwrap_or(0);
        for link in &self.links {
            write!(f, "ok  {:width$}  {:6}  ", link.name, link.record_type)?;
            match link.key_tags.as_slice() {
                [] => {}
                [tag] => write!(f, "key {tag}; ")?,
                tags => write!(f, "keys {}; ", tags.iter().join(", "))?,
            }
            if let Some(target) = &link.alias_of {
                write!(f, "alias of {target}; ")?;
            }
            writeln!(
                f,
                "signed by key {} ({}) until {}",
                link.signer_key_tag, link.algorithm, link.expires
            )?;
        }
        match (&self.broken, self.links.last()) {
            (Some(broken), _) => write!(f, "BROKEN: {broken}"),
            (None, Some(last)) if last.alias_of.is_some() => write!(
                f,
                "Secure: the chain of trust holds down to the alias {}. Its target was not checked.",
                last.name
            ),
            (None, Some(last)) if last.name == "." => {
                write!(f, "Secure: the trust anchor vouches for the root zone")
            }
            (None, Some(last)) => {
                write!(f, "Secure: the chain of trust holds down to {}", last.name)
            }
            (None, None) => Ok(()),
        }
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.above {
            write!(f, "The break is higher up than {name}: ")?;
        }
        write!(f, "{}. {}.", self.cause, self.cure)
    }
}

impl std::error::Error for Break {}
