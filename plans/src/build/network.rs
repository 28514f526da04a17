//! The VPC: made here, or someone else's that preflight looks at.

use std::time::Duration;

use eks_broker_catalog::{ClusterSpec, IpFamily, OwnVpc, VpcChoice};

use crate::aws::availability::Machines;
use crate::aws::subnet::{self, Subnets};
use crate::aws::{
    address, dual_stack, egress_only_gateway, existing_vpc, internet_gateway, nat, route_table, vpc,
};
use crate::k8s::nat64;
use crate::site::Steps;
use crate::step::Stage::{Aws, Preflight};
use crate::step::{Given, Handle, StepId};

const WAY_OUT: &str = "it fails without a way out";

pub(super) enum Ground {
    ToMake(OwnVpc),
    Found(Handle<Subnets>),
}

pub(super) struct Routed {
    pub subnets: Handle<Subnets>,
    /// After this step the public subnets face the internet.
    pub public_routes: StepId,
    /// After this step every private subnet reaches it.
    pub private_routes: StepId,
}

/// The part that belongs to preflight.
pub(super) fn check(g: &mut Steps, spec: &ClusterSpec, machines: &Handle<Machines>) -> Ground {
    let (network, family) = (&spec.network, spec.ip_family);
    match &network.vpc {
        VpcChoice::Own(chosen) => Ground::ToMake(*chosen),
        VpcChoice::Existing(named) => {
            let inputs = (
                Given(named.clone()),
                Given(network.clone()),
                Given(family),
                Given(nat64::is_used(spec)),
                machines,
            );
            let found = g.step(Preflight, "existing-vpc", inputs, existing_vpc::check);
            Ground::Found(found.handle())
        }
    }
}

pub(super) fn add(
    g: &mut Steps,
    spec: &ClusterSpec,
    ground: &Ground,
    machines: &Handle<Machines>,
) -> Routed {
    match ground {
        Ground::ToMake(chosen) => own(g, spec, *chosen, machines),
        Ground::Found(subnets) => Routed {
            subnets: subnets.clone(),
            public_routes: subnets.id,
            private_routes: subnets.id,
        },
    }
}

fn own(g: &mut Steps, spec: &ClusterSpec, chosen: OwnVpc, machines: &Handle<Machines>) -> Routed {
    let (family, services) = (spec.ip_family, spec.network.service_cidr);
    let inputs = Given((chosen.cidr, family));
    let vpc = g.step(Aws, "vpc", inputs, vpc::ensure).handle();
    let inputs = (&vpc, machines, Given(services));
    let mut subnets = g.step(Aws, "subnets", inputs, subnet::ensure).handle();
    let mut ipv6_gateway = None;
    if family == IpFamily::Ipv6 {
        let assigned = g.step(
            Aws,
            "ipv6-addresses",
            &subnets,
            dual_stack::assign_addresses,
        );
        subnets = assigned.handle();
        let gateway = g.step(
            Aws,
            "egress-only-gateway",
            &vpc,
            egress_only_gateway::ensure,
        );
        ipv6_gateway = Some(gateway.handle());
    }
    let ipv6 = || (ipv6_gateway.as_ref()).map(|gateway| (gateway, Given(nat64::is_used(spec))));
    let gateway = g
        .step(Aws, "internet-gateway", &vpc, internet_gateway::ensure)
        .handle();
    let inputs = (&subnets, &gateway);
    let public_routes = g
        .step(Aws, "public-routes", inputs, route_table::ensure_public)
        .id();
    let address = g.step(Aws, "nat-address", (), address::ensure).handle();
    let nat = g
        .step(Aws, "nat-gateway", (&subnets, &address), nat::ensure)
        .after([public_routes], WAY_OUT)
        .deadline(Duration::from_mins(15))
        .handle();
    let inputs = (&subnets, &nat, ipv6(), Given(chosen.nat_per_zone));
    let mut private_routes = g
        .step(Aws, "private-routes", inputs, route_table::ensure_private)
        .id();

    // The first zone keeps what all had. The others move only once their own way out works.
    if chosen.nat_per_zone {
        let addresses = g
            .step(Aws, "zone-addresses", &subnets, address::ensure_further)
            .handle();
        let inputs = (&subnets, &addresses);
        let nats = g
            .step(Aws, "zone-nat-gateways", inputs, nat::ensure_further)
            .after([public_routes], WAY_OUT)
            .deadline(Duration::from_mins(15))
            .handle();
        let inputs = (&subnets, &nats, ipv6());
        private_routes = g
            .step(Aws, "zone-routes", inputs, route_table::ensure_further)
            .after([private_routes], "compute waits for this one alone")
            .id();
    }
    Routed {
        subnets,
        public_routes,
        private_routes,
    }
}
