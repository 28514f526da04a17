//! Which cluster a new instance gets: one from its plan's warm pool, or a new one.

use eks_broker_catalog::{ClusterSpec, Location, Parameters, Plan};
use eks_broker_plans::Cluster;

use super::{RequestError, Result, Service};
use crate::model::{ClusterId, InstanceId, Kind, WarmCluster, WarmState};
use crate::store::Writer;

/// A ready cluster of a pool that can serve a request.
pub(super) struct Warm {
    pub cluster_id: ClusterId,
    pub location: Location,
    pub from: ClusterSpec,
    /// The request's, with the cluster's subdomain unless it has one of its own.
    pub spec: ClusterSpec,
}

impl Service {
    pub(super) async fn find_warm(
        &self,
        writer: &mut Writer,
        plan: &Plan,
        parameters: &Parameters,
    ) -> Result<Option<Warm>> {
        if plan.warm_pool == 0 {
            return Ok(None);
        }
        let pools = writer.warm_pools().await?;
        let own = pools.iter().filter(|pool| pool.config.plan_id == plan.id);
        let mut ready = own.flat_map(|pool| pool.in_state(WarmState::Ready));
        Ok(ready.find_map(|member| self.fit(member, plan, parameters)))
    }

    fn fit(&self, member: &WarmCluster, plan: &Plan, parameters: &Parameters) -> Option<Warm> {
        let built = &member.cluster.identity;
        let here = Cluster {
            name: built.name.clone(),
            account: built.account.clone(),
            ..self.cloud.cluster_for("", &built.location)
        };
        // An instance's id is its default subdomain.
        let spec = self.resolve(&member.spec.subdomain, plan, parameters).ok()?;
        let support = member.health.as_ref().and_then(|h| h.support.as_ref());
        let runs = support.and_then(|support| support.version.parse().ok());
        let is_wanted_there = plan.locations_for(parameters).contains(&built.location);
        (*built == here && is_wanted_there).then_some(Warm {
            location: built.location.clone(),
            cluster_id: member.cluster_id.clone(),
            from: member.spec.as_start_for(&spec, runs)?,
            spec,
        })
    }

    pub(super) async fn add_new_cluster(
        &self,
        writer: &mut Writer,
        instance_id: &InstanceId,
        subdomain: &str,
        at: &Location,
    ) -> Result<ClusterId> {
        let cluster = self.cloud.cluster_for(instance_id, at);
        if writer.owner(&cluster.name).await?.is_some() {
            return Err(RequestError::Busy(
                "The broker's operator is deleting an earlier cluster with this id. Try again \
                 once that has succeeded.",
            ));
        }
        let why = "The cluster's name is in use again.";
        writer.stop_all(&cluster.name, Kind::Sweep, why).await?;
        writer.end_restore_grants(&cluster.name).await?;
        Ok(writer.add_cluster(&cluster, subdomain).await?)
    }
}
