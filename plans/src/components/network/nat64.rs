//! How IPv6 pods on nodes reach IPv4 hosts: by IPv6 addresses that the NAT gateway translates.
//!
//! The CNI's own way, a second interface, is one to which it applies no NetworkPolicy.

use std::net::Ipv6Addr;

use eks_broker_catalog::{ClusterSpec, IpFamily, Safeguard};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use k8s_openapi::api::networking::v1::{IPBlock, NetworkPolicyPeer};

/// The well-known prefix, which is the only one that a NAT gateway takes.
pub(crate) const PREFIX: Ipv6Net =
    Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// EKS's own, but for two lines. DNS64 is here and not on the subnets, so that nodes go on
/// reaching EFS and the like directly. And the resolver that a node names has only IPv4.
pub(crate) const COREFILE: &str = "\
.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    dns64
    forward . fd00:ec2::253
    cache 30
    loop
    reload
    loadbalance
}
";

pub(crate) fn is_used(spec: &ClusterSpec) -> bool {
    spec.has(Safeguard::Nat64) && Safeguard::Nat64.matters_to(spec)
}

/// Where pods find an IPv4 range.
pub(crate) fn translated(range: Ipv4Net) -> Ipv6Net {
    let address = PREFIX.addr().to_bits() | u128::from(range.network().to_bits());
    let length = PREFIX.prefix_len() + range.prefix_len();
    Ipv6Net::new_assert(address.into(), length)
}

/// `egress_cidrs`, for a NetworkPolicy. The CNI enforces nothing for the other family, so a rule
/// for it would only mislead.
pub(crate) fn egress_peers(spec: &ClusterSpec) -> Vec<NetworkPolicyPeer> {
    let is_ipv6 = spec.ip_family == IpFamily::Ipv6;
    let all_of_ipv4 = spec.egress_cidrs.contains(&Ipv4Net::default());
    let blocks = spec.all_egress_cidrs().into_iter().filter_map(|range| match range {
        IpNet::V4(range) if is_used(spec) => Some((translated(range).into(), None)),
        // An IPv6 range opens no IPv4 host.
        IpNet::V6(wide) if is_used(spec) && !all_of_ipv4 && is_beyond_prefix(wide) => {
            Some((range, Some(vec![PREFIX.to_string()])))
        }
        _ => (range.addr().is_ipv6() == is_ipv6).then_some((range, None)),
    });
    let peers = blocks.map(|(range, except): (IpNet, _)| NetworkPolicyPeer {
        ip_block: Some(IPBlock { cidr: range.to_string(), except }),
        ..NetworkPolicyPeer::default()
    });
    peers.collect()
}

fn is_beyond_prefix(range: Ipv6Net) -> bool {
    range.contains(&PREFIX) && range != PREFIX
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use eks_broker_catalog::{Catalog, Parameters, ProvisionContext};
    use serde_json::{Value, json};

    use super::*;

    fn blocks(ipv4: &str, ipv6: &str, safeguards: BTreeSet<Safeguard>) -> Value {
        let context = ProvisionContext {
            instance_id: "team",
            parent_zone: "example.gov",
            egress_cidrs: &BTreeSet::new(),
        };
        let catalog = Catalog::built_in().unwrap();
        let mut specs = catalog.services()[0]
            .plans
            .iter()
            .map(|plan| plan.resolve(&Parameters::new(), &context).unwrap());
        let mut spec = specs.find(|it| !it.compute.pools().is_empty()).unwrap();
        (spec.ip_family, spec.safeguards) = (IpFamily::Ipv6, safeguards);
        spec.egress_cidrs = [ipv4.parse().unwrap()].into();
        spec.ipv6_cidrs.egress = [ipv6.parse().unwrap()].into();
        egress_peers(&spec).into_iter().map(|peer| json!(peer.ip_block)).collect()
    }

    #[test]
    fn each_family_is_opened_only_by_its_own_ranges() {
        assert_eq!(
            blocks("8.8.4.0/24", "::/0", Safeguard::all()),
            json!([{"cidr": "64:ff9b::808:400/120"}, {"cidr": "::/0", "except": ["64:ff9b::/96"]}])
        );
        assert_eq!(
            blocks("0.0.0.0/0", "::/0", Safeguard::all()),
            json!([{"cidr": "64:ff9b::/96"}, {"cidr": "::/0"}])
        );
        assert_eq!(blocks("8.8.4.0/24", "::/0", BTreeSet::new()), json!([{"cidr": "::/0"}]));
    }
}
