//! `network`: the VPC that a cluster lies in.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::problem::{Problem, Problems, problem};
use crate::message::quoted;
use crate::values::cidr;
use crate::values::structured::Shape;

const fn range(a: u8, b: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, 0, 0), prefix)
}

const PRIVATE: [Ipv4Net; 3] = [range(10, 0, 8), range(172, 16, 12), range(192, 168, 16)];
const CARRIER_GRADE: Ipv4Net = range(100, 64, 10);
const DOCKER_BRIDGE: Ipv4Net = range(172, 17, 16);
/// EKS takes one of these for Services unless it is given another. Its API does not say which.
const EKS_SERVICE_RANGES: [Ipv4Net; 2] = [range(10, 100, 16), range(172, 20, 16)];
/// EC2 has no larger VPC, and a smaller one leaves a zone under 256 addresses for its pods.
const VPC_PREFIXES: RangeInclusive<u8> = 16..=22;
const SERVICE_PREFIXES: RangeInclusive<u8> = 12..=24;
const MAX_SUBNETS: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Network {
    pub vpc: VpcChoice,
    /// `None` leaves it to EKS.
    pub service_cidr: Option<Ipv4Net>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum VpcChoice {
    Own(OwnVpc),
    Existing(ExistingVpc),
}

impl Default for VpcChoice {
    fn default() -> Self {
        Self::Own(OwnVpc::default())
    }
}

/// Made for the cluster, and deleted with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnVpc {
    pub cidr: Ipv4Net,
    pub nat_per_zone: bool,
}

impl Default for OwnVpc {
    fn default() -> Self {
        Self { cidr: range(10, 0, 16), nat_per_zone: false }
    }
}

/// Someone else's, which the broker only reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExistingVpc {
    pub vpc_id: String,
    pub private_subnet_ids: BTreeSet<String>,
    pub public_subnet_ids: BTreeSet<String>,
}

impl Network {
    pub fn existing(&self) -> Option<&ExistingVpc> {
        match &self.vpc {
            VpcChoice::Own(_) => None,
            VpcChoice::Existing(vpc) => Some(vpc),
        }
    }

    /// The ranges that the cluster's Services may turn out to have.
    pub fn service_ranges(&self) -> Vec<Ipv4Net> {
        self.service_cidr.map_or(EKS_SERVICE_RANGES.into(), |named| vec![named])
    }
}

/// A VPC of the instance's own (cidr, nat_per_zone), or an existing one (vpc_id and its subnets).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NetworkSetting {
    /// The range of the instance's own VPC, from /16 to /22. Default: 10.0.0.0/16.
    cidr: Option<String>,
    /// Gives each zone of the instance's own VPC a NAT gateway. Default: one for all zones.
    nat_per_zone: Option<bool>,
    /// An existing VPC, which the broker never changes.
    vpc_id: Option<String>,
    /// Subnets of that VPC for nodes and pods: one in each of two or more zones.
    private_subnet_ids: Option<Vec<String>>,
    /// Subnets of that VPC for the load balancer: one in each zone of the private ones.
    public_subnet_ids: Option<Vec<String>>,
    /// The range of Kubernetes Services, from /12 to /24. Default: 10.100.0.0/16 or 172.20.0.0/16.
    service_cidr: Option<String>,
}

impl Shape for NetworkSetting {
    const ALLOWED: &'static str = "either cidr and nat_per_zone, or vpc_id, private_subnet_ids and \
        public_subnet_ids; service_cidr with both";

    fn check(&self) -> Problems {
        self.read().err().unwrap_or_default()
    }
}

impl NetworkSetting {
    pub(crate) fn read(&self) -> Result<Network, Problems> {
        let mut problems = Problems::default();
        let vpc = match &self.vpc_id {
            Some(id) => VpcChoice::Existing(self.existing(id, &mut problems)),
            None => VpcChoice::Own(self.own(&mut problems)),
        };
        let service_cidr = self.service_cidr.as_deref().map(service_range);
        let service_cidr = service_cidr.and_then(|read| problems.check("service_cidr: ", read));
        problems.or_ok(Network { vpc, service_cidr })
    }

