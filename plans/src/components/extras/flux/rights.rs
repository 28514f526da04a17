//! Flux's rights, in place of its chart's. Those let the controllers read every Secret and act as
//! any service account, which is to be the cluster's administrator.

use k8s_openapi::api::rbac::v1::Subject;

use super::{ACCOUNT, KUSTOMIZE, SOURCE};
use crate::components::kube::Object;
use crate::components::kube::namespaces::GITOPS;
use crate::components::kube::parts::named_in;
use crate::components::kube::rbac::{
    EDIT, READ, account_subject, added_to_role, cluster_role, cluster_role_binding, role_binding,
    rule, service_account,
};

const WATCH: &str = "eks-broker:flux-watch";
const LEAD: &str = "eks-broker:flux-lead";
const ACT: &str = "eks-broker:flux-act";

pub(super) fn beyond_the_namespace() -> Vec<Object> {
    let reconcile = || READ.into_iter().chain(["patch", "update"]);
    let watch = vec![
        rule(SOURCE, ["*"], reconcile()),
        rule(KUSTOMIZE, ["*"], reconcile()),
        rule("", ["namespaces", "serviceaccounts"], READ),
        rule("", ["events"], ["create", "patch"]),
    ];
    let leases = ["create", "get", "update"];
    let act = vec![
        rule("", ["configmaps", "secrets"], ["get"]),
        rule("", ["serviceaccounts"], ["impersonate"]),
    ];
    // Not their status, which says where an artifact is fetched from.
    let tenants = |verbs: &[&'static str]| {
        vec![
            rule(SOURCE, ["gitrepositories"], verbs.to_vec()),
            rule(KUSTOMIZE, ["kustomizations"], verbs.to_vec()),
        ]
    };
    vec![
        cluster_role(WATCH, watch),
        cluster_role(LEAD, vec![rule("coordination.k8s.io", ["leases"], leases)]),
        cluster_role(ACT, act),
        cluster_role_binding(WATCH, WATCH, controllers()),
        role_binding(GITOPS, LEAD, LEAD, controllers()),
        added_to_role("view", "read-flux", tenants(&READ)),
        added_to_role("edit", "write-flux", tenants(&EDIT)),
    ]
}

pub(super) fn in_namespace(namespace: &str) -> Vec<Object> {
    let account = account_subject(namespace, ACCOUNT);
    vec![
        service_account(named_in(namespace, ACCOUNT)),
        role_binding(namespace, ACCOUNT, "admin", account),
        role_binding(namespace, ACT, ACT, controllers()),
    ]
}

fn controllers() -> Vec<Subject> {
    ["kustomize-controller", "source-controller"].map(|name| account_subject(GITOPS, name)).concat()
}
