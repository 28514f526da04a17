//! The Secrets Store CSI driver and AWS's provider. A pod reads with its own account's role, so
//! the add-on has none.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;

use crate::components::control_plane::ControlPlane;
use crate::components::kube::rbac::{EDIT, READ, added_to_role, rule};
use crate::components::kube::{Addon, Object, Placement, addon};
use crate::scope::{Observed, StepContext};

pub(crate) const ADDON: &str = "aws-secrets-store-csi-driver-provider";
pub(crate) const GROUP: &str = "secrets-store.csi.x-k8s.io";
pub(crate) const READ_ROLE: &str = "read-secret-classes";
const CLASSES: &str = "secretproviderclasses";

pub(crate) async fn driver(
    cx: StepContext,
    (cluster, spec): (ControlPlane, Arc<ClusterSpec>),
) -> Observed<()> {
    let addon = Addon {
        // The driver tolerates every taint by itself, but its provider none.
        values: Placement::everywhere(&spec).alone(),
        ..Addon::named(ADDON)
    };
    addon::ensure(cx, cluster, addon).await
}

pub(crate) fn tenants_rights() -> Vec<Object> {
    let readable = [CLASSES, "secretproviderclasspodstatuses"];
    let write = vec![rule(GROUP, [CLASSES], EDIT)];
    vec![
        added_to_role("view", READ_ROLE, vec![rule(GROUP, readable, READ)]),
        added_to_role("edit", "write-secret-classes", write),
    ]
}
