//! What a check of a cluster found, and its summaries, on which the pages and the metrics agree.

use eks_broker_dnssec::{BreakKind, Chain};
use eks_broker_plans::{
    Backup, Condition, ConditionStatus, DomainReport, Preview, ProblemKind, RecordPurpose,
    SigningKey, Support,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text;

/// What the latest look at a cluster found. Stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Health {
    pub checked_at: Timestamp,
    /// What a repair would change, and what it could not.
    pub drift: Preview,
    /// When that was looked for, if before `checked_at`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_drift_at: Option<Timestamp>,
    pub chain: Chain,
    pub support: Option<Support>,
    /// Empty in a check by an earlier release.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<DomainReport>,
    #[serde(default)]
    pub signing_key: Option<SigningKey>,
    /// Stored apart, since only the instance's own page shows them. `None` if AWS did not say.
    #[serde(skip)]
    pub backups: Option<Vec<Backup>>,
}

impl Health {
    pub(crate) fn drift_checked_at(&self) -> Timestamp {
        self.earlier_drift_at.unwrap_or(self.checked_at)
    }

    /// Nothing in it waits for anyone.
    pub(crate) fn is_all_well(&self) -> bool {
        self.drift.is_clean()
            && self.chain.is_secure()
            && self.status() == ConditionStatus::Healthy
            && self.domains_to_do().is_empty()
    }

    /// A chain that is broken in the instance's own links shows as drift too.
    pub(crate) fn is_repairable(&self) -> bool {
        !self.drift.changes.is_empty()
    }

    pub(crate) fn unhealthy_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|condition| condition.status == ConditionStatus::Unhealthy)
    }

    /// The worst status, when it was found, and what each condition that is not healthy says.
    pub(crate) fn describe(&self) -> String {
        let mut parts = vec![format!("{} at {:.0}", self.status(), self.checked_at)];
        for condition in &self.conditions {
            if condition.status != ConditionStatus::Healthy {
                parts.push(format!("{}: {}", condition.kind, condition.message));
            }
        }
        text::description(&parts.join(". "))
    }

    /// Lines for the team, on each of its own names that lacks a record or is not well.
    pub(crate) fn domains_to_do(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for domain in &self.domains {
            let missing = Vec::from_iter(domain.records.iter().filter(|it| !it.published));
            if !missing.is_empty() || domain.status != ConditionStatus::Healthy {
                lines.push(format!("{} {}.", domain.name, domain.message));
            }
            lines.extend(missing.iter().map(|record| match record.purpose {
                RecordPurpose::Traffic if !domain.served => {
                    format!("  traffic, once served: {record}")
                }
                purpose => format!("  {purpose}: {record}"),
            }));
        }
        lines
    }

    /// The worst of its conditions.
    pub(crate) fn status(&self) -> ConditionStatus {
        let each = self.conditions.iter().map(|condition| condition.status);
        each.max().unwrap_or(ConditionStatus::Unknown)
    }
}

/// The worst that a check found.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Drift {
    None,
    /// Something could not be checked.
    Unknown,
    Repairable,
    /// Someone else gave access, which only they can take away.
    Widened,
    /// A repair would be refused until the cause is fixed.
    Refused,
    /// Something that held data is gone.
    Lost,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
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
