//! What a tenant's pods are given, and what keeps them within their namespaces. No binding exists
//! until all of it does.

pub(crate) mod costs;
pub(crate) mod egress;
mod google_identity;
pub(crate) mod limits;
#[cfg(test)]
mod mutation_tests;
pub(crate) mod network_policy;
mod pod_groups;
mod pod_sizes;
pub(crate) mod quota;
mod registries;
mod restrictions;
mod system_network;
pub(crate) mod ungrouped_pods;
pub(crate) mod workload_accounts;
pub(crate) mod workload_role;
pub(crate) mod workload_steps;

use eks_broker_catalog::{Compute, Safeguard};
use eks_broker_engine::{Given, Handle, PreviewFallback, StepId};

use crate::components::ingress::traefik::Cached;
use crate::components::kube::namespaces::GITOPS;
use crate::components::kube::{Base, objects, system_ingress};
use crate::components::network::security_rules::{self, VpcService};
use crate::components::network::{GroupId, security_group};
use crate::scope::Stage::{Aws, K8s};
use crate::scope::Steps;

const GUARDED: &str = "it opens the web to pods, which the firewall must guard by then";

/// The step that puts the firewall in the pods' way, if there is one.
fn guarded(base: &Base) -> Option<StepId> {
    base.spec.egress_firewall.as_ref().map(|_| base.private_routes)
}

/// Returns the security group of the tenant's pods, if they have one.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    service: Option<&VpcService>,
) -> Option<Handle<GroupId>> {
    // They are large, so the graph does not hold them while the control plane is built.
    g.step(K8s, "tenant-limits", (&base.kube, base.spec()), |_, (kube, spec)| {
        objects::ensure(kube, limits::all(&spec))
    });

    if base.spec.compute == Compute::Fargate {
        Some(security_groups(g, base, service))
    } else {
        let inputs = (&base.kube, base.spec());
        g.step(K8s, "network-policies", inputs, network_policy::ensure)
            .after([base.namespaces], "they live in them")
            .after(guarded(base), GUARDED);
        None
    }
}

fn security_groups(g: &mut Steps, base: &Base, service: Option<&VpcService>) -> Handle<GroupId> {
    let Base { cluster, subnets, kube, .. } = base;
    let inputs = (Given(ungrouped_pods::GROUP.to_owned()), subnets);
    let shared = g.step(Aws, "tenant-group", inputs, security_group::ensure).handle();
    // Where there are neighbours, the subnets hold their services too.
    let is_shared = base.spec.network.existing().is_some();
    let service = service.map(|it| (Given(it.port), is_shared.then_some(&it.group)));
    let inputs = (&shared, cluster, subnets, service, base.spec());
    let outbound = g
        .step(Aws, "tenant-rules", inputs, |cx, (group, cluster, subnets, service, spec)| {
            let rules = pod_groups::shared_rules(group, cluster, &subnets, service, &spec);
            security_rules::ensure(cx, rules)
        })
        .after(guarded(base), GUARDED)
        .id();
    let inbound =
        security_rules::add(g, "tenant-cluster-rules", (&shared, cluster), |(group, cluster)| {
            pod_groups::cluster_rules(group, cluster)
        });

    // Flux fetches what a tenant names, so it may reach only what the tenant's pods may.
    let flux = base.spec.gitops.as_ref().map(|_| GITOPS.to_owned());
    let mut assigned = Vec::new();
    for namespace in base.spec.namespaces.iter().chain(&flux) {
        let name = |step: &str| format!("{step}:{namespace}");
        let inputs = (Given(format!("namespace-{namespace}")), subnets);
        let own = g.step(Aws, &name("namespace-group"), inputs, security_group::ensure).handle();
        let within = security_rules::add(g, &name("namespace-rules"), &own, |group| {
            pod_groups::namespace_rules(group)
        });
        let inputs = (kube, Given(namespace.clone()), &own, &shared);
        let policy = g
            .step(K8s, &name("group-policy"), inputs, pod_groups::assign)
            .after([base.namespaces], "it lives in one")
            .after([outbound, inbound, within], "a pod cannot start without them");
        assigned.push(policy.id());
    }
    let inputs = (kube, cluster, &shared, base.spec());
    g.step(K8s, ungrouped_pods::STEP, inputs, ungrouped_pods::replace)
        .preview_fallback(PreviewFallback::Idle)
        .after(assigned, "their successors must get the groups");
    shared
}

pub(crate) fn add_quotas(g: &mut Steps, base: &Base) -> Option<Handle<Cached>> {
    base.spec.has(Safeguard::Quota).then(|| {
        g.step(K8s, "quotas", (&base.kube, base.spec()), quota::ensure)
            .after([base.namespaces], "they live in them")
            .handle()
    })
}

/// What keeps a tenant from the system's pods and from the world. Returns the step that limits egress.
pub(crate) fn add_isolation(g: &mut Steps, base: &Base) -> Option<StepId> {
    if system_ingress::is_wanted(&base.spec) {
        let inputs = (&base.kube, &base.subnets);
        g.step(K8s, "system-network", inputs, system_network::ensure)
            .after([base.namespaces], "its policies live in them");
    }
    base.spec.holds_egress().then(|| {
        let inputs = (&base.kube, base.spec());
        g.step(K8s, "egress-limits", inputs, egress::ensure).after(guarded(base), GUARDED).id()
    })
}
