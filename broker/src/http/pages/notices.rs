//! What is wrong with an instance, and what its reader can do about each thing.

use eks_broker_plans::{ConditionKind, Drift as _};
use jiff::Timestamp;
use maud::{Markup, html};

use super::Reader;
use super::instance::InstancePage;
use super::parts::{Tone, capitalized, command};
use crate::model::{Dnssec, Drift, Event, Health, Kind, Phase, State, Status};
use crate::text::word;

struct Notice {
    tone: Tone,
    title: String,
    cause: String,
    advice: &'static str,
    command: Option<String>,
    /// What the command destroys.
    caution: Option<&'static str>,
}

impl Notice {
    fn new(tone: Tone, title: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            tone,
            title: title.into(),
            cause: cause.into(),
            advice: "",
            command: None,
            caution: None,
        }
    }

    fn advise(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    fn run(self, advice: &'static str, command: String) -> Self {
        Self { advice, command: Some(command), ..self }
    }
}

pub(super) fn all(page: &InstancePage<'_>) -> Markup {
    let latest = page.latest().map(|event| &event.status);
    let unresolved = page.latest().filter(|event| !is_resolved(page, event));
    // A later repair or rename does not finish what a failed update began.
    let mut statuses = page.events.iter().map(|event| &event.status);
    let update = statuses.find(|it| it.kind.is_update());
    let is_earlier = |it: &&Status| latest.is_some_and(|latest| latest.kind != it.kind);
    let failed_update = update.filter(is_earlier).filter(|_| page.report.update_failed);
    let notices = [
        unresolved.and_then(|event| operation(page, &event.status)),
        failed_update.and_then(|status| operation(page, status)),
        health(page),
        backups(page),
        chain(page),
        drift(page),
        revocations(page),
        support(page),
        upgrade(page),
    ];
    html! {
        @for notice in notices.into_iter().flatten() {
            section .notice.(notice.tone) data-key=(notice.title) {
                h2 { (notice.title) }
                p { bdi { (notice.cause) } }
                @if !notice.advice.is_empty() { p { (notice.advice) } }
                @if let Some(line) = &notice.command { (command(line)) }
                @if let Some(caution) = notice.caution { p { (caution) } }
            }
        }
    }
}

/// Whether a check has since found nothing left of what a failed operation was to do.
fn is_resolved(page: &InstancePage<'_>, event: &Event) -> bool {
    let is_later =
        |check: &&Health| event.finished_at.is_some_and(|end| end < check.drift_checked_at());
    page.report.current_health().filter(is_later).is_some_and(|check| match event.status.kind {
        Kind::Repair => Drift::of(check) == Drift::None,
        Kind::Rename => Drift::of(check) != Drift::Unknown && !check.drift.has_stale_tags(),
        Kind::Domains => Drift::of(check) != Drift::Unknown && !check.drift.has_domains_to_finish(),
        // No check tells whether the others' work is done.
        _ => false,
    })
}

fn cf(verb: &str, page: &InstancePage<'_>) -> String {
    format!("cf {verb} {}", word(page.report.name(), "NAME"))
}

const EMPTY_UPDATE: &str =
    "This can also replace nodes, and deletes whatever a failed update added.";

fn repair(page: &InstancePage<'_>, notice: Notice, advice: &'static str) -> Notice {
    match page.reader {
        Reader::Operator => {
            let cluster = &page.report.cluster.identity.name;
            notice.run(advice, format!("eks-broker repair {cluster}"))
        }
        Reader::Team => Notice {
            caution: Some(EMPTY_UPDATE),
            ..notice.run(advice, format!("{} -c '{{}}'", cf("update-service", page)))
        },
    }
}

fn operation(page: &InstancePage<'_>, status: &Status) -> Option<Notice> {
    let kind = capitalized(status.kind);
    if status.is_blocked() {
        let notice = Notice::new(Tone::Warn, format!("{kind} is blocked"), status.describe());
        return Some(match page.reader {
            _ if status.kind == Kind::RetireZone => notice.advise(
                "This is the zone that the cluster had in its warm pool, and is for the broker's operator to fix. The instance's own domain is not affected.",
            ),
            Reader::Operator => {
                let cluster = &page.report.cluster.identity.name;
                notice.run("To give it up instead:", format!("eks-broker cancel {cluster}"))
            }
            Reader::Team => {
                notice.advise("If it is not yours to fix, send this to the broker's operator.")
            }
        });
    }
    if status.state != State::Failed {
        return None;
    }
    let notice = Notice::new(Tone::Bad, format!("{kind} failed"), status.describe());
    Some(match status.kind {
        Kind::Provision => notice.run(
            "Anything that was built stays, and bills, until you delete the instance, which destroys all of it. Then create it again.",
            cf("delete-service", page),
        ),
        Kind::Deprovision => notice.run(
            "Once the cause is fixed, delete it again. The deletion goes on from where it stopped.",
            cf("delete-service", page),
        ),
        Kind::Repair => repair(page, notice, "Once the cause is fixed, repair it again."),
        Kind::Rename => notice.advise("The name is stored. Its tags are tried again after the next check."),
        Kind::Refresh => notice.advise("It is tried again in the next maintenance window."),
        Kind::Domains => notice.advise("Names that were served still are. It is tried again after the next check."),
        Kind::RollKey => notice.advise("Stopping does no harm to the zone. The broker takes the roll up again by itself."),
        Kind::RetireZone => notice.advise("The instance's own domain is not affected. It is tried again after a scheduled check."),
        Kind::Hibernate | Kind::Wake => notice.advise("The schedule tries again in half an hour. An update that names hibernated overrules it."),
        Kind::Update | Kind::Upgrade => notice.advise(
            "The instance keeps its earlier plan and parameters. Fix the cause, which may be in the request, and send it again.",
        ),
        // None of these is shown here, or can fail.
        Kind::Backup | Kind::Sweep | Kind::Bind | Kind::Revoke | Kind::RevokeUnknown | Kind::Recover => notice,
    })
}

