//! What the broker asks of the cloud. A trait, so that tests can script it.
//!
//! [`eks_broker_plans::Provisioner`] documents each call.

mod aws;
pub(crate) mod placement;
pub(crate) mod search;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use async_trait::async_trait;
use eks_broker_catalog::{BindingSpec, ClusterSpec, Location};
use eks_broker_dnssec::Chain;
use eks_broker_plans::{
    AccessError, Attempt, BackupCheck, BackupId, BackupKind, BackupSource, BindingRecord, Cluster,
    ClusterBackups, Condition, Credentials, DomainCheck, Heartbeat, Preview, Prices, Problem,
    Restorable, Revision, Run, SigningKey, Stopped, Support, Target, Token, TokenName, Trace,
};

use crate::model::{BindingId, BindingTarget, InstanceId, StoredCluster};

/// Why AWS gave no answer to a question.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CloudError {
    /// Its message already tells its causes.
    #[error("{0}")]
    Failed(Box<dyn std::error::Error + Send + Sync>),
    #[error("it did not answer in time")]
    Timeout,
}

/// One binding's place in one cluster.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub cluster: &'a Cluster,
    pub spec: &'a ClusterSpec,
    pub binding_id: &'a BindingId,
    pub binding: &'a BindingSpec,
}

impl<'a> Access<'a> {
    pub(crate) fn new(
        cluster: &'a StoredCluster,
        target: &'a BindingTarget,
    ) -> Result<Self, AccessError> {
        let never_built = || AccessError::Failed("the cluster was never built".into());
        Ok(Self {
            cluster: &cluster.identity,
            spec: cluster.spec.as_ref().ok_or_else(never_built)?,
            binding_id: &target.binding_id,
            binding: &target.spec,
        })
    }
}

#[async_trait]
pub(crate) trait Clusters: Send + Sync {
    fn locations(&self) -> &[Location];
    fn cluster_for(&self, instance_id: &str, at: &Location) -> Cluster;
    async fn room_for(&self, spec: &ClusterSpec, at: &Location) -> Result<NonZeroU32, CloudError>;
    async fn prices(&self, region: &str) -> Result<Prices, CloudError>;
    async fn provision(&self, run: Run, target: &Target) -> Result<String, Stopped>;
    async fn update(&self, run: Run, by: &Revision, target: &Target) -> Result<String, Stopped>;
    async fn hand_over(&self, run: Run, from: &ClusterSpec, to: &Target)
    -> Result<String, Stopped>;
    /// Whether the cluster's tags name an instance, and not this one.
    async fn serves_another(
        &self,
        cluster: &Cluster,
        than: Option<&InstanceId>,
    ) -> Result<bool, CloudError>;
    async fn rename(&self, run: Run, target: &Target) -> Result<String, Stopped>;
    async fn tag_nodes(&self, cluster: &Cluster, target: &Target) -> Result<(), CloudError>;
    async fn follow_schedule(&self, run: Run, target: &Target) -> Result<String, Stopped>;
    async fn finish_domains(&self, run: Run, target: &Target) -> Result<String, Stopped>;
    async fn check_domains(&self, cluster: &Cluster, spec: &ClusterSpec) -> DomainCheck;
    async fn roll_key(&self, run: Run, target: &Target) -> Result<String, Stopped>;
    async fn retire_zone(&self, run: Run, subdomain: &str) -> Result<String, Stopped>;
    async fn signing_key(&self, cluster: &Cluster, spec: &ClusterSpec) -> Option<SigningKey>;
    async fn refresh_nodes(&self, run: Run) -> Result<String, Stopped>;
    async fn deprovision(&self, run: Run, source: Option<&BackupSource>)
    -> Result<String, Stopped>;
    async fn back_up(
        &self,
        run: Run,
        kind: BackupKind,
        source: &BackupSource,
    ) -> Result<String, Stopped>;
    async fn check_backups(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        may_save: bool,
    ) -> BackupCheck;
    async fn clusters_with_backups(&self, at: &Location) -> Result<BTreeSet<String>, CloudError>;
    async fn owner_of_backups(
        &self,
        at: &Location,
        cluster: &str,
    ) -> Result<ClusterBackups, CloudError>;
    async fn backups_of(&self, at: &Location, cluster: &str) -> Result<ClusterBackups, CloudError>;
    async fn restorable(&self, at: &Location, id: &BackupId) -> Result<Restorable, CloudError>;
    async fn restorable_now(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
    ) -> Result<Restorable, CloudError>;
    async fn expire_backups(&self, at: &Location, cluster: &str) -> Result<(), CloudError>;
    async fn delete_expired_logs(&self, at: &Location) -> Result<(), CloudError>;
    async fn write_record(&self, run: &Run, target: &Target) -> Result<bool, Stopped>;
    async fn trace(
        &self,
        at: &Location,
        instance_id: &InstanceId,
        held: &[String],
        thorough: bool,
    ) -> Result<Option<Trace>, CloudError>;
    async fn labelled_for(
        &self,
        at: &Location,
        instance_id: &InstanceId,
        held: &[String],
    ) -> Result<Option<Trace>, CloudError>;
    async fn preview(
        &self,
        cluster: &Cluster,
        attempts: Vec<Attempt>,
        revision: Option<&Revision>,
        target: &Target,
    ) -> Preview;
    async fn chain_of_trust(&self, cluster: &Cluster, spec: &ClusterSpec) -> Chain;
    async fn version_support(&self, cluster: &Cluster) -> Result<Support, CloudError>;
    async fn conditions(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        heartbeat: Heartbeat,
    ) -> Vec<Condition>;
    async fn is_fenced(&self, cluster: &Cluster, spec: &ClusterSpec) -> bool;
    async fn widened_access(&self, cluster: &Cluster, spec: &ClusterSpec) -> Vec<Problem>;
    async fn bind(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        binding: &BindingRecord,
        patience: Duration,
    ) -> Result<Credentials, AccessError>;
    async fn credentials(
        &self,
        access: Access<'_>,
        patience: Duration,
    ) -> Result<Credentials, AccessError>;
    async fn revoke(
        &self,
        cluster: &Cluster,
        names: &[TokenName],
        patience: Duration,
    ) -> Result<(), AccessError>;
    async fn tokens(
        &self,
        cluster: &Cluster,
        may_repair: bool,
        patience: Duration,
    ) -> Result<Vec<Token>, AccessError>;
    async fn obstacle(&self, cluster: &Cluster, patience: Duration) -> Option<String>;
}
