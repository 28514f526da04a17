//! Taking one backup now: before data is destroyed, for an operator, or for a copy.
//!
//! The contents are saved first, then AWS Backup saves each volume, and last the list of the
//! recovery points marks the backup as whole.

use std::sync::Arc;

use aws_sdk_backup::types::Lifecycle;
use aws_sdk_eks::types::ClusterStatus;
use eks_broker_engine::{ChangeKey, Effect};
use itertools::Itertools;

use super::bucket::{self, CONTENTS, RECOVERY_POINTS};
use super::listing::Saved;
use super::role;
use super::sources::{self, Sources};
use super::store::BackupStore;
use super::survey::{BackupSource, Survey};
use super::vault::{self, Outcome};
use crate::aws::{Identity, RoleArn, eks_cluster, iam_role};
use crate::components::kube::Kube;
use crate::scope::cluster_scope::failure_is_fresh;
use crate::scope::step_names::{
    CONTROL_PLANE, LAST_BACKUP, REMOVE_CONTROL_PLANE, REMOVE_FILE_SYSTEM,
};
use crate::scope::{
    BackupId, BackupKind, Change, ClusterJournal, Observed, Result, Seen, StepContext, StepError,
    Tags,
};

/// In settling times: how long a deletion waits for an API that does not answer.
const API_PATIENCE: u32 = 2;
/// Starts the key of the note that a backup is done with. Its receipt is a remark for the owner.
const SETTLED: &str = "settled";
/// The key of the note that a deletion found nothing to save.
pub(super) const NO_DATA: &str = "no data";

#[derive(Clone)]
pub(crate) struct Order {
    pub kind: BackupKind,
    pub days: u16,
    pub source: BackupSource,
    pub journal: Arc<dyn ClusterJournal>,
}

struct Taking<'a> {
    cx: &'a StepContext,
    identity: &'a Identity,
    order: &'a Order,
    store: BackupStore<'a>,
    id: BackupId,
}

