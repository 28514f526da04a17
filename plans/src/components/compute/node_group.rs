//! A pool's managed node group.

use std::sync::Arc;

use aws_sdk_eks::types::{
    AmiTypes, CapacityTypes, LaunchTemplateSpecification, NodeRepairConfig, Nodegroup,
    NodegroupStatus as Status,
};
use eks_broker_catalog::{
    Architecture, Capacity, ClusterSpec, Compute, NodeImage, NodePool, Safeguard,
};
use eks_broker_engine::{ChangeKey, explained};

use super::launch_template::Template;
use super::node_group_config as config;
use super::node_group_config::{scaling, sets_count};
use crate::aws::iam_role::trust_service;
use crate::aws::tagging::EKS;
use crate::aws::{Identity, Issues, Machines, RoleArn, RoleSpec, eks_cluster};
use crate::components::network::Subnets;
use crate::components::network::subnet::{self, Subnet};
use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::{
    Change, Observed, Optional, Present, Result, Seen, StepContext, StepError, aws_resource,
    digest, filter, list_all,
};

/// Without it, the autoscaler takes an empty pool's nodes to have no disk.
const DISK_TAG: &str = "k8s.io/cluster-autoscaler/node-template/resources/ephemeral-storage";

aws_resource!(aws_sdk_eks::types::Nodegroup, "node group", EKS, nodegroup_arn, nodegroup_name);

pub(crate) fn role(id: &Identity) -> RoleSpec {
    let policies = ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"];
    RoleSpec {
        purpose: "node",
        trust: trust_service("ec2.amazonaws.com"),
        managed: policies.map(|name| id.managed_policy(name)).into(),
        inline: Vec::new(),
    }
}

/// The private subnets that nodes may be placed in.
pub(crate) fn placement(pool: &NodePool, subnets: &Subnets, machines: &Machines) -> Vec<Subnet> {
    let private = subnets.private.iter();
    let zones = machines.zones_for(pool, private.clone().map(|subnet| &subnet.zone));
    let placed = private.filter(|subnet| zones.contains(&&subnet.zone));
    placed.cloned().collect()
}

fn ami_type(pool: &NodePool, architecture: Architecture, nvidia: bool) -> AmiTypes {
    use Architecture::{Amd64, Arm64};
    use NodeImage::{Al2023, Bottlerocket, BottlerocketFips};
    match (pool.image, architecture, nvidia) {
        _ if pool.own_image.is_some() => AmiTypes::Custom,
        (Al2023, Amd64, false) => AmiTypes::Al2023X8664Standard,
        (Al2023, Amd64, true) => AmiTypes::Al2023X8664Nvidia,
        (Al2023, Arm64, false) => AmiTypes::Al2023Arm64Standard,
        (Al2023, Arm64, true) => AmiTypes::Al2023Arm64Nvidia,
        (Bottlerocket, Amd64, false) => AmiTypes::BottlerocketX8664,
        (Bottlerocket, Amd64, true) => AmiTypes::BottlerocketX8664Nvidia,
        (Bottlerocket, Arm64, false) => AmiTypes::BottlerocketArm64,
        (Bottlerocket, Arm64, true) => AmiTypes::BottlerocketArm64Nvidia,
        (BottlerocketFips, Amd64, false) => AmiTypes::BottlerocketX8664Fips,
        (BottlerocketFips, Amd64, true) => AmiTypes::BottlerocketX8664NvidiaFips,
        (BottlerocketFips, Arm64, false) => AmiTypes::BottlerocketArm64Fips,
        (BottlerocketFips, Arm64, true) => AmiTypes::BottlerocketArm64NvidiaFips,
    }
}

/// The pool that the cluster's own pods wait for. One that keeps a node is the surer one.
pub(crate) fn for_system_pods(compute: &Compute) -> Option<NodePool> {
    let mut pools = compute.pools();
    pools.retain(|pool| compute.runs_system_pods_on(pool));
    pools.iter().rfind(|pool| pool.min > 0).or(pools.first()).cloned()
}

