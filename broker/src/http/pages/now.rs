//! The top of an instance's page: what is happening and how long is left, or what to do next.

use eks_broker_plans::StepState;
use maud::{Markup, html};
use serde_json::json;

use super::Reader;
use super::instance::InstancePage;
use super::parts::capitalized;
use super::tasks::{self, ADDRESSES, FIND_ADDRESS, Task};
use crate::model::{Dnssec, Kind, Phase};
use crate::text::word;

/// A notice tells of an operation that is blocked.
pub(super) fn happening(page: &InstancePage<'_>) -> Markup {
    let Some(status) = page.running().filter(|status| !status.is_blocked()) else {
        return html! {};
    };
    let steps = status.progress.as_ref().map_or(&[][..], |at| &at.steps);
    let done = steps.iter().filter(|step| step.state == StepState::Done).count();
    let description = status.describe();
    // The bar tells what the stage and the count before it would.
    let activity = status.progress.as_ref().and(description.split_once(": "));
    let activity = activity.map_or(&*description, |(_, activity)| activity);
    html! {
        section #now .notice.busy {
            div .title {
                h2 { (doing(status.kind)) }
                @if let Some(left) = page.time_left {
                    strong #time-left title="By this broker's past operations like it" { (left) }
                }
            }
            @if !steps.is_empty() { progress aria-label="Steps done" value=(done) max=(steps.len()) {} }
            p { bdi { (capitalized(activity)) } }
        }
    }
}

fn doing(kind: Kind) -> &'static str {
    match kind {
        Kind::Provision | Kind::Recover => "Creating the cluster",
        Kind::Update => "Updating the cluster",
        Kind::Upgrade => "Upgrading the cluster",
        Kind::Repair => "Repairing the cluster",
        Kind::Rename => "Tagging the cluster with its new name",
        Kind::Refresh => "Replacing the nodes",
        Kind::Hibernate => "Hibernating the cluster",
        Kind::Wake => "Waking the cluster",
        Kind::Domains => "Setting up its own host names",
        Kind::RollKey => "Rolling the zone's signing key",
        Kind::RetireZone => "Deleting the zone that it had in its warm pool",
        Kind::Deprovision | Kind::Sweep => "Deleting the cluster",
        Kind::Backup => "Taking a backup",
        Kind::Bind => "Making a key",
        Kind::Revoke | Kind::RevokeUnknown => "Revoking a key",
    }
}

pub(super) fn next(page: &InstancePage<'_>) -> Markup {
    let report = page.report;
    let is_ready = page.reader == Reader::Team && report.instance.phase == Phase::Ready
        // No key is given meanwhile.
        && report.current_health().is_none_or(|check| Dnssec::of(check) != Dnssec::Broken);
    let Some(spec) = report.cluster.spec.as_ref().filter(|spec| is_ready && !spec.hibernated)
    else {
        return html! {};
    };
    let name = word(report.name(), "NAME");
    let is_closed = spec.all_control_plane_ingress_cidrs().is_empty();
    let can_open = report.plan(page.catalog).is_some_and(|plan| plan.lets_update(ADDRESSES));
    let open = [
        Task("Find your public address.", FIND_ADDRESS.to_owned()),
        Task(
            "Let it reach the cluster. Put it in place of ADDRESS.",
            tasks::update(name, &json!({ADDRESSES: ["ADDRESS"]})),
        ),
    ];
    let open = open.into_iter().filter(|_| is_closed && can_open);
    html! {
        section #next .card {
            h2 { "What to do next" }
            p {
                "An Ingress for a host such as " code { "app." (report.domain()) }
                " gets its certificate and its DNS record by itself."
                " " (tasks::who_is_admitted(spec))
                @if name != report.name() { " Put the instance's name, in quotes, in place of NAME." }
            }
            details open[is_closed || page.keys.is_empty()] {
                summary { "Connect with kubectl" }
                (tasks::list(open.chain(tasks::connect(name))))
            }
        }
    }
}
