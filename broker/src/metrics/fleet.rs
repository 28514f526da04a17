//! The fleet's figures. They are read from the store at each scrape, so all replicas agree.

use eks_broker_catalog::{Catalog, Location};
use eks_broker_plans::{ConditionKind, ConditionStatus};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use super::gauges::{Labels, gauge, gauges};
use crate::model::{
    Cohort, Dnssec, Drift, Event, Findings, Kind, Phase, State, WarmPool, WarmState,
};
use crate::store::{Store, StoreError};

pub(super) async fn read_store(
    registry: &mut Registry,
    store: &Store,
    catalog: &Catalog,
) -> Result<(), StoreError> {
    let mut session = store.fleet_session().await?;
    let fleet = session.census().await?;
    let running = session.running_events().await?;
    let totals = session.operation_totals().await?;
    describe_pools(registry, &session.warm_pools().await?);
    describe_fleet(registry, &fleet, catalog);
    describe_running(registry, &running);

    // Each series starts at zero, or increase() would miss the first failure.
    let ended = Family::<Labels<2>, Counter>::default();
    for (kind, state) in itertools::iproduct!(Kind::iter(), [State::Succeeded, State::Failed]) {
        let found = totals.iter().find(|(k, s, _)| (*k, *s) == (kind, state));
        let total = found.map_or(0, |(.., total)| total.unsigned_abs());
        let labels = [("kind", kind.to_string()), ("state", state.to_string())];
        ended.get_or_create(&labels).inc_by(total);
    }
    registry.register("operations_ended", "Operations that have ended", ended);
    Ok(())
}

fn describe_fleet(registry: &mut Registry, fleet: &[Cohort], catalog: &Catalog) {
    let those = |holds: &dyn Fn(&Cohort) -> bool| -> i64 {
        fleet.iter().filter(|cohort| holds(cohort)).map(|cohort| cohort.instances).sum()
    };
    let checked =
        |holds: &dyn Fn(&Findings) -> bool| those(&|it| it.findings.as_ref().is_some_and(holds));
    let living = Phase::iter().filter(|phase| *phase != Phase::Deleted);
    let help = "Instances that are not deleted";
    gauges(registry, "instances", help, "state", living, |phase| those(&|it| it.phase == phase));
    let located = Family::<Labels<2>, Gauge>::default();
    for cohort in fleet {
        let Location { account, region } = cohort.location.clone();
        located.get_or_create(&[("account", account), ("region", region)]).inc_by(cohort.instances);
    }
    let help = "Instances that are not deleted, by account and region";
    registry.register("account_instances", help, located);
    let help = "Instances in use, by the worst drift that their latest check found";
    gauges(registry, "drift_instances", help, "state", Drift::iter(), |drift| {
        checked(&|it| it.drift == drift)
    });
    let help = "Instances in use, by their chain of trust at their latest check";
    gauges(registry, "dnssec_instances", help, "state", Dnssec::iter(), |chain| {
        checked(&|it| it.dnssec == chain)
    });

    let conditions = Family::<Labels<2>, Gauge>::default();
    for (kind, status) in itertools::iproduct!(ConditionKind::iter(), ConditionStatus::iter()) {
        let labels = [("condition", kind.to_string()), ("state", status.to_string())];
        conditions
            .get_or_create(&labels)
            .set(checked(&|it| it.conditions.contains(&(kind, status))));
    }
    let help = "Instances in use, by each condition at their latest check";
    registry.register("condition_instances", help, conditions);
    let help = "Instances whose latest update or upgrade failed";
    gauge(registry, "update_failed_instances", help, those(&|it| it.update_failed));
    let ready = fleet.iter().filter(|it| it.phase == Phase::Ready);
    let help = "The longest that a ready instance has gone unchecked";
    gauge(registry, "oldest_check_age_seconds", help, age(ready.map(|it| it.checked_at).min()));
    let now = Timestamp::now();
    let ending = checked(&|it| it.support.as_ref().is_some_and(|it| it.notice(now).is_some()));
    let help = "Instances whose Kubernetes version is near or past the end of standard support";
    gauge(registry, "support_ending_instances", help, ending);
    let is_behind = |it: &Cohort| {
        let plan = catalog.service(&it.service_id).and_then(|service| service.plan(&it.plan_id));
        plan.is_some_and(|plan| Some(plan.maintenance_version()) != it.maintenance_version)
    };
    let help = "Ready instances that are behind their plan";
    gauge(
        registry,
        "upgradable_instances",
        help,
        those(&|it| it.phase == Phase::Ready && is_behind(it)),
    );
}

fn describe_pools(registry: &mut Registry, pools: &[WarmPool]) {
    let sizes = Family::<Labels<1>, Gauge>::default();
    let failures = Family::<Labels<1>, Gauge>::default();
    let clusters = Family::<Labels<2>, Gauge>::default();
    for pool in pools {
        // Plans of two services can share a name, so these add up.
        let plan = [("plan", pool.config.plan_name.clone())];
        sizes.get_or_create(&plan).inc_by(count(0..pool.config.size));
        failures.get_or_create(&plan).inc_by(pool.failures.into());
        for state in WarmState::iter() {
            let labels = [plan[0].clone(), ("state", state.to_string())];
            clusters.get_or_create(&labels).inc_by(count(pool.in_state(state)));
        }
    }
    let help = "How many clusters a plan keeps ready";
    registry.register("warm_pool_size", help, sizes);
    registry.register("warm_pool_clusters", "Clusters in a warm pool", clusters);
    let help = "Builds for a warm pool that have failed since one last succeeded";
    registry.register("warm_pool_failures", help, failures);
}

fn describe_running(registry: &mut Registry, running: &[Event]) {
    let of = |kind| running.iter().filter(move |one| one.status.kind == kind);
    let help = "Operations that have not ended";
    gauges(registry, "operations_running", help, "kind", Kind::iter(), |kind| count(of(kind)));
    let help = "Operations that wait for an operator to fix something";
    gauges(registry, "operations_blocked", help, "kind", Kind::iter(), |kind| {
        count(of(kind).filter(|one| one.status.is_blocked()))
    });
    let help = "The time since the oldest running operation was requested";
    gauges(registry, "oldest_operation_age_seconds", help, "kind", Kind::iter(), |kind| {
        age(of(kind).map(|one| one.requested_at).min())
    });
    let help = "Bindings that are gone and whose token may still work";
    gauge(
        registry,
        "revocations_pending",
        help,
        count(running.iter().filter(|one| one.status.kind.revokes())),
    );
}

fn count(items: impl Iterator) -> i64 {
    items.map(|_| 1).sum()
}

fn age(since: Option<Timestamp>) -> i64 {
    since.map_or(0, |since| Timestamp::now().duration_since(since).as_secs().max(0))
}
