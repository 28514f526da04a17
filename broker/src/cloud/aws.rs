//! [`Clusters`] on AWS, through the plans crate.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use async_trait::async_trait;
use eks_broker_catalog::{ClusterSpec, Location};
use eks_broker_dnssec::Chain;
use eks_broker_plans::{
    AccessError, Attempt, BackupCheck, BackupId, BackupKind, BackupSource, BindingRecord, Cluster,
    ClusterBackups, Condition, Credentials, DomainCheck, Heartbeat, Preview, Prices, Problem,
    Provisioner, Restorable, Revision, Run, SigningKey, Stopped, Support, Target, Token, TokenName,
    Trace,
};
use tokio::time::timeout;

use super::{Access, CloudError, Clusters};
use crate::model::{InstanceId, labels};
use crate::text;

/// How far a call may overrun its patience before it is dropped.
const OVERRUN: Duration = Duration::from_secs(5);

#[async_trait]
impl Clusters for Provisioner {
    fn locations(&self) -> &[Location] {
        Provisioner::locations(self)
    }

    fn cluster_for(&self, instance_id: &str, at: &Location) -> Cluster {
        Provisioner::cluster_for(&self.at(at), instance_id)
    }

    async fn room_for(&self, spec: &ClusterSpec, at: &Location) -> Result<NonZeroU32, CloudError> {
        Provisioner::room_for(&self.at(at), spec).await.map_err(failed)
    }

    async fn provision(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        Provisioner::provision(self, run, target).await
    }

    async fn update(&self, run: Run, by: &Revision, target: &Target) -> Result<String, Stopped> {
        Provisioner::update(self, run, by, target).await
    }

    async fn hand_over(
        &self,
        run: Run,
        from: &ClusterSpec,
        to: &Target,
    ) -> Result<String, Stopped> {
        Provisioner::hand_over(self, run, from, to).await
    }

    async fn serves_another(
        &self,
        cluster: &Cluster,
        than: Option<&InstanceId>,
    ) -> Result<bool, CloudError> {
        let ours = than.map(|id| text::name(id));
        self.is_labelled_otherwise(cluster, labels::INSTANCE_ID, ours.as_deref())
            .await
            .map_err(failed)
    }

    async fn rename(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        Provisioner::rename(self, run, target).await
    }

    async fn conditions(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        heartbeat: Heartbeat,
    ) -> Vec<Condition> {
        Provisioner::conditions(self, cluster, spec, heartbeat).await
    }

    async fn is_fenced(&self, cluster: &Cluster, spec: &ClusterSpec) -> bool {
        Provisioner::is_fenced(self, cluster, spec).await
    }

    async fn widened_access(&self, cluster: &Cluster, spec: &ClusterSpec) -> Vec<Problem> {
        Provisioner::widened_access(self, cluster, spec).await
    }

    async fn prices(&self, region: &str) -> Result<Prices, CloudError> {
        Provisioner::prices(self, region).await.map_err(failed)
    }

    async fn tag_nodes(&self, cluster: &Cluster, target: &Target) -> Result<(), CloudError> {
        Provisioner::tag_nodes(self, cluster, None, target).await.map_err(failed)
    }

    async fn follow_schedule(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        Provisioner::follow_schedule(self, run, target).await
    }

    async fn finish_domains(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        Provisioner::finish_domains(self, run, target).await
    }

    async fn check_domains(&self, cluster: &Cluster, spec: &ClusterSpec) -> DomainCheck {
        Provisioner::check_domains(self, cluster, spec).await
    }

    async fn roll_key(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        Provisioner::roll_key(self, run, target).await
    }

    async fn retire_zone(&self, run: Run, subdomain: &str) -> Result<String, Stopped> {
        Provisioner::retire_zone(self, run, subdomain).await
    }

    async fn signing_key(&self, cluster: &Cluster, spec: &ClusterSpec) -> Option<SigningKey> {
        Provisioner::signing_key(self, cluster, spec).await
    }

    async fn refresh_nodes(&self, run: Run) -> Result<String, Stopped> {
        Provisioner::refresh_nodes(self, run).await
    }

    async fn deprovision(
        &self,
        run: Run,
        source: Option<&BackupSource>,
    ) -> Result<String, Stopped> {
        Provisioner::deprovision(self, run, source).await
    }

    async fn back_up(
        &self,
        run: Run,
        kind: BackupKind,
        source: &BackupSource,
    ) -> Result<String, Stopped> {
        Provisioner::back_up(self, run, kind, source).await
    }

    async fn check_backups(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        may_save: bool,
    ) -> BackupCheck {
        Provisioner::check_backups(self, cluster, spec, may_save).await
    }

    async fn clusters_with_backups(&self, at: &Location) -> Result<BTreeSet<String>, CloudError> {
        self.at(at).backups().await.map_err(failed)?.clusters().await.map_err(failed)
    }

