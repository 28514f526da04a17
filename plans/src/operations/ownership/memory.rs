//! The ids of what was made for a cluster, kept in its journal.

use std::collections::BTreeSet;

use aws_sdk_eks::types::Cluster;
use eks_broker_engine::{Attempt, AttemptOutcome};
use itertools::Itertools;
use jiff::Timestamp;

use crate::aws::iam_role;
use crate::operations::record::Stamp;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::tags::{DEPLOYMENT, Tagged};

/// The step and the key that the list is filed under. They are stored data.
const LIST: (&str, &str) = ("ownership", "resources");

/// The same for those that the cluster had when it was recovered.
const RECOVERED: (&str, &str) = ("ownership", "recovered");

fn listed(cx: &Cx) -> BTreeSet<String> {
    let notes = [LIST, RECOVERED].map(|(step, key)| cx.attempt_of(step, key));
    let lists = notes.iter().flatten().flat_map(|note| &note.receipt);
    let ids = lists.flat_map(|list| list.split_whitespace());
    ids.map(str::to_owned).collect()
}

pub(super) fn note_of_recovered<'a>(mut ids: impl Iterator<Item = &'a String>) -> Attempt {
    Attempt {
        receipt: Some(ids.join(" ")),
        ..Attempt::noted(RECOVERED.0, RECOVERED.1, Timestamp::now())
    }
}

/// Those that a step has seen as ours, and those that a create's reply gave.
pub(super) fn remembered(cx: &Cx) -> BTreeSet<String> {
    let attempts = cx.history().into_iter();
    let creates = attempts.filter(|attempt| attempt.is_create());
    let receipts = creates.filter_map(|attempt| attempt.receipt);
    listed(cx).into_iter().chain(receipts).collect()
}

pub(crate) async fn remember(cx: &Cx, ids: BTreeSet<String>) -> Result<(), StepError> {
    let listed = listed(cx);
    if ids.is_subset(&listed) {
        return Ok(());
    }
    Ok(cx
        .note(LIST.0, LIST.1, listed.union(&ids).join(" "))
        .await?)
}

/// Whether another deployment has the cluster's name, rather than someone having edited a tag.
pub(super) async fn has_lost_the_name(
    cx: &Cx,
    cluster: Option<&Cluster>,
) -> Result<bool, StepError> {
    let creation = cx.attempt_of("control-plane", "create");
    let was_ours = cx.revision.is_some()
        || creation.is_some_and(|attempt| attempt.outcome == AttemptOutcome::Accepted)
        || cluster
            .and_then(Stamp::of)
            .is_some_and(|it| it.is_known(cx))
        || cluster
            .and_then(Cluster::arn)
            .is_some_and(|arn| listed(cx).contains(arn));
    if was_ours {
        return Ok(false);
    }
    if (cx.history().iter()).any(|attempt| attempt.is_create()) {
        return Ok(true);
    }
    // With no journal to go by, the cluster's role is a second witness.
    let role = iam_role::find(&cx.aws, &cx.name("cluster")).await?;
    Ok(role.is_some_and(|role| role.tags().tag(DEPLOYMENT).is_some() && !cx.owns(role.tags())))
}

/// Whether the VPC that the control plane is in was made for it, and is not a plan's existing one.
pub(super) fn has_a_vpc_of_its_own(cx: &Cx) -> bool {
    cx.had(|spec| spec.network.existing().is_none()) || cx.attempt_of("vpc", "create").is_some()
}
