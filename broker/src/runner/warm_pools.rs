//! Keeping each warm pool at its size.
//!
//! Every replica works from the stored orders, which are those of the broker that started last.
//! So replicas with different paks, during a deployment, do not undo each other's work.

use uuid::Uuid;

use super::{Runner, TICK};
use crate::model::{Labels, Member, Need, Order, Phase, Pool, Task};
use crate::store::{NewOperation, StoreError, Writer};

/// These are in settling times. A rest doubles with each failure.
const LONGEST_REST: u32 = 360;
const DELETE_AGAIN_AFTER: u32 = 10;
/// What fits under every parent zone.
const SUBDOMAIN_DIGITS: usize = 12;

impl Runner {
    pub(crate) async fn start_pools(&self, orders: &[Order]) -> Result<(), StoreError> {
        let mut writer = self.store.writer().await?;
        writer.order_pools(orders).await?;
        let idle = writer.pools().await?.is_empty();
        writer.commit().await?;
        if !idle {
            self.keep_doing(TICK, |runner| async move { runner.tend_a_pool().await });
        }
        Ok(())
    }

    async fn tend_a_pool(&self) -> Result<bool, StoreError> {
        let retry_after = self.pacing.settle_time.saturating_mul(DELETE_AGAIN_AFTER);
        let pools = self.store.session().await?.pools().await?;
        if pools.iter().all(|pool| pool.need(retry_after).is_none()) {
            return Ok(false);
        }
        let mut writer = self.store.writer().await?;
        for pool in writer.pools().await? {
            match pool.need(retry_after) {
                Some(Need::Build) => self.build(&mut writer, &pool.order).await?,
                Some(Need::Discard(member, why)) => {
                    self.discard(&mut writer, &pool, member, why).await?;
                }
                None => {}
            }
        }
        writer.commit().await?;
        Ok(true)
    }

    async fn build(&self, writer: &mut Writer, order: &Order) -> Result<(), StoreError> {
        let seed = Uuid::new_v4().simple().to_string();
        let cluster = self.cloud.cluster_for(&seed);
        let spec = order.spec_at(&format!("{seed:.SUBDOMAIN_DIGITS$}"));
        let cluster_id = writer.add_cluster(&cluster, &spec.subdomain).await?;
        let task = Task::Provision {
            spec: Box::new(spec.clone()),
            labels: Labels::new(),
            from: None,
        };
        let build = NewOperation::new(&cluster_id, None, task);
        let build_id = writer.add_operation(build).await?;
        let (plan, cluster) = (&order.plan_name, &cluster.name);
        tracing::info!(plan, cluster, "building a cluster for the warm pool");
        (writer.add_to_pool(&order.plan_id, &cluster_id, &build_id, &spec)).await
    }

    async fn discard(
        &self,
        writer: &mut Writer,
        pool: &Pool,
        member: &Member,
        why: &str,
    ) -> Result<(), StoreError> {
        if member.phase() == Phase::CreateFailed {
            let times = 2_u32.saturating_pow(pool.failures.saturating_add(1));
            let rest = (self.pacing.settle_time).saturating_mul(times.min(LONGEST_REST));
            (writer.rest_pool(&pool.order.plan_id, rest, &member.status.description)).await?;
        }
        let stopped = format!("Stopped, because {why}.");
        writer.stop_running_on(&member.cluster_id, &stopped).await?;
        let deletion = NewOperation::new(&member.cluster_id, None, Task::Deprovision);
        let deletion_id = writer.add_operation(deletion).await?;
        let (plan, cluster) = (&pool.order.plan_name, &member.cluster.identity.name);
        tracing::info!(plan, cluster, why, "deleting a cluster of the warm pool");
        writer.note_discard(&member.cluster_id, &deletion_id).await
    }
}
