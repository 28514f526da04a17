//! Each way in which a link can fail, with its cause and cure in words.

use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use itertools::Itertools;

use crate::{Break, BreakKind, plain, resolvers::Unanswered, signature::Flaw};

const USE_ANOTHER_RESOLVER: &str = "Set EKS_BROKER_DNS_RESOLVERS to a recursive resolver that passes DNSSEC records on \
     (the one built into an AWS VPC does not)";

/// A failure at a name, before it is put in relation to the name asked for.
pub(crate) struct Failure {
    at: Name,
    kind: BreakKind,
    cause: String,
    cure: String,
    keys_cached_for: Option<Duration>,
}

impl Failure {
    fn new(at: &Name, kind: BreakKind, cause: String, cure: impl Into<String>) -> Box<Self> {
        Box::new(Self { at: at.clone(), kind, cause, cure: cure.into(), keys_cached_for: None })
    }

    pub(crate) fn into_break(self, asked: &Name) -> Break {
        // A resolver's failing shows at the first question, but is no fault of the root.
        let blames_zone = match self.kind {
            BreakKind::NoAnswer | BreakKind::SignaturesStripped => !self.at.is_root(),
            _ => true,
        };
        let is_above = blames_zone && self.at != *asked && self.at.zone_of(asked);
        Break {
            zone: plain(&self.at),
            kind: self.kind,
            above: is_above.then(|| plain(asked)),
            cause: self.cause,
            cure: self.cure,
            keys_cached_for: self.keys_cached_for,
        }
    }

    pub(crate) fn invalid_name(text: &str) -> Break {
        let shown: String = text.chars().take(255).collect();
        Break {
            zone: shown.escape_debug().to_string(),
            kind: BreakKind::InvalidName,
            above: None,
            keys_cached_for: None,
            cause: format!("{shown:?} is not a valid DNS name"),
            cure: "Give a name such as team.example.gov, with no scheme, port or path, \
                   at most 63 characters between dots and 253 in all"
                .to_owned(),
        }
    }

    pub(crate) fn no_anchor(name: &Name) -> Box<Self> {
        Self::new(
            name,
            BreakKind::NoAnchor,
            format!("no trust anchor covers {}", spoken(name)),
            "Add the keys of a zone above it to the file in EKS_BROKER_DNS_TRUST_ANCHOR",
        )
    }

    pub(crate) fn anchor_matches_no_key(zone: &Name, trusted: &[u16], keys: &[u16]) -> Box<Self> {
        let cause = format!(
            "the trust anchor ({}) matches no key of {} ({})",
            tags(trusted),
            spoken(zone),
            tags(keys)
        );
        let cure = "Set EKS_BROKER_DNS_TRUST_ANCHOR to a file of the zone's current keys, \
                    and check that EKS_BROKER_DNS_RESOLVERS names the resolvers that you mean";
        Self::new(zone, BreakKind::AnchorMatchesNoKey, cause, cure)
    }

    pub(crate) fn no_ds(zone: &Name, parent: &Name) -> Box<Self> {
        let child = spoken(zone);
        let parent = spoken(parent);
        Self::new(
            zone,
            BreakKind::NoDs,
            format!("{child} has no DS record in {parent}, so nothing vouches for it"),
            format!(
                "Turn on DNSSEC signing for {child} if it is off, then publish its DS record \
                 in {parent}; a resolver may remember the lack for some minutes"
            ),
        )
    }

    pub(crate) fn ds_matches_no_key(
        zone: &Name,
        named: &[u16],
        keys: &[u16],
        ttl: u32,
    ) -> Box<Self> {
        let cause = format!(
            "the DS record of {} ({}) matches no key that the zone has in force (it serves {})",
            spoken(zone),
            tags(named),
            tags(keys)
        );
        let cure = format!(
            "Replace the DS record in the parent zone with that of the zone's active key-signing \
             key, unless the zone or its key is new: the resolver may hold earlier keys for {} \
             more minutes",
            ttl.div_ceil(60)
        );
        let mut fault = Self::new(zone, BreakKind::DsMatchesNoKey, cause, cure);
        fault.keys_cached_for = Some(Duration::from_secs(ttl.into()));
        fault
    }

    pub(crate) fn unsupported_ds(zone: &Name, algorithm: u8, digest: u8) -> Box<Self> {
        let cause = format!(
            "the DS record of {} uses algorithm {algorithm} with digest type {digest}, \
             which is not supported",
            spoken(zone)
        );
        let cure = "Sign the zone with algorithm 8, 13, 14 or 15, and publish a DS record \
                    with digest type 2";
        Self::new(zone, BreakKind::UnsupportedAlgorithm, cause, cure)
    }

    pub(crate) fn unsigned(zone: &Name, voucher: &str) -> Box<Self> {
        let name = spoken(zone);
        Self::new(
            zone,
            BreakKind::UnsignedUnderDs,
            format!("{name} is unsigned: it serves no keys, though {voucher} promises them"),
            format!("Turn DNSSEC signing for {name} back on, with the key that {voucher} names"),
        )
    }

    pub(crate) fn root_keys_withheld() -> Box<Self> {
        Self::new(
            &Name::root(),
            BreakKind::SignaturesStripped,
            "the resolver strips DNSSEC keys and signatures: it gave none for the root zone".into(),
            USE_ANOTHER_RESOLVER,
        )
    }

