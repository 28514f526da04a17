//! The IAM actions that this component needs.

use crate::aws::permissions::{ANY, ANY_CLUSTER, EQUALS};
use crate::aws::{Permissions, PolicyScope, allow};

const MANAGED: &str = "AWSNetworkFirewallManaged";

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    add_network_firewall(all, scope);
    add_dns_firewall(all, scope);
    // AWS checks these of whoever sends a service's logs to CloudWatch. None takes a resource.
    let delivery = allow([
        "logs:CreateLogDelivery",
        "logs:DeleteLogDelivery",
        "logs:DescribeResourcePolicies",
        "logs:GetLogDelivery",
        "logs:ListLogDeliveries",
        "logs:PutResourcePolicy",
        "logs:UpdateLogDelivery",
    ]);
    all.guards.extend([
        delivery.on(ANY),
        allow(["ec2:DeleteRoute"]).on(scope.all_of_ec2()).if_ours(scope),
    ]);
    all.linked_services.extend(["network-firewall.amazonaws.com", "route53resolver.amazonaws.com"]);
}

fn add_network_firewall(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "network-firewall:DescribeFirewall",
        "network-firewall:DescribeFirewallPolicy",
        "network-firewall:DescribeLoggingConfiguration",
        "network-firewall:DescribeRuleGroup",
    ]);
    let create = [
        "network-firewall:CreateFirewall",
        "network-firewall:CreateFirewallPolicy",
        "network-firewall:CreateRuleGroup",
        "network-firewall:TagResource",
    ];
    let change = [
        "network-firewall:AssociateFirewallPolicy",
        "network-firewall:DeleteFirewall",
        "network-firewall:DeleteFirewallPolicy",
        "network-firewall:DeleteRuleGroup",
        "network-firewall:UpdateFirewallPolicy",
        "network-firewall:UpdateLoggingConfiguration",
        "network-firewall:UpdateRuleGroup",
    ];
    let named = [scope.arn("network-firewall", &format!("*/{ANY_CLUSTER}-*"))];
    all.guards.extend([
        read.on(&named),
        allow(create).on(&named).if_tagging_as_ours(scope).unless_another_deployments(scope),
        allow(change).on(&named).if_ours(scope),
        // It is checked for each group that a policy names.
        allow(["network-firewall:ListRuleGroups"]).on(&named),
        // Network Firewall may make and delete its endpoints in the caller's name.
        allow(["ec2:CreateVpcEndpoint"]).on(scope.all_of_ec2()).when(
            EQUALS,
            format!("aws:RequestTag/{MANAGED}"),
            ["true"],
        ),
        allow(["ec2:DeleteVpcEndpoints"]).on(scope.all_of_ec2()).when(
            EQUALS,
            format!("aws:ResourceTag/{MANAGED}"),
            ["true"],
        ),
    ]);
    all.examples.extend([
        ("network-firewall", "firewall-policy/CLUSTER-egress"),
        ("network-firewall", "firewall/CLUSTER-egress-1"),
        ("network-firewall", "stateful-rulegroup/CLUSTER-hosts"),
    ]);
}

fn add_dns_firewall(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "route53resolver:GetFirewallDomainList",
        "route53resolver:GetResolverQueryLogConfig",
        "route53resolver:ListFirewallDomainLists",
        "route53resolver:ListFirewallDomains",
        "route53resolver:ListFirewallRuleGroupAssociations",
        "route53resolver:ListFirewallRuleGroups",
        "route53resolver:ListFirewallRules",
        "route53resolver:ListResolverQueryLogConfigAssociations",
        "route53resolver:ListResolverQueryLogConfigs",
        "route53resolver:ListTagsForResource",
    ]);
    let create = allow([
        "route53resolver:AssociateFirewallRuleGroup",
        "route53resolver:CreateFirewallDomainList",
        "route53resolver:CreateFirewallRuleGroup",
        "route53resolver:CreateResolverQueryLogConfig",
        "route53resolver:TagResource",
    ]);
    let change = allow([
        "route53resolver:AssociateResolverQueryLogConfig",
        "route53resolver:CreateFirewallRule",
        "route53resolver:DeleteFirewallDomainList",
        "route53resolver:DeleteFirewallRule",
        "route53resolver:DeleteFirewallRuleGroup",
        "route53resolver:DeleteResolverQueryLogConfig",
        "route53resolver:DisassociateFirewallRuleGroup",
        "route53resolver:DisassociateResolverQueryLogConfig",
        "route53resolver:UpdateFirewallDomains",
        "route53resolver:UpdateFirewallRule",
    ]);
    let partition = &scope.id.partition;
    let any_list =
        format!("arn:{partition}:route53resolver:{}:*:firewall-domain-list/*", scope.region());
    all.examples.push(("route53resolver", "firewall-domain-list/rslvr-fdl-0"));
    all.guards.extend([
        read.on(ANY),
        create.on(ANY).if_tagging_as_ours(scope).unless_another_deployments(scope),
        change.on(ANY).if_ours(scope),
        // A rule that someone has added may name any list. Its group is checked as well.
        allow(["route53resolver:DeleteFirewallRule"]).on([any_list]),
    ]);
}
