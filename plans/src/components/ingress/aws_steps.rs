//! From a name to the cluster: the signed zone, the certificate and the load balancer. Nearly all
//! of it is built while the control plane is.

use std::time::Duration;

use eks_broker_catalog::IpFamily;
use eks_broker_engine::{Given, Handle, StepId};

use super::target_group::{self, TargetGroups};
use super::{apex, certificate, listener, load_balancer};
use crate::aws::kms_key;
use crate::components::control_plane::Base;
use crate::components::dns::parent::Parent;
use crate::components::dns::zone::{self, Zone};
use crate::components::dns::{delegation, ds_record, signing};
use crate::components::network::{security_group, security_rules};
use crate::scope::cluster_scope::Steps;
use crate::scope::step::Stage::Aws;

pub(crate) struct Entrance {
    pub zone: Handle<Zone>,
    pub targets: Handle<TargetGroups>,
    /// After these, a registered target can turn healthy.
    pub open: [StepId; 3],
}

pub(crate) fn add(g: &mut Steps, base: &Base, parent: &Handle<Parent>) -> Entrance {
    let Base {
        identity,
        subnets,
        cluster,
        ..
    } = base;

    let zone = g
        .step(Aws, "zone", (parent, base.spec()), zone::ensure)
        .handle();
    let delegated = g
        .step(Aws, "delegation", (parent, &zone), delegation::ensure)
        .deadline(Duration::from_mins(12))
        .id();
    let key = g
        .step(Aws, "dnssec-key", (identity, &zone), |cx, (id, zone)| {
            kms_key::ensure(cx, signing::key(&id, &zone))
        })
        .handle();
    let ds = g
        .step(Aws, "signing", (&zone, &key), signing::ensure)
        .after([delegated], "Route 53 checks the delegation")
        .deadline(Duration::from_mins(12))
        .handle();
    let trusted = g
        .step(Aws, "ds-record", (parent, &zone, &ds), ds_record::ensure)
        .deadline(Duration::from_mins(12))
        .id();
    let certificate = g
        .step(Aws, "certificate", &zone, certificate::ensure)
        .after([trusted], "ACM's resolvers must not cache unsigned answers")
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
    g.step(Aws, "apex-alias", (&zone, &balancer), apex::ensure);
    if base.spec.ip_family == IpFamily::Ipv6 {
        g.step(
            Aws,
            "apex-ipv6-alias",
            (&zone, &balancer),
            apex::ensure_ipv6,
        );
    }
    Entrance {
        zone,
        targets,
        open: [outer, inner, listening],
    }
}
