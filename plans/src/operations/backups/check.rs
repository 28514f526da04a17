//! A cluster's backups, as its scheduled check sees to them.

use eks_broker_catalog::ClusterSpec;
use jiff::Timestamp;

use crate::aws::{eks_cluster, identity};
use crate::components::backups::sources::Sources;
use crate::components::backups::{Backup, BackupState, BackupStore, daily};
use crate::components::kube::Kube;
use crate::operations::condition::{Condition, ConditionKind, ConditionStatus};
use crate::operations::health::retried;
use crate::operations::provisioner::Provisioner;
use crate::scope::cluster::Cluster;
use crate::scope::{Result, StepContext};

#[derive(Clone, Debug, Default)]
pub struct BackupCheck {
    /// Newest first. `None` if AWS did not say.
    pub backups: Option<Vec<Backup>>,
    pub condition: Option<Condition>,
}

impl Provisioner {
    /// If it `may_save`, it first saves the day's objects.
    pub async fn check_backups(
        &self,
        cluster: &Cluster,
        spec: &ClusterSpec,
        may_save: bool,
    ) -> BackupCheck {
        let cx = &StepContext::outside_a_run(self.scope(cluster), Vec::new());
        let (backups, (status, message)) = match retried(cx, || look(cx, spec, may_save)).await {
            Ok((backups, finding)) => (Some(backups), finding),
            Err(error) => (None, (ConditionStatus::Unknown, error.message)),
        };
        let matters = spec.daily_backup_days().is_some() || status == ConditionStatus::Unhealthy;
        let condition =
            matters.then_some(Condition { kind: ConditionKind::Backups, status, message });
        BackupCheck { backups, condition }
    }
}

async fn look(
    cx: &StepContext,
    spec: &ClusterSpec,
    may_save: bool,
) -> Result<(Vec<Backup>, (ConditionStatus, String))> {
    let account = identity::verify_location(cx).await?.account;
    let store = BackupStore::of(cx, &account);
    let mut holdings = store.holdings().await?;
    let mut unsaved = None;
    let mut sources = None;
    if may_save {
        let client = async {
            let kube = Kube::new(cx, eks_cluster::require(cx).await?.try_into()?);
            kube.probe().await?;
            kube.client().await
        };
        match daily::save_objects(cx, store, &holdings, client, spec).await {
            Ok(saving) => {
                sources = saving.sources;
                if saving.has_saved {
                    holdings = store.holdings_given(holdings.has_vault).await?;
                }
            }
            Err(error) => unsaved = Some(error),
        }
    }
    let backups: Vec<_> =
        holdings.backups(Timestamp::now()).into_iter().map(|it| it.backup).collect();
    let mut problems = Vec::from_iter(daily::failure(&backups));
    if spec.daily_backup_days().is_some() {
        let sources = match sources {
            Some(sources) => sources,
            None => Sources::find(cx).await?,
        };
        problems.extend(daily::volume_overdue(cx, &holdings, &sources).await?);
        let since = daily::objects_overdue(&holdings);
        problems
            .extend(since.map(|at| format!("the objects are overdue: they were saved at {at:.0}")));
    }
    // What passes, such as an API that is down, is a problem once they are overdue.
    let is_unhealthy =
        !problems.is_empty() || unsaved.as_ref().is_some_and(|it| !it.is_transient());
    problems.extend(unsaved.map(|why| format!("the objects could not be saved: {why}")));
    let newest = backups.iter().find(|backup| backup.state == BackupState::Complete);
    let finding = match newest {
        _ if is_unhealthy => (ConditionStatus::Unhealthy, problems.join("; ")),
        _ if !problems.is_empty() => (ConditionStatus::Unknown, problems.join("; ")),
        Some(it) => (ConditionStatus::Healthy, format!("the latest is from {:.0}", it.created_at)),
        None => (ConditionStatus::Healthy, "none has been due yet".to_owned()),
    };
    Ok((backups, finding))
}
