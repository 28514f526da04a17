//! The resolvers, and what the parent zone and those above it say.

use eks_broker_dnssec::BreakKind;
use eks_broker_dnssec::Coverage;

use super::Check;
use crate::components::dns::{Parent, gate, negative_ttl};
use crate::scope::{Environment, Result, StepError};

pub(super) const SUBJECTS: [&str; 3] = ["resolvers", "chain of trust", "CAA"];

/// In seconds.
const LONGEST_NEGATIVE_TTL: i64 = 900;

/// One walk tests the first two: a break is either the resolvers' fault or a zone's.
pub(super) async fn check(environment: &Environment) -> [Check; 3] {
    let [resolvers, trust, caa] = SUBJECTS;
    let validator = &environment.validator;
    let zone = &environment.settings.parent_zone;
    let chain = match validator.check_zone(zone).await.broken {
        Some(b) if matches!(b.kind, BreakKind::NoAnswer | BreakKind::SignaturesStripped) => {
            let failed = Check::new(resolvers, Err(b));
            return [failed, Check::needs(trust, resolvers), Check::needs(caa, resolvers)];
        }
        Some(broken) => Err(broken),
        None => Ok(format!("{zone} validates from the trust anchor down")),
    };
    let answer = match validator.try_tcp().await {
        Ok(()) => Ok("they return DNSSEC records, over UDP and TCP".to_owned()),
        Err(why) => Err(format!(
            "none answers over TCP ({why}), which large replies need, such as the root's keys \
             while one is replaced. Open TCP to them, on the same port."
        )),
    };
    let issuers = match validator.caa_against_amazon(zone, Coverage::NameAndWildcard).await {
        Ok(None) => Ok("Amazon may issue certificates".to_owned()),
        Ok(Some(name)) => Err(gate::against_amazon(&name, zone).message),
        Err(why) => Err(why.to_string()),
    };
    [Check::new(resolvers, answer), Check::new(trust, chain), Check::new(caa, issuers)]
}

pub(super) async fn negative_ttl(environment: &Environment, parent: &Parent) -> Result<String> {
    let zone = &environment.settings.parent_zone;
    let seconds = negative_ttl::of(&environment.parent_aws, &parent.id, zone).await?;
    let lasts = format!("resolvers may remember for {seconds} s that a name in {zone} is missing");
    if seconds <= LONGEST_NEGATIVE_TTL {
        Ok(lasts)
    } else {
        Err(StepError::needs_operator(format!(
            "{lasts}, which would hold up an instance that someone asked about too early. Run \
         `eks-broker setup`, or lower the TTL and the last field of the zone's SOA record."
        )))
    }
}