    fn own(&self, problems: &mut Problems) -> OwnVpc {
        if self.private_subnet_ids.is_some() || self.public_subnet_ids.is_some() {
            problems.add("vpc_id: it is missing. Name the VPC that the subnets are in");
        }
        let cidr = self.cidr.as_deref().map(vpc_range);
        let cidr = cidr.and_then(|read| problems.check("cidr: ", read));
        OwnVpc {
            cidr: cidr.unwrap_or(OwnVpc::default().cidr),
            nat_per_zone: self.nat_per_zone.unwrap_or_default(),
        }
    }

    fn existing(&self, vpc_id: &str, problems: &mut Problems) -> ExistingVpc {
        let own_fields =
            [self.cidr.as_ref().map(|_| "cidr"), self.nat_per_zone.map(|_| "nat_per_zone")];
        for field in own_fields.into_iter().flatten() {
            problems.add(format!(
                "{field}: it is for a VPC that the broker makes, and vpc_id names one that it \
                 never changes. Leave one of the two out"
            ));
        }
        let vpc_id = problems.check("vpc_id: ", ec2_id("vpc", vpc_id));
        let private = subnet_ids(self.private_subnet_ids.as_deref());
        let private = problems.check("private_subnet_ids: ", private).unwrap_or_default();
        let public = subnet_ids(self.public_subnet_ids.as_deref());
        let public = problems.check("public_subnet_ids: ", public).unwrap_or_default();
        for both in private.intersection(&public) {
            problems.add(format!(
                "public_subnet_ids: {both} is in private_subnet_ids too. Pods and the load \
                 balancer need separate subnets"
            ));
        }
        ExistingVpc {
            vpc_id: vpc_id.unwrap_or_default(),
            private_subnet_ids: private,
            public_subnet_ids: public,
        }
    }
}

pub fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}

fn sized(text: &str, prefixes: RangeInclusive<u8>) -> Result<Ipv4Net, Problem> {
    let IpNet::V4(range) = cidr::any_range(text)? else {
        return Err("it must be IPv4, since AWS assigns the IPv6 ranges".into());
    };
    if !prefixes.contains(&range.prefix_len()) {
        let (largest, smallest) = prefixes.into_inner();
        return Err(problem!("{range} must be from /{largest} to /{smallest}"));
    }
    Ok(range)
}

fn within(range: Ipv4Net, allowed: &[Ipv4Net]) -> Result<Ipv4Net, Problem> {
    if allowed.iter().any(|outer| outer.contains(&range)) {
        return Ok(range);
    }
    let allowed = allowed.iter().join(", ");
    Err(problem!("{range} must lie within one of {allowed}"))
}

fn vpc_range(text: &str) -> Result<Ipv4Net, Problem> {
    let allowed = [PRIVATE.as_slice(), &[CARRIER_GRADE]].concat();
    let range = within(sized(text, VPC_PREFIXES)?, &allowed)?;
    if overlap(range, DOCKER_BRIDGE) {
        return Err(problem!(
            "{range} overlaps {DOCKER_BRIDGE}, which Docker and some services of AWS use. Choose \
             another"
        ));
    }
    Ok(range)
}

fn service_range(text: &str) -> Result<Ipv4Net, Problem> {
    within(sized(text, SERVICE_PREFIXES)?, &PRIVATE)
}

/// An id goes into EC2's filters, where `*` and `?` would be wildcards.
fn ec2_id(kind: &str, text: &str) -> Result<String, Problem> {
    let id = text.trim().to_ascii_lowercase();
    match id.split_once('-') {
        Some((prefix, digits))
            if prefix == kind
                && matches!(digits.len(), 8 | 17)
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            Ok(id)
        }
        _ => Err(problem!("{} is not an id such as {kind}-0123456789abcdef0", quoted(text))),
    }
}

fn subnet_ids(listed: Option<&[String]>) -> Result<BTreeSet<String>, Problems> {
    let listed = listed.unwrap_or_default();
    let mut problems = Problems::default();
    if !(2..=MAX_SUBNETS).contains(&listed.len()) {
        problems.add(format!(
            "it lists {}, and must list 2 to {MAX_SUBNETS} subnets, each in a zone of its own",
            listed.len()
        ));
    }
    let mut ids = BTreeSet::new();
    for text in listed {
        if let Some(id) = problems.check("", ec2_id("subnet", text))
            && !ids.insert(id.clone())
        {
            problems.add(format!("{id} is listed twice"));
        }
    }
    problems.or_ok(ids)
}
