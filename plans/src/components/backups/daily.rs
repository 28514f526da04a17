//! The broker's part of the daily backups: saving the objects, and seeing that none is missed.

use eks_broker_catalog::ClusterSpec;
use jiff::{SignedDuration, Timestamp};
use kube::Client;

use super::bucket::{self, CONTENTS, LATEST, RECOVERY_POINTS};
use super::listing::{Backup, BackupState, Holdings};
use super::schedule::{self, START_WINDOW, day_of};
use super::sources::Sources;
use super::store::{BackupStore, timestamp};
use super::survey::{BackupSource, Survey};
use super::vault::{Outcome, resource_id};
use crate::scope::{BackupId, BackupKind, Result, StepContext};

/// A day, the time in which a job may start, and as long again.
const OVERDUE: SignedDuration = SignedDuration::from_hours(24 + 2 * START_WINDOW.as_hours());

#[derive(Default)]
pub(crate) struct Saving {
    /// False if it was not due, or if the cluster never had any.
    pub has_saved: bool,
    /// If it had to look for them.
    pub sources: Option<Sources>,
}

/// Saves the objects once for each day of the schedule. It needs no lease: two brokers would only save them twice.
pub(crate) async fn save_objects(
    cx: &StepContext,
    store: BackupStore<'_>,
    holdings: &Holdings,
    client: impl Future<Output = Result<Client>>,
    spec: &ClusterSpec,
) -> Result<Saving> {
    let now = Timestamp::now();
    let latest = holdings.files().find(|file| file.key == LATEST);
    let Some(days) = spec.daily_backup_days() else {
        // It holds Secrets, and never expires by itself.
        if latest.is_some() && !holdings.points.iter().any(|point| point.is_scheduled) {
            store.delete(LATEST).await?;
        }
        return Ok(Saving::default());
    };
    if latest.is_some_and(|file| day_of(file.saved_at) == day_of(now)) {
        return Ok(Saving::default());
    }
    let source = BackupSource::of(spec);
    let survey = Survey::of_cluster(cx, &client.await?, &source).await?;
    if latest.is_none() && survey.is_empty() {
        return Ok(Saving { has_saved: false, sources: Some(survey.sources) });
    }
    let packed = survey.contents.pack()?;
    let id = BackupId::new(&cx.cluster.name, BackupKind::Daily, now);
    store.write(&bucket::key(&id, days, CONTENTS), packed.clone()).await?;
    // With no volume, AWS Backup has nothing to add.
    if survey.sources.volumes.is_empty() && !survey.has_files {
        store.write(&bucket::key(&id, days, RECOVERY_POINTS), "[]".into()).await?;
    }
    store.write(LATEST, packed).await?;
    Ok(Saving { has_saved: true, sources: Some(survey.sources) })
}

/// What is wrong with the newest backup that has ended. A later one that is complete clears it.
pub(crate) fn failure(backups: &[Backup]) -> Option<String> {
    let newest = backups.iter().find(|backup| backup.state != BackupState::Running)?;
    let state = if newest.state == BackupState::Partial { "is partial" } else { "has failed" };
    Some(format!("{} {state}: {}", newest.id, newest.problem.as_ref()?))
}

/// Since when the objects have not been saved, if that is too long.
pub(crate) fn objects_overdue(holdings: &Holdings) -> Option<Timestamp> {
    let saved = holdings.files().filter(|file| file.key.ends_with(CONTENTS));
    let newest = saved.map(|file| file.saved_at).max()?;
    is_long_ago(newest).then_some(newest)
}

/// A volume or the file system that the schedule should have saved by now.
pub(crate) async fn volume_overdue(
    cx: &StepContext,
    holdings: &Holdings,
    sources: &Sources,
) -> Result<Option<String>> {
    let is_covered = |id: &str| {
        let points = holdings.points.iter().filter(|point| point.is_usable());
        let jobs = holdings.jobs.iter().filter(|job| job.outcome == Outcome::Running);
        let all = points.map(|it| (&it.resource_arn, it.created_at));
        let mut all = all.chain(jobs.map(|it| (&it.resource_arn, it.created_at)));
        all.any(|(arn, time)| resource_id(arn) == id && !is_long_ago(time))
    };
    let mut old = sources.ids().filter(|(_, made)| made.is_some_and(is_long_ago));
    let Some((id, _)) = old.find(|(id, _)| !is_covered(id)) else {
        return Ok(None);
    };
    let plans = schedule::ours(cx).await?;
    let scheduled_since = plans.first().and_then(|plan| timestamp(plan.creation_date()));
    Ok(scheduled_since.is_none_or(is_long_ago).then(|| {
        format!("the backup of {id} is overdue: it has had none for {} hours", OVERDUE.as_hours())
    }))
}

fn is_long_ago(time: Timestamp) -> bool {
    Timestamp::now().duration_since(time) > OVERDUE
}
