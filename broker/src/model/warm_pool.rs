//! Warm pools: what each cluster in one is good for, and what the pool needs next.

use std::collections::BTreeSet;
use std::time::Duration;

use eks_broker_catalog::{Catalog, ClusterSpec, Location, Parameters, ProvisionContext};
use eks_broker_plans::ConditionStatus;
use ipnet::Ipv4Net;

use super::steps::SHARED_BY_ALL_CLUSTERS;
use super::{ClusterId, Dnssec, Drift, Health, Phase, Status, StoredCluster};

/// What a plan asks for.
#[derive(Clone, Debug)]
pub(crate) struct WarmPoolConfig {
    pub plan_id: String,
    pub plan_name: String,
    pub size: usize,
    /// Each cluster has this, with a subdomain of its own.
    pub spec: ClusterSpec,
    /// In order of preference. It is empty until a broker with accounts has configured the pool.
    pub locations: Vec<Location>,
}

#[derive(Clone, Debug)]
pub(crate) struct WarmPool {
    pub config: WarmPoolConfig,
    /// Builds that have failed since one last succeeded.
    pub failures: u32,
    pub last_failure: Option<String>,
    /// It is too soon after a failure to build again.
    pub backing_off: bool,
    /// Oldest first.
    pub members: Vec<WarmCluster>,
}

/// A cluster that no tenant has touched, until it is handed over or deleted.
#[derive(Clone, Debug)]
pub(crate) struct WarmCluster {
    pub cluster_id: ClusterId,
    pub cluster: StoredCluster,
    pub spec: ClusterSpec,
    /// Of its build, or of its latest deletion.
    pub status: Status,
    pub ended_ago: Option<Duration>,
    /// Something runs on it, such as the weekly refresh of its nodes.
    pub busy: bool,
    pub health: Option<Health>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum WarmState {
    Building,
    Ready,
    Refreshing,
    /// Its latest check could not tell. It is kept, and not handed out.
    Unverified,
    /// Its build failed, it has drifted, or its plan has changed.
    Unfit,
    Deleting,
    DeleteFailed,
}

#[derive(Debug)]
pub(crate) enum WarmPoolAction<'a> {
    Build,
    /// With the reason, for the log.
    Discard(&'a WarmCluster, &'static str),
}

impl WarmPoolConfig {
    pub(crate) fn all(
        catalog: &Catalog,
        parent_zone: &str,
        egress_cidrs: &BTreeSet<Ipv4Net>,
    ) -> anyhow::Result<Vec<Self>> {
        let context = ProvisionContext { instance_id: "warm", parent_zone, egress_cidrs };
        let plans = catalog.services().iter().flat_map(|service| &service.plans);
        let configs = plans.filter(|plan| plan.warm_pool > 0).map(|plan| {
            let name = &plan.name;
            let spec = plan.warm_spec(&context).map_err(|refusal| {
                anyhow::anyhow!(
                    "plan {name} can have no warm_pool, since its own values are refused with \
                     this broker's settings. Change them, or remove the pool. {refusal}"
                )
            })?;
            Ok(Self {
                plan_id: plan.id.clone(),
                plan_name: name.clone(),
                size: plan.warm_pool.into(),
                spec,
                locations: plan.locations_for(&Parameters::new()),
            })
        });
        configs.collect()
    }

    pub(crate) fn spec_at(&self, subdomain: &str) -> ClusterSpec {
        ClusterSpec { subdomain: subdomain.to_owned(), ..self.spec.clone() }
    }
}

impl WarmCluster {
    pub(crate) fn phase(&self) -> Phase {
        self.status.kind.phase(self.status.state)
    }

    /// `None` if the latest check could not tell.
    fn has_drifted(&self) -> Option<bool> {
        let health = self.health.as_ref()?;
        let mut problems = health.drift.problems.iter();
        let breaks_above = health.chain.broken.as_ref().is_some_and(|it| it.above.is_some());
        match (Drift::of(health), Dnssec::of(health)) {
            _ if problems.any(|problem| SHARED_BY_ALL_CLUSTERS.contains(&&*problem.step)) => None,
            _ if breaks_above => None,
            // An earlier release's check has none.
            (Drift::None, Dnssec::Secure) if health.conditions.is_empty() => Some(false),
            (Drift::None, Dnssec::Secure) => match health.status() {
                ConditionStatus::Healthy | ConditionStatus::Progressing => Some(false),
                ConditionStatus::Unknown => None,
                ConditionStatus::Unhealthy => Some(true),
            },
            (Drift::None | Drift::Unknown, Dnssec::Secure | Dnssec::Unknown) => None,
            _ => Some(true),
        }
    }
}

impl WarmPool {
    pub(crate) fn state(&self, member: &WarmCluster) -> WarmState {
        match member.phase() {
            Phase::Deleting | Phase::Deleted => WarmState::Deleting,
            Phase::DeleteFailed => WarmState::DeleteFailed,
            _ if self.why_unfit(member).is_some() => WarmState::Unfit,
            Phase::Creating => WarmState::Building,
            _ if member.busy => WarmState::Refreshing,
            _ if member.has_drifted().is_none() => WarmState::Unverified,
            _ => WarmState::Ready,
        }
    }

    pub(crate) fn in_state(
        &self,
        state: WarmState,
    ) -> impl DoubleEndedIterator<Item = &WarmCluster> {
        self.members.iter().filter(move |member| self.state(member) == state)
    }

    fn why_unfit(&self, member: &WarmCluster) -> Option<&'static str> {
        let locations = &self.config.locations;
        if member.phase() == Phase::CreateFailed {
            Some("its build failed")
        } else if member.spec != self.config.spec_at(&member.spec.subdomain) {
            Some("its plan has changed")
        } else if !locations.is_empty() && !locations.contains(&member.cluster.identity.location) {
            Some("its plan no longer has its account or region")
        } else {
            (member.has_drifted() == Some(true)).then_some("it has drifted, or is unhealthy")
        }
    }

    /// A deletion that failed is tried again after `retry_after`.
    pub(crate) fn next_action(&self, retry_after: Duration) -> Option<WarmPoolAction<'_>> {
        if let Some(member) = self.in_state(WarmState::Unfit).next() {
            return Some(WarmPoolAction::Discard(member, self.why_unfit(member)?));
        }
        let mut undeleted = self.in_state(WarmState::DeleteFailed);
        if let Some(member) = undeleted.find(|member| member.ended_ago >= Some(retry_after)) {
            return Some(WarmPoolAction::Discard(member, "its deletion failed"));
        }
        let most_useful_first =
            [WarmState::Ready, WarmState::Refreshing, WarmState::Unverified, WarmState::Building];
        let mut kept = most_useful_first.into_iter().flat_map(|state| self.in_state(state));
        if let Some(surplus) = kept.nth(self.config.size) {
            return Some(WarmPoolAction::Discard(surplus, "the pool has shrunk"));
        }
        // One that is still being deleted keeps its place, so no fault can pile clusters up.
        let has_room = self.members.len() < self.config.size;
        let is_trying = self.failures > 0 && self.in_state(WarmState::Building).next().is_some();
        (has_room && !self.backing_off && !is_trying).then_some(WarmPoolAction::Build)
    }
}
