//! A plan's own add-ons.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, PlanAddon};
use itertools::Itertools;

use super::secrets_store;
use crate::aws::RoleArn;
use crate::components::control_plane::{ControlPlane, addon_offer};
use crate::components::kube::{Addon, addon};
use crate::scope::{Observed, Seen, StepContext, StepError};

const VERSIONS_SHOWN: usize = 5;

pub(crate) async fn ensure(
    cx: StepContext,
    (cluster, spec, own, role): (ControlPlane, Arc<ClusterSpec>, PlanAddon, Option<RoleArn>),
) -> Observed<()> {
    let values = own.configuration.fill(&cx.references(&spec));
    let addon = Addon {
        workload: None,
        name: &own.name,
        role,
        values: (!values.is_empty()).then(|| values.into()),
    };
    addon::ensure_at(cx, cluster, addon, own.version.as_deref()).await
}

/// In preflight, for the Kubernetes version that the cluster is to have.
pub(crate) async fn check(
    cx: StepContext,
    (spec, kubernetes): (Arc<ClusterSpec>, String),
) -> Observed<()> {
    // What is installed goes on working when EKS stops offering it.
    let as_before = |old: &ClusterSpec| {
        (&old.additions, &old.namespaces, old.version_floor())
            == (&spec.additions, &spec.namespaces, spec.version_floor())
            && old.secrets_store == spec.secrets_store
    };
    if cx.had(as_before) {
        return Ok(Seen::InSync(()));
    }
    if spec.secrets_store {
        addon_offer::require(&cx, secrets_store::ADDON, &kubernetes).await?;
    }
    for own in &spec.additions.addons {
        let name = &own.name;
        let offer = addon_offer::require(&cx, &own.name, &kubernetes).await?;
        let stays = cx.had(|old| {
            old.additions.addons.contains(own) && old.version_floor() == spec.version_floor()
        });
        if let Some(version) = &own.version
            && !offer.versions.contains(version)
            && !stays
        {
            return Err(StepError::fatal(format!(
                "EKS does not offer the plan's add-on {name} at {version} for Kubernetes \
                 {kubernetes}. The plan must name one that it does, such as {}.",
                offer.versions.iter().take(VERSIONS_SHOWN).join(", ")
            )));
        }
        // Whoever has rights there could act as the add-on.
        if let Some(home) = &offer.namespace
            && (spec.namespaces.contains(home) || spec.additions.namespaces().contains_key(&**home))
        {
            return Err(StepError::fatal(format!(
                "namespace {home} is kept for the plan's add-on {name}. Choose another."
            )));
        }
    }
    Ok(Seen::InSync(()))
}

/// The add-ons whose version an upgrade leaves alone: the plan names it, or they are to go.
pub(crate) fn held(cx: &StepContext, to: &ClusterSpec) -> Vec<String> {
    let wanted = &to.additions.addons;
    let pinned = wanted.iter().filter(|own| own.version.is_some());
    let before = cx.revision().into_iter().flat_map(|r| &r.from.additions.addons);
    let dropped = before.filter(|old| wanted.iter().all(|own| own.name != old.name));
    pinned.chain(dropped).map(|own| own.name.clone()).collect()
}
