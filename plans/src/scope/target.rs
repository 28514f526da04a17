//! What an operation aims at.

use std::collections::BTreeMap;

use eks_broker_catalog::{ClusterSpec, Safeguard};

use super::backup_id::BackupId;
use super::record::{BindingRecord, ClusterRecord, InstanceRecord};

/// What a provision aims at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub spec: ClusterSpec,
    /// Tags that say whose the cluster is. The values may be any text.
    pub labels: BTreeMap<String, String>,
    /// `None` for a cluster in a warm pool.
    pub instance: Option<InstanceRecord>,
    /// Those whose tokens may work.
    pub bindings: Vec<BindingRecord>,
    /// The backup that a provision is to fill the cluster from.
    pub restore: Option<BackupId>,
}

impl Target {
    /// For a cluster that no instance holds.
    pub fn unowned(spec: ClusterSpec) -> Self {
        Self { spec, labels: BTreeMap::new(), instance: None, bindings: Vec::new(), restore: None }
    }

    /// `None` for a cluster in a warm pool, or one that is yet to be upgraded.
    pub(crate) fn record(&self) -> Option<ClusterRecord> {
        Some(ClusterRecord {
            instance: self.instance.clone().filter(|_| self.spec.has(Safeguard::Record))?,
            spec: self.spec.clone(),
        })
    }
}
