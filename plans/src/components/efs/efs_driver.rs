//! EFS for claims. Each claim gets an access point, and so a directory, of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use eks_broker_catalog::{ClusterSpec, Compute, Safeguard};
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::StorageClass;

use super::file_system::FileSystem;
use super::file_system_policy;
use crate::aws::{Identity, RoleArn, RoleSpec};
use crate::components::control_plane::{ControlPlane, Issuer};
use crate::components::kube::parts::{named, pairs};
use crate::components::kube::{Addon, Kube, Object, Placement, PodCount, addon, listing, objects};
use crate::scope::{Observed, Result, StepContext};

const ADDON: &str = "aws-efs-csi-driver";
pub(crate) const DEPLOYMENT: &str = "efs-csi-controller";

pub(crate) const CLASS: &str = "efs-sc";
pub(crate) const DRIVER: &str = "efs.csi.aws.com";
/// The mount option with which the driver signs in.
pub(crate) const AS_A_ROLE: &str = "iam";

pub(crate) fn role(id: &Identity, issuer: &Issuer) -> RoleSpec {
    RoleSpec {
        purpose: "efs",
        trust: issuer.trust_each("kube-system", &["efs-csi-controller-sa", "efs-csi-node-sa"]),
        managed: vec![id.managed_policy("service-role/AmazonEFSCSIDriverPolicy")],
        inline: Vec::new(),
    }
}

pub(crate) async fn driver(
    cx: StepContext,
    (cluster, role, spec): (ControlPlane, RoleArn, Arc<ClusterSpec>),
) -> Observed<()> {
    let controller = Placement::system(&spec).alone();
    let addon = Addon {
        role: Some(role),
        values: controller.map(|controller| serde_json::json!({ "controller": controller })),
        ..Addon::running(ADDON, DEPLOYMENT)
    };
    addon::ensure(cx, cluster, addon).await
}

/// On nodes, the driver makes a volume for each claim.
pub(crate) async fn dynamic_class(
    cx: StepContext,
    (kube, system, spec): (Kube, FileSystem, Arc<ClusterSpec>),
) -> Observed<()> {
    let parameters =
        [("provisioningMode", "efs-ap"), ("fileSystemId", &system.id), ("directoryPerms", "700")];
    // The policy stays when the upgrade that brought it fails and is taken back.
    let has_policy = spec.has(Safeguard::FileSystemPolicy) || file_system_policy::was_put(&cx);
    let class = StorageClass {
        metadata: named(CLASS),
        provisioner: DRIVER.to_owned(),
        parameters: pairs(parameters),
        mount_options: has_policy.then(|| vec![AS_A_ROLE.to_owned()]),
        ..StorageClass::default()
    };
    objects::ensure(kube, vec![Object::new(class)]).await
}

/// Those that lie in the file system.
pub(crate) async fn volumes(kube: &Kube, system: &FileSystem) -> Result<Vec<PersistentVolume>> {
    let mut volumes = listing::all(&kube.client().await?).await?;
    volumes.retain(|volume| handle(volume).split(':').next() == Some(&system.id));
    Ok(volumes)
}

/// `fs-ID:PATH:fsap-ID`, in which all but the first part can be left out.
fn handle(volume: &PersistentVolume) -> &str {
    let source = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref());
    let handle = source.map_or("", |source| &source.volume_handle);
    // Since its version 3, the driver writes this first.
    handle.strip_prefix("efs:").unwrap_or(handle)
}

pub(crate) fn access_point_of(handle: &str) -> Option<&str> {
    handle.rsplit(':').next().filter(|last| last.starts_with("fsap-"))
}

/// The access points of the volumes that are mounted with no identity.
pub(crate) async fn anonymous_access_points(
    kube: &Kube,
    system: &FileSystem,
) -> Result<BTreeSet<String>> {
    let volumes = volumes(kube, system).await?;
    let anonymous = volumes.iter().filter(|volume| {
        let mut options = volume.spec.iter().flat_map(|it| &it.mount_options).flatten();
        !options.any(|option| option == AS_A_ROLE)
    });
    let points = anonymous.filter_map(|volume| access_point_of(handle(volume)));
    Ok(points.map(str::to_owned).collect())
}

pub(crate) fn required(spec: &ClusterSpec) -> Option<&'static str> {
    (spec.efs && spec.compute != Compute::Fargate).then_some(ADDON)
}

pub(crate) fn pods(spec: &ClusterSpec) -> PodCount {
    PodCount::of(spec.efs, 1, 2)
}
