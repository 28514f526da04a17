//! What operators are shown: instances with their state, their history and their bindings.

use itertools::Itertools;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use super::document::Columns;
use super::{Result, Session, StoreError, clusters, instances, operations};
use crate::model::{
    BindingReport, ClusterId, Event, InstanceId, InstanceReport, Kind, OperationId, State,
};

const REPORTS_A_QUERY: usize = 500;

/// Each instance with its cluster and its latest operation.
macro_rules! reports {
    ($rest:literal) => {
        concat!(
            "SELECT i.id AS instance_id, i.cluster_id, i.operation_id, i.service_id, i.plan_id,
                    i.organization_guid, i.space_guid, i.parameters, i.labels,
                    i.maintenance_version, i.created_at,
                    c.name, c.account_name, c.account, c.region, c.parent_zone, c.deployment,
                    c.subdomain, c.spec,
                    c.health, c.window_opens_at, o.kind, o.state
             FROM instances i JOIN clusters c ON c.id = i.cluster_id
             JOIN operations o ON o.id = i.operation_id WHERE ",
            $rest
        )
    };
}

macro_rules! events {
    ($rest:literal) => {
        concat!(
            "SELECT id, instance_id, binding_id, kind, state, description, progress, requested_by,
                    requested_at, finished_at, changed_values FROM operations WHERE ",
            $rest
        )
    };
}

macro_rules! bindings {
    ($condition:literal) => {
        concat!(
            "SELECT * FROM (
               SELECT b.id, b.cluster_id, o.instance_id, b.app_guid, b.spec, b.created_at,
                      o.requested_by,
                      CASE WHEN o.state = 'failed' THEN o.finished_at ELSE b.deleted_at END AS ended_at,
                      (SELECT MIN(r.description) FROM operations r
                       WHERE r.cluster_id = b.cluster_id AND r.binding_id = b.id
                         AND r.kind = 'revoke' AND r.state = 'running') AS revocation
               FROM bindings b JOIN operations o ON o.id = b.operation_id) AS every WHERE ",
            $condition,
            " ORDER BY created_at, id"
        )
    };
}

impl Session {
    /// Every instance that is not deleted, oldest first.
    pub(crate) async fn fleet(&mut self) -> Result<Vec<InstanceReport>> {
        let sql = reports!("i.deleted_at IS NULL ORDER BY i.created_at, i.id");
        self.rows(query(sql)).await?.iter().map(report).collect()
    }

    /// Every deleted instance whose id was not used again, oldest first.
    pub(crate) async fn deleted_instances(&mut self) -> Result<Vec<InstanceReport>> {
        let sql = reports!("i.deleted_at IS NOT NULL ORDER BY i.created_at, i.id");
        self.rows(query(sql)).await?.iter().map(report).collect()
    }

    /// Also finds a deleted instance.
    pub(crate) async fn report(
        &mut self,
        instance_id: &InstanceId,
    ) -> Result<Option<InstanceReport>> {
        let row = self.optional(query(reports!("i.id = $1")).bind(instance_id));
        row.await?.as_ref().map(report).transpose()
    }

    /// In the order given.
    pub(super) async fn reports(&mut self, ids: &[InstanceId]) -> Result<Vec<InstanceReport>> {
        let mut reports = Vec::new();
        for ids in ids.chunks(REPORTS_A_QUERY) {
            let places = (1..=ids.len()).map(|n| format!("${n}")).join(", ");
            let sql = format!("{} ({places})", reports!("i.id IN"));
            let select = ids.iter().fold(query(AssertSqlSafe(sql)), |select, id| select.bind(id));
            let mut found: Vec<_> = self.rows(select).await?.iter().map(report).try_collect()?;
            found.sort_by_cached_key(|one| ids.iter().position(|id| *id == one.id));
            reports.extend(found);
        }
        Ok(reports)
    }

    /// Also finds a deleted instance, until its id is used again.
    pub(crate) async fn report_of_dashboard(
        &mut self,
        key: &str,
    ) -> Result<Option<InstanceReport>> {
        let sql = reports!("c.dashboard_key = $1 OR (c.id = $1 AND c.dashboard_key IS NULL)");
        self.optional(query(sql).bind(key)).await?.as_ref().map(report).transpose()
    }

