//! The one network load balancer. The broker makes it, so that it can always delete it.

use std::collections::BTreeSet;

use aws_sdk_elasticloadbalancingv2::types::{
    self, IpAddressType, LoadBalancerAttribute, LoadBalancerSchemeEnum,
    LoadBalancerStateEnum as State, LoadBalancerTypeEnum,
};
use eks_broker_engine::ChangeKey;
use ipnet::IpNet;
use itertools::Itertools;

use super::target_group::{HTTP, HTTPS};
use crate::aws::tagging::elb_tags;
use crate::components::control_plane::{ControlPlane, cluster_rules};
use crate::components::network::security_rules::{Peer, Rule, Rules, Scope};
use crate::components::network::vpc::Vpcs;
use crate::components::network::vpc_leftovers::Leftovers;
use crate::components::network::{GroupId, Subnets, subnet};
use crate::scope::{
    Change, Observed, Optional, Present, Result, Seen, StepContext, TagSyntax, Tagger, list_all,
};

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";
const DELETION_PROTECTION: &str = "deletion_protection.enabled";

#[derive(Clone, Debug)]
pub(crate) struct LoadBalancer {
    pub arn: String,
    pub dns_name: String,
    /// Of ELB's own hosted zone, which an alias must name.
    pub zone_id: String,
}

pub(crate) fn own_rules(group: GroupId, clients: &BTreeSet<IpNet>, subnets: &Subnets) -> Rules {
    let mut inbound = Vec::new();
    let mut outbound = Vec::new();
    for path in [HTTP, HTTPS] {
        inbound.extend(clients.iter().map(|range| Rule::tcp(path.public_port, Peer::from(*range))));
        let pods = subnets.private.iter().map(|subnet| Peer::from(subnet.cluster_range()));
        outbound.extend(pods.map(|peer| Rule::tcp(path.pod_port, peer)));
    }
    Rules { group: group.into(), scope: Scope::Whole, inbound, outbound }
}

/// Lets the load balancer through to the ingress pods, which are in the cluster's group.
pub(crate) fn pod_rules(group: &GroupId, cluster: ControlPlane) -> Rules {
    let inbound =
        [HTTP, HTTPS].map(|path| Rule::tcp(path.pod_port, Peer::Group(group.to_string())));
    Rules {
        group: cluster.security_group,
        scope: Scope::Described(cluster_rules::LOAD_BALANCER),
        inbound: inbound.into(),
        outbound: Vec::new(),
    }
}

/// For any ELB resource that was found by its name or port. ELB lists them without their tags.
pub(crate) async fn adopt(cx: &StepContext, kind: &str, arn: &str) -> Result<()> {
    let found = cx.aws.read.elb.describe_tags().resource_arns(arn).send().await?;
    let described = found.tag_descriptions.unwrap_or_default();
    let tags = described.first().present("its tags")?.tags();
    cx.check_owned(TAGGER, kind, arn, tags)?;
    cx.check_labels(TAGGER, Some(arn), tags);
    Ok(())
}

/// The change that sets a flag, unless it is set so already.
async fn flag(cx: &StepContext, arn: &str, key: &str, value: bool) -> Result<Option<Change>> {
    let request = cx.aws.read.elb.describe_load_balancer_attributes();
    let live = request.load_balancer_arn(arn).send().await?;
    let is_on = live.attributes().iter().any(|a| a.key() == Some(key) && a.value() == Some("true"));
    Ok((is_on != value).then(|| {
        let attribute = LoadBalancerAttribute::builder().key(key).value(value.to_string());
        let modify = cx.aws.write.elb.modify_load_balancer_attributes().load_balancer_arn(arn);
        let modify = modify.attributes(attribute.build()).send();
        Change::update(format!("set {key} of {arn}"), "configuring the load balancer", modify)
    }))
}

pub(crate) async fn find(cx: &StepContext, name: &str) -> Result<Option<types::LoadBalancer>> {
    let found = cx.aws.read.elb.describe_load_balancers().names(name).send().await.optional()?;
    Ok(found.and_then(|found| found.load_balancers?.pop()))
}

