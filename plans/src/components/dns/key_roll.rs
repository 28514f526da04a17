//! Replacing a zone's key-signing key, by the double signatures of RFC 6781, section 4.1.2.
//!
//! Both keys sign until no resolver can hold a set of keys without the new one, or a DS that names
//! the old one. Each step finds its place from AWS, so any operation can finish a roll that
//! another began.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_route53::types::RrType;
use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle};

use super::parent::{self, Parent};
use super::zone::{self, Zone};
use super::{ds_record, gate, key_aliases, signing};
use crate::aws::identity::SAME_LOCATION;
use crate::aws::{Identity, KeyArn, KeyPlan, kms_key, route53};
use crate::scope::Stage::{Aws, Preflight, Verify};
use crate::scope::{
    Change, Observed, Present, Result, Seen, StepContext, StepError, Steps, list_all, step_names,
};

const OLD_KEY: &str = "old-key";
const ROUTE53_DEADLINE: Duration = Duration::from_mins(12);

#[derive(Clone)]
struct Roll {
    zone: Zone,
    old: KeyArn,
    /// The longest that the DS of the old key was seen to be cached for.
    ds_ttl: Duration,
}

pub(crate) fn add(g: &mut Steps, spec: &Arc<ClusterSpec>, identity: &Handle<Identity>) {
    let spec = || Given(spec.clone());
    let parent = g
        .step(Preflight, step_names::PARENT_ZONE, (), parent::find_signed)
        .after([identity.id], SAME_LOCATION)
        .handle();
    g.step(Preflight, "chain-before", spec(), gate::zone_is_secure);
    let zone = g
        .step(Preflight, "existing-zone", spec(), existing_zone)
        .after([identity.id], SAME_LOCATION)
        .handle();
    let roll = g.step(Aws, OLD_KEY, (&parent, &zone), old_key).handle();
    let new = g
        .step(Aws, "new-key", (identity, &roll), |cx, (id, Roll { zone, old, .. })| {
            let purpose = key_aliases::successor(&zone, &old);
            kms_key::ensure(cx, KeyPlan { purpose, ..signing::key(&id, &zone) })
        })
        .handle();
    let ds = g
        .step(Aws, "new-signing", (&zone, &new), signing::ensure)
        .deadline(ROUTE53_DEADLINE)
        .handle();
    let known = g
        .step(Aws, "new-key-known", (&zone, &new), await_resolvers)
        .after([ds.id], "the wait counts from when all of Route 53 serves it")
        .id();
    let switched = g
        .step(Aws, "switch-keys", (&roll, &new), switch)
        .after([known], "from here on any operation may publish its DS")
        .id();
    let trusted = g
        .step(Aws, ds_record::STEP, (&parent, &zone, &ds), ds_record::ensure_alone)
        .after([switched], "or an update would put the old DS back")
        .deadline(ROUTE53_DEADLINE)
        .id();
    let unsigned = g
        .step(Aws, "retire-signing", &roll, retire_signing)
        .after([trusted], "the wait counts from when all of Route 53 serves the new DS")
        .deadline(ROUTE53_DEADLINE)
        .id();
    let retired = g
        .step(Aws, "retire-key", &roll, retire_key)
        .after([unsigned], "Route 53 signs with it to the last")
        .id();
    g.step(Verify, "chain-of-trust", spec(), gate::zone_is_secure)
        .after([retired], "it is the proof");
}

fn repair_first(what: &str) -> StepError {
    StepError::fatal(format!("{what} is missing. Repair the instance, then roll its key again."))
}

async fn existing_zone(cx: StepContext, spec: Arc<ClusterSpec>) -> Observed<Zone> {
    let id = zone::own_id(&cx, &spec.domain(&cx.cluster.parent_zone)).await?;
    let id = id.ok_or_else(|| repair_first("the zone"))?;
    Ok(Seen::InSync(zone::describe(&cx, &id).await?.present("the zone")?))
}

async fn key_of(cx: &StepContext, purpose: &str) -> Result<Option<KeyArn>> {
    let key = kms_key::describe(&cx.aws.read.dnssec_kms, &kms_key::alias(cx, purpose)).await?;
    Ok(key.and_then(|key| key.metadata.arn).map(KeyArn))
}

