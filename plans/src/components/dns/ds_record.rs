//! The DS record in the parent zone, which makes the instance's zone trusted.

use aws_sdk_route53::types::{ChangeAction, RrType};
use eks_broker_engine::ChangeKey;

use super::delegation::{self, Claims};
use super::parent::Parent;
use super::signing::Ds;
use super::zone::Zone;
use crate::aws::route53::{self, record_set, values};
use crate::scope::{Observed, Present, Seen, StepContext};

/// A roll has this step too, and so sees whether a change that an update made is served.
pub(crate) const STEP: &str = "ds-record";

/// Leaves other keys' records beside it, as an operator may have put there.
pub(crate) async fn ensure(cx: StepContext, inputs: (Parent, Zone, Ds)) -> Observed<()> {
    publish(cx, inputs, false).await
}

pub(super) async fn ensure_alone(cx: StepContext, inputs: (Parent, Zone, Ds)) -> Observed<()> {
    publish(cx, inputs, true).await
}

async fn publish(
    cx: StepContext,
    (parent, zone, ds): (Parent, Zone, Ds),
    alone: bool,
) -> Observed<()> {
    let domain = &zone.domain;
    let live = route53::find(&cx.parent_aws, &parent.id, domain, RrType::Ds).await?;
    let live = live.as_ref().map(values).unwrap_or_default();
    if live.iter().any(|v| v.eq_ignore_ascii_case(&ds.0)) && (!alone || live.len() == 1) {
        return route53::once_served(&cx, &cx.parent_aws, "the DS record", ()).await;
    }
    delegation::find_ours(&cx, &parent, domain).await?.present("our claim on the name")?;
    let ttl = cx.settings.pacing.delegation_ttl.as_secs();
    let set = record_set(domain, RrType::Ds, ttl, [ds.0])?;
    let key = format!("publish {domain}");
    let activity = "publishing the DS record";
    Seen::needs(route53::batch(
        &cx.parent_aws,
        &parent.id,
        ChangeKey::update(key),
        activity,
        ChangeAction::Upsert,
        [set],
    )?)
}

pub(crate) async fn remove(cx: StepContext, claims: Claims) -> Observed<()> {
    delegation::withdraw(&cx, &claims, RrType::Ds).await
}
