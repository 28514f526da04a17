//! Clusters, and the attempts made on them.

use eks_broker_catalog::{ClusterSpec, Location};
use eks_broker_plans::{Attempt, Cluster};
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::{Row, query};
use uuid::Uuid;

use super::document::{Columns, encode};
use super::leases::held;
use super::{Grant, Result, Session, Writer};
use crate::model::{ClusterId, StoredCluster};

/// A cluster that is not yet deleted and has a given domain.
#[derive(Debug, PartialEq)]
pub(crate) struct DomainHolder {
    pub cluster_id: ClusterId,
    pub being_deleted: bool,
    pub create_failed: bool,
}

impl Session {
    pub(crate) async fn cluster(&mut self, id: &ClusterId) -> Result<StoredCluster> {
        let sql =
            "SELECT name, account_name, account, region, parent_zone, deployment, subdomain, spec
                   FROM clusters WHERE id = $1";
        read(&self.one(query(sql).bind(id)).await?)
    }

    pub(crate) async fn domain_holders(
        &mut self,
        subdomain: &str,
        parent_zone: &str,
    ) -> Result<Vec<DomainHolder>> {
        let sql = "SELECT c.id, o.requested_at AS deleting_since,
                (SELECT latest.finished_at FROM instances i
                 JOIN operations latest ON latest.id = i.operation_id
                 WHERE i.cluster_id = c.id AND latest.kind = 'provision' AND latest.state = 'failed')
                AS failed_at
            FROM clusters c
                   LEFT JOIN operations o
                     ON o.cluster_id = c.id AND o.kind = 'deprovision' AND o.state = 'running'
                   WHERE c.subdomain = $1 AND c.parent_zone = $2 AND c.deleted_at IS NULL";
        let rows = self.rows(query(sql).bind(subdomain).bind(parent_zone)).await?;
        rows.iter()
            .map(|row| {
                Ok(DomainHolder {
                    cluster_id: row.try_get("id")?,
                    being_deleted: row.has_time("deleting_since")?,
                    create_failed: row.has_time("failed_at")?,
                })
            })
            .collect()
    }

    /// Where clusters of this name are or were, the newest first. A failed preflight built none.
    pub(crate) async fn locations_of(&mut self, cluster_name: &str) -> Result<Vec<Location>> {
        let sql =
            "SELECT account_name, region FROM clusters WHERE name = $1 AND account IS NOT NULL
                   GROUP BY account_name, region ORDER BY MAX(created_at) DESC";
        self.rows(query(sql).bind(cluster_name)).await?.iter().map(location).collect()
    }

    /// Each location that has clusters, with its account's id and the name of one of them.
    pub(crate) async fn locations_in_use(&mut self) -> Result<Vec<(Location, String, String)>> {
        let sql = "SELECT account_name, region, account, MIN(name) AS name FROM clusters
                   WHERE deleted_at IS NULL AND account IS NOT NULL GROUP BY 1, 2, 3 ORDER BY 1, 2, 3";
        let read =
            |row: &AnyRow| Ok((location(row)?, row.try_get("account")?, row.try_get("name")?));
        self.rows(query(sql)).await?.iter().map(read).collect()
    }

    /// How many new clusters are being built there.
    pub(crate) async fn count_being_built(&mut self, at: &Location) -> Result<i64> {
        let sql = "SELECT COUNT(*) FROM operations o JOIN clusters c ON c.id = o.cluster_id
                   WHERE o.state = 'running' AND o.kind = 'provision'
                     AND c.account_name = $1 AND c.region = $2";
        Ok(self.one(query(sql).bind(&at.account).bind(&at.region)).await?.try_get(0)?)
    }

    pub(crate) async fn pin_account(&mut self, grant: &Grant, account: &str) -> Result<()> {
        let sql = concat!(
            "UPDATE clusters SET account = $3 WHERE id = (SELECT cluster_id FROM operations WHERE ",
            held!(),
            ")"
        );
        self.fenced(grant.query(sql).bind(account)).await
    }

    /// With no account a cluster counts as never begun, so nothing of it is deleted or swept.
    pub(crate) async fn forget_account(&mut self, grant: &Grant) -> Result<()> {
        let sql = concat!(
            "UPDATE clusters SET account = NULL WHERE id = (SELECT cluster_id FROM operations WHERE ",
            held!(),
            ")"
        );
        self.fenced(grant.query(sql)).await
    }

