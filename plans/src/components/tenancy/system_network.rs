//! On nodes, who may connect to the broker's own pods. A tenant can open its egress, so it is
//! stopped at this end. On Fargate the cluster's security group does that.

use k8s_openapi::api::networking::v1::NetworkPolicyIngressRule;

use super::network_policy::{block, port};
use crate::components::ingress::target_group::{HTTP, HTTPS};
use crate::components::kube::namespaces::{INGRESS, SYSTEM};
use crate::components::kube::system_ingress::policy;
use crate::components::kube::{Kube, objects};
use crate::components::network::Subnets;
use crate::scope::{Observed, StepContext};

/// The Load Balancer Controller's.
const WEBHOOK_PORT: i32 = 9443;

/// For the two namespaces whose pods are called from outside the cluster.
pub(crate) async fn ensure(_: StepContext, (kube, subnets): (Kube, Subnets)) -> Observed<()> {
    // The load balancer connects from its own addresses, and no pod has one in those subnets.
    let ranges = subnets.public.iter().map(|subnet| subnet.cluster_range());
    let sites = [HTTP, HTTPS].map(|path| port("TCP", path.pod_port.into()));
    let load_balancer = NetworkPolicyIngressRule {
        from: Some(ranges.map(block).collect()),
        ports: Some(sites.into()),
    };
    // The control plane's addresses change, and lie among the pods'.
    let control_plane =
        NetworkPolicyIngressRule { from: None, ports: Some(vec![port("TCP", WEBHOOK_PORT)]) };
    let all = vec![policy(INGRESS, Some(load_balancer)), policy(SYSTEM, Some(control_plane))];
    objects::ensure(kube, all).await
}
