//! The DS record in the parent zone, which makes the instance's zone trusted.

use aws_sdk_route53::types::{ChangeAction, RrType};

use super::claim::{self, Claims};
use super::parent::Parent;
use super::records::{self, record_set, values};
use super::signing::Ds;
use super::zone::Zone;
use crate::aws::Present;
use crate::site::Cx;
use crate::step::{ChangeKey, Observed, Seen};

pub(crate) async fn ensure(cx: Cx, (parent, zone, ds): (Parent, Zone, Ds)) -> Observed<()> {
    let domain = &zone.domain;
    let live = records::find(&cx.aws, &parent.id, domain, RrType::Ds).await?;
    if live.is_some_and(|live| values(&live).iter().any(|v| v.eq_ignore_ascii_case(&ds.0))) {
        return records::once_served(&cx, "the DS record", ()).await;
    }
    claim::find_ours(&cx, &parent, domain)
        .await?
        .present("our claim on the name")?;
    let ttl = cx.settings.pacing.delegation_ttl.as_secs();
    let set = record_set(domain, RrType::Ds, ttl, [ds.0])?;
    let (key, activity) = (format!("publish {domain}"), "publishing the DS record");
    Seen::needs(records::batch(
        &cx,
        &parent.id,
        ChangeKey::update(key),
        activity,
        ChangeAction::Upsert,
        [set],
    )?)
}

pub(crate) async fn remove(cx: Cx, claims: Claims) -> Observed<()> {
    claim::withdraw(&cx, &claims, RrType::Ds).await
}
