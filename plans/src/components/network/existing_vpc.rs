//! Whether a VPC that a plan names can hold a cluster. Nothing here changes it.

use std::collections::BTreeSet;

use aws_sdk_ec2::types as ec2;
use aws_sdk_ec2::types::{Route, RouteTable, VpcAttributeName as Attribute};
use eks_broker_catalog::{ExistingVpc, IpFamily, Network, overlap};
use ipnet::Ipv4Net;
use itertools::Itertools;

use super::egress::{default_route, table_of};
use super::subnet::{Subnet, Subnets};
use super::{dual_stack, route_table};
use crate::aws::Machines;
use crate::aws::availability::BARRED_ZONE_IDS;
use crate::scope::tags::CLUSTER;
use crate::scope::{
    Aws, Id, Observed, Present, Result, Seen, StepContext, StepError, Tagged, filter, list_all,
};

/// EKS needs six in a subnet and recommends this many, which leaves some for the system's pods.
const FREE_IN_PRIVATE: i32 = 16;
/// What a network load balancer that faces the internet needs.
const FREE_IN_PUBLIC: i32 = 8;

/// What EC2 shows of the VPC.
struct Found {
    vpc: ec2::Vpc,
    /// The attributes that are off, as the AWS CLI names them.
    dns_off: Vec<&'static str>,
    /// The region's own, without Local Zones and the like.
    zones: Vec<String>,
    tables: Vec<RouteTable>,
    private: Vec<ec2::Subnet>,
    public: Vec<ec2::Subnet>,
}

pub(crate) async fn check(
    cx: StepContext,
    (named, network, family, nat64, machines): (ExistingVpc, Network, IpFamily, bool, Machines),
) -> Observed<Subnets> {
    // Once it is being built, the cluster itself takes up the room that it needed.
    let is_new = cx.cluster.account.is_none();
    let subnets = inspect(&cx.aws, &named, &network, family, nat64, is_new).await?;
    if is_new {
        machines.check_offered_in(subnets.private.iter().map(|subnet| &subnet.zone))?;
    }
    Ok(Seen::InSync(subnets))
}

/// The error lists every problem, each with its fix.
pub(crate) async fn inspect(
    aws: &Aws,
    named: &ExistingVpc,
    network: &Network,
    family: IpFamily,
    needs_nat64: bool,
    for_new_cluster: bool,
) -> Result<Subnets> {
    let found = find(aws, named).await?;
    let mut problems = found.problems();
    if for_new_cluster {
        problems.extend(found.lack_of_room());
    }
    match family {
        IpFamily::Ipv6 => problems.extend(found.ipv6_problems(needs_nat64)),
        IpFamily::Ipv4 if for_new_cluster => problems.extend(found.service_collision(network)),
        IpFamily::Ipv4 => {}
    }
    refuse_any(named, problems)?;
    let placed = |subnet| placed(subnet, family);
    Ok(Subnets {
        vpc_id: Id::of_another(&named.vpc_id),
        public: found.public.iter().map(placed).try_collect()?,
        private: found.private.iter().map(placed).try_collect()?,
        services: network.service_cidr,
    })
}

fn refuse_any(named: &ExistingVpc, problems: Vec<String>) -> Result<()> {
    if problems.is_empty() {
        return Ok(());
    }
    Err(StepError::needs_operator(format!(
        "the plan's network, {}, is not fit for a cluster. {} The plan's author or the VPC's \
         owner must fix this.",
        named.vpc_id,
        problems.join(" ")
    )))
}

fn placed(subnet: &ec2::Subnet, family: IpFamily) -> Result<Subnet> {
    let cidr = subnet.cidr_block().and_then(|cidr| cidr.parse().ok());
    let ipv6 = (family == IpFamily::Ipv6).then(|| dual_stack::subnet_block(subnet));
    Ok(Subnet {
        id: Id::of_another(id(subnet)),
        zone: zone(subnet).to_owned(),
        cidr: cidr.present("a subnet's range")?,
        ipv6: ipv6.transpose()?,
    })
}

fn id(subnet: &ec2::Subnet) -> &str {
    subnet.subnet_id().unwrap_or_default()
}

fn zone(subnet: &ec2::Subnet) -> &str {
    subnet.availability_zone().unwrap_or_default()
}

