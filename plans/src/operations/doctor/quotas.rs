//! Whether the account's quotas have room for one more cluster of any plan.

use eks_broker_catalog::{Plan, VpcChoice};
use itertools::Itertools;

use super::Check;
use super::offers::Demand;
use crate::aws::service_quotas::Quota;
use crate::components::compute::vcpu_quota;
use crate::components::network::subnet;
use crate::operations::provisioner::Provisioner;
use crate::scope::{Aws, Result, StepError, list_all};

pub(super) async fn check(
    provisioner: &Provisioner,
    plans: &[&Plan],
    demand: Demand,
) -> [Check; 3] {
    let aws = &provisioner.0.aws;
    let gateways = plans.iter().map(|plan| match plan.network().vpc {
        VpcChoice::Own(own) if own.nat_per_zone => subnet::ZONES,
        VpcChoice::Own(_) => 1,
        VpcChoice::Existing(_) => 0,
    });
    let gateways = gateways.max().unwrap_or_default();
    [
        Check::new("VPC quota", vpcs(aws, gateways.min(1)).await),
        Check::new("address quota", addresses(aws, gateways).await),
        Check::new("vCPU quota", compute(provisioner, demand).await),
    ]
}

async fn vpcs(aws: &Aws, needed: usize) -> Result<String> {
    let used = list_all!(aws.read.ec2.describe_vpcs()).await?.len();
    room(aws, Quota::VPCS, used, needed).await
}

async fn addresses(aws: &Aws, needed: usize) -> Result<String> {
    let listed = aws.read.ec2.describe_addresses().send().await?;
    // Those that a service manages, such as a load balancer's, are outside the quota.
    let own = listed.addresses().iter();
    let used = own.filter(|own| own.service_managed().is_none()).count();
    room(aws, Quota::ADDRESSES, used, needed).await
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
