//! The workloads of EKS's add-ons. EKS leaves their number of pods alone.

use eks_broker_engine::ChangeKey;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::connection::Kube;
use super::workloads;
use crate::components::control_plane::addon_offer::{CNI, COREDNS, KUBE_PROXY, METRICS_SERVER};
use crate::components::ebs::ebs_driver;
use crate::components::efs::efs_driver;
use crate::scope::cluster_scope::Cx;
use crate::scope::error::StepError;
use crate::scope::step::{Change, Observed, Seen};

pub(crate) const NAMESPACE: &str = "kube-system";
/// Each add-on, and its Deployment.
const DEPLOYMENTS: [(&str, &str); 4] = [
    (COREDNS, "coredns"),
    (METRICS_SERVER, "metrics-server"),
    (ebs_driver::ADDON, "ebs-csi-controller"),
    (efs_driver::ADDON, "efs-csi-controller"),
];
const DAEMON_SETS: [(&str, &str); 2] = [(CNI, "aws-node"), (KUBE_PROXY, "kube-proxy")];
/// EKS's default for each.
const REPLICAS: u32 = 2;

/// Any number but none is the operator's to choose.
pub(crate) async fn keep_running(_: Cx, kube: Kube) -> Observed<()> {
    let deployments = Api::<Deployment>::namespaced(kube.client().await?, NAMESPACE);
    let mut changes = Vec::new();
    for (_, name) in DEPLOYMENTS {
        let found = deployments.get_opt(name).await?;
        if found.and_then(|found| found.spec?.replicas) == Some(0) {
            let deployments = deployments.clone();
            let scale = async move {
                let patch = Patch::Merge(json!({"spec": {"replicas": REPLICAS}}));
                (deployments.patch_scale(name, &PatchParams::default(), &patch)).await
            };
            let activity = format!("starting {name}, which was scaled to zero");
            changes.push(Change::new(
                ChangeKey::update(format!("scale {name}")),
                activity,
                scale,
            ));
        }
    }
    Seen::after(changes, ())
}

/// The add-on's main workload, if the cluster lacks it.
pub(crate) async fn missing(kube: &Kube, addon: &str) -> Result<Option<&'static str>, StepError> {
    let mut known = DEPLOYMENTS.into_iter().chain(DAEMON_SETS);
    let Some((_, name)) = known.find(|(of, _)| *of == addon) else {
        return Ok(None);
    };
    let all = workloads::within(&kube.client().await?, NAMESPACE).await?;
    Ok(all.iter().all(|it| it.name != name).then_some(name))
}