/// The autoscaler is one of those pods, so with no node for them only the broker can bring one.
async fn must_be_started(
    cx: &StepContext,
    compute: &Compute,
    pool: &NodePool,
    group: &Nodegroup,
) -> Result<bool> {
    let is_empty = group.scaling_config().and_then(|it| it.desired_size) == Some(0);
    if !is_empty || for_system_pods(compute).as_ref() != Some(pool) {
        return Ok(false);
    }
    let groups = ours(cx).await?;
    let pools = compute.pools();
    let mut fit = pools.iter().filter(|it| compute.runs_system_pods_on(it));
    Ok(!fit.any(|pool| running(pool, &groups) > Some(0)))
}

/// A pool's groups are named this, a hyphen and a hash. It is stored data.
fn stem(pool: &NodePool) -> String {
    pool.name.as_ref().map_or("nodes".to_owned(), |name| format!("pool-{name}"))
}

pub(crate) fn is_of(pool: &NodePool, group: &Nodegroup) -> bool {
    let parts = group.nodegroup_name().and_then(|n| n.rsplit_once('-'));
    parts.is_some_and(|(start, _)| start == stem(pool))
}

/// What cannot change in place is in the name.
fn name(pool: &NodePool, ami: &AmiTypes, role: &str, template: &str, subnets: &[Subnet]) -> String {
    let mut fixed = vec![ami.as_str(), role, template];
    fixed.extend(pool.instance_types.iter().map(String::as_str));
    fixed.extend(subnets.iter().map(|subnet| &*subnet.id));
    fixed.extend((pool.capacity == Capacity::Spot).then_some("spot"));
    // A new taint would not move the tenants' pods that are there.
    fixed.extend(pool.system.then_some("system"));
    format!("{}-{}", stem(pool), digest(&fixed.join(" "), 8))
}

async fn find(cx: &StepContext, name: &str) -> Result<Option<Nodegroup>> {
    let request = cx.aws.read.eks.describe_nodegroup().cluster_name(&cx.cluster.name);
    let found = request.nodegroup_name(name).send().await.optional()?;
    Ok(found.and_then(|found| found.nodegroup))
}

pub(crate) async fn all(cx: &StepContext) -> Result<Vec<Nodegroup>> {
    let request = cx.aws.read.eks.list_nodegroups().cluster_name(&cx.cluster.name);
    let mut groups = Vec::new();
    for name in list_all!(request).await? {
        groups.extend(find(cx, &name).await?);
    }
    Ok(groups)
}

/// Those that are not on their way out.
pub(crate) async fn ours(cx: &StepContext) -> Result<Vec<Nodegroup>> {
    let mut groups = all(cx).await?;
    groups.retain(|group| cx.owns(group.tags()) && group.status != Some(Status::Deleting));
    Ok(groups)
}

/// How many nodes the pool has, if any of the groups is its own.
pub(crate) fn running(pool: &NodePool, groups: &[Nodegroup]) -> Option<i32> {
    let groups = groups.iter().filter(|group| is_of(pool, group));
    let working = groups.filter(|group| group.status != Some(Status::CreateFailed));
    working.filter_map(|group| group.scaling_config()?.desired_size).max()
}

/// A replacement starts as large as the group that it takes over from. One that pods may move to
/// starts with a node in each of the `zones` where their volumes can lie.
pub(crate) fn first_count(pool: &NodePool, running: Option<i32>, zones: usize) -> i32 {
    let takes_pods = running.map_or(pool.taints.is_empty(), |count| count > 0);
    let spread = i32::try_from(zones).ok().filter(|it| takes_pods && *it > 1);
    let count = running.unwrap_or(pool.desired.into());
    count.max(spread.unwrap_or_default()).min(pool.max.into())
}

