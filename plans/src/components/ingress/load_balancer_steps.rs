//! The certificate and the load balancer. Nearly all of it is built while the control plane is.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, IpFamily};
use eks_broker_engine::{Given, Handle, StepId};

use super::target_group::{self, TargetGroups};
use super::{apex, certificate, listener, load_balancer};
use crate::components::dns::SignedZone;
use crate::components::network::{GroupId, Subnets, security_group, security_rules};
use crate::scope::Stage::Aws;
use crate::scope::Steps;

pub(crate) struct LoadBalancing {
    pub targets: Handle<TargetGroups>,
    pub group: Handle<GroupId>,
    /// After these, it lets requests in and checks its targets.
    pub open: Vec<StepId>,
    pub listening: StepId,
}

pub(crate) fn add(
    g: &mut Steps,
    spec: &Arc<ClusterSpec>,
    subnets: &Handle<Subnets>,
    public_routes: StepId,
    dns: &SignedZone,
    changes_domain: bool,
) -> LoadBalancing {
    let SignedZone { zone, signed } = dns;

    let certificate = g
        .step(Aws, "certificate", zone, certificate::ensure)
        .after([*signed], "ACM's resolvers must not cache unsigned answers")
        .eager_if(changes_domain)
        .deadline(Duration::from_mins(32))
        .handle();

    let purpose = Given("load-balancer".to_owned());
    let group =
        g.step(Aws, "load-balancer-group", (purpose, subnets), security_group::ensure).handle();
    let inputs = (&group, Given(spec.clone()), subnets);
    let outer = security_rules::add(g, "load-balancer-rules", inputs, |(group, spec, subnets)| {
        load_balancer::own_rules(group, &spec.all_ingress_cidrs(), &subnets)
    });
    let balancer = g
        .step(Aws, "load-balancer", (subnets, &group), load_balancer::ensure)
        .after([public_routes], "it faces the internet")
        .deadline(Duration::from_mins(15))
        .handle();
    let targets = g.step(Aws, "target-groups", subnets, target_group::ensure).handle();
    let listening =
        g.step(Aws, "listeners", (&balancer, &targets, &certificate), listener::ensure).id();
    g.step(Aws, "apex-alias", (zone, &balancer), apex::ensure);
    if spec.ip_family == IpFamily::Ipv6 {
        g.step(Aws, "apex-ipv6-alias", (zone, &balancer), apex::ensure_ipv6);
    }
    // A warm cluster's listeners are there, and only wait for the new certificate.
    let open = if changes_domain { vec![outer] } else { vec![outer, listening] };
    LoadBalancing { targets, group, open, listening }
}
