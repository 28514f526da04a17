//! The tag that names a cluster's record. It is journalled before it is set, so one that the
//! journal lacks shows that the database is older than the cluster.

use aws_sdk_eks::types::{Cluster, ClusterStatus};
use eks_broker_engine::{Attempt, AttemptOutcome, ChangeKey};
use jiff::Timestamp;

use crate::scope::{Result, StepContext, StepError, Tagged, Tags, step_names};

const RECORD: &str = "eks-broker:record";
/// So that a deletion needs no Kubernetes API.
const PROTECTED: &str = "eks-broker:deletion-protection";

pub(crate) const STALE: &str = "the broker's database does not know the cluster's latest \
    settings, as after a restore from an older backup, so nothing was changed. The broker's \
    operator must run `eks-broker recover`.";

/// A digest, and the time of the operation that wrote it, which tells a return to earlier settings.
#[derive(Clone, Debug)]
pub(crate) struct Stamp(String);

impl Stamp {
    pub(crate) fn new(digest: &str, requested_at: Timestamp) -> Self {
        Self(format!("{digest}/{}", requested_at.as_millisecond()))
    }

    pub fn of(cluster: &Cluster) -> Option<Self> {
        cluster.tags().tag(RECORD).map(|text| Self(text.to_owned()))
    }

    pub fn digest(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(digest, _)| digest)
    }

    /// The key of the change that sets it.
    pub(crate) fn key(&self) -> String {
        format!("stamp {}", self.0)
    }

    pub fn is_known(&self, cx: &StepContext) -> bool {
        cx.attempt_of(STEP, &self.key()).is_some()
    }

    /// What a journal must hold to know it.
    pub(crate) fn receipt(&self) -> Attempt {
        Attempt::noted(STEP, &self.key(), Timestamp::now())
    }

    pub(crate) fn tags(&self, others: Tags, is_protected: bool) -> Tags {
        others.with(RECORD, &self.0).with(PROTECTED, &is_protected.to_string())
    }
}

/// It is later than the record's, if the Kubernetes API was down when it changed.
pub(crate) fn protection(cluster: &Cluster) -> Option<bool> {
    cluster.tags().tag(PROTECTED)?.parse().ok()
}

pub(crate) fn is_protected(cluster: &Cluster) -> bool {
    protection(cluster) == Some(true)
}

pub(crate) fn is_unknown(cx: &StepContext, cluster: &Cluster) -> bool {
    Stamp::of(cluster).is_some_and(|stamp| !stamp.is_known(cx))
}

/// A change made from older settings would undo the newer ones.
pub(crate) fn check_known(cx: &StepContext, cluster: &Cluster) -> Result<()> {
    if is_unknown(cx, cluster) { Err(StepError::needs_operator(STALE)) } else { Ok(()) }
}

/// Where the database knows the record, it has already been asked.
pub(crate) fn check_deletable(cx: &StepContext, cluster: &Cluster) -> Result<()> {
    if !is_unknown(cx, cluster) || cluster.status == Some(ClusterStatus::Deleting) {
        return Ok(());
    }
    let name = &cx.cluster.name;
    let deletion =
        cx.attempt_of(step_names::REMOVE_CONTROL_PLANE, ChangeKey::delete(name).as_str());
    let deleted_at = deletion.filter(|it| it.outcome == AttemptOutcome::Accepted);
    let times = deleted_at.zip(cluster.created_at);
    if times.is_some_and(|(deletion, created_at)| created_at.secs() >= deletion.at.as_second()) {
        return Err(StepError::fatal(format!(
            "{name} was made again after it was deleted, for an instance that the broker's \
             database does not know. Run `eks-broker recover`."
        )));
    }
    if is_protected(cluster) {
        return Err(StepError::needs_operator(format!(
            "the record of {name} says that it has deletion_protection, which the broker's \
             database does not know. To keep the cluster, run `eks-broker recover --yes`. If it and \
             all its data are to go, run `aws eks untag-resource --resource-arn {} --tag-keys \
             {PROTECTED} --region {}`.",
            cluster.arn().unwrap_or_default(),
            cx.aws.region
        )));
    }
    Ok(())
}

/// The step that writes the record.
pub(crate) const STEP: &str = "record";
