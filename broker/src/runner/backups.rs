//! The runner's part in backups: waiting for one, telling of one, and tidying up after the last.

use eks_broker_catalog::Location;
use eks_broker_plans::{BackupState, ClusterBackups};

use super::{Runner, TICK};
use crate::model::{Kind, Restore, State, StoredCluster, Tenant, labels};
use crate::store::StoreError;
use crate::text;

impl Runner {
    /// Waits for the operation that is taking the backup. Says why, if there will be none.
    pub(super) async fn await_backup(
        &self,
        restore: Option<&Restore>,
    ) -> Result<Option<String>, StoreError> {
        let Some(operation_id) = restore.and_then(|restore| restore.after.as_ref()) else {
            return Ok(None);
        };
        let mut changes = self.store.changes();
        loop {
            let status = self.store.session().await?.event(operation_id).await?.status;
            match (status.state, status.kind) {
                (State::Running, _) => changes.wait_at_most(TICK).await,
                (State::Failed, Kind::Backup) => {
                    return Ok(Some(format!(
                        "Nothing was built, because the instance to copy could not be backed up. \
                         {} Delete this instance, and create it again.",
                        status.description
                    )));
                }
                // A deletion can fail after its backup. Preflight finds out.
                _ => return Ok(None),
            }
        }
    }

    /// Stores the cluster's backups for its page. `None` if AWS does not say.
    pub(super) async fn note_backups(
        &self,
        cluster: &StoredCluster,
    ) -> Result<Option<ClusterBackups>, StoreError> {
        let name = &cluster.identity.name;
        match self.cloud.backups_of(&cluster.identity.location, name).await {
            Ok(found) => {
                self.store.session().await?.set_backups(name, &found.backups).await?;
                Ok(Some(found))
            }
            Err(why) => {
                tracing::warn!(why = why.to_string(), "cannot list the cluster's backups");
                Ok(None)
            }
        }
    }

    /// The end of a deletion's last message.
    pub(super) async fn undo(
        &self,
        cluster: &StoredCluster,
        tenant: &Tenant,
    ) -> Result<String, StoreError> {
        // With no account, nothing was built.
        if cluster.identity.account.is_none() {
            return Ok(String::new());
        }
        let Some(found) = self.note_backups(cluster).await? else {
            return Ok(" To bring back what its backups hold, create an instance with its id as \
                       restore_from."
                .to_owned());
        };
        let partial = || found.backups.iter().find(|it| it.state == BackupState::Partial);
        let Some(backup) = found.newest_complete().or_else(partial) else {
            return Ok(" It leaves no backup.".to_owned());
        };
        let until = backup.expires_at.map(|end| end.strftime(" until %F").to_string());
        let lack = if backup.state == BackupState::Partial { ", which is partial," } else { "" };
        let kept = format!(
            " Its backup of {:.0}{lack} is kept{}.",
            backup.created_at,
            until.unwrap_or_default()
        );
        let service = tenant.instance.as_ref().and_then(|it| self.catalog.service(&it.service_id));
        let plan = tenant.instance.as_ref().and_then(|it| service?.plan(&it.plan_id));
        let name = tenant.labels.get(labels::INSTANCE_NAME).map_or("", String::as_str);
        // An orphan may have had none.
        let subdomain = Some(&cluster.subdomain).filter(|it| !it.is_empty());
        let subdomain = subdomain.map(|it| format!(", \"subdomain\": \"{}\"", text::word(it, "")));
        Ok(format!(
            "{kept} To undo this: cf create-service {} {} {} -c '{{\"restore_from\": \"{}\"{}}}'",
            text::word(service.map_or("", |service| &service.name), "SERVICE"),
            text::word(plan.map_or("", |plan| &plan.name), "PLAN"),
            text::word(name, "NAME"),
            backup.id,
            subdomain.unwrap_or_default(),
        ))
    }

    /// Removes the vault, role, key and bucket of each deleted cluster whose backups have expired.
    pub(super) async fn expire_backups(&self, at: &Location) -> Result<(), StoreError> {
        let clusters = self.cloud.clusters_with_backups(at).await.inspect_err(|why| {
            tracing::warn!(%at, why = why.to_string(), "cannot look for backups that have expired");
        });
        for cluster in clusters.unwrap_or_default() {
            if self.store.session().await?.owner(&cluster).await?.is_none()
                && let Err(why) = self.cloud.expire_backups(at, &cluster).await
            {
                tracing::warn!(
                    cluster,
                    why = why.to_string(),
                    "cannot tidy up after expired backups"
                );
            }
        }
        Ok(())
    }
}
