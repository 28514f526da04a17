//! The scheduled check of each cluster, and the work that it may start.

use std::time::Duration;

use eks_broker_plans::Drift;
use eks_broker_plans::Heartbeat;
use jiff::Timestamp;
use tracing::Instrument;

use super::Runner;
use crate::model::{ClusterId, Health, InstanceId, Kind, State, Task};
use crate::store::{Due, Session, StoreError};

/// A check that hangs must not keep its turn.
const CHECK_LIMIT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug)]
pub(crate) struct CheckSettings {
    pub check_interval: Duration,
    /// A cluster that is well is looked at for drift only this often.
    pub drift_interval: Duration,
    pub auto_repair: bool,
}

/// One cluster's, which this process has taken.
pub(super) struct Turn {
    pub due: Due,
    /// How many the cluster had had by then.
    pub operations: i64,
    pub is_busy: bool,
}

impl Runner {
    pub(super) async fn run_check(
        &self,
        turn: Turn,
        checks: CheckSettings,
    ) -> Result<(), StoreError> {
        let Turn { due, operations, is_busy } = turn;
        let id = due.instance_id.as_ref();
        let cluster_id = &due.cluster_id;
        let span = tracing::error_span!("check", instance_id = due.instance_id.as_deref());
        if let Some(id) = id.filter(|_| is_busy) {
            let look = self.renew_conditions(id).instrument(span);
            return tokio::time::timeout(CHECK_LIMIT, look).await.unwrap_or(Ok(()));
        }
        let check = tokio::time::timeout(CHECK_LIMIT, self.check(&due, checks).instrument(span));
        let Ok(health) = check.await else {
            tracing::warn!(
                instance_id = due.instance_id.as_deref(),
                "the check did not end in time"
            );
            return Ok(());
        };
        let Some(health) = health? else {
            return Ok(());
        };
        let mut writer = self.store.writer().await?;
        // What an operation has changed meanwhile is no drift.
        if writer.operation_count(cluster_id).await? != operations {
            return Ok(());
        }
        self.store_health(&mut writer, cluster_id, &health).await?;
        // A pool replaces its cluster instead.
        if id.is_some()
            && let Some(task) = self.follow_up(&mut writer, cluster_id, &health, checks).await?
        {
            writer.add_operation(due.operation(task)).await?;
        }
        writer.commit().await
    }

    /// What a check's findings call for, the most pressing first. Each of these is followed by a
    /// check, which must not start the same again at once.
    async fn follow_up(
        &self,
        session: &mut Session,
        id: &ClusterId,
        health: &Health,
        checks: CheckSettings,
    ) -> Result<Option<Task>, StoreError> {
        let drift = &health.drift;
        let interval = checks.check_interval;
        if drift.has_compute_to_stop() {
            // After a scheduled wake that failed, the team's pods may well run, and are meant to.
            let latest = session.latest_transition(id).await?;
            let stops = !matches!(latest, Some((Kind::Wake, State::Failed, _)))
                && !session.ended_within(id, Kind::Hibernate, self.short_pause()).await?;
            return Ok(stops.then_some(Task::Hibernate));
        }
        if (checks.auto_repair || drift.needs_no_consent())
            && health.is_repairable()
            && !session.ended_within(id, Kind::Repair, interval).await?
            && !session.is_half_upgraded(id).await?
        {
            return Ok(Some(Task::Repair));
        }
        if drift.has_domains_to_finish()
            && !session.ended_within(id, Kind::Domains, self.short_pause() / 2).await?
        {
            return Ok(Some(Task::Domains));
        }
        if drift.has_stale_tags() && session.was_last_renamed(id).await? {
            return Ok(Some(Task::Rename));
        }
        let is_due = health.signing_key.is_some_and(|key| key.is_due(health.checked_at));
        if (is_due || session.unfinished(id, Kind::RollKey).await?.is_some())
            && health.chain.is_secure()
            && !session.ended_within(id, Kind::RollKey, interval).await?
        {
            return Ok(Some(Task::RollKey));
        }
        if session.ended_within(id, Kind::RetireZone, interval / 2).await? {
            return Ok(None);
        }
        session.unfinished(id, Kind::RetireZone).await
    }

