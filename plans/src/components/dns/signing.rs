//! DNSSEC signing of the instance's zone, with a key-signing key of its own.

use aws_sdk_route53::operation::get_dnssec::GetDnssecOutput;
use aws_sdk_route53::types::KeySigningKey;
use eks_broker_engine::ChangeKey;

use super::key_aliases;
use super::zone::{self, Zone};
use crate::aws::iam_policy::Policy;
use crate::aws::route53::{self, change};
use crate::aws::{Identity, KeyArn, KeyKind, KeyPlan, Principal, allow, kms_key};
use crate::scope::{Change, Observed, Optional, Present, Result, Seen, StepContext, digest};

pub(crate) const SIGNING: &str = "SIGNING";
const NOT_SIGNING: &str = "NOT_SIGNING";
pub(crate) const ACTIVE: &str = "ACTIVE";
const INACTIVE: &str = "INACTIVE";
const DELETING: &str = "DELETING";

/// The value of the DS record that the parent is to hold.
#[derive(Clone, Debug)]
pub(crate) struct Ds(pub String);

pub(crate) fn key(id: &Identity, zone: &Zone) -> KeyPlan {
    let route53 = || Principal::Service("dnssec-route53.amazonaws.com".to_owned());
    let sign = allow(["kms:DescribeKey", "kms:GetPublicKey", "kms:Sign"])
        .to(route53())
        .on(["*"])
        .when("StringEquals", "aws:SourceAccount", [&id.account])
        .when("ArnLike", "aws:SourceArn", [zone.arn(id)]);
    let grant = allow(["kms:CreateGrant"]).to(route53()).on(["*"]).when(
        "Bool",
        "kms:GrantIsForAWSResource",
        ["true"],
    );
    KeyPlan {
        kind: KeyKind::Dnssec,
        purpose: key_aliases::current(zone),
        policy: Policy::new([kms_key::account_may_manage(id), sign, grant]),
        signs: Some(zone.domain.clone()),
        is_journalled: true,
    }
}

pub(crate) async fn describe(cx: &StepContext, zone_id: &str) -> Result<Option<GetDnssecOutput>> {
    cx.aws.read_route53().await.get_dnssec().hosted_zone_id(zone_id).send().await.optional()
}

/// The key-signing keys of the cluster's zone of that name.
pub(crate) async fn keys(cx: &StepContext, domain: &str) -> Result<Vec<KeySigningKey>> {
    let Some(id) = zone::own_id(cx, domain).await? else {
        return Ok(Vec::new());
    };
    Ok(describe(cx, &id).await?.map(|it| it.key_signing_keys).unwrap_or_default())
}

pub(crate) async fn active_key_tags(cx: &StepContext, domain: &str) -> Result<Vec<u16>> {
    let active = keys(cx, domain).await?.into_iter().filter(|ksk| ksk.status() == Some(ACTIVE));
    Ok(active.filter_map(|ksk| u16::try_from(ksk.key_tag).ok()).collect())
}

pub(super) async fn key_signing_key(
    cx: &StepContext,
    zone_id: &str,
    key: &KeyArn,
) -> Result<Option<KeySigningKey>> {
    let all = describe(cx, zone_id).await?.present("the zone")?.key_signing_keys;
    Ok(all.into_iter().find(|ksk| ksk.kms_arn() == Some(&key.0)))
}

fn serving(dnssec: &GetDnssecOutput) -> Option<&str> {
    dnssec.status()?.serve_signature()
}

fn creation(cx: &StepContext, zone_id: String, key: KeyArn) -> Change {
    // A KSK's name has no hyphens.
    let name = format!("eks_broker_{}", digest(&key.0, 8));
    let activity = "creating the key-signing key";
    change(&cx.aws, ChangeKey::create(&name), activity, |route53, nonce| async move {
        let create = route53.create_key_signing_key().hosted_zone_id(zone_id).name(name);
        let create = create.key_management_service_arn(key.0).status(ACTIVE);
        Ok(create.caller_reference(nonce).send().await?.change_info)
    })
}

/// The part of [`ensure`] that needs no delegation.
pub(crate) async fn ensure_key(cx: StepContext, (zone, key): (Zone, KeyArn)) -> Observed<()> {
    if !route53::step_is_served(&cx, &cx.aws).await? {
        return Seen::waiting("Route 53 to take the key-signing key");
    }
    match key_signing_key(&cx, &zone.id, &key).await? {
        Some(_) => Ok(Seen::InSync(())),
        None => Seen::needs(creation(&cx, zone.id, key)),
    }
}

