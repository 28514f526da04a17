//! Having EKS replace a group's nodes with newer ones. Its drain is never forced.

use aws_sdk_eks::types::{Nodegroup, NodegroupStatus as Status};
use eks_broker_catalog::KubernetesVersion;
use eks_broker_engine::ChangeKey;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::eviction::{Pods, node_of, stays_with_its_node};
use super::{disruption, drain};
use crate::aws::eks_cluster;
use crate::components::compute::{custom_ami, node_group};
use crate::components::control_plane::Standing;
use crate::components::control_plane::eks_update::{self, Failure, Subject};
use crate::components::kube::Kube;
use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::{Observed, Present, Result, Seen, StepContext, StepError};

pub(super) async fn level(
    cx: &StepContext,
    kube: &Kube,
    version: KubernetesVersion,
) -> Observed<()> {
    let mut failed = node_group::ours(cx).await?;
    failed.retain(|group| has_failed(group) && is_behind(group, version));
    // EKS counts it when it checks that no group lags, and it cannot be rolled.
    if let Some(name) = failed.first().and_then(Nodegroup::nodegroup_name) {
        return Seen::needs(node_group::deletion(cx, name));
    }
    for group in groups(cx).await? {
        let behind = is_behind(&group, version);
        match roll(cx, kube, &group, &version.to_string(), behind).await? {
            Seen::InSync(()) if behind => return Seen::waiting("the nodes to show their version"),
            Seen::InSync(()) => {}
            seen => return Ok(seen),
        }
    }
    Ok(Seen::InSync(()))
}

/// Each group gets the newest image of the version that it has. EKS replaces only the nodes that
/// run another.
pub(crate) async fn refresh(cx: StepContext, (): ()) -> Observed<()> {
    let cluster = eks_cluster::require(&cx).await?;
    let kube = Kube::new(&cx, cluster.try_into()?);
    for group in groups(&cx).await? {
        let version = group.version().present("the node group's version")?;
        let seen = roll(&cx, &kube, &group, version, true).await?;
        if !seen.is_in_sync() {
            return Ok(seen);
        }
    }
    Ok(Seen::InSync(()))
}

pub(super) fn is_behind(group: &Nodegroup, version: KubernetesVersion) -> bool {
    group.version().and_then(|live| live.parse().ok()) < Some(version)
}

pub(super) fn activity(version: &str) -> String {
    format!("replacing the nodes with the newest image of {version}")
}

/// One that never came up, or would not go, is for the build and cleanup to deal with. One with
/// its own image is replaced when its plan names another.
pub(super) async fn groups(cx: &StepContext) -> Result<Vec<Nodegroup>> {
    let mut groups = node_group::ours(cx).await?;
    groups.retain(|group| !has_failed(group) && !custom_ami::is_run_by(group));
    Ok(groups)
}

fn has_failed(group: &Nodegroup) -> bool {
    matches!(group.status, Some(Status::CreateFailed | Status::DeleteFailed))
}

/// In sync once this operation has rolled the group to `version`. It starts only if that `is_due`.
async fn roll(
    cx: &StepContext,
    kube: &Kube,
    group: &Nodegroup,
    version: &str,
    is_due: bool,
) -> Observed<()> {
    let name = group.nodegroup_name().present("the node group's name")?;
    let key = format!("roll {name} {version}");
    let is_busy = matches!(group.status, Some(Status::Creating | Status::Updating));
    match eks_update::standing(cx, &key, Subject::NodeGroup(name)).await? {
        Standing::Succeeded => return Ok(Seen::InSync(())),
        Standing::Unstarted if !is_busy && !is_due => return Ok(Seen::InSync(())),
        Standing::Unstarted if !is_busy => {}
        Standing::Failed(failure) if failure.eviction => {
            check_worth_retrying(cx, kube, name, &failure).await?;
        }
        Standing::Failed(failure) if failure.no_nodes => {
            if failure_is_fresh(cx, &failure.id).await? {
                return Err(StepError::needs_operator(format!(
                    "EKS could not start new nodes ({}). It adds up to two for each zone while it \
                     replaces them, so check the account's EC2 vCPU quota.",
                    failure.why
                )));
            }
        }
        Standing::Failed(failure) => return Err(failure.fatal()),
        Standing::Running | Standing::Unstarted => {
            // Only a remark, so an API that is out of reach does not hold the nodes up.
            let held = holds(kube, name, &[]).await.unwrap_or_default();
            let remark = held.map(|why| format!("; {why}")).unwrap_or_default();
            return Seen::waiting(format!("new nodes on {version}{remark}"));
        }
    }
    // The model describes leaving out the version in two conflicting ways.
    let request = cx.aws.write.eks.update_nodegroup_version().version(version);
    let request = request.cluster_name(&cx.cluster.name).nodegroup_name(name);
    let activity = activity(version);
    Seen::needs(eks_update::start(ChangeKey::update(key), activity, |token| async {
        Ok(request.client_request_token(token).send().await?.update)
    }))
}

/// At once if a budget held the drain and has given way, and otherwise after a while.
async fn check_worth_retrying(
    cx: &StepContext,
    kube: &Kube,
    group: &str,
    failure: &Failure,
) -> Result<()> {
    let was_held = format!("held {}", failure.id);
    if let Some(why) = holds(kube, group, &failure.resources).await? {
        cx.since_first(&was_held).await?;
        return Err(disruption::not_forced(&why));
    }
    if cx.attempt(&was_held).is_none() && failure_is_fresh(cx, &failure.id).await? {
        return Err(StepError::needs_operator(format!(
            "EKS could not drain {}, though no disruption budget holds a pod there now. Look for \
             a pod that does not stop, or that tolerates every taint and so comes back.",
            failure.resources.first().map_or("a node", String::as_str)
        )));
    }
    Ok(())
}

/// The budgets that hold a pod on the nodes that EKS is draining, or has `named`.
async fn holds(kube: &Kube, group: &str, named: &[String]) -> Result<Option<String>> {
    let client = kube.client().await?;
    let nodes = drain::nodes_of(&client, group).await?.into_iter();
    let leaving = nodes.filter(|node| is_cordoned(node) || named.contains(&node.name_any()));
    let leaving: Vec<_> = leaving.map(|node| node.name_any()).collect();
    if leaving.is_empty() {
        return Ok(None);
    }
    let pods = Pods::list(&client).await?;
    let there = pods
        .all
        .iter()
        .filter(|pod| leaving.iter().any(|node| node == node_of(pod)) && !stays_with_its_node(pod));
    let holds: Vec<_> = there.filter_map(|pod| pods.hold_on(pod)).collect();
    Ok(disruption::describe(&holds))
}

/// EKS taints the old nodes first, and cordons each one later.
fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| {
        let mut taints = spec.taints.iter().flatten();
        spec.unschedulable == Some(true) || taints.any(|t| t.key == "eks.amazonaws.com/nodegroup")
    })
}
