//! Flux's source and kustomize controllers. `rights.rs` gives them their rights.

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use serde_json::{Value, json};

use super::ACCOUNT;
use crate::components::kube::helm::{release, values};
use crate::components::kube::namespaces::GITOPS;
use crate::components::kube::{Image, Kube, Placement, Release, Workload};
use crate::scope::{Observed, Result, StepContext};

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<()> {
    let controller = |image, arguments: &[&str]| -> Result<Value> {
        let image = Image::pinned(&cx, &spec, image)?;
        Ok(Placement::system(&spec).values(json!({
            "image": image.repository(),
            "tag": image.tag,
            "resources": values::resources("100m", "512Mi"),
            "container": {"additionalArgs": arguments},
        })))
    };
    let confined = [
        "--no-remote-bases=true",
        // It would watch the Secrets of every namespace.
        "--feature-gates=DisableConfigWatchers=true",
    ];
    let off = json!({"create": false});
    let values = json!({
        "sourceController": controller("flux-source-controller", &[])?,
        "kustomizeController": controller("flux-kustomize-controller", &confined)?,
        "helmController": off,
        "imageAutomationController": off,
        "imageReflectionController": off,
        "notificationController": off,
        "multitenancy": {"enabled": true, "defaultServiceAccount": ACCOUNT},
        "rbac": {"create": false, "createAggregation": false},
        "policies": off,
    });
    let release = Release::built_in("flux2", GITOPS, Workload::Recorded, values);
    release::ensure(&cx, &kube, &spec, release).await
}
