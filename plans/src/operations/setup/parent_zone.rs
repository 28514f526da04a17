//! The parent zone, made and signed as an instance's is. One that exists keeps its key.

use itertools::Itertools;

use crate::aws::{Identity, KeyArn, KeyPlan, kms_key};
use crate::components::dns::signing::{self, ACTIVE, Ds};
use crate::components::dns::{Zone, negative_ttl, parent, zone};
use crate::scope::{Observed, Present, Seen, StepContext, StepError};

pub(super) async fn ensure(cx: StepContext, (): ()) -> Observed<Zone> {
    let name = &cx.cluster.parent_zone;
    let id = match &zone::named(&cx.aws, name).await?[..] {
        [] => return Seen::needs(zone::creation(&cx, name.clone())),
        [only] => zone::id_of(only),
        several => parent::signed(&cx.aws, name).await.map(|parent| parent.id).map_err(|error| {
            if error.is_inconclusive || error.is_transient() { error } else { StepError::fatal(format!(
                "the account has several hosted zones named {name} ({}), and not exactly one \
                 is signed. Delete those that nothing delegates to, which destroys their records.",
                several.iter().map(zone::id_of).join(", ")
            )) }
        })?,
    };
    Ok(Seen::InSync(zone::describe(&cx, &id).await?.present("the zone")?))
}

pub(super) async fn shorten_negative_ttl(cx: StepContext, zone: Zone) -> Observed<()> {
    let change = negative_ttl::shortening(&cx, &zone.id, &zone.domain, true).await?;
    Seen::after(Vec::from_iter(change), ())
}

pub(super) async fn key(cx: StepContext, (id, zone): (Identity, Zone)) -> Observed<KeyArn> {
    let dnssec = signing::describe(&cx, &zone.id).await?.present("the zone")?;
    let in_use = dnssec.key_signing_keys.into_iter().min_by_key(|ksk| ksk.status() != Some(ACTIVE));
    if let Some(arn) = in_use.and_then(|ksk| ksk.kms_arn) {
        let revival = kms_key::revive_any_dnssec_key(&cx, &arn).await?;
        return Seen::after(Vec::from_iter(revival), KeyArn(arn));
    }
    let plan = KeyPlan { is_journalled: false, ..signing::key(&id, &zone) };
    kms_key::ensure(cx, plan).await
}

/// Route 53 looks the zone up in public DNS before it signs.
pub(super) async fn sign(
    cx: StepContext,
    (zone, key, waits): (Zone, KeyArn, bool),
) -> Observed<Ds> {
    let explain = move |error: StepError| {
        let why = "Route 53 signs the zone only once the zone above has its NS records";
        match (error.message.contains("PartiallyDelegated"), waits) {
            (false, _) => error,
            (true, true) => StepError::needs_operator(format!("{why} ({error}).")),
            (true, false) => StepError::fatal(format!("{why}. Publish them, and run this again")),
        }
    };
    Ok(match signing::ensure(cx, (zone, key)).await? {
        Seen::Differs(changes, ds) => {
            let changes = changes.into_iter().map(|it| it.explaining(explain));
            Seen::Differs(changes.collect(), ds)
        }
        seen => seen,
    })
}
