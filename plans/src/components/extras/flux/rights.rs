//! Flux's rights, in place of its chart's. Those let the controllers read every Secret and act as
//! any service account, which is to be the cluster's administrator.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, RoleBinding, Subject,
};

use super::{ACCOUNT, KUSTOMIZE, SOURCE};
use crate::components::kube::namespaces::GITOPS;
use crate::components::kube::objects::Object;
use crate::components::kube::parts::{
    EDIT, READ, account_subject, added_to_role, cluster_role_ref, named, named_in, rule,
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
        role(WATCH, watch),
        role(LEAD, vec![rule("coordination.k8s.io", ["leases"], leases)]),
        role(ACT, act),
        Object::new(ClusterRoleBinding {
            metadata: named(WATCH),
            role_ref: cluster_role_ref(WATCH),
            subjects: controllers(),
        }),
        binding(GITOPS, LEAD, LEAD, controllers()),
        added_to_role("view", "read-flux", tenants(&READ)),
        added_to_role("edit", "write-flux", tenants(&EDIT)),
    ]
}

pub(super) fn in_namespace(namespace: &str) -> Vec<Object> {
    let account = account_subject(namespace, ACCOUNT);
    vec![
        Object::new(ServiceAccount {
            metadata: named_in(namespace, ACCOUNT),
            ..ServiceAccount::default()
        }),
        binding(namespace, ACCOUNT, "admin", account),
        binding(namespace, ACT, ACT, controllers()),
    ]
}

fn controllers() -> Option<Vec<Subject>> {
    let accounts = ["kustomize-controller", "source-controller"].into_iter();
    let subjects = accounts.filter_map(|name| account_subject(GITOPS, name));
    Some(subjects.flatten().collect())
}

fn role(name: &str, rules: Vec<PolicyRule>) -> Object {
    Object::new(ClusterRole { metadata: named(name), rules: Some(rules), ..ClusterRole::default() })
}

fn binding(namespace: &str, name: &str, role: &str, subjects: Option<Vec<Subject>>) -> Object {
    Object::new(RoleBinding {
        metadata: named_in(namespace, name),
        role_ref: cluster_role_ref(role),
        subjects,
    })
}