fn health(page: &InstancePage<'_>) -> Option<Notice> {
    let first = page
        .report
        .current_health()?
        .unhealthy_conditions()
        .find(|it| it.kind != ConditionKind::Backups)?;
    let cause = format!("{}: {}.", capitalized(first.kind), first.message.trim_end_matches('.'));
    Some(Notice::new(Tone::Bad, "The cluster is unhealthy", cause).advise(
        "Its sites may not answer. Health, below, has each part. If there is drift too, put that back first.",
    ))
}

fn backups(page: &InstancePage<'_>) -> Option<Notice> {
    let mut unhealthy = page.report.current_health()?.unhealthy_conditions();
    let condition = unhealthy.find(|it| it.kind == ConditionKind::Backups)?;
    let cause = format!("{}.", condition.message.trim_end_matches('.'));
    let notice = Notice::new(Tone::Bad, "Its backups need attention", cause);
    Some(match page.reader {
        Reader::Operator => {
            let take = format!("eks-broker backups {} --take", page.report.cluster.identity.name);
            notice.run("Once the cause is fixed, take one now:", take)
        }
        Reader::Team => {
            notice.advise("Its sites are not affected. Send this to the broker's operator.")
        }
    })
}

fn chain(page: &InstancePage<'_>) -> Option<Notice> {
    let check = page.report.current_health()?;
    let broken = check.chain.broken.as_ref()?;
    Some(match Dnssec::of(check) {
        Dnssec::Unknown => {
            Notice::new(Tone::Warn, "The chain of trust could not be checked", broken.to_string())
        }
        _ => Notice::new(Tone::Bad, "The chain of trust is broken", broken.to_string())
            .advise("Its sites may not resolve: resolvers that validate refuse every name in its domain. No new binding is given until the chain holds again. Existing bindings still work. The parent zone is the broker's operator's to fix."),
    })
}

fn drift(page: &InstancePage<'_>) -> Option<Notice> {
    // It is being put back, and the advice would be to start that again.
    if page.running().is_some_and(|status| status.kind.intent().is_some()) {
        return None;
    }
    let cause =
        "The latest check found that it differs from what was asked for. Drift, below, lists how.";
    let notice = |tone| Notice::new(tone, "The cluster has drifted", cause);
    match Drift::of(page.report.current_health()?) {
        Drift::None | Drift::Unknown => None,
        Drift::Repairable => Some(repair(page, notice(Tone::Warn), "To put it back:")),
        Drift::Widened => Some(notice(Tone::Warn).advise("No repair takes away access that someone else gave.")),
        Drift::Refused => Some(repair(page, notice(Tone::Bad), "Fix what is refused, and then:")),
        Drift::Lost => Some(notice(Tone::Bad).advise(
            "Something that held data is gone, and no repair makes another. Restore it, or create a new instance.",
        )),
    }
}

fn revocations(page: &InstancePage<'_>) -> Option<Notice> {
    let lives = page.report.instance.phase != Phase::Deleted;
    let mut statuses = page.events.iter().map(|event| &event.status).filter(|_| lives);
    let pending = statuses.find(|one| one.kind.revokes() && one.state == State::Running)?;
    let title = "A deleted binding's token may still work";
    let advice = "The broker keeps trying, and revokes it as soon as it can reach the cluster.";
    Some(Notice::new(Tone::Warn, title, capitalized(pending.describe())).advise(advice))
}

fn support(page: &InstancePage<'_>) -> Option<Notice> {
    let cause = page.report.support_notice(Timestamp::now())?;
    Some(Notice::new(Tone::Warn, "This Kubernetes version needs an upgrade", cause))
}

fn upgrade(page: &InstancePage<'_>) -> Option<Notice> {
    page.report.available_upgrade(page.catalog)?;
    let cause = "The plan has moved on since this instance was last brought up to date.";
    let notice = Notice::new(Tone::Busy, "An upgrade is available", cause);
    (page.report.instance.phase == Phase::Ready).then(|| {
        notice.run(
            "Upgrading may replace pods and nodes, and removes what the plan no longer has.",
            cf("upgrade-service", page),
        )
    })
}
