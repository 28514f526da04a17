//! When each cluster is due for a check, new nodes or hibernation, and what its last check found.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{NewOperation, Result, Session, Writer, millis};
use crate::model::{ClusterId, Concern, Health, InstanceId, Kind, Operation, State, Task};

/// Selects from the clusters that are built, and are neither being deleted nor handed over.
macro_rules! built {
    ($($rest:literal),+) => {
        concat!(
            "SELECT i.id, c.id AS cluster_id, c.account_name, c.window_opens_at,
                    c.check_begun_at, c.check_again_at, (SELECT now FROM clock) AS now
             FROM clusters c LEFT JOIN instances i ON i.cluster_id = c.id
             LEFT JOIN warm_clusters w ON w.cluster_id = c.id
             JOIN operations latest ON latest.id = COALESCE(i.operation_id, w.operation_id)
             LEFT JOIN operations busy
               ON busy.cluster_id = c.id AND busy.binding_id IS NULL AND busy.state = 'running'
             WHERE c.deleted_at IS NULL AND c.spec IS NOT NULL AND latest.kind <> 'deprovision'
               AND (busy.id IS NULL OR (i.id IS NOT NULL AND busy.kind <> 'provision')) AND ",
            $($rest),+
        )
    };
}

/// Read with no document, so that one which is unreadable cannot keep the turn.
pub(crate) struct Due {
    /// `None` for a cluster in a warm pool.
    pub instance_id: Option<InstanceId>,
    pub cluster_id: ClusterId,
    pub account_name: String,
    /// Its check was brought forward, for a reason that a look for drift may explain.
    pub is_early: bool,
}

/// What this process has no room to check now.
#[derive(Default)]
pub(crate) struct Occupied {
    pub accounts: Vec<String>,
    pub clusters: Vec<ClusterId>,
}

impl Due {
    pub(crate) fn operation(&self, task: Task) -> NewOperation<'_> {
        NewOperation::new(&self.cluster_id, self.instance_id.as_ref(), task)
    }
}

fn due(row: &AnyRow) -> Result<Due> {
    Ok(Due {
        instance_id: row.try_get("id")?,
        cluster_id: row.try_get("cluster_id")?,
        account_name: row.try_get("account_name")?,
        is_early: row.try_get::<i64, _>("check_begun_at")? == 0
            || row.has_time("check_again_at")?,
    })
}

pub(crate) struct OpenedWindow {
    pub of: Due,
    pub opened_at: Timestamp,
    pub now: Timestamp,
}

impl Session {
    /// The cluster that has gone unchecked for longest, if that is more than `interval`.
    pub(crate) async fn due_for_check(
        &mut self,
        interval: Duration,
        except: &Occupied,
    ) -> Result<Option<Due>> {
        macro_rules! due {
            ($condition:literal, $order:literal) => {
                built!(
                    $condition,
                    " AND $2 NOT LIKE '% ' || c.account_name || ' %' AND $3 NOT LIKE '% ' || c.id || ' %'
                      ORDER BY ", $order, " LIMIT 1"
                )
            };
        }
        // Apart, each is a range of an index. Together they would read every cluster.
        let each = [
            (
                due!("c.check_begun_at <= (SELECT now FROM clock) - $1", "c.check_begun_at"),
                interval,
            ),
            (
                due!("c.check_again_at <= (SELECT now FROM clock) - $1", "c.check_again_at"),
                Duration::ZERO,
            ),
        ];
        let accounts = format!(" {} ", except.accounts.join(" "));
        let clusters = format!(" {} ", except.clusters.iter().join(" "));
        for (sql, ago) in each {
            let select = query(sql).bind(millis(ago)).bind(&accounts).bind(&clusters);
            if let Some(row) = self.optional(select).await? {
                return due(&row).map(Some);
            }
        }
        Ok(None)
    }

    /// `None` also if it cannot be read.
    pub(crate) async fn health(&mut self, cluster_id: &ClusterId) -> Result<Option<Health>> {
        let row =
            self.one(query("SELECT health FROM clusters WHERE id = $1").bind(cluster_id)).await?;
        Ok(row.optional_document("health").unwrap_or_default())
    }