    /// While an operation runs, drift means nothing, but an outage must still show.
    async fn renew_conditions(&self, id: &InstanceId) -> Result<(), StoreError> {
        let mut session = self.store.session().await?;
        let Some(before) = session.report(id).await? else {
            return Ok(());
        };
        // Pods that are being stopped are no outage.
        let running = session.running_on(&before.instance.cluster_id).await?;
        if running.is_some_and(|operation| operation.task.hibernates()) {
            return Ok(());
        }
        drop(session);
        let (Some(spec), Some(last)) = (&before.cluster.spec, before.health) else {
            return Ok(());
        };
        let last_checked_at = last.checked_at;
        let health = self.renewed_health(&before.cluster.identity, spec, last).await;
        let mut writer = self.store.writer().await?;
        // The operation's own last look is newer.
        let stored = writer.report(id).await?.and_then(|it| it.health);
        if stored.is_some_and(|it| it.checked_at == last_checked_at) {
            writer.set_health(&before.instance.cluster_id, &health).await?;
        }
        writer.commit().await
    }

    /// Looks at a built cluster, and repairs nothing but the tags of its nodes and volumes. `None`
    /// if it has just left its pool.
    async fn check(&self, due: &Due, checks: CheckSettings) -> Result<Option<Health>, StoreError> {
        let mut session = self.store.session().await?;
        let tenant = session.tenant(due.instance_id.as_ref()).await?;
        let cluster = session.cluster(&due.cluster_id).await?;
        let last = session.health(&due.cluster_id).await?;
        drop(session);
        let Some((revision, target)) = Task::Repair.revision(&cluster, tenant) else {
            return Ok(None);
        };
        let (at, spec) = (&cluster.identity, &target.spec);
        let problem = match due.instance_id {
            Some(_) => self.unknown_tokens_problem(&due.cluster_id, &cluster).await,
            None => self.in_use_problem(&cluster).await,
        };
        if due.instance_id.is_some()
            && let Err(why) = self.cloud.tag_nodes(at, &target).await
        {
            tracing::warn!(why = why.to_string(), "cannot tag the nodes and volumes");
        }
        let is_recent = |last: &Health| {
            let age = Timestamp::now().duration_since(last.drift_checked_at()).unsigned_abs();
            // So it is the check that is nearest to the time.
            age + checks.check_interval / 2 < checks.drift_interval
        };
        if let Some(last) = last.filter(|last| last.is_all_well() && is_recent(last))
            && !due.is_early
            && problem.is_none()
            && self.cloud.is_fenced(at, spec).await
        {
            let health = self.renewed_health(at, spec, last).await;
            // Otherwise drift may be the cause.
            if health.is_all_well() {
                return Ok(Some(health));
            }
        }
        let attempts = self.store.session().await?.attempts(&due.cluster_id).await?;
        let mut drift = self.cloud.preview(at, attempts, Some(&revision), &target).await;
        drift.problems.extend(problem);
        let health = self.health(at, spec, drift, Heartbeat::Send).await;
        if let Some(broken) = &health.chain.broken {
            tracing::warn!(
                cause = broken.cause,
                cure = broken.cure,
                "the chain of trust is broken"
            );
        }
        for condition in health.unhealthy_conditions() {
            tracing::warn!(condition = %condition.kind, why = condition.message, "unhealthy");
        }
        for change in &health.drift.changes {
            tracing::warn!(step = change.step, repair = change.summary, "drift");
        }
        for problem in &health.drift.problems {
            tracing::warn!(step = problem.step, kind = %problem.kind, why = problem.message, "a check found a problem");
        }
        Ok(Some(health))
    }
}
