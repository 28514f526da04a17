//! What confines Flux to one tenant namespace, and what it syncs there. Names are stored data.

pub(crate) mod flux_chart;
mod limits;
mod network;
mod rights;

use eks_broker_catalog::Gitops;
use kube::api::GroupVersionKind;
use serde_json::json;

pub(crate) use self::network::ensure as ensure_network;
use crate::components::kube::Object;
use crate::components::kube::parts::named_in;

/// In the tenant's namespace. Flux applies everything as this account.
const ACCOUNT: &str = "eks-broker-gitops";
const SYNC: &str = "eks-broker";
const SOURCE: &str = "source.toolkit.fluxcd.io";
const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
/// Those that a tenant may write, as group and kind.
pub(super) const KINDS: [(&str, &str); 2] =
    [(SOURCE, "GitRepository"), (KUSTOMIZE, "Kustomization")];

/// The limits come before the rights that they limit.
pub(crate) fn objects(gitops: &Gitops) -> Vec<Object> {
    let mut all = limits::all(gitops);
    all.extend(rights::beyond_the_namespace());
    all
}

/// What goes into the tenant's namespace.
pub(crate) fn sync(gitops: &Gitops) -> Vec<Object> {
    let mut repository = json!({
        "url": gitops.url,
        "ref": {"branch": gitops.branch},
        "interval": "1m0s",
    });
    if let Some(name) = &gitops.secret {
        repository["secretRef"] = json!({ "name": name });
    }
    let kustomization = json!({
        "sourceRef": {"kind": "GitRepository", "name": SYNC},
        "path": gitops.path,
        "targetNamespace": gitops.namespace,
        "serviceAccountName": ACCOUNT,
        "prune": gitops.prune,
        // Or turning gitops off would delete the tenant's workloads and claims.
        "deletionPolicy": "Orphan",
        "interval": "5m0s",
        "retryInterval": "1m0s",
    });
    let mut all = rights::in_namespace(&gitops.namespace);
    for ((group, kind), spec) in KINDS.into_iter().zip([repository, kustomization]) {
        let kind = GroupVersionKind::gvk(group, "v1", kind);
        let metadata = named_in(&gitops.namespace, SYNC);
        all.push(Object::custom(&kind, metadata, spec));
    }
    all
}
