//! What a plan adds of its own, the Secrets Store, and Flux.

use std::time::Duration;

use eks_broker_catalog::{Compute, Gitops};

use super::compute::{PODS, Pods};
use super::foundation::Base;
use super::workloads::{self, Roles};
use crate::aws::own_addon;
use crate::helm::{self, own_chart};
use crate::k8s::{flux, listed, manifests, objects, secrets_store};
use crate::site::Steps;
use crate::step::Stage::{Aws, K8s};
use crate::step::{Given, StepId};

const IN_ORDER: &str = "it may use all that comes before it";

/// The plan's own namespaces, if it has any.
pub(super) fn add_namespaces(g: &mut Steps, base: &Base, roles: &Roles) -> Option<StepId> {
    let own = base.spec.additions.namespaces();
    if own.is_empty() {
        return None;
    }
    let inputs = (&base.kube, base.spec());
    let made = g
        .step(K8s, "plan-namespaces", inputs, manifests::ensure_namespaces)
        .id();
    for identity in &base.spec.workload_identities {
        let account = (identity.namespace.clone(), identity.service_account.clone());
        if own.contains_key(&*identity.namespace)
            && let Some(role) = roles.get(&account)
        {
            workloads::add_account(g, base, identity, role, made);
        }
    }
    Some(made)
}

/// After all the other parts, which they may use and whose limits must hold for them.
pub(super) fn add(g: &mut Steps, base: &Base, pods: &Pods, roles: &Roles) {
    if base.spec.secrets_store {
        add_secrets_store(g, base, pods);
    }
    add_own(g, base, roles);
    if let Some(gitops) = &base.spec.gitops {
        add_flux(g, base, gitops);
    }
}

fn add_secrets_store(g: &mut Steps, base: &Base, pods: &Pods) {
    let inputs = (&base.cluster, base.spec());
    g.step(Aws, "secrets-store", inputs, secrets_store::driver)
        .after([pods.can_run], PODS)
        .deadline(Duration::from_mins(19));
    let inputs = (&base.kube, Given(secrets_store::tenants_rights()));
    g.step(K8s, "secrets-store-objects", inputs, |_, (kube, all)| {
        objects::ensure(kube, all)
    });
}

fn add_own(g: &mut Steps, base: &Base, roles: &Roles) {
    let (additions, kube) = (&base.spec.additions, &base.kube);
    let role = |(namespace, name): (&str, &str)| roles.get(&(namespace.into(), name.into()));
    let built = g.ends();
    for addon in &additions.addons {
        let role = addon.account().and_then(role);
        let inputs = (&base.cluster, base.spec(), Given(addon.clone()), role);
        let name = format!("addon:{}", addon.name);
        g.step(Aws, &name, inputs, own_addon::ensure)
            .after(built.clone(), IN_ORDER)
            .deadline(Duration::from_mins(19));
    }
    for chart in &additions.charts {
        let (name, earlier) = (format!("chart:{}", chart.name), g.ends());
        let inputs = (kube, base.spec(), Given(chart.clone()));
        g.step(K8s, &name, inputs, own_chart::ensure)
            .after(earlier, IN_ORDER);
    }
    if !additions.manifests.is_empty() {
        let earlier = g.ends();
        g.step(K8s, "manifests", (kube, base.spec()), manifests::ensure)
            .after(earlier, IN_ORDER);
    }
}

fn add_flux(g: &mut Steps, base: &Base, gitops: &Gitops) {
    let kube = &base.kube;
    let inputs = (kube, Given(flux::objects(gitops)));
    g.step(K8s, "gitops-objects", inputs, |_, (kube, all)| {
        objects::ensure(kube, all)
    })
    .after([base.namespaces], "some live in one");
    if base.spec.compute != Compute::Fargate {
        let inputs = (kube, base.spec());
        g.step(K8s, "gitops-network", inputs, flux::ensure_network)
            .after([base.namespaces], "they live in one");
    }
    let confined = g.ends();
    let installed = g
        .step(K8s, "flux", (kube, base.spec()), helm::flux::ensure)
        .after(confined, "every limit must hold before it applies anything")
        .id();
    let inputs = (kube, Given(flux::sync(gitops)));
    g.step(K8s, "gitops", inputs, |_, (kube, all)| {
        listed::ensure(kube, all)
    })
    .after([installed], "its chart brings their kinds");
}
