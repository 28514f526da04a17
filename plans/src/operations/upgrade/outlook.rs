//! All that an upgrade has yet to do. The step finds one change at a time, and a preview lists
//! the whole walk.

use eks_broker_catalog::KubernetesVersion;

use super::{addons, fargate_pods, next_minor, nodes, to_next_minor};
use crate::aws::eks_addons;
use crate::components::kube::Kube;
use crate::scope::{Present, Result, StepContext};

/// Fails if EKS lacks an add-on for a minor on the way, since the control plane cannot go back.
pub(super) async fn remaining(
    cx: &StepContext,
    kube: &Kube,
    live: KubernetesVersion,
    goal: KubernetesVersion,
    held: &[String],
) -> Result<Vec<String>> {
    let groups = nodes::groups(cx).await?;
    let kubelets = fargate_pods::kubelets(&kube.client().await?).await?;
    let mut installed = Vec::new();
    for addon in eks_addons::ours(cx).await? {
        let name = addon.addon_name.present("an add-on's name")?;
        installed.push((name, addon.addon_version.unwrap_or_default()));
    }
    installed.retain(|(name, _)| !held.contains(name));
    let mut activities = Vec::new();
    let mut minor = live;
    loop {
        if groups.iter().any(|group| nodes::is_behind(group, minor)) {
            activities.push(nodes::activity(&minor.to_string()));
        }
        for (name, version) in &mut installed {
            let Some(offer) = addons::offer(cx, name, minor).await? else {
                continue;
            };
            while let Some(next) = addons::next_version(name, version, &offer) {
                activities.push(addons::activity(name, version, next));
                next.clone_into(version);
            }
        }
        if kubelets.values().any(|kubelet| *kubelet < minor) {
            activities.push(fargate_pods::activity(minor));
        }
        if minor >= goal {
            return Ok(activities);
        }
        activities.push(to_next_minor(minor));
        minor = next_minor(minor);
    }
}
