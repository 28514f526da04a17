//! What this process has counted and timed since it started.

use std::sync::LazyLock;

use eks_broker_plans::{StepState, register_aws_calls};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::gauges::{Labels, gauges};
use crate::model::Event;

const BUCKETS: [f64; 9] = [1., 5., 15., 60., 180., 600., 1200., 2400., 7200.];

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
    observe(&OPERATION_DURATIONS, state, Some(ended.requested_at), ended.finished_at);
    let steps = ended.status.progress.iter().flat_map(|at| &at.steps);
    for step in steps.filter(|step| step.state == StepState::Done) {
        // What follows a colon, such as a namespace, is the tenant's to choose.
        let name = step.name.split(':').next().unwrap_or_default();
        let label = ("step", name.to_owned());
        observe(&STEP_DURATIONS, label, step.started_at, step.finished_at);
    }
}

pub(super) fn describe(registry: &mut Registry) {
    let help = "Requests that were refused because the platform has an earlier catalog";
    registry.register("stale_catalog_refusals", help, STALE_CATALOG.clone());
    let version = [env!("CARGO_PKG_VERSION")];
    let help = "The broker's release";
    gauges(registry, "build_info", help, "version", version, |_| 1);
    let help = "From an operation's request to its end";
    registry.register("operation_duration_seconds", help, OPERATION_DURATIONS.clone());
    let help = "From a step's start until it was in sync";
    registry.register("step_duration_seconds", help, STEP_DURATIONS.clone());
    register_aws_calls(registry);
}
