//! Reading and storing a cluster's health, for a check or for an operation that has ended.

use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use eks_broker_plans::{Cluster, ConditionStatus, Heartbeat, Preview};
use jiff::Timestamp;

use super::Runner;
use crate::model::{ClusterId, Health};
use crate::store::{StoreError, Writer};

/// In settling times.
const UNHEALTHY_RECHECK: u32 = 10;

impl Runner {
    /// `drift` has just been looked for.
    pub(super) async fn health(
        &self,
        at: &Cluster,
        spec: &ClusterSpec,
        drift: Preview,
        heartbeat: Heartbeat,
    ) -> Health {
        let (health, support, signing_key) = tokio::join!(
            self.what_works(at, spec, heartbeat),
            self.cloud.version_support(at),
            self.cloud.signing_key(at, spec),
        );
        Health { drift, support: support.ok(), signing_key, ..health }
    }

    /// With what seldom changes, and drift, as they were in the `last`.
    pub(super) async fn renewed_health(
        &self,
        at: &Cluster,
        spec: &ClusterSpec,
        last: Health,
    ) -> Health {
        Health {
            earlier_drift_at: Some(last.drift_checked_at()),
            drift: last.drift,
            support: last.support,
            signing_key: last.signing_key,
            ..self.what_works(at, spec, Heartbeat::Send).await
        }
    }

    async fn what_works(&self, at: &Cluster, spec: &ClusterSpec, heartbeat: Heartbeat) -> Health {
        let is_scheduled = matches!(heartbeat, Heartbeat::Send);
        let (chain, mut conditions, backups, domains) = tokio::join!(
            self.cloud.chain_of_trust(at, spec),
            self.cloud.conditions(at, spec, heartbeat),
            self.cloud.check_backups(at, spec, is_scheduled),
            self.cloud.check_domains(at, spec),
        );
        conditions.extend(backups.condition.into_iter().chain(domains.condition));
        Health {
            checked_at: Timestamp::now(),
            drift: Preview::default(),
            earlier_drift_at: None,
            chain,
            support: None,
            conditions,
            domains: domains.reports,
            signing_key: None,
            backups: backups.backups,
        }
    }

    /// A cluster that is not well is looked at again soon, so that its recovery shows.
    pub(super) async fn store_health(
        &self,
        writer: &mut Writer,
        cluster_id: &ClusterId,
        health: &Health,
    ) -> Result<(), StoreError> {
        writer.set_health(cluster_id, health).await?;
        let is_healthy = health.status() == ConditionStatus::Healthy;
        let again = (!is_healthy).then(|| self.short_pause());
        writer.check_again_after(cluster_id, again).await
    }

    pub(super) fn short_pause(&self) -> Duration {
        self.settle_times(UNHEALTHY_RECHECK)
    }
}
