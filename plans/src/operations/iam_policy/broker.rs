//! What the broker itself may do. A new call is a line in one of these lists.
//!
//! Reads are not held to a tag: what does not exist has none, and a denial never means absent.

use super::{CLUSTER, EQUALS, LIKE, Scope};
use crate::aws::iam_policy::{Statement, allow, deny};

const ANY: [&str; 1] = ["*"];

pub(super) fn network(scope: &Scope) -> Vec<Statement> {
    // Some are calls that ELB makes in the broker's name, as `ElasticLoadBalancingFullAccess` shows.
    let look = allow([
        "ec2:DescribeAccountAttributes",
        "ec2:DescribeAddresses",
        "ec2:DescribeAvailabilityZones",
        "ec2:DescribeEgressOnlyInternetGateways",
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypeOfferings",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeInstances",
        "ec2:DescribeInternetGateways",
        "ec2:DescribeLaunchTemplateVersions",
        "ec2:DescribeLaunchTemplates",
        "ec2:DescribeNatGateways",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeRouteTables",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSubnets",
        "ec2:DescribeVolumes",
        "ec2:DescribeVpcAttribute",
        "ec2:DescribeVpcEndpoints",
        "ec2:DescribeVpcPeeringConnections",
        "ec2:DescribeVpcs",
        "ec2:GetSecurityGroupsForVpc",
        "ec2:ValidateSecurityGroupQuotasForInterface",
        "servicequotas:GetAWSDefaultServiceQuota",
        "servicequotas:GetServiceQuota",
    ]);
    let create = allow([
        "ec2:AllocateAddress",
        "ec2:CreateInternetGateway",
        "ec2:CreateLaunchTemplate",
        "ec2:CreateVpc",
    ]);
    // EC2 checks these once for the new resource, and once for each that it is made in.
    let inside = [
        "ec2:CreateEgressOnlyInternetGateway",
        "ec2:CreateNatGateway",
        "ec2:CreateRouteTable",
        "ec2:CreateSecurityGroup",
    ];
    let made_inside = scope.ec2(&[
        "egress-only-internet-gateway",
        "natgateway",
        "route-table",
        "security-group",
    ]);
    let authorize = [
        "ec2:AuthorizeSecurityGroupEgress",
        "ec2:AuthorizeSecurityGroupIngress",
    ];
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
        "ec2:DeleteLaunchTemplate",
        "ec2:DeleteNatGateway",
        "ec2:DeleteRouteTable",
        "ec2:DeleteSubnet",
        "ec2:DeleteVolume",
        "ec2:DeleteVpc",
        "ec2:DetachInternetGateway",
        "ec2:ModifySubnetAttribute",
        "ec2:ModifyVpcAttribute",
        "ec2:ReleaseAddress",
        "ec2:ReplaceRoute",
        "ec2:ReplaceRouteTableAssociation",
    ];
    let change = allow(change.into_iter().chain(inside).chain(groups()));
    let (all, templates) = ([scope.arn("ec2", "*")], scope.ec2(&["launch-template"]));
    let mut statements = vec![
        look.on(ANY),
        create.on(&all).if_tagging_as_ours(scope),
        allow(inside).on(made_inside).if_tagging_as_ours(scope),
        (allow(["ec2:CreateSubnet"]).on(scope.ec2(&["subnet"]))).if_tagging_as_ours(scope),
        // A rule has no tags. Its group is checked as well.
        allow(authorize).on(scope.ec2(&["security-group-rule"])),
        allow(["ec2:CreateTags"]).on(&all).while_creating("ec2"),
        change.on(&all).if_ours(scope),
        // The group that EKS makes for a cluster has none of the cluster's tags.
        (allow(groups()).on(&all)).when(LIKE, "aws:ResourceTag/aws:eks:cluster-name", [CLUSTER]),
        // GuardDuty puts these in a cluster's VPC, where they block its deletion.
        allow(["ec2:DeleteSecurityGroup", "ec2:DeleteVpcEndpoints"])
            .on(&all)
            .when(EQUALS, "aws:ResourceTag/GuardDutyManaged", ["true"]),
        // Those of mount targets, and some that a cluster leaks, have no tags of ours.
        allow(["ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface"])
            .on(scope.ec2(&["network-interface"])),
        // EKS makes a node group only for a caller who could launch its template.
        (allow(["ec2:RunInstances"]).on(ANY)).when("ArnLike", "ec2:LaunchTemplate", &templates),
        deny(["ec2:RunInstances"]).on(&templates).if_not_ours(scope),
    ];
    let action = "ec2:CreateSecurityGroup";
    statements.extend(scope.in_existing_vpcs(action, "vpc", |vpc| [&vpc.vpc_id]));
    statements.extend(scope.interfaces_in_existing_vpcs());
    statements
}

