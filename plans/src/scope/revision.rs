//! A run of the build on a cluster that exists.

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::Destruction;
use serde::{Deserialize, Serialize};

/// Its serialised form is stored data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// The last spec that succeeded.
    pub from: ClusterSpec,
    pub intent: Intent,
    /// The request named a number of nodes. Otherwise the autoscaler's number stands.
    pub set_node_count: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Intent {
    /// Changes a version only if the target asks for a later Kubernetes.
    Update,
    /// Also brings nodes, add-ons and Fargate pods level with the control plane.
    Upgrade,
    /// Changes no version and deletes nothing.
    Repair,
}

impl Intent {
    /// Whether it only puts back what the stored spec asks for.
    pub(crate) fn is_repair(self) -> bool {
        match self {
            Self::Repair => true,
            Self::Update | Self::Upgrade => false,
        }
    }

    /// Whether it takes the plan's current values.
    pub(crate) fn is_upgrade(self) -> bool {
        match self {
            Self::Upgrade => true,
            Self::Update | Self::Repair => false,
        }
    }

    pub(crate) fn destruction(self) -> Destruction {
        match self {
            Self::Update | Self::Upgrade => Destruction::Allowed,
            Self::Repair => Destruction::Refused(|activity| {
                format!(
                    "fixing it would mean {activity}, and a repair deletes nothing. To do that, \
                     run: cf update-service NAME -c '{{}}'"
                )
            }),
        }
    }
}

impl Revision {
    /// Only a cluster that leaves a warm pool can.
    pub(crate) fn changes_domain(&self, target: &ClusterSpec) -> bool {
        self.from.subdomain != target.subdomain
    }

    pub(crate) fn changes_versions(&self, target: &ClusterSpec) -> bool {
        match self.intent {
            Intent::Update => target.version_floor() > self.from.version_floor(),
            Intent::Upgrade => true,
            Intent::Repair => false,
        }
    }
}
