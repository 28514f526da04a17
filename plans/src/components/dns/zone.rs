//! The instance's hosted zone.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_sdk_route53::types::{
    ChangeAction, HostedZone, HostedZoneConfig, ResourceRecordSet, RrType, TagResourceType,
};
use eks_broker_catalog::{ClusterSpec, Safeguard};
use eks_broker_engine::ChangeKey;
use itertools::Itertools;

use super::delegation::Claims;
use super::negative_ttl::{self, SHORTENING};
use super::parent::Parent;
use crate::aws::Identity;
use crate::aws::route53::{self, name_of, values};
use crate::scope::{
    Aws, Change, Observed, Optional, Present, Result, Seen, StepContext, StepError, TagSyntax,
    Tagger, Tags, digest,
};

const TAGGING: &str = "tagging the zone";
const ZONES_A_PAGE: usize = 100;
/// What one batch may hold.
const MAX_VALUES: usize = 1000;
const MAX_CHARACTERS: usize = 32_000;

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    pub id: String,
    pub domain: String,
    pub name_servers: BTreeSet<String>,
}

impl Zone {
    pub fn arn(&self, id: &Identity) -> String {
        id.hosted_zone(&self.id)
    }
}

pub(crate) fn id_of(zone: &HostedZone) -> String {
    zone.id.trim_start_matches("/hostedzone/").to_owned()
}

/// A zone cannot be tagged as it is created, so its caller reference says whose it is. The rest
/// is a nonce, since Route 53 never accepts a reference twice. This is stored data.
fn reference_prefix_of(deployment: &str, cluster: &str) -> String {
    let owner = format!("{deployment}\n{cluster}");
    format!("eks-broker-{}-", digest(&owner, 32))
}

fn reference_prefix(cx: &StepContext) -> String {
    reference_prefix_of(&cx.cluster.deployment, &cx.cluster.name)
}

pub(crate) fn belongs_to(zone: &HostedZone, deployment: &str, cluster: &str) -> bool {
    zone.caller_reference.starts_with(&reference_prefix_of(deployment, cluster))
}

/// The public zones of exactly this name. Route 53 lists onward from it.
pub(crate) async fn named(aws: &Aws, name: &str) -> Result<Vec<HostedZone>> {
    let is_it = |zone: &HostedZone| zone.name.trim_end_matches('.') == name;
    let mut found = Vec::new();
    let mut cursor = (Some(name.to_owned()), None);
    loop {
        let request = aws.read_route53().await.list_hosted_zones_by_name();
        let request = request.set_dns_name(cursor.0).set_hosted_zone_id(cursor.1);
        let page = request.max_items(10).send().await?;
        let more = page.is_truncated && page.hosted_zones.iter().all(is_it);
        found.extend(page.hosted_zones.into_iter().filter(is_it));
        if !more {
            found.retain(|zone| !zone.config().is_some_and(|config| config.private_zone));
            return Ok(found);
        }
        cursor = (page.next_dns_name, page.next_hosted_zone_id);
    }
}

/// The id of the cluster's zone of that name. A cluster that was built has no second one.
pub(crate) async fn own_id(cx: &StepContext, domain: &str) -> Result<Option<String>> {
    let zones = named(&cx.aws, domain).await?;
    let is_ours = |zone: &&HostedZone| belongs_to(zone, &cx.cluster.deployment, &cx.cluster.name);
    Ok(zones.iter().find(is_ours).map(id_of))
}

pub(crate) async fn describe(cx: &StepContext, id: &str) -> Result<Option<Zone>> {
    let request = cx.aws.read_route53().await.get_hosted_zone().id(id);
    let Some(found) = request.send().await.optional()? else {
        return Ok(None);
    };
    let servers = found.delegation_set.present("the zone's name servers")?.name_servers;
    let name = found.hosted_zone.present("the zone")?.name;
    Ok(Some(Zone {
        id: id.to_owned(),
        domain: name.trim_end_matches('.').to_owned(),
        name_servers: servers.iter().map(|s| s.trim_end_matches('.').to_owned()).collect(),
    }))
}

async fn describe_ours(cx: &StepContext, zones: &[HostedZone]) -> Result<Vec<Zone>> {
    let prefix = reference_prefix(cx);
    let mut ours = Vec::new();
    for zone in zones.iter().filter(|zone| zone.caller_reference.starts_with(&prefix)) {
        ours.extend(describe(cx, &id_of(zone)).await?);
    }
    Ok(ours)
}

pub(crate) async fn ours_named(cx: &StepContext, domain: &str) -> Result<Vec<Zone>> {
    describe_ours(cx, &named(&cx.aws, domain).await?).await
}

async fn is_delegated(cx: &StepContext, parent: &Parent, zone: &Zone) -> Result<bool> {
    let delegation = route53::find(&cx.parent_aws, &parent.id, &zone.domain, RrType::Ns).await?;
    let servers = zone.name_servers.iter().map(String::as_str).collect();
    Ok(delegation.is_some_and(|ns| values(&ns).is_superset(&servers)))
}

