//! What `--json` prints. Its keys are a promise, so they are spelled here, apart from the store's.

use eks_broker_catalog::{Catalog, ChangedValue, ClusterSpec, Login, Parameters, Role, Safeguard};
use eks_broker_dnssec::Chain;
use eks_broker_plans::{Condition, ConditionStatus, DomainReport, SigningKey};
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output::escaped;
use crate::model::{
    self, BindingId, BindingReport, Dnssec, Event, InstanceId, InstanceReport, OperationId, Phase,
    State,
};

#[derive(Serialize)]
pub(super) struct Operation {
    pub id: OperationId,
    pub kind: String,
    pub instance_id: Option<InstanceId>,
    pub binding_id: Option<BindingId>,
    pub state: String,
    pub blocked: bool,
    pub description: String,
    pub requested_by: Option<String>,
    pub requested_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub changed_values: Vec<ChangedValue>,
}

impl From<&Event> for Operation {
    fn from(event: &Event) -> Self {
        let status = &event.status;

        Self {
            id: event.id.clone(),
            kind: status.kind.to_string(),
            instance_id: event.instance_id.clone(),
            binding_id: event.binding_id.clone().filter(|id| *id != BindingId::none()),
            state: status.state.to_string(),
            blocked: status.is_blocked(),
            description: status.describe(),
            requested_by: event.requested_by.clone(),
            requested_at: event.requested_at,
            finished_at: event.finished_at,
            changed_values: event.changed_values.clone(),
        }
    }
}

impl Operation {
    pub(super) fn outcome(&self, subject: &str) -> String {
        let heading = format!("{subject}: {} {}", self.kind, self.state);
        escaped(&format!("{heading}: {}", self.description))
    }
}

#[derive(Serialize)]
pub(super) struct Instance {
    pub id: InstanceId,
    pub name: String,
    pub organization: String,
    pub organization_guid: String,
    pub space: String,
    pub space_guid: String,
    pub plan: Option<String>,
    pub plan_id: String,
    pub parameters: Parameters,
    pub deletion_protection: bool,
    pub state: String,
    /// Its latest update or upgrade failed, so it may be partly changed.
    pub update_failed: bool,
    pub hibernated: bool,
    /// When its schedule next wakes it or, if it is awake, hibernates it.
    pub next_scheduled_change: Option<Timestamp>,
    pub domain: String,
    pub cluster: Cluster,
    pub kubernetes_version: Option<String>,
    pub maintenance_version: Option<String>,
    pub available_upgrade: Option<String>,
    /// The safeguards that an upgrade would bring.
    pub lacks: Vec<Safeguard>,
    /// Why this release does nothing to the cluster.
    pub left_alone: Option<String>,
    pub next_maintenance_window: Option<Timestamp>,
    pub created_at: Timestamp,
    /// What runs on the cluster now, apart from its bindings.
    pub operation: Option<Operation>,
    pub health: Option<Health>,
}

#[derive(Serialize)]
pub(super) struct Cluster {
    pub name: String,
    pub account: Option<String>,
    pub account_name: String,
    pub region: String,
}

impl Instance {
    /// `events` include those that are running.
    pub(super) fn new(report: &InstanceReport, catalog: &Catalog, events: &[Event]) -> Self {
        let instance = &report.instance;
        let cluster = &report.cluster.identity;
        // What was last known of a deleted instance no longer holds.
        let living = Some(report).filter(|_| instance.phase != Phase::Deleted);
        let spec = living.and_then(|report| report.cluster.spec.as_ref());
        let health = report.current_health();
        let is_its_own = |event: &&Event| {
            event.status.state == State::Running
                && event.binding_id.is_none()
                && event.instance_id.as_ref() == Some(&report.id)
        };
        Self {
            id: report.id.clone(),
            name: report.name().to_owned(),
            organization: report.organization().to_owned(),
            organization_guid: instance.attributes.organization_guid.clone(),
            space: report.space().to_owned(),
            space_guid: instance.attributes.space_guid.clone(),
            plan: report.plan(catalog).map(|plan| plan.name.clone()),
            plan_id: instance.attributes.plan_id.clone(),
            parameters: instance.attributes.parameters.clone(),
            deletion_protection: spec.is_some_and(|spec| spec.deletion_protection),
            state: instance.phase.to_string(),
            update_failed: report.update_failed,
            hibernated: report.is_hibernated(),
            next_scheduled_change: report.next_scheduled_change(Timestamp::now()),
            domain: report.domain(),
            cluster: Cluster {
                name: cluster.name.clone(),
                account: cluster.account.clone(),
                account_name: cluster.location.account.clone(),
                region: cluster.location.region.clone(),
            },
            kubernetes_version: health.and_then(|h| Some(h.support.as_ref()?.version.clone())),
            maintenance_version: instance.maintenance_version.clone(),
            available_upgrade: living.and_then(|report| report.available_upgrade(catalog)),
            lacks: spec.map(ClusterSpec::missing_safeguards).unwrap_or_default(),
            left_alone: report.left_alone.as_ref().map(ToString::to_string),
            next_maintenance_window: living.and_then(|report| report.window_opens_at),
            created_at: report.created_at,
            operation: living.and(events.iter().find(is_its_own)).map(Operation::from),
            health: health.map(Health::from),
        }
    }

