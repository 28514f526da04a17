//! Reading and writing Route 53 record sets. Names here have no final dot.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_route53::types::{
    ChangeAction, ChangeBatch, ChangeInfo, ChangeStatus, ResourceRecord, ResourceRecordSet, RrType,
};
use eks_broker_engine::{Attempt, ChangeKey};

use crate::scope::{Aws, Change, Observed, Optional, Result, Seen, StepContext};

/// In settling times. Route 53 is usually in sync within one.
const UNTRACKED_SYNC: u32 = 2;

pub(crate) fn name_of(set: &ResourceRecordSet) -> &str {
    set.name.trim_end_matches('.')
}

pub(crate) fn values(set: &ResourceRecordSet) -> BTreeSet<&str> {
    set.resource_records().iter().map(|record| record.value.trim_end_matches('.')).collect()
}

pub(crate) fn record_set(
    name: &str,
    kind: RrType,
    ttl: u64,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> Result<ResourceRecordSet> {
    let mut set = ResourceRecordSet::builder().name(name).r#type(kind);
    for value in values {
        set = set.resource_records(ResourceRecord::builder().value(value).build()?);
    }
    Ok(set.ttl(ttl.try_into().unwrap_or(i64::MAX)).build()?)
}

/// Every set at or below `name`.
pub(crate) async fn subtree(aws: &Aws, zone: &str, name: &str) -> Result<Vec<ResourceRecordSet>> {
    let below = format!(".{name}");
    let within = |set: &ResourceRecordSet| name_of(set) == name || name_of(set).ends_with(&below);
    list(aws, zone, name, None, 300, within).await
}

pub(crate) async fn find(
    aws: &Aws,
    zone: &str,
    name: &str,
    kind: RrType,
) -> Result<Option<ResourceRecordSet>> {
    let is_it = |set: &ResourceRecordSet| name_of(set) == name && set.r#type == kind;
    Ok(list(aws, zone, name, Some(kind.clone()), 2, is_it).await?.pop())
}

/// Route 53 does not filter: it lists onward from a name, with each subtree in one run.
async fn list(
    aws: &Aws,
    zone: &str,
    name: &str,
    kind: Option<RrType>,
    page_size: i32,
    wanted: impl Fn(&ResourceRecordSet) -> bool,
) -> Result<Vec<ResourceRecordSet>> {
    let mut found = Vec::new();
    let mut cursor = (Some(name.to_owned()), kind, None);
    loop {
        let page = aws
            .read_route53()
            .await
            .list_resource_record_sets()
            .hosted_zone_id(zone)
            .set_start_record_name(cursor.0)
            .set_start_record_type(cursor.1)
            .set_start_record_identifier(cursor.2)
            .max_items(page_size)
            .send()
            .await?;
        let more = page.is_truncated && page.resource_record_sets.iter().all(&wanted);
        found.extend(page.resource_record_sets.into_iter().take_while(&wanted));
        if !more {
            return Ok(found);
        }
        cursor = (page.next_record_name, page.next_record_type, page.next_record_identifier);
    }
}

/// One atomic batch.
pub(crate) fn batch(
    aws: &Arc<Aws>,
    zone: &str,
    key: ChangeKey,
    activity: impl Into<String>,
    action: ChangeAction,
    sets: impl IntoIterator<Item = ResourceRecordSet>,
) -> Result<Change> {
    let mut batch = ChangeBatch::builder();
    for set in sets {
        let change = aws_sdk_route53::types::Change::builder().action(action.clone());
        batch = batch.changes(change.resource_record_set(set).build()?);
    }
    let batch = batch.build()?;
    let zone = zone.to_owned();
    Ok(change(aws, key, activity, |route53, _| async move {
        let request = route53.change_resource_record_sets().hosted_zone_id(zone);
        Ok(request.change_batch(batch).send().await?.change_info)
    }))
}

/// Any Route 53 change. `call` gets the client and the nonce; the change's id is its receipt.
pub(crate) fn change<F>(
    aws: &Arc<Aws>,
    key: ChangeKey,
    activity: impl Into<String>,
    call: impl FnOnce(aws_sdk_route53::Client, String) -> F + Send + 'static,
) -> Change
where
    F: Future<Output = Result<Option<ChangeInfo>>> + Send + 'static,
{
    let aws = aws.clone();
    Change::tracked(key, activity, |nonce| async move {
        let route53 = aws.write_route53().await.clone();
        Ok(call(route53, nonce).await?.map(|info| info.id))
    })
    .taking_seconds(30)
}

/// Whether all of Route 53's servers have the change. Only the account that made it can tell.
pub(crate) async fn is_served(cx: &StepContext, aws: &Aws, attempt: &Attempt) -> Result<bool> {
    let Some(id) = &attempt.receipt else {
        return Ok(attempt.age() > cx.settings.pacing.settle_time * UNTRACKED_SYNC);
    };
    let request = aws.read_route53().await.get_change().id(id);
    let info = request.send().await.optional()?.and_then(|found| found.change_info);
    let Some(info) = info else {
        // Route 53 forgets old changes.
        return Ok(attempt.age() > cx.settings.pacing.settle_time);
    };
    let is_in_sync = info.status == ChangeStatus::Insync;
    if !is_in_sync {
        cx.route53_lag.still_pending_after(attempt.age(), &cx.settings.pacing);
    }
    Ok(is_in_sync)
}

/// Whether this step's last change, if it made any, is served.
pub(crate) async fn step_is_served(cx: &StepContext, aws: &Aws) -> Result<bool> {
    match cx.latest("") {
        Some(attempt) => is_served(cx, aws, &attempt).await,
        None => Ok(true),
    }
}

pub(crate) async fn once_served<O>(
    cx: &StepContext,
    aws: &Arc<Aws>,
    what: &str,
    output: O,
) -> Observed<O> {
    if step_is_served(cx, aws).await? {
        Ok(Seen::InSync(output))
    } else {
        let what = format!("Route 53 to serve {what}");
        Seen::waiting_while(what, (cx.clone(), aws.clone()), |(cx, aws)| async move {
            Ok(!step_is_served(&cx, &aws).await?)
        })
    }
}
