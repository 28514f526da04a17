//! Pieces that our objects share.

use std::collections::BTreeMap;

use eks_broker_catalog::ClusterSpec;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, PodSpec, PodTemplateSpec, ResourceRequirements,
    SeccompProfile, SecurityContext, ServiceAccount,
};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::image::Image;
use super::objects::Object;
use crate::aws::iam_role::RoleArn;
use crate::scope::{ClusterScope, StepError};

pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
pub(crate) const READ: [&str; 3] = ["get", "list", "watch"];
pub(crate) const EDIT: [&str; 5] = ["create", "delete", "deletecollection", "patch", "update"];
const NOBODY: i64 = 65532;

pub(crate) fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

pub(crate) fn pairs<'a>(
    items: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Option<BTreeMap<String, String>> {
    Some(items.into_iter().map(|(k, v)| (k.into(), v.into())).collect())
}

pub(crate) fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }
}

pub(crate) fn named_in(namespace: &str, name: &str) -> ObjectMeta {
    ObjectMeta { namespace: Some(namespace.to_owned()), ..named(name) }
}

pub(crate) fn selecting(key: &str, value: &str) -> LabelSelector {
    LabelSelector { match_labels: pairs([(key, value)]), ..LabelSelector::default() }
}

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

pub(crate) fn cluster_role_ref(name: &str) -> RoleRef {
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

pub(crate) fn account_subject(namespace: &str, name: &str) -> Option<Vec<Subject>> {
    Some(vec![Subject {
        kind: "ServiceAccount".to_owned(),
        name: name.to_owned(),
        namespace: Some(namespace.to_owned()),
        api_group: None,
    }])
}

/// A controller's service account, with its rights in the cluster and its role in AWS.
pub(crate) fn controller_account(
    namespace: &str,
    name: &str,
    role: Option<&RoleArn>,
    rules: Vec<PolicyRule>,
) -> Vec<Object> {
    let rights = format!("eks-broker:{name}");
    vec![
        Object::new(ServiceAccount {
            metadata: ObjectMeta {
                annotations: role
                    .and_then(|role| pairs([("eks.amazonaws.com/role-arn", &*role.0)])),
                ..named_in(namespace, name)
            },
            ..ServiceAccount::default()
        }),
        Object::new(ClusterRole {
            metadata: named(&rights),
            rules: Some(rules),
            ..ClusterRole::default()
        }),
        Object::new(ClusterRoleBinding {
            metadata: named(&rights),
            role_ref: cluster_role_ref(&rights),
            subjects: account_subject(namespace, name),
        }),
    ]
}

/// The image that the spec pins under `name`, at the mirror if there is one.
pub(crate) fn image(
    scope: &ClusterScope,
    spec: &ClusterSpec,
    name: &str,
) -> Result<String, StepError> {
    Ok(Image::pinned(scope, spec, name)?.to_string())
}

pub(crate) fn env(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None }
}

/// A container that passes Pod Security `restricted`. Quantities must be in canonical form.
pub(crate) fn container(name: &str, image: String, cpu: &str, memory: &str) -> Container {
    let amount = |resource: &str, amount: &str| (resource.to_owned(), Quantity(amount.to_owned()));
    Container {
        name: name.to_owned(),
        image: Some(image),
        resources: Some(ResourceRequirements {
            requests: Some([amount("cpu", cpu), amount("memory", memory)].into()),
            limits: Some([amount("memory", memory)].into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(strings(["ALL"])), add: None }),
            read_only_root_filesystem: Some(true),
            run_as_non_root: Some(true),
            run_as_user: Some(NOBODY),
            run_as_group: Some(NOBODY),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".to_owned(),
                localhost_profile: None,
            }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

/// A deployment of `pod` under the service account of the same name.
pub(crate) fn deployment(
    namespace: &str,
    name: &str,
    spec: DeploymentSpec,
    pod: PodSpec,
) -> Object {
    let labels = pairs([(NAME_LABEL, name)]);
    let template = PodTemplateSpec {
        metadata: Some(ObjectMeta { labels: labels.clone(), ..ObjectMeta::default() }),
        spec: Some(PodSpec {
            service_account_name: Some(name.to_owned()),
            priority_class_name: Some("system-cluster-critical".to_owned()),
            ..pod
        }),
    };
    Object::new(Deployment {
        metadata: ObjectMeta { labels, ..named_in(namespace, name) },
        spec: Some(DeploymentSpec { selector: selecting(NAME_LABEL, name), template, ..spec }),
        status: None,
    })
}
