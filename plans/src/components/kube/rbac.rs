//! Service accounts, roles and their bindings.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, RoleBinding, RoleRef, Subject,
};
use kube::api::ObjectMeta;

use super::objects::Object;
use super::parts::{named, named_in, pairs};
use crate::aws::RoleArn;
use crate::scope::strings;

pub(crate) fn service_account(metadata: ObjectMeta) -> Object {
    Object::new(ServiceAccount { metadata, ..ServiceAccount::default() })
}

pub(crate) fn cluster_role(name: &str, rules: Vec<PolicyRule>) -> Object {
    Object::new(ClusterRole { metadata: named(name), rules: Some(rules), ..ClusterRole::default() })
}

/// Grants the cluster role `role` in every namespace.
pub(crate) fn cluster_role_binding(name: &str, role: &str, subjects: Vec<Subject>) -> Object {
    Object::new(ClusterRoleBinding {
        metadata: named(name),
        role_ref: cluster_role_ref(role),
        subjects: Some(subjects),
    })
}

/// Grants the cluster role `role` in one namespace.
pub(crate) fn role_binding(
    namespace: &str,
    name: &str,
    role: &str,
    subjects: Vec<Subject>,
) -> Object {
    Object::new(RoleBinding {
        metadata: named_in(namespace, name),
        role_ref: cluster_role_ref(role),
        subjects: Some(subjects),
    })
}

pub(crate) const READ: [&str; 3] = ["get", "list", "watch"];

pub(crate) const EDIT: [&str; 5] = ["create", "delete", "deletecollection", "patch", "update"];

pub(crate) fn rule<'a>(
    group: &str,
    resources: impl IntoIterator<Item = &'a str>,
    verbs: impl IntoIterator<Item = &'a str>,
) -> PolicyRule {
    PolicyRule {
        api_groups: Some(strings([group])),
        resources: Some(strings(resources)),
        verbs: strings(verbs),
        ..PolicyRule::default()
    }
}

fn cluster_role_ref(name: &str) -> RoleRef {
    RoleRef {
        api_group: "rbac.authorization.k8s.io".to_owned(),
        kind: "ClusterRole".to_owned(),
        name: name.to_owned(),
    }
}

/// Adds rules to a built-in role, and so to those above it: `view`, then `edit`, then `admin`.
pub(crate) fn added_to_role(built_in: &str, name: &str, rules: Vec<PolicyRule>) -> Object {
    let label = format!("rbac.authorization.k8s.io/aggregate-to-{built_in}");
    Object::new(ClusterRole {
        metadata: ObjectMeta {
            labels: pairs([(&*label, "true")]),
            ..named(&format!("eks-broker:{name}"))
        },
        rules: Some(rules),
        ..ClusterRole::default()
    })
}

pub(crate) fn account_subject(namespace: &str, name: &str) -> Vec<Subject> {
    vec![Subject {
        kind: "ServiceAccount".to_owned(),
        name: name.to_owned(),
        namespace: Some(namespace.to_owned()),
        api_group: None,
    }]
}

/// A controller's service account, with its rights in the cluster and its role in AWS.
pub(crate) fn controller_account(
    namespace: &str,
    name: &str,
    role: Option<&RoleArn>,
    rules: Vec<PolicyRule>,
) -> Vec<Object> {
    let rights = format!("eks-broker:{name}");
    let annotations = role.and_then(|role| pairs([("eks.amazonaws.com/role-arn", &*role.0)]));
    vec![
        service_account(ObjectMeta { annotations, ..named_in(namespace, name) }),
        cluster_role(&rights, rules),
        cluster_role_binding(&rights, &rights, account_subject(namespace, name)),
    ]
}
