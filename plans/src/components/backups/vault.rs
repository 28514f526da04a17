//! The backup vault, with the recovery points of claims' volumes and the jobs that make them.

use aws_sdk_backup::types::{
    BackupJob, BackupJobState, BackupVaultListMember, RecoveryPointStatus,
};
use eks_broker_engine::ChangeKey;
use jiff::Timestamp;

use super::store::{self, BackupStore, timestamp};
use crate::aws::Identity;
use crate::aws::iam_policy::Policy;
use crate::scope::{
    Aws, Change, Observed, Optional, Result, Seen, StepContext, TagSyntax, Tagger, Tags, list_all,
};

/// The backup of one volume or file system.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub arn: String,
    pub resource_arn: String,
    pub key_arn: Option<String>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub size: u64,
    pub status: Option<RecoveryPointStatus>,
    pub status_message: Option<String>,
    pub is_scheduled: bool,
}

impl Point {
    pub fn is_usable(&self) -> bool {
        use RecoveryPointStatus::{Available, Completed};
        matches!(self.status, Some(Completed | Available))
    }

    pub fn is_being_deleted(&self) -> bool {
        self.status == Some(RecoveryPointStatus::Deleting)
    }

    /// AWS Backup leaves a point `EXPIRED` if it could not delete it, and bills for it.
    pub fn is_stuck(&self) -> bool {
        self.status == Some(RecoveryPointStatus::Expired)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub resource_arn: String,
    pub created_at: Timestamp,
    pub is_scheduled: bool,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Running,
    /// With its recovery point's ARN.
    Completed(String),
    Failed(String),
}

impl Outcome {
    /// A job that skipped files is `COMPLETED` too, and only its message tells.
    pub fn of(state: Option<&BackupJobState>, message: Option<&str>, point: Option<&str>) -> Self {
        use BackupJobState::{Aborted, Aborting, Completed, Expired, Failed, Partial};
        let message = message.unwrap_or_default().trim().trim_end_matches('.');
        match (state, point) {
            (Some(Completed), Some(point)) if message.is_empty() => Self::Completed(point.into()),
            (Some(state @ (Aborted | Aborting | Completed | Expired | Failed | Partial)), _) => {
                Self::Failed(format!("{state}: {message:.400}").trim_end_matches(": ").to_owned())
            }
            _ => Self::Running,
        }
    }
}

/// `vol-…` or `fs-…`, and for a snapshot `snap-…`.
pub(crate) fn resource_id(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

pub(crate) fn is_volume(arn: &str) -> bool {
    resource_id(arn).starts_with("vol-")
}

/// A call about a vault that does not exist is denied, so only the listing can show that.
pub(crate) async fn all(aws: &Aws) -> Result<Vec<BackupVaultListMember>> {
    Ok(list_all!(aws.read.backup.list_backup_vaults().max_results(1000)).await?)
}

pub(crate) async fn find(aws: &Aws, name: &str) -> Result<Option<BackupVaultListMember>> {
    Ok(all(aws).await?.into_iter().find(|vault| vault.backup_vault_name() == Some(name)))
}

impl BackupStore<'_> {
    pub async fn points(self) -> Result<Vec<Point>> {
        let request = self.aws.read.backup.list_recovery_points_by_backup_vault();
        let all = list_all!(request.backup_vault_name(self.vault()).max_results(1000)).await?;
        let points = all.into_iter().filter_map(|it| {
            Some(Point {
                created_at: timestamp(it.creation_date())?,
                expires_at: timestamp(it.calculated_lifecycle().and_then(|it| it.delete_at())),
                size: it.backup_size_in_bytes.unwrap_or_default().unsigned_abs(),
                is_scheduled: it.created_by().is_some_and(|by| by.backup_plan_id.is_some()),
                status: it.status,
                status_message: it.status_message,
                key_arn: it.encryption_key_arn,
                arn: it.recovery_point_arn?,
                resource_arn: it.resource_arn?,
            })
        });
        Ok(points.collect())
    }

    /// AWS lists those of the last 30 days.
    pub async fn jobs(self) -> Result<Vec<Job>> {
        let request = self.aws.read.backup.list_backup_jobs().by_backup_vault_name(self.vault());
        let job = |it: BackupJob| {
            Some(Job {
                outcome: Outcome::of(it.state(), it.status_message(), it.recovery_point_arn()),
                created_at: timestamp(it.creation_date())?,
                is_scheduled: it.created_by().is_some_and(|by| by.backup_plan_id.is_some()),
                resource_arn: it.resource_arn?,
            })
        };
        Ok(list_all!(request.max_results(1000)).await?.into_iter().filter_map(job).collect())
    }

    pub fn delete_point(self, point: &Point) -> impl Future<Output = Result<()>> + use<> {
        let delete = self.aws.write.backup.delete_recovery_point().backup_vault_name(self.vault());
        let delete = delete.recovery_point_arn(&point.arn);
        async { delete.send().await.optional().map(drop) }
    }
}

pub(crate) async fn ensure(cx: StepContext, id: Identity) -> Observed<()> {
    Seen::after(changes(&cx, &id, cx.tags("backups")).await?, ())
}

/// It has AWS's own key, as the file system does. A volume's backup keeps the volume's key.
pub(crate) async fn changes(cx: &StepContext, id: &Identity, tags: Tags) -> Result<Vec<Change>> {
    let name = BackupStore::of(cx, &id.account).vault();
    let (read, write) = (&cx.aws.read.backup, &cx.aws.write.backup);
    let mut changes = Vec::new();
    let mut live = None;
    match find(&cx.aws, &name).await?.and_then(|vault| vault.backup_vault_arn) {
        None => {
            let create = write.create_backup_vault().backup_vault_name(&name);
            let create = create.set_backup_vault_tags(tags.map());
            let (key, activity) = (ChangeKey::create("vault"), "creating the backup vault");
            changes.push(Change::new(key, activity, create.send()));
        }
        Some(arn) => {
            cx.check_labels(TAGGER, Some(&arn), tags_of(&cx.aws, &arn).await?.map().as_ref());
            let request = read.get_backup_vault_access_policy().backup_vault_name(&name);
            live = request.send().await.optional()?.and_then(|found| found.policy);
        }
    }
    let policy = Policy::new([store::deny_clusters_roles(id, &KEPT_FROM_TENANTS).on(["*"])]);
    if !policy.is_part_of(live.as_deref().unwrap_or_default()) {
        let put = write.put_backup_vault_access_policy().backup_vault_name(&name);
        let activity = "setting who may change the backup vault";
        let put = put.policy(policy.to_string()).send();
        changes.push(Change::update("put-vault-policy", activity, put));
    }
    Ok(changes)
}

/// A vault's policy may have no wildcard in its actions.
const KEPT_FROM_TENANTS: [&str; 7] = [
    "backup:DeleteBackupVault",
    "backup:DeleteBackupVaultAccessPolicy",
    "backup:DeleteRecoveryPoint",
    "backup:PutBackupVaultAccessPolicy",
    "backup:StartCopyJob",
    "backup:StartRestoreJob",
    "backup:UpdateRecoveryPointLifecycle",
];

/// Of a vault or a plan.
pub(crate) async fn tags_of(aws: &Aws, arn: &str) -> Result<Tags> {
    let request = aws.read.backup.list_tags().resource_arn(arn);
    let pages = request.into_paginator().send().try_collect().await?;
    Ok(Tags(pages.into_iter().flat_map(|page| page.tags).flatten().collect()))
}

pub(crate) const TAGGER: Tagger =
    Tagger::new("backup tag-resource --resource-arn", TagSyntax::Map, |cx, id, tags| {
        let call = cx.aws.write.backup.tag_resource().resource_arn(id);
        Ok(Tagger::change(id, call.set_tags(tags.map()).send()))
    });