    async fn owner_of_backups(
        &self,
        at: &Location,
        cluster: &str,
    ) -> Result<ClusterBackups, CloudError> {
        self.at(at).backups().await.map_err(failed)?.owner(cluster).await.map_err(failed)
    }

    async fn backups_of(&self, at: &Location, cluster: &str) -> Result<ClusterBackups, CloudError> {
        self.at(at).backups().await.map_err(failed)?.of_cluster(cluster).await.map_err(failed)
    }

    async fn restorable(&self, at: &Location, id: &BackupId) -> Result<Restorable, CloudError> {
        self.at(at).backups().await.map_err(failed)?.restorable(id).await.map_err(failed)
    }

    async fn restorable_now(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
    ) -> Result<Restorable, CloudError> {
        Provisioner::restorable_now(self, cluster, spec).await.map_err(failed)
    }

    async fn expire_backups(&self, at: &Location, cluster: &str) -> Result<(), CloudError> {
        Provisioner::expire_backups(&self.at(at), cluster).await.map_err(failed)
    }

    async fn delete_expired_logs(&self, at: &Location) -> Result<(), CloudError> {
        Provisioner::delete_expired_logs(&self.at(at)).await.map_err(failed)
    }

    async fn write_record(&self, run: &Run, target: &Target) -> Result<bool, Stopped> {
        Provisioner::write_record(self, run, target).await
    }

    async fn trace(
        &self,
        at: &Location,
        instance_id: &InstanceId,
        held: &[String],
        thorough: bool,
    ) -> Result<Option<Trace>, CloudError> {
        let cluster = Clusters::cluster_for(self, instance_id, at);
        let found = match self.trace_by_name(cluster, thorough).await.map_err(failed)? {
            None => trace_by_label(&self.at(at), instance_id, held, true).await?,
            found => found,
        };
        // Once is enough, and every thorough search takes in the broker's own location.
        if found.is_none() && thorough && Provisioner::locations(self).first() == Some(at) {
            self.check_no_account_is_unlisted().await.map_err(failed)?;
        }
        Ok(found)
    }

    async fn labelled_for(
        &self,
        at: &Location,
        instance_id: &InstanceId,
        held: &[String],
    ) -> Result<Option<Trace>, CloudError> {
        trace_by_label(&self.at(at), instance_id, held, false).await
    }

    async fn preview(
        &self,
        cluster: &Cluster,
        attempts: Vec<Attempt>,
        revision: Option<&Revision>,
        target: &Target,
    ) -> Preview {
        Provisioner::preview(self, cluster, attempts, revision, target).await
    }

    async fn chain_of_trust(&self, cluster: &Cluster, spec: &ClusterSpec) -> Chain {
        Provisioner::chain_of_trust(self, cluster, spec).await
    }

    async fn version_support(&self, cluster: &Cluster) -> Result<Support, CloudError> {
        Provisioner::version_support(self, cluster).await.map_err(failed)
    }

    async fn bind(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        binding: &BindingRecord,
        patience: Duration,
    ) -> Result<Credentials, AccessError> {
        within(patience, Provisioner::bind(self, cluster, spec, binding, patience)).await
    }

    async fn credentials(
        &self,
        to: Access<'_>,
        patience: Duration,
    ) -> Result<Credentials, AccessError> {
        let Access { cluster, spec, binding_id, binding } = to;
        let call = Provisioner::credentials(self, cluster, spec, binding_id, binding, patience);
        within(patience, call).await
    }

    async fn revoke(
        &self,
        cluster: &Cluster,
        names: &[TokenName],
        patience: Duration,
    ) -> Result<(), AccessError> {
        within(patience, Provisioner::revoke(self, cluster, names, patience)).await
    }

    async fn tokens(
        &self,
        cluster: &Cluster,
        may_repair: bool,
        patience: Duration,
    ) -> Result<Vec<Token>, AccessError> {
        within(patience, Provisioner::tokens(self, cluster, may_repair, patience)).await
    }

    async fn obstacle(&self, cluster: &Cluster, patience: Duration) -> Option<String> {
        Provisioner::obstacle(self, cluster, patience).await
    }
}

async fn trace_by_label(
    cloud: &Provisioner,
    instance_id: &InstanceId,
    held: &[String],
    thorough: bool,
) -> Result<Option<Trace>, CloudError> {
    let label = (labels::INSTANCE_ID, &*text::name(instance_id));
    cloud.trace_by_label(label, held, thorough).await.map_err(failed)
}

/// Patience limits retries, but one call that hangs could still outlast the platform's minute.
async fn within<T>(
    patience: Duration,
    call: impl Future<Output = Result<T, AccessError>>,
) -> Result<T, AccessError> {
    timeout(patience + OVERRUN, call)
        .await
        .unwrap_or_else(|_| Err(AccessError::NotYet("the cluster did not answer in time".into())))
}

fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> CloudError {
    CloudError::Failed(error.into())
}
