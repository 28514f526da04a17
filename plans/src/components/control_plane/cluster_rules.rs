//! The security group that EKS makes for a cluster, which holds its nodes and its own pods.
//!
//! All of them depend on the rules that EKS starts it with, and any other inbound rule opens them.

use ipnet::{Ipv4Net, Ipv6Net};

use super::cluster::ControlPlane;
use crate::components::network::security_rules::{self, Peer, Rule, Rules, Scope, description};
use crate::scope::{Observed, StepContext};

/// Other steps answer for the rules that are described so.
pub(crate) const LOAD_BALANCER: &str = "load balancer";
pub(crate) const TENANT_PODS: &str = "tenant pods";

/// A Load Balancer Controller of a plan's own admits its balancers with this description.
const CONTROLLER: &str = "elbv2.k8s.aws/";

pub(crate) async fn ensure(cx: StepContext, cluster: ControlPlane) -> Observed<()> {
    let mut outbound = vec![Rule::any(Peer::Range(Ipv4Net::default()))];
    if cluster.service_cidr.addr().is_ipv6() {
        outbound.push(Rule::any(Peer::Ipv6Range(Ipv6Net::default())));
    }
    let rules = Rules {
        inbound: vec![Rule::any(Peer::Group(cluster.security_group.clone()))],
        outbound,
        group: cluster.security_group,
        scope: Scope::Rest(is_anothers),
    };
    security_rules::ensure(cx, rules).await
}

/// All of those admit a group, so a description does not shield a rule for addresses.
fn is_anothers(rule: &Rule, text: &str) -> bool {
    let is_a_steps = [LOAD_BALANCER, TENANT_PODS].map(description).contains(&text.to_owned());
    matches!(rule.peer, Peer::Group(_)) && (is_a_steps || text.starts_with(CONTROLLER))
}
