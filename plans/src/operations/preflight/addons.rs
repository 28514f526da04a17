//! Whether the region offers the broker's own add-ons.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;

use crate::components::control_plane::addon_offer::require;
use crate::components::required_addons;
use crate::scope::{Observed, Seen, StepContext};

/// In preflight, for the Kubernetes version that the cluster is to have.
pub(crate) async fn check(
    cx: StepContext,
    (spec, kubernetes): (Arc<ClusterSpec>, String),
) -> Observed<()> {
    for name in required_addons(&spec) {
        // What is installed goes on working when EKS stops offering it.
        let stays = |old: &ClusterSpec| {
            old.version_floor() == spec.version_floor() && required_addons(old).contains(&name)
        };
        if !cx.had(stays) {
            require(&cx, name, &kubernetes).await?;
        }
    }
    Ok(Seen::InSync(()))
}
