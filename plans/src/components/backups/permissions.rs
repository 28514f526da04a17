//! The IAM actions for taking backups and for restoring them.

use super::role;
use super::store::{bucket_name, vault_name};
use crate::aws::permissions::{ANY, ANY_CLUSTER, EQUALS, LIKE};
use crate::aws::{Permissions, PolicyScope, Statement, allow, deny};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    add_bucket(all, scope);
    add_vault(all, scope);
    add_restore(all, scope);
    add_boundary(all, scope);
}

fn via(statement: Statement, services: &[&str], scope: &PolicyScope) -> Statement {
    let hosts =
        services.iter().map(|service| format!("{service}.{}.amazonaws.com", scope.region()));
    let operator = if scope.regions.len() == 1 { EQUALS } else { LIKE };
    statement.when(operator, "kms:ViaService", hosts)
}

/// A snapshot's ARN has no account.
fn snapshots(scope: &PolicyScope) -> String {
    format!("arn:{}:ec2:{}::snapshot/*", scope.id.partition, scope.region())
}

fn add_bucket(all: &mut Permissions, scope: &PolicyScope) {
    let name = vault_name(ANY_CLUSTER, scope.deployment);
    let name = bucket_name(&name, &scope.id.account, scope.region());
    let arn = format!("arn:{}:s3:::{name}", scope.id.partition);
    let bucket = allow([
        "s3:CreateBucket",
        "s3:DeleteBucket",
        "s3:GetBucketPolicy",
        "s3:GetBucketTagging",
        "s3:GetLifecycleConfiguration",
        "s3:ListBucket",
        "s3:PutBucketPolicy",
        "s3:PutBucketTagging",
        "s3:PutLifecycleConfiguration",
        "s3:TagResource",
    ]);
    all.backups.extend([
        allow(["s3:ListAllMyBuckets"]).on(ANY),
        bucket.on([&arn]),
        allow(["s3:DeleteObject", "s3:GetObject", "s3:PutObject"]).on([format!("{arn}/*")]),
    ]);
}

fn add_vault(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "backup-storage:MountCapsule",
        "backup:DescribeBackupJob",
        "backup:ListBackupJobs",
        "backup:ListBackupPlans",
        "backup:ListBackupVaults",
    ]);
    let vault = allow([
        "backup:CreateBackupVault",
        "backup:DeleteBackupVault",
        "backup:GetBackupVaultAccessPolicy",
        "backup:ListRecoveryPointsByBackupVault",
        "backup:ListTags",
        "backup:PutBackupVaultAccessPolicy",
        "backup:StartBackupJob",
        "backup:StartRestoreJob",
        "backup:TagResource",
    ]);
    let read_plan = allow([
        "backup:GetBackupPlan",
        "backup:GetBackupSelection",
        "backup:ListBackupSelections",
        "backup:ListTags",
    ]);
    let change_plan = allow([
        "backup:CreateBackupSelection",
        "backup:DeleteBackupPlan",
        "backup:DeleteBackupSelection",
        "backup:UpdateBackupPlan",
    ]);
    let key = allow(["kms:CreateGrant", "kms:Decrypt", "kms:GenerateDataKey", "kms:RetireGrant"]);
    let vaults = format!("backup-vault:{}", vault_name(ANY_CLUSTER, scope.deployment));
    let plans = [scope.arn("backup", "backup-plan:*")];
    let points = [scope.arn("backup", "recovery-point:*"), snapshots(scope)];
    // AWS Backup deletes a recovery point through this role, or with its caller's rights.
    all.linked_services.insert(role::SERVICE);
    let snapshot = allow(["ec2:DeleteSnapshot"]).on([snapshots(scope)]).if_ours(scope);
    all.backups.extend([
        snapshot.when("ForAnyValue:StringEquals", "aws:CalledVia", [role::SERVICE]),
        read.on(ANY),
        vault.on([scope.arn("backup", &vaults)]),
        via(key.on(ANY), &["backup"], scope),
        read_plan.on(&plans),
        // AWS Backup has no key that tells a create from the tagging of what exists.
        allow(["backup:CreateBackupPlan", "backup:TagResource"])
            .on(&plans)
            .if_tagging_as_ours(scope)
            .unless_another_deployments(scope),
        change_plan.on(&plans).if_ours(scope),
        allow(["backup:DeleteRecoveryPoint", "backup:StartRestoreJob"]).on(points).if_ours(scope),
    ]);
}

fn add_restore(all: &mut Permissions, scope: &PolicyScope) {
    let keys = allow([
        "kms:Decrypt",
        "kms:GenerateDataKeyWithoutPlaintext",
        "kms:ReEncryptFrom",
        "kms:ReEncryptTo",
    ]);
    all.backups.extend([
        allow(["backup:DescribeRestoreJob", "ec2:DescribeSnapshots"]).on(ANY),
        allow(["ec2:CreateVolume"]).on([snapshots(scope)]).if_ours(scope),
        allow(["ec2:CreateVolume"]).on(scope.ec2(&["volume"])).if_tagging_as_ours(scope),
        allow(["ec2:CreateTags"]).on(scope.ec2(&["volume"])).while_creating("ec2"),
        via(keys.on(ANY), &["ec2"], scope).if_ours(scope),
        allow(["elasticfilesystem:UpdateFileSystem"])
            .on([scope.arn("elasticfilesystem", "file-system/*")])
            .if_ours(scope),
    ]);
}

/// What AWS Backup does as a cluster's backup role. The boundary has little room, so most of it
/// joins the statements of all roles, and one denial keeps it from the others.
fn add_boundary(all: &mut Permissions, scope: &PolicyScope) {
    let role = [format!("*{ANY_CLUSTER}-{}", role::PURPOSE)];
    let as_role = |statement: Statement| statement.when(LIKE, "aws:PrincipalArn", &role);
    let anywhere = allow([
        "backup:DescribeBackupVault",
        // A restore makes its file system without tags, and fills it before it tags it.
        "elasticfilesystem:CreateFileSystem",
        "elasticfilesystem:Restore",
        "tag:GetResources",
    ]);
    let own = allow(["ec2:CreateSnapshot", "ec2:DeleteSnapshot", "elasticfilesystem:Backup"]);
    let its_alone = deny([
        "backup:*",
        "ec2:*Snapshot",
        "elasticfilesystem:Backup",
        "elasticfilesystem:CreateFileSystem",
        "elasticfilesystem:Restore",
        "tag:*",
    ]);
    let key = allow(["kms:CreateGrant", "kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey*"]);
    let tag = |action: &str| allow([action]).on(ANY);
    // Only AWS can set such a tag.
    let mark = "aws:backup:source-resource";
    all.boundary.extend([
        anywhere.on(ANY),
        own.on(ANY).if_ours(scope),
        allow(["backup:TagResource", "ec2:CreateSnapshot"])
            .on([scope.arn("backup", "recovery-point:*"), snapshots(scope)]),
        its_alone.on(ANY).when("StringNotLike", "aws:PrincipalArn", &role),
        tag("ec2:CreateTags").when("ForAnyValue:StringEquals", "aws:TagKeys", [mark]),
        as_role(tag("ec2:CreateTags").when("Null", format!("aws:ResourceTag/{mark}"), ["false"])),
        // With no name yet, which keeps most of the account's own out of reach.
        as_role(tag("elasticfilesystem:TagResource").when(
            "Null",
            "aws:ResourceTag/Name",
            ["true"],
        )),
        via(key.on(ANY), &["backup", "elasticfilesystem"], scope),
    ]);
}
