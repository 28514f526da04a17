//! From the load balancer to a tenant's Service, and from its Ingress to DNS.

pub(crate) mod annotations;
pub(crate) mod apex;
pub(crate) mod aws_steps;
pub(crate) mod backends;
pub(crate) mod certificate;
pub(crate) mod host_policies;
pub(crate) mod lb_controller;
pub(crate) mod listener;
pub(crate) mod load_balancer;
pub(crate) mod target_bindings;
pub(crate) mod target_group;
pub(crate) mod traefik;
pub(crate) mod traefik_middlewares;
pub(crate) mod traefik_startup;

use eks_broker_catalog::Safeguard;
use eks_broker_engine::StepId;

use self::aws_steps::Entrance;
use crate::aws::iam_role;
use crate::components::compute::{NeedsPods, Pods};
use crate::components::control_plane::Base;
use crate::components::dns::external_dns;
use crate::components::tenancy::quota;
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::{Aws, K8s};

pub(crate) struct Ingresses {
    /// After this step an Ingress is held to the policies.
    pub policed: StepId,
    /// After this one, external-dns is installed and has somewhere to run.
    pub published: StepId,
}

pub(crate) fn add(
    g: &mut Steps,
    base: &Base,
    pods: &Pods,
    entrance: &Entrance,
    registrar: StepId,
) -> Ingresses {
    let (zone, kube) = (&entrance.zone, &base.kube);
    let inputs = (&base.identity, &base.issuer, zone);
    let role = g
        .step(
            Aws,
            "external-dns-role",
            inputs,
            |cx, (id, issuer, zone)| iam_role::ensure(cx, external_dns::role(&id, &issuer, &zone)),
        )
        .handle();
    let published = g
        .step(
            K8s,
            "external-dns",
            (kube, zone, &role, base.spec()),
            external_dns::ensure,
        )
        .after([base.namespaces], "it lives in one")
        .needs(pods)
        .id();

    let inputs = (kube, &entrance.targets, &base.subnets);
    g.step(K8s, "target-bindings", inputs, target_bindings::ensure)
        .after([base.namespaces], "they live in one")
        .after([registrar], "its chart brings their kind and their webhook");
    let quotas = base.spec.has(Safeguard::Quota).then(|| {
        g.step(K8s, "quotas", (kube, base.spec()), quota::ensure)
            .after([base.namespaces], "they live in them")
            .handle()
    });
    let inputs = (kube, zone, &base.subnets, quotas.as_ref(), base.spec());
    g.step(K8s, "traefik", inputs, traefik::ensure)
        .after([base.namespaces], "it lives in one")
        .after(entrance.open, "its pods are Ready only as healthy targets")
        .needs(pods);
    let inputs = (kube, zone, base.spec());
    let policed = g
        .step(K8s, "ingress-policies", inputs, host_policies::ensure)
        .id();
    Ingresses { policed, published }
}
