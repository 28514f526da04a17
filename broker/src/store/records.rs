//! Instances and bindings as their clusters record them: read for a cluster, or restored from one.

use eks_broker_plans::{Attempt, BindingRecord, Cluster, InstanceRecord};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::clusters::change_hash;
use super::document::{Columns, encode};
use super::{Result, Session, Writer};
use crate::model::{BindingId, ClusterId, Instance, InstanceId, Tenant};

impl Session {
    pub(crate) async fn tenant(&mut self, instance_id: Option<&InstanceId>) -> Result<Tenant> {
        let Some(id) = instance_id else {
            return Ok(Tenant::default());
        };
        let instance = self.existing_instance(id).await?;
        let attributes = instance.attributes;
        Ok(Tenant {
            bindings: self.binding_records(&instance.cluster_id).await?,
            labels: instance.labels,
            instance: Some(InstanceRecord {
                id: id.to_string(),
                service_id: attributes.service_id,
                plan_id: attributes.plan_id,
                organization_guid: attributes.organization_guid,
                space_guid: attributes.space_guid,
                parameters: attributes.parameters,
                maintenance_version: instance.maintenance_version,
            }),
        })
    }

    /// The bindings that may have a token: the bound, and those still to be revoked.
    pub(crate) async fn binding_records(
        &mut self,
        cluster_id: &ClusterId,
    ) -> Result<Vec<BindingRecord>> {
        let sql = "SELECT b.id, b.service_id, b.plan_id, b.app_guid, b.parameters,
                          b.predecessor_id, b.spec, o.requested_by
                   FROM bindings b JOIN operations o ON o.id = b.operation_id
                   WHERE b.cluster_id = $1
                     AND (b.deleted_at IS NULL AND o.state <> 'failed' OR EXISTS (
                       SELECT 1 FROM operations r
                       WHERE r.cluster_id = b.cluster_id AND r.binding_id = b.id
                         AND r.kind = 'revoke' AND r.state = 'running'))
                   ORDER BY b.id";
        let read = |row: &AnyRow| {
            Ok(BindingRecord {
                id: row.try_get("id")?,
                service_id: row.try_get("service_id")?,
                plan_id: row.try_get("plan_id")?,
                app_guid: row.try_get("app_guid")?,
                parameters: row.document("parameters")?,
                predecessor_id: row.try_get("predecessor_id")?,
                requested_by: row.try_get("requested_by")?,
                spec: row.document("spec")?,
            })
        };
        let rows = self.rows(query(sql).bind(cluster_id)).await?;
        rows.iter().map(read).collect()
    }
}

impl Writer {
    /// Makes a stored cluster the one that AWS has, with the `notes` that its journal lacks.
    pub(crate) async fn restore_cluster(
        &mut self,
        id: &ClusterId,
        cluster: &Cluster,
        subdomain: &str,
        notes: &[&Attempt],
    ) -> Result<()> {
        let sql =
            "UPDATE clusters SET account = $2, subdomain = $3, account_name = $4, region = $5,
                     health = NULL, findings = NULL, checked_at = NULL, check_begun_at = 0 WHERE id = $1";
        let update = query(sql).bind(id).bind(&cluster.account);
        let at = &cluster.location;
        self.execute(update.bind(subdomain).bind(&at.account).bind(&at.region)).await?;
        let leave = "DELETE FROM warm_clusters WHERE cluster_id = $1";
        self.execute(query(leave).bind(id)).await?;
        let sql = "INSERT INTO attempts (cluster_id, step, change_hash, attempt)
                   VALUES ($1, $2, $3, $4) ON CONFLICT (cluster_id, step, change_hash)
                   DO UPDATE SET attempt = excluded.attempt";
        for note in notes {
            let insert = query(sql).bind(id).bind(&note.step);
            let insert = insert.bind(change_hash(note)).bind(encode(*note)?);
            self.execute(insert).await?;
        }
        Ok(())
    }

    /// Takes the place of any instance with this id, and keeps the time of its creation.
    pub(crate) async fn restore_instance(
        &mut self,
        id: &InstanceId,
        instance: &Instance,
    ) -> Result<()> {
        let sql = "DELETE FROM instances WHERE id = $1 RETURNING created_at";
        let earlier = self.optional(query(sql).bind(id)).await?;
        self.add_instance(id, instance).await?;
        if let Some(earlier) = earlier {
            let sql = "UPDATE instances SET created_at = $2 WHERE id = $1";
            let created_at: i64 = earlier.try_get("created_at")?;
            self.execute(query(sql).bind(id).bind(created_at)).await?;
        }
        Ok(())
    }

    /// A token's life counts from then.
    pub(crate) async fn backdate_binding(
        &mut self,
        cluster_id: &ClusterId,
        id: &BindingId,
        created_at: jiff::Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE bindings SET created_at = $3 WHERE cluster_id = $1 AND id = $2";
        let update = query(sql).bind(cluster_id).bind(id);
        self.execute(update.bind(created_at.as_millisecond())).await
    }
}
