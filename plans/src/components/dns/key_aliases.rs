//! The aliases by which a zone's KMS keys are known, during a roll too. They are stored data.
//!
//! The build goes by `current` alone. A roll moves that only once resolvers have the new key, so an
//! update that interrupts a roll finds a zone that it can keep as it is.

use super::zone::Zone;
use crate::aws::{KeyArn, KeyKind, kms_key};
use crate::scope::{ClusterScope, digest};

/// The key that the DS is to name.
pub(super) fn current(zone: &Zone) -> String {
    format!("{}-{}", KeyKind::Dnssec, zone.id)
}

/// The id of the zone that any of these aliases is of.
pub(crate) fn zone_of<'a>(scope: &ClusterScope, alias: &'a str) -> Option<&'a str> {
    let start = kms_key::alias(scope, &format!("{}-", KeyKind::Dnssec));
    alias.strip_prefix(&start)?.split('-').next()
}

/// The key that takes the place of `old`. It keeps this alias when it gets `current` too.
pub(super) fn successor(zone: &Zone, old: &KeyArn) -> String {
    format!("{}-after-{}", current(zone), digest(&old.0, 8))
}

/// The key that is being retired. This alias is the last thing that a roll removes.
pub(super) fn retiring(zone: &Zone) -> String {
    format!("{}-retiring", current(zone))
}

/// Spares from cleanup the other key of a roll that is under way.
pub(super) fn keep_beside(scope: &ClusterScope, zone: &Zone, current: &KeyArn) {
    for purpose in [successor(zone, current), retiring(zone)] {
        scope.keep_named(&kms_key::alias(scope, &purpose));
    }
}
