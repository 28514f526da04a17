//! Operations as workers see them: claimed, renewed, written to and given back.

use std::time::Duration;

use eks_broker_plans::Progress;
use sqlx::{Row, query};
use uuid::Uuid;

use super::document::encode;
use super::{Query, Result, Session, Store, StoreError, Writer, millis};
use crate::model::{OperationId, State};
use crate::text;

/// The fence on `operations`, with the two parameters that [`Grant::query`] binds.
macro_rules! held {
    () => {
        "id = $1 AND lease_token = $2 AND state = 'running' AND lease_until > (SELECT now FROM clock)"
    };
}
pub(super) use held;

/// Proof of one claim of one operation.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub operation_id: OperationId,
    token: String,
}

impl Grant {
    pub(super) fn query(&self, sql: &'static str) -> Query<'static> {
        query(sql).bind(self.operation_id.clone()).bind(self.token.clone())
    }
}

/// What brokers are doing about an operation.
pub(crate) struct LeaseStatus {
    pub leased: bool,
    /// It went wrong, and is not due to be tried again yet.
    pub put_off: bool,
    pub setbacks: i64,
}

impl Session {
    pub(crate) async fn lease_status(&mut self, operation_id: &OperationId) -> Result<LeaseStatus> {
        let sql = "SELECT lease_until, not_before, setbacks, now FROM operations, clock
                   WHERE id = $1";
        let row = self.one(query(sql).bind(operation_id)).await?;
        let now: i64 = row.try_get("now")?;
        Ok(LeaseStatus {
            leased: row.try_get::<i64, _>("lease_until")? > now,
            put_off: row.try_get::<i64, _>("not_before")? > now,
            setbacks: row.try_get("setbacks")?,
        })
    }

    pub(super) async fn fenced(&mut self, query: Query<'_>) -> Result<()> {
        match self.rows_changed(query).await? {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }

    /// The ids of the operations that may be claimed now. One is held back while the worker of
    /// a stopped operation may still be acting on the same cluster name, or the same binding.
    pub(crate) async fn due_operations(&mut self) -> Result<Vec<OperationId>> {
        let sql = "SELECT o.id FROM operations o JOIN clusters c ON c.id = o.cluster_id
                   WHERE o.state = 'running'
                     AND o.not_before <= (SELECT now FROM clock)
                     AND o.lease_until <= (SELECT now FROM clock)
                     AND NOT EXISTS (
                       SELECT 1 FROM operations stopped
                       JOIN clusters namesake ON namesake.id = stopped.cluster_id
                       WHERE stopped.lease_token IS NOT NULL
                         AND stopped.lease_until > (SELECT now FROM clock)
                         AND stopped.state <> 'running'
                         AND namesake.name = c.name
                         AND (o.binding_id IS NULL OR o.binding_id = stopped.binding_id))
                   ORDER BY o.not_before LIMIT 100";
        self.rows(query(sql)).await?.iter().map(|row| Ok(row.try_get("id")?)).collect()
    }

    /// How long it is until an operation that was put off is due, or a lease runs out.
    pub(crate) async fn until_next_due(&mut self) -> Result<Option<Duration>> {
        let sql = "SELECT MIN(due_at - now) FROM clock, (
                     SELECT not_before AS due_at FROM operations WHERE state = 'running'
                     UNION ALL SELECT lease_until FROM operations WHERE lease_token IS NOT NULL
                   ) AS times WHERE due_at > now";
        let millis: Option<i64> = self.one(query(sql)).await?.try_get(0)?;
        Ok(millis.map(|it| Duration::from_millis(it.unsigned_abs())))
    }

    /// `None` if another worker was first, or the operation has ended or was put off.
    pub(crate) async fn claim(
        &mut self,
        operation_id: &OperationId,
        term: Duration,
    ) -> Result<Option<Grant>> {
        let grant =
            Grant { operation_id: operation_id.to_owned(), token: Uuid::new_v4().to_string() };
        let sql =
            "UPDATE operations SET lease_token = $2, lease_until = (SELECT now FROM clock) + $3
                   WHERE id = $1 AND state = 'running'
                     AND not_before <= (SELECT now FROM clock)
                     AND lease_until <= (SELECT now FROM clock)";
        let claimed = self.rows_changed(grant.query(sql).bind(millis(term))).await? == 1;
        Ok(claimed.then_some(grant))
    }

    pub(crate) async fn check_lease(&mut self, grant: &Grant) -> Result<()> {
        let sql = concat!("SELECT id FROM operations WHERE ", held!());
        self.optional(grant.query(sql)).await?.map(drop).ok_or(StoreError::LeaseLost)
    }

    pub(crate) async fn renew_lease(&mut self, grant: &Grant, term: Duration) -> Result<()> {
        let sql = concat!(
            "UPDATE operations SET lease_until = (SELECT now FROM clock) + $3 WHERE ",
            held!()
        );
        self.fenced(grant.query(sql).bind(millis(term))).await
    }

    pub(crate) async fn report_progress(
        &mut self,
        grant: &Grant,
        progress: &Progress,
    ) -> Result<()> {
        let sql = concat!("UPDATE operations SET progress = $3 WHERE ", held!());
        self.fenced(grant.query(sql).bind(encode(progress)?)).await
    }

    /// Counts a setback. Once released, the operation is due again after `delay`.
    pub(crate) async fn postpone(
        &mut self,
        grant: &Grant,
        delay: Duration,
        why: &str,
    ) -> Result<()> {
        let sql = concat!(
            "UPDATE operations SET not_before = (SELECT now FROM clock) + $3, description = $4,
               progress = NULL, setbacks = setbacks + 1 WHERE ",
            held!()
        );
        let statement = grant.query(sql).bind(millis(delay)).bind(text::description(why));
        self.fenced(statement).await
    }

    pub(super) async fn release_every_lease(&mut self) -> Result<()> {
        let sql = "UPDATE operations SET lease_token = NULL, lease_until = 0 WHERE lease_token IS NOT NULL";
        self.execute(query(sql)).await
    }
}

impl Writer {
    pub(crate) async fn finish(
        &mut self,
        grant: &Grant,
        state: State,
        description: &str,
    ) -> Result<()> {
        let sql = concat!(
            "UPDATE operations SET state = $3, description = $4, lease_token = NULL,
               lease_until = 0, finished_at = (SELECT now FROM clock) WHERE ",
            held!()
        );
        let statement = grant.query(sql).bind(state.to_string()).bind(state.fit(description));
        self.fenced(statement).await
    }
}

impl Store {
    /// Gives a lease back, unless it has already passed to another worker.
    pub(crate) async fn release(&self, grant: &Grant) -> Result<()> {
        let sql = "UPDATE operations SET lease_token = NULL, lease_until = 0
                   WHERE id = $1 AND lease_token = $2";
        let mut session = self.session().await?;
        if session.rows_changed(grant.query(sql)).await? == 1 {
            self.announce_change();
        }
        Ok(())
    }
}
