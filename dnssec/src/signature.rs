//! Verifies the signatures on one set of records (RFC 4035, section 5.3).

use hickory_proto::{
    dnssec::{
        Verifier,
        rdata::{DNSKEY, RRSIG},
    },
    rr::{DNSClass, Name, RData, Record, RecordData, RecordType, SerialNumber},
};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::plain;

/// Many keys and signatures that share a tag would otherwise cost minutes (CVE-2023-50387).
const MAX_VERIFICATIONS: usize = 8;

/// The clocks of a signer and of the broker may differ by this much, either way.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A zone, and those of its keys that the chain vouches for.
pub(crate) struct Zone {
    pub name: Name,
    pub keys: Vec<DNSKEY>,
}

/// The records of one name and type in a reply, and the signatures that claim to cover them.
pub(crate) struct RecordSet<'a> {
    pub owner: &'a Name,
    pub record_type: RecordType,
    records: Vec<Record>,
    signatures: Vec<&'a RRSIG>,
}

/// A signature that validated.
pub(crate) struct Valid {
    pub key_tag: u16,
    pub algorithm: &'static str,
    pub expires: Timestamp,
    /// For records made from a wildcard, the name that must be proved not to exist.
    pub next_closer: Option<Name>,
}

/// Why no signature validated. Of several flaws, the last in this order says the most.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flaw {
    NoSignature,
    UnsupportedAlgorithm(u8),
    UntrustedKey { signer: String, tag: u16 },
    Mismatch,
    UnprovenWildcard,
    NotYetValid(Timestamp),
    Expired(Timestamp),
}

impl<'a> RecordSet<'a> {
    pub(crate) fn find(
        section: &'a [Record],
        owner: &'a Name,
        record_type: RecordType,
    ) -> Option<Self> {
        let owned = section
            .iter()
            .filter(|record| record.name == *owner && record.dns_class == DNSClass::IN);
        // hickory's canonical order heeds TTLs and case, and keeps duplicates. RFC 4034's does not.
        let records: Vec<_> = owned
            .clone()
            .filter(|record| record.record_type() == record_type)
            .map(|record| Record::from_rdata(owner.clone(), 0, lower_case(&record.data)))
            .sorted()
            .dedup()
            .collect();
        let signatures = owned
            .filter_map(|record| RRSIG::try_borrow(&record.data))
            .filter(|signature| signature.input().type_covered == record_type)
            .collect();
        (!records.is_empty()).then_some(Self { owner, record_type, records, signatures })
    }

    pub(crate) fn data<T: RecordData + 'static>(&self) -> impl Iterator<Item = &T> {
        self.records.iter().filter_map(|record| T::try_borrow(&record.data))
    }

    /// One good signature is enough: during a rollover the others may be anything.
    pub(crate) fn verify(&self, zone: &Zone) -> Result<Valid, Flaw> {
        let now = Timestamp::now();
        let mut budget = MAX_VERIFICATIONS;
        let mut worst = Flaw::NoSignature;
        for signature in &self.signatures {
            match self.verify_one(signature, zone, now, &mut budget) {
                Ok(valid) => return Ok(valid),
                Err(flaw) => worst = worst.max(flaw),
            }
        }
        Err(worst)
    }

    fn verify_one(
        &self,
        signature: &RRSIG,
        zone: &Zone,
        now: Timestamp,
        budget: &mut usize,
    ) -> Result<Valid, Flaw> {
        let input = signature.input();
        if !input.algorithm.is_supported() {
            return Err(Flaw::UnsupportedAlgorithm(input.algorithm.into()));
        }
        let keys: Vec<_> = zone
            .keys
            .iter()
            .filter(|key| may_sign(key) && key.algorithm() == input.algorithm)
            .filter(|key| key_tag(key) == input.key_tag)
            .collect();
        if keys.is_empty() || input.signer_name != zone.name || !zone.name.zone_of(self.owner) {
            return Err(Flaw::UntrustedKey {
                signer: plain(&input.signer_name),
                tag: input.key_tag,
            });
        }
        let is_genuine = keys.into_iter().take(*budget).any(|key| {
            *budget -= 1;
            key.verify_rrsig(self.owner, DNSClass::IN, signature, self.records.iter()).is_ok()
        });
        if !is_genuine || input.num_labels < zone.name.num_labels() {
            return Err(Flaw::Mismatch);
        }
        let starts = nearest_time(input.sig_inception, now);
        let expires = nearest_time(input.sig_expiration, now);
        if expires + CLOCK_SKEW < now {
            return Err(Flaw::Expired(expires));
        }
        if now + CLOCK_SKEW < starts {
            return Err(Flaw::NotYetValid(starts));
        }
        let from_wildcard = input.num_labels < self.owner.num_labels();
        Ok(Valid {
            key_tag: input.key_tag,
            algorithm: input.algorithm.as_str(),
            expires,
            next_closer: from_wildcard
                .then(|| self.owner.trim_to(usize::from(input.num_labels) + 1)),
        })
    }
}

/// Of the types that are asked for, only these hold names and come several to a set.
fn lower_case(data: &RData) -> RData {
    let mut data = data.clone();
    match &mut data {
        RData::MX(mx) => mx.exchange = mx.exchange.to_lowercase(),
        RData::SRV(srv) => srv.target = srv.target.to_lowercase(),
        _ => {}
    }
    data
}

/// Ask this before using a key: hickory's debug build panics on an unsupported algorithm.
pub(crate) fn may_sign(key: &DNSKEY) -> bool {
    key.zone_key() && !key.revoke() && key.algorithm().is_supported()
}

pub(crate) fn key_tag(key: &DNSKEY) -> u16 {
    // Only a key too long for any message has no tag. Tags pick keys, and prove nothing.
    key.calculate_key_tag().unwrap_or_default()
}

/// A signature's times are seconds modulo 2^32, and mean the moment nearest to now.
fn nearest_time(time: SerialNumber, now: Timestamp) -> Timestamp {
    let ahead = time.get().wrapping_sub(now.as_second() as u32).cast_signed();
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(now.as_second() + i64::from(ahead))
}