pub(crate) async fn ensure(
    cx: StepContext,
    (subnets, group): (Subnets, GroupId),
) -> Observed<LoadBalancer> {
    let name = cx.name("ingress");
    let Some(balancer) = find(&cx, &name).await? else {
        // One made without a security group can never get one.
        let create = cx
            .aws
            .write
            .elb
            .create_load_balancer()
            .name(&name)
            .r#type(LoadBalancerTypeEnum::Network)
            .scheme(LoadBalancerSchemeEnum::InternetFacing)
            .set_ip_address_type(subnets.is_ipv6().then_some(IpAddressType::Dualstack))
            .set_subnets(subnet::ids(&subnets.public))
            .security_groups(group)
            .set_tags(cx.tags("ingress").list()?);
        let create = Change::create("", "creating the load balancer", create.send());
        return Seen::needs(create.taking_seconds(140));
    };
    let arn = balancer.load_balancer_arn.present("the load balancer's ARN")?;
    let state = balancer.state.present("the load balancer's state")?;
    if state.code == Some(State::Provisioning) {
        return Seen::waiting_with("the load balancer", state.reason().unwrap_or_default());
    }
    adopt(&cx, "load balancer", &arn).await?;
    match state.code() {
        Some(State::Active | State::ActiveImpaired) => {}
        Some(State::Failed) => {
            let delete = cx.aws.write.elb.delete_load_balancer().load_balancer_arn(&arn);
            let why = state.reason().unwrap_or_default();
            let activity = format!("replacing a load balancer that failed ({why})");
            return Seen::needs(Change::new(ChangeKey::delete(""), activity, delete.send()));
        }
        _ => return Seen::waiting_with("the load balancer", state.reason().unwrap_or_default()),
    }
    cx.keep_named(&arn);
    // There are fewer ingress pods than zones.
    let mut changes = Vec::from_iter(flag(&cx, &arn, CROSS_ZONE, true).await?);
    // Any other group would open it to more than the plan allows.
    let groups = balancer.security_groups.unwrap_or_default();
    if groups != [&*group] {
        let set = cx.aws.write.elb.set_security_groups().load_balancer_arn(&arn);
        let set = set.security_groups(&group).send();
        let activity = format!(
            "taking the load balancer out of {}",
            groups.iter().filter(|it| **it != *group).join(", ")
        );
        changes.push(Change::update(format!("regroup {arn}"), activity, set));
    }
    let balancer = LoadBalancer {
        arn,
        dns_name: balancer.dns_name.present("the load balancer's name")?,
        zone_id: balancer.canonical_hosted_zone_id.present("the load balancer's zone")?,
    };
    Seen::after(changes, balancer)
}

/// Only the broker would make this one again, so it need not wait for the cluster's end.
pub(crate) async fn remove_own(cx: StepContext, (): ()) -> Observed<()> {
    if !cx.is_teardown() {
        return Ok(Seen::InSync(()));
    }
    let found = find(&cx, &cx.name("ingress")).await?;
    let arns = Vec::from_iter(found.and_then(|found| found.load_balancer_arn));
    let ours = elb_tags(&cx.aws, &arns).await?.into_iter().filter(|(_, tags)| cx.owns(&**tags));
    removal(&cx, ours.map(|(arn, _)| arn).collect()).await
}

/// Also removes those that the cluster's controllers made, and anyone's in a VPC of our own.
pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    let leftovers = Leftovers::of(&cx, &vpcs).await?;
    if leftovers.filter().is_none() {
        return Ok(Seen::InSync(()));
    }
    let listed = list_all!(cx.aws.read.elb.describe_load_balancers()).await?;
    let all: Vec<_> =
        listed.iter().filter_map(|b| Some((b.load_balancer_arn()?, b.vpc_id()))).collect();
    removal(&cx, leftovers.in_elb(all).await?).await
}

async fn removal(cx: &StepContext, arns: Vec<String>) -> Observed<()> {
    let mut changes = Vec::new();
    for arn in arns {
        changes.extend(flag(cx, &arn, DELETION_PROTECTION, false).await?);
        let delete = cx.aws.write.elb.delete_load_balancer().load_balancer_arn(&arn).send();
        changes.push(Change::delete("load balancer", &arn, delete));
    }
    Seen::after(changes, ())
}

pub(crate) const TAGGER: Tagger =
    Tagger::new("elbv2 add-tags --resource-arns", TagSyntax::List, |cx, id, tags| {
        let call = cx.aws.write.elb.add_tags().resource_arns(id);
        Ok(Tagger::change(id, call.set_tags(tags.list()?).send()))
    });
