//! Reconciling the database with what one cluster says of itself.
//!
//! Each function writes its fixes and says what they were. The caller commits, or only shows them.

mod bindings;
mod instance;

use eks_broker_catalog::ChangedValue;
use eks_broker_plans::{Cluster, Recorded};
use serde::Serialize;

use self::bindings::Bindings;
use super::Caller;
use crate::model::{BindingId, InstanceId, Labels, labels};
use crate::store::{ClusterOwner, StoreError, Writer};

type Result<T> = std::result::Result<T, StoreError>;

/// Commands print these names, which makes them a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FindingKind {
    MissingInstance,
    StaleInstance,
    DeletedInstance,
    MissingBinding,
    DeletedBinding,
    /// The rest need the operator.
    UnknownToken,
    NoRecord,
    Conflict,
    Unreadable,
}

impl FindingKind {
    pub(crate) fn is_fixable(self) -> bool {
        !matches!(self, Self::UnknownToken | Self::NoRecord | Self::Conflict | Self::Unreadable)
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    pub cluster: String,
    pub instance_id: Option<InstanceId>,
    pub binding_id: Option<BindingId>,
    pub detail: String,
    pub changed_values: Vec<ChangedValue>,
}

pub(crate) struct Recovery<'a> {
    pub cluster: &'a Cluster,
    /// From the tags of its resources.
    pub labels: &'a Labels,
    pub caller: &'a Caller,
}

impl Recovery<'_> {
    pub(crate) fn finding(
        &self,
        kind: FindingKind,
        instance_id: Option<&InstanceId>,
        detail: String,
    ) -> Finding {
        Finding {
            kind,
            cluster: self.cluster.name.clone(),
            instance_id: instance_id.cloned(),
            binding_id: None,
            detail,
            changed_values: Vec::new(),
        }
    }

    /// `bound` are the bindings whose binds had succeeded before the cluster was read.
    pub(crate) async fn reconcile(
        &self,
        writer: &mut Writer,
        found: &Recorded,
        bound: &[BindingId],
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if let Some((record, receipt)) = &found.record {
            let resources = found.resources.as_ref();
            findings.extend(self.restore_instance(writer, record, receipt, resources).await?);
        }
        match writer.owner(&self.cluster.name).await? {
            Some(ClusterOwner { cluster_id, instance_id: Some(id), .. }) => {
                let bindings = Bindings { of: self, instance_id: &id, cluster_id: &cluster_id };
                findings.extend(bindings.reconcile(writer, &found.tokens, bound).await?);
            }
            None if found.record.is_none() => findings.push(self.unrecorded()),
            _ => {}
        }
        Ok(findings)
    }

    pub(crate) fn tagged_instance(&self) -> Option<InstanceId> {
        self.labels.get(labels::INSTANCE_ID).map(InstanceId::from)
    }

    pub(crate) fn unrecorded(&self) -> Finding {
        let name = &self.cluster.name;
        let instance_id = self.tagged_instance();
        let advice = match instance_id {
            Some(_) => {
                "It is older than records, or was never ready. Repeat its create with the \
                same id, plan and parameters, or"
            }
            None => "It is an unused cluster of a warm pool. You can",
        };
        let detail =
            format!("{advice} destroy it and its data: eks-broker orphans --delete {name}");
        self.finding(FindingKind::NoRecord, instance_id.as_ref(), detail)
    }
}