/// A volume can be mounted only in its own zone, and EC2 is sure to put a node in each of those
/// `zones` only if it has as many. That may be more than the pool's most, until the autoscaler
/// takes them back.
pub(crate) fn count_on_waking(pool: &NodePool, zones: usize) -> i32 {
    let takes_claims = !pool.system && (pool.taints.is_empty() || pool.desired > 0);
    let spread = i32::try_from(zones).ok().filter(|it| takes_claims && *it > 1);
    i32::from(pool.desired).max(spread.unwrap_or_default())
}

pub(crate) fn deletion(cx: &StepContext, name: &str) -> Change {
    let delete = cx.aws.write.eks.delete_nodegroup().cluster_name(&cx.cluster.name);
    Change::delete("node group", name, delete.nodegroup_name(name).send())
        .holding_up_for_seconds(250)
}

fn likely_cause(pool: &NodePool) -> &'static str {
    match pool.capacity {
        _ if pool.own_image.is_some() => {
            "Check that the image is built from the pool's `image` for this Kubernetes version, \
             that Auto Scaling may use its KMS key, and the account's EC2 quota."
        }
        Capacity::Spot => {
            "Check the account's EC2 quota for Spot, or give the pool more instance types."
        }
        Capacity::OnDemand => "Check the account's EC2 quota for these instance types.",
    }
}

pub(crate) async fn ensure(
    cx: StepContext,
    (role, subnets, template, machines, pool, spec): (
        RoleArn,
        Subnets,
        Template,
        Machines,
        NodePool,
        Arc<ClusterSpec>,
    ),
) -> Observed<()> {
    machines.check_offered_in(subnets.private.iter().map(|subnet| &subnet.zone))?;
    let placement = placement(&pool, &subnets, &machines);
    let hardware = machines.hardware_of(&pool);
    let nvidia = hardware.has_nvidia_gpu && spec.has(Safeguard::GpuDrivers);
    let ami = ami_type(&pool, hardware.architecture, nvidia);
    let name = name(&pool, &ami, &role.0, &template.id, &placement);

    let Some(group) = find(&cx, &name).await? else {
        let mut old = ours(&cx).await?;
        old.retain(|group| is_of(&pool, group) && group.status != Some(Status::CreateFailed));
        let has_volumes =
            cx.revision().is_some() && !pool.system && has_claimed_volumes(&cx).await?;
        let zones = if has_volumes { placement.len() } else { 1 };
        let count = first_count(&pool, running(&pool, &old), zones);
        let scaling = scaling(&pool, (!sets_count(&cx)).then_some(count));
        let is_spot = pool.capacity == Capacity::Spot;
        let activity = format!(
            "creating node group {name}: {} of {}, {}{}",
            scaling.desired_size.unwrap_or_default(),
            pool.instance_types.join(" or "),
            pool.own_image.as_ref().map_or(ami.as_str(), |own| &own.id),
            if is_spot { ", Spot" } else { "" },
        );
        let template = LaunchTemplateSpecification::builder().id(template.id).version("1");
        let mut tags = cx.tags(&stem(&pool));
        if pool.name.is_some() {
            // The system's files and the kubelet's reserve take some.
            let for_pods = u32::from(pool.disk_gib) * 4 / 5;
            tags = tags.with(DISK_TAG, &format!("{for_pods}Gi"));
        }
        let labels = pool.labels.clone().into_iter().collect();
        let create = cx
            .aws
            .write
            .eks
            .create_nodegroup()
            .cluster_name(&cx.cluster.name)
            .nodegroup_name(&name)
            .node_role(role.0)
            .set_subnets(subnet::ids(&placement))
            // EKS wants no type beside a template that names an image.
            .set_ami_type(pool.own_image.is_none().then_some(ami))
            .set_capacity_type(is_spot.then_some(CapacityTypes::Spot))
            .set_instance_types(Some(pool.instance_types.clone()))
            .set_labels((!pool.labels.is_empty()).then_some(labels))
            .set_taints((!pool.taints.is_empty()).then(|| config::taints(&pool)))
            .launch_template(template.build())
            .scaling_config(scaling)
            .node_repair_config(NodeRepairConfig::builder().enabled(true).build())
            .set_tags(tags.map());
        let key = ChangeKey::create(&name);
        let create = |token| create.client_request_token(token).send();
        let create = Change::with_token(key, activity, create).holding_up_for_seconds(88);
        // An update's cleanup removes them. A repair has none, and must not leave both running.
        let is_repair = cx.revision().is_some_and(|r| r.intent.is_repair());
        let replaced = old.iter().filter_map(Nodegroup::nodegroup_name);
        let removals = replaced.filter(|_| is_repair).map(|old| deletion(&cx, old));
        return Seen::needs(create.leading_to(removals));
    };
    cx.keep(&group)?;
    let start = must_be_started(&cx, &spec.compute, &pool, &group).await?;
    match group.status() {
        Some(Status::Active) => config::ensure(&cx, &name, &group, &pool, start).await,
        Some(Status::CreateFailed) => {
            if !failure_is_fresh(&cx, group.nodegroup_arn().unwrap_or(&name)).await? {
                return Seen::needs(deletion(&cx, &name));
            }
            Err(StepError::needs_operator(format!(
                "the node group failed: {} {}",
                group.issues(),
                likely_cause(&pool)
            )))
        }
        // A smaller size may be the fix.
        Some(Status::Degraded) => match config::ensure(&cx, &name, &group, &pool, start).await? {
            Seen::InSync(()) => Err(StepError::needs_operator(format!(
                "the node group is degraded: {} See its health in EKS.",
                group.issues()
            ))),
            seen => Ok(seen),
        },
        _ => Seen::waiting_with("the node group", &group.issues()),
    }
}

