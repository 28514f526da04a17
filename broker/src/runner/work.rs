//! One claim of one operation, from loading it to its outcome.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use eks_broker_plans::{
    Heartbeat, Intent, JournalError, Preview, Revision, Run, Stopped, Target, in_background,
};
use futures::FutureExt;
use itertools::Itertools;

use super::journal::StoredJournal;
use super::{Lease, Outcome, Runner, TICK};
use crate::model::{ClusterId, Kind, Operation, OperationId, StoredCluster, Task, Tenant};
use crate::store::StoreError;

/// A panic may come from a passing oddity, and a failed provision cannot be undone.
const PANIC_RETRIES: u32 = 2;
const LEFT_FOR_POLLS: u32 = 12;

const PUBLISH: &str = "Publish these DNS records, and keep them. The broker then finishes by itself, \
    though this message stays as it is. An empty update shows how far it has come.";
const NEVER_BUILT: &str = "The cluster was never built.";

impl Runner {
    pub(super) async fn run(self, lease: Lease) {
        if let Err(error) = self.run_to_outcome(&lease).await {
            tracing::warn!(%error, "left the operation for the next claim");
            // Keep it for a moment, or a lasting fault would be retried in a tight loop.
            let _ = lease.hold(tokio::time::sleep(TICK)).await;
        }
    }

    async fn run_to_outcome(&self, lease: &Lease) -> Result<(), JournalError> {
        let (operation, cluster) = match self.load(&lease.grant.operation_id).await {
            // A replica of the newer release can take it up.
            Err(StoreError::Newer(why)) => {
                tracing::error!(%why, "left the operation to a newer release");
                let delay = self.pacing.poll_interval.saturating_mul(LEFT_FOR_POLLS);
                let mut session = self.store.session().await?;
                return Ok(session.postpone(&lease.grant, delay, &why.to_string()).await?);
            }
            loaded => loaded?,
        };
        tracing::Span::current()
            .record("instance_id", operation.instance_id.as_deref())
            .record("binding_id", operation.task.binding_id().as_deref())
            .record("cluster", &cluster.identity.name);
        tracing::info!("claimed the operation");

        let work = Box::pin(self.work(lease, &operation, &cluster));
        let work = if operation.is_a_chore() {
            in_background(work).left_future()
        } else {
            work.right_future()
        };
        let work = AssertUnwindSafe(work).catch_unwind();
        let outcome = match lease.hold(work).await {
            Ok(Ok(outcome)) => outcome?,
            Ok(Err(_panic)) => after_panic(&operation),
            Err(why) => {
                tracing::info!(%why, "let go of the operation");
                return Ok(());
            }
        };
        Ok(self.conclude(lease, &operation, outcome).await?)
    }

    async fn load(
        &self,
        operation_id: &OperationId,
    ) -> Result<(Operation, StoredCluster), StoreError> {
        let mut session = self.store.session().await?;
        let operation = session.operation(operation_id).await?;
        let cluster = session.cluster(&operation.cluster_id).await?;
        Ok((operation, cluster))
    }

