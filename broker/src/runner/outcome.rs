//! What an operation's end changes in the store, and what work follows from it.

use eks_broker_catalog::ClusterSpec;
use jiff::Timestamp;

use super::{Lease, Runner, hibernation};
use crate::metrics;
use crate::model::{ClusterId, Health, Kind, Operation, State, Task};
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
                let polls = 2_u32.saturating_pow(operation.setbacks).min(MAX_BACKOFF_POLLS);
                let delay = self.pacing.poll_interval.saturating_mul(polls);
                tracing::warn!(why, ?delay, "the operation is pending and will be tried again");
                let mut session = self.store.session().await?;
                return session.postpone(&lease.grant, delay, why).await;
            }
        };
        let mut writer = self.store.writer().await?;
        writer.finish(&lease.grant, state, description).await?;
        let cluster_id = &operation.cluster_id;
        if let Outcome::Verified(_, health) = &outcome {
            writer.defer_check(cluster_id).await?;
            self.store_health(&mut writer, cluster_id, health).await?;
        }
        match &outcome {
            Outcome::Succeeded(_) | Outcome::Verified(..) => {
                self.after_success(&mut writer, operation).await?
            }
            Outcome::Failed(_) => after_failure(&mut writer, operation).await?,
            Outcome::Refused(_) | Outcome::Later(_) => {}
        }
        if Kind::from(&operation.task).outlasts_a_rename()
            && writer.was_renamed_during(operation).await?
        {
            writer.add_operation(follow_up(operation, Task::Rename)).await?;
        } else if state == State::Succeeded
            && matches!(operation.task, Task::Update(_) | Task::Upgrade(_) | Task::Repair)
            && let Some(task) = first_unfinished(&mut writer, cluster_id).await?
        {
            writer.add_operation(follow_up(operation, task)).await?;
        }
        // It may have left tags, which only a look for drift would find.
        if operation.task == Task::Rename {
            writer.check_again_after(cluster_id, Some(self.short_pause())).await?;
        }
        let ended = writer.event(&operation.id).await?;
        writer.commit().await?;
        metrics::time(&ended);
        if state == State::Failed {
            tracing::error!(description, "the operation failed");
        } else {
            tracing::info!(description, "the operation succeeded");
        }
        Ok(())
    }

    async fn after_success(
        &self,
        writer: &mut Writer,
        operation: &Operation,
    ) -> Result<(), StoreError> {
        let cluster_id = &operation.cluster_id;
        match &operation.task {
            Task::Provision { spec, from, .. } => {
                adopt_spec(writer, cluster_id, spec).await?;
                writer.reset_warm_pool_failures(cluster_id).await?;
                // So a cluster that is made at night stays up.
                let next = hibernation::next_change(Some(spec), Timestamp::now());
                writer.set_schedule_due(cluster_id, next).await?;
                if let Some(task) = from.as_ref().and_then(|from| left_by_handover(from, spec)) {
                    writer.add_operation(follow_up(operation, task)).await?;
                }
            }
            Task::Update(to) | Task::Upgrade(to) => {
                let schedule = writer.cluster(cluster_id).await?.spec.and_then(|it| it.hibernation);
                adopt_spec(writer, cluster_id, &to.spec).await?;
                writer.update_instance(cluster_id, to).await?;
                if to.set_hibernated || schedule != to.spec.hibernation {
                    let next = hibernation::next_change(Some(&to.spec), operation.requested_at);
                    writer.set_schedule_due(cluster_id, next).await?;
                }
            }
            Task::Hibernate | Task::Wake => hibernation::adopt(writer, operation).await?,
            Task::Deprovision => self.finish_deletion(writer, operation).await?,
            Task::Sweep => writer.forget_attempts(cluster_id).await?,
            Task::Backup { .. } | Task::Domains | Task::RollKey => {
                writer.hasten_check(cluster_id).await?
            }
            Task::Bind(target) => writer.schedule_revocation(cluster_id, target, None).await?,
            Task::Repair
            | Task::Rename
            | Task::Refresh
            | Task::RetireZone { .. }
            | Task::Revoke(_)
            | Task::RevokeUnknown
            | Task::Recover => {}
        }
        Ok(())
    }

    async fn finish_deletion(
        &self,
        writer: &mut Writer,
        deprovision: &Operation,
    ) -> Result<(), StoreError> {
        let cluster = writer.cluster(&deprovision.cluster_id).await?.identity;
        writer.mark_cluster_deleted(&deprovision.cluster_id).await?;
        writer.end_revocations(&cluster.name).await?;
        // With no account, preflight never passed, so no call was made that could land late.
        if cluster.account.is_some() {
            let delay = self.settle_times(SWEEP_AFTER_SETTLE_TIMES);
            let sweep = follow_up(deprovision, Task::Sweep).description("waiting to sweep");
            writer.add_operation(sweep.delay(delay)).await?;
        }
        Ok(())
    }
}

/// A roll comes first, since it may have been asked for because the key is compromised.
async fn first_unfinished(writer: &mut Writer, id: &ClusterId) -> Result<Option<Task>, StoreError> {
    match writer.unfinished(id, Kind::RollKey).await? {
        None => writer.unfinished(id, Kind::RetireZone).await,
        roll => Ok(roll),
    }
}

/// What a team that got a warm cluster did not wait for: its tags, or the old zone's end.
fn left_by_handover(from: &ClusterSpec, to: &ClusterSpec) -> Option<Task> {
    if from.subdomain != to.subdomain {
        return Some(Task::RetireZone { subdomain: from.subdomain.clone() });
    }
    to.builds_the_same_as(from).then_some(Task::Repair)
}

pub(crate) async fn adopt_spec(
    writer: &mut Writer,
    id: &ClusterId,
    spec: &ClusterSpec,
) -> Result<(), StoreError> {
    let before = writer.cluster(id).await?.spec;
    // A window that opened during the update is still to be used.
    if before.and_then(|spec| spec.maintenance_window) != spec.maintenance_window {
        let next = spec.maintenance_window.map(|window| window.next_after(Timestamp::now()));
        writer.set_next_window(id, next).await?;
    }
    writer.set_cluster_spec(id, spec).await
}

async fn after_failure(writer: &mut Writer, operation: &Operation) -> Result<(), StoreError> {
    match &operation.task {
        Task::Update(_) | Task::Upgrade(_) | Task::Repair => {
            writer.note_if_refused(operation).await?;
            writer.hasten_check(&operation.cluster_id).await?;
        }
        Task::Backup { .. } | Task::Hibernate | Task::Wake => {
            writer.hasten_check(&operation.cluster_id).await?
        }
        Task::Bind(target) => {
            let revoke = follow_up(operation, Task::Revoke(target.clone()));
            writer.add_operation(revoke.description("revoking a failed bind")).await?;
        }
        Task::Provision { .. }
        | Task::Rename
        | Task::Refresh
        | Task::Domains
        | Task::RollKey
        | Task::RetireZone { .. }
        | Task::Deprovision
        | Task::Sweep
        | Task::Revoke(_)
        | Task::RevokeUnknown
        | Task::Recover => {}
    }
    Ok(())
}

fn follow_up(of: &Operation, task: Task) -> NewOperation<'_> {
    NewOperation::new(&of.cluster_id, of.instance_id.as_ref(), task)
}
