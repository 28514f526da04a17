//! Operators' rights, in place of their charts'. Those reach every Secret, or make pods in any
//! namespace, and either way the bindings' tokens. Names are stored data.

use eks_broker_catalog::{ClusterSpec, Compute};
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleBinding};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::components::kube::Object;
use crate::components::kube::objects::{self, FIELD_MANAGER, MANAGED_BY};
use crate::components::kube::rbac::{
    EDIT, READ, account_subject, cluster_role, cluster_role_binding, role_binding, rule,
};
use crate::scope::{Change, ClusterScope, Result};

const PULL_SECRETS: &str = "eks-broker:scanner-pull-secrets";
const SOLR: &str = "eks-broker:solr-operator";
const ZOOKEEPER: &str = "eks-broker:zookeeper-operator";
/// The RoleBindings that are made in tenants' namespaces.
pub(crate) const BINDINGS: [&str; 3] = [PULL_SECRETS, SOLR, ZOOKEEPER];

/// Where an operator has work: the tenant's namespaces, and the plan's own.
pub(crate) fn served(spec: &ClusterSpec) -> Vec<&str> {
    let tenants = spec.namespaces.iter().map(String::as_str);
    tenants.chain(spec.additions.namespaces().into_keys()).collect()
}

/// Trivy Operator looks at every workload, and runs its scans at `home` alone.
pub(crate) fn scanner(spec: &ClusterSpec, home: &str, account: &str) -> Vec<Object> {
    let core = [
        "configmaps",
        "limitranges",
        "nodes",
        "persistentvolumeclaims",
        "persistentvolumes",
        "pods",
        "replicationcontrollers",
        "resourcequotas",
        "services",
    ];
    let workloads = ["daemonsets", "deployments", "replicasets", "statefulsets"];
    let rights = ["clusterrolebindings", "clusterroles", "rolebindings", "roles"];
    let mut look = vec![
        rule("", core, READ),
        rule("", ["namespaces", "serviceaccounts"], ["get"]),
        rule("apiextensions.k8s.io", ["customresourcedefinitions"], READ),
        rule("apps", workloads, READ),
        rule("batch", ["cronjobs", "jobs"], READ),
        rule("networking.k8s.io", ["ingresses", "networkpolicies"], READ),
        rule("rbac.authorization.k8s.io", rights, READ),
        rule("aquasecurity.github.io", ["*"], manage()),
    ];
    if spec.compute != Compute::Fargate {
        // The benchmarks read each kubelet's settings.
        look.push(rule("", ["nodes/proxy"], ["get"]));
    }
    let scan = vec![
        rule("", ["configmaps", "events"], ["create"]),
        rule("", ["pods/log"], ["get", "list"]),
        rule("", ["secrets"], ["create", "delete", "get", "update"]),
        rule("batch", ["jobs"], ["create", "delete"]),
        rule("coordination.k8s.io", ["leases"], ["create", "get", "update"]),
    ];
    let pull = vec![rule("", ["secrets"], ["get"])];
    let mut all = Vec::from(grant_everywhere("eks-broker:scanner", look, (home, account)));
    all.extend(grant("eks-broker:scanner-jobs", scan, (home, account), &[home]));
    all.extend(grant(PULL_SECRETS, pull, (home, account), &served(spec)));
    all
}

/// Both operators, in each of `watched`. Their accounts have the names that the chart gives.
pub(crate) fn solr(home: &str, watched: &[&str]) -> Vec<Object> {
    let statuses = ["deployments/status", "statefulsets/status"];
    let solr = vec![
        rule("", ["configmaps", "secrets", "services"], manage()),
        rule("", ["configmaps/status", "services/status"], ["get"]),
        rule("", ["persistentvolumeclaims", "pods"], READ.into_iter().chain(["delete"])),
        rule("", ["pods/exec"], ["create"]),
        rule("", ["pods/status"], ["get", "patch"]),
        rule("apps", ["deployments", "statefulsets"], manage()),
        rule("apps", statuses, ["get"]),
        rule("networking.k8s.io", ["ingresses"], manage()),
        rule("networking.k8s.io", ["ingresses/status"], ["get"]),
        rule("policy", ["poddisruptionbudgets"], manage()),
        rule("solr.apache.org", ["*"], manage()),
        rule("zookeeper.pravega.io", ["zookeeperclusters"], manage()),
        rule("zookeeper.pravega.io", ["zookeeperclusters/status"], ["get"]),
    ];
    let core = [
        "configmaps",
        "endpoints",
        "events",
        "persistentvolumeclaims",
        "pods",
        "secrets",
        "serviceaccounts",
        "services",
    ];
    let workloads = ["daemonsets", "deployments", "replicasets", "statefulsets"];
    let zookeeper = vec![
        rule("", core, manage()),
        rule("apps", workloads, manage()),
        rule("policy", ["poddisruptionbudgets"], manage()),
        rule("zookeeper.pravega.io", ["*"], manage()),
    ];
    let mut all = grant(SOLR, solr, (home, "solr-operator"), watched);
    all.extend(grant(ZOOKEEPER, zookeeper, (home, "zookeeper-operator"), watched));
    // It takes the lead from a pod whose node has died.
    let nodes = vec![rule("", ["nodes"], ["get"])];
    all.extend(grant_everywhere(
        "eks-broker:zookeeper-operator-nodes",
        nodes,
        (home, "zookeeper-operator"),
    ));
    all
}

fn manage() -> impl Iterator<Item = &'static str> {
    READ.into_iter().chain(EDIT)
}

fn grant_everywhere(
    name: &str,
    rules: Vec<PolicyRule>,
    (home, account): (&str, &str),
) -> [Object; 2] {
    let binding = cluster_role_binding(name, name, account_subject(home, account));
    [cluster_role(name, rules), binding]
}

/// A role, and a binding of the same name in each of `namespaces`.
fn grant(
    name: &str,
    rules: Vec<PolicyRule>,
    (home, account): (&str, &str),
    namespaces: &[&str],
) -> Vec<Object> {
    let bindings = namespaces
        .iter()
        .map(|namespace| role_binding(namespace, name, name, account_subject(home, account)));
    [cluster_role(name, rules)].into_iter().chain(bindings).collect()
}

/// Deletes the bindings of an operator that has gone, from the namespaces that stay.
pub(crate) async fn removals(scope: &ClusterScope, client: &Client) -> Result<Vec<Change>> {
    let ours = ListParams::default().labels(&format!("{MANAGED_BY}={FIELD_MANAGER}"));
    let mut changes = Vec::new();
    for binding in Api::<RoleBinding>::all(client.clone()).list_metadata(&ours).await? {
        let namespace = binding.namespace().unwrap_or_default();
        let name = binding.name_any();
        let title = format!("RoleBinding {namespace}/{name}");
        if BINDINGS.contains(&name.as_str())
            && scope.keeps(&format!("Namespace {namespace}"))
            && !scope.keeps(&title)
        {
            let bindings = Api::<RoleBinding>::namespaced(client.clone(), &namespace);
            changes.push(objects::deletion(bindings, name, &title));
        }
    }
    Ok(changes)
}
