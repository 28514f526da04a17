//! The IAM actions that this component needs.

use crate::aws::permissions::{ANY, ANY_CLUSTER, LIKE};
use crate::aws::{Permissions, PolicyScope, allow, deny};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypeOfferings",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeInstances",
        "ec2:DescribeLaunchTemplateVersions",
        "ec2:DescribeLaunchTemplates",
        "servicequotas:GetAWSDefaultServiceQuota",
        "servicequotas:GetServiceQuota",
    ]);
    let ec2 = scope.all_of_ec2();
    let templates = scope.ec2(&["launch-template"]);
    all.network.extend([
        read.on(ANY),
        allow(["ec2:CreateLaunchTemplate"]).on(&ec2).if_tagging_as_ours(scope),
        allow(["ec2:DeleteLaunchTemplate"]).on(&ec2).if_ours(scope),
        // EKS makes a node group only for a caller who could launch its template.
        allow(["ec2:RunInstances"]).on(ANY).when("ArnLike", "ec2:LaunchTemplate", &templates),
        deny(["ec2:RunInstances"]).on(&templates).if_not_ours(scope),
    ]);

    let read = allow([
        "eks:DescribeFargateProfile",
        "eks:DescribeNodegroup",
        "eks:ListFargateProfiles",
        "eks:ListNodegroups",
    ]);
    let change = allow([
        "eks:CreateFargateProfile",
        "eks:CreateNodegroup",
        "eks:DeleteFargateProfile",
        "eks:DeleteNodegroup",
        "eks:UpdateNodegroupConfig",
        "eks:UpdateNodegroupVersion",
    ]);
    let named = scope.named_after_clusters();
    let entries = format!("access-entry/{ANY_CLUSTER}/role/*/{ANY_CLUSTER}-*");
    all.clusters.extend([
        read.on(&named),
        change.on(&named).if_ours(scope),
        // The entry that EKS makes for the role of nodes or Fargate pods has no tags.
        allow(["eks:DeleteAccessEntry"])
            .on([scope.arn("eks", &entries)])
            .unless_another_deployments(scope),
    ]);
    // EKS names the profiles that it wraps node roles in.
    let profiles = scope.iam("instance-profile/eks-*");
    all.roles.push(allow(["iam:RemoveRoleFromInstanceProfile"]).on([profiles]));
    all.linked_services.extend(["eks-fargate.amazonaws.com", "eks-nodegroup.amazonaws.com"]);
    all.examples.extend([
        ("ec2", "launch-template/lt-0"),
        ("eks", "fargateprofile/CLUSTER/all/0"),
        ("eks", "nodegroup/CLUSTER/nodes/0"),
        ("iam", "instance-profile/eks-0"),
    ]);
    add_boundary(all, scope);
}

/// What nodes, Fargate pods, the autoscaler and Fluent Bit do.
fn add_boundary(all: &mut Permissions, scope: &PolicyScope) {
    let anywhere = allow([
        "autoscaling:Describe*",
        "ec2:GetInstanceTypesFromInstanceRequirements",
        "ecr:BatchCheckLayerAvailability",
        "ecr:BatchGetImage",
        "ecr:BatchImportUpstreamImage",
        "ecr:GetAuthorizationToken",
        "ecr:GetDownloadUrlForLayer",
        "eks-auth:AssumeRoleForPodIdentity",
        "eks:DescribeNodegroup",
    ]);
    let resize = allow([
        "autoscaling:SetDesiredCapacity",
        "autoscaling:TerminateInstanceInAutoScalingGroup",
    ]);
    let log = allow(["logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"]);
    // As `AmazonEC2ContainerRegistryPullOnly` has it, for ECR's tokens that hold in every region.
    let partition = &scope.id.partition;
    let ecr = format!("arn:{partition}:signin:*:*:service-principal/ecr.amazonaws.com");
    all.boundary.extend([
        anywhere.on(ANY),
        allow(["signin:CreateBearerToken"]).on([ecr]),
        resize.on(ANY).when(LIKE, "aws:ResourceTag/eks:cluster-name", [ANY_CLUSTER]),
        log.on([scope.log_groups()]),
    ]);
}