/// It is noted, or this operation would start a second roll if it resumed after the first.
async fn old_key(cx: StepContext, (parent, zone): (Parent, Zone)) -> Observed<Roll> {
    const CHOSEN: &str = "chosen";
    let old = match cx.current_attempt(CHOSEN).and_then(|note| note.receipt) {
        Some(arn) => KeyArn(arn),
        None => {
            let old = match key_of(&cx, &key_aliases::retiring(&zone)).await? {
                None => key_of(&cx, &key_aliases::current(&zone)).await?,
                retiring => retiring,
            };
            let old = old.ok_or_else(|| repair_first("the alias of the zone's key"))?;
            cx.note(OLD_KEY, CHOSEN, old.0.clone()).await?;
            old
        }
    };
    // The record that tells its TTL is gone by the time that it must be waited out.
    let key = format!("ds-ttl {}", old.0);
    let noted = cx.attempt(&key).and_then(|note| note.receipt?.parse().ok());
    let live = route53::find(&cx.parent_aws, &parent.id, &zone.domain, RrType::Ds).await?;
    let live = live.and_then(|set| u64::try_from(set.ttl?).ok());
    let seconds = noted.max(live).unwrap_or_default();
    cx.note(OLD_KEY, &key, seconds.to_string()).await?;
    Ok(Seen::InSync(Roll { zone, old, ds_ttl: Duration::from_secs(seconds) }))
}

async fn await_resolvers(cx: StepContext, (zone, new): (Zone, KeyArn)) -> Observed<()> {
    let ksk = signing::key_signing_key(&cx, &zone.id, &new).await?.present("the new key")?;
    // If someone has deactivated it meanwhile, the wait starts again.
    let changed_at = ksk.last_modified_date.map(|at| at.secs()).unwrap_or_default();
    let served_for = cx.since_first(&format!("served {} {changed_at}", new.0)).await?;
    if let Some(rest) = cx.settings.pacing.key_roll_wait.checked_sub(served_for) {
        return Seen::waiting_out("resolvers to learn the new key", rest);
    }
    let chain = cx.validator.check_zone(&zone.domain).await;
    let keys = chain.links.iter().filter(|it| it.name == zone.domain && it.record_type == "DNSKEY");
    if keys.flat_map(|link| &link.key_tags).any(|tag| i32::from(*tag) == ksk.key_tag) {
        Ok(Seen::InSync(()))
    } else {
        let why = chain.broken.map(|broken| broken.cause).unwrap_or_default();
        Seen::waiting_with("the broker's own resolvers to show the new key", &why)
    }
}

async fn switch(cx: StepContext, (Roll { zone, old, .. }, new): (Roll, KeyArn)) -> Observed<()> {
    let kms = &cx.aws.write.dnssec_kms;
    let [current, retiring] = [key_aliases::current(&zone), key_aliases::retiring(&zone)];
    if key_of(&cx, &current).await?.is_some_and(|key| key.0 == new.0) {
        return Ok(Seen::InSync(()));
    }
    if key_of(&cx, &retiring).await?.is_none() {
        let name = kms.create_alias().alias_name(kms_key::alias(&cx, &retiring));
        let name = name.target_key_id(&old.0).send();
        let activity = "marking the old key for retirement";
        return Seen::needs(Change::update(format!("mark {}", old.0), activity, name));
    }
    let point = kms.update_alias().alias_name(kms_key::alias(&cx, &current));
    let point = point.target_key_id(&new.0).send();
    Seen::needs(Change::update(format!("switch {}", new.0), "switching to the new key", point))
}

async fn retire_signing(cx: StepContext, Roll { zone, old, ds_ttl }: Roll) -> Observed<()> {
    if !route53::step_is_served(&cx, &cx.aws).await? {
        return Seen::waiting("Route 53 to drop the old key");
    }
    let Some(ksk) = signing::key_signing_key(&cx, &zone.id, &old).await? else {
        return Ok(Seen::InSync(()));
    };
    // From this operation's own look at the DS, since another may have changed it in between.
    let replaced_for = cx.since_first(&format!("replaced {}", cx.requested_at())).await?;
    if let Some(rest) = (ds_ttl + cx.settings.pacing.settle_time).checked_sub(replaced_for) {
        return Seen::waiting_out("resolvers to forget the old DS record", rest);
    }
    match kms_key::revive_dnssec_key(&cx, &old.0).await? {
        Some(revival) => Seen::needs(revival),
        None => signing::retire(&cx, zone.id, &ksk),
    }
}

async fn retire_key(cx: StepContext, Roll { zone, old, .. }: Roll) -> Observed<()> {
    let read = &cx.aws.read.dnssec_kms;
    let Some(key) = kms_key::describe(read, &old.0).await?.filter(|key| cx.owns(&*key.tags)) else {
        return Ok(Seen::InSync(()));
    };
    let ours = kms_key::alias(&cx, &key_aliases::current(&zone));
    let retiring = kms_key::alias(&cx, &key_aliases::retiring(&zone));
    let request = read.list_aliases().key_id(&key.metadata.key_id);
    let listed = list_all!(request).await?;
    let mut aliases = Vec::from_iter(listed.iter().filter_map(|alias| alias.alias_name()));
    // A stale list may still give it the current key's.
    aliases.retain(|name| name.starts_with(&ours) && *name != ours);
    aliases.sort_by_key(|name| *name == retiring);
    Seen::after(kms_key::deletion(&cx.aws.write.dnssec_kms, &key, aliases), ())
}
