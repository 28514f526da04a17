//! One instance's page: for an operator under `/admin`, and for its team as a dashboard.

use eks_broker_catalog::Catalog;
use eks_broker_plans::Backup;
use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{
    Badge, capitalized, duration, kubernetes_version, name, plan_name, query, table, time,
};
use super::{
    Frame, Reader, Refresh, access, backups, checks, costs, domains, hibernation, notices, now,
    timeline,
};
use crate::model::{
    BindingId, BindingReport, Event, InstanceReport, Phase, Quote, Standing, State, Status,
    TimeLeft,
};

/// How many of a cluster's operations are shown, and how many of its bindings'.
pub(super) const HISTORY: i64 = 20;

/// The latest operation on the cluster itself.
pub(super) fn latest(newest_first: &[Event]) -> Option<&Event> {
    newest_first.iter().find(|it| it.status.kind.leads_a_page())
}

pub(super) struct InstancePage<'a> {
    pub report: &'a InstanceReport,
    /// Newest first.
    pub events: &'a [Event],
    /// The operation whose timeline was asked for.
    pub chosen: Option<&'a str>,
    pub backups: &'a [Backup],
    /// The bindings that may work now, oldest first.
    pub keys: &'a [BindingReport],
    /// `None` unless it is being created or is in use.
    pub quote: Option<&'a Quote>,
    pub time_left: Option<TimeLeft>,
    pub catalog: &'a Catalog,
    pub reader: Reader,
}

impl InstancePage<'_> {
    pub(super) fn render(&self) -> Markup {
        let report = self.report;
        let running = self.running();
        let chosen = self.events.iter().find(|event| Some(&*event.id) == self.chosen);
        let frame = Frame {
            title: report.name(),
            root: "../",
            reader: self.reader,
            refresh: Refresh::when(running.is_some()),
        };
        let check = report.current_health();
        frame.around(html! {
            div .title.heading {
                h1 { (name(report.name())) }
                (Badge::of_instance(Standing::of(report, running)))
            }
            p .lead { (name(report.organization())) " / " (name(report.space())) }
            (now::happening(self))
            div #notices { (notices::all(self)) }
            (hibernation::asleep(self))
            (now::next(self))
            (self.facts())
            (access::section(self))
            @if let Some(event) = chosen.or(self.latest()) { (timeline::section(event, Timestamp::now())) }
            @if let Some(quote) = self.quote {
                section #cost .card { h2 { "Cost" } (costs::whole(quote)) }
            }
            (domains::section(check))
            (checks::health(check))
            (backups::section(self))
            (checks::chain(check))
            (checks::drift(check))
            (self.history())
        })
    }

    pub(super) fn latest(&self) -> Option<&Event> {
        latest(self.events)
    }

    pub(super) fn running(&self) -> Option<&Status> {
        self.latest().map(|event| &event.status).filter(|status| status.state == State::Running)
    }

    fn facts(&self) -> Markup {
        let report = self.report;
        let cluster = &report.cluster.identity;
        let protected = report.cluster.is_protected();
        let phase = report.instance.phase;
        let deleted_at =
            self.latest().and_then(|it| it.finished_at).filter(|_| phase == Phase::Deleted);
        let fact = |label: &str, value: Markup| html! { div data-key=(label) { dt { (label) } dd { (value) } } };
        html! {
            dl #facts .card.facts {
                (fact("Plan", html! { (plan_name(report, self.catalog)) }))
                @if phase.is_in_use() { (fact("Kubernetes", html! { (kubernetes_version(report)) })) }
                (fact("Domain", html! { (report.domain()) }))
                @if let Some(quote) = self.quote { (fact("Cost", costs::brief(quote))) }
                (fact("Cluster", html! { (cluster.name) }))
                @if !cluster.location.is_in_broker_account() { (fact("Account", html! { (cluster.location.account) })) }
                (fact("Region", html! { (cluster.location.region) }))
                (fact("Created", time(report.created_at)))
                @if let Some(at) = deleted_at { (fact("Deleted", time(at))) }
                @if let Some(at) = report.next_scheduled_change(Timestamp::now()).filter(|_| !report.is_hibernated()) { (fact("Hibernates at", time(at))) }
                @if let Some(opens) = report.window_opens_at.filter(|_| phase.is_in_use()) { (fact("Next new nodes", time(opens))) }
                @if let Some(key) = report.current_health().and_then(|it| it.signing_key) { (fact("Signing key made", time(key.created_at))) }
                @if phase.is_in_use() { (fact("Deletion protection", html! { @if protected { "On" } @else { "Off" } })) }
                (fact("Instance id", name(&report.id)))
            }
        }
    }

    fn history(&self) -> Markup {
        let rows = html! {
            @for event in self.events {
                tr data-key=(event.id) {
                    th .whole scope="row" {
                        @if event.status.progress.is_some() {
                            a href={ (self.link_to(event)) "#timeline" } { (capitalized(event.status.kind)) }
                        } @else {
                            (capitalized(event.status.kind))
                        }
                        small { (time(event.requested_at)) }
                    }
                    td { (Badge::of_operation(&event.status)) }
                    td .whole.absent[event.finished_at.is_none()] data-label="Took" {
                        @if let Some(end) = event.finished_at { (duration(end.duration_since(event.requested_at))) }
                    }
                    td .prose {
                        bdi { (event.status.describe()) }
                        @for value in self.changed_values(event) { small { bdi { (value) } } }
                        @if self.reader == Reader::Operator {
                            @if let Some(id) = event.binding_id.as_ref().filter(|id| **id != BindingId::none()) { small { "Binding " (name(id)) } }
                            @if let Some(who) = &event.requested_by { small { "Asked for by " (name(who)) } }
                        }
                    }
                }
            }
        };
        html! {
            section #history .card {
                h2 { "History" }
                (table("History", &["Operation", "State", "Took", "Details"], rows))
                @if self.events.len() >= HISTORY as usize {
                    p .muted { "Only the latest " (HISTORY) " operations on the cluster are shown, and as many on its bindings." }
                }
            }
        }
    }

    /// A dashboard needs no login, so it only names what a plan may keep to itself.
    fn changed_values(&self, event: &Event) -> Vec<String> {
        let lines = event.changed_values.iter().map(|value| match value.private_setting() {
            Some(setting) if self.reader == Reader::Team => format!("{setting}: changed"),
            _ => value.to_string(),
        });
        lines.dedup().collect()
    }

    fn link_to(&self, event: &Event) -> String {
        match self.reader {
            Reader::Operator => query(&[("id", &self.report.id), ("operation", &event.id)]),
            Reader::Team => query(&[("operation", &event.id)]),
        }
    }
}