pub(super) fn clusters(scope: &Scope) -> Vec<Statement> {
    let look = allow([
        "eks:DescribeAddonVersions",
        "eks:DescribeClusterVersions",
        "elasticfilesystem:DescribeAccessPoints",
        "elasticfilesystem:DescribeFileSystemPolicy",
        "elasticfilesystem:DescribeFileSystems",
        "elasticfilesystem:DescribeMountTargets",
        "elasticloadbalancing:DescribeListeners",
        "elasticloadbalancing:DescribeLoadBalancerAttributes",
        "elasticloadbalancing:DescribeLoadBalancers",
        "elasticloadbalancing:DescribeTags",
        "elasticloadbalancing:DescribeTargetGroupAttributes",
        "elasticloadbalancing:DescribeTargetGroups",
        "elasticloadbalancing:DescribeTargetHealth",
        "logs:DescribeLogGroups",
    ]);
    let look_by_name = allow([
        "eks:DescribeAccessEntry",
        "eks:DescribeAddon",
        "eks:DescribeCluster",
        "eks:DescribeFargateProfile",
        "eks:DescribeNodegroup",
        "eks:DescribeUpdate",
        "eks:ListAccessEntries",
        "eks:ListAddons",
        "eks:ListAssociatedAccessPolicies",
        "eks:ListFargateProfiles",
        "eks:ListNodegroups",
        "logs:ListTagsForResource",
    ]);
    let create = allow(["eks:CreateCluster", "elasticfilesystem:CreateFileSystem"]);
    let create_by_name = allow([
        "eks:TagResource",
        "elasticloadbalancing:CreateLoadBalancer",
        "elasticloadbalancing:CreateTargetGroup",
        "logs:CreateLogGroup",
    ]);
    let change = allow([
        "eks:AssociateAccessPolicy",
        "eks:AssociateEncryptionConfig",
        "eks:CreateAccessEntry",
        "eks:CreateAddon",
        "eks:CreateFargateProfile",
        "eks:CreateNodegroup",
        "eks:DeleteAccessEntry",
        "eks:DeleteAddon",
        "eks:DeleteCluster",
        "eks:DeleteFargateProfile",
        "eks:DeleteNodegroup",
        "eks:UpdateAddon",
        "eks:UpdateClusterConfig",
        "eks:UpdateClusterVersion",
        "eks:UpdateNodegroupConfig",
        "eks:UpdateNodegroupVersion",
        "elasticfilesystem:CreateAccessPoint",
        "elasticfilesystem:CreateMountTarget",
        "elasticfilesystem:DeleteAccessPoint",
        "elasticfilesystem:DeleteFileSystem",
        "elasticfilesystem:DeleteMountTarget",
        "elasticfilesystem:PutFileSystemPolicy",
        "elasticfilesystem:TagResource",
        "elasticloadbalancing:AddTags",
        "elasticloadbalancing:CreateListener",
        "elasticloadbalancing:DeleteLoadBalancer",
        "elasticloadbalancing:DeleteTargetGroup",
        "elasticloadbalancing:ModifyListener",
        "elasticloadbalancing:ModifyLoadBalancerAttributes",
        "elasticloadbalancing:ModifyTargetGroupAttributes",
        "elasticloadbalancing:SetSecurityGroups",
    ]);
    let named = [
        scope.arn("eks", &format!("cluster/{CLUSTER}")),
        scope.arn("eks", &format!("*/{CLUSTER}/*")),
        scope.arn("elasticloadbalancing", &format!("*/{CLUSTER}-*")),
        scope.log_groups(),
    ];
    let files = scope.arn("elasticfilesystem", "*");
    vec![
        look.on(ANY),
        look_by_name.on(&named),
        create.on(ANY).if_tagging_as_ours(scope),
        (create_by_name.on(&named).if_tagging_as_ours(scope)).unless_another_deployments(scope),
        // EKS has been reported to check a new add-on's tags against this in place of its ARN.
        (allow(["eks:TagResource"]).on([scope.arn("eks", "/createaddon")]))
            .if_tagging_as_ours(scope),
        (allow(["elasticloadbalancing:AddTags"]).on(&named)).while_creating("elasticloadbalancing"),
        (allow(["elasticfilesystem:TagResource"]).on(ANY)).while_creating("elasticfilesystem"),
        change.on(named.iter().chain([&files])).if_ours(scope),
        // The entry that EKS makes for the role of nodes or Fargate pods has no tags.
        allow(["eks:DeleteAccessEntry"])
            .on([scope.arn("eks", &format!("access-entry/{CLUSTER}/role/*/{CLUSTER}-*"))])
            .unless_another_deployments(scope),
        // The EFS driver gives those that it makes for claims no other tag.
        allow(["elasticfilesystem:DeleteAccessPoint"])
            .on([&files])
            .when(EQUALS, "aws:ResourceTag/efs.csi.aws.com/cluster", ["true"]),
        // EKS makes its log group again without tags.
        allow([
            "logs:DeleteLogGroup",
            "logs:PutRetentionPolicy",
            "logs:TagResource",
        ])
        .on([scope.log_groups()])
        .unless_another_deployments(scope),
    ]
}

