//! The walk from a trust anchor down to a name, one label at a time.
//!
//! It stops at the first broken link, and asks nothing below it: a resolver would remember
//! the "no" after the zone is fixed.

use hickory_proto::{
    dnssec::{
        DigestType, Verifier,
        rdata::{DNSKEY, DS},
    },
    op::Message,
    rr::{Name, RecordType, rdata::CNAME},
};
use itertools::Itertools;

use crate::{
    Chain, Link,
    anchor::Anchors,
    denial::{self, WithoutDs},
    failure::Failure,
    plain,
    resolvers::Session,
    signature::{Flaw, RecordSet, Zone, key_tag, may_sign},
};

const MAX_ALIASES: usize = 8;
/// Far more keys or DS records than any rollover needs. It bounds the work of pairing them.
const MAX_KEYS: usize = 32;
/// What is tried, in turn, to show that a name within a zone exists.
const COMMON_TYPES: [RecordType; 5] =
    [RecordType::A, RecordType::AAAA, RecordType::TXT, RecordType::MX, RecordType::SRV];

type Result<T> = std::result::Result<T, Box<Failure>>;

/// The record in which a chain must end.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Zone,
    /// A or AAAA.
    Address(RecordType),
    AnyRecord,
}

/// Where a descent ended.
struct Holder {
    zone: Zone,
    /// The zone said that the name does not exist.
    denies_name: bool,
}

enum Found {
    Records,
    Alias(Name),
    Nothing,
}

