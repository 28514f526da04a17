//! Prices, and the clusters that bill.

use std::time::Duration;

use eks_broker_plans::Prices;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{Result, Session, Store, clusters, millis};
use crate::model::{Billed, Health, InstanceAttributes, InstanceId, Task};

/// A create that failed in preflight has no account, and has built nothing.
macro_rules! billed {
    ($rest:literal) => {
        concat!(
            "SELECT c.id, c.account_name, c.region, c.spec, c.health, i.service_id, i.plan_id,
                    i.organization_guid, i.space_guid, i.labels,
                    CASE WHEN o.state <> 'succeeded' OR c.spec IS NULL THEN o.task END AS task
             FROM clusters c LEFT JOIN instances i ON i.cluster_id = c.id
             LEFT JOIN warm_clusters w ON w.cluster_id = c.id
             JOIN operations o ON o.id = COALESCE(i.operation_id, w.operation_id)
             WHERE c.deleted_at IS NULL AND (c.account IS NOT NULL OR o.state <> 'failed')",
            $rest
        )
    };
}

impl Session {
    /// They are soon read again, so what a newer release has written is none.
    pub(crate) async fn prices(&mut self, region: &str) -> Result<Option<Prices>> {
        let select = query("SELECT prices FROM prices WHERE region = $1").bind(region);
        Ok(self.optional(select).await?.and_then(|row| row.document("prices").ok()))
    }

    /// Those of the instance's region.
    pub(crate) async fn prices_for(&mut self, instance_id: &InstanceId) -> Result<Option<Prices>> {
        let sql = "SELECT p.prices FROM instances i JOIN clusters c ON c.id = i.cluster_id
                   JOIN prices p ON p.region = c.region WHERE i.id = $1";
        let row = self.optional(query(sql).bind(instance_id)).await?;
        Ok(row.and_then(|row| row.document("prices").ok()))
    }

    /// As [`Self::prices`], if AWS gave them within `period`.
    pub(crate) async fn prices_read_within(
        &mut self,
        region: &str,
        period: Duration,
    ) -> Result<Option<Prices>> {
        let sql = "SELECT prices FROM prices
                   WHERE region = $1 AND read_at > (SELECT now FROM clock) - $2";
        let row = self.optional(query(sql).bind(region).bind(millis(period))).await?;
        Ok(row.and_then(|row| row.document("prices").ok()))
    }

    /// Every cluster that may bill, those of warm pools too.
    pub(crate) async fn billed(&mut self) -> Result<Vec<Billed>> {
        self.rows(query(billed!(""))).await?.iter().map(billed).collect()
    }

    pub(crate) async fn billed_to(&mut self, organization_guid: &str) -> Result<Vec<Billed>> {
        let select = query(billed!(" AND i.organization_guid = $1")).bind(organization_guid);
        self.rows(select).await?.iter().map(billed).collect()
    }
}

/// What a newer release has written has no estimate, and must not hide the rest.
fn billed(row: &AnyRow) -> Result<Billed> {
    let task: Option<Task> = row.optional_whole("task").unwrap_or_default();
    let health: Option<Health> = row.optional_document("health").unwrap_or_default();
    let attributes = |service_id| -> Result<_> {
        Ok(InstanceAttributes {
            service_id,
            plan_id: row.try_get("plan_id")?,
            organization_guid: row.try_get("organization_guid")?,
            space_guid: row.try_get("space_guid")?,
            parameters: Default::default(),
        })
    };
    Ok(Billed {
        cluster_id: row.try_get("id")?,
        location: clusters::location(row)?,
        instance: row.try_get::<Option<String>, _>("service_id")?.map(attributes).transpose()?,
        labels: row.optional_document("labels")?.unwrap_or_default(),
        spec: row.optional_whole("spec").unwrap_or_default(),
        coming: task.as_ref().and_then(Task::spec).cloned(),
        support: health.and_then(|health| health.support),
    })
}

impl Store {
    pub(crate) async fn set_prices(&self, prices: &Prices, is_from_aws: bool) -> Result<()> {
        let sql = "INSERT INTO prices (region, prices, read_at)
                   VALUES ($1, $2, CASE WHEN $3 = 1 THEN (SELECT now FROM clock) END)
                   ON CONFLICT (region) DO UPDATE
                   SET prices = excluded.prices, read_at = excluded.read_at";
        let insert = query(sql).bind(&prices.region).bind(encode(prices)?);
        self.session().await?.execute(insert.bind(i64::from(is_from_aws))).await
    }
}
