//! `/admin`: every instance, with those that need attention first.

use std::cmp::Reverse;

use eks_broker_catalog::Catalog;
use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{Badge, Tone, kubernetes_version, org_and_space, plan_name, query, table};
use super::{Frame, Reader, Refresh};
use crate::model::{Dnssec, Drift, Event, InstanceReport, Status, WarmPool};

const COLUMNS: [&str; 7] = ["Instance", "Plan", "Kubernetes", "State", "Health", "Drift", "DNSSEC"];

struct Row<'a> {
    report: &'a InstanceReport,
    running: Option<&'a Status>,
    revocations: usize,
    support_ends: bool,
    state: Badge,
    health: Option<Badge>,
    drift: Option<Badge>,
    chain: Option<Badge>,
}

pub(super) fn fleet(
    fleet: &[InstanceReport],
    running: &[Event],
    pools: &[WarmPool],
    catalog: &Catalog,
) -> Markup {
    let mut rows: Vec<_> = fleet.iter().map(|one| Row::new(one, running)).collect();
    rows.sort_by_key(|row| Reverse(row.tone()));
    let troubled = rows.iter().filter(|row| row.tone() >= Tone::Warn).count();
    let busy = rows.iter().filter(|row| row.running.is_some()).count();
    let refilling = pools.iter().flat_map(|pool| &pool.members).any(|member| member.busy);
    let frame = Frame {
        title: "Instances",
        root: "",
        reader: Reader::Operator,
        refresh: Refresh::when(busy > 0 || refilling),
    };
    frame.around(html! {
        h1 { "Instances" }
        dl .totals {
            @for (what, count) in [("In all", rows.len()), ("In progress", busy), ("Need attention", troubled)] {
                div .card { dt { (what) } dd { (count) } }
            }
        }
        section .card {
            @if rows.is_empty() {
                p { "There are none yet. " a href="docs" { "The plans" } " say how to create one." }
            } @else {
                (table("Instances", &COLUMNS, html! { @for row in &rows { (row.render(catalog)) } }))
            }
        }
        @for pool in pools { (super::warm_pools::pool(pool)) }
    })
}

impl<'a> Row<'a> {
    fn new(report: &'a InstanceReport, running: &'a [Event]) -> Self {
        let own = || running.iter().filter(|event| event.instance_id.as_ref() == Some(&report.id));
        let running = own().find(|event| event.binding_id.is_none()).map(|event| &event.status);
        let check = report.current_health();
        Self {
            report,
            running,
            revocations: own().filter(|one| one.status.kind.revokes()).count(),
            support_ends: report.support_notice(Timestamp::now()).is_some(),
            state: Badge::of_instance(report, running),
            health: check.map(|check| Badge::of_health(check.status())),
            drift: check.map(|check| Badge::of_drift(Drift::of(check))),
            chain: check.map(|check| Badge::of_chain(Dnssec::of(check))),
        }
    }

    fn tone(&self) -> Tone {
        let least = if self.revocations > 0 || self.support_ends {
            self.state.0.max(Tone::Warn)
        } else {
            self.state.0
        };
        let checks = self.health.iter().chain(&self.drift).chain(&self.chain);
        checks.map(|badge| badge.0).fold(least, Tone::max)
    }

    fn render(&self, catalog: &Catalog) -> Markup {
        let report = self.report;
        html! {
            tr {
                th .name scope="row" {
                    a href={ "admin/instance" (query(&[("id", &report.id)])) } { bdi { (report.name()) } }
                    small { (org_and_space(report)) }
                }
                td .whole {
                    (plan_name(report, catalog))
                    @if report.available_upgrade(catalog).is_some() { small { "Upgrade available" } }
                }
                td .whole {
                    (kubernetes_version(report))
                    @if self.support_ends { small .warn { "Support ending" } }
                }
                td .state {
                    (self.state)
                    @if let Some(status) = self.running { small .brief { (status.describe()) } }
                    @if self.revocations > 0 { small .warn { "Pending revocations: " (self.revocations) } }
                }
                @for badge in [&self.health, &self.drift, &self.chain] {
                    td { @if let Some(badge) = badge { (badge) } @else { "–" } }
                }
            }
        }
    }
}