    /// The state, and what that alone does not tell.
    pub(super) fn condition(&self) -> String {
        let is_at_rest = self.state == Phase::Ready.to_string();
        let state = if is_at_rest && self.hibernated { "hibernated" } else { &self.state };
        match &self.operation {
            _ if self.left_alone.is_some() => format!("{state} (needs a newer release)"),
            Some(operation) if operation.blocked => {
                format!("{state} ({} BLOCKED)", operation.kind)
            }
            Some(operation) if is_at_rest => {
                format!("{state} ({} running)", operation.kind)
            }
            _ if self.update_failed => format!("{state} (update failed)"),
            _ => state.to_owned(),
        }
    }

    pub(super) fn health_summary(&self) -> String {
        self.health.as_ref().map_or("-".into(), Health::summary)
    }
}

#[derive(Serialize)]
pub(super) struct Health {
    pub checked_at: Timestamp,
    pub drift_checked_at: Timestamp,
    /// As `dns-check --json` prints it.
    pub chain_of_trust: Chain,
    pub conditions: Vec<Condition>,
    pub domains: Vec<DomainReport>,
    pub signing_key: Option<SigningKey>,
    pub drift: Vec<Drift>,
    pub problems: Vec<Problem>,
    pub support_notice: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Drift {
    pub step: String,
    pub summary: String,
}

#[derive(Serialize)]
pub(super) struct Problem {
    pub step: String,
    pub kind: String,
    pub message: String,
}

impl From<&model::Health> for Health {
    fn from(health: &model::Health) -> Self {
        let drift = health
            .drift
            .changes
            .iter()
            .map(|change| Drift { step: change.step.clone(), summary: change.summary.clone() });
        let problems = health.drift.problems.iter().map(|problem| Problem {
            step: problem.step.clone(),
            kind: problem.kind.to_string(),
            message: problem.message.clone(),
        });
        Self {
            checked_at: health.checked_at,
            drift_checked_at: health.drift_checked_at(),
            chain_of_trust: health.chain.clone(),
            conditions: health.conditions.clone(),
            domains: health.domains.clone(),
            signing_key: health.signing_key,
            drift: drift.collect(),
            problems: problems.collect(),
            support_notice: health.support.as_ref().and_then(|s| s.notice(Timestamp::now())),
        }
    }
}

impl Health {
    pub(super) fn summary(&self) -> String {
        let chain = Dnssec::of_chain(&self.chain_of_trust);
        let has = |status| self.conditions.iter().any(|it| it.status == status);
        let findings = [
            has(ConditionStatus::Unhealthy).then_some("unhealthy"),
            has(ConditionStatus::Progressing).then_some("progressing"),
            (chain == Dnssec::Broken).then_some("chain broken"),
            (chain == Dnssec::Unknown || has(ConditionStatus::Unknown)).then_some("unknown"),
            (!self.drift.is_empty()).then_some("drift"),
            self.support_notice.as_ref().map(|_| "support ending"),
        ];
        let problems = self.problems.iter().map(|problem| &*problem.kind);
        let words = findings.into_iter().flatten().chain(problems);
        match words.unique().join(", ") {
            nothing if nothing.is_empty() => "ok".to_owned(),
            summary => summary,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Binding {
    pub id: BindingId,
    pub instance_id: InstanceId,
    pub instance_name: String,
    pub app_guid: Option<String>,
    pub namespace: String,
    pub role: String,
    pub user: Option<String>,
    pub group: Option<String>,
    pub logs: bool,
    /// Its life in seconds.
    pub expires_in: Option<u32>,
    pub requested_by: Option<String>,
    pub created_at: Timestamp,
    pub pending_revocation: Option<String>,
}

impl Binding {
    pub(super) fn new(report: &BindingReport, instance_name: &str) -> Self {
        let (user, group) = match report.spec.login.clone() {
            Some(Login::User(name)) => (Some(name), None),
            Some(Login::Group(name)) => (None, Some(name)),
            None => (None, None),
        };
        Self {
            user,
            group,
            logs: report.spec.logs,
            id: report.id.clone(),
            instance_id: report.instance_id.clone(),
            instance_name: instance_name.to_owned(),
            app_guid: report.app_guid.clone(),
            namespace: report.spec.namespace.clone(),
            role: report.spec.role.to_string(),
            expires_in: report.spec.expires_in,
            requested_by: report.requested_by.clone(),
            created_at: report.created_at,
            pending_revocation: report.pending_revocation.clone(),
        }
    }

    /// What it may do, and where.
    pub(super) fn rights(&self) -> String {
        let is_everywhere = self.role == Role::ClusterAdmin.to_string();
        let place = if is_everywhere { "every namespace" } else { &self.namespace };
        format!("{} in {place}{}", self.role, if self.logs { " with logs" } else { "" })
    }
}

/// A time for people, to the second.
pub(super) fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}
