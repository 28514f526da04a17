//! The VPC's internet gateway.

use aws_sdk_ec2::operation::describe_internet_gateways::builders::DescribeInternetGatewaysFluentBuilder;
use aws_sdk_ec2::types::{InternetGateway, ResourceType};
use eks_broker_engine::ChangeKey;
use itertools::Itertools;

use super::vpc::{Vpc, Vpcs};
use crate::aws::tagging::EC2;
use crate::scope::{
    Change, Id, Observed, Present, Result, Seen, StepContext, aws_resource, filter, list_all,
};

pub(crate) type GatewayId = Id<InternetGateway>;

aws_resource!(InternetGateway, "internet gateway", EC2, internet_gateway_id);

pub(crate) async fn all(
    request: DescribeInternetGatewaysFluentBuilder,
) -> Result<Vec<InternetGateway>> {
    Ok(list_all!(request).await?)
}

fn attached_to(gateway: &InternetGateway) -> Option<&str> {
    gateway.attachments().iter().find_map(|a| a.vpc_id())
}

pub(crate) async fn ensure(cx: StepContext, vpc: Vpc) -> Observed<GatewayId> {
    let request = cx.aws.read.ec2.describe_internet_gateways();
    let gateways = all(request.set_filters(cx.owned())).await?;
    let ours = gateways.iter().filter(|gateway| cx.owns(gateway.tags()));
    let usable = ours.filter(|gateway| attached_to(gateway).is_none_or(|id| id == &*vpc.id));
    let Some(gateway) = usable.max_by_key(|g| (attached_to(g), g.internet_gateway_id())) else {
        let tags = cx.tags("internet").ec2(ResourceType::InternetGateway)?;
        let create = cx.aws.write.ec2.create_internet_gateway().tag_specifications(tags);
        let create =
            Change::tracked(ChangeKey::create(""), "creating the internet gateway", |_| async {
                let made = create.send().await?.internet_gateway;
                Ok(made.and_then(|made| made.internet_gateway_id))
            });
        return Seen::needs(create.not_idempotent());
    };
    let id = cx.keep(gateway)?;
    if attached_to(gateway).is_none() {
        let attach = cx.aws.write.ec2.attach_internet_gateway();
        let attach = attach.internet_gateway_id(&id).vpc_id(&vpc.id).send();
        let key = format!("attach {id}");
        let attach = Change::update(key, "attaching the internet gateway", attach);
        return Seen::needs_for(attach, id);
    }
    Ok(Seen::InSync(id))
}

pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    let describe = || cx.aws.read.ec2.describe_internet_gateways();
    let mut gateways = all(describe().set_filters(cx.owned())).await?;
    if !vpcs.unwanted.is_empty() {
        let attached = filter("attachment.vpc-id", &vpcs.unwanted);
        gateways.extend(all(describe().filters(attached)).await?);
    }
    let mut changes = Vec::new();
    for gateway in gateways.iter().unique_by(|g| g.internet_gateway_id()) {
        let id = gateway.internet_gateway_id().present("a gateway's id")?;
        if !vpcs.discards(&cx, attached_to(gateway), id, gateway.tags()) {
            continue;
        }
        let ec2 = &cx.aws.write.ec2;
        if let Some(vpc_id) = attached_to(gateway) {
            let detach = ec2.detach_internet_gateway().internet_gateway_id(id);
            let key = format!("detach {id}");
            let detach = detach.vpc_id(vpc_id).send();
            changes.push(Change::update(key, "detaching the internet gateway", detach));
        }
        let delete = ec2.delete_internet_gateway().internet_gateway_id(id);
        changes.push(Change::delete("internet gateway", id, delete.send()));
    }
    Seen::after(changes, ())
}
