//! The fleet in groups of instances that metrics cannot tell apart.

use eks_broker_catalog::Location;
use eks_broker_plans::{ConditionKind, ConditionStatus, Support};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Dnssec, Drift, Health, Phase};

/// A check without its words and its time, so that most clusters have the same. Stored.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub drift: Drift,
    pub dnssec: Dnssec,
    pub conditions: Vec<(ConditionKind, ConditionStatus)>,
    pub support: Option<Support>,
}

impl Findings {
    pub(crate) fn of(health: &Health) -> Self {
        Self {
            drift: Drift::of(health),
            dnssec: Dnssec::of(health),
            conditions: health.conditions.iter().map(|it| (it.kind, it.status)).collect(),
            support: health.support.clone(),
        }
    }
}

pub(crate) struct Cohort {
    pub instances: i64,
    pub phase: Phase,
    pub update_failed: bool,
    pub location: Location,
    pub service_id: String,
    pub plan_id: String,
    pub maintenance_version: Option<String>,
    /// `None` unless they are in use, and have been checked.
    pub findings: Option<Findings>,
    /// The earliest check, or creation of one that has had none.
    pub checked_at: Timestamp,
}