pub(crate) async fn is_delegated_to_ours(
    cx: &StepContext,
    parent: &Parent,
    domain: &str,
) -> Result<bool> {
    for zone in ours_named(cx, domain).await? {
        if is_delegated(cx, parent, &zone).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) async fn ensure(
    cx: StepContext,
    (parent, spec): (Parent, Arc<ClusterSpec>),
) -> Observed<Zone> {
    let domain = spec.domain(&cx.cluster.parent_zone);
    let mut zones = ours_named(&cx, &domain).await?.into_iter();
    let Some(mut zone) = zones.next() else {
        cx.refuse_if_existed(&format!("the zone {domain}"), |old| old.subdomain == spec.subdomain)?;
        return Seen::needs(creation(&cx, domain).followed_by(TAGGING).followed_by(SHORTENING));
    };
    for duplicate in zones {
        if is_delegated(&cx, &parent, &duplicate).await? {
            zone = duplicate;
        }
    }
    cx.keep_named(&zone.id);
    cx.keep_named(&domain);

    let mut changes = Vec::new();
    let request = cx.aws.read_route53().await.list_tags_for_resource();
    let request = request.resource_type(TagResourceType::Hostedzone).resource_id(&zone.id);
    let tagged = request.send().await?.resource_tag_set;
    match tagged.filter(|tagged| cx.owns(tagged.tags())) {
        Some(tagged) => cx.check_labels(TAGGER, Some(&zone.id), tagged.tags()),
        None => {
            changes.push(tagging(&cx, &zone.id, cx.tags("zone"))?.described(TAGGING.to_owned()))
        }
    }
    let minimum_too = spec.has(Safeguard::DnsCaching);
    changes.extend(negative_ttl::shortening(&cx, &zone.id, &domain, minimum_too).await?);
    Seen::after(changes, zone)
}

pub(crate) fn creation(cx: &StepContext, domain: String) -> Change {
    let prefix = reference_prefix(cx);
    let comment = format!("eks-broker {} {}", cx.cluster.deployment, cx.cluster.name);
    let key = ChangeKey::create(&domain);
    let activity = format!("creating the zone {domain}");
    route53::change(&cx.aws, key, activity, |route53, nonce| async move {
        let create = route53.create_hosted_zone().name(domain).caller_reference(prefix + &nonce);
        let config = HostedZoneConfig::builder().comment(comment).build();
        Ok(create.hosted_zone_config(config).send().await?.change_info)
    })
}

pub(crate) async fn all(aws: &Aws) -> Result<Vec<HostedZone>> {
    let mut zones = Vec::new();
    let mut marker = None;
    loop {
        let page = aws.read_route53().await.list_hosted_zones().set_marker(marker).send().await?;
        zones.extend(page.hosted_zones);
        if !page.is_truncated {
            return Ok(zones);
        }
        marker = page.next_marker;
    }
}

/// Some may have been deleted a moment ago.
pub(crate) async fn ours(cx: &StepContext) -> Result<Vec<HostedZone>> {
    let is_ours = |zone: &HostedZone| belongs_to(zone, &cx.cluster.deployment, &cx.cluster.name);
    Ok(cx.listings.zones.get(cx, ZONES_A_PAGE, all(&cx.aws), is_ours).await?.items)
}

pub(crate) async fn list_unwanted(cx: StepContext, (): ()) -> Observed<Vec<Zone>> {
    let mut zones = ours(&cx).await?;
    zones.retain(|zone| !cx.keeps(&id_of(zone)));
    Ok(Seen::InSync(describe_ours(&cx, &zones).await?))
}

pub(crate) async fn remove(cx: StepContext, (zones, claims): (Vec<Zone>, Claims)) -> Observed<()> {
    let mut changes = Vec::new();
    for Zone { id, .. } in zones {
        let Some(zone) = describe(&cx, &id).await? else {
            continue;
        };
        let domain = &zone.domain;
        for parent in &claims.parents {
            if is_delegated(&cx, parent, &zone).await? {
                return Err(StepError::needs_operator(format!(
                    "the parent zone still delegates {domain}, and the TXT record that made the \
                     name ours is gone. Delete the DS and NS records of {domain} there."
                )));
            }
        }
        let mut sets = route53::subtree(&cx.aws, &id, domain).await?;
        sets.retain(|set| {
            name_of(set) != domain || !matches!(set.r#type, RrType::Ns | RrType::Soa)
        });
        for sets in batches(sets) {
            let key = format!("empty {id} {}", digest(&sets.iter().map(name_of).join(" "), 8));
            let activity = format!("deleting the records of {domain}");
            changes.push(route53::batch(
                &cx.aws,
                &id,
                ChangeKey::update(key),
                activity,
                ChangeAction::Delete,
                sets,
            )?);
        }
        let activity = format!("deleting the zone {domain}");
        changes.push(route53::change(
            &cx.aws,
            ChangeKey::delete(&id),
            activity,
            |route53, _| async move {
                Ok(route53.delete_hosted_zone().id(id).send().await?.change_info)
            },
        ));
    }
    Seen::after(changes, ())
}

fn batches(sets: Vec<ResourceRecordSet>) -> Vec<Vec<ResourceRecordSet>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut count = 0;
    let mut characters = 0;
    for set in sets {
        let values = set.resource_records().len().max(1);
        let length: usize = set.resource_records().iter().map(|r| r.value.len()).sum();
        if count + values > MAX_VALUES || characters + length > MAX_CHARACTERS {
            batches.push(std::mem::take(&mut batch));
            (count, characters) = (0, 0);
        }
        (count, characters) = (count + values, characters + length);
        batch.push(set);
    }
    batches.push(batch);
    batches.retain(|batch| !batch.is_empty());
    batches
}

const TAGGER: Tagger = Tagger::new(
    "route53 change-tags-for-resource --resource-type hostedzone --resource-id",
    TagSyntax::Route53,
    tagging,
);

fn tagging(cx: &StepContext, id: &str, tags: Tags) -> Result<Change> {
    let id = id.to_owned();
    // Route 53 takes ten tags a call.
    let batches = tags.batches(10)?;
    Ok(route53::change(
        &cx.aws,
        Tagger::key(&id),
        format!("tagging {id}"),
        |route53, _| async move {
            for batch in batches {
                let call =
                    route53.change_tags_for_resource().resource_type(TagResourceType::Hostedzone);
                call.resource_id(&id).set_add_tags(Some(batch)).send().await?;
            }
            Ok(None)
        },
    ))
}
