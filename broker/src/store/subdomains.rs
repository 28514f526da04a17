//! Subdomains that are held for the organization that last had them.
//!
//! Links, cookies and allow-lists outlive an instance, and would all trust the name's next owner.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::Columns;
use super::{Result, Session, millis};

const HOLD: Duration = Duration::from_hours(30 * 24);

/// Its serialised form is what `--json` prints.
#[derive(Debug, Serialize)]
pub(crate) struct HeldSubdomain {
    pub subdomain: String,
    pub parent_zone: String,
    pub organization_guid: String,
    pub held_until: Timestamp,
}

impl Session {
    /// Those of deleted instances, the first to end first.
    pub(crate) async fn held_subdomains(&mut self) -> Result<Vec<HeldSubdomain>> {
        let sql = "SELECT subdomain, parent_zone, held_for, MAX(deleted_at) + $1 AS held_until
                   FROM clusters, clock WHERE held_for IS NOT NULL AND deleted_at + $1 > now
                   GROUP BY subdomain, parent_zone, held_for ORDER BY held_until, subdomain";
        let read = |row: &AnyRow| {
            Ok(HeldSubdomain {
                subdomain: row.try_get("subdomain")?,
                parent_zone: row.try_get("parent_zone")?,
                organization_guid: row.try_get("held_for")?,
                held_until: row.time("held_until")?,
            })
        };
        let rows = self.rows(query(sql).bind(millis(HOLD))).await?;
        rows.iter().map(read).collect()
    }

    /// Whether another organization has a built instance there, which will leave a hold behind.
    pub(crate) async fn is_anothers_subdomain(
        &mut self,
        subdomain: &str,
        parent_zone: &str,
        organization_guid: &str,
    ) -> Result<bool> {
        let sql = "SELECT c.id FROM clusters c JOIN instances i ON i.cluster_id = c.id
                   WHERE c.subdomain = $1 AND c.parent_zone = $2 AND c.deleted_at IS NULL
                     AND c.spec IS NOT NULL AND i.organization_guid <> $3";
        let select = query(sql).bind(subdomain).bind(parent_zone);
        Ok(self.optional(select.bind(organization_guid)).await?.is_some())
    }

    pub(crate) async fn release_subdomain(&mut self, held: &HeldSubdomain) -> Result<()> {
        let sql = "UPDATE clusters SET held_for = NULL
                   WHERE subdomain = $1 AND parent_zone = $2 AND deleted_at IS NOT NULL";
        let update = query(sql).bind(&held.subdomain).bind(&held.parent_zone);
        self.execute(update).await
    }
}
