//! The most that a cluster's role can do, whatever its own policies say.
//!
//! The broker writes those policies and says who may assume the roles, so it can gain all that is
//! here. Hence this is narrower than AWS's managed policies, which reach the whole account.

use super::{CLUSTER, EQUALS, LIKE, Scope};
use crate::aws::iam_policy::{Statement, allow, deny};
use crate::components::efs::file_system_policy;

pub(super) fn statements(scope: &Scope) -> Vec<Statement> {
    let anywhere = allow([
        "autoscaling:Describe*",
        "ec2:Describe*",
        "ec2:GetInstanceTypesFromInstanceRequirements",
        "ecr:BatchCheckLayerAvailability",
        "ecr:BatchGetImage",
        "ecr:BatchImportUpstreamImage",
        "ecr:GetAuthorizationToken",
        "ecr:GetDownloadUrlForLayer",
        "eks-auth:AssumeRoleForPodIdentity",
        "eks:DescribeCluster",
        "eks:DescribeNodegroup",
        "elasticfilesystem:Describe*",
        "elasticloadbalancing:Describe*",
        "kms:DescribeKey",
        "route53:ListHostedZones",
        "route53:ListResourceRecordSets",
    ]);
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
    let ours = [
        "ec2:AttachVolume",
        "ec2:CopyVolumes",
        "ec2:DeleteTags",
        "ec2:DeleteVolume",
        "ec2:DetachVolume",
        "ec2:ModifyInstanceAttribute",
        "ec2:ModifyVolume",
        "elasticfilesystem:CreateAccessPoint",
        "elasticloadbalancing:DeregisterTargets",
        "elasticloadbalancing:RegisterTargets",
        "kms:CreateGrant",
        "kms:Decrypt",
        "kms:Encrypt",
        "kms:GenerateDataKey*",
        "kms:ListGrants",
        "kms:ReEncrypt*",
        "kms:RevokeGrant",
    ];
    // These also name the group that EKS makes for a cluster, which has none of our tags.
    let attach = allow([
        "ec2:AttachNetworkInterface",
        "ec2:CreateNetworkInterface",
        "ec2:DetachNetworkInterface",
        "ec2:ModifyNetworkInterfaceAttribute",
    ]);
    let resize = allow([
        "autoscaling:SetDesiredCapacity",
        "autoscaling:TerminateInstanceInAutoScalingGroup",
    ]);
    let log = allow([
        "logs:CreateLogStream",
        "logs:DescribeLogStreams",
        "logs:PutLogEvents",
    ]);
    // As `AmazonEC2ContainerRegistryPullOnly` has it, for ECR's tokens that hold in every region.
    let ecr = format!(
        "arn:{}:signin:*:*:service-principal/ecr.amazonaws.com",
        scope.id.partition
    );
    let records = ["route53:ChangeResourceRecordSets"];
    let mut statements = vec![
        anywhere.on(["*"]),
        allow(["signin:CreateBearerToken"]).on([ecr]),
        allow(interfaces).on(scope.ec2(&["network-interface"])),
        (allow(ours.into_iter().chain(interfaces)).on(["*"])).if_ours(scope),
        (attach.on(["*"])).when(LIKE, "aws:ResourceTag/aws:eks:cluster-name", [CLUSTER]),
        allow(["ec2:CopyVolumes", "ec2:CreateVolume"])
            .on(scope.ec2(&["volume"]))
            .if_tagging_as_ours(scope),
        allow(["ec2:CreateTags"]).on(["*"]).while_creating("ec2"),
        (allow(["elasticfilesystem:TagResource"]).on(["*"])).while_creating("elasticfilesystem"),
        allow(["elasticfilesystem:DeleteAccessPoint"])
            .on(["*"])
            .when(EQUALS, "aws:ResourceTag/efs.csi.aws.com/cluster", ["true"]),
        // EFS gives a mount no tags to test. The file system's own policy names who may.
        allow(file_system_policy::USE).on([scope.arn("elasticfilesystem", "file-system/*")]),
        (resize.on(["*"])).when(LIKE, "aws:ResourceTag/eks:cluster-name", [CLUSTER]),
        log.on([scope.log_groups()]),
        allow(records).on([scope.id.hosted_zone("*")]).when(
            "ForAllValues:StringLike",
            "route53:ChangeResourceRecordSetsNormalizedRecordNames",
            [format!("*.{}", scope.parent_zone)],
        ),
        deny(records).on(&scope.guarded_zones),
    ];
    statements.extend(scope.interfaces_in_existing_vpcs());
    statements
}