    /// A cluster's latest `limit` operations, and as many of its bindings'. Newest first.
    pub(crate) async fn recent_events(
        &mut self,
        cluster_id: &ClusterId,
        limit: i64,
    ) -> Result<Vec<Event>> {
        let sql = events!(
            "id IN (SELECT id FROM (
                      SELECT id, ROW_NUMBER() OVER (PARTITION BY binding_id IS NULL
                                                    ORDER BY requested_at DESC, id) AS place
                      FROM operations WHERE cluster_id = $1) AS placed WHERE place <= $2)
             ORDER BY requested_at DESC, id"
        );
        let rows = self.rows(query(sql).bind(cluster_id).bind(limit)).await?;
        rows.iter().map(event).collect()
    }

    /// How many operations of each kind there have ever been, by their state now.
    pub(crate) async fn operation_totals(&mut self) -> Result<Vec<(Kind, State, i64)>> {
        let sql = "SELECT kind, state, COUNT(*) AS total FROM operations GROUP BY kind, state";
        let read =
            |row: &AnyRow| Ok((row.word("kind")?, row.word("state")?, row.try_get("total")?));
        self.rows(query(sql)).await?.iter().map(read).collect()
    }

    /// Every operation under this id, even before it was deleted and used again. Newest first.
    pub(crate) async fn history(&mut self, instance_id: &InstanceId) -> Result<Vec<Event>> {
        let sql = events!("instance_id = $1 ORDER BY requested_at DESC, id");
        let rows = self.rows(query(sql).bind(instance_id)).await?;
        rows.iter().map(event).collect()
    }

    pub(crate) async fn event(&mut self, operation_id: &OperationId) -> Result<Event> {
        let select = query(events!("id = $1")).bind(operation_id);
        event(&self.one(select).await?)
    }

    pub(crate) async fn running_events(&mut self) -> Result<Vec<Event>> {
        let sql = events!("state = 'running' ORDER BY requested_at, id");
        self.rows(query(sql)).await?.iter().map(event).collect()
    }

    /// The bindings whose token may work: the bound, and those still to be revoked.
    pub(crate) async fn binding_reports(&mut self) -> Result<Vec<BindingReport>> {
        let sql = bindings!("revocation IS NOT NULL OR ended_at IS NULL");
        self.rows(query(sql)).await?.iter().map(binding).collect()
    }

    /// As [`Self::binding_reports`], of one cluster.
    pub(crate) async fn bindings_in_force(
        &mut self,
        cluster_id: &ClusterId,
    ) -> Result<Vec<BindingReport>> {
        let sql = bindings!("cluster_id = $1 AND (revocation IS NOT NULL OR ended_at IS NULL)");
        self.rows(query(sql).bind(cluster_id)).await?.iter().map(binding).collect()
    }

    /// Every binding that the cluster has had, but for one whose id was used again.
    pub(crate) async fn binding_history(
        &mut self,
        cluster_id: &ClusterId,
    ) -> Result<Vec<BindingReport>> {
        let select = query(bindings!("cluster_id = $1")).bind(cluster_id);
        self.rows(select).await?.iter().map(binding).collect()
    }

    /// Whether an instance outside this space had proven the name at its latest check.
    pub(crate) async fn is_domain_held_outside(
        &mut self,
        name: &str,
        space_guid: &str,
    ) -> Result<bool> {
        let sql = reports!("i.deleted_at IS NULL AND i.space_guid <> $1 AND c.spec LIKE $2");
        // A host name holds nothing that LIKE would take for a pattern.
        let select = query(sql).bind(space_guid).bind(format!("%\"{name}\"%"));
        let reports: Vec<_> = self.rows(select).await?.iter().map(report).try_collect()?;
        let checks = reports.iter().filter_map(InstanceReport::current_health);
        Ok(checks.flat_map(|it| &it.domains).any(|it| it.name == name && it.proven))
    }
}

fn binding(row: &AnyRow) -> Result<BindingReport> {
    Ok(BindingReport {
        id: row.try_get("id")?,
        instance_id: row.try_get("instance_id")?,
        app_guid: row.try_get("app_guid")?,
        spec: row.document("spec")?,
        created_at: row.time("created_at")?,
        requested_by: row.try_get("requested_by")?,
        pending_revocation: row.try_get("revocation")?,
        ended_at: row.optional_time("ended_at")?,
    })
}

fn report(row: &AnyRow) -> Result<InstanceReport> {
    // One such instance must not hide the rest of the fleet.
    let (cluster, left_alone) = match clusters::read(row) {
        Err(StoreError::Newer(why)) => (clusters::read_without_spec(row)?, Some(why)),
        cluster => (cluster?, None),
    };
    Ok(InstanceReport {
        id: row.try_get("instance_id")?,
        instance: instances::read(row)?,
        created_at: row.time("created_at")?,
        update_failed: Kind::is_update(row.word("kind")?)
            && row.word::<State>("state")? == State::Failed,
        // A check is only for show and is soon made again, so one that cannot be read is none.
        health: row
            .optional_document("health")
            .unwrap_or_default()
            .filter(|_| left_alone.is_none()),
        cluster,
        left_alone,
        window_opens_at: row.optional_time("window_opens_at")?,
    })
}

fn event(row: &AnyRow) -> Result<Event> {
    Ok(Event {
        id: row.try_get("id")?,
        instance_id: row.try_get("instance_id")?,
        binding_id: row.try_get("binding_id")?,
        status: operations::status(row)?,
        requested_by: row.try_get("requested_by")?,
        requested_at: row.time("requested_at")?,
        finished_at: row.optional_time("finished_at")?,
        changed_values: row.optional_document("changed_values")?.unwrap_or_default(),
    })
}
