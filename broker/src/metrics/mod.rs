//! What Prometheus is told. No label holds a tenant's text or an instance's id, so the number of
//! series does not grow with the fleet.
//!
//! The fleet's figures are read from the store at each scrape, and are the same on every replica.
//! Durations and AWS calls are this process's own.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use eks_broker_catalog::Catalog;
use eks_broker_plans::{ConditionKind, ConditionStatus, StepState, register_aws_calls};
use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::model::{Dnssec, Drift, is_blocked, standing_check, support_notice};
use crate::model::{Event, InstanceReport};
use crate::model::{Kind, Phase, State};
use crate::model::{Pool, Standing};
use crate::store::{Store, StoreError};

/// Inside Prometheus's default ten seconds, so that a silent database shows as itself.
const STORE_LIMIT: Duration = Duration::from_secs(5);
const WRITE_LIMIT: Duration = Duration::from_secs(2);
const BUCKETS: [f64; 9] = [1., 5., 15., 60., 180., 600., 1200., 2400., 7200.];

type Labels<const N: usize> = [(&'static str, String); N];
type Durations = Family<Labels<2>, Histogram>;

static OPERATION_DURATIONS: LazyLock<Durations> = LazyLock::new(durations);
static STEP_DURATIONS: LazyLock<Durations> = LazyLock::new(durations);

static STALE_CATALOG: LazyLock<Counter> = LazyLock::new(Counter::default);

pub(crate) fn count_stale_catalog() {
    STALE_CATALOG.inc();
}

fn durations() -> Durations {
    Durations::new_with_constructor(|| Histogram::new(BUCKETS))
}

/// Notes how long an operation that has just ended took, and each step that it finished.
pub(crate) fn time(ended: &Event) {
    let observe = |family: &Durations, label, from: Option<Timestamp>, to: Option<Timestamp>| {
        if let (Some(from), Some(to)) = (from, to) {
            let labels = [("kind", ended.status.kind.to_string()), label];
            let seconds = to.duration_since(from).as_secs_f64().max(0.0);
            family.get_or_create(&labels).observe(seconds);
        }
    };
    let state = ("state", ended.status.state.to_string());
    observe(
        &OPERATION_DURATIONS,
        state,
        Some(ended.requested_at),
        ended.finished_at,
    );
    let steps = ended.status.progress.iter().flat_map(|at| &at.steps);
    for step in steps.filter(|step| step.state == StepState::Done) {
        // What follows a colon, such as a namespace, is the tenant's to choose.
        let name = step.name.split(':').next().unwrap_or_default();
        let label = ("step", name.to_owned());
        observe(&STEP_DURATIONS, label, step.started_at, step.finished_at);
    }
}

/// In Prometheus's text format. Without the database, it gives what this process knows.
pub(crate) async fn scrape(store: &Store, catalog: &Catalog) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("eks_broker");
    let stored = tokio::time::timeout(STORE_LIMIT, read_store(&mut registry, store, catalog));
    let stored = stored.await.unwrap_or(Err(StoreError::Timeout));
    if let Err(error) = &stored {
        tracing::warn!(%error, "the metrics leave out the fleet");
    }
    let up = i64::from(stored.is_ok());
    gauge(
        &mut registry,
        "database_up",
        "Whether this scrape could read the database",
        up,
    );
    let writable = tokio::time::timeout(WRITE_LIMIT, store.check_writable()).await;
    let writable = writable.unwrap_or(Err(StoreError::Timeout));
    if let Err(error) = &writable {
        tracing::error!(%error, "the database takes no writes");
    }
    let help = "Whether this scrape could write to the database";
    gauge(
        &mut registry,
        "database_writable",
        help,
        writable.is_ok().into(),
    );
    let help = "Requests that were refused because the platform has an earlier catalog";
    registry.register("stale_catalog_refusals", help, STALE_CATALOG.clone());
    let version = [env!("CARGO_PKG_VERSION")];
    gauges(
        &mut registry,
        "build_info",
        "The broker's release",
        "version",
        version,
        |_| 1,
    );
    registry.register(
        "operation_duration_seconds",
        "From an operation's request to its end",
        OPERATION_DURATIONS.clone(),
    );
    registry.register(
        "step_duration_seconds",
        "From a step's start until it was in sync",
        STEP_DURATIONS.clone(),
    );
    register_aws_calls(&mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

async fn read_store(
    registry: &mut Registry,
    store: &Store,
    catalog: &Catalog,
) -> Result<(), StoreError> {
    let mut session = store.session().await?;
    let fleet = session.fleet().await?;
    let running = session.running_events().await?;
    let totals = session.operation_totals().await?;
    describe_pools(registry, &session.pools().await?);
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

fn describe_fleet(registry: &mut Registry, fleet: &[InstanceReport], catalog: &Catalog) {
    let now = Timestamp::now();
    let checks = || fleet.iter().filter_map(standing_check);
    let living = Phase::iter().filter(|phase| *phase != Phase::Deleted);
    gauges(
        registry,
        "instances",
        "Instances that are not deleted",
        "state",
        living,
        |phase| count(fleet.iter().filter(|one| one.instance.phase == phase)),
    );
    let help = "Instances in use, by the worst drift that their latest check found";
    gauges(
        registry,
        "drift_instances",
        help,
        "state",
        Drift::iter(),
        |drift| count(checks().filter(|check| Drift::of(check) == drift)),
    );
    let help = "Instances in use, by their chain of trust at their latest check";
    gauges(
        registry,
        "dnssec_instances",
        help,
        "state",
        Dnssec::iter(),
        |chain| count(checks().filter(|check| Dnssec::of(check) == chain)),
    );

    let conditions = Family::<Labels<2>, Gauge>::default();
    for (kind, status) in itertools::iproduct!(ConditionKind::iter(), ConditionStatus::iter()) {
        let all = checks().flat_map(|check| &check.conditions);
        let labels = [
            ("condition", kind.to_string()),
            ("state", status.to_string()),
        ];
        (conditions.get_or_create(&labels)).set(count(
            all.filter(|it| (it.kind, it.status) == (kind, status)),
        ));
    }
    let help = "Instances in use, by each condition at their latest check";
    registry.register("condition_instances", help, conditions);
    let help = "Instances whose latest update or upgrade failed";
    let failed = count(fleet.iter().filter(|one| one.update_failed));
    gauge(registry, "update_failed_instances", help, failed);
    let ready = || {
        fleet
            .iter()
            .filter(|one| one.instance.phase == Phase::Ready)
    };
    let checked = ready().map(|one| one.health.as_ref().map_or(one.created_at, |h| h.checked_at));
    let help = "The longest that a ready instance has gone unchecked";
    gauge(
        registry,
        "oldest_check_age_seconds",
        help,
        age(checked.min()),
    );
    let ending = count(fleet.iter().filter_map(|one| support_notice(one, now)));
    let help = "Instances whose Kubernetes version is near or past the end of standard support";
    gauge(registry, "support_ending_instances", help, ending);
    let behind = count(ready().filter_map(|one| one.available_upgrade(catalog)));
    gauge(
        registry,
        "upgradable_instances",
        "Ready instances that are behind their plan",
        behind,
    );
}

fn describe_pools(registry: &mut Registry, pools: &[Pool]) {
    let [sizes, failures] = [(); 2].map(|()| Family::<Labels<1>, Gauge>::default());
    let clusters = Family::<Labels<2>, Gauge>::default();
    for pool in pools {
        // Plans of two services can share a name, so these add up.
        let plan = [("plan", pool.order.plan_name.clone())];
        sizes.get_or_create(&plan).inc_by(count(0..pool.order.size));
        failures.get_or_create(&plan).inc_by(pool.failures.into());
        for standing in Standing::iter() {
            let labels = [plan[0].clone(), ("state", standing.to_string())];
            (clusters.get_or_create(&labels)).inc_by(count(pool.those(standing)));
        }
    }
    registry.register(
        "warm_pool_size",
        "How many clusters a plan keeps ready",
        sizes,
    );
    registry.register("warm_pool_clusters", "Clusters in a warm pool", clusters);
    let help = "Builds for a warm pool that have failed since one last succeeded";
    registry.register("warm_pool_failures", help, failures);
}

fn describe_running(registry: &mut Registry, running: &[Event]) {
    let of = |kind| running.iter().filter(move |one| one.status.kind == kind);
    let help = "Operations that have not ended";
    gauges(
        registry,
        "operations_running",
        help,
        "kind",
        Kind::iter(),
        |kind| count(of(kind)),
    );
    let help = "Operations that wait for an operator to mend something";
    gauges(
        registry,
        "operations_blocked",
        help,
        "kind",
        Kind::iter(),
        |kind| count(of(kind).filter(|one| is_blocked(&one.status))),
    );
    let help = "The time since the oldest running operation was requested";
    gauges(
        registry,
        "oldest_operation_age_seconds",
        help,
        "kind",
        Kind::iter(),
        |kind| age(of(kind).map(|one| one.requested_at).min()),
    );
    let help = "Bindings that are gone and whose token may still work";
    gauge(
        registry,
        "revocations_pending",
        help,
        count(of(Kind::Revoke)) + count(of(Kind::RevokeUnknown)),
    );
}

fn gauge(registry: &mut Registry, name: &str, help: &str, value: i64) {
    registry.register(name, help, ConstGauge::new(value));
}

/// One series for each of `cases`, also where its value is zero.
fn gauges<T: Display>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    label: &'static str,
    cases: impl IntoIterator<Item = T>,
    value: impl Fn(T) -> i64,
) {
    let family = Family::<Labels<1>, Gauge>::default();
    for case in cases {
        let labels = [(label, case.to_string())];
        family.get_or_create(&labels).set(value(case));
    }
    registry.register(name, help, family);
}

fn count(items: impl Iterator) -> i64 {
    items.map(|_| 1).sum()
}

fn age(since: Option<Timestamp>) -> i64 {
    since.map_or(0, |since| {
        Timestamp::now().duration_since(since).as_secs().max(0)
    })
}
