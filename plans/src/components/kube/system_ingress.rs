//! On nodes, what keeps tenants' pods out of the broker's namespaces.

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::namespaces::{GITOPS, USE_LABEL};
use super::objects::Object;
use super::parts::named_in;
use crate::scope::strings;

pub(crate) fn is_wanted(spec: &ClusterSpec) -> bool {
    spec.has(Safeguard::TenantFence) && spec.compute != Compute::Fargate
}

pub(crate) fn closed_to_tenants(namespace: &str) -> Object {
    policy(namespace, None)
}

/// A plan's own pods get in, such as one that gathers metrics. Flux calls what a tenant names.
pub(crate) fn policy(namespace: &str, more: Option<NetworkPolicyIngressRule>) -> Object {
    let not = |key: &str, value: &str| LabelSelectorRequirement {
        key: key.to_owned(),
        operator: "NotIn".to_owned(),
        values: Some(strings([value])),
    };
    let others = LabelSelector {
        match_expressions: Some(vec![
            not(USE_LABEL, "tenant"),
            not("kubernetes.io/metadata.name", GITOPS),
        ]),
        match_labels: None,
    };
    let others = NetworkPolicyIngressRule {
        from: Some(vec![NetworkPolicyPeer {
            namespace_selector: Some(others),
            ..NetworkPolicyPeer::default()
        }]),
        ports: None,
    };
    Object::new(NetworkPolicy {
        metadata: named_in(namespace, NAME),
        spec: Some(NetworkPolicySpec {
            pod_selector: Some(LabelSelector::default()),
            policy_types: Some(strings(["Ingress"])),
            ingress: Some([others].into_iter().chain(more).collect()),
            egress: None,
        }),
    })
}

const NAME: &str = "eks-broker-no-tenants";
