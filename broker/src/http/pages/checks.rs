//! What an instance's latest check found: its health, the chain of trust link by link, and drift.

use eks_broker_dnssec::Link;
use eks_broker_plans::ProblemKind;
use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{Badge, Tone, capitalized, in_words, table, time};
use crate::model::{Dnssec, Drift, Health};

pub(super) fn health(check: Option<&Health>) -> Markup {
    section(
        "health",
        "Health",
        check,
        |check| check.checked_at,
        |check| {
            let rows = html! {
                @for condition in &check.conditions {
                    tr data-key=(condition.kind) {
                        th .whole scope="row" { (in_words(condition.kind).replace("Dns", "DNS")) }
                        td { (Badge::of_health(condition.status)) }
                        td .prose { bdi { (capitalized(&condition.message)) } }
                    }
                }
            };
            let body = html! {
                (table("Health", &["Part", "State", "Details"], rows))
                p { a href="../troubleshooting" { "My site does not answer" } }
            };
            (Badge::of_health(check.status()), body)
        },
    )
}

pub(super) fn chain(check: Option<&Health>) -> Markup {
    section(
        "chain",
        "Chain of trust",
        check,
        |check| check.checked_at,
        |check| {
            let links = html! {
                ol .chain {
                    @for link in &check.chain.links {
                        li .good {
                            span { strong { (zone(&link.name)) } " " code { (link.record_type) } " " (role(link)) }
                            small {
                                "Signed by key " (link.signer_key_tag) " of " (zone(&link.signer))
                                " with " (link.algorithm) ", valid until " (time(link.expires))
                            }
                        }
                    }
                    @if let Some(broken) = &check.chain.broken {
                        li .bad {
                            span { strong { "Broken here: " } (broken.cause) "." }
                            small { (broken.cure) "." }
                        }
                    }
                }
            };
            (Badge::of_chain(Dnssec::of(check)), links)
        },
    )
}

fn zone(name: &str) -> &str {
    if name == "." { "the root" } else { name }
}

fn role(link: &Link) -> String {
    let keys = match &link.key_tags[..] {
        [tag] => format!("key {tag}"),
        tags => format!("keys {}", tags.iter().join(", ")),
    };
    match &*link.record_type {
        "DNSKEY" => format!("publishes {keys}"),
        "DS" => format!("vouches for {keys}"),
        _ => "validates".to_owned(),
    }
}

pub(super) fn drift(check: Option<&Health>) -> Markup {
    section("drift", "Drift", check, Health::drift_checked_at, |check| {
        let row = |step: &str, badge: Badge, text: &str| {
            html! { tr { th scope="row" { code { (step) } } td { (badge) } td .prose { bdi { (text) } } } }
        };
        let rows = html! {
            @for problem in &check.drift.problems {
                @let drift = match problem.kind {
                    ProblemKind::Lost => Drift::Lost,
                    ProblemKind::Refused => Drift::Refused,
                    ProblemKind::Widened => Drift::Widened,
                    ProblemKind::Unknown => Drift::Unknown,
                };
                (row(&problem.step, Badge::of_drift(drift), &problem.message))
            }
            @for change in &check.drift.changes {
                (row(&change.step, Badge(Tone::Warn, "Repairable"), &capitalized(&change.summary)))
            }
        };
        let found = if check.drift.is_clean() {
            html! { p { "The cluster is as it was asked for." } }
        } else {
            table("Drift", &["Step", "Finding", "Details"], rows)
        };
        (Badge::of_drift(Drift::of(check)), found)
    })
}

fn section(
    id: &str,
    title: &str,
    check: Option<&Health>,
    checked_at: fn(&Health) -> Timestamp,
    show: impl Fn(&Health) -> (Badge, Markup),
) -> Markup {
    html! {
        @if let Some(check) = check {
            @let (badge, body) = show(check);
            section .card id=(id) {
                div .title { h2 { (title) } (badge) span .aside { "Checked " (time(checked_at(check))) } }
                (body)
            }
        }
    }
}
