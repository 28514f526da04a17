//! From the instance's domain to a tenant's Service: the certificate, the load balancer and Traefik.

pub(crate) mod annotations;
mod apex;
pub(crate) mod backends;
pub(crate) mod certificate;
pub(crate) mod host_policies;
pub(crate) mod inventory;
pub(crate) mod lb_controller;
pub(crate) mod listener;
pub(crate) mod load_balancer;
pub(crate) mod load_balancer_steps;
pub(crate) mod ownership;
pub(crate) mod permissions;
mod target_bindings;
pub(crate) mod target_group;
#[cfg(test)]
mod tests;
pub(crate) mod traefik;
mod traefik_middlewares;
mod traefik_startup;

use std::sync::Arc;

use eks_broker_catalog::ClusterSpec;
use eks_broker_engine::{Given, Handle, StepId};

use self::host_policies::ProvenNames;
use self::load_balancer_steps::LoadBalancing;
use self::traefik::Cached;
use crate::aws::iam_role;
use crate::aws::{Bill, Rate};
use crate::components::compute::{NeedsPods, Pods};
use crate::components::dns::Zone;
use crate::components::kube::{Base, IN_NAMESPACE, Kube};
use crate::components::network::security_rules;
use crate::components::network::subnet::ZONES;
use crate::scope::Stage::K8s;
use crate::scope::Steps;

pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    balancing: &LoadBalancing,
    lb_controller_step: StepId,
    zone: &Handle<Zone>,
    quotas: Option<&Handle<Cached>>,
) {
    let kube = &base.kube;
    let inputs = (kube, &balancing.targets, &base.subnets);
    g.step(K8s, "target-bindings", inputs, target_bindings::ensure)
        .after([base.namespaces], "they live in one")
        .after([lb_controller_step], "its chart brings their kind and their webhook");
    let admitted = security_rules::add(
        g,
        "ingress-pod-rules",
        (&balancing.group, &base.cluster),
        |(group, cluster)| load_balancer::pod_rules(&group, cluster),
    );
    let open = balancing.open.iter().copied().chain([admitted]);
    let inputs = (kube, zone, &base.subnets, quotas, base.spec());
    g.step(K8s, "traefik", inputs, traefik::ensure)
        .after([base.namespaces], "it lives in one")
        .after(open, "its pods are Ready only as healthy targets")
        .needs(pods);
}

/// Returns the step after which an Ingress is held to them.
pub(crate) fn add_policies(
    g: &mut Steps,
    kube: &Handle<Kube>,
    spec: &Arc<ClusterSpec>,
    proven: Option<&Handle<ProvenNames>>,
) -> StepId {
    g.step(K8s, "ingress-policies", (kube, proven, Given(spec.clone())), host_policies::ensure).id()
}

/// Returns the step after which a TargetGroupBinding can be made.
pub(crate) fn add_lb_controller(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    balancing: &LoadBalancing,
) -> StepId {
    let inputs = (&base.issuer, &balancing.targets, base.spec());
    let role = iam_role::add(g, "lb-controller-role", inputs, |_, (issuer, groups, spec)| {
        lb_controller::role(&issuer, &groups, &spec)
    });
    let inputs = (&base.kube, &role, &base.subnets, base.spec());
    g.step(K8s, "lb-controller", inputs, lb_controller::ensure)
        .after([base.namespaces], IN_NAMESPACE)
        .needs(pods)
        .eager()
        .id()
}

pub(crate) fn costs(bill: &mut Bill, spec: &ClusterSpec) {
    let zones = spec.network.existing().map_or(ZONES, |vpc| vpc.public_subnet_ids.len());
    bill.fixed("Load balancer", 1, Rate::LoadBalancerHour);
    bill.fixed("Public address of the load balancer", zones, Rate::PublicIpv4Hour);
}