    async fn work(
        &self,
        lease: &Lease,
        operation: &Operation,
        cluster: &StoredCluster,
    ) -> Result<Outcome, JournalError> {
        if let Some(outcome) = self.refuse_if_in_use(lease, operation, cluster).await? {
            return Ok(outcome);
        }
        if let Some(outcome) = self.refuse_a_second_cluster(operation, cluster).await? {
            return Ok(outcome);
        }
        let run = Run {
            cluster: cluster.identity.clone(),
            requested_at: operation.requested_at,
            journal: Arc::new(StoredJournal {
                store: self.store.clone(),
                cluster_id: operation.cluster_id.clone(),
                grant: lease.grant.clone(),
            }),
        };
        let ended = match &operation.task {
            Task::Provision { spec, from, restore, .. } => {
                if !self.domain_becomes_free(&operation.cluster_id, cluster).await? {
                    return Ok(Outcome::Failed(format!(
                        "The subdomain {:?} belongs to another instance, whose deletion failed. \
                         Nothing was built. Delete this instance, then create it again with \
                         another subdomain, or once the other one is gone.",
                        cluster.subdomain
                    )));
                }
                if let Some(why) = self.await_backup(restore.as_ref()).await? {
                    return Ok(Outcome::Failed(why));
                }
                let mut target = self.tenant(operation).await?.into_target((**spec).clone());
                target.restore = restore.as_ref().map(|restore| restore.backup.clone());
                let built = match from {
                    Some(from) => self.cloud.hand_over(run, from, &target).await,
                    None => self.cloud.provision(run, &target).await,
                };
                self.verified(built, cluster, &target, Preview::default()).await
            }
            task @ (Task::Update(_) | Task::Upgrade(_) | Task::Repair) => {
                match task.revision(cluster, self.tenant(operation).await?) {
                    Some((by, target)) if changes_only_broker_settings(task, &by, &target) => {
                        let is_recorded = self.cloud.write_record(&run, &target).await;
                        if matches!(is_recorded, Ok(false)) {
                            let mut writer = self.store.writer().await?;
                            writer
                                .check_again_after(&operation.cluster_id, Some(self.short_pause()))
                                .await?;
                            writer.commit().await?;
                        }
                        is_recorded.map(settings_stored)
                    }
                    Some((by, target)) => {
                        let revised = self.cloud.update(run, &by, &target).await;
                        let mut left = Preview::default();
                        if revised.is_ok() {
                            left.problems.extend(
                                self.unknown_tokens_problem(&operation.cluster_id, cluster).await,
                            );
                            let widened =
                                self.cloud.widened_access(&cluster.identity, &target.spec);
                            left.problems.extend(widened.await);
                        }
                        self.verified(revised, cluster, &target, left).await
                    }
                    None => Ok(Outcome::Failed(NEVER_BUILT.to_owned())),
                }
            }
            task @ (Task::Rename | Task::Domains | Task::RollKey) => {
                let Some(spec) = cluster.spec.clone() else {
                    return Ok(Outcome::Failed(NEVER_BUILT.to_owned()));
                };
                let target = self.tenant(operation).await?.into_target(spec);
                let ended = match task {
                    Task::Domains => self.cloud.finish_domains(run, &target),
                    Task::RollKey => self.cloud.roll_key(run, &target),
                    _ => self.cloud.rename(run, &target),
                };
                ended.await.map(Outcome::Succeeded)
            }
            task @ (Task::Hibernate | Task::Wake) => match cluster.spec.clone() {
                Some(spec) => {
                    self.follow_schedule(run, task, spec, self.tenant(operation).await?).await
                }
                None => Ok(Outcome::Failed(NEVER_BUILT.to_owned())),
            },
            Task::RetireZone { subdomain } => {
                self.cloud.retire_zone(run, subdomain).await.map(Outcome::Succeeded)
            }
            Task::Refresh => self.cloud.refresh_nodes(run).await.map(Outcome::Succeeded),
            Task::Backup { reason } => {
                let source = cluster.as_backup_source(self.tenant(operation).await?.labels);
                let taken = self.cloud.back_up(run, *reason, &source).await;
                self.note_backups(cluster).await?;
                taken.map(Outcome::Succeeded)
            }
            Task::Deprovision => {
                let tenant = self.tenant(operation).await?;
                let source = cluster.as_backup_source(tenant.labels.clone());
                match self.cloud.deprovision(run, Some(&source)).await {
                    Ok(message) => {
                        Ok(Outcome::Succeeded(message + &self.undo(cluster, &tenant).await?))
                    }
                    Err(stopped) => Err(stopped),
                }
            }
            Task::Sweep => self.cloud.deprovision(run, None).await.map(Outcome::Succeeded),
            Task::Bind(target) => return Ok(self.resume_bind(operation, cluster, target).await),
            Task::Revoke(target) => return Ok(self.revoke(cluster, target).await),
            Task::RevokeUnknown => {
                return Ok(self.revoke_unknown(&operation.cluster_id, cluster).await);
            }
            Task::Recover => Ok(Outcome::Succeeded("The instance is recovered.".to_owned())),
        };
        match ended {
            Ok(outcome) => Ok(outcome),
            Err(Stopped::Failed(why)) => Ok(Outcome::Failed(why)),
            Err(Stopped::Journal(error)) => Err(error),
        }
    }

