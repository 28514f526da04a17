//! Whether the account's vCPU quotas have room for a cluster. A new account's hold barely one.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_ec2::types::InstanceLifecycleType;
use eks_broker_catalog::{Capacity, ClusterSpec, Compute, NodePool};
use itertools::Itertools;

use crate::aws::Machines;
use crate::aws::service_quotas::Quota;
use crate::components::network::subnet::ZONES;
use crate::scope::{
    ClusterScope, Observed, Result, Seen, StepContext, StepError, Tagged, filter, list_all,
};

/// The system's eight pods, each of Fargate's least size.
const FARGATE_LEAST: u32 = 2;

pub(crate) type Vcpus = BTreeMap<Quota, u32>;

/// `None` for the families whose quotas are not checked.
fn quota_of(instance_type: &str, is_spot: bool) -> Option<Quota> {
    let family = instance_type.split(|c: char| !c.is_ascii_alphabetic()).next()?;
    let is_standard = ["a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"].contains(&family);
    match family {
        _ if is_standard && is_spot => Some(Quota::SPOT_VCPUS),
        _ if is_standard => Some(Quota::STANDARD_VCPUS),
        "g" | "gr" | "vt" if !is_spot => Some(Quota::G_VCPUS),
        "p" if !is_spot => Some(Quota::P_VCPUS),
        _ => None,
    }
}

/// What a cluster takes with so many `nodes` in each pool.
pub(crate) fn taken(
    spec: &ClusterSpec,
    machines: &Machines,
    nodes: impl Fn(&NodePool) -> u32,
) -> Vcpus {
    if spec.compute == Compute::Fargate {
        return [(Quota::FARGATE_VCPUS, FARGATE_LEAST)].into();
    }
    let mut taken = Vcpus::new();
    for (pool, hardware) in &machines.pools {
        let is_spot = pool.capacity == Capacity::Spot;
        let quotas = pool.instance_types.iter().map(|it| quota_of(it, is_spot));
        // With types under several quotas, EC2 takes whichever has room.
        if let Ok(Some(quota)) = quotas.into_iter().all_equal_value() {
            *taken.entry(quota).or_default() += nodes(pool) * hardware.vcpus;
        }
    }
    taken.retain(|_, vcpus| *vcpus > 0);
    taken
}

/// While EKS replaces a pool's nodes, it adds up to two for each zone.
pub(crate) fn nodes_in_a_roll(pool: &NodePool) -> u32 {
    let zones = if pool.single_az { 1 } else { ZONES as u32 };
    u32::from(pool.desired) + 2 * zones * u32::from(pool.desired > 0)
}

/// By all but the site's own cluster. Only CloudWatch has Fargate's, so there it is none.
pub(crate) async fn used_by_others(scope: &ClusterScope) -> Result<Vcpus> {
    let running = filter("instance-state-name", ["pending", "running"]);
    let request = scope.aws.read.ec2.describe_instances().filters(running).max_results(1000);
    let mut used = Vcpus::new();
    for reservation in list_all!(request).await? {
        for instance in reservation.instances() {
            let is_spot = instance.instance_lifecycle == Some(InstanceLifecycleType::Spot);
            let quota = instance.instance_type().and_then(|it| quota_of(it.as_str(), is_spot));
            let cpu = instance.cpu_options();
            let vcpus = cpu.and_then(|cpu| Some(cpu.core_count? * cpu.threads_per_core?));
            if let (Some(quota), Some(vcpus)) = (quota, vcpus)
                && instance.tags().tag("eks:cluster-name") != Some(&scope.cluster.name)
            {
                *used.entry(quota).or_default() += vcpus.unsigned_abs();
            }
        }
    }
    Ok(used)
}

/// In preflight. It refuses only what cannot fit, and a quota that cannot be read refuses nothing.
pub(crate) async fn check(
    cx: StepContext,
    (spec, machines): (Arc<ClusterSpec>, Machines),
) -> Observed<()> {
    let needed = match cx.revision() {
        None => taken(&spec, &machines, |pool| pool.desired.into()),
        Some(by) if by.intent.is_repair() || spec.compute == Compute::Fargate => Vcpus::new(),
        Some(by) => {
            // A roll needs a new node beside the old ones.
            let rolls = spec.version_floor() > by.from.version_floor();
            if !rolls && !by.set_node_count && by.from.compute == spec.compute {
                return Ok(Seen::InSync(()));
            }
            taken(&spec, &machines, |pool| {
                let nodes = if by.set_node_count { pool.desired } else { pool.min };
                u32::from(nodes) + u32::from(rolls && nodes > 0)
            })
        }
    };
    match shortage(&cx, needed).await {
        Ok(Some(why)) => return Err(StepError::needs_operator(why)),
        Ok(None) => {}
        Err(error) => tracing::warn!(%error, "the vCPU quotas were not checked"),
    }
    Ok(Seen::InSync(()))
}

async fn shortage(cx: &StepContext, needed: Vcpus) -> Result<Option<String>> {
    let used = if needed.keys().any(|it| *it != Quota::FARGATE_VCPUS) {
        used_by_others(cx).await?
    } else {
        Vcpus::new()
    };
    for (quota, needed) in needed {
        let limit = quota.limit(&cx.aws).await?;
        let used = used.get(&quota).unwrap_or(&0);
        if used + needed > limit {
            return Ok(Some(format!(
                "the cluster needs {needed} {}, and the account's quota is {limit}, of which \
                 others use {used}. Ask for fewer or smaller nodes, or have the broker's operator \
                 run: {}",
                quota.things,
                quota.command_to_raise(&cx.aws, used + 4 * needed)
            )));
        }
    }
    Ok(None)
}
