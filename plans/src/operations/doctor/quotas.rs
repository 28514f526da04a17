//! Whether the account's quotas have room for one more cluster of any plan.

use eks_broker_catalog::Plan;
use itertools::Itertools;

use super::Check;
use super::offers::Demand;
use crate::aws::quota_usage;
use crate::aws::service_quotas::Quota;
use crate::components::compute::vcpu_quota;
use crate::operations::provisioner::Provisioner;
use crate::operations::room::nat_gateways;
use crate::scope::{Aws, Result, StepError};

pub(super) async fn check(
    provisioner: &Provisioner,
    plans: &[&Plan],
    demand: Demand,
) -> [Check; 3] {
    let aws = &provisioner.0.aws;
    let gateways = plans.iter().map(|plan| nat_gateways(&plan.network()));
    let gateways = gateways.max().unwrap_or_default();
    [
        Check::new("VPC quota", vpcs(aws, gateways.min(1)).await),
        Check::new("address quota", addresses(aws, gateways).await),
        Check::new("vCPU quota", compute(provisioner, demand).await),
    ]
}

/// The others that choosing among accounts goes by.
pub(super) async fn check_for_placement(aws: &Aws, needed: usize) -> [Check; 2] {
    let balancers = async {
        room(aws, Quota::LOAD_BALANCERS, quota_usage::load_balancers(aws).await?, needed).await
    };
    let clusters =
        async { room(aws, Quota::CLUSTERS, quota_usage::clusters(aws).await?, needed).await };
    [
        Check::new("load balancer quota", balancers.await),
        Check::new("cluster quota", clusters.await),
    ]
}

async fn vpcs(aws: &Aws, needed: usize) -> Result<String> {
    room(aws, Quota::VPCS, quota_usage::vpcs(aws).await?, needed).await
}

async fn addresses(aws: &Aws, needed: usize) -> Result<String> {
    room(aws, Quota::ADDRESSES, quota_usage::addresses(aws).await?, needed).await
}

/// A cluster takes at most `needed`.
async fn room(aws: &Aws, quota: Quota, used: usize, needed: usize) -> Result<String> {
    let limit = quota.limit(aws).await? as usize;
    let usage = format!("{used} of {limit} {} are in use", quota.things);
    let share = match needed {
        1 => "one".to_owned(),
        _ => format!("up to {needed}"),
    };
    match limit.saturating_sub(used) {
        _ if needed == 0 => Ok(format!("{usage}; no plan takes any")),
        free if free < needed => Err(StepError::needs_operator(format!(
            "{usage}, and a new cluster needs {share}. Delete those that are unused, or run: {}",
            quota.command_to_raise(aws, used as u32 + 10)
        ))),
        free => Ok(format!("{usage}; each cluster takes {share} of the other {free}")),
    }
}

/// A cluster that fits only at rest could never get a new image or version.
async fn compute(provisioner: &Provisioner, demand: Demand) -> Result<String> {
    let aws = &provisioner.0.aws;
    let used =
        vcpu_quota::used_by_others(&provisioner.scope(&provisioner.cluster_for("doctor"))).await?;
    let mut fine = Vec::new();
    let mut short = Vec::new();
    for (quota, most) in demand.in_a_roll {
        let things = quota.things;
        let limit = quota.limit(aws).await?;
        let used = used.get(&quota).copied().unwrap_or_default();
        let usage = match demand.at_rest.get(&quota) {
            Some(least) if quota != Quota::FARGATE_VCPUS => format!(
                "{used} of {limit} {things} are in use, and a cluster takes {least}, or up to \
                 {most} while its nodes are replaced"
            ),
            _ => format!(
                "{limit} {things} are allowed, and each cluster's own pods take {most} or more"
            ),
        };
        if used + most <= limit {
            fine.push(usage)
        } else {
            short.push(format!("{usage}. Run: {}", quota.command_to_raise(aws, used + 4 * most)))
        }
    }
    match (short.is_empty(), fine.is_empty()) {
        (false, _) => Err(StepError::needs_operator(short.iter().join("; "))),
        (true, true) => Ok("no plan that can be built takes any".to_owned()),
        (true, false) => Ok(fine.join("; ")),
    }
}
