//! What the broker saves of a cluster beside its volumes' data. Its serialised form is stored data.

use std::collections::BTreeSet;
use std::io::{BufReader, BufWriter, Read};

use eks_broker_catalog::Parameters;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::{Deserialize, Serialize};

use crate::scope::{Result, StepError};

/// Of the objects' JSON. The broker holds them all in memory, and a tenant chooses their size.
pub(crate) const MAX_BYTES: usize = 64 << 20;
pub(crate) const CLAIM: &str = "PersistentVolumeClaim";

/// It has no `Debug`, since it holds Secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contents {
    pub domain: String,
    /// Those that a restored instance inherits.
    pub parameters: Parameters,
    pub namespaces: BTreeSet<String>,
    /// `None` if the cluster's objects were never read.
    pub objects_read_at: Option<Timestamp>,
    pub objects: Vec<SavedObject>,
    pub volumes: Vec<SavedVolume>,
    /// The claims' places in the file system.
    pub directories: Vec<Directory>,
    /// The paths of the other access points, if the cluster could not say whose they are.
    pub unknown_directories: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedObject {
    pub plural: String,
    pub object: DynamicObject,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{namespace}/{name}")]
pub(crate) struct ClaimName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SavedVolume {
    pub id: String,
    /// `None` if no claim was bound to it, or one that a pod owns.
    pub claim: Option<ClaimName>,
    pub zone: String,
    pub gibibytes: i32,
    pub volume_type: Option<String>,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub fs_type: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub claim: ClaimName,
    pub path: String,
    pub uid: i64,
    pub gid: i64,
    pub permissions: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "version", content = "contents")]
enum Versioned<T> {
    #[serde(rename = "1")]
    First(T),
}

impl Contents {
    pub fn pack(&self) -> Result<Vec<u8>> {
        let pack = || {
            let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
            serde_json::to_writer(&mut packer, &Versioned::First(self))?;
            packer.into_inner()?.finish()
        };
        pack().map_err(|error| StepError::fatal(format!("the objects were not packed: {error}")))
    }

    /// The error names only the place, since a value could be a Secret's.
    pub fn unpack(packed: &[u8]) -> Result<Self> {
        let json = BufReader::new(GzDecoder::new(packed).take(2 * MAX_BYTES as u64));
        match serde_json::from_reader(json) {
            Ok(Versioned::First(contents)) => Ok(contents),
            Err(error) => Err(StepError::needs_operator(format!(
                "the saved objects cannot be read, at byte {}. They are damaged, or a newer \
                 release of the broker wrote them. Use another backup, or that release.",
                error.column()
            ))),
        }
    }
}

impl SavedObject {
    pub fn kind(&self) -> &str {
        self.object.types.as_ref().map_or("", |types| &types.kind)
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn resource(&self) -> ApiResource {
        let api_version = self.object.types.as_ref().map_or("", |types| &types.api_version);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, self.kind());
        ApiResource::from_gvk_with_plural(&kind, &self.plural)
    }

    /// As `restore_except` takes it.
    pub fn title(&self) -> String {
        format!("{}/{}/{}", self.namespace(), self.kind(), self.object.name_any())
    }

    /// `None` unless it is a claim.
    pub fn claim_name(&self) -> Option<ClaimName> {
        let namespace = self.namespace().to_owned();
        (self.kind() == CLAIM).then(|| ClaimName { namespace, name: self.object.name_any() })
    }
}
