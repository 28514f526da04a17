//! Having AWS Backup make the cluster's file system from a recovery point.
//!
//! It restores only into the source or into a new file system, and gives that the source's tags.
//! So it is told our creation token, and the file system is tagged as ours once the job has ended.

use std::sync::Arc;

use aws_sdk_backup::types::RestoreJobStatus;
use aws_sdk_efs::types::{FileSystemDescription, ThroughputMode};
use eks_broker_engine::ChangeKey;

use super::Restoration;
use crate::aws::RoleArn;
use crate::components::backups::role;
use crate::components::efs::file_system::{self, TAGGER};
use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::step_names::RESTORE_FILE_SYSTEM;
use crate::scope::tags::DEPLOYMENT;
use crate::scope::{Change, Observed, Present, Result, Seen, StepContext, StepError, Tagged};

const WHAT: &str = "AWS Backup to restore the files";

enum Job {
    Running(String),
    Completed,
    Failed { id: String, why: String },
}

async fn job(cx: &StepContext) -> Result<Option<Job>> {
    let started = cx.attempt_of(RESTORE_FILE_SYSTEM, ChangeKey::create("").as_str());
    let Some(id) = started.and_then(|attempt| attempt.receipt) else {
        return Ok(None);
    };
    let job = cx.aws.read.backup.describe_restore_job().restore_job_id(&id).send().await?;
    Ok(Some(match job.status {
        Some(RestoreJobStatus::Completed) => Job::Completed,
        Some(RestoreJobStatus::Aborted | RestoreJobStatus::Failed) => {
            Job::Failed { id, why: format!("{:.400}", job.status_message.unwrap_or_default()) }
        }
        _ => Job::Running(job.percent_done.unwrap_or_default()),
    }))
}

pub(super) async fn ensure(
    cx: StepContext,
    (from, role): (Arc<Restoration>, RoleArn),
) -> Observed<()> {
    let Some(point) = &from.files else {
        return Ok(Seen::InSync(()));
    };
    // In this order, a job that has completed has its file system.
    let (job, system) = (job(&cx).await?, file_system::find(&cx).await?);
    match (job, system) {
        (Some(Job::Running(done)), _) => Seen::waiting_with(WHAT, &done),
        (Some(Job::Completed), system) => take_over(&cx, &system.present("the file system")?),
        (Some(Job::Failed { why, .. }), Some(system)) => Err(StepError::needs_operator(format!(
            "AWS Backup could not restore the files ({why}). Fix that, and delete what it has \
             restored, with `aws efs delete-file-system --file-system-id {} --region {}`. It is \
             then tried again.",
            system.file_system_id, cx.aws.region
        ))),
        (Some(Job::Failed { id, why }), None) if failure_is_fresh(&cx, &id).await? => {
            Err(StepError::needs_operator(format!(
                "AWS Backup could not restore the files ({why}). Fix that, and it is tried again."
            )))
        }
        _ => match role::time_until_usable(&cx) {
            Some(rest) => Seen::waiting_out("the backup role to get its rights", rest),
            None => Seen::needs(start(&cx, point, &role).await?),
        },
    }
}

async fn start(cx: &StepContext, point: &str, role: &RoleArn) -> Result<Change> {
    let key = cx.aws.read.kms.describe_key().key_id("alias/aws/elasticfilesystem").send().await?;
    let start = cx
        .aws
        .write
        .backup
        .start_restore_job()
        .recovery_point_arn(point)
        .resource_type("EFS")
        .iam_role_arn(&role.0)
        .copy_source_tags_to_restored_resource(true)
        .metadata("newFileSystem", "true")
        .metadata("CreationToken", cx.name("efs"))
        .metadata("PerformanceMode", "generalPurpose")
        .metadata("Encrypted", "true")
        .metadata("KmsKeyId", key.key_metadata.and_then(|key| key.arn).present("EFS's key")?);
    let start = |token| async { Ok(start.idempotency_token(token).send().await?.restore_job_id) };
    Ok(Change::tracked(ChangeKey::create(""), "restoring the file system", start))
}

fn take_over(cx: &StepContext, system: &FileSystemDescription) -> Observed<()> {
    let id = system.file_system_id();
    if let Some(change) = tagging(cx, system)? {
        return Seen::needs(change);
    }
    if system.throughput_mode == Some(ThroughputMode::Elastic) {
        return Ok(Seen::InSync(()));
    }
    let update = cx.aws.write.efs.update_file_system().file_system_id(id);
    let update = update.throughput_mode(ThroughputMode::Elastic).send();
    Seen::needs(Change::update("elastic", "giving the file system elastic throughput", update))
}

fn tagging(cx: &StepContext, system: &FileSystemDescription) -> Result<Option<Change>> {
    let id = system.file_system_id();
    // IAM lets the broker tag only what has its deployment's tag.
    if system.tags().tag(DEPLOYMENT) != Some(&cx.cluster.deployment) {
        cx.check_owned(TAGGER, "restored file system", id, system.tags())?;
    }
    let is_ours = cx.owns(system.tags());
    (!is_ours).then(|| (TAGGER.call)(cx, id, cx.tags("efs"))).transpose()
}

/// For a deletion. No restore job can be stopped, and what it makes must not be left behind.
pub(crate) async fn await_end(cx: StepContext, (): ()) -> Observed<()> {
    if !file_system::is_being_restored(&cx) {
        return Ok(Seen::InSync(()));
    }
    match (job(&cx).await?, file_system::find(&cx).await?) {
        (Some(Job::Running(done)), _) => Seen::waiting_with(WHAT, &done),
        (_, Some(system)) => Seen::after(Vec::from_iter(tagging(&cx, &system)?), ()),
        (_, None) => Ok(Seen::InSync(())),
    }
}
