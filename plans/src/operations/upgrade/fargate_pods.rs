//! A Fargate pod keeps the kubelet that it started with, so an upgrade must replace it.

use std::collections::BTreeMap;

use eks_broker_catalog::KubernetesVersion;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::disruption::full_name;
use super::eviction::{Pods, Turn, controller, evict, has_finished, node_of};
use crate::components::kube::Kube;
use crate::scope::{Change, Observed, Result, Seen, StepContext, StepError};

/// A pod that nothing would make again is left alone, and so is a Job's, which ends by itself.
/// But EKS takes no further minor while any older kubelet is left, so if one is `to_follow` the
/// finished ones are removed and the others are named.
pub(super) async fn level(
    cx: &StepContext,
    kube: &Kube,
    version: KubernetesVersion,
    to_follow: bool,
) -> Observed<()> {
    let client = kube.client().await?;
    let mut old = kubelets(&client).await?;
    old.retain(|_, kubelet| *kubelet < version);
    let Some(any_old) = old.keys().next() else {
        return Ok(Seen::InSync(()));
    };
    let pods = Pods::list(&client).await?;
    let is_old = |pod: &Pod| old.contains_key(node_of(pod));
    let comes_back = |pod: &Pod| controller(pod).is_some_and(|by| by.kind != "Job");
    let evictions = |pods: Vec<&Pod>| {
        let changes = pods.into_iter().map(|pod| eviction(&client, version, pod));
        Seen::after(changes.collect(), ())
    };
    match pods.turn(cx.settings.pacing.settle_time, |pod| is_old(pod) && comes_back(pod)) {
        Turn::Wait(what) => return Seen::waiting(what),
        Turn::Held(error) => return Err(error),
        Turn::Evict(next) if next.is_empty() && to_follow => {}
        Turn::Evict(next) => return evictions(next),
    }
    let left = pods.all.iter().filter(|p| is_old(p) && p.metadata.deletion_timestamp.is_none());
    let (finished, running): (Vec<_>, Vec<_>) = left.partition(|pod| has_finished(pod));
    if !finished.is_empty() {
        evictions(finished)
    } else if running.is_empty() {
        Seen::waiting(format!("node {any_old} to go"))
    } else {
        Err(StepError::needs_operator(format!(
            "EKS cannot go on from {version} while a pod has an older kubelet, and the broker \
             stops no Job's pod, nor one that nothing would make again: {}. Let those finish, or \
             delete them, which loses their work.",
            running.into_iter().take(5).map(full_name).join(", ")
        )))
    }
}

/// By the name of the node.
pub(super) async fn kubelets(client: &Client) -> Result<BTreeMap<String, KubernetesVersion>> {
    let fargate = ListParams::default().labels("eks.amazonaws.com/compute-type=fargate");
    let nodes = Api::<Node>::all(client.clone()).list(&fargate).await?;
    let known = nodes.iter().filter_map(|node| Some((node.name_any(), kubelet(node)?)));
    Ok(known.collect())
}

pub(super) fn activity(version: KubernetesVersion) -> String {
    format!("replacing the Fargate pods that are behind {version}")
}

/// From a version such as `v1.35.3-eks-abcdef0`.
fn kubelet(node: &Node) -> Option<KubernetesVersion> {
    let version = &node.status.as_ref()?.node_info.as_ref()?.kubelet_version;
    let numbers = version.trim_start_matches('v').split('.');
    numbers.take(2).join(".").parse().ok()
}

fn eviction(client: &Client, version: KubernetesVersion, pod: &Pod) -> Change {
    let key = format!("evict {}", pod.uid().unwrap_or_default());
    Change::update(key, activity(version), evict(client, pod))
}
