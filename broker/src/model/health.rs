//! An instance's latest check in one word each, so that the pages and the metrics agree.

use eks_broker_plans::trust::{BreakKind, Chain};
use eks_broker_plans::{ConditionStatus, ProblemKind};
use jiff::Timestamp;

use crate::model::InstanceReport;
use crate::model::{Health, Phase, State, Status};
use crate::text;

/// The worst that a check found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Drift {
    None,
    /// Something could not be checked.
    Unknown,
    Repairable,
    /// Someone else gave access, which only they can take away.
    Widened,
    /// A repair would be refused until the cause is mended.
    Refused,
    /// Something that held data is gone.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Dnssec {
    Secure,
    /// The resolvers gave no answer, or one without its signatures.
    Unknown,
    Broken,
}

impl Drift {
    pub(crate) fn of(health: &Health) -> Self {
        let found = |kind| health.drift.problems.iter().any(|one| one.kind == kind);
        if found(ProblemKind::Lost) {
            Self::Lost
        } else if found(ProblemKind::Refused) {
            Self::Refused
        } else if found(ProblemKind::Widened) {
            Self::Widened
        } else if health.is_repairable() {
            Self::Repairable
        } else if found(ProblemKind::Unknown) {
            Self::Unknown
        } else {
            Self::None
        }
    }
}

impl Dnssec {
    pub(crate) fn of(health: &Health) -> Self {
        Self::of_chain(&health.chain)
    }

    pub(crate) fn of_chain(chain: &Chain) -> Self {
        match chain.broken.as_ref().map(|broken| broken.kind) {
            None => Self::Secure,
            Some(BreakKind::NoAnswer | BreakKind::SignaturesStripped) => Self::Unknown,
            Some(_) => Self::Broken,
        }
    }
}

/// The worst status, when it was found, and what each condition that is not healthy says.
pub(crate) fn health_in_words(health: &Health) -> String {
    let troubles = (health.conditions.iter()).filter(|it| it.status != ConditionStatus::Healthy);
    let mut parts = vec![format!("{} at {:.0}", health.status(), health.checked_at)];
    parts.extend(troubles.map(|it| format!("{}: {}", it.kind, it.message)));
    text::description(&parts.join(". "))
}

/// A check says nothing of a cluster whose deletion has begun since.
pub(crate) fn standing_check(report: &InstanceReport) -> Option<&Health> {
    let in_use = matches!(report.instance.phase, Phase::Ready | Phase::Updating);
    report.health.as_ref().filter(|_| in_use)
}

pub(crate) fn support_notice(report: &InstanceReport, now: Timestamp) -> Option<String> {
    standing_check(report)?.support.as_ref()?.notice(now)
}

pub(crate) fn is_blocked(status: &Status) -> bool {
    status.state == State::Running && status.progress.as_ref().is_some_and(|at| at.blocked)
}