pub(super) fn roles(scope: &Scope) -> Vec<Statement> {
    let look = allow([
        "iam:GetOpenIDConnectProvider",
        // For the boundaries, those that a plan names, and any that is found on a cluster's role.
        "iam:GetPolicy",
        "iam:GetPolicyVersion",
        // Also for the broker's own role, and for EKS to find its service-linked ones.
        "iam:GetRole",
        "iam:GetUser",
        "iam:ListOpenIDConnectProviders",
        "iam:ListRoles",
        // For `doctor`. The policies do not know which principal they are attached to.
        "iam:SimulatePrincipalPolicy",
    ]);
    let by_name = allow([
        "iam:GetRolePolicy",
        "iam:ListAttachedRolePolicies",
        "iam:ListInstanceProfilesForRole",
        "iam:ListRolePolicies",
    ]);
    let empower = allow([
        "iam:AttachRolePolicy",
        "iam:PutRolePermissionsBoundary",
        "iam:PutRolePolicy",
        "iam:UpdateAssumeRolePolicy",
    ]);
    // These ask for no boundary, so that a role made under an earlier one can still go.
    let remove = allow([
        "iam:DeleteOpenIDConnectProvider",
        "iam:DeleteRole",
        "iam:DeleteRolePolicy",
        "iam:DetachRolePolicy",
    ]);
    let tag = allow([
        "iam:CreateOpenIDConnectProvider",
        "iam:TagOpenIDConnectProvider",
        "iam:TagRole",
    ]);
    let linked_services = [
        "eks.amazonaws.com",
        "eks-fargate.amazonaws.com",
        "eks-nodegroup.amazonaws.com",
        "elasticfilesystem.amazonaws.com",
        "elasticloadbalancing.amazonaws.com",
    ];
    let providers = scope.iam(&format!("oidc-provider/*eks.{}.*", scope.region));
    // A role keeps the path that it was made with.
    let named = [
        scope.iam(&format!("role/{CLUSTER}-*")),
        scope.iam(&format!("role/*/{CLUSTER}-*")),
        providers.clone(),
    ];
    let new_role = scope.iam(&format!("role{}{CLUSTER}-*", scope.role_path));
    let of_workloads = scope.workload_boundary.as_deref();
    let boundaries = || [scope.boundary].into_iter().chain(of_workloads);
    let bounded = |s: Statement| s.when(EQUALS, "iam:PermissionsBoundary", boundaries());
    vec![
        look.on(ANY),
        by_name.on(&named),
        bounded(allow(["iam:CreateRole"]).on([&new_role])).if_tagging_as_ours(scope),
        // IAM does not reliably hold this to a role's tags, so the path is all that narrows it.
        allow(["iam:PassRole"]).on([&new_role]),
        (tag.on([&new_role, &providers]).if_tagging_as_ours(scope))
            .unless_another_deployments(scope),
        bounded(empower.on(&named)).if_ours(scope),
        remove.on(&named).if_ours(scope),
        // EKS names the profiles that it wraps node roles in.
        allow(["iam:RemoveRoleFromInstanceProfile"]).on([scope.iam("instance-profile/eks-*")]),
        allow(["iam:CreateServiceLinkedRole"])
            .on([scope.iam("role/aws-service-role/*")])
            .when(EQUALS, "iam:AWSServiceName", linked_services),
    ]
}

