//! The deployment's backups, found in AWS alone, so that they outlast the database.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use eks_broker_catalog::{ClusterSpec, Location, Parameters};
use futures::future::join_all;
use jiff::Timestamp;

use crate::aws::{eks_cluster, identity};
use crate::components::backups::bucket::{self, LATEST};
use crate::components::backups::schedule::day_of;
use crate::components::backups::survey::Survey;
use crate::components::backups::vault::{self, Point};
use crate::components::backups::{Backup, BackupSource, BackupState, BackupStore, role, store};
use crate::components::kube::Kube;
use crate::components::restore::Restoration;
use crate::operations::provisioner::Provisioner;
use crate::scope::accounts::Accounts;
use crate::scope::clients::SetupError;
use crate::scope::cluster::Cluster;
use crate::scope::connections::Connections;
use crate::scope::tags::SPACE;
use crate::scope::tags::tag_value;
use crate::scope::{Aws, BackupId, BackupKind, Pacing, Result, StepContext, StepError};

const DELETION_PATIENCE: Duration = Duration::from_mins(10);

/// One deployment's, in one account and region.
pub struct Backups {
    aws: Arc<Aws>,
    deployment: String,
    account: String,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterBackups {
    pub cluster: String,
    /// The tags that say whose they are, in the characters that a tag can hold.
    pub labels: BTreeMap<String, String>,
    /// Newest first.
    pub backups: Vec<Backup>,
}

impl ClusterBackups {
    pub fn has_label(&self, key: &str, value: &str) -> bool {
        self.labels.get(key) == Some(&tag_value(value))
    }

    pub fn is_of_space(&self, guid: &str) -> bool {
        self.has_label(SPACE, guid)
    }

    pub fn newest_complete(&self) -> Option<&Backup> {
        self.backups.iter().find(|backup| backup.state == BackupState::Complete)
    }
}

/// What a restore would bring, for refusing a request before it is accepted.
#[derive(Default)]
pub struct Restorable(Restoration);

impl Restorable {
    /// For [`Plan::inherited`](eks_broker_catalog::Plan::inherited).
    pub fn parameters(&self) -> &Parameters {
        &self.0.contents.parameters
    }

    /// The error names what a cluster of that spec cannot hold.
    pub fn check_fit(self, spec: &ClusterSpec) -> Result<(), String> {
        self.0.for_cluster(spec).map(drop)
    }
}

impl Backups {
    /// Those of each location, or why they cannot be read. It is for a command, and reads the AWS
    /// SDK's own settings.
    pub async fn everywhere(
        accounts: &Accounts,
        deployment: &str,
    ) -> Result<Vec<(Location, Result<Self>)>, SetupError> {
        let all = Connections::from_environment(accounts, deployment, &Pacing::default()).await?;
        let each = all.locations.iter().map(async |location| {
            (location.clone(), Self::new(all.at(location), deployment).await)
        });
        Ok(join_all(each).await)
    }

    async fn new(aws: Arc<Aws>, deployment: &str) -> Result<Self> {
        let account = identity::of_caller(&aws).await?.account;
        Ok(Self { aws, deployment: deployment.to_owned(), account })
    }

    fn store<'a>(&'a self, cluster: &'a str) -> BackupStore<'a> {
        BackupStore {
            aws: &self.aws,
            deployment: &self.deployment,
            account: &self.account,
            cluster,
        }
    }

    /// The names of the clusters that have a bucket or a vault, whether or not they are deleted.
    pub async fn clusters(&self) -> Result<BTreeSet<String>> {
        let (buckets, vaults) =
            tokio::try_join!(bucket::clusters(&self.aws, &self.deployment), vault::all(&self.aws))?;
        let vaults = vaults.iter().filter_map(|vault| vault.backup_vault_name());
        let vaults = vaults.filter_map(|name| store::cluster_of(name, &self.deployment));
        Ok(vaults.map(str::to_owned).chain(buckets).collect())
    }

    /// Only the labels, without the backups.
    pub async fn owner(&self, cluster: &str) -> Result<ClusterBackups> {
        let labels = self.store(cluster).bucket_tags().await?.unwrap_or_default();
        Ok(ClusterBackups { cluster: cluster.to_owned(), labels, backups: Vec::new() })
    }

    pub async fn of_cluster(&self, cluster: &str) -> Result<ClusterBackups> {
        let (owner, holdings) =
            tokio::try_join!(self.owner(cluster), self.store(cluster).holdings())?;
        let backups = holdings.backups(Timestamp::now()).into_iter().map(|parts| parts.backup);
        Ok(ClusterBackups { backups: backups.collect(), ..owner })
    }

    pub async fn restorable(&self, id: &BackupId) -> Result<Restorable> {
        Restoration::load(self.store(&id.cluster), id).await.map(Restorable)
    }

    /// Its contents go last, since they are what lists it.
    pub async fn delete(&self, id: &BackupId) -> Result<()> {
        let store = self.store(&id.cluster);
        let holdings = store.holdings().await?;
        let all = holdings.backups(Timestamp::now());
        let Some(parts) = all.iter().find(|parts| parts.backup.id == *id) else {
            return Ok(());
        };
        for point in &parts.points {
            store.delete_point(point).await?;
        }
        await_deletion(store, &parts.points).await?;
        let is_copy = |file: &&bucket::File| {
            let is_of_that_day = day_of(file.saved_at) == day_of(parts.backup.created_at);
            file.key == LATEST && id.kind == BackupKind::Daily && is_of_that_day
        };
        for file in holdings.files().filter(is_copy).chain(parts.files.iter().rev()) {
            store.delete(&file.key).await?;
        }
        Ok(())
    }
}

/// AWS Backup accepts a deletion that it then cannot carry out, and marks the point as expired.
async fn await_deletion(store: BackupStore<'_>, points: &[Point]) -> Result<()> {
    let deadline = Instant::now() + DELETION_PATIENCE;
    while !points.is_empty() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut left = store.points().await?;
        left.retain(|it| points.iter().any(|point| point.arn == it.arn));
        let stuck = left.iter().find(|it| it.is_stuck());
        let (point, why) = match (stuck, left.first()) {
            (Some(point), _) => (point, point.status_message.as_deref().unwrap_or("no reason")),
            (None, Some(point)) if Instant::now() > deadline => (point, "it is still at work"),
            (None, Some(_)) => continue,
            (None, None) => break,
        };
        return Err(StepError::needs_operator(format!(
            "AWS Backup has not deleted {} ({why}), so the backup's data is still there. It acts \
             as the role {}-{}, which must exist. Then delete the backup again.",
            point.arn,
            store.cluster,
            role::PURPOSE
        )));
    }
    Ok(())
}

impl Provisioner {
    pub async fn backups(&self) -> Result<Backups> {
        Backups::new(self.0.aws.clone(), &self.0.settings.deployment).await
    }

    /// What a backup of a live cluster would hold now.
    pub async fn restorable_now(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
    ) -> Result<Restorable> {
        let cx = StepContext::outside_a_run(self.scope(cluster), Vec::new());
        identity::verify_location(&cx).await?;
        let kube = Kube::new(&cx, eks_cluster::require(&cx).await?.try_into()?);
        let survey =
            Survey::of_cluster(&cx, &kube.client().await?, &BackupSource::of(spec)).await?;
        Ok(Restorable(Restoration::of(survey.contents)))
    }
}
