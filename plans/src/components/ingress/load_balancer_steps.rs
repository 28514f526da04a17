//! The certificate and the load balancer. Nearly all of it is built while the control plane is.

use std::time::Duration;

use eks_broker_catalog::IpFamily;
use eks_broker_engine::{Given, Handle, StepId};

use super::target_group::{self, TargetGroups};
use super::{apex, certificate, listener, load_balancer};
use crate::components::dns::SignedZone;
use crate::components::kube::base::Base;
use crate::components::network::{security_group, security_rules};
use crate::scope::Stage::Aws;
use crate::scope::Steps;

pub(crate) struct LoadBalancing {
    pub targets: Handle<TargetGroups>,
    /// After these, a registered target can turn healthy.
    pub open: [StepId; 3],
}

pub(crate) fn add(g: &mut Steps, base: &Base, dns: &SignedZone) -> LoadBalancing {
    let Base {
        subnets, cluster, ..
    } = base;
    let SignedZone { zone, trusted } = dns;

    let certificate = g
        .step(Aws, "certificate", zone, certificate::ensure)
        .after(
            [*trusted],
            "ACM's resolvers must not cache unsigned answers",
        )
        .deadline(Duration::from_mins(32))
        .handle();

    let purpose = Given("load-balancer".to_owned());
    let group = g
        .step(
            Aws,
            "load-balancer-group",
            (purpose, subnets),
            security_group::ensure,
        )
        .handle();
    let inputs = (&group, base.spec(), subnets);
    let outer = g
        .step(
            Aws,
            "load-balancer-rules",
            inputs,
            |cx, (group, spec, subnets)| {
                security_rules::ensure(
                    cx,
                    load_balancer::own_rules(group, &spec.all_ingress_cidrs(), &subnets),
                )
            },
        )
        .id();
    let inner = g
        .step(
            Aws,
            "ingress-pod-rules",
            (&group, cluster),
            |cx, (group, cluster)| {
                security_rules::ensure(cx, load_balancer::pod_rules(&group, cluster))
            },
        )
        .id();
    let balancer = g
        .step(
            Aws,
            "load-balancer",
            (subnets, &group),
            load_balancer::ensure,
        )
        .after([base.public_routes], "it faces the internet")
        .deadline(Duration::from_mins(15))
        .handle();
    let targets = g
        .step(Aws, "target-groups", subnets, target_group::ensure)
        .handle();
    let listening = g
        .step(
            Aws,
            "listeners",
            (&balancer, &targets, &certificate),
            listener::ensure,
        )
        .id();
    g.step(Aws, "apex-alias", (zone, &balancer), apex::ensure);
    if base.spec.ip_family == IpFamily::Ipv6 {
        g.step(Aws, "apex-ipv6-alias", (zone, &balancer), apex::ensure_ipv6);
    }
    LoadBalancing {
        targets,
        open: [outer, inner, listening],
    }
}
