//! A deployment's VPCs, and what it has outside them.

use super::security_group;
use crate::aws::ResourceKind;
use crate::aws::inventory::{Found, Listing, Search};
use crate::scope::list_all;

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let ec2 = &search.aws.read.ec2;
    let mut found = Vec::new();
    for vpc in list_all!(ec2.describe_vpcs().filters(search.filter())).await? {
        found.extend(search.ours(ResourceKind::Vpc, vpc.vpc_id(), vpc.tags()));
    }
    // The cluster's interfaces in another's VPC are in its security groups, and go before those.
    for group in security_group::find(search.aws, Some(vec![search.filter()])).await? {
        if !is_own_vpc(&found, group.vpc_id()) {
            found.extend(search.ours(ResourceKind::SecurityGroup, group.group_id(), group.tags()));
        }
    }
    for address in ec2.describe_addresses().filters(search.filter()).send().await?.addresses() {
        found.extend(search.ours(ResourceKind::ElasticIp, address.allocation_id(), address.tags()));
    }
    for gateway in list_all!(ec2.describe_internet_gateways().filters(search.filter())).await? {
        let id = gateway.internet_gateway_id();
        found.extend(search.ours(ResourceKind::InternetGateway, id, gateway.tags()));
    }
    Ok(found)
}

/// What lies in such a VPC goes before it, and is not listed apart.
pub(crate) fn is_own_vpc(network: &[Found], vpc_id: Option<&str>) -> bool {
    let mut resources = network.iter().map(|found| &found.resource);
    resources.any(|it| it.kind == ResourceKind::Vpc && Some(it.id.as_str()) == vpc_id)
}
