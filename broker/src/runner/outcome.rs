//! What an operation's end changes in the store, and what work follows from it.

use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use jiff::Timestamp;

use super::{Lease, Runner};
use crate::metrics;
use crate::model::{ClusterId, Health, Operation, State, Task};
use crate::store::{NewOperation, StoreError, Writer};

const SWEEP_AFTER_SETTLE_TIMES: u32 = 10;
/// Retries back off from one poll interval up to this many.
const MAX_BACKOFF_POLLS: u32 = 60;

/// Each text is for users.
pub(crate) enum Outcome {
    Succeeded(String),
    /// Succeeded, with the whole cluster found in sync.
    Verified(String, Box<Health>),
    Failed(String),
    /// A bind that failed before it could make anything.
    Refused(String),
    /// Went wrong, and is tried again.
    Later(String),
}

impl Runner {
    /// Stores the outcome and all that follows from it at once, if the lease is still held.
    pub(crate) async fn conclude(
        &self,
        lease: &Lease,
        operation: &Operation,
        outcome: Outcome,
    ) -> Result<(), StoreError> {
        let (state, description) = match &outcome {
            Outcome::Succeeded(message) | Outcome::Verified(message, _) => {
                (State::Succeeded, message)
            }
            Outcome::Failed(why) | Outcome::Refused(why) => (State::Failed, why),
            Outcome::Later(why) => {
                let polls = 2_u32
                    .saturating_pow(operation.setbacks)
                    .min(MAX_BACKOFF_POLLS);
                let delay = self.pacing.poll_interval.saturating_mul(polls);
                tracing::warn!(
                    why,
                    ?delay,
                    "the operation is pending and will be tried again"
                );
                return self
                    .store
                    .session()
                    .await?
                    .postpone(&lease.grant, delay, why)
                    .await;
            }
        };
        let mut writer = self.store.writer().await?;
        writer.finish(&lease.grant, state, description).await?;
        let cluster_id = &operation.cluster_id;
        if let Outcome::Verified(_, health) = &outcome {
            writer.defer_check(cluster_id).await?;
            self.store_health(&mut writer, cluster_id, health).await?;
        }
        match (&operation.task, &outcome) {
            (Task::Provision { spec, from, .. }, Outcome::Verified(..)) => {
                adopt_spec(&mut writer, cluster_id, spec).await?;
                writer.forget_pool_failures(cluster_id).await?;
                // The instance did not wait for its cluster to be tagged with its name.
                if from
                    .as_ref()
                    .is_some_and(|from| spec.builds_the_same_as(from))
                {
                    let tagging =
                        sequel(operation, Task::Repair, "waiting to start", Duration::ZERO);
                    writer.add_operation(tagging).await?;
                }
            }
            (Task::Update(_) | Task::Upgrade(_) | Task::Repair, Outcome::Failed(_)) => {
                writer.note_if_refused(operation).await?;
                writer.hasten_check(cluster_id).await?;
            }
            (Task::Update(to) | Task::Upgrade(to), _) => {
                adopt_spec(&mut writer, cluster_id, &to.spec).await?;
                writer.amend_instance(cluster_id, to).await?;
            }
            (Task::Deprovision, Outcome::Succeeded(_)) => self.bury(&mut writer, operation).await?,
            (Task::Sweep, Outcome::Succeeded(_)) => writer.forget_attempts(cluster_id).await?,
            (Task::Bind(grantee), Outcome::Failed(_)) => {
                let revoke = Task::Revoke(grantee.clone());
                writer
                    .add_operation(sequel(
                        operation,
                        revoke,
                        "revoking a failed bind",
                        Duration::ZERO,
                    ))
                    .await?;
            }
            _ => {}
        }
        if matches!(operation.task, Task::Repair | Task::Refresh)
            && writer.was_renamed_during(operation).await?
        {
            let tagging = sequel(operation, Task::Rename, "waiting to start", Duration::ZERO);
            writer.add_operation(tagging).await?;
        }
        let ended = writer.event(&operation.id).await?;
        writer.commit().await?;
        metrics::time(&ended);
        match state {
            State::Failed => tracing::error!(description, "the operation failed"),
            _ => tracing::info!(description, "the operation succeeded"),
        }
        Ok(())
    }

    async fn bury(&self, writer: &mut Writer, deprovision: &Operation) -> Result<(), StoreError> {
        let cluster = writer.cluster(&deprovision.cluster_id).await?.identity;
        writer.mark_cluster_deleted(&deprovision.cluster_id).await?;
        writer.end_revocations(&cluster.name).await?;
        // With no account, preflight never passed, so no call was made that could land late.
        if cluster.account.is_some() {
            let delay = self
                .pacing
                .settle_time
                .saturating_mul(SWEEP_AFTER_SETTLE_TIMES);
            writer
                .add_operation(sequel(deprovision, Task::Sweep, "waiting to sweep", delay))
                .await?;
        }
        Ok(())
    }
}

pub(crate) async fn adopt_spec(
    writer: &mut Writer,
    id: &ClusterId,
    spec: &ClusterSpec,
) -> Result<(), StoreError> {
    let before = writer.cluster(id).await?.spec;
    // A window that opened during the update is still to be used.
    if before.and_then(|spec| spec.maintenance_window) != spec.maintenance_window {
        let next = (spec.maintenance_window).map(|window| window.next_after(Timestamp::now()));
        writer.set_next_window(id, next).await?;
    }
    writer.set_cluster_spec(id, spec).await
}

fn sequel<'a>(
    of: &'a Operation,
    task: Task,
    description: &'a str,
    delay: Duration,
) -> NewOperation<'a> {
    NewOperation {
        cluster_id: &of.cluster_id,
        instance_id: of.instance_id.as_ref(),
        task,
        description,
        requested_by: None,
        delay,
    }
}
