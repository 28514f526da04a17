//! The versions of the images and charts that a cluster runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::values::digest::Digest;

/// The manifest's versions at the time of the request, so that a new release changes no cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    /// Full image references by name, such as `external-dns`.
    pub images: BTreeMap<String, String>,
    /// By the name that each has in its repository.
    pub charts: BTreeMap<String, ChartPin>,
}

impl Pins {
    /// The same for a pak's folder and for the file that is built from it.
    pub(crate) fn as_written(&self) -> Self {
        let mut pins = self.clone();
        pins.charts.values_mut().for_each(|pin| pin.packed = None);
        pins
    }
}

/// One version of a Helm chart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartPin {
    /// An `https://` or `oci://` address, without the chart's name. Empty if the chart is local.
    pub repository: String,
    pub version: String,
    /// Of its archive: the manifest's, or that of a local chart as it was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Of the archive that a built pak holds. It is checked, but it makes no chart another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<Digest>,
}

impl ChartPin {
    /// Whether it is one of the pak's own files, with no repository.
    pub fn is_local(&self) -> bool {
        self.repository.is_empty()
    }

    /// Changes when a release must be installed again. A local chart may be edited under one version.
    pub fn identity(&self) -> String {
        match self.digest {
            Some(digest) => format!("{}@{digest}", self.version),
            None => self.version.clone(),
        }
    }

    pub fn expected(&self) -> Option<Digest> {
        self.digest.or(self.packed)
    }

    /// The error completes a sentence that starts with the chart's name.
    pub fn verify(&self, found: Digest) -> Result<(), String> {
        match self.expected().filter(|expected| *expected != found) {
            Some(expected) => Err(format!("has the digest {found}, and is pinned at {expected}")),
            None => Ok(()),
        }
    }
}
