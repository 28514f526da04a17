//! The name of a backup. Its text is stored data.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cluster::is_cluster_name;

/// Why a backup was taken.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BackupKind {
    Daily,
    /// Before a deletion.
    Final,
    /// Before an update that drops a namespace or the file system.
    Update,
    /// An operator asked for it.
    Manual,
    /// For another instance to be made from.
    Copy,
}

/// Such as `k8s-0123456789abcdef-final-20270102-051500`. A daily one ends with its date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{cluster}-{kind}-{stamp}")]
#[serde(try_from = "String", into = "String")]
pub struct BackupId {
    pub cluster: String,
    pub kind: BackupKind,
    pub(crate) stamp: String,
}

impl BackupId {
    /// `at` is when its operation was requested, so each claim of that names the same backup.
    pub fn new(cluster: &str, kind: BackupKind, at: Timestamp) -> Self {
        Self { cluster: cluster.to_owned(), kind, stamp: at.strftime("%Y%m%d-%H%M%S").to_string() }
    }
}

impl FromStr for BackupId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (cluster, rest) = text.split_at_checked("k8s-0123456789abcdef".len())?;
            let (kind, stamp) = rest.strip_prefix('-')?.split_once('-')?;
            let is_stamp = stamp.bytes().all(|it| it.is_ascii_digit() || it == b'-');
            (is_cluster_name(cluster) && is_stamp).then_some(Self {
                cluster: cluster.to_owned(),
                kind: kind.parse().ok()?,
                stamp: stamp.to_owned(),
            })
        };
        read().ok_or("a backup's id looks like k8s-0123456789abcdef-daily-20270102")
    }
}

impl TryFrom<String> for BackupId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<BackupId> for String {
    fn from(id: BackupId) -> Self {
        id.to_string()
    }
}
