//! The IAM actions that this component needs.

use crate::aws::permissions::{ANY, EQUALS};
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "elasticloadbalancing:DescribeListeners",
        "elasticloadbalancing:DescribeLoadBalancerAttributes",
        "elasticloadbalancing:DescribeLoadBalancers",
        "elasticloadbalancing:DescribeTags",
        "elasticloadbalancing:DescribeTargetGroupAttributes",
        "elasticloadbalancing:DescribeTargetGroups",
        "elasticloadbalancing:DescribeTargetHealth",
    ]);
    let create = allow([
        "elasticloadbalancing:CreateLoadBalancer",
        "elasticloadbalancing:CreateTargetGroup",
    ]);
    let change = allow([
        "elasticloadbalancing:AddTags",
        "elasticloadbalancing:CreateListener",
        "elasticloadbalancing:DeleteLoadBalancer",
        "elasticloadbalancing:DeleteTargetGroup",
        "elasticloadbalancing:ModifyListener",
        "elasticloadbalancing:ModifyLoadBalancerAttributes",
        "elasticloadbalancing:ModifyTargetGroupAttributes",
        "elasticloadbalancing:SetSecurityGroups",
    ]);
    let named = scope.named_after_clusters();
    all.clusters.extend([
        read.on(ANY),
        create.on(&named).if_tagging_as_ours(scope).unless_another_deployments(scope),
        allow(["elasticloadbalancing:AddTags"]).on(&named).while_creating("elasticloadbalancing"),
        change.on(&named).if_ours(scope),
    ]);
    // ELB makes these calls in the broker's name, as `ElasticLoadBalancingFullAccess` shows.
    let by_elb = allow([
        "ec2:DescribeAccountAttributes",
        "ec2:DescribeVpcPeeringConnections",
        "ec2:GetSecurityGroupsForVpc",
        "ec2:ValidateSecurityGroupQuotasForInterface",
    ]);
    // Service Quotas reads the limit on load balancers in the broker's name.
    all.guards.push(allow(["elasticloadbalancing:DescribeAccountLimits"]).on(ANY));
    all.network.push(by_elb.on(ANY));
    all.dns.extend([
        allow(["acm:DescribeCertificate", "acm:ListCertificates", "acm:ListTagsForCertificate"])
            .on(ANY),
        allow(["acm:AddTagsToCertificate"])
            .on(ANY)
            .if_tagging_as_ours(scope)
            .unless_another_deployments(scope),
        // For any name, since teams bring their own. ACM then mails nobody.
        allow(["acm:RequestCertificate"]).on(ANY).if_tagging_as_ours(scope).when(
            EQUALS,
            "acm:ValidationMethod",
            ["DNS"],
        ),
        allow(["acm:DeleteCertificate"]).on(ANY).if_ours(scope),
    ]);
    all.boundary.extend([
        allow(["elasticloadbalancing:Describe*"]).on(ANY),
        allow(["elasticloadbalancing:DeregisterTargets", "elasticloadbalancing:RegisterTargets"])
            .on(ANY)
            .if_ours(scope),
    ]);
    all.linked_services.insert("elasticloadbalancing.amazonaws.com");
    all.examples.extend([
        ("elasticloadbalancing", "listener/net/CLUSTER-ingress/0/0"),
        ("elasticloadbalancing", "loadbalancer/net/CLUSTER-ingress/0"),
        ("elasticloadbalancing", "targetgroup/CLUSTER-http/0"),
    ]);
}
