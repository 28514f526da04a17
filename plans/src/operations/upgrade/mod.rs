//! Changing versions, in EKS's order and one minor at a time.
//!
//! It is one step with no memory of its own: whatever lags behind the control plane is brought
//! level (nodes, then add-ons, then Fargate pods), and only then does the control plane take its
//! next minor. So it resumes anywhere, and also catches up after EKS has upgraded by itself.

mod addons;
mod disruption;
pub(crate) mod drain;
mod eviction;
mod fargate_pods;
pub(crate) mod nodes;
mod outlook;

use std::sync::Arc;

use aws_sdk_eks::types::ClusterStatus;
use eks_broker_catalog::{ClusterSpec, KubernetesVersion};
use eks_broker_engine::ChangeKey;

use crate::aws::eks_cluster;
use crate::components::control_plane::eks_update::{self, Subject};
use crate::components::control_plane::{ControlPlane, Standing};
use crate::components::extras::plan_addon;
use crate::components::kube::Kube;
use crate::scope::{Change, Observed, Present, Seen, StepContext};

/// How long one change may take. Replacing 55 nodes has been seen to take 170 minutes.
pub(crate) const MINUTES: u64 = 180;

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<ControlPlane> {
    let cluster = eks_cluster::find_ours(&cx).await?.present("the cluster")?;
    let is_active = cluster.status == Some(ClusterStatus::Active);
    let mut cluster = ControlPlane::try_from(cluster)?;
    let live: KubernetesVersion = cluster.version.parse().ok().present("a readable version")?;
    let next = next_minor(live);
    let key = format!("control-plane {next}");
    match eks_update::standing(&cx, &key, Subject::Cluster).await? {
        Standing::Failed(failure) => return Err(failure.fatal()),
        Standing::Unstarted if is_active => {}
        Standing::Unstarted => return Seen::waiting("EKS to finish updating the control plane"),
        // If it has succeeded, the cluster is yet to show it.
        Standing::Running | Standing::Succeeded => {
            return Seen::waiting(format!("the control plane to reach {next}"));
        }
    }
    let goal = spec.version_floor().map_or(live, |floor| floor.max(live));
    let held = plan_addon::held(&cx, &spec);
    cluster.version = goal.to_string();

    let mut seen = nodes::level(&cx, &kube, live).await?;
    if seen.is_in_sync() {
        seen = addons::level(&cx, live, &held).await?;
    }
    if seen.is_in_sync() {
        seen = fargate_pods::level(&cx, &kube, live, live < goal).await?;
    }
    if seen.is_in_sync() && live < goal {
        let request = cx.aws.write.eks.update_cluster_version();
        let request = request.name(&cx.cluster.name).version(next.to_string());
        let upgrade =
            eks_update::start(ChangeKey::update(key), to_next_minor(live), |token| async {
                Ok(request.client_request_token(token).send().await?.update)
            });
        seen = Seen::Differs(vec![upgrade], None);
    }
    if let Seen::Differs(changes, _) = &mut seen
        && let Some(last) = changes.pop()
    {
        let remaining = outlook::remaining(&cx, &kube, live, goal, &held).await?;
        changes.push(remaining.into_iter().fold(last, Change::followed_by));
    }
    Ok(seen.giving(cluster))
}

fn next_minor(version: KubernetesVersion) -> KubernetesVersion {
    let minor = version.minor.saturating_add(1);
    KubernetesVersion { minor, ..version }
}

fn to_next_minor(from: KubernetesVersion) -> String {
    format!("upgrading the control plane from {from} to {}", next_minor(from))
}
