//! Pieces that our objects share.

use std::collections::BTreeMap;

use eks_broker_catalog::ClusterSpec;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, PodSpec, PodTemplateSpec, ResourceRequirements,
    SeccompProfile, SecurityContext,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::image::Image;
use super::objects::Object;
use crate::scope::{ClusterScope, Result, strings};

pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
pub(super) const NOBODY: i64 = 65532;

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

/// The image that the spec pins under `name`, at the mirror if there is one.
pub(crate) fn image(scope: &ClusterScope, spec: &ClusterSpec, name: &str) -> Result<String> {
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