/// Zones, with their keys and certificates. The other keys are here too.
pub(super) fn dns(scope: &Scope) -> Vec<Statement> {
    let look = allow([
        "acm:DescribeCertificate",
        "acm:ListCertificates",
        "acm:ListTagsForCertificate",
        "kms:DescribeKey",
        "kms:ListAliases",
        "kms:ListKeys",
        "kms:ListResourceTags",
        "route53:GetChange",
        "route53:GetDNSSEC",
        "route53:GetHostedZone",
        "route53:ListHostedZones",
        "route53:ListHostedZonesByName",
        "route53:ListResourceRecordSets",
        "route53:ListTagsForResource",
    ]);
    // Route 53 has no condition on a zone's tags or name, so only a denial can narrow these.
    let zones = [
        "route53:ActivateKeySigningKey",
        "route53:ChangeTagsForResource",
        "route53:CreateKeySigningKey",
        "route53:DeactivateKeySigningKey",
        "route53:DeleteHostedZone",
        "route53:DeleteKeySigningKey",
        "route53:DisableHostedZoneDNSSEC",
        "route53:EnableHostedZoneDNSSEC",
    ];
    let create = allow([
        "acm:AddTagsToCertificate",
        "kms:CreateKey",
        "kms:TagResource",
    ]);
    let change = allow([
        "acm:DeleteCertificate",
        "kms:CancelKeyDeletion",
        "kms:CreateAlias",
        "kms:CreateGrant",
        "kms:DeleteAlias",
        "kms:EnableKey",
        "kms:EnableKeyRotation",
        "kms:GetKeyPolicy",
        "kms:GetKeyRotationStatus",
        "kms:GetPublicKey",
        "kms:PutKeyPolicy",
        "kms:ScheduleKeyDeletion",
        "kms:Sign",
    ]);
    let (records, any_zone) = (
        ["route53:ChangeResourceRecordSets"],
        [scope.id.hosted_zone("*")],
    );
    let below_parent = [format!("*.{}", scope.parent_zone)];
    let aliases = scope.id.arn("kms", "*", &format!("alias/{CLUSTER}-*"));
    // Each key's id has a hyphen. A key that is being made is checked with no id.
    let existing_keys = format!("arn:{}:kms:*:*:key/*-*", scope.id.partition);
    vec![
        look.on(ANY),
        allow(["route53:CreateHostedZone"]).on(ANY),
        allow(zones).on(&any_zone),
        deny(zones).on(&scope.guarded_zones),
        allow(records).on(&any_zone).when(
            "ForAllValues:StringLike",
            "route53:ChangeResourceRecordSetsNormalizedRecordNames",
            &below_parent,
        ),
        deny(records).on(&scope.guarded_zones).when(
            "ForAnyValue:StringNotEquals",
            "route53:ChangeResourceRecordSetsRecordTypes",
            ["DS", "NS", "TXT"],
        ),
        (create.on(ANY).if_tagging_as_ours(scope)).unless_another_deployments(scope),
        (allow(["acm:RequestCertificate"]).on(ANY))
            .if_tagging_as_ours(scope)
            .when("ForAllValues:StringLike", "acm:DomainNames", &below_parent),
        change.on(ANY).if_ours(scope),
        allow(["kms:CreateAlias", "kms:DeleteAlias"]).on([aliases]),
        // Or the broker could take any key for its own, the parent zone's too.
        deny(["kms:TagResource"])
            .on([existing_keys])
            .if_not_ours(scope),
    ]
}
