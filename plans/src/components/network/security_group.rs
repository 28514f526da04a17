//! Security groups. `security_rules.rs` fills them.

use aws_sdk_ec2::types::{Filter, IpPermission, ResourceType, SecurityGroup, UserIdGroupPair};

use super::security_rules::all_rules_of;
use super::subnet::Subnets;
use super::vpc::Vpcs;
use super::vpc_leftovers::Leftovers;
use crate::aws::tagging::EC2;
use crate::scope::{
    Aws, Change, Id, Observed, Present, Result, Seen, StepContext, StepError, aws_resource, filter,
    list_all,
};

pub(crate) type GroupId = Id<SecurityGroup>;

aws_resource!(SecurityGroup, "security group", EC2, group_id);

pub(crate) async fn find(aws: &Aws, by: Option<Vec<Filter>>) -> Result<Vec<SecurityGroup>> {
    Ok(list_all!(aws.read.ec2.describe_security_groups().set_filters(by)).await?)
}

/// An empty group. `purpose` ends its name; `security_rules` fills it.
pub(crate) async fn ensure(
    cx: StepContext,
    (purpose, subnets): (String, Subnets),
) -> Observed<GroupId> {
    let name = cx.name(&purpose);
    let filters = vec![filter("vpc-id", [&subnets.vpc_id]), filter("group-name", [&name])];
    let groups = find(&cx.aws, Some(filters)).await?;
    let Some(group) = groups.iter().find(|group| group.group_name() == Some(&name)) else {
        let create = cx
            .aws
            .write
            .ec2
            .create_security_group()
            .vpc_id(subnets.vpc_id)
            .group_name(&name)
            .description(&name)
            .tag_specifications(cx.tags(&purpose).ec2(ResourceType::SecurityGroup)?);
        let activity = format!("creating the {purpose} security group");
        return Seen::needs(Change::create("", activity, create.send()));
    };
    Ok(Seen::InSync(cx.adopt(group)?))
}

pub(crate) async fn remove(cx: StepContext, vpcs: Vpcs) -> Observed<()> {
    let Some(inside) = vpcs.filter_with_borrowed() else {
        return Ok(Seen::InSync(()));
    };
    let leftovers = Leftovers::of(&cx, &vpcs).await?;
    let mut groups = find(&cx.aws, Some(vec![inside])).await?;
    // Ours go last, since they lead to the others.
    groups.sort_by_key(|group| cx.owns(group.tags()));
    let is_unwanted = |group: &&SecurityGroup| {
        let vpc_id = group.vpc_id();
        let id = group.group_id().unwrap_or_default();
        // The default group goes with its VPC.
        group.group_name() != Some("default") && leftovers.include(vpc_id, id, group.tags())
    };
    let unwanted = groups.iter().filter(is_unwanted);
    let unwanted: Vec<_> = unwanted.filter_map(|group| group.group_id()).collect();

    // A group cannot be deleted while another's rule names it.
    let ec2 = &cx.aws.write.ec2;
    let mut changes = Vec::new();
    for group in &groups {
        let id = group.group_id().present("a security group's id")?;
        let others: Vec<_> = unwanted.iter().copied().filter(|other| *other != id).collect();
        if !(vpcs.made(group.vpc_id()) || cx.keeps(id) || unwanted.contains(&id)) {
            leave_alone(group, &others)?;
            continue;
        }
        if cx.keeps(&all_rules_of(id)) {
            continue;
        }
        let activity = format!("unlinking security group {id}");
        if let Some(rules) = naming(group.ip_permissions(), &others) {
            let revoke = ec2.revoke_security_group_ingress().group_id(id);
            let revoke = revoke.set_ip_permissions(Some(rules)).send();
            changes.push(Change::update(format!("revoke-ingress {id}"), &activity, revoke));
        }
        if let Some(rules) = naming(group.ip_permissions_egress(), &others) {
            let revoke = ec2.revoke_security_group_egress().group_id(id);
            let revoke = revoke.set_ip_permissions(Some(rules)).send();
            changes.push(Change::update(format!("revoke-egress {id}"), &activity, revoke));
        }
    }
    changes.extend(unwanted.into_iter().map(|id| {
        let delete = ec2.delete_security_group().group_id(id);
        Change::delete("security group", id, delete.send())
    }));
    Seen::after(changes, ())
}

/// A stranger's group is never changed, even where it stands in the way.
fn leave_alone(group: &SecurityGroup, unwanted: &[&str]) -> Result<()> {
    let rules = group.ip_permissions().iter().chain(group.ip_permissions_egress());
    let peers = rules.flat_map(IpPermission::user_id_group_pairs);
    let Some(ours) = peers.filter_map(|peer| peer.group_id()).find(|id| unwanted.contains(id))
    else {
        return Ok(());
    };
    Err(StepError::needs_operator(format!(
        "security group {ours} cannot be deleted while a rule of {} ({}) names it. That group is \
         not the cluster's, so the broker leaves it alone. Have its owner revoke the rule.",
        group.group_id().unwrap_or_default(),
        group.group_name().unwrap_or_default()
    )))
}

/// The parts of `rules` that name one of `groups`.
fn naming(rules: &[IpPermission], groups: &[&str]) -> Option<Vec<IpPermission>> {
    let mut found = Vec::new();
    for rule in rules {
        let peers = rule.user_id_group_pairs().iter().filter_map(|p| p.group_id());
        found.extend(peers.filter(|peer| groups.contains(peer)).map(|peer| {
            IpPermission::builder()
                .set_ip_protocol(rule.ip_protocol.clone())
                .set_from_port(rule.from_port)
                .set_to_port(rule.to_port)
                .user_id_group_pairs(UserIdGroupPair::builder().group_id(peer).build())
                .build()
        }));
    }
    (!found.is_empty()).then_some(found)
}
