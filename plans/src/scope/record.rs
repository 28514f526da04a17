//! What a cluster says of itself. The serialised forms here are stored data.

use eks_broker_catalog::{BindingSpec, ClusterSpec, Parameters};
use serde::{Deserialize, Serialize};

use super::text::digest;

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
    pub(crate) fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(crate) fn with_protection(mut self, tagged: Option<bool>) -> Self {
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

pub(crate) fn digest_of(json: &str) -> String {
    digest(json, 64)
}
