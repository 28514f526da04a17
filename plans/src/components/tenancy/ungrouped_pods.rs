//! The webhook that gives a Fargate pod its security groups fails open. A pod that it missed is in
//! the cluster's group, which reaches everything, for as long as it lives.

use std::collections::BTreeSet;
use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::ChangeKey;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use crate::components::control_plane::ControlPlane;
use crate::components::kube::Kube;
use crate::components::kube::namespaces::GITOPS;
use crate::components::network::{GroupId, security_group};
use crate::scope::{Change, Observed, Present, Result, Seen, StepContext, filter, list_all};

pub(crate) const STEP: &str = "ungrouped-pods";

pub(super) const GROUP: &str = "tenant-pods";

/// The same look, for a graph that has not built the group.
pub(crate) async fn look(
    cx: StepContext,
    (kube, cluster, spec): (Kube, ControlPlane, Arc<ClusterSpec>),
) -> Observed<()> {
    let named = filter("group-name", [cx.name(GROUP)]);
    let groups = security_group::find(&cx.aws, Some(vec![named])).await?;
    let ours = groups.iter().find(|group| cx.owns(group.tags())).present("the tenants' group")?;
    let tenants = cx.adopt(ours)?;
    replace(cx, (kube, cluster, tenants, spec)).await
}

pub(crate) async fn replace(
    cx: StepContext,
    (kube, cluster, tenants, spec): (Kube, ControlPlane, GroupId, Arc<ClusterSpec>),
) -> Observed<()> {
    let client = kube.client().await?;
    let unfinished = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let all = Api::<Pod>::all(client.clone());
    let mut pods = all.list(&unfinished).await?.items;
    pods.retain(|pod| {
        let namespace = pod.namespace().unwrap_or_default();
        let is_fenced =
            spec.namespaces.contains(&namespace) || spec.gitops.is_some() && namespace == GITOPS;
        is_fenced && pod.metadata.deletion_timestamp.is_none()
    });
    if !pods.is_empty() {
        let outside = addresses_outside(&cx, &cluster, &tenants).await?;
        pods.retain(|pod| {
            let address = pod.status.as_ref().and_then(|it| it.pod_ip.as_ref());
            address.is_some_and(|address| outside.contains(address))
        });
    }
    // Nothing makes a pod with no owner again, so a repair only reports it.
    let (owned, bare): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|pod| !pod.owner_references().is_empty());
    let (key, verb, pods) = if owned.is_empty() {
        (ChangeKey::delete(""), "deleting", bare)
    } else {
        (ChangeKey::update("replace"), "replacing", owned)
    };
    let Some(first) = pods.first() else {
        return Ok(Seen::InSync(()));
    };
    let activity = format!(
        "{verb} pods that started without their security groups, such as {}/{}",
        first.namespace().unwrap_or_default(),
        first.name_any()
    );
    // One change for all, so that the engine notices if their successors fare no better.
    Seen::needs(Change::new(key, activity, delete(client, pods)))
}

/// EC2 is asked, since a tenant can write the annotation that names a pod's groups.
async fn addresses_outside(
    cx: &StepContext,
    cluster: &ControlPlane,
    tenants: &GroupId,
) -> Result<BTreeSet<String>> {
    let request = cx.aws.read.ec2.describe_network_interfaces();
    let request = request.filters(filter("group-id", [&cluster.security_group]));
    let mut addresses = BTreeSet::new();
    for interface in list_all!(request).await? {
        if interface.groups().iter().all(|group| group.group_id() != Some(tenants)) {
            let ipv6 = interface.ipv6_addresses.into_iter().flatten();
            addresses.extend(ipv6.filter_map(|each| each.ipv6_address));
            addresses.extend(interface.private_ip_address);
        }
    }
    Ok(addresses)
}

/// No eviction, which a tenant's disruption budget could hold off.
async fn delete(client: Client, pods: Vec<Pod>) -> Result<(), kube::Error> {
    for pod in pods {
        let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        let this_one = DeleteParams::default()
            .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        match api.delete(&pod.name_any(), &this_one).await {
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            deleted => drop(deleted?),
        }
    }
    Ok(())
}
