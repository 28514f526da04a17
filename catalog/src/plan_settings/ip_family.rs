//! `ip_family`: which addresses pods have.

use std::collections::BTreeSet;

use ipnet::Ipv6Net;
use serde::{Deserialize, Serialize};

/// The addresses of pods and Services. With IPv6, the VPC and the load balancer have both kinds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum IpFamily {
    #[default]
    Ipv4,
    Ipv6,
}

/// The IPv6 part of each of a spec's lists of ranges. Empty on an IPv4 cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ipv6Cidrs {
    pub control_plane_ingress: BTreeSet<Ipv6Net>,
    pub ingress: BTreeSet<Ipv6Net>,
    pub egress: BTreeSet<Ipv6Net>,
}