/// By filters, which unlike ids do not fail the whole call for one that is unknown.
async fn find(aws: &Aws, named: &ExistingVpc) -> Result<Found> {
    let ec2 = &aws.read.ec2;
    let vpc_id = &named.vpc_id;
    let region = &aws.region;
    let inside = || filter("vpc-id", [vpc_id]);
    let Some(vpc) = list_all!(ec2.describe_vpcs().filters(inside())).await?.pop() else {
        return Err(StepError::needs_operator(format!(
            "the plan's network names {vpc_id}, and this account has no such VPC in {region}. \
             The plan's author must correct vpc_id."
        )));
    };
    if let Some(owner) = vpc.tags().tag(CLUSTER) {
        return Err(StepError::needs_operator(format!(
            "the plan's network names {vpc_id}, which a broker made for the cluster {owner} and \
             will delete with all that is in it. The plan's author must name another VPC."
        )));
    }

    let ids = named.private_subnet_ids.union(&named.public_subnet_ids);
    let request = ec2.describe_subnets().filters(filter("subnet-id", ids.clone()));
    let subnets = list_all!(request).await?;
    let strays = ids.filter_map(|wanted| {
        let place = subnets.iter().find(|s| id(s) == wanted).map(|s| s.vpc_id());
        match place.flatten() {
            Some(found) if found == vpc_id => None,
            Some(other) => Some(format!("{wanted} is in {other}: name one of this VPC.")),
            None => Some(format!("{wanted} is not in {region}: correct the id.")),
        }
    });
    refuse_any(named, strays.collect())?;
    // By zone, so that the order in which a plan lists them changes nothing.
    let among = |ids: &BTreeSet<String>| {
        let listed = subnets.iter().filter(|subnet| ids.contains(id(subnet)));
        listed.sorted_by_key(|s| (zone(s), id(s))).cloned().collect()
    };

    let attribute = |name| ec2.describe_vpc_attribute().vpc_id(vpc_id).attribute(name);
    let support = attribute(Attribute::EnableDnsSupport).send().await?;
    let hostnames = attribute(Attribute::EnableDnsHostnames).send().await?;
    let dns = [
        ("enable-dns-support", support.enable_dns_support),
        ("enable-dns-hostnames", hostnames.enable_dns_hostnames),
    ];
    let ordinary = filter("zone-type", ["availability-zone"]);
    let zones = ec2.describe_availability_zones().filters(ordinary);
    let zones = zones.send().await?.availability_zones.unwrap_or_default();
    Ok(Found {
        vpc,
        dns_off: dns
            .into_iter()
            .filter(|(_, flag)| flag.as_ref().and_then(|flag| flag.value) != Some(true))
            .map(|(name, _)| name)
            .collect(),
        zones: zones.into_iter().filter_map(|z| z.zone_name).collect(),
        tables: route_table::find(aws, inside()).await?,
        private: among(&named.private_subnet_ids),
        public: among(&named.public_subnet_ids),
    })
}

pub(crate) fn is_internet_gateway(route: &Route) -> bool {
    route.gateway_id().is_some_and(|id| id.starts_with("igw-"))
}

impl Found {
    fn problems(&self) -> Vec<String> {
        let vpc_id = self.vpc.vpc_id().unwrap_or_default();
        let dns = self.dns_off.iter().map(|flag| {
            format!(
                "Nodes and pods could not find the cluster's API by name: run `aws ec2 \
                 modify-vpc-attribute --vpc-id {vpc_id} --{flag}`."
            )
        });
        let all = self.private.iter().chain(&self.public);
        dns.chain(all.filter_map(|subnet| self.wrong_kind(subnet)))
            .chain(doubled("private", &self.private))
            .chain(doubled("public", &self.public))
            .chain(self.private.iter().flat_map(|s| self.faults_of_private(s)))
            .chain(self.public.iter().filter_map(|s| self.fault_of_public(s)))
            .collect()
    }

    fn ipv6_problems(&self, needs_nat64: bool) -> impl Iterator<Item = String> {
        let private = self.private.iter().map(|subnet| (subnet, true));
        let public = self.public.iter().map(|subnet| (subnet, false));
        private.chain(public).flat_map(move |(subnet, is_private)| {
            let table = table_of(&self.tables, id(subnet));
            dual_stack::problems(subnet, table, is_private, needs_nat64)
        })
    }

    fn way_out(&self, subnet: &ec2::Subnet) -> Option<&Route> {
        default_route(table_of(&self.tables, id(subnet))?)
    }

