//! What backups need stays when their cluster goes, and goes once they have expired.
//!
//! A snapshot can be read only with its volume's key, and AWS Backup deletes a recovery point as
//! the role that made it.

use jiff::Timestamp;

use super::listing::Holdings;
use super::on_demand::NO_DATA;
use super::role;
use super::store::{self, BackupStore};
use super::survey::EMPTY_BYTES;
use super::vault::{self, Outcome, Point, is_volume, resource_id};
use crate::aws::{KeyKind, iam_role, kms_key};
use crate::scope::step_names::LAST_BACKUP;
use crate::scope::{Change, ClusterScope, Observed, Result, Seen, StepContext};

/// What a cluster's backups still need.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub bucket: bool,
    /// And the role.
    pub vault: bool,
    pub key: bool,
}

impl Needs {
    const ALL: Self = Self { bucket: true, vault: true, key: true };

    pub fn of(holdings: &Holdings) -> Self {
        let now = Timestamp::now();
        let unexpired = holdings.files().filter(|it| it.expires_at().is_some_and(|end| end > now));
        let points = holdings.points.iter().map(|point| &point.resource_arn);
        let jobs = holdings.jobs.iter().filter(|job| job.outcome == Outcome::Running);
        // A recovery point that was just made may not be listed yet.
        let new = unexpired.clone().filter(|it| now.duration_since(it.saved_at).as_hours() < 1);
        let listed = new.filter_map(|file| holdings.lists.get(&file.key)).flatten();
        let resources = points.chain(jobs.map(|job| &job.resource_arn));
        let resources: Vec<_> = resources.chain(listed.map(|saved| &saved.resource)).collect();
        Self {
            // It also says whose the recovery points are.
            bucket: !resources.is_empty() || unexpired.count() > 0,
            vault: !resources.is_empty(),
            key: resources.iter().any(|resource| is_volume(resource)),
        }
    }
}

fn key_alias(scope: &ClusterScope) -> String {
    format!("alias/{}", scope.name(&KeyKind::Storage.to_string()))
}

/// Spares the role and the key from the steps that remove those.
pub(crate) async fn keep(cx: StepContext, (): ()) -> Observed<Needs> {
    let needs = if cx.is_teardown() {
        let account = store::account(&cx).await?;
        let store = BackupStore::of(&cx, &account);
        let holdings = store.holdings().await?;
        if are_of_nothing(&cx, &holdings) {
            let usable = holdings.points.iter().filter(|point| point.is_usable());
            let delete =
                |it: &Point| Change::delete("empty backup", &it.arn, store.delete_point(it));
            let changes: Vec<_> = usable.map(delete).collect();
            if !changes.is_empty() {
                return Ok(Seen::Differs(changes, None));
            }
            if holdings.points.iter().any(Point::is_being_deleted) {
                return Seen::waiting("the backups of the empty file system to go");
            }
        }
        // The key may have lost its alias.
        for arn in holdings.points.iter().filter_map(|point| point.key_arn.as_deref()) {
            cx.keep_named(resource_id(arn));
        }
        Needs::of(&holdings)
    } else {
        let name = store::vault_name(&cx.cluster.name, &cx.cluster.deployment);
        let has_vault = vault::find(&cx.aws, &name).await?.is_some();
        Needs { vault: has_vault, key: has_vault, ..Needs::ALL }
    };
    if needs.vault {
        cx.keep_named(&cx.name(role::PURPOSE));
    }
    let alias = key_alias(&cx);
    if needs.key
        && !cx.keeps(&alias)
        && let Some(key) = kms_key::describe(&cx.aws.read.kms, &alias).await?
    {
        cx.keep_named(&alias);
        cx.keep_named(&key.metadata.key_id);
    }
    Ok(Seen::InSync(needs))
}

/// The schedule also saves a file system that was never used.
fn are_of_nothing(cx: &StepContext, holdings: &Holdings) -> bool {
    let is_empty = |it: &Point| {
        it.is_scheduled && !is_volume(&it.resource_arn) && it.size <= EMPTY_BYTES.unsigned_abs()
    };
    cx.attempt_of(LAST_BACKUP, NO_DATA).is_some()
        && holdings.files().next().is_none()
        && holdings.points.iter().all(is_empty)
}

/// The ids of the role and the key, if a bucket shows that they were left for backups.
pub(crate) async fn kept_ids(cx: &StepContext) -> Result<Vec<String>> {
    let account = store::account(cx).await?;
    if BackupStore::of(cx, &account).bucket_tags().await?.is_none() {
        return Ok(Vec::new());
    }
    let key = kms_key::describe(&cx.aws.read.kms, &key_alias(cx)).await?;
    Ok(key.map(|key| key.metadata.key_id).into_iter().chain([cx.name(role::PURPOSE)]).collect())
}

pub(crate) async fn remove_vault(cx: StepContext, needs: Needs) -> Observed<()> {
    let name = store::vault_name(&cx.cluster.name, &cx.cluster.deployment);
    if needs.vault || !cx.is_teardown() || vault::find(&cx.aws, &name).await?.is_none() {
        return Ok(Seen::InSync(()));
    }
    let delete = cx.aws.write.backup.delete_backup_vault().backup_vault_name(&name);
    Seen::needs(Change::delete("backup vault", &name, delete.send()))
}

/// For a cluster that is long gone. A deletion's own steps remove every role and key.
pub(crate) async fn remove_role_and_key(cx: StepContext, needs: Needs) -> Observed<()> {
    let mut changes = Vec::new();
    let name = cx.name(role::PURPOSE);
    if !needs.vault && iam_role::find(&cx.aws, &name).await?.is_some_and(|it| cx.owns(it.tags())) {
        changes.extend(iam_role::removal(&cx, &name).await?);
    }
    let alias = key_alias(&cx);
    if !needs.key
        && let Some(key) = kms_key::describe(&cx.aws.read.kms, &alias).await?
        && cx.owns(&*key.tags)
    {
        changes.extend(kms_key::deletion(&cx.aws.write.kms, &key, [&*alias]));
    }
    Seen::after(changes, ())
}

pub(crate) async fn remove_bucket(cx: StepContext, needs: Needs) -> Observed<()> {
    if needs.bucket {
        return Ok(Seen::InSync(()));
    }
    let account = store::account(&cx).await?;
    let store = BackupStore::of(&cx, &account);
    let Some(files) = store.files().await? else {
        return Ok(Seen::InSync(()));
    };
    // S3 can take days to remove what has expired.
    let emptying = files.iter().map(|it| Change::delete("object", &it.key, store.delete(&it.key)));
    let name = store.bucket();
    let delete = cx.aws.write.s3.delete_bucket().bucket(&name);
    let delete = Change::delete("backup bucket", &name, delete.send());
    Seen::after(emptying.chain([delete]).collect(), ())
}

pub(crate) async fn delete_stuck_points(store: BackupStore<'_>, holdings: &Holdings) -> Result<()> {
    for point in &holdings.points {
        if point.is_stuck() {
            store.delete_point(point).await?;
        }
    }
    Ok(())
}