    pub(crate) async fn attempts(&mut self, cluster_id: &ClusterId) -> Result<Vec<Attempt>> {
        let sql = "SELECT attempt FROM attempts WHERE cluster_id = $1 ORDER BY step, change_hash";
        let rows = self.rows(query(sql).bind(cluster_id)).await?;
        rows.iter().map(|row| row.document("attempt")).collect()
    }

    pub(crate) async fn record_attempt(&mut self, grant: &Grant, attempt: &Attempt) -> Result<()> {
        let sql = concat!(
            "INSERT INTO attempts (cluster_id, step, change_hash, attempt)
             SELECT cluster_id, $3, $4, $5 FROM operations WHERE ",
            held!(),
            " ON CONFLICT (cluster_id, step, change_hash) DO UPDATE SET attempt = excluded.attempt"
        );
        let statement =
            grant.query(sql).bind(&attempt.step).bind(change_hash(attempt)).bind(encode(attempt)?);
        self.fenced(statement).await
    }
}

/// A change may be described at any length, and PostgreSQL limits that of a key.
pub(super) fn change_hash(attempt: &Attempt) -> String {
    hex::encode(Sha256::digest(&attempt.change))
}

pub(super) fn location(row: &AnyRow) -> Result<Location> {
    Ok(Location { account: row.try_get("account_name")?, region: row.try_get("region")? })
}

pub(super) fn read(row: &AnyRow) -> Result<StoredCluster> {
    Ok(StoredCluster { spec: row.optional_whole("spec")?, ..read_without_spec(row)? })
}

pub(super) fn read_without_spec(row: &AnyRow) -> Result<StoredCluster> {
    Ok(StoredCluster {
        identity: Cluster {
            name: row.try_get("name")?,
            location: location(row)?,
            account: row.try_get("account")?,
            parent_zone: row.try_get("parent_zone")?,
            deployment: row.try_get("deployment")?,
        },
        subdomain: row.try_get("subdomain")?,
        spec: None,
    })
}

impl Writer {
    pub(crate) async fn add_cluster(
        &mut self,
        cluster: &Cluster,
        subdomain: &str,
    ) -> Result<ClusterId> {
        let id = ClusterId::from(Uuid::new_v4());
        let sql = "INSERT INTO clusters
                     (id, name, account, region, parent_zone, deployment, subdomain, account_name,
                      created_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, (SELECT now FROM clock))";
        let insert = query(sql)
            .bind(&id)
            .bind(&cluster.name)
            .bind(&cluster.account)
            .bind(&cluster.location.region)
            .bind(&cluster.parent_zone)
            .bind(&cluster.deployment)
            .bind(subdomain)
            .bind(&cluster.location.account);
        self.execute(insert).await?;
        Ok(id)
    }

    pub(crate) async fn set_cluster_spec(
        &mut self,
        id: &ClusterId,
        spec: &ClusterSpec,
    ) -> Result<()> {
        let sql = "UPDATE clusters SET spec = $2, hibernated = $3 WHERE id = $1";
        self.execute(query(sql).bind(id).bind(encode(spec)?).bind(i64::from(spec.hibernated))).await
    }

    /// Leaves tombstones of the cluster, its instance and its bindings, and holds its subdomain.
    pub(crate) async fn mark_cluster_deleted(&mut self, id: &ClusterId) -> Result<()> {
        for sql in [
            "UPDATE clusters SET deleted_at = (SELECT now FROM clock) WHERE id = $1",
            // One that was never ready served nothing under its subdomain.
            "UPDATE clusters
             SET held_for = (SELECT organization_guid FROM instances WHERE cluster_id = $1)
             WHERE id = $1 AND spec IS NOT NULL",
            "UPDATE instances SET deleted_at = (SELECT now FROM clock) WHERE cluster_id = $1",
            "UPDATE bindings SET deleted_at = (SELECT now FROM clock)
             WHERE cluster_id = $1 AND deleted_at IS NULL",
        ] {
            self.execute(query(sql).bind(id)).await?;
        }
        Ok(())
    }

    pub(crate) async fn forget_attempts(&mut self, cluster_id: &ClusterId) -> Result<()> {
        let sql = "DELETE FROM attempts WHERE cluster_id = $1";
        self.execute(query(sql).bind(cluster_id)).await
    }
}