    fn wrong_kind(&self, subnet: &ec2::Subnet) -> Option<String> {
        let id = id(subnet);
        let zone = zone(subnet);
        if subnet.cidr_block.is_none() {
            Some(format!("{id} has no IPv4 range: name one that has."))
        } else if subnet.outpost_arn.is_some() || !self.zones.iter().any(|known| known == zone) {
            Some(format!(
                "{id} is on an Outpost or in a Local or Wavelength Zone: name one in an \
                 availability zone."
            ))
        } else {
            None
        }
    }

    fn faults_of_private(&self, subnet: &ec2::Subnet) -> Vec<String> {
        let id = id(subnet);
        let zone = zone(subnet);
        let mut faults = Vec::new();
        let zone_id = subnet.availability_zone_id().unwrap_or_default();
        if BARRED_ZONE_IDS.contains(&zone_id) {
            faults.push(format!(
                "{id} is in {zone} ({zone_id}), which EKS does not support: leave it out."
            ));
        } else if !self.public.iter().any(|public| self::zone(public) == zone) {
            faults.push(format!(
                "The load balancer could not reach pods in {zone}: add a public subnet there."
            ));
        }
        match self.way_out(subnet) {
            None => faults.push(format!(
                "The private subnet {id} has no working route for 0.0.0.0/0, so no image could \
                 be pulled: route it to a NAT gateway."
            )),
            Some(route) if is_internet_gateway(route) => faults.push(format!(
                "{id} is listed as private, but routes to an internet gateway: name a subnet \
                 that routes to a NAT gateway."
            )),
            Some(_) => {}
        }
        faults
    }

    fn fault_of_public(&self, subnet: &ec2::Subnet) -> Option<String> {
        (!self.way_out(subnet).is_some_and(is_internet_gateway)).then(|| {
            format!(
                "The public subnet {} does not route 0.0.0.0/0 to an internet gateway, so \
                 nobody could reach the load balancer: add that route.",
                id(subnet)
            )
        })
    }

    fn lack_of_room(&self) -> impl Iterator<Item = String> {
        let private = self.private.iter().map(|s| (s, FREE_IN_PRIVATE));
        let public = self.public.iter().map(|s| (s, FREE_IN_PUBLIC));
        private.chain(public).filter_map(|(subnet, needed)| {
            let free = subnet.available_ip_address_count?;
            (free < needed).then(|| {
                let id = id(subnet);
                format!(
                    "{id} has {free} free addresses, and needs {needed}: free some, or name \
                     another."
                )
            })
        })
    }

    /// A Service's address would hide whatever else has it. A route wider than the range, as to
    /// all private addresses, does not show that anything has.
    fn service_collision(&self, network: &Network) -> Option<String> {
        let parse = |text: Option<&str>| text?.parse::<Ipv4Net>().ok();
        let own = self.vpc.cidr_block_association_set().iter();
        let own = own.filter(|block| {
            let state = block.cidr_block_state().and_then(|state| state.state());
            state == Some(&ec2::VpcCidrBlockStateCode::Associated)
        });
        let own: Vec<_> = own.filter_map(|block| parse(block.cidr_block())).collect();
        let routed: Vec<_> = self
            .private
            .iter()
            .filter_map(|subnet| table_of(&self.tables, id(subnet)))
            .flat_map(RouteTable::routes)
            .filter_map(|route| parse(route.destination_cidr_block()))
            .collect();
        network.service_ranges().into_iter().find_map(|services| {
            let taken = own.iter().find(|range| overlap(**range, services));
            let taken = taken.or_else(|| routed.iter().find(|range| services.contains(*range)))?;
            Some(format!(
                "It has or routes to {taken}, which overlaps {services}, a range for the \
                 cluster's Services: give network a service_cidr that is unused."
            ))
        })
    }
}

/// A file system has one mount target in a zone, and a load balancer one subnet.
fn doubled(kind: &str, by_zone: &[ec2::Subnet]) -> Vec<String> {
    let pairs = by_zone.iter().tuple_windows();
    pairs
        .filter(|(one, other)| zone(one) == zone(other))
        .map(|(one, other)| {
            let zone = zone(one);
            let one = id(one);
            let other = id(other);
            format!("{one} and {other} are both in {zone}: name one {kind} subnet a zone.")
        })
        .collect()
}
