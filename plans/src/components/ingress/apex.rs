//! The instance's own domain, an alias of its load balancer. Every host is a CNAME to it.

use aws_sdk_route53::types::{AliasTarget, ChangeAction, ResourceRecordSet, RrType};
use eks_broker_engine::ChangeKey;

use super::load_balancer::LoadBalancer;
use crate::aws::route53;
use crate::components::dns::Zone;
use crate::scope::{Observed, Seen, StepContext};

pub(crate) async fn ensure(
    cx: StepContext,
    (zone, balancer): (Zone, LoadBalancer),
) -> Observed<()> {
    point(cx, zone, balancer, RrType::A).await
}

pub(crate) async fn ensure_ipv6(
    cx: StepContext,
    (zone, balancer): (Zone, LoadBalancer),
) -> Observed<()> {
    point(cx, zone, balancer, RrType::Aaaa).await
}

async fn point(cx: StepContext, zone: Zone, balancer: LoadBalancer, kind: RrType) -> Observed<()> {
    let live = route53::find(&cx.aws, &zone.id, &zone.domain, kind.clone()).await?;
    let target = live.and_then(|set| set.alias_target).map(|alias| alias.dns_name);
    if target
        .is_some_and(|name| name.trim_end_matches('.').eq_ignore_ascii_case(&balancer.dns_name))
    {
        return route53::once_served(&cx, &cx.aws, "the domain's address", ()).await;
    }
    let key = format!("alias {} {}", zone.id, balancer.dns_name);
    let alias = AliasTarget::builder()
        .hosted_zone_id(balancer.zone_id)
        .dns_name(balancer.dns_name)
        .evaluate_target_health(false);
    let set = ResourceRecordSet::builder().name(&zone.domain).r#type(kind);
    let set = set.alias_target(alias.build()?).build()?;
    let activity = "pointing the domain at the load balancer";
    Seen::needs(route53::batch(
        &cx.aws,
        &zone.id,
        ChangeKey::update(key),
        activity,
        ChangeAction::Upsert,
        [set],
    )?)
}
