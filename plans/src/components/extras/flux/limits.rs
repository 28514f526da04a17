//! What a tenant's own Flux objects may not ask for.

use eks_broker_catalog::Gitops;

use super::{KUSTOMIZE, SOURCE};
use crate::components::kube::Object;
use crate::components::kube::admission::{Policy, WRITE};
use crate::components::tenancy::limits::BY_TENANT;

pub(super) fn all(gitops: &Gitops) -> Vec<Object> {
    let limits =
        [repositories(&gitops.namespace), kustomizations(&gitops.namespace), brokers_own()];
    limits.into_iter().flat_map(Policy::deny).collect()
}

/// `namespace` is a checked DNS label.
fn on_new_specs(name: &str, group: &str, resource: &str, namespace: &str) -> Policy {
    Policy::new(name)
        .on(group, [resource], WRITE)
        // One in a namespace that Flux has left must still be able to lose its finalizer.
        .only_if("new-spec", "oldObject == null || object.?spec != oldObject.?spec")
        .require(
            format!("request.namespace == '{namespace}'"),
            format!(
                "Flux works only in namespace {namespace}. To move it, change the service's \
                 gitops parameter."
            ),
        )
}

fn repositories(namespace: &str) -> Policy {
    let inner = Gitops::INNER_DOMAINS.join("|");
    let marks = Gitops::PATH_MARKS;
    on_new_specs("flux-repositories", SOURCE, "gitrepositories", namespace)
        .variable("url", "string(object.spec.url).lowerAscii()")
        .require(
            format!(
                "variables.url.matches('^https://([a-z0-9-]+[.])+[a-z][a-z0-9-]*/[a-z0-9{marks}]+$') \
                 && !variables.url.matches('^https://[^/]*[.]({inner})/')"
            ),
            "The url must be https://, with a full domain name outside the cluster, and no port \
             or login. For a private repository, use secretRef.",
        )
        .require(
            "!has(object.spec.proxySecretRef) && !object.spec.?recurseSubmodules.orValue(false)",
            "A proxy or a submodule could lead to any address. Remove proxySecretRef and \
             recurseSubmodules, and use include.",
        )
}

/// `serviceAccountName` needs no limit. It names an account of the same namespace, which whoever
/// can write a Kustomization can already act as, and Flux can act as no other.
fn kustomizations(namespace: &str) -> Policy {
    on_new_specs("flux-kustomizations", KUSTOMIZE, "kustomizations", namespace)
        .require(
            "!has(object.spec.kubeConfig)",
            "Flux may apply only to this cluster. Remove kubeConfig.",
        )
        .require(
            "object.spec.sourceRef.?namespace.orValue('') in ['', request.namespace] \
             && object.spec.?dependsOn.orValue([]).all(d, \
             d.?namespace.orValue('') in ['', request.namespace])",
            "A Kustomization may refer only to its own namespace. Remove the namespace from \
             sourceRef and dependsOn.",
        )
}

/// An annotation still passes, which is how `flux reconcile` asks.
fn brokers_own() -> Policy {
    let operations = ["CREATE", "UPDATE", "DELETE"];
    Policy::new("flux-sync")
        .on(SOURCE, ["gitrepositories"], operations)
        .on(KUSTOMIZE, ["kustomizations"], operations)
        .only_if("by-tenant", BY_TENANT)
        .variable("changed", "object == null ? oldObject : object")
        .require(
            "!variables.changed.metadata.name.startsWith('eks-broker') \
             || object != null && oldObject != null && object.spec == oldObject.spec",
            "Names that start with eks-broker are kept for the platform. Choose another, or \
             change the service's gitops parameter.",
        )
}
