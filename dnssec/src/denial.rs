//! Reads the NSEC and NSEC3 records with which a zone says what it does not hold.

use hickory_proto::{
    dnssec::rdata::{NSEC, NSEC3},
    op::{Message, ResponseCode},
    rr::{DNSClass, Label, Name, Record, RecordData, RecordType},
};

use crate::signature::{RecordSet, Zone};

/// A denial takes three records at most, and hashing costs time (RFC 9276).
const MAX_RECORDS: usize = 8;
const MAX_ITERATIONS: u16 = 150;

/// What a name without a DS record is.
pub(crate) enum WithoutDs {
    Delegated,
    /// A name within the zone, one that only has names below it, or a missing one:
    /// Route 53 denies the last two in the same words.
    NotDelegated,
    /// Neither it nor anything below it exists.
    Missing,
    /// As under NSEC3 opt-out, where unsigned delegations are not listed.
    Unknown,
}

/// Takes the reply at its word, which is safe because the outcome vouches for nothing.
pub(crate) fn without_ds(reply: &Message, name: &Name) -> WithoutDs {
    // Before the response code, which for an alias speaks of its target.
    if RecordSet::find(&reply.answers, name, RecordType::CNAME).is_some() {
        return WithoutDs::NotDelegated;
    }
    if reply.metadata.response_code == ResponseCode::NXDomain {
        return WithoutDs::Missing;
    }
    match denials(reply).find_map(|record| lists_ns(record, name)) {
        Some(true) => WithoutDs::Delegated,
        Some(false) => WithoutDs::NotDelegated,
        None => WithoutDs::Unknown,
    }
}

/// Whether `zone` has signed that `name` does not exist, so that a wildcard may stand for it.
pub(crate) fn proves_absent(reply: &Message, name: &Name, zone: &Zone) -> bool {
    denials(reply).any(|record| {
        RecordSet::find(&reply.authorities, &record.name, record.record_type()).is_some_and(|set| {
            record.dns_class == DNSClass::IN
                && spans(record, name)
                && set.verify(zone).is_ok_and(|valid| valid.next_closer.is_none())
        })
    })
}

fn denials(reply: &Message) -> impl Iterator<Item = &Record> {
    reply
        .authorities
        .iter()
        .filter(|record| matches!(record.record_type(), RecordType::NSEC | RecordType::NSEC3))
        .take(MAX_RECORDS)
}

/// Whether `name` has NS records, if `record` tells.
fn lists_ns(record: &Record, name: &Name) -> Option<bool> {
    if let Some(nsec) = NSEC::try_borrow(&record.data) {
        if record.name == *name {
            return Some(nsec.type_set().contains(RecordType::NS));
        }
        // Every delegation has an NSEC record of its own.
        return between(&record.name, name, nsec.next_domain_name()).then_some(false);
    }
    let nsec3 = NSEC3::try_borrow(&record.data)?;
    (first_label(&record.name)? == hashed(name, nsec3)?)
        .then(|| nsec3.type_set().contains(RecordType::NS))
}

/// Whether `record` says that there is nothing at or below `name`.
fn spans(record: &Record, name: &Name) -> bool {
    if let Some(nsec) = NSEC::try_borrow(&record.data) {
        let next = nsec.next_domain_name();
        // A name with names below it exists, though it has no NSEC record.
        return between(&record.name, name, next) && !name.zone_of(next);
    }
    NSEC3::try_borrow(&record.data).is_some_and(|nsec3| {
        let next = nsec3.next_hashed_owner_name_base32();
        match (first_label(&record.name), hashed(name, nsec3), next) {
            // An opt-out span may hide an unsigned delegation.
            (Some(from), Some(hash), Some(to)) => !nsec3.opt_out() && between(&from, &hash, to),
            _ => false,
        }
    })
}

/// A zone's last span wraps round to its first name.
fn between<T: Ord>(from: &T, item: &T, to: &T) -> bool {
    if from < to { from < item && item < to } else { from < item || item < to }
}

fn first_label(name: &Name) -> Option<Label> {
    Label::from_raw_bytes(name.iter().next()?).ok()
}

/// The label under which a zone with the settings of `like` lists `name`.
fn hashed(name: &Name, like: &NSEC3) -> Option<Label> {
    if like.iterations() > MAX_ITERATIONS {
        return None;
    }
    let algorithm = like.hash_algorithm();
    let hash = algorithm.hash(like.salt(), name, like.iterations()).ok()?;
    // hickory offers its base32 only through a record.
    let record =
        NSEC3::try_new(algorithm, false, 0, Vec::new(), hash.as_ref().to_vec(), []).ok()?;
    record.next_hashed_owner_name_base32().cloned()
}
