//! The IAM actions for the roles and keys that several components make, and for prices.

use super::iam_policy::{Statement, allow, deny};
use super::permissions::{ANY, ANY_CLUSTER, EQUALS, Permissions, PolicyScope};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    add_roles(all, scope);
    add_keys(all, scope);
    all.guards.push(allow(["pricing:GetProducts"]).on(ANY));
}

fn add_roles(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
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
    let tag =
        allow(["iam:CreateOpenIDConnectProvider", "iam:TagOpenIDConnectProvider", "iam:TagRole"]);
    let providers = scope.iam(&format!("oidc-provider/*eks.{}.*", scope.region()));
    // A role keeps the path that it was made with.
    let named = [
        scope.iam(&format!("role/{ANY_CLUSTER}-*")),
        scope.iam(&format!("role/*/{ANY_CLUSTER}-*")),
        providers.clone(),
    ];
    let new_role = scope.iam(&format!("role{}{ANY_CLUSTER}-*", scope.role_path));
    let of_workloads = scope.workload_boundary.as_deref();
    let boundaries = || [scope.boundary].into_iter().chain(of_workloads);
    let bounded = |s: Statement| s.when(EQUALS, "iam:PermissionsBoundary", boundaries());
    all.roles.extend([
        read.on(ANY),
        by_name.on(&named),
        bounded(allow(["iam:CreateRole"]).on([&new_role])).if_tagging_as_ours(scope),
        // IAM does not reliably hold this to a role's tags, so the path is all that narrows it.
        allow(["iam:PassRole"]).on([&new_role]),
        tag.on([&new_role, &providers]).if_tagging_as_ours(scope).unless_another_deployments(scope),
        bounded(empower.on(&named)).if_ours(scope),
        remove.on(&named).if_ours(scope),
    ]);
    all.examples.extend([
        ("iam", "oidc-provider/oidc.eks.REGION.amazonaws.com/id/0"),
        ("iam", "role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS"),
        ("iam", "rolePATHCLUSTER-node"),
    ]);
}

fn add_keys(all: &mut Permissions, scope: &PolicyScope) {
    let change = allow([
        "kms:CancelKeyDeletion",
        "kms:CreateAlias",
        "kms:CreateGrant",
        "kms:DeleteAlias",
        "kms:EnableKey",
        "kms:EnableKeyRotation",
        "kms:GetKeyPolicy",
        "kms:GetKeyRotationStatus",
        "kms:PutKeyPolicy",
        "kms:ScheduleKeyDeletion",
        "kms:UpdateAlias",
    ]);
    let aliases = scope.id.arn("kms", "*", &format!("alias/{ANY_CLUSTER}-*"));
    // Each key's id has a hyphen. A key that is being made is checked with no id.
    let existing_keys = format!("arn:{}:kms:*:*:key/*-*", scope.id.partition);
    all.dns.extend([
        allow(["kms:DescribeKey", "kms:ListAliases", "kms:ListKeys", "kms:ListResourceTags"])
            .on(ANY),
        allow(["kms:CreateKey", "kms:TagResource"])
            .on(ANY)
            .if_tagging_as_ours(scope)
            .unless_another_deployments(scope),
        change.on(ANY).if_ours(scope),
        allow(["kms:CreateAlias", "kms:DeleteAlias", "kms:UpdateAlias"]).on([aliases]),
        // Or the broker could take any key for its own, the parent zone's too.
        deny(["kms:TagResource"]).on([existing_keys]).if_not_ours(scope),
    ]);
    all.examples.push(("kms", "alias/CLUSTER-storage"));
}
