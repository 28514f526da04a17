//! The IAM actions that this component needs.

use crate::aws::permissions::ANY;
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "eks:DescribeAddonVersions",
        "eks:DescribeClusterVersions",
        "logs:DescribeLogGroups",
    ]);
    let read_by_name = allow([
        "eks:DescribeAccessEntry",
        "eks:DescribeAddon",
        "eks:DescribeCluster",
        "eks:DescribeUpdate",
        "eks:ListAccessEntries",
        "eks:ListAddons",
        "eks:ListAssociatedAccessPolicies",
        "logs:ListTagsForResource",
    ]);
    let change = allow([
        "eks:AssociateAccessPolicy",
        "eks:AssociateEncryptionConfig",
        "eks:CreateAccessEntry",
        "eks:CreateAddon",
        "eks:DeleteAccessEntry",
        "eks:DeleteAddon",
        "eks:DeleteCluster",
        "eks:UpdateAddon",
        "eks:UpdateClusterConfig",
        "eks:UpdateClusterVersion",
    ]);
    let named = scope.named_after_clusters();
    all.clusters.extend([
        read.on(ANY),
        read_by_name.on(&named),
        allow(["eks:CreateCluster"]).on(ANY).if_tagging_as_ours(scope),
        allow(["eks:TagResource", "logs:CreateLogGroup"])
            .on(&named)
            .if_tagging_as_ours(scope)
            .unless_another_deployments(scope),
        // EKS has been reported to check a new add-on's tags against this in place of its ARN.
        allow(["eks:TagResource"]).on([scope.arn("eks", "/createaddon")]).if_tagging_as_ours(scope),
        change.on(&named).if_ours(scope),
        // EKS makes its log group again without tags.
        allow(["logs:DeleteLogGroup", "logs:PutRetentionPolicy", "logs:TagResource"])
            .on([scope.log_groups()])
            .unless_another_deployments(scope),
    ]);
    all.guards.push(allow(["eks:ListClusters"]).on(ANY));
    all.guards.push(
        allow(["logs:AssociateKmsKey"]).on([scope.log_groups()]).unless_another_deployments(scope),
    );
    all.boundary.push(allow(["eks:DescribeCluster"]).on(ANY));
    all.linked_services.insert("eks.amazonaws.com");
    all.examples.extend([
        ("eks", "access-entry/CLUSTER/role/ACCOUNT/CLUSTER-node/0"),
        ("eks", "addon/CLUSTER/coredns/0"),
        ("eks", "cluster/CLUSTER"),
        ("logs", "log-group:/aws/eks/CLUSTER/cluster"),
        ("logs", "log-group:/aws/eks/CLUSTER/cluster:log-stream:"),
    ]);
}
