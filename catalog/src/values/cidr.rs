//! The address ranges that EKS accepts at a cluster's public endpoint.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::message::problem::{Problem, problem};
use crate::message::quoted;

/// EKS's quota of public access ranges for one cluster.
pub const MAX_PUBLIC_CIDRS: usize = 40;

const fn range(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

/// No caller on the internet has one of these addresses, and EKS refuses them.
const NOT_PUBLIC: [(Ipv4Net, &str); 15] = [
    (range(10, 0, 0, 8), "private"),
    (range(172, 16, 0, 12), "private"),
    (range(192, 168, 0, 16), "private"),
    (range(100, 64, 0, 10), "carrier-grade NAT"),
    (range(127, 0, 0, 8), "loopback"),
    (range(169, 254, 0, 16), "link-local"),
    (range(192, 0, 2, 24), "documentation"),
    (range(198, 51, 100, 24), "documentation"),
    (range(203, 0, 113, 24), "documentation"),
    (range(198, 18, 0, 15), "benchmarking"),
    (range(224, 0, 0, 4), "multicast"),
    (range(0, 0, 0, 8), "reserved"),
    (range(192, 0, 0, 24), "reserved"),
    (range(192, 88, 99, 24), "reserved"),
    (range(240, 0, 0, 4), "reserved"),
];

const fn ipv6_range(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const GLOBAL_UNICAST: Ipv6Net = ipv6_range(0x2000, 0, 3);
const IPV6_DOCUMENTATION: [Ipv6Net; 2] = [ipv6_range(0x2001, 0xdb8, 32), ipv6_range(0x3fff, 0, 20)];

/// Reads one range of either family. A bare address is its /32 or /128.
pub(crate) fn any_range(text: &str) -> Result<IpNet, Problem> {
    let text = text.trim();
    let cidr = parse(text).ok_or_else(|| {
        let family = if text.matches(':').count() > 1 { "IPv6" } else { "IPv4" };
        format!("{} is not an {family} address or CIDR range", quoted(text))
    })?;
    if let IpAddr::V6(address) = cidr.addr()
        && let Some(ipv4) = address.to_ipv4_mapped()
    {
        return Err(problem!(
            "{cidr} is IPv4 written as IPv6, which no packet matches: write it as {ipv4}"
        ));
    }
    let network = cidr.trunc();
    if cidr != network {
        return Err(problem!(
            "{cidr} has host bits set: write {} for that one address, or {network} for its whole network",
            IpNet::from(cidr.addr())
        ));
    }
    Ok(cidr)
}

/// Reads one public range of either family. `0.0.0.0/0` and `::/0` are everyone.
pub(crate) fn public_range(text: &str) -> Result<IpNet, Problem> {
    match any_range(text)? {
        IpNet::V4(cidr) => public_ipv4(cidr).map(IpNet::V4),
        IpNet::V6(cidr) => public_ipv6(cidr).map(IpNet::V6),
    }
}

/// Reads one public IPv4 range. A bare address is its /32, and `0.0.0.0/0` is everyone.
pub fn public_cidr(text: &str) -> Result<Ipv4Net, String> {
    match any_range(text)? {
        IpNet::V4(cidr) => Ok(public_ipv4(cidr)?),
        IpNet::V6(cidr) => Err(format!(
            "{cidr} is IPv6, but only IPv4 reaches every cluster: give an IPv4 address"
        )),
    }
}

fn public_ipv6(cidr: Ipv6Net) -> Result<Ipv6Net, Problem> {
    let is_example = IPV6_DOCUMENTATION.iter().any(|range| range.contains(&cidr));
    if cidr.prefix_len() == 0 || GLOBAL_UNICAST.contains(&cidr) && !is_example {
        return Ok(cidr);
    }
    Err(problem!(
        "{cidr} is not a public IPv6 range: give the public address that the traffic comes from"
    ))
}

fn public_ipv4(cidr: Ipv4Net) -> Result<Ipv4Net, Problem> {
    if cidr.prefix_len() == 0 {
        return Ok(cidr);
    }
    for (reserved, purpose) in NOT_PUBLIC {
        if reserved.contains(&cidr) {
            return Err(problem!(
                "{cidr} is in the {purpose} range {reserved}, which EKS refuses: give the public address that the traffic comes from"
            ));
        }
        if cidr.contains(&reserved) {
            return Err(problem!(
                "{cidr} includes the {purpose} range {reserved}: give narrower ranges, or 0.0.0.0/0 for everyone"
            ));
        }
    }
    Ok(cidr)
}

/// The standard library refuses leading zeros, which some tools read as octal; `ipnet` does not.
fn parse(text: &str) -> Option<IpNet> {
    match text.split_once('/') {
        Some((address, prefix)) => IpNet::new(address.parse().ok()?, prefix.parse().ok()?).ok(),
        None => text.parse::<IpAddr>().ok().map(IpNet::from),
    }
}

/// Reads a setting that holds at least one public range, separated by commas or white space.
pub fn public_cidr_list(text: &str) -> Result<BTreeSet<Ipv4Net>, String> {
    let cidrs: BTreeSet<_> = text
        .split(|c: char| c == ',' || c.is_whitespace())
        .filter(|entry| !entry.is_empty())
        .map(public_cidr)
        .collect::<Result<_, _>>()?;
    match cidrs.len() {
        0 => Err("it is empty: give at least one public IPv4 address or CIDR range".into()),
        1..=MAX_PUBLIC_CIDRS => Ok(cidrs),
        count => Err(format!("it has {count} ranges, and EKS allows {MAX_PUBLIC_CIDRS}")),
    }
}
