//! How long resolvers remember that a name does not exist.
//!
//! Route 53 starts a zone's SOA with a TTL of 15 minutes and a minimum of a day. A signed denial
//! carries the minimum, so both must come down.

use aws_sdk_route53::types::{ChangeAction, ResourceRecordSet, RrType};
use eks_broker_engine::ChangeKey;

use crate::aws::route53;
use crate::scope::{Aws, Change, Present, Result, StepContext};

const SECONDS: i64 = 60;
pub(crate) const SHORTENING: &str = "shortening the zone's negative TTL";

async fn soa(aws: &Aws, zone_id: &str, domain: &str) -> Result<ResourceRecordSet> {
    route53::find(aws, zone_id, domain, RrType::Soa).await?.present("the zone's SOA")
}

/// The longer of the two, in seconds.
pub(crate) async fn of(aws: &Aws, zone_id: &str, domain: &str) -> Result<i64> {
    let soa = soa(aws, zone_id, domain).await?;
    let minimums = soa.resource_records().iter();
    let minimums = minimums.filter_map(|it| it.value.split_whitespace().last()?.parse().ok());
    Ok(minimums.chain(soa.ttl).max().unwrap_or_default())
}

pub(crate) async fn shortening(
    cx: &StepContext,
    zone_id: &str,
    domain: &str,
    minimum_too: bool,
) -> Result<Option<Change>> {
    let live = soa(&cx.aws, zone_id, domain).await?;
    let mut wanted = live.clone();
    wanted.ttl = Some(SECONDS);
    for record in wanted.resource_records.iter_mut().flatten().filter(|_| minimum_too) {
        if let Some((rest, _)) = record.value.trim_end().rsplit_once(' ') {
            record.value = format!("{rest} {SECONDS}");
        }
    }
    let key = format!("soa {zone_id}");
    let change = |set| {
        route53::batch(
            &cx.aws,
            zone_id,
            ChangeKey::update(key),
            SHORTENING,
            ChangeAction::Upsert,
            [set],
        )
    };
    (wanted != live).then_some(wanted).map(change).transpose()
}
