//! The IAM actions that this component needs.

use crate::aws::permissions::ANY;
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    all.network.extend([
        allow(["ec2:DescribeVolumes"]).on(ANY),
        allow(["ec2:DeleteVolume"]).on(scope.all_of_ec2()).if_ours(scope),
    ]);
    let change = allow([
        "ec2:AttachVolume",
        "ec2:CopyVolumes",
        "ec2:DeleteTags",
        "ec2:DeleteVolume",
        "ec2:DetachVolume",
        "ec2:ModifyInstanceAttribute",
        "ec2:ModifyVolume",
        "kms:CreateGrant",
        "kms:Decrypt",
        "kms:Encrypt",
        "kms:GenerateDataKey*",
        "kms:ListGrants",
        "kms:ReEncrypt*",
        "kms:RevokeGrant",
    ]);
    all.boundary.extend([
        allow(["kms:DescribeKey"]).on(ANY),
        change.on(ANY).if_ours(scope),
        allow(["ec2:CopyVolumes", "ec2:CreateVolume"])
            .on(scope.ec2(&["volume"]))
            .if_tagging_as_ours(scope),
    ]);
    all.examples.push(("ec2", "volume/vol-0"));
}
