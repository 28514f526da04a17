//! What the database adds to clusters' backups, which are in AWS: waivers, grants and a list to show.

use eks_broker_plans::Backup;
use jiff::Timestamp;
use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::document::{Columns, encode};
use super::{Result, Session};
use crate::model::{ClusterId, OperationId};
use crate::text;

/// Its serialised form is what `--json` prints.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct RestoreGrant {
    pub cluster: String,
    pub space_guid: String,
    pub granted_by: Option<String>,
    pub granted_at: Timestamp,
}

impl Session {
    /// They are only for show and are soon read again, so a list that cannot be read is empty.
    pub(crate) async fn backups(&mut self, cluster_id: &ClusterId) -> Result<Vec<Backup>> {
        let select = query("SELECT backups FROM clusters WHERE id = $1").bind(cluster_id);
        let row = self.one(select).await?;
        Ok(row.optional_document("backups").unwrap_or_default().unwrap_or_default())
    }

    /// By name, which also finds a cluster that is deleted. Only the latest of that name has them.
    pub(crate) async fn set_backups(
        &mut self,
        cluster_name: &str,
        backups: &[Backup],
    ) -> Result<()> {
        let sql = "UPDATE clusters SET backups = $2 WHERE name = $1
                   AND created_at = (SELECT MAX(created_at) FROM clusters WHERE name = $1)";
        self.execute(query(sql).bind(cluster_name).bind(encode(&backups)?)).await
    }

    pub(crate) async fn backup_waived_by(&mut self, id: &OperationId) -> Result<Option<String>> {
        let select = query("SELECT backup_waived_by FROM operations WHERE id = $1").bind(id);
        Ok(self.one(select).await?.try_get(0)?)
    }

    pub(crate) async fn waive_backup(&mut self, id: &OperationId, who: &str) -> Result<()> {
        let sql = "UPDATE operations SET backup_waived_by = $2 WHERE id = $1";
        self.execute(query(sql).bind(id).bind(text::name(who))).await
    }

    pub(crate) async fn restore_grants(&mut self) -> Result<Vec<RestoreGrant>> {
        let sql = "SELECT cluster_name, space_guid, granted_by, granted_at FROM restore_grants
                   ORDER BY granted_at, cluster_name";
        let read = |row: &AnyRow| {
            Ok(RestoreGrant {
                cluster: row.try_get("cluster_name")?,
                space_guid: row.try_get("space_guid")?,
                granted_by: row.try_get("granted_by")?,
                granted_at: row.time("granted_at")?,
            })
        };
        self.rows(query(sql)).await?.iter().map(read).collect()
    }

    pub(crate) async fn grant_restore(
        &mut self,
        cluster: &str,
        space: &str,
        by: Option<&str>,
    ) -> Result<()> {
        let sql = "INSERT INTO restore_grants (cluster_name, space_guid, granted_by, granted_at)
                   VALUES ($1, $2, $3, (SELECT now FROM clock)) ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(cluster).bind(space).bind(by.map(text::name))).await
    }

    /// False if there was no such grant.
    pub(crate) async fn revoke_restore(&mut self, cluster: &str, space: &str) -> Result<bool> {
        let sql = "DELETE FROM restore_grants WHERE cluster_name = $1 AND space_guid = $2";
        Ok(self.rows_changed(query(sql).bind(cluster).bind(space)).await? == 1)
    }

    /// For a name that a new cluster takes: a grant was for its earlier holder.
    pub(crate) async fn end_restore_grants(&mut self, cluster: &str) -> Result<()> {
        let sql = "DELETE FROM restore_grants WHERE cluster_name = $1";
        self.execute(query(sql).bind(cluster)).await
    }
}
