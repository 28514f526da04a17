//! The order in which a security group's rules change, so that no wanted traffic is cut.

use std::collections::BTreeSet;

use ipnet::IpNet;
use itertools::Itertools;

use super::security_rules::{Peer, Rule};

/// EC2's default quota, for each direction and each family of addresses.
const RULES_A_GROUP: usize = 60;

#[derive(Debug, PartialEq)]
pub(crate) enum Edit<'a> {
    Authorize(BTreeSet<&'a Rule>),
    Revoke(BTreeSet<&'a Rule>),
}

fn range(rule: &Rule) -> Option<IpNet> {
    match rule.peer {
        Peer::Range(range) => Some(range.into()),
        Peer::Ipv6Range(range) => Some(range.into()),
        Peer::Group(_) | Peer::PrefixList(_) => None,
    }
}

/// Whether some traffic may match both. A group's members can have any address.
fn overlap(a: &Rule, b: &Rule) -> bool {
    let ports = a.ports.zip(b.ports);
    let ranges = range(a).zip(range(b));
    ports.is_none_or(|(a, b)| a.0 <= b.1 && b.0 <= a.1)
        && ranges.is_none_or(|(a, b)| a.contains(&b) || b.contains(&a))
}

fn fit<'a>(rules: impl Iterator<Item = &'a Rule> + Clone) -> bool {
    let ipv4 = rules.clone().filter(|rule| !matches!(rule.peer, Peer::Ipv6Range(_)));
    let ipv6 = rules.filter(|rule| !matches!(rule.peer, Peer::Range(_)));
    ipv4.count().max(ipv6.count()) <= RULES_A_GROUP
}

/// A rule is revoked only once what replaces it exists. Where the old and the new do not fit
/// together, the rules that nothing replaces make room, and failing that one rule at a time.
pub(crate) fn edits<'a>(
    live: &[&'a Rule],
    mut missing: BTreeSet<&'a Rule>,
    mut surplus: BTreeSet<&'a Rule>,
) -> Vec<Edit<'a>> {
    let mut live = live.to_vec();
    let mut edits = Vec::new();
    while !surplus.is_empty() && !missing.is_empty() && !fit(live.iter().chain(&missing).copied()) {
        let is_awaited = |old: &&Rule| missing.iter().any(|new| overlap(old, new));
        let mut going: BTreeSet<_> =
            surplus.iter().copied().filter(|old| !is_awaited(old)).collect();
        if going.is_empty() {
            // First those that let an old rule go, and so give the room back.
            let in_order = missing.iter().copied().sorted_by_key(|rule| {
                let frees_room = surplus.iter().any(|old| overlap(old, rule));
                (!frees_room, range(rule).map(|range| range.prefix_len()))
            });
            let mut coming = BTreeSet::new();
            for rule in in_order {
                if fit(live.iter().copied().chain([rule])) {
                    live.push(rule);
                    missing.remove(rule);
                    coming.insert(rule);
                }
            }
            if !coming.is_empty() {
                edits.push(Edit::Authorize(coming));
                continue;
            }
            going.extend(surplus.first());
        }
        live.retain(|rule| !going.contains(rule));
        surplus.retain(|rule| !going.contains(rule));
        edits.push(Edit::Revoke(going));
    }
    edits.extend((!missing.is_empty()).then_some(Edit::Authorize(missing)));
    edits.extend((!surplus.is_empty()).then_some(Edit::Revoke(surplus)));
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(count: u8, prefix: u8) -> Vec<Rule> {
        let range = |n| format!("10.{n}.0.0/{prefix}").parse().unwrap();
        (0..count).map(|n| Rule::tcp(443, Peer::Range(range(n)))).collect()
    }

    /// How many of the old rules were at some time left with no rule for their traffic.
    fn cut_while_replacing(old: &[Rule], new: &[Rule]) -> usize {
        let mut live = old.iter().collect_vec();
        let mut cut = BTreeSet::new();
        for edit in edits(&live.clone(), new.iter().collect(), old.iter().collect()) {
            match edit {
                Edit::Authorize(rules) => live.extend(rules),
                Edit::Revoke(rules) => live.retain(|rule| !rules.contains(rule)),
            }
            assert!(live.len() <= RULES_A_GROUP);
            cut.extend(old.iter().filter(|old| !live.iter().any(|rule| overlap(old, rule))));
        }
        assert_eq!(BTreeSet::from_iter(live), new.iter().collect());
        cut.len()
    }

    #[test]
    fn no_rule_goes_before_its_replacement_unless_the_group_is_full() {
        assert_eq!(cut_while_replacing(&rules(2, 24), &rules(2, 16)), 0);
        assert_eq!(cut_while_replacing(&rules(58, 24), &rules(58, 16)), 0);
        assert_eq!(cut_while_replacing(&rules(60, 24), &rules(60, 16)), 1);
    }
}
