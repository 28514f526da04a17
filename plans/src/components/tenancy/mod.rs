//! What keeps a tenant within its namespaces. No binding exists until all of it does.

pub(crate) mod conflicts;
pub(crate) mod egress;
pub(crate) mod google_identity;
pub(crate) mod isolation_steps;
pub(crate) mod limits;
#[cfg(test)]
mod mutation_tests;
pub(crate) mod network_policy;
pub(crate) mod pod_groups;
pub(crate) mod pod_sizes;
pub(crate) mod quota;
pub(crate) mod registries;
pub(crate) mod restrictions;
pub(crate) mod system_network;
pub(crate) mod ungrouped_pods;
pub(crate) mod workload_accounts;
pub(crate) mod workload_role;
pub(crate) mod workload_steps;

use eks_broker_catalog::Compute;
use eks_broker_engine::{Given, Handle, PreviewFallback};

use crate::components::control_plane::Base;
use crate::components::extras::flux;
use crate::components::kube::objects;
use crate::components::network::security_group::{self, GroupId};
use crate::components::network::security_rules;
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::{Aws, K8s};

/// Takes the file system's group, and returns that of the tenant's pods if they have one.
pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    files: Option<&Handle<GroupId>>,
) -> Option<Handle<GroupId>> {
    let limits = (&base.kube, Given(limits::all(&base.spec)));
    g.step(K8s, "tenant-limits", limits, |_, (kube, all)| {
        objects::ensure(kube, all)
    });

    if base.spec.compute == Compute::Fargate {
        Some(security_groups(g, base, files))
    } else {
        let inputs = (&base.kube, base.spec());
        g.step(K8s, "network-policies", inputs, network_policy::ensure)
            .after([base.namespaces], "they live in them");
        None
    }
}

fn security_groups(g: &mut Steps, base: &Base, files: Option<&Handle<GroupId>>) -> Handle<GroupId> {
    let Base {
        cluster,
        subnets,
        kube,
        ..
    } = base;
    let inputs = (Given("tenant-pods".to_owned()), subnets);
    let shared = g
        .step(Aws, "tenant-group", inputs, security_group::ensure)
        .handle();
    // Where there are neighbours, the subnets hold their file systems too.
    let files = files.filter(|_| base.spec.network.existing().is_some());
    let inputs = (&shared, cluster, subnets, files, base.spec());
    let outbound = g
        .step(
            Aws,
            "tenant-rules",
            inputs,
            |cx, (group, cluster, subnets, files, spec)| {
                security_rules::ensure(
                    cx,
                    pod_groups::shared_rules(group, cluster, &subnets, files, &spec),
                )
            },
        )
        .id();
    let inbound = g
        .step(
            Aws,
            "tenant-cluster-rules",
            (&shared, cluster),
            |cx, (group, cluster)| {
                security_rules::ensure(cx, pod_groups::cluster_rules(group, cluster))
            },
        )
        .id();

    // Flux fetches what a tenant names, so it may reach only what the tenant's pods may.
    let flux = base
        .spec
        .gitops
        .as_ref()
        .map(|_| flux::NAMESPACE.to_owned());
    let mut assigned = Vec::new();
    for namespace in base.spec.namespaces.iter().chain(&flux) {
        let name = |step: &str| format!("{step}:{namespace}");
        let inputs = (Given(format!("namespace-{namespace}")), subnets);
        let own = g
            .step(
                Aws,
                &name("namespace-group"),
                inputs,
                security_group::ensure,
            )
            .handle();
        let within = g
            .step(Aws, &name("namespace-rules"), &own, |cx, group| {
                security_rules::ensure(cx, pod_groups::namespace_rules(group))
            })
            .id();
        let inputs = (kube, Given(namespace.clone()), &own, &shared);
        let policy = g
            .step(K8s, &name("group-policy"), inputs, pod_groups::assign)
            .after([base.namespaces], "it lives in one")
            .after(
                [outbound, inbound, within],
                "a pod cannot start without them",
            );
        assigned.push(policy.id());
    }
    let inputs = (kube, cluster, &shared, base.spec());
    g.step(K8s, ungrouped_pods::STEP, inputs, ungrouped_pods::replace)
        .preview_fallback(PreviewFallback::Idle)
        .after(assigned, "their successors must get the groups");
    shared
}
