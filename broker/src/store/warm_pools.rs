//! Warm pools, and the clusters in them.

use std::time::Duration;

use eks_broker_catalog::ClusterSpec;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{Result, Session, StoreError, Writer, clusters, millis, operations};
use crate::model::{ClusterId, OperationId, WarmCluster, WarmPool, WarmPoolConfig};
use crate::text;

impl Session {
    /// Those that want a cluster or still have one.
    pub(crate) async fn warm_pools(&mut self) -> Result<Vec<WarmPool>> {
        let sql = "SELECT plan_id, plan_name, size, spec, locations, failures, last_failure,
                          not_before, now
                   FROM warm_pools p, clock
                   WHERE size > 0 OR EXISTS (
                     SELECT 1 FROM warm_clusters w JOIN clusters c ON c.id = w.cluster_id
                     WHERE w.plan_id = p.plan_id AND c.deleted_at IS NULL)
                   ORDER BY plan_name, plan_id";
        let mut pools = Vec::new();
        for row in self.rows(query(sql)).await? {
            let count = |column| Ok::<_, sqlx::Error>(row.try_get::<i64, _>(column)?.max(0));
            let Some(spec) = unless_newer(row.whole("spec"))? else {
                continue;
            };
            let config = WarmPoolConfig {
                plan_id: row.try_get("plan_id")?,
                plan_name: row.try_get("plan_name")?,
                size: count("size")?.try_into().unwrap_or_default(),
                spec,
                locations: row.optional_document("locations")?.unwrap_or_default(),
            };
            pools.push(WarmPool {
                members: self.members(&config.plan_id).await?,
                config,
                failures: count("failures")?.try_into().unwrap_or(u32::MAX),
                last_failure: row.try_get("last_failure")?,
                backing_off: row.time("not_before")? > row.time("now")?,
            });
        }
        Ok(pools)
    }

    async fn members(&mut self, plan_id: &str) -> Result<Vec<WarmCluster>> {
        let sql =
            "SELECT w.cluster_id, w.spec AS ordered, c.name, c.account_name, c.account, c.region,
                          c.parent_zone, c.deployment, c.subdomain, c.spec, c.health,
                          o.kind, o.state, o.description, o.finished_at,
                          CASE WHEN o.state = 'running' THEN o.progress END AS progress,
                          (SELECT now FROM clock) AS now,
                          (SELECT COUNT(*) FROM operations r WHERE r.cluster_id = c.id
                             AND r.binding_id IS NULL AND r.state = 'running') AS running
                   FROM warm_clusters w JOIN clusters c ON c.id = w.cluster_id
                   JOIN operations o ON o.id = w.operation_id
                   WHERE w.plan_id = $1 AND c.deleted_at IS NULL ORDER BY c.created_at, c.id";
        let rows = self.rows(query(sql).bind(plan_id)).await?;
        let members = rows.iter().map(|row| unless_newer(member(row)));
        members.filter_map(Result::transpose).collect()
    }
}

/// What a newer release configured is neither handed out nor deleted. Its check says so in the log.
fn unless_newer<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(StoreError::Newer(_)) => Ok(None),
        read => read.map(Some),
    }
}

fn member(row: &AnyRow) -> Result<WarmCluster> {
    let now = row.time("now")?;
    let ended_at = row.optional_time("finished_at")?;
    Ok(WarmCluster {
        cluster_id: row.try_get("cluster_id")?,
        cluster: clusters::read(row)?,
        spec: row.whole("ordered")?,
        status: operations::status(row)?,
        ended_ago: ended_at.and_then(|at| now.duration_since(at).try_into().ok()),
        busy: row.try_get::<i64, _>("running")? > 0,
        health: row.optional_document("health").unwrap_or_default(),
    })
}

impl Writer {
    /// These replace all earlier ones, and end any backoff.
    pub(crate) async fn configure_warm_pools(&mut self, configs: &[WarmPoolConfig]) -> Result<()> {
        let withdraw = "UPDATE warm_pools SET size = 0, not_before = 0";
        self.execute(query(withdraw)).await?;
        let sql = "INSERT INTO warm_pools (plan_id, plan_name, size, spec, locations)
                   VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (plan_id) DO UPDATE
                   SET plan_name = excluded.plan_name, size = excluded.size, spec = excluded.spec,
                       locations = excluded.locations";
        for config in configs {
            let upsert = query(sql)
                .bind(&config.plan_id)
                .bind(&config.plan_name)
                .bind(i64::try_from(config.size).unwrap_or_default())
                .bind(encode(&config.spec)?)
                .bind(encode(&config.locations)?);
            self.execute(upsert).await?;
        }
        Ok(())
    }

    pub(crate) async fn add_to_warm_pool(
        &mut self,
        plan_id: &str,
        cluster_id: &ClusterId,
        build_id: &OperationId,
        spec: &ClusterSpec,
    ) -> Result<()> {
        let sql = "INSERT INTO warm_clusters (plan_id, cluster_id, operation_id, spec)
                   VALUES ($1, $2, $3, $4)";
        let insert = query(sql).bind(plan_id).bind(cluster_id).bind(build_id);
        self.execute(insert.bind(encode(spec)?)).await
    }

    pub(crate) async fn note_discard(
        &mut self,
        cluster_id: &ClusterId,
        deletion_id: &OperationId,
    ) -> Result<()> {
        let sql = "UPDATE warm_clusters SET operation_id = $2 WHERE cluster_id = $1";
        let update = query(sql).bind(cluster_id).bind(deletion_id);
        self.execute(update).await
    }

    /// From now on it is like a cluster that is yet to be built, whatever becomes of its instance.
    pub(crate) async fn take_from_warm_pool(
        &mut self,
        cluster_id: &ClusterId,
        subdomain: &str,
    ) -> Result<()> {
        let leave = "DELETE FROM warm_clusters WHERE cluster_id = $1";
        self.execute(query(leave).bind(cluster_id)).await?;
        let sql = "UPDATE clusters
                   SET subdomain = $2, spec = NULL, health = NULL, findings = NULL,
                       checked_at = NULL, window_opens_at = NULL
                   WHERE id = $1";
        let update = query(sql).bind(cluster_id).bind(subdomain);
        self.execute(update).await
    }

    pub(crate) async fn back_off_warm_pool(
        &mut self,
        plan_id: &str,
        rest: Duration,
        why: &str,
    ) -> Result<()> {
        let sql = "UPDATE warm_pools SET failures = failures + 1, last_failure = $3,
                     not_before = (SELECT now FROM clock) + $2 WHERE plan_id = $1";
        let update = query(sql).bind(plan_id).bind(millis(rest)).bind(text::description(why));
        self.execute(update).await
    }

    /// For the pool that this cluster is in, if any.
    pub(crate) async fn reset_warm_pool_failures(&mut self, cluster_id: &ClusterId) -> Result<()> {
        let sql = "UPDATE warm_pools SET failures = 0, last_failure = NULL, not_before = 0
                   WHERE plan_id IN (SELECT plan_id FROM warm_clusters WHERE cluster_id = $1)";
        self.execute(query(sql).bind(cluster_id)).await
    }
}
