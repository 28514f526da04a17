//! The ids of what was made for a cluster, kept in its journal.

use std::collections::BTreeSet;

use eks_broker_engine::Attempt;
use itertools::Itertools;
use jiff::Timestamp;

use crate::scope::{Result, StepContext, step_names};

/// The step and the key that the list is filed under. They are stored data.
const LIST: (&str, &str) = (step_names::OWNERSHIP, "resources");

/// The same for those that the cluster had when it was recovered.
const RECOVERED: (&str, &str) = (step_names::OWNERSHIP, "recovered");

pub(crate) fn listed(cx: &StepContext) -> BTreeSet<String> {
    let notes = [LIST, RECOVERED].map(|(step, key)| cx.attempt_of(step, key));
    let lists = notes.iter().flatten().flat_map(|note| &note.receipt);
    let ids = lists.flat_map(|list| list.split_whitespace());
    ids.map(str::to_owned).collect()
}

pub(crate) fn note_of_recovered<'a>(mut ids: impl Iterator<Item = &'a String>) -> Attempt {
    Attempt {
        receipt: Some(ids.join(" ")),
        ..Attempt::noted(RECOVERED.0, RECOVERED.1, Timestamp::now())
    }
}

/// Those that a step has seen as ours, and those that a create's reply gave.
pub(crate) fn remembered(cx: &StepContext) -> BTreeSet<String> {
    let creates = cx.history().into_iter().filter(|attempt| attempt.is_create());
    let receipts = creates.filter_map(|attempt| attempt.receipt);
    listed(cx).into_iter().chain(receipts).collect()
}

pub(crate) async fn remember(cx: &StepContext, ids: BTreeSet<String>) -> Result<()> {
    let listed = listed(cx);
    if ids.is_subset(&listed) {
        return Ok(());
    }
    Ok(cx.note(LIST.0, LIST.1, listed.union(&ids).join(" ")).await?)
}

/// Whether the VPC that the control plane is in was made for it, and is not a plan's existing one.
pub(crate) fn has_a_vpc_of_its_own(cx: &StepContext) -> bool {
    cx.had(|spec| spec.network.existing().is_none())
        || cx.attempt_of(step_names::VPC, "create").is_some()
}

/// Whether the journal has the making of anything, but for what a deletion's last backup needed.
pub(crate) fn saw_a_build(cx: &StepContext) -> bool {
    cx.history().iter().any(|it| it.is_create() && it.step != step_names::LAST_BACKUP)
}

/// Whether the journal has the cluster from its first change on, so that it knows all that was made.
pub(crate) fn saw_the_start(cx: &StepContext) -> bool {
    let first = cx.attempt_of(step_names::CLUSTER_ROLE, "create");
    first.is_some_and(|it| it.may_have_acted()) && cx.attempt_of(RECOVERED.0, RECOVERED.1).is_none()
}