pub(crate) struct Walk<'a> {
    anchors: &'a Anchors,
    pub session: Session,
    links: Vec<Link>,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(anchors: &'a Anchors, session: Session) -> Self {
        Self { anchors, session, links: Vec::new() }
    }

    pub(crate) async fn run(&mut self, name: &Name, goal: Goal) -> Chain {
        let outcome = match goal {
            Goal::Zone => self.reach_zone(name).await,
            Goal::Address(kind) => self.reach_address(name, kind).await,
            Goal::AnyRecord => self.reach_any_record(name).await,
        };
        Chain {
            links: std::mem::take(&mut self.links),
            broken: outcome.err().map(|fault| fault.into_break(name)),
        }
    }

    async fn reach_zone(&mut self, name: &Name) -> Result<()> {
        let Holder { zone, .. } = self.descend(name).await?;
        if zone.name != *name {
            return Err(Failure::no_such_zone(name, &zone.name));
        }
        self.check_soa(&zone).await
    }

    async fn reach_address(&mut self, name: &Name, kind: RecordType) -> Result<()> {
        let mut current = name.clone();
        for _ in 0..=MAX_ALIASES {
            let Holder { zone, denies_name } = self.descend(&current).await?;
            if denies_name {
                return Err(Failure::no_such_name(&current, &zone.name));
            }
            match self.look_up(&zone, &current, kind).await? {
                Found::Records => return Ok(()),
                Found::Alias(target) => current = target,
                Found::Nothing => {
                    return Err(Failure::no_record(&current, &zone.name, kind));
                }
            }
        }
        Err(Failure::endless_alias(name))
    }

    async fn reach_any_record(&mut self, name: &Name) -> Result<()> {
        let Holder { zone, denies_name } = self.descend(name).await?;
        if zone.name == *name {
            return self.check_soa(&zone).await;
        }
        if !denies_name {
            for record_type in COMMON_TYPES {
                match self.look_up(&zone, name, record_type).await? {
                    Found::Records | Found::Alias(_) => return Ok(()),
                    Found::Nothing => {}
                }
            }
        }
        Err(Failure::no_such_name(name, &zone.name))
    }

    /// Finds the zone that holds `name`, and validates its keys.
    async fn descend(&mut self, name: &Name) -> Result<Holder> {
        let mut zone = self.enter_anchor(name).await?;
        let mut denies_name = false;
        for depth in zone.name.iter().len() + 1..=name.iter().len() {
            let child = name.trim_to(depth);
            let reply = self.ask(&child, RecordType::DS).await?;
            if let Some(ds) = RecordSet::find(&reply.answers, &child, RecordType::DS) {
                self.accept(&ds, &zone, &reply)?;
                zone = self.enter_child(&ds).await?;
                continue;
            }
            let is_delegated = match denial::without_ds(&reply, &child) {
                WithoutDs::Delegated => true,
                WithoutDs::NotDelegated => false,
                WithoutDs::Unknown => {
                    let reply = self.ask(&child, RecordType::SOA).await?;
                    RecordSet::find(&reply.answers, &child, RecordType::SOA).is_some()
                }
                WithoutDs::Missing => {
                    denies_name = true;
                    break;
                }
            };
            if is_delegated {
                return Err(Failure::no_ds(&child, &zone.name));
            }
        }
        Ok(Holder { zone, denies_name })
    }

    async fn enter_anchor(&mut self, below: &Name) -> Result<Zone> {
        let anchor = self.anchors.covering(below);
        let (name, trusted) = anchor.ok_or_else(|| Failure::no_anchor(below))?;
        let reply = self.ask(name, RecordType::DNSKEY).await?;
        let Some(keys) = RecordSet::find(&reply.answers, name, RecordType::DNSKEY) else {
            return Err(if name.is_root() {
                Failure::root_keys_withheld()
            } else {
                Failure::unsigned(name, "the trust anchor")
            });
        };
        let is_trusted = |key: &DNSKEY| trusted.iter().any(|t| t.public_key() == key.public_key());
        self.enter(&keys, &reply, is_trusted)?.ok_or_else(|| {
            let trusted = trusted.iter().map(|key| key_tag(key)).collect_vec();
            Failure::anchor_matches_no_key(name, &trusted, &key_tags(&keys))
        })
    }

    async fn enter_child(&mut self, ds_set: &RecordSet<'_>) -> Result<Zone> {
        let name = ds_set.owner;
        let usable = usable_ds(ds_set)?;
        let reply = self.ask(name, RecordType::DNSKEY).await?;
        let keys = RecordSet::find(&reply.answers, name, RecordType::DNSKEY)
            .ok_or_else(|| Failure::unsigned(name, "its DS record"))?;
        let is_named = |key: &DNSKEY| {
            usable.iter().any(|ds| {
                ds.key_tag() == key_tag(key)
                    && ds.algorithm() == key.algorithm()
                    && ds.covers(name, key).unwrap_or(false)
            })
        };
        let ttl = reply.answers.iter().map(|record| record.ttl).max().unwrap_or_default();
        self.enter(&keys, &reply, is_named)?.ok_or_else(|| {
            Failure::ds_matches_no_key(name, &key_tags(ds_set), &key_tags(&keys), ttl)
        })
    }

    /// Trusts all of a zone's keys, once one that is vouched for has signed them.
    /// `None` if no key is vouched for.
    fn enter(
        &mut self,
        keys: &RecordSet<'_>,
        reply: &Message,
        is_vouched_for: impl Fn(&DNSKEY) -> bool,
    ) -> Result<Option<Zone>> {
        let usable = || keys.data().filter(|key| may_sign(key)).take(MAX_KEYS);
        let mut zone = Zone {
            name: keys.owner.clone(),
            keys: usable().filter(|key| is_vouched_for(key)).cloned().collect(),
        };
        if zone.keys.is_empty() {
            return Ok(None);
        }
        self.accept(keys, &zone, reply)?;
        zone.keys = usable().cloned().collect();
        Ok(Some(zone))
    }

    async fn check_soa(&mut self, zone: &Zone) -> Result<()> {
        match self.look_up(zone, &zone.name, RecordType::SOA).await? {
            Found::Records => Ok(()),
            _ => Err(Failure::no_record(&zone.name, &zone.name, RecordType::SOA)),
        }
    }

    async fn look_up(&mut self, zone: &Zone, name: &Name, wanted: RecordType) -> Result<Found> {
        let reply = self.ask(name, wanted).await?;
        let find = |record_type| RecordSet::find(&reply.answers, name, record_type);
        let Some(set) = find(wanted).or_else(|| find(RecordType::CNAME)) else {
            return Ok(Found::Nothing);
        };
        self.accept(&set, zone, &reply)?;
        Ok(alias_target(&set).map_or(Found::Records, Found::Alias))
    }

    /// Adds `set` to the chain, if `zone` has signed it.
    fn accept(&mut self, set: &RecordSet<'_>, zone: &Zone, reply: &Message) -> Result<()> {
        let flawed = |flaw| Failure::flawed(&zone.name, set.owner, set.record_type, flaw);
        let valid = set.verify(zone).map_err(flawed)?;
        // A wildcard's signature fits any name, even one that has records of its own.
        if let Some(name) = &valid.next_closer
            && (set.record_type == RecordType::DS || !denial::proves_absent(reply, name, zone))
        {
            return Err(flawed(Flaw::UnprovenWildcard));
        }
        let link = Link {
            name: plain(set.owner),
            record_type: set.record_type.to_string(),
            key_tags: key_tags(set),
            alias_of: alias_target(set).as_ref().map(plain),
            signer: plain(&zone.name),
            signer_key_tag: valid.key_tag,
            algorithm: valid.algorithm.to_owned(),
            expires: valid.expires,
        };
        // The way to an alias's target starts at the anchor again.
        let is_same = |old: &Link| old.name == link.name && old.record_type == link.record_type;
        if !self.links.iter().any(is_same) {
            self.links.push(link);
        }
        Ok(())
    }

    async fn ask(&mut self, name: &Name, record_type: RecordType) -> Result<Message> {
        let reply = self.session.ask(name, record_type).await;
        reply.map_err(|why| Failure::unanswered(name, record_type, why))
    }
}

fn usable_ds<'a>(set: &'a RecordSet<'_>) -> Result<Vec<&'a DS>> {
    let (mut usable, unsupported): (Vec<&DS>, Vec<&DS>) = set
        .data::<DS>()
        .partition(|ds| ds.algorithm().is_supported() && ds.digest_type().is_supported());
    if let ([], [ds, ..]) = (usable.as_slice(), unsupported.as_slice()) {
        let algorithm = ds.algorithm().into();
        let digest = ds.digest_type().into();
        return Err(Failure::unsupported_ds(set.owner, algorithm, digest));
    }
    // SHA-1 counts only where there is nothing stronger (RFC 4509, section 3).
    if usable.iter().any(|ds| ds.digest_type() != DigestType::SHA1) {
        usable.retain(|ds| ds.digest_type() != DigestType::SHA1);
    }
    usable.truncate(MAX_KEYS);
    Ok(usable)
}

fn key_tags(set: &RecordSet<'_>) -> Vec<u16> {
    let tags = set.data().map(key_tag).chain(set.data().map(DS::key_tag));
    tags.sorted().dedup().take(MAX_KEYS).collect()
}

fn alias_target(set: &RecordSet<'_>) -> Option<Name> {
    let alias = set.data::<CNAME>().next()?;
    Some(alias.0.to_lowercase())
}