/// `step` is the step's own name.
pub(crate) async fn ensure(
    cx: StepContext,
    (identity, order, step): (Identity, Order, &'static str),
) -> Observed<()> {
    let id = BackupId::new(&cx.cluster.name, order.kind, cx.requested_at());
    if cx.is_preview {
        let activity =
            format!("taking a backup of any data, which is kept for {} days", order.days);
        let never = Change::unforeseeable(Effect::Add);
        return Seen::needs_for(never.described(activity), ());
    }
    // Once destruction has begun, a second look would take what is left for all there is.
    let settled = format!("{SETTLED} {}", id.stamp);
    let remark = match cx.current_attempt(&settled) {
        Some(noted) => noted.receipt.unwrap_or_default(),
        None => {
            let store = BackupStore::of(&cx, &identity.account);
            let taking = Taking { cx: &cx, identity: &identity, order: &order, store, id };
            let remark = match taking.look().await.map_err(|error| taking.advised(error))?.output()
            {
                Ok(remark) => remark,
                Err(unfinished) => return Ok(unfinished),
            };
            cx.note(step, &settled, remark.clone()).await?;
            remark
        }
    };
    if !remark.is_empty() {
        cx.findings.remark(remark);
    }
    Ok(Seen::InSync(()))
}

impl Taking<'_> {
    fn precedes_a_loss(&self) -> bool {
        matches!(self.order.kind, BackupKind::Final | BackupKind::Update)
    }

    fn advised(&self, mut error: StepError) -> StepError {
        if self.precedes_a_loss() && !error.is_transient() {
            error.message += &format!(
                " Nothing is destroyed until the backup is complete. To go on without it, the \
                 broker's operator runs `eks-broker backups {} --waive`.",
                self.cx.cluster.name
            );
        }
        error
    }

    /// Its output is a remark for the owner, or empty.
    async fn look(&self) -> Observed<String> {
        if let Some(who) = self.order.journal.backup_waived_by().await? {
            return Ok(Seen::InSync(format!("Its last backup was waived by {who}.")));
        }
        if self.order.kind == BackupKind::Final && self.was_taken_before_destruction() {
            return Ok(Seen::InSync(String::new()));
        }
        let saving = format!("save the contents of {}", self.id.stamp);
        // Its receipt is a remark, and then the ids of what is to be backed up.
        let Some(receipt) = self.cx.current_attempt(&saving).and_then(|it| it.receipt) else {
            return self.save_contents(saving).await;
        };
        let (remark, ids) = receipt.split_once('\n').unwrap_or_default();
        let points = match self.back_up(ids.split_whitespace().collect()).await?.output() {
            Ok(points) => points,
            Err(unfinished) => return Ok(unfinished),
        };
        let key = bucket::key(&self.id, self.order.days, RECOVERY_POINTS);
        if self.store.read(&key).await?.is_none() {
            let write = self.store.write(&key, serde_json::to_vec(&points).unwrap_or_default());
            let completing = format!("complete {}", self.id.stamp);
            return Seen::needs(Change::update(completing, "completing the backup", write));
        }
        Ok(Seen::InSync(match self.order.kind {
            BackupKind::Update => format!("What it had before is in the backup {}.", self.id),
            _ => remark.to_owned(),
        }))
    }

    /// An earlier deletion saved all there was, and then began to destroy it.
    fn was_taken_before_destruction(&self) -> bool {
        let history = self.cx.history();
        let mut destructive = history
            .iter()
            .filter(|it| [REMOVE_CONTROL_PLANE, REMOVE_FILE_SYSTEM].contains(&it.step.as_str()));
        destructive.any(|it| {
            let earlier = BackupId::new("", BackupKind::Final, it.requested_at).stamp;
            self.cx.attempt_of(LAST_BACKUP, &format!("{SETTLED} {earlier}")).is_some()
        })
    }

    async fn save_contents(&self, key: String) -> Observed<String> {
        let (survey, remark) = self.survey().await?;
        let drops_files = self.order.kind == BackupKind::Update;
        let has_files = survey.has_files || drops_files && survey.sources.file_system.is_some();
        if self.precedes_a_loss() && survey.is_empty() && !has_files {
            if self.order.kind == BackupKind::Final {
                self.cx.note(LAST_BACKUP, NO_DATA, String::new()).await?;
            }
            return Ok(Seen::InSync(remark));
        }
        let ids = survey.sources.ids().map(|(id, _)| id);
        let ids = ids.filter(|id| has_files || id.starts_with("vol-")).join(" ");
        let tags = self.tags().await?;
        let mut changes = bucket::changes(self.cx, self.identity, self.order.days, tags).await?;
        // They say which space may restore it, and a cluster with no daily backups may be renamed.
        let bucket = self.store.bucket();
        if self.cx.findings.mislabelled().contains_key(&bucket) {
            changes.push((bucket::TAGGER.call)(self.cx, &bucket, self.cx.current_labels())?);
        }
        let file = bucket::key(&self.id, self.order.days, CONTENTS);
        let write = self.store.write(&file, survey.contents.pack()?);
        let receipt = format!("{remark}\n{ids}");
        let write = |_| async { write.await.map(|()| Some(receipt)) };
        changes.push(Change::tracked(ChangeKey::update(key), "saving the objects", write));
        Ok(Seen::Differs(changes, None))
    }

    /// An orphan's labels are known only to its EKS cluster.
    async fn tags(&self) -> Result<Tags> {
        let mut tags = self.cx.tags("backups");
        if self.cx.labels.is_empty() {
            let cluster = eks_cluster::find_ours(self.cx).await?;
            let all = cluster.and_then(|cluster| cluster.tags).into_iter().flatten();
            tags.0.extend(all.filter(|(key, _)| key.starts_with("pcf-")));
        }
        Ok(tags)
    }

    /// With a remark if the objects are not today's.
    async fn survey(&self) -> Result<(Survey, String)> {
        let Self { cx, store, order: Order { source, kind, .. }, .. } = *self;
        let cluster = eks_cluster::find_ours(cx).await?;
        let serves = |status: &ClusterStatus| {
            matches!(status, ClusterStatus::Active | ClusterStatus::Updating)
        };
        let had_tenants = source.spec.is_some() || !self.was_cut_short();
        let silence = match cluster.filter(|it| had_tenants && it.status().is_some_and(serves)) {
            Some(cluster) => {
                let kube = Kube::new(cx, cluster.try_into()?);
                match kube.probe().await {
                    Ok(()) => {
                        let survey = Survey::of_cluster(cx, &kube.client().await?, source).await?;
                        return Ok((survey, String::new()));
                    }
                    Err(error) => Some(error),
                }
            }
            None => None,
        };
        if *kind != BackupKind::Final {
            return Err(silence.unwrap_or_else(|| StepError::not_yet("the cluster is not active")));
        }
        if let Some(error) = silence {
            let lasted = cx.since_first(&format!("silent {}", self.id.stamp)).await?;
            if lasted < cx.settings.pacing.settle_time * API_PATIENCE {
                return Err(error);
            }
        }
        let survey = Survey::without_cluster(cx, store, source, had_tenants).await?;
        let remark = match survey.contents.objects_read_at {
            _ if !had_tenants => String::new(),
            Some(time) => format!(
                "Its Kubernetes API did not answer, so its objects were saved as of {time:.0}."
            ),
            None if source.spec.is_none() => String::new(),
            None => "Its Kubernetes API did not answer, and no daily backup had its objects, so \
                     they were not saved."
                .to_owned(),
        };
        Ok((survey, remark))
    }

    /// Whether the journal saw the build, and that never came to the tenant's namespaces.
    fn was_cut_short(&self) -> bool {
        let history = self.cx.history();
        let reached = |step: &str| history.iter().any(|attempt| attempt.step == step);
        !reached("namespaces")
            && (reached(CONTROL_PLANE) || reached(crate::scope::step_names::CLUSTER_ROLE))
    }

    /// Has AWS Backup save each of them. One that its tenant has deleted since is passed over.
    async fn back_up(&self, ids: Vec<&str>) -> Observed<Vec<Saved>> {
        let cx = self.cx;
        let (mut saved, mut running, mut due, mut failed) = (vec![], vec![], vec![], vec![]);
        for id in ids {
            let Some(job) = cx.current_attempt(&self.job_key(id)).and_then(|it| it.receipt) else {
                due.push(id);
                continue;
            };
            let found = cx.aws.read.backup.describe_backup_job().backup_job_id(&job).send().await?;
            match Outcome::of(found.state(), found.status_message(), found.recovery_point_arn()) {
                Outcome::Completed(arn) => saved.push(Saved { resource: id.to_owned(), arn }),
                Outcome::Running => running.push(id),
                Outcome::Failed(why) if failure_is_fresh(cx, &job).await? => failed.push((id, why)),
                Outcome::Failed(_) => due.push(id),
            }
        }
        if !due.is_empty() || !failed.is_empty() {
            let sources = Sources::find(cx).await?;
            let exists = |id: &str| sources.ids().any(|(it, _)| it == id);
            due.retain(|id| exists(id));
            failed.retain(|(id, _)| exists(id));
        }
        if !due.is_empty() {
            return self.start_jobs(&due).await;
        }
        match (failed.first(), running.is_empty()) {
            (Some((id, why)), _) => Err(StepError::needs_operator(format!(
                "AWS Backup could not save {id} ({why}). Fix that, and it is tried again."
            ))),
            (None, true) => Ok(Seen::InSync(saved)),
            (None, false) => Seen::waiting(format!("the backup of {}", running.iter().join(", "))),
        }
    }

    fn job_key(&self, resource: &str) -> String {
        format!("back up {resource} for {}", self.id.stamp)
    }

    async fn start_jobs<O>(&self, ids: &[&str]) -> Observed<O> {
        let cx = self.cx;
        // The vault comes first, since it is what makes a cleanup spare the role.
        let changes = vault::changes(cx, self.identity, self.tags().await?).await?;
        if !changes.is_empty() {
            return Ok(Seen::Differs(changes, None));
        }
        let RoleArn(role) =
            match iam_role::ensure(cx.clone(), role::spec(self.identity)).await?.output() {
                Ok(role) => role,
                Err(unfinished) => return Ok(unfinished),
            };
        if let Some(rest) = role::time_until_usable(cx) {
            return Seen::waiting_out("the backup role to get its rights", rest);
        }
        let start = |id: &&str| {
            let start = cx
                .aws
                .write
                .backup
                .start_backup_job()
                .backup_vault_name(self.store.vault())
                .resource_arn(sources::arn(self.identity, &cx.aws.region, id))
                .iam_role_arn(&role)
                .lifecycle(Lifecycle::builder().delete_after_days(self.order.days.into()).build())
                .set_recovery_point_tags(cx.current_labels().map());
            let key = ChangeKey::new(Effect::Add, self.job_key(id));
            Change::tracked(key, format!("backing up {id}"), |token| async {
                Ok(start.idempotency_token(token).send().await?.backup_job_id)
            })
        };
        Ok(Seen::Differs(ids.iter().map(start).collect(), None))
    }
}
