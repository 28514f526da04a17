//! Keeping each warm pool at its size.
//!
//! Every replica works from the stored configuration, which is that of the broker that started last.
//! So replicas with different paks, during a deployment, do not undo each other's work.

use std::collections::BTreeMap;

use eks_broker_catalog::Location;
use futures::future::try_join_all;
use itertools::Itertools;
use uuid::Uuid;

use super::Runner;
use crate::cloud::placement::{Choice, Rooms};
use crate::model::{Labels, Phase, Task, WarmCluster, WarmPool, WarmPoolAction, WarmPoolConfig};
use crate::store::{NewOperation, StoreError, Writer};

/// These are in settling times. The backoff doubles with each failure.
const MAX_BACKOFF: u32 = 360;
const DELETE_AGAIN_AFTER: u32 = 10;
/// What fits under every parent zone.
const SUBDOMAIN_DIGITS: usize = 12;

impl Runner {
    pub(crate) async fn start_warm_pools(
        &self,
        configs: &[WarmPoolConfig],
    ) -> Result<(), StoreError> {
        let mut writer = self.store.writer().await?;
        writer.configure_warm_pools(configs).await?;
        let idle = writer.warm_pools().await?.is_empty();
        writer.commit().await?;
        if !idle {
            self.repeat_job(self.job_pause(), |runner| async move {
                runner.reconcile_warm_pools().await
            });
        }
        Ok(())
    }

    async fn reconcile_warm_pools(&self) -> Result<bool, StoreError> {
        let retry_after = self.settle_times(DELETE_AGAIN_AFTER);
        let pools = self.store.session().await?.warm_pools().await?;
        if pools.iter().all(|pool| pool.next_action(retry_after).is_none()) {
            return Ok(false);
        }
        // It asks AWS, which no writer may wait for.
        let short = pools
            .iter()
            .filter(|it| matches!(it.next_action(retry_after), Some(WarmPoolAction::Build)));
        let rooms = short.map(|WarmPool { config, .. }| async move {
            Ok::<_, StoreError>((&config.plan_id, self.place(config).await?))
        });
        let rooms: BTreeMap<_, _> = try_join_all(rooms.collect_vec()).await?.into_iter().collect();
        let mut writer = self.store.writer().await?;
        for pool in writer.warm_pools().await? {
            match pool.next_action(retry_after) {
                Some(WarmPoolAction::Build) => {
                    let Some(rooms) = rooms.get(&pool.config.plan_id) else { continue };
                    match rooms.choose(&mut writer).await? {
                        Choice::Undecided => {}
                        Choice::At(at) => self.build(&mut writer, &pool.config, &at).await?,
                        Choice::NoRoom(why) => self.back_off(&mut writer, &pool, &why).await?,
                    }
                }
                Some(WarmPoolAction::Discard(member, why)) => {
                    self.discard(&mut writer, &pool, member, why).await?;
                }
                None => {}
            }
        }
        writer.commit().await?;
        Ok(true)
    }

    async fn place(&self, config: &WarmPoolConfig) -> Result<Rooms, StoreError> {
        let mut rooms = Rooms::new(&config.locations);
        loop {
            let choice = rooms.choose(&mut self.store.session().await?).await?;
            match choice {
                Choice::Undecided => rooms.ask(&*self.cloud, &config.spec).await,
                Choice::At(_) | Choice::NoRoom(_) => return Ok(rooms),
            }
        }
    }

    async fn build(
        &self,
        writer: &mut Writer,
        config: &WarmPoolConfig,
        at: &Location,
    ) -> Result<(), StoreError> {
        let seed = Uuid::new_v4().simple().to_string();
        let cluster = self.cloud.cluster_for(&seed, at);
        let spec = config.spec_at(&format!("{seed:.SUBDOMAIN_DIGITS$}"));
        let cluster_id = writer.add_cluster(&cluster, &spec.subdomain).await?;
        let task = Task::Provision {
            spec: Box::new(spec.clone()),
            labels: Labels::new(),
            from: None,
            restore: None,
        };
        let build = NewOperation::new(&cluster_id, None, task);
        let build_id = writer.add_operation(build).await?;
        let plan = &config.plan_name;
        let cluster = &cluster.name;
        tracing::info!(plan, cluster, "building a cluster for the warm pool");
        writer.add_to_warm_pool(&config.plan_id, &cluster_id, &build_id, &spec).await
    }

    async fn back_off(
        &self,
        writer: &mut Writer,
        pool: &WarmPool,
        why: &str,
    ) -> Result<(), StoreError> {
        let times = 2_u32.saturating_pow(pool.failures.saturating_add(1));
        let rest = self.settle_times(times.min(MAX_BACKOFF));
        writer.back_off_warm_pool(&pool.config.plan_id, rest, why).await
    }

    async fn discard(
        &self,
        writer: &mut Writer,
        pool: &WarmPool,
        member: &WarmCluster,
        why: &str,
    ) -> Result<(), StoreError> {
        if member.phase() == Phase::CreateFailed {
            self.back_off(writer, pool, &member.status.description).await?;
        }
        let stopped = format!("Stopped, because {why}.");
        writer.stop_running_on(&member.cluster_id, &stopped).await?;
        let deletion = NewOperation::new(&member.cluster_id, None, Task::Deprovision);
        let deletion_id = writer.add_operation(deletion).await?;
        let plan = &pool.config.plan_name;
        let cluster = &member.cluster.identity.name;
        tracing::info!(plan, cluster, why, "deleting a cluster of the warm pool");
        writer.note_discard(&member.cluster_id, &deletion_id).await
    }
}
