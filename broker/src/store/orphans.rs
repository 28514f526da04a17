//! Clusters that are stored only to be deleted, with no instance.

use eks_broker_plans::Cluster;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Result, Session};
use crate::model::{ClusterId, Event, InstanceId, OperationId};

/// A cluster that is not deleted.
pub(crate) struct ClusterOwner {
    pub cluster_id: ClusterId,
    /// With neither, it is an orphan whose deletion has begun.
    pub instance_id: Option<InstanceId>,
    pub warm_pool_name: Option<String>,
}

pub(crate) struct HeldCluster {
    pub name: String,
    account: Option<String>,
}

impl HeldCluster {
    /// One that is yet to pass preflight may be in any account by now.
    pub(crate) fn is(&self, found: &Cluster) -> bool {
        self.name == found.name && (self.account.is_none() || self.account == found.account)
    }
}

impl Session {
    pub(crate) async fn owner(&mut self, cluster_name: &str) -> Result<Option<ClusterOwner>> {
        let sql = "SELECT c.id, i.id AS instance_id, p.plan_name
                   FROM clusters c LEFT JOIN instances i ON i.cluster_id = c.id
                   LEFT JOIN warm_clusters w ON w.cluster_id = c.id
                   LEFT JOIN warm_pools p ON p.plan_id = w.plan_id
                   WHERE c.name = $1 AND c.deleted_at IS NULL";
        let Some(row) = self.optional(query(sql).bind(cluster_name)).await? else {
            return Ok(None);
        };
        Ok(Some(ClusterOwner {
            cluster_id: row.try_get("id")?,
            instance_id: row.try_get("instance_id")?,
            warm_pool_name: row.try_get("plan_name")?,
        }))
    }

    /// Those that instances and pools hold. It reads no document, so none can be missed.
    pub(crate) async fn held_clusters(&mut self) -> Result<Vec<HeldCluster>> {
        let sql = "SELECT name, account FROM clusters WHERE deleted_at IS NULL AND id IN
                     (SELECT cluster_id FROM instances UNION SELECT cluster_id FROM warm_clusters)";
        let held = |row: &AnyRow| {
            Ok(HeldCluster { name: row.try_get("name")?, account: row.try_get("account")? })
        };
        self.rows(query(sql)).await?.iter().map(held).collect()
    }

    /// The names of the clusters that instances hold.
    pub(crate) async fn instances_clusters(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM clusters
                   WHERE deleted_at IS NULL AND id IN (SELECT cluster_id FROM instances)";
        let rows = self.rows(query(sql)).await?;
        rows.iter().map(|row| Ok(row.try_get("name")?)).collect()
    }

    /// Every deletion of an orphan, with its cluster's name. Newest first.
    pub(crate) async fn orphan_deletions(&mut self) -> Result<Vec<(String, Event)>> {
        let sql = "SELECT o.id, c.name FROM operations o JOIN clusters c ON c.id = o.cluster_id
                   WHERE o.instance_id IS NULL AND o.kind = 'deprovision'
                     AND c.id NOT IN (SELECT cluster_id FROM warm_clusters)
                   ORDER BY o.requested_at DESC, o.id";
        let mut deletions = Vec::new();
        for row in self.rows(query(sql)).await? {
            let id: OperationId = row.try_get("id")?;
            deletions.push((row.try_get("name")?, self.event(&id).await?));
        }
        Ok(deletions)
    }
}
