//! The IAM actions that this component needs.

use crate::aws::permissions::{ANY, EQUALS};
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "ec2:DescribeAddresses",
        "ec2:DescribeAvailabilityZones",
        "ec2:DescribeEgressOnlyInternetGateways",
        "ec2:DescribeInternetGateways",
        "ec2:DescribeNatGateways",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeRouteTables",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSubnets",
        "ec2:DescribeVpcAttribute",
        "ec2:DescribeVpcEndpoints",
        "ec2:DescribeVpcs",
    ]);
    let create = allow(["ec2:AllocateAddress", "ec2:CreateInternetGateway", "ec2:CreateVpc"]);
    // EC2 checks these once for the new resource, and once for each that it is made in.
    let inside = [
        "ec2:CreateEgressOnlyInternetGateway",
        "ec2:CreateNatGateway",
        "ec2:CreateRouteTable",
        "ec2:CreateSecurityGroup",
    ];
    let made_inside =
        scope.ec2(&["egress-only-internet-gateway", "natgateway", "route-table", "security-group"]);
    let authorize = ["ec2:AuthorizeSecurityGroupEgress", "ec2:AuthorizeSecurityGroupIngress"];
    let revoke = [
        "ec2:DeleteSecurityGroup",
        "ec2:RevokeSecurityGroupEgress",
        "ec2:RevokeSecurityGroupIngress",
    ];
    let groups = || authorize.into_iter().chain(revoke);
    let change = [
        "ec2:AssociateRouteTable",
        "ec2:AttachInternetGateway",
        "ec2:CreateNetworkInterface",
        "ec2:CreateRoute",
        "ec2:CreateSubnet",
        "ec2:CreateTags",
        "ec2:DeleteEgressOnlyInternetGateway",
        "ec2:DeleteInternetGateway",
        "ec2:DeleteNatGateway",
        "ec2:DeleteRouteTable",
        "ec2:DeleteSubnet",
        "ec2:DeleteVpc",
        "ec2:DetachInternetGateway",
        "ec2:ModifySubnetAttribute",
        "ec2:ModifyVpcAttribute",
        "ec2:ReleaseAddress",
        "ec2:ReplaceRoute",
        "ec2:ReplaceRouteTableAssociation",
    ];
    let change = allow(change.into_iter().chain(inside).chain(groups()));
    let ec2 = scope.all_of_ec2();
    all.network.extend([
        read.on(ANY),
        create.on(&ec2).if_tagging_as_ours(scope),
        allow(inside).on(made_inside).if_tagging_as_ours(scope),
        allow(["ec2:CreateSubnet"]).on(scope.ec2(&["subnet"])).if_tagging_as_ours(scope),
        // A rule has no tags. Its group is checked as well.
        allow(authorize).on(scope.ec2(&["security-group-rule"])),
        allow(["ec2:CreateTags"]).on(&ec2).while_creating("ec2"),
        change.on(&ec2).if_ours(scope),
        allow(groups()).on(&ec2).if_made_by_eks(),
        // GuardDuty puts these in a cluster's VPC, where they block its deletion.
        allow(["ec2:DeleteSecurityGroup", "ec2:DeleteVpcEndpoints"]).on(&ec2).when(
            EQUALS,
            "aws:ResourceTag/GuardDutyManaged",
            ["true"],
        ),
        // Those of mount targets, and some that a cluster leaks, have no tags of ours.
        allow(["ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface"])
            .on(scope.ec2(&["network-interface"])),
    ]);
    let action = "ec2:CreateSecurityGroup";
    all.network.extend(scope.in_existing_vpcs(action, "vpc", |vpc| [&vpc.vpc_id]));
    all.network.extend(scope.interfaces_in_existing_vpcs());

    all.examples.extend([
        ("ec2", "egress-only-internet-gateway/eigw-0"),
        ("ec2", "elastic-ip/eipalloc-0"),
        ("ec2", "internet-gateway/igw-0"),
        ("ec2", "natgateway/nat-0"),
        ("ec2", "network-interface/eni-0"),
        ("ec2", "route-table/rtb-0"),
        ("ec2", "security-group-rule/sgr-0"),
        ("ec2", "security-group/sg-0"),
        ("ec2", "subnet/subnet-0"),
        ("ec2", "vpc-endpoint/vpce-0"),
        ("ec2", "vpc/vpc-0"),
    ]);
    add_boundary(all, scope);
}

/// What the CNI and EKS's own controller do with pods' interfaces.
fn add_boundary(all: &mut Permissions, scope: &PolicyScope) {
    // Neither a node's first interface nor a pod's own has our tags.
    let interfaces = [
        "ec2:AssignIpv6Addresses",
        "ec2:AssignPrivateIpAddresses",
        "ec2:AttachNetworkInterface",
        "ec2:CreateNetworkInterface",
        "ec2:CreateNetworkInterfacePermission",
        "ec2:CreateTags",
        "ec2:DeleteNetworkInterface",
        "ec2:DetachNetworkInterface",
        "ec2:ModifyNetworkInterfaceAttribute",
        "ec2:UnassignPrivateIpAddresses",
    ];
    // These also name the group that EKS makes for a cluster.
    let attach = allow([
        "ec2:AttachNetworkInterface",
        "ec2:CreateNetworkInterface",
        "ec2:DetachNetworkInterface",
        "ec2:ModifyNetworkInterfaceAttribute",
    ]);
    all.boundary.extend([
        allow(["ec2:Describe*"]).on(ANY),
        allow(interfaces).on(scope.ec2(&["network-interface"])),
        allow(interfaces).on(ANY).if_ours(scope),
        attach.on(ANY).if_made_by_eks(),
        allow(["ec2:CreateTags"]).on(ANY).while_creating("ec2"),
    ]);
    all.boundary.extend(scope.interfaces_in_existing_vpcs());
}
