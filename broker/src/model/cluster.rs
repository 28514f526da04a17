//! A cluster as the broker stores it, and whose it is.

use eks_broker_catalog::ClusterSpec;
use eks_broker_plans::{BackupSource, BindingRecord, Cluster, InstanceRecord, Target};

use super::Labels;

#[derive(Clone, Debug)]
pub(crate) struct StoredCluster {
    pub identity: Cluster,
    pub subdomain: String,
    /// The last spec that succeeded.
    pub spec: Option<ClusterSpec>,
}

impl StoredCluster {
    pub(crate) fn as_backup_source(&self, labels: Labels) -> BackupSource {
        BackupSource { subdomain: self.subdomain.clone(), spec: self.spec.clone(), labels }
    }

    /// By the last spec that succeeded, since a failed instance cannot be updated to lift it.
    pub(crate) fn is_protected(&self) -> bool {
        self.spec.as_ref().is_some_and(|it| it.deletion_protection)
    }
}

/// Whose a cluster is. For one in a warm pool it is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tenant {
    pub instance: Option<InstanceRecord>,
    pub labels: Labels,
    pub bindings: Vec<BindingRecord>,
}

impl Tenant {
    pub(crate) fn into_target(self, spec: ClusterSpec) -> Target {
        Target {
            spec,
            labels: self.labels,
            instance: self.instance,
            bindings: self.bindings,
            restore: None,
        }
    }
}
