//! On nodes, who may connect to the broker's own pods. A tenant can open its egress, so it is
//! stopped at this end. On Fargate the cluster's security group does that.

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::network_policy::{block, port};
use crate::components::extras::flux;
use crate::components::ingress::target_group::{HTTP, HTTPS};
use crate::components::kube::connection::Kube;
use crate::components::kube::namespaces::{INGRESS, SYSTEM, USE_LABEL};
use crate::components::kube::objects::{self, Object};
use crate::components::kube::parts::{named_in, strings};
use crate::components::network::subnet::Subnets;
use crate::scope::cluster_scope::Cx;
use crate::scope::step::Observed;

const NAME: &str = "eks-broker-no-tenants";
/// The Load Balancer Controller's.
const WEBHOOK_PORT: i32 = 9443;

pub(crate) fn is_wanted(spec: &ClusterSpec) -> bool {
    spec.has(Safeguard::TenantFence) && spec.compute != Compute::Fargate
}

/// For the two namespaces whose pods are called from outside the cluster.
pub(crate) async fn ensure(_: Cx, (kube, subnets): (Kube, Subnets)) -> Observed<()> {
    // The load balancer connects from its own addresses, and no pod has one in those subnets.
    let ranges = subnets.public.iter().map(|subnet| subnet.cluster_range());
    let sites = [HTTP, HTTPS].map(|path| port("TCP", path.pod_port.into()));
    let load_balancer = NetworkPolicyIngressRule {
        from: Some(ranges.map(block).collect()),
        ports: Some(sites.into()),
    };
    // The control plane's addresses change, and lie among the pods'.
    let control_plane = NetworkPolicyIngressRule {
        from: None,
        ports: Some(vec![port("TCP", WEBHOOK_PORT)]),
    };
    let all = vec![
        policy(INGRESS, Some(load_balancer)),
        policy(SYSTEM, Some(control_plane)),
    ];
    objects::ensure(kube, all).await
}

pub(crate) fn closed_to_tenants(namespace: &str) -> Object {
    policy(namespace, None)
}

/// A plan's own pods get in, such as one that gathers metrics. Flux calls what a tenant names.
fn policy(namespace: &str, more: Option<NetworkPolicyIngressRule>) -> Object {
    let not = |key: &str, value: &str| LabelSelectorRequirement {
        key: key.to_owned(),
        operator: "NotIn".to_owned(),
        values: Some(strings([value])),
    };
    let others = LabelSelector {
        match_expressions: Some(vec![
            not(USE_LABEL, "tenant"),
            not("kubernetes.io/metadata.name", flux::NAMESPACE),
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
