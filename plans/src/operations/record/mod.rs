//! What each cluster says of itself, so that the broker's database is not the only record.
//!
//! The record lies in a ConfigMap, which a cluster's administrator could edit. So its digest is in
//! a tag of the EKS cluster, which no tenant can. The serialised forms here are stored data.

mod reading;
mod writing;

use eks_broker_catalog::{BindingSpec, ClusterSpec, Parameters, Safeguard};
use serde::{Deserialize, Serialize};

pub use self::reading::{Recorded, Trace};
pub(crate) use self::writing::{ensure, ensure_protection};
use super::provisioner::Target;
pub(crate) use crate::components::control_plane::record_stamp::{
    Stamp, check_deletable, check_known, is_protected,
};
use crate::scope::cluster_scope::digest;

/// The step that writes it.
pub(crate) const STEP: &str = "record";
/// The ConfigMap's one key.
const KEY: &str = "record.json.gz";
/// Its name goes on with the digest, so that a record stays whole until the next is stamped.
const PREFIX: &str = "eks-broker-record-";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterRecord {
    pub instance: InstanceRecord,
    pub spec: ClusterSpec,
}

/// The service instance that a cluster is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceRecord {
    pub id: String,
    pub service_id: String,
    pub plan_id: String,
    pub organization_guid: String,
    pub space_guid: String,
    pub parameters: Parameters,
    pub maintenance_version: Option<String>,
}

/// Kept on the binding's service account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BindingRecord {
    pub id: String,
    pub service_id: String,
    pub plan_id: String,
    pub app_guid: Option<String>,
    pub parameters: Parameters,
    pub predecessor_id: Option<String>,
    pub requested_by: Option<String>,
    pub spec: BindingSpec,
}

impl ClusterRecord {
    fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    fn with_protection(mut self, tagged: Option<bool>) -> Self {
        if let Some(is_protected) = tagged.filter(|it| *it != self.spec.deletion_protection) {
            self.spec.deletion_protection = is_protected;
            let parameters = &mut self.instance.parameters;
            parameters.insert("deletion_protection".to_owned(), is_protected.into());
        }
        self
    }

    pub(crate) fn digest(&self) -> String {
        digest_of(&self.json())
    }
}

fn digest_of(json: &str) -> String {
    digest(json, 64)
}

impl Target {
    /// `None` for a cluster in a warm pool, or one that is yet to be upgraded.
    pub(crate) fn record(&self) -> Option<ClusterRecord> {
        Some(ClusterRecord {
            instance: (self.instance.clone()).filter(|_| self.spec.has(Safeguard::Record))?,
            spec: self.spec.clone(),
        })
    }
}