    pub(crate) async fn opened_window(&mut self) -> Result<Option<OpenedWindow>> {
        let sql =
            built!("busy.id IS NULL AND c.window_opens_at <= (SELECT now FROM clock) LIMIT 1");
        let Some(row) = self.optional(query(sql)).await? else {
            return Ok(None);
        };
        Ok(Some(OpenedWindow {
            of: due(&row)?,
            opened_at: row.time("window_opens_at")?,
            now: row.time("now")?,
        }))
    }

    /// An idle instance whose hibernation schedule is due, and the time now.
    pub(crate) async fn due_by_schedule(&mut self) -> Result<Option<(Due, Timestamp)>> {
        let sql = built!(
            "busy.id IS NULL AND i.id IS NOT NULL AND c.schedule_due_at <= (SELECT now FROM clock)
             ORDER BY c.schedule_due_at LIMIT 1"
        );
        let row = self.optional(query(sql)).await?;
        row.map(|row| Ok((due(&row)?, row.time("now")?))).transpose()
    }

    /// The latest operation that hibernated or woke the cluster, or could have: its kind, its
    /// state, and when it ended.
    pub(crate) async fn latest_transition(
        &mut self,
        cluster_id: &ClusterId,
    ) -> Result<Option<(Kind, State, Timestamp)>> {
        let sql = "SELECT kind, state, finished_at FROM operations
            WHERE cluster_id = $1 AND kind IN ('hibernate', 'wake', 'update', 'upgrade')
              AND finished_at IS NOT NULL
            ORDER BY requested_at DESC LIMIT 1";
        let row = self.optional(query(sql).bind(cluster_id)).await?;
        row.map(|row| Ok((row.word("kind")?, row.word("state")?, row.time("finished_at")?)))
            .transpose()
    }

    /// Grows with each operation on the cluster, but for those of its bindings.
    pub(crate) async fn operation_count(&mut self, cluster_id: &ClusterId) -> Result<i64> {
        let sql = "SELECT COUNT(*) FROM operations WHERE cluster_id = $1 AND binding_id IS NULL";
        Ok(self.one(query(sql).bind(cluster_id)).await?.try_get(0)?)
    }

    /// An upgrade failed and no update has run to its end since, so the cluster may have later
    /// pins than its spec. One with no progress never reached the engine.
    pub(crate) async fn is_half_upgraded(&mut self, cluster_id: &ClusterId) -> Result<bool> {
        let sql = "SELECT state FROM operations WHERE cluster_id = $1 AND progress IS NOT NULL
                     AND refused_at IS NULL AND (kind = 'upgrade' OR (kind = 'update' AND state = 'succeeded'))
                   ORDER BY requested_at DESC LIMIT 1";
        let row = self.optional(query(sql).bind(cluster_id)).await?;
        Ok(row.map(|row| row.word("state")).transpose()? == Some(State::Failed))
    }

    /// Any later operation would have set the tags itself, or said why not.
    pub(crate) async fn was_last_renamed(&mut self, cluster_id: &ClusterId) -> Result<bool> {
        let sql = "SELECT kind FROM operations
            WHERE cluster_id = $1 AND binding_id IS NULL 
              AND kind NOT IN ('refresh', 'domains', 'roll-key', 'retire-zone', 'hibernate', 'wake')
            ORDER BY requested_at DESC LIMIT 1";
        let row = self.optional(query(sql).bind(cluster_id)).await?;
        Ok(row.map(|row| row.word("kind")).transpose()? == Some(Kind::Rename))
    }

