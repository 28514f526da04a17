//! A cluster's address ranges.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::ProvisionContext;
use crate::parameters::reader::Reader;
use crate::parameters::{Constant, Parameter, plan_table, table};
use crate::plan_settings::ip_family::IpFamily;
use crate::plan_settings::network::{Network, OwnVpc, VpcChoice, overlap};
use crate::values::cidr::MAX_PUBLIC_CIDRS;
use crate::values::kinds::Kind;

/// Returns the IPv4 ranges of a parameter, and puts the others in `ipv6`.
pub(super) fn cidrs<K: Kind<Value = Vec<IpNet>>>(
    reader: &mut Reader,
    family: IpFamily,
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
    match (family, ipv6.first()) {
        (IpFamily::Ipv4, Some(range)) => reader.refuse(
            parameter.name,
            format!(
                "{range} is IPv6, but this plan's clusters have only IPv4 addresses. Allowed: \
                     IPv4 ranges, unless you choose a plan with ip_family ipv6"
            ),
        ),
        // 0.0.0.0/0 is everyone, unless the list says what IPv6 is to have.
        (IpFamily::Ipv6, None) if ipv4.contains(&Ipv4Net::default()) => {
            ipv6.insert(Ipv6Net::default());
        }
        _ => {}
    }
    ipv4
}

pub(super) fn control_plane_ingress_cidrs(
    reader: &mut Reader,
    context: &ProvisionContext,
    family: IpFamily,
    ipv6: &mut BTreeSet<Ipv6Net>,
) -> BTreeSet<Ipv4Net> {
    let cidrs = cidrs(reader, family, &table::CONTROL_PLANE_INGRESS_CIDRS, ipv6);
    let total = cidrs.union(context.egress_cidrs).count() + ipv6.len();
    if total > MAX_PUBLIC_CIDRS {
        let own = context.egress_cidrs.len();
        let problem = format!(
            "with the broker's own {own} that makes {total} ranges, and EKS allows {MAX_PUBLIC_CIDRS}. Allowed: at most {} of yours",
            MAX_PUBLIC_CIDRS.saturating_sub(own)
        );
        reader.refuse(table::CONTROL_PLANE_INGRESS_CIDRS.name, problem);
    }
    cidrs
}

pub(super) fn read(reader: &mut Reader, family: IpFamily) -> Network {
    let setting = reader.named(&plan_table::NETWORK);
    let network = setting.and_then(|setting| setting.read().ok()).unwrap_or_default();
    let problem = match (family, &network.vpc) {
        (IpFamily::Ipv6, _) => network.service_cidr.map(|_| {
            "service_cidr: EKS assigns the range of an IPv6 cluster's Services. Leave it out"
                .to_owned()
        }),
        (IpFamily::Ipv4, VpcChoice::Own(OwnVpc { cidr, .. })) => {
            network.service_ranges().into_iter().find(|range| overlap(*range, *cidr)).map(|range| {
                format!(
                    "cidr: {cidr} overlaps {range}, a range for the cluster's Services. \
                         Choose another cidr, or give a service_cidr outside it"
                )
            })
        }
        (IpFamily::Ipv4, VpcChoice::Existing(_)) => None,
    };
    if let Some(problem) = problem {
        reader.refuse(plan_table::NETWORK.name, problem);
    }
    network
}
