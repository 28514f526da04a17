//! How many more clusters of one spec an account and region can take.

use std::num::NonZeroU32;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Network, VpcChoice};
use futures::future::try_join_all;

use super::preflight::{add_guards, add_offers};
use super::provisioner::Provisioner;
use crate::aws::service_quotas::Quota;
use crate::aws::{Machines, identity, quota_usage};
use crate::components::compute::vcpu_quota;
use crate::components::network::{self, subnet};
use crate::scope::{ClusterScope, Present, Result, Stage, StepError, Steps, step_names};

/// Each has an Elastic IP.
pub(super) fn nat_gateways(network: &Network) -> usize {
    match network.vpc {
        VpcChoice::Own(own) if own.nat_per_zone => subnet::ZONES,
        VpcChoice::Own(_) => 1,
        VpcChoice::Existing(_) => 0,
    }
}

/// One cluster's share of a quota.
struct Share {
    quota: Quota,
    needed: u32,
    used: u32,
}

impl Provisioner {
    /// The error says why it cannot take one, or could not be asked.
    pub async fn room_for(&self, spec: &ClusterSpec) -> Result<NonZeroU32> {
        let scope = Arc::new(self.scope(&self.cluster_for("room")));
        let machines = self.check_offers(&scope, &Arc::new(spec.clone())).await?;
        let shares = shares(&scope, spec, &machines).await?;
        let limits = try_join_all(shares.iter().map(|it| it.quota.limit(&scope.aws))).await?;
        let mut least = NonZeroU32::MAX;
        for (Share { quota, needed, used }, limit) in shares.into_iter().zip(limits) {
            let room = NonZeroU32::new(limit.saturating_sub(used) / needed).ok_or_else(|| {
                StepError::needs_operator(format!(
                    "{used} of {limit} {} are in use, and the cluster needs {needed}.",
                    quota.things
                ))
            })?;
            least = least.min(room);
        }
        Ok(least)
    }

    /// The part of preflight that depends on where the cluster goes.
    async fn check_offers(
        &self,
        scope: &Arc<ClusterScope>,
        spec: &Arc<ClusterSpec>,
    ) -> Result<Machines> {
        let mut g = Steps::new();
        let identity = g.step(Stage::Preflight, step_names::IDENTITY, (), identity::check).handle();
        let (_, machines) = add_offers(&mut g, spec, &identity, true);
        add_guards(&mut g, spec, &identity);
        network::check(&mut g, spec, &machines);
        let preview = g.dry_run(scope.clone(), self.dry_run_options(Vec::new())).await;
        match preview.problems.into_iter().next() {
            Some(problem) => Err(StepError::needs_operator(problem.message)),
            None => machines.get().cloned().present("the region's instance types"),
        }
    }
}

async fn shares(
    scope: &ClusterScope,
    spec: &ClusterSpec,
    machines: &Machines,
) -> Result<Vec<Share>> {
    let aws = &scope.aws;
    let (vpcs, addresses, load_balancers, clusters, vcpus) = tokio::try_join!(
        quota_usage::vpcs(aws),
        quota_usage::addresses(aws),
        quota_usage::load_balancers(aws),
        quota_usage::clusters(aws),
        vcpu_quota::used_by_others(scope),
    )?;
    let gateways = nat_gateways(&spec.network);
    let counted = [
        (Quota::VPCS, gateways.min(1), vpcs),
        (Quota::ADDRESSES, gateways, addresses),
        (Quota::LOAD_BALANCERS, 1, load_balancers),
        (Quota::CLUSTERS, 1, clusters),
    ];
    let counted = counted.map(|(quota, needed, used)| Share {
        quota,
        needed: needed as u32,
        used: used as u32,
    });
    let compute = vcpu_quota::taken(spec, machines, |pool| pool.desired.into()).into_iter();
    let compute = compute.map(|(quota, needed)| Share {
        quota,
        needed,
        used: vcpus.get(&quota).copied().unwrap_or_default(),
    });
    Ok(counted.into_iter().chain(compute).filter(|share| share.needed > 0).collect())
}