pub(crate) async fn ensure(cx: StepContext, (zone, key): (Zone, KeyArn)) -> Observed<Ds> {
    key_aliases::keep_beside(&cx, &zone, &key);
    // Each change builds on the one before.
    if !route53::step_is_served(&cx, &cx.aws).await? {
        return Seen::waiting("Route 53 to sign the zone");
    }
    let dnssec = describe(&cx, &zone.id).await?.present("the zone")?;
    let id = zone.id;
    let Some(ksk) = dnssec.key_signing_keys.iter().find(|ksk| ksk.kms_arn() == Some(&key.0)) else {
        return Seen::needs(creation(&cx, id, key));
    };
    if ksk.status() != Some(ACTIVE) {
        let name = ksk.name.clone().present("the KSK's name")?;
        let activating = "activating the key-signing key";
        return Seen::needs(change(
            &cx.aws,
            ChangeKey::update(format!("activate {name}")),
            activating,
            |route53, _| async move {
                let activate = route53.activate_key_signing_key().hosted_zone_id(id);
                Ok(activate.name(name).send().await?.change_info)
            },
        ));
    }
    let ds = Ds(ksk.ds_record.clone().present("the DS record")?);
    if serving(&dnssec) != Some(SIGNING) {
        let key = format!("enable {id}");
        let enable =
            change(&cx.aws, ChangeKey::update(key), "signing the zone", |route53, _| async move {
                let enable = route53.enable_hosted_zone_dnssec().hosted_zone_id(id);
                Ok(enable.send().await?.change_info)
            });
        return Seen::needs_for(enable, ds);
    }
    Ok(Seen::InSync(ds))
}

pub(crate) async fn remove(cx: StepContext, zones: Vec<Zone>) -> Observed<()> {
    let stopping = |zone: &Zone| format!("Route 53 to stop signing {}", zone.domain);
    if let Some(zone) = zones.first()
        && !route53::step_is_served(&cx, &cx.aws).await?
    {
        return Seen::waiting(stopping(zone));
    }
    for zone in zones {
        let Some(dnssec) = describe(&cx, &zone.id).await? else {
            continue;
        };
        for arn in dnssec.key_signing_keys.iter().filter_map(|ksk| ksk.kms_arn()) {
            if let Some(revival) = kms_key::revive_dnssec_key(&cx, arn).await? {
                return Seen::needs(revival);
            }
        }
        if serving(&dnssec) == Some(DELETING) {
            return Seen::waiting(stopping(&zone));
        }
        let id = zone.id;
        if serving(&dnssec).is_some_and(|status| status != NOT_SIGNING) {
            let activity = format!("turning off the signing of {}", zone.domain);
            return Seen::needs(change(
                &cx.aws,
                ChangeKey::update(format!("disable {id}")),
                activity,
                |route53, _| async move {
                    let disable = route53.disable_hosted_zone_dnssec().hosted_zone_id(id);
                    Ok(disable.send().await?.change_info)
                },
            ));
        }
        if let Some(ksk) = dnssec.key_signing_keys.first() {
            return retire(&cx, id, ksk);
        }
    }
    Ok(Seen::InSync(()))
}

/// Only an inactive KSK can be deleted; one in `ACTION_NEEDED` must be deactivated too.
pub(super) fn retire(cx: &StepContext, zone_id: String, ksk: &KeySigningKey) -> Observed<()> {
    if ksk.status() == Some(DELETING) {
        return Seen::waiting("the key-signing key to go");
    }
    let name = ksk.name.clone().present("the KSK's name")?;
    Seen::needs(if ksk.status() == Some(INACTIVE) {
        change(
            &cx.aws,
            ChangeKey::delete(&name),
            "deleting the key-signing key",
            |route53, _| async move {
                let delete = route53.delete_key_signing_key().hosted_zone_id(zone_id);
                Ok(delete.name(name).send().await?.change_info)
            },
        )
    } else {
        change(
            &cx.aws,
            ChangeKey::update(format!("deactivate {name}")),
            "deactivating the key-signing key",
            |route53, _| async move {
                let deactivate = route53.deactivate_key_signing_key().hosted_zone_id(zone_id);
                Ok(deactivate.name(name).send().await?.change_info)
            },
        )
    })
}