    /// The task of the cluster's latest operation of that kind, if that failed or was stopped.
    pub(crate) async fn unfinished(
        &mut self,
        cluster_id: &ClusterId,
        kind: Kind,
    ) -> Result<Option<Task>> {
        let sql = "SELECT state, task FROM operations WHERE cluster_id = $1 AND kind = $2
            ORDER BY requested_at DESC LIMIT 1";
        match self.optional(query(sql).bind(cluster_id).bind(kind.to_string())).await? {
            Some(row) if row.word::<State>("state")? == State::Failed => {
                row.whole("task").map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(crate) async fn was_renamed_during(&mut self, operation: &Operation) -> Result<bool> {
        let sql = "SELECT id FROM operations
            WHERE cluster_id = $1 AND kind = 'rename' AND requested_at >= $2 LIMIT 1";
        let select = query(sql).bind(&operation.cluster_id);
        let select = select.bind(operation.requested_at.as_millisecond());
        Ok(self.optional(select).await?.is_some())
    }

    pub(crate) async fn ended_within(
        &mut self,
        cluster_id: &ClusterId,
        kind: Kind,
        period: Duration,
    ) -> Result<bool> {
        let sql = "SELECT id FROM operations WHERE cluster_id = $1 AND kind = $2
                     AND finished_at > (SELECT now FROM clock) - $3 LIMIT 1";
        let select = query(sql).bind(cluster_id).bind(kind.to_string()).bind(millis(period));
        Ok(self.optional(select).await?.is_some())
    }
}

impl Writer {
    /// For an operation that has just failed. Later ones overwrite its attempts.
    pub(crate) async fn note_if_refused(&mut self, operation: &Operation) -> Result<()> {
        if !matches!(operation.task, Task::Upgrade(_)) {
            return Ok(());
        }
        let mut attempts = self.attempts(&operation.cluster_id).await?.into_iter();
        if attempts.any(|it| it.may_have_acted_for(operation.requested_at)) {
            return Ok(());
        }
        let sql = "UPDATE operations SET refused_at = (SELECT now FROM clock) WHERE id = $1";
        self.execute(query(sql).bind(&operation.id)).await
    }

    /// The next check is due one interval from now.
    pub(crate) async fn defer_check(&mut self, cluster_id: &ClusterId) -> Result<()> {
        let sql =
            "UPDATE clusters SET check_begun_at = (SELECT now FROM clock), check_again_at = NULL
            WHERE id = $1";
        self.execute(query(sql).bind(cluster_id)).await
    }

    /// Brings the next check forward, to that long from now.
    pub(crate) async fn check_again_after(
        &mut self,
        cluster_id: &ClusterId,
        pause: Option<Duration>,
    ) -> Result<()> {
        let sql = "UPDATE clusters SET check_again_at = (SELECT now FROM clock) + $2 WHERE id = $1";
        let update = query(sql).bind(cluster_id).bind(pause.map(millis));
        self.execute(update).await
    }

    pub(crate) async fn hasten_check(&mut self, cluster_id: &ClusterId) -> Result<()> {
        let sql = "UPDATE clusters SET check_begun_at = 0 WHERE id = $1";
        self.execute(query(sql).bind(cluster_id)).await
    }

    pub(crate) async fn set_health(
        &mut self,
        cluster_id: &ClusterId,
        health: &Health,
    ) -> Result<()> {
        let sql = "UPDATE clusters SET health = $2, backups = COALESCE($3, backups), concern = $4
                   WHERE id = $1";
        let backups = health.backups.as_ref().map(encode).transpose()?;
        let update = query(sql).bind(cluster_id).bind(encode(health)?).bind(backups);
        self.execute(update.bind(Concern::of(health) as i64)).await?;
        self.set_findings(cluster_id, health).await
    }

    pub(crate) async fn set_schedule_due(
        &mut self,
        cluster_id: &ClusterId,
        due_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "UPDATE clusters SET schedule_due_at = $2 WHERE id = $1";
        let due_at = due_at.map(Timestamp::as_millisecond);
        self.execute(query(sql).bind(cluster_id).bind(due_at)).await
    }

    pub(crate) async fn set_next_window(
        &mut self,
        cluster_id: &ClusterId,
        opens_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "UPDATE clusters SET window_opens_at = $2 WHERE id = $1";
        let opens_at = opens_at.map(Timestamp::as_millisecond);
        self.execute(query(sql).bind(cluster_id).bind(opens_at)).await
    }
}
