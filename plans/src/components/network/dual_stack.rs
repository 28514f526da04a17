//! What an IPv6 cluster adds to its VPC, subnets and route tables.

use aws_sdk_ec2::types::{
    self, AttributeBooleanValue, RouteState, RouteTable, SubnetCidrBlockStateCode,
    VpcCidrBlockStateCode,
};
use eks_broker_catalog::{ClusterSpec, IpFamily};
use ipnet::Ipv6Net;
use itertools::Itertools;

use super::existing_vpc::is_internet_gateway;
use super::subnet::{self, Subnets};
use super::{nat64, route};
use crate::aws::eks_cluster;
use crate::scope::{Change, ClusterScope, Observed, Present, Result, Seen, StepContext, StepError};

pub(super) const ANYWHERE: &str = "::/0";

/// Amazon chooses it a moment after the VPC is made.
pub(crate) fn vpc_block(vpc: &types::Vpc) -> Result<Ipv6Net> {
    use VpcCidrBlockStateCode::{Associated, Associating};
    let in_state = |wanted| {
        let mut blocks = vpc.ipv6_cidr_block_association_set().iter();
        blocks.find(|b| b.ipv6_cidr_block_state().and_then(|s| s.state()) == Some(&wanted))
    };
    if let Some(block) = in_state(Associated) {
        let block = block.ipv6_cidr_block().and_then(|text| text.parse().ok());
        return block.present("the VPC's IPv6 block");
    }
    if in_state(Associating).is_some() || vpc.ipv6_cidr_block_association_set().is_empty() {
        return Err(StepError::not_yet("Amazon is still choosing the VPC's IPv6 block"));
    }
    let id = vpc.vpc_id().unwrap_or_default();
    Err(StepError::needs_operator(format!(
        "{id} has no usable IPv6 block, since its association failed or was undone. Give it one: \
         aws ec2 associate-vpc-cidr-block --vpc-id {id} --amazon-provided-ipv6-cidr-block"
    )))
}

/// The range for the subnet with this number.
pub(crate) fn nth_range(vpc: Ipv6Net, number: usize) -> Result<String> {
    let range = vpc.subnets(64).ok().and_then(|mut all| all.nth(number));
    Ok(range.present("room in the VPC's IPv6 block")?.to_string())
}

pub(crate) fn subnet_block(subnet: &types::Subnet) -> Result<Ipv6Net> {
    let usable = Some(&SubnetCidrBlockStateCode::Associated);
    let mut blocks = subnet.ipv6_cidr_block_association_set().iter();
    let block = blocks.find(|b| b.ipv6_cidr_block_state().and_then(|s| s.state()) == usable);
    let block = block.and_then(|block| block.ipv6_cidr_block()?.parse().ok());
    block.present("a subnet's IPv6 range")
}

async fn describe(scope: &ClusterScope, ids: Option<Vec<String>>) -> Result<Vec<types::Subnet>> {
    // With no id, EC2 would list the whole region.
    let ids = ids.filter(|ids| !ids.is_empty());
    let request = scope.aws.read.ec2.describe_subnets();
    let request = request.set_subnet_ids(Some(ids.present("the cluster's subnets")?));
    Ok(request.send().await?.subnets.unwrap_or_default())
}

/// EKS starts no node in a subnet that does not give it an IPv6 address.
pub(crate) async fn assign_addresses(cx: StepContext, subnets: Subnets) -> Observed<Subnets> {
    let mut changes = Vec::new();
    for found in describe(&cx, subnet::ids(&subnets.private)).await? {
        if found.assign_ipv6_address_on_creation != Some(true) {
            let id = found.subnet_id().present("a subnet's id")?;
            let zone = found.availability_zone().unwrap_or(id);
            let on = AttributeBooleanValue::builder().value(true).build();
            let modify = cx.aws.write.ec2.modify_subnet_attribute().subnet_id(id);
            changes.push(Change::update(
                format!("assign-ipv6 {id}"),
                format!("turning on IPv6 addresses in the private subnet in {zone}"),
                modify.assign_ipv6_address_on_creation(on).send(),
            ));
        }
    }
    Seen::after(changes, subnets)
}

/// What keeps someone else's subnet from serving an IPv6 cluster, each with its fix.
pub(crate) fn problems(
    subnet: &types::Subnet,
    table: Option<&RouteTable>,
    is_private: bool,
    needs_nat64: bool,
) -> Vec<String> {
    let id = subnet.subnet_id().unwrap_or_default();
    if subnet_block(subnet).is_err() {
        return vec![format!("{id} has no IPv6 range, which ip_family ipv6 needs: give it a /64.")];
    }
    let working = |destination: &str| {
        route::find(table?, destination).filter(|route| route.state != Some(RouteState::Blackhole))
    };
    let way_out = working(ANYWHERE);
    let faces_internet = way_out.is_some_and(is_internet_gateway);
    let mut problems = Vec::new();
    if !is_private {
        if !faces_internet {
            problems.push(format!(
                "The public subnet {id} does not route {ANYWHERE} to an internet gateway, so no \
                 IPv6 client could reach the load balancer: add that route."
            ));
        }
        return problems;
    }
    if way_out.is_none() || faces_internet {
        problems.push(format!(
            "The private subnet {id} needs a route for {ANYWHERE} that lets pods out and nobody \
             in: route it to an egress-only internet gateway."
        ));
    }
    if subnet.assign_ipv6_address_on_creation != Some(true) {
        problems.push(format!(
            "Nodes and pods would get no IPv6 address: run `aws ec2 modify-subnet-attribute \
             --subnet-id {id} --assign-ipv6-address-on-creation`."
        ));
    }
    let is_direct = way_out.is_some_and(|route| route.egress_only_internet_gateway_id.is_some());
    let prefix = nat64::PREFIX.to_string();
    let lacks_nat64 = is_direct && working(&prefix).is_none();
    if lacks_nat64 && needs_nat64 {
        problems.push(format!(
            "{id} has no route for {prefix}, so pods on nodes could reach no IPv4 host: route \
             that range to the NAT gateway."
        ));
    } else if lacks_nat64 && subnet.enable_dns64 == Some(true) {
        problems.push(format!(
            "{id} has DNS64 on and no route for {prefix}, so pods could not reach IPv4 hosts by \
             name: turn it off, or route that range to the NAT gateway."
        ));
    }
    problems
}

/// Where the cluster's IPv6 traffic comes from, since nothing translates a pod's address.
pub(crate) async fn egress_ranges(scope: &ClusterScope, spec: &ClusterSpec) -> Result<Vec<String>> {
    if spec.ip_family == IpFamily::Ipv4 {
        return Ok(Vec::new());
    }
    let cluster = eks_cluster::find_ours(scope).await?;
    let ids = cluster.and_then(|cluster| cluster.resources_vpc_config?.subnet_ids);
    let subnets = describe(scope, ids).await?;
    let mut ranges: Vec<_> = subnets.iter().map(subnet_block).try_collect()?;
    ranges.sort();
    Ok(ranges.iter().map(Ipv6Net::to_string).collect())
}
