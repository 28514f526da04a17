//! A plan's own charts.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, PlanChart};

use crate::components::kube::helm::release;
use crate::components::kube::{Kube, Release, Workload};
use crate::scope::{Observed, StepContext};

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, spec, chart): (Kube, Arc<ClusterSpec>, PlanChart),
) -> Observed<()> {
    let release = Release {
        values: chart.values.fill(&cx.references(&spec)).into(),
        name: chart.name,
        chart: chart.chart,
        namespace: chart.namespace,
        // Its pods may need a later chart or a manifest, so only `verify` waits for them.
        workload: Workload::Recorded,
        hooks: chart.hooks,
        marks_definitions: true,
    };
    release::ensure(&cx, &kube, &spec, release).await
}
