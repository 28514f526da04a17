//! The IAM actions that this component needs.

use super::file_system_policy;
use crate::aws::permissions::{ANY, EQUALS};
use crate::aws::{Permissions, PolicyScope, allow};

pub(crate) fn add(all: &mut Permissions, scope: &PolicyScope) {
    let read = allow([
        "elasticfilesystem:DescribeAccessPoints",
        "elasticfilesystem:DescribeFileSystemPolicy",
        "elasticfilesystem:DescribeFileSystems",
        "elasticfilesystem:DescribeMountTargets",
    ]);
    let change = allow([
        "elasticfilesystem:CreateAccessPoint",
        "elasticfilesystem:CreateMountTarget",
        "elasticfilesystem:DeleteAccessPoint",
        "elasticfilesystem:DeleteFileSystem",
        "elasticfilesystem:DeleteMountTarget",
        "elasticfilesystem:PutFileSystemPolicy",
        "elasticfilesystem:TagResource",
    ]);
    let tag_new =
        allow(["elasticfilesystem:TagResource"]).on(ANY).while_creating("elasticfilesystem");
    // The driver gives the access points that it makes for claims no other tag.
    let delete_drivers = allow(["elasticfilesystem:DeleteAccessPoint"]).when(
        EQUALS,
        "aws:ResourceTag/efs.csi.aws.com/cluster",
        ["true"],
    );
    let files = [scope.arn("elasticfilesystem", "*")];
    all.clusters.extend([
        read.on(ANY),
        allow(["elasticfilesystem:CreateFileSystem"]).on(ANY).if_tagging_as_ours(scope),
        tag_new.clone(),
        change.on(&files).if_ours(scope),
        delete_drivers.clone().on(&files),
    ]);
    all.boundary.extend([
        allow(["elasticfilesystem:Describe*"]).on(ANY),
        allow(["elasticfilesystem:CreateAccessPoint"]).on(ANY).if_ours(scope),
        tag_new,
        delete_drivers.on(ANY),
        // EFS gives a mount no tags to test. The file system's own policy names who may.
        allow(file_system_policy::USE).on([scope.arn("elasticfilesystem", "file-system/*")]),
    ]);
    all.linked_services.insert("elasticfilesystem.amazonaws.com");
    all.examples.extend([
        ("elasticfilesystem", "access-point/fsap-0"),
        ("elasticfilesystem", "file-system/fs-0"),
    ]);
}
