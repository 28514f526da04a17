//! Counting the fleet without reading it.

use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{Result, Session, clusters};
use crate::model::{ClusterId, Cohort, Findings, Health, Kind, Phase, State};

const CHECKS_A_QUERY: i64 = 200;

/// Each instance `i` with its cluster `c`, its latest operation `o` unless that succeeded, and what
/// is `busy` with it. So written, SQLite reads indexes and no row that holds documents: it takes a
/// CROSS JOIN in its order, and would otherwise look each operation up by its key.
macro_rules! whole_fleet {
    (with) => {
        "WITH o AS MATERIALIZED (SELECT id, kind, state FROM operations WHERE state <> 'succeeded'),
              busy AS MATERIALIZED (SELECT id, cluster_id, progress FROM operations
                                    WHERE binding_id IS NULL AND state = 'running') "
    };
    (from) => {
        " FROM clusters c CROSS JOIN instances i LEFT JOIN o ON o.id = i.operation_id
          LEFT JOIN busy ON busy.cluster_id = c.id WHERE c.id = i.cluster_id "
    };
}
pub(super) use whole_fleet;

impl Session {
    /// Every instance that is not deleted.
    pub(crate) async fn census(&mut self) -> Result<Vec<Cohort>> {
        let sql = concat!(
            whole_fleet!(with),
            "SELECT o.kind, o.state, c.account_name, c.region, c.findings, i.service_id, i.plan_id,
                    i.maintenance_version, COUNT(*) AS instances,
                    MIN(COALESCE(c.checked_at, i.created_at)) AS checked_at",
            whole_fleet!(from),
            "AND i.deleted_at IS NULL GROUP BY 1, 2, 3, 4, 5, 6, 7, 8"
        );
        self.rows(query(sql)).await?.iter().map(cohort).collect()
    }

    /// For the checks that an earlier release stored. Until then no alert would count them.
    pub(super) async fn sum_up_earlier_checks(&mut self) -> Result<()> {
        let sql = "SELECT id, health FROM clusters
                   WHERE id > $1 AND checked_at IS NULL AND health IS NOT NULL AND deleted_at IS NULL
                   ORDER BY id LIMIT $2";
        let mut last = ClusterId::from(String::new());
        loop {
            let rows = self.rows(query(sql).bind(&last).bind(CHECKS_A_QUERY)).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for row in rows {
                last = row.try_get("id")?;
                if let Ok(health) = row.document("health") {
                    self.set_findings(&last, &health).await?;
                }
            }
        }
    }

    pub(super) async fn set_findings(&mut self, id: &ClusterId, health: &Health) -> Result<()> {
        let sql = "UPDATE clusters SET findings = $2, checked_at = $3 WHERE id = $1";
        let update = query(sql).bind(id).bind(encode(&Findings::of(health))?);
        self.execute(update.bind(health.checked_at.as_millisecond())).await
    }
}

fn cohort(row: &AnyRow) -> Result<Cohort> {
    let (phase, update_failed) = match row.try_get::<Option<String>, _>("kind")? {
        None => (Phase::Ready, false),
        Some(_) => {
            let (kind, state): (Kind, State) = (row.word("kind")?, row.word("state")?);
            (kind.phase(state), kind.is_update() && state == State::Failed)
        }
    };
    // As with a check, what another release wrote is none.
    let findings = row.optional_document("findings").unwrap_or_default();
    Ok(Cohort {
        instances: row.try_get("instances")?,
        phase,
        update_failed,
        location: clusters::location(row)?,
        service_id: row.try_get("service_id")?,
        plan_id: row.try_get("plan_id")?,
        maintenance_version: row.try_get("maintenance_version")?,
        findings: findings.filter(|_| phase.is_in_use()),
        checked_at: row.time("checked_at")?,
    })
}
