//! The Solr operator, with the ZooKeeper operator that its chart carries inside.

use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Safeguard};
use serde_json::json;

use super::operator_rights;
use crate::components::kube::helm::{release, values};
use crate::components::kube::namespaces::{self, SOLR};
use crate::components::kube::rbac::{EDIT, READ, added_to_role, rule};
use crate::components::kube::{Image, Kube, Object, Placement, Release, Workload};
use crate::scope::{Observed, StepContext};

const NAME: &str = "solr-operator";

pub(crate) fn objects(spec: &ClusterSpec) -> Vec<Object> {
    let solr = ["solrbackups", "solrclouds", "solrprometheusexporters"];
    let rules = |verbs: &[&'static str]| {
        vec![
            rule("solr.apache.org", solr, verbs.to_vec()),
            rule("zookeeper.pravega.io", ["zookeeperclusters"], verbs.to_vec()),
        ]
    };
    let mut objects = vec![
        // The ZooKeeper operator's chart has no way to set a security context.
        namespaces::namespace(SOLR, "system", "baseline"),
        added_to_role("view", "read-solr", rules(&READ)),
        added_to_role("edit", "write-solr", rules(&EDIT)),
    ];
    if spec.has(Safeguard::TenantFence) {
        objects.extend(operator_rights::solr(SOLR, &watched(spec)));
    }
    objects
}

/// Solr's operator elects its leader in the first, which no tenant may write to.
fn watched(spec: &ClusterSpec) -> Vec<&str> {
    [vec![SOLR], operator_rights::served(spec)].concat()
}

pub(crate) async fn ensure(
    cx: StepContext,
    (kube, spec): (Kube, Arc<ClusterSpec>),
) -> Observed<()> {
    // The ZooKeeper operator has no image for Arm, and Solr's is of no use without it.
    let placement = Placement::system(&spec).on_amd64(&spec);
    let mut values = placement.values(json!({
        "image": values::image(&Image::pinned(&cx, &spec, NAME)?),
        "securityContext": values::restricted(),
        "resources": values::resources("50m", "256Mi"),
        "zookeeper-operator": placement.values(json!({
            "install": true,
            // Solr's chart holds its own CRDs, and leaves this one to be fetched apart.
            "crd": {"create": true},
            "image": values::image(&Image::pinned(&cx, &spec, "zookeeper-operator")?),
            "resources": values::resources("50m", "256Mi"),
        })),
    }));
    if spec.has(Safeguard::TenantFence) {
        let watched = watched(&spec).join(",");
        values["rbac"] = json!({"create": false});
        values["watchNamespaces"] = json!(watched);
        values["zookeeper-operator"]["rbac"] = json!({"create": false});
        values["zookeeper-operator"]["watchNamespace"] = json!(watched);
    }
    let release = Release::built_in(NAME, SOLR, Workload::Deployment, values);
    release::ensure(&cx, &kube, &spec, release).await
}
