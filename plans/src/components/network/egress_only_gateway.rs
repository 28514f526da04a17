//! The way out for IPv6 from the private subnets. It lets no connection in.

use aws_sdk_ec2::types::{EgressOnlyInternetGateway, Filter, ResourceType};
use eks_broker_engine::ChangeKey;

use super::vpc::{Vpc, Vpcs};
use crate::aws::tagging::EC2;
use crate::scope::{
    Change, Id, Observed, Present, Result, Seen, StepContext, aws_resource, list_all,
};

pub(crate) type EgressGatewayId = Id<EgressOnlyInternetGateway>;

aws_resource!(
    EgressOnlyInternetGateway,
    "egress-only gateway",
    EC2,
    egress_only_internet_gateway_id
);

/// EC2 filters these by tags only, and not by their VPC.
pub(crate) async fn find(
    cx: &StepContext,
    tags: Option<Vec<Filter>>,
) -> Result<Vec<EgressOnlyInternetGateway>> {
    Ok(list_all!(cx.aws.read.ec2.describe_egress_only_internet_gateways().set_filters(tags))
        .await?)
}

pub(crate) fn attached_to(gateway: &EgressOnlyInternetGateway) -> Option<&str> {
    gateway.attachments().iter().find_map(|a| a.vpc_id())
}

pub(crate) async fn ensure(cx: StepContext, vpc: Vpc) -> Observed<EgressGatewayId> {
    let mut gateways = find(&cx, cx.owned()).await?.into_iter();
    let Some(gateway) = gateways.find(|g| cx.owns(g.tags()) && attached_to(g) == Some(&vpc.id))
    else {
        let tags = cx.tags("ipv6-egress");
        let create = cx
            .aws
            .write
            .ec2
            .create_egress_only_internet_gateway()
            .vpc_id(&vpc.id)
            .tag_specifications(tags.ec2(ResourceType::EgressOnlyInternetGateway)?);
        return Seen::needs(Change::with_token(
            ChangeKey::create(format!("in {}", vpc.id)),
            "creating the egress-only internet gateway",
            |token| create.client_token(token).send(),
        ));
    };
    Ok(Seen::InSync(cx.keep(&gateway)?))
}

/// One is made in its VPC and blocks that VPC's deletion, so none is ever left on its own.
pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    // A broker whose policy predates IPv6 can still delete its clusters.
    if !vpcs.have_ipv6 {
        return Ok(Seen::InSync(()));
    }
    let mut changes = Vec::new();
    for gateway in find(&cx, None).await? {
        let id = gateway.egress_only_internet_gateway_id();
        let id = id.present("an egress-only gateway's id")?;
        if vpcs.discards(&cx, attached_to(&gateway), id, gateway.tags()) {
            let delete = cx.aws.write.ec2.delete_egress_only_internet_gateway();
            let delete = delete.egress_only_internet_gateway_id(id).send();
            changes.push(Change::delete("egress-only internet gateway", id, delete));
        }
    }
    Seen::after(changes, ())
}
