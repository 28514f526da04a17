//! A provision that comes second, as after the loss of the database. If its cluster is already
//! there, it goes on only if that takes nothing from the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_eks::types::{Cluster, ClusterStatus};
use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Effect, ProblemKind};
use itertools::Itertools;

use super::bind::Reach;
use super::conflicts::{self, Tightening};
use super::provisioner::Provisioner;
use crate::aws::iam_role;
use crate::components;
use crate::components::backups::{role, store, vault};
use crate::components::control_plane::{Stamp, log_group, record_stamp};
use crate::components::kube::{Kube, namespaces};
use crate::scope::tags::tag_value;
use crate::scope::{Observed, Result, Seen, StepContext, StepError, Tagged, Target};

/// EKS takes minutes to let a new address in.
const PATIENCE: Duration = Duration::from_mins(10);

pub(crate) async fn check(
    cx: StepContext,
    (existing, spec): (Option<Cluster>, Arc<ClusterSpec>),
) -> Observed<()> {
    let Some(cluster) = existing else {
        check_not_in_another_region(&cx).await?;
        return check_still_wanted(&cx).await.map(Seen::InSync);
    };
    let refusal = |why: &str, fix: &str| {
        StepError::fatal(format!(
            "the cluster {} exists already, and {why}, so nothing was changed. {fix}",
            cx.cluster.name
        ))
    };
    // A preview has no record to compare.
    if let Some(stamp) = Stamp::of(&cluster).filter(|_| !cx.is_preview) {
        let is_the_same = cx.record.as_ref().is_some_and(|it| it.digest() == stamp.digest())
            && record_stamp::is_protected(&cluster) == spec.deletion_protection;
        return if is_the_same || stamp.is_known(&cx) {
            Ok(Seen::InSync(()))
        } else {
            Err(refusal(
                "its record differs from this request",
                "The broker's operator can bring the instance back with `eks-broker recover`.",
            ))
        };
    }
    // Past preflight, the provision has either made the cluster or passed this check.
    if cx.cluster.account.is_some() || cluster.status == Some(ClusterStatus::Creating) {
        return Ok(Seen::InSync(()));
    }
    match loss(&cx, cluster, &spec).await? {
        None => Ok(Seen::InSync(())),
        Some(why) => Err(refusal(
            &why,
            "Delete this instance, which leaves the cluster, and create it again with the plan and \
             parameters that it had.",
        )),
    }
}

/// An account's regions share its roles and zones, so two clusters of one name would each take the
/// other's for its own.
async fn check_not_in_another_region(cx: &StepContext) -> Result<()> {
    let regions = cx.locations().iter().filter(|it| it.account == cx.cluster.location.account);
    if cx.cluster.account.is_some() || regions.count() < 2 {
        return Ok(());
    }
    let has_role = async |purpose| {
        let role = iam_role::find(&cx.aws, &cx.name(purpose)).await?;
        Ok::<_, StepError>(role.is_some_and(|role| cx.owns(role.tags())))
    };
    let own_vault = store::vault_name(&cx.cluster.name, &cx.cluster.deployment);
    if has_role("cluster").await?
        || has_role(role::PURPOSE).await? && vault::find(&cx.aws, &own_vault).await?.is_none()
    {
        return Err(StepError::fatal(format!(
            "the account has roles of a cluster {}, which may be in another region, or have \
             backups there, so nothing was built. Give that region, or create the instance under \
             a new id. If the database was lost, its operator can run `eks-broker recover`.",
            cx.cluster.name
        )));
    }
    Ok(())
}

/// A database that is restored from a backup resumes the provisions that ran when it was taken.
async fn check_still_wanted(cx: &StepContext) -> Result<()> {
    let is_resumed = cx.cluster.account.is_some();
    if is_resumed && log_group::show_a_later_deletion(cx).await? {
        return Err(StepError::fatal(
            "the instance has since been deleted, as its retained logs show, and the broker's \
             database is older than that. It was not built again. Delete it, with `eks-broker \
             client delete-service` if the platform no longer has it.",
        ));
    }
    Ok(())
}

/// For a cluster with no record, which can only be compared with what the provision would do.
async fn loss(cx: &StepContext, cluster: Cluster, spec: &ClusterSpec) -> Result<Option<String>> {
    let lacking = |what: &str| Ok(Some(format!("has {what}, which this request lacks")));
    for (key, value) in cx.labels.iter().filter(|(key, _)| key.ends_with("-guid")) {
        if cluster.tags().tag(key).is_some_and(|its| its != tag_value(value)) {
            return Ok(Some(format!("has another {key}")));
        }
    }
    if !spec.deletion_protection && record_stamp::is_protected(&cluster) {
        return lacking("deletion_protection");
    }
    if let Some(what) = components::data_unasked_for(cx, spec).await? {
        return lacking(what);
    }
    let provisioner = Provisioner(cx.environment.clone());
    if !cx.is_preview {
        let reach = Reach::new(&provisioner, &cx.cluster, PATIENCE);
        reach.cluster(true).await.map_err(|error| StepError::needs_operator(error.to_string()))?;
    }
    let client = Kube::new(cx, cluster.try_into()?).client().await?;
    let dropped = namespaces::dropped_by(&client, spec).await?;
    if !dropped.is_empty() {
        return lacking(&format!("namespaces ({})", dropped.join(", ")));
    }
    // What is left to compare is the preview itself.
    if cx.is_preview {
        return Ok(None);
    }
    let unfenced = ClusterSpec { safeguards: BTreeSet::new(), ..spec.clone() };
    if let Some(tightening) = Tightening::between(&unfenced, spec) {
        conflicts::check(cx.clone(), tightening).await?;
    }
    let target = Target::unowned(spec.clone());
    let preview = Box::pin(provisioner.preview(&cx.cluster, Vec::new(), None, &target)).await;
    let losses = preview.changes.iter().filter(|it| it.effect == Effect::Destroy);
    let losses = losses.take(3).map(|it| &it.summary).join(", ");
    match preview.problems.into_iter().next() {
        _ if !losses.is_empty() => Ok(Some(format!("this request would mean {losses}"))),
        Some(problem) if problem.kind == ProblemKind::Unknown => {
            Err(StepError::not_yet(problem.message))
        }
        Some(problem) => Err(StepError::needs_operator(problem.message)),
        None => Ok(None),
    }
}
