//! `ip_family`: which addresses pods have, and what that means for the lists of ranges.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

use crate::message::refusal::quoted;
use crate::offering::{ComputeKind, Plan};
use crate::parameters::reader::Reader;
use crate::parameters::{Constant, Parameter, Parameters, plan_table};
use crate::spec::ClusterSpec;
use crate::update::Unrevisable;
use crate::values::kinds::Kind;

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

impl ClusterSpec {
    /// `control_plane_ingress_cidrs` of both families.
    pub fn all_control_plane_ingress_cidrs(&self) -> BTreeSet<IpNet> {
        let ipv6 = &self.ipv6_cidrs.control_plane_ingress;
        both(&self.control_plane_ingress_cidrs, ipv6)
    }

    /// `ingress_cidrs` of both families.
    pub fn all_ingress_cidrs(&self) -> BTreeSet<IpNet> {
        both(&self.ingress_cidrs, &self.ipv6_cidrs.ingress)
    }

    /// `egress_cidrs` of both families.
    pub fn all_egress_cidrs(&self) -> BTreeSet<IpNet> {
        both(&self.egress_cidrs, &self.ipv6_cidrs.egress)
    }
}

fn both(ipv4: &BTreeSet<Ipv4Net>, ipv6: &BTreeSet<Ipv6Net>) -> BTreeSet<IpNet> {
    let ipv6 = ipv6.iter().copied().map(IpNet::V6);
    ipv4.iter().copied().map(IpNet::V4).chain(ipv6).collect()
}

impl IpFamily {
    /// Returns the IPv4 ranges of a parameter, and puts the others in `ipv6`.
    pub(crate) fn read<K: Kind<Value = Vec<IpNet>>>(
        self,
        reader: &mut Reader,
        parameter: &Parameter<K, Constant<Vec<IpNet>>>,
        ipv6: &mut BTreeSet<Ipv6Net>,
    ) -> BTreeSet<Ipv4Net> {
        let mut ipv4 = BTreeSet::new();
        for range in reader.value(parameter) {
            match range {
                IpNet::V4(range) => ipv4.insert(range),
                IpNet::V6(range) => ipv6.insert(range),
            };
        }
        match (self, ipv6.first()) {
            (Self::Ipv4, Some(range)) => reader.refuse(
                parameter.name,
                format!(
                    "{range} is IPv6, but this plan's clusters have only IPv4 addresses. Allowed: \
                     IPv4 ranges, unless you choose a plan with ip_family ipv6"
                ),
            ),
            // 0.0.0.0/0 is everyone, unless the list says what IPv6 is to have.
            (Self::Ipv6, None) if ipv4.contains(&Ipv4Net::default()) => {
                ipv6.insert(Ipv6Net::default());
            }
            _ => {}
        }
        ipv4
    }
}

impl Plan {
    /// That of every instance, since no parameter has a say in it.
    pub fn ip_family(&self) -> IpFamily {
        Reader::for_provision(&Parameters::new(), self).value(&plan_table::IP_FAMILY)
    }

    /// Whether its pods reach IPv4 hosts through a NAT gateway's translation.
    pub fn needs_nat64(&self) -> bool {
        self.ip_family() == IpFamily::Ipv6 && self.compute == ComputeKind::ManagedNodes
    }

    pub(crate) fn check_ip_family(&self, from: &ClusterSpec) -> Result<(), Unrevisable> {
        let wanted = self.ip_family();
        if wanted == from.ip_family {
            return Ok(());
        }
        Err(Unrevisable::Impossible(format!(
            "Plan {} has ip_family {wanted} and this instance {}, which EKS fixes when it creates \
             a cluster. Create an instance of that plan and move your workloads to it.",
            quoted(&self.name),
            from.ip_family
        )))
    }
}