    /// The `record_type` records of `owner`, which `zone` should have signed, do not validate.
    pub(crate) fn flawed(
        zone: &Name,
        owner: &Name,
        record_type: RecordType,
        flaw: Flaw,
    ) -> Box<Self> {
        let signer = spoken(zone);
        let records = format!("the {record_type} records of {}", spoken(owner));
        let sign_again = format!("Have the operator of {signer} sign it again");
        let (kind, cause, cure) = match flaw {
            Flaw::NoSignature => (
                BreakKind::SignaturesStripped,
                format!("the resolver strips signatures: {records} came without any"),
                format!(
                    "{USE_ANOTHER_RESOLVER}; if that is done, check that {signer} is fully signed"
                ),
            ),
            Flaw::Expired(time) => (
                BreakKind::ExpiredSignatures,
                format!("the signatures of {signer} have expired: that on {records} at {time}"),
                format!(
                    "{sign_again} (in Route 53, check its key-signing key and that key's KMS key), \
                     and check this machine's clock"
                ),
            ),
            Flaw::NotYetValid(time) => (
                BreakKind::SignaturesNotYetValid,
                format!("the signature on {records} is not valid until {time}"),
                format!("Check this machine's clock, then that of the signer of {signer}"),
            ),
            Flaw::UnsupportedAlgorithm(number) => (
                BreakKind::UnsupportedAlgorithm,
                format!("{records} are signed with algorithm {number}, which is not supported"),
                format!("Sign {signer} with algorithm 8, 13, 14 or 15"),
            ),
            Flaw::UntrustedKey { signer: by, tag } => (
                BreakKind::BadSignatures,
                format!(
                    "{records} are signed by key {tag} of {by}, and by no key of {signer} \
                     that the chain vouches for"
                ),
                format!(
                    "If {signer} is changing its keys, wait out their TTL; if not, have its \
                     operator sign it with the key that its parent names"
                ),
            ),
            Flaw::Mismatch => (
                BreakKind::BadSignatures,
                format!("the signature on {records} is wrong: they were altered or badly signed"),
                format!("Try another resolver, and if that agrees have {signer} signed again"),
            ),
            Flaw::UnprovenWildcard => (
                BreakKind::BadSignatures,
                format!("{records} come from a wildcard, with no signed proof that it applies"),
                format!("Try another resolver, and if that agrees have {signer} signed again"),
            ),
        };
        // A stripped DS is no fault of the parent that signed it.
        let at = if kind == BreakKind::SignaturesStripped { owner } else { zone };
        Self::new(at, kind, cause, cure)
    }

    pub(crate) fn unanswered(name: &Name, record_type: RecordType, why: Unanswered) -> Box<Self> {
        let cause =
            format!("no answer came for the {record_type} records of {} ({why})", spoken(name));
        if why.lacks_edns() {
            let cause = format!("the resolver strips signatures, since it lacks EDNS ({why})");
            Self::new(name, BreakKind::SignaturesStripped, cause, USE_ANOTHER_RESOLVER)
        } else if !name.is_root() {
            let cure = "Check that the name's NS records lead to servers that host its zone, \
                        and that the resolvers in EKS_BROKER_DNS_RESOLVERS are up and can reach them";
            Self::new(name, BreakKind::NoAnswer, cause, cure)
        } else {
            let cure = "Check that EKS_BROKER_DNS_RESOLVERS names recursive resolvers that this \
                        machine can reach over UDP and TCP";
            Self::new(name, BreakKind::NoAnswer, cause, cure)
        }
    }

    pub(crate) fn no_such_zone(name: &Name, holder: &Name) -> Box<Self> {
        let child = spoken(name);
        let holder = spoken(holder);
        Self::new(
            name,
            BreakKind::NoSuchZone,
            format!("there is no zone {child}: it is not delegated from {holder}"),
            format!("Check the spelling, or add the zone's NS and DS records to {holder}"),
        )
    }

    pub(crate) fn no_record(name: &Name, holder: &Name, wanted: RecordType) -> Box<Self> {
        let cause = format!("{} has no {wanted} record in {}", spoken(name), spoken(holder));
        let cure = "Add the record; a resolver may remember the lack for some minutes";
        Self::new(name, BreakKind::NoRecord, cause, cure)
    }

    pub(crate) fn no_such_name(name: &Name, holder: &Name) -> Box<Self> {
        let missing = spoken(name);
        let holder = spoken(holder);
        Self::new(
            name,
            BreakKind::NoRecord,
            format!(
                "{missing} is not delegated from {holder}, and no record of it was found there"
            ),
            "Check the spelling; if the name is new, a resolver may remember its lack for some minutes",
        )
    }

    pub(crate) fn endless_alias(name: &Name) -> Box<Self> {
        Self::new(
            name,
            BreakKind::NoRecord,
            format!("the aliases from {} loop or go on too long", spoken(name)),
            "Point its CNAME record at a name that has an address",
        )
    }
}

fn spoken(name: &Name) -> String {
    if name.is_root() { "the root zone".to_owned() } else { plain(name) }
}

fn tags(tags: &[u16]) -> String {
    match tags {
        [] => "none".to_owned(),
        [tag] => format!("key tag {tag}"),
        _ => format!("key tags {}", tags.iter().join(", ")),
    }
}
