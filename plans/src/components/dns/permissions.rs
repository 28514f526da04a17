//! The IAM actions that this component needs.

use crate::aws::permissions::ANY;
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "route53:GetChange",
        "route53:GetDNSSEC",
        "route53:GetHostedZone",
        "route53:ListHostedZones",
        "route53:ListHostedZonesByName",
        "route53:ListResourceRecordSets",
        "route53:ListTagsForResource",
    ]);
    // Route 53 has no condition on a zone's tags or name, so only a denial can narrow these.
    let zones = [
        "route53:ActivateKeySigningKey",
        "route53:ChangeTagsForResource",
        "route53:CreateKeySigningKey",
        "route53:DeactivateKeySigningKey",
        "route53:DeleteHostedZone",
        "route53:DeleteKeySigningKey",
        "route53:DisableHostedZoneDNSSEC",
        "route53:EnableHostedZoneDNSSEC",
    ];
    let records = ["route53:ChangeResourceRecordSets"];
    let any_zone = [scope.id.hosted_zone("*")];
    let write_below_parent = allow(records).on(&any_zone).when(
        "ForAllValues:StringLike",
        "route53:ChangeResourceRecordSetsNormalizedRecordNames",
        scope.below_parent_zone(),
    );
    all.dns.extend([
        read.on(ANY),
        allow(["route53:CreateHostedZone"]).on(ANY),
        allow(zones).on(&any_zone),
    ]);
    all.dns.extend(scope.deny_in_guarded_zones(zones));
    all.dns.push(write_below_parent.clone());
    all.dns.extend(scope.deny_in_guarded_zones(records).map(|denial| {
        denial.when(
            "ForAnyValue:StringNotEquals",
            "route53:ChangeResourceRecordSetsRecordTypes",
            ["DS", "NS", "TXT"],
        )
    }));
    all.dns.push(allow(["kms:GetPublicKey", "kms:Sign"]).on(ANY).if_ours(scope));
    all.boundary.extend([
        allow(["route53:ListHostedZones", "route53:ListResourceRecordSets"]).on(ANY),
        write_below_parent,
    ]);
    all.boundary.extend(scope.deny_in_guarded_zones(records));
    all.examples.push(("route53", "hostedzone/Z0"));
}