    async fn tenant(&self, operation: &Operation) -> Result<Tenant, StoreError> {
        let mut session = self.store.session().await?;
        session.tenant(operation.instance_id.as_ref()).await
    }

    /// `left` is what a check would still find.
    async fn verified(
        &self,
        ended: Result<String, Stopped>,
        cluster: &StoredCluster,
        target: &Target,
        left: Preview,
    ) -> Result<Outcome, Stopped> {
        let mut message = ended?;
        let health = self.health(&cluster.identity, &target.spec, left, Heartbeat::Skip).await;
        // Not every trouble is drift, so a cluster can be in sync and still have one.
        let kinds = health.unhealthy_conditions().map(|it| it.kind).join(", ");
        if !kinds.is_empty() {
            message = format!(
                "{message} But the cluster is still unhealthy: its health says why, under {kinds}."
            );
        }
        let to_do = health.domains_to_do();
        if !to_do.is_empty() {
            let mut records = health.domains.iter().flat_map(|domain| &domain.records);
            let heading = records.any(|record| !record.published).then(|| PUBLISH.to_owned());
            message = [message].into_iter().chain(heading).chain(to_do).join("\n");
        } else if health.domains.len() < target.spec.domains.len() {
            message +=
                " The DNS records of its domains could not be read. An empty update lists them.";
        }
        Ok(Outcome::Verified(message, Box::new(health)))
    }

    /// Waits while earlier holders of the domain are being deleted. False if one of them stays.
    async fn domain_becomes_free(
        &self,
        cluster_id: &ClusterId,
        cluster: &StoredCluster,
    ) -> Result<bool, StoreError> {
        let mut changes = self.store.changes();
        loop {
            let subdomain = &cluster.subdomain;
            let zone = &cluster.identity.parent_zone;
            let mut session = self.store.session().await?;
            let mut others = session.domain_holders(subdomain, zone).await?;
            drop(session);
            others.retain(|holder| holder.cluster_id != *cluster_id);
            if others.is_empty() || others.iter().any(|holder| !holder.being_deleted) {
                return Ok(others.is_empty());
            }
            changes.wait_at_most(TICK).await;
        }
    }
}

/// Such an update needs no cluster, so `deletion_protection` can be lifted from one that is lost.
/// A new name that comes with it shows as drift.
pub(crate) fn changes_only_broker_settings(
    task: &Task,
    revision: &Revision,
    target: &Target,
) -> bool {
    revision.intent == Intent::Update
        && task.update_target().is_some_and(|to| !to.set_hibernated)
        && !revision.set_node_count
        // It may have stopped a scheduled change half of the way, which nothing would then finish.
        && target.spec.hibernation == revision.from.hibernation
        && target.spec != revision.from
        && target.spec.builds_the_same_as(&revision.from)
}

fn settings_stored(is_recorded: bool) -> Outcome {
    let message = if is_recorded {
        "The settings are stored."
    } else {
        "The settings are stored, and hold. The cluster's own record of them could not be \
             written, which the broker's scheduled check tries again."
    };
    Outcome::Succeeded(message.to_owned())
}

fn after_panic(operation: &Operation) -> Outcome {
    let why = format!(
        "The broker hit an internal error. Its operator can find {} in the log.",
        operation.id
    );
    tracing::error!("the operation panicked; this is a bug in eks-broker");
    // Giving up on a revocation would leave a token that works.
    if operation.setbacks < PANIC_RETRIES || Kind::from(&operation.task).revokes() {
        Outcome::Later(why)
    } else {
        Outcome::Failed(why)
    }
}