pub(crate) async fn remove(cx: StepContext, (): ()) -> Observed<()> {
    if eks_cluster::find_ours(&cx).await?.is_none() {
        return Ok(Seen::InSync(()));
    }
    let mut changes = Vec::new();
    let mut deleting = None;
    for group in all(&cx).await? {
        let name = group.nodegroup_name().present("a node group's name")?;
        // Anyone's group would block the cluster's deletion.
        if !cx.is_teardown() && !cx.discards(name, group.tags()) {
            continue;
        }
        match group.status() {
            Some(Status::Deleting) => deleting = Some((name.to_owned(), group.issues())),
            Some(Status::DeleteFailed) => {
                let activity = format!("deleting node group {name} again ({})", group.issues());
                changes.push(deletion(&cx, name).described(activity));
            }
            _ => changes.push(deletion(&cx, name)),
        }
    }
    let Some((name, issues)) = deleting.filter(|_| changes.is_empty()) else {
        return Seen::after(changes, ());
    };
    Seen::waiting_while(
        explained("the node group to go", &issues),
        (cx, name),
        |(cx, name)| async move {
            Ok(find(&cx, &name).await?.and_then(|group| group.status) == Some(Status::Deleting))
        },
    )
}

/// Whether the EBS driver has made a volume for a claim.
pub(crate) async fn has_claimed_volumes(cx: &StepContext) -> Result<bool> {
    let request = cx.aws.read.ec2.describe_volumes().set_filters(cx.owned());
    let request = request.filters(filter("tag:ebs.csi.aws.com/cluster", ["true"]));
    Ok(request.into_paginator().items().send().try_next().await?.is_some())
}

#[cfg(test)]
mod tests {
    use eks_broker_catalog::NodeGroup;

    use super::*;

    #[test]
    fn the_group_of_a_plan_without_pools_keeps_its_name() {
        let pool = NodePool::from(&NodeGroup {
            capacity: Default::default(),
            min: 2,
            desired: 2,
            max: 6,
            instance_types: vec!["m5.large".into(), "m6i.large".into()],
            single_az: false,
            image: NodeImage::Al2023,
        });
        let ami = ami_type(&pool, Architecture::Amd64, false);
        assert_eq!(name(&pool, &ami, "role", "lt-1", &[]), "nodes-d76dac8e");
    }
}
