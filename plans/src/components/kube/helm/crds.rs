//! A chart's `crds/`, which Helm applies at the first install and then forgets.

use std::path::Path;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::program::{Helm, install_failure, run};
use super::record::INSTALLED_BY;
use crate::components::kube::connection::Kube;
use crate::scope::{Result, StepError};

/// The parser's own limit is less than some operators' definitions need.
const MAX_NODES: usize = 2_000_000;
const HELM: &str = "helm";

pub(super) async fn of(helm: &Helm, name: &str, chart: &Path) -> Result<Vec<DynamicObject>> {
    let mut show = helm.command();
    show.args(["show", "crds"]).arg(chart);
    let text = run(&mut show, |said| install_failure(name, said)).await?;
    let parsing = tokio::task::spawn_blocking(move || {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_events: 2 * MAX_NODES },
        };
        serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| error.to_string())
    });
    let parsed = parsing.await.unwrap_or_else(|error| Err(error.to_string()));
    parsed.map_err(|error| {
        StepError::needs_operator(format!(
            "the CRDs of {name} cannot be read ({error:.300}). Supply the chart as it was \
             published."
        ))
    })
}

/// `helm show crds` lists those of subcharts that are turned off too, as one is when an add-on or
/// another chart brings them.
fn is_anothers(live: &impl ResourceExt, release: &str) -> bool {
    let mut managers = live.managed_fields().iter();
    let installer = live.annotations().get(INSTALLED_BY);
    installer.is_some_and(|installer| installer != release)
        || !managers.any(|fields| fields.manager.as_deref() == Some(HELM))
}

pub(super) async fn update(
    kube: &Kube,
    definitions: Vec<DynamicObject>,
    release: &str,
) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(kube.client().await?);
    // Under Helm's name, so that the fields which an older chart set are dropped.
    let params = PatchParams::apply(HELM).force();
    for definition in definitions {
        let name = definition.name_any();
        let patch = Patch::Apply(definition);
        let live = api.get_metadata_opt(&name).await?;
        if !live.is_some_and(|live| is_anothers(&live, release)) {
            api.patch(&name, &params, &patch).await?;
        }
    }
    Ok(())
}

pub(super) async fn mark(
    kube: &Kube,
    definitions: Vec<DynamicObject>,
    release: &str,
) -> Result<()> {
    let api = Api::<CustomResourceDefinition>::all(kube.client().await?);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {INSTALLED_BY: release}}}));
    for name in definitions.iter().map(ResourceExt::name_any) {
        let live = api.get_metadata_opt(&name).await?;
        if live.is_some_and(|live| !is_anothers(&live, release)) {
            api.patch_metadata(&name, &PatchParams::default(), &patch).await?;
        }
    }
    Ok(())
}
