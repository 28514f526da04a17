//! A pool's own AMI. EKS neither checks nor upgrades one.

use aws_sdk_ec2::types::{ArchitectureValues, DeviceType, Image, ImageState};
use aws_sdk_eks::types::{AmiTypes, Nodegroup};
use eks_broker_catalog::{Architecture, KubernetesVersion, NodeImage, NodePool, OwnImage};

use super::node_group;
use crate::aws::eks_cluster;
use crate::scope::{Observed, Present, Result, Seen, StepContext, StepError, filter, list_all};

/// How many minors a kubelet may be behind the API server. It may be none ahead.
const MOST_SKEW: u16 = 3;

/// One of an image's EBS disks.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub device: String,
    /// That of its snapshot, below which it cannot be.
    pub least_gib: i32,
}

/// A template's disk under another name would be a second one, beside a root that is not encrypted.
#[derive(Clone, Debug)]
pub(crate) struct Disks {
    /// It holds containers' images and files.
    pub data: Disk,
    pub others: Vec<Disk>,
}

pub(crate) fn is_run_by(group: &Nodegroup) -> bool {
    group.ami_type == Some(AmiTypes::Custom)
}

/// `version` is the one that the cluster is to have.
pub(crate) async fn check(
    cx: StepContext,
    (pool, own, version): (NodePool, OwnImage, String),
) -> Observed<Disks> {
    // A filter, unlike the parameter, does not fail on an unknown id.
    let request = cx.aws.read.ec2.describe_images().include_deprecated(true);
    let image = list_all!(request.filters(filter("image-id", [&own.id]))).await?.into_iter().next();
    let subject = format!("image {} of pool {}", own.id, pool.name.as_deref().unwrap_or_default());
    let Some(image) = image.filter(|image| image.state == Some(ImageState::Available)) else {
        return Err(StepError::needs_operator(format!(
            "{subject} is not available in {}. Ask the platform team to share it with this \
             account, or to name another in the plan.",
            cx.aws.region
        )));
    };
    let cluster = version.parse().map_err(StepError::fatal)?;
    let disks = check_kubelet(own.kubernetes_version, cluster).and(disks(&pool, &image));
    disks.map(Seen::InSync).map_err(|why| {
        StepError::fatal(format!(
            "{subject} {why}. Ask the platform team for a plan with an image that suits."
        ))
    })
}

fn check_kubelet(
    kubelet: Option<KubernetesVersion>,
    cluster: KubernetesVersion,
) -> Result<(), String> {
    match kubelet {
        Some(kubelet) if kubelet > cluster || cluster.minor.abs_diff(kubelet.minor) > MOST_SKEW => {
            Err(format!(
                "is for Kubernetes {kubelet}, and the cluster would run {cluster}: it needs a \
                 kubernetes_version of {kubelet}, or at most {MOST_SKEW} minors later"
            ))
        }
        _ => Ok(()),
    }
}

fn disks(pool: &NodePool, image: &Image) -> Result<Disks, String> {
    let wanted = pool.architecture.unwrap_or_default();
    let named = match wanted {
        Architecture::Amd64 => ArchitectureValues::X8664,
        Architecture::Arm64 => ArchitectureValues::Arm64,
    };
    if let Some(other) = image.architecture().filter(|has| **has != named) {
        return Err(format!("is for {other}, and the pool is {wanted}"));
    }
    if image.platform.is_some() || image.root_device_type != Some(DeviceType::Ebs) {
        return Err("is not a Linux image on EBS".to_owned());
    }
    let disks = image.block_device_mappings().iter().filter_map(|mapping| {
        Some(Disk {
            device: mapping.device_name.clone()?,
            least_gib: mapping.ebs()?.volume_size.unwrap_or_default(),
        })
    });
    let mut others: Vec<_> = disks.collect();
    let is_root = |disk: &Disk| image.root_device_name() == Some(&disk.device);
    let data = match pool.image {
        NodeImage::Al2023 => others.iter().position(is_root).ok_or("lists no root disk")?,
        NodeImage::Bottlerocket | NodeImage::BottlerocketFips => {
            let second = others.iter().position(|disk| !is_root(disk));
            second.ok_or("has one disk, and Bottlerocket has two")?
        }
    };
    let data = others.remove(data);
    Ok(Disks { data, others })
}

/// EKS upgrades a control plane only while every group is level with it. One with its own image
/// gets there only by being replaced, which comes after the upgrade.
pub(crate) async fn check_upgrade(cx: StepContext, goal: String) -> Observed<()> {
    let goal: KubernetesVersion = goal.parse().map_err(StepError::fatal)?;
    let cluster = eks_cluster::require(&cx).await?;
    let live = minor(cluster.version())?;
    for group in node_group::ours(&cx).await? {
        let own = minor(group.version())?;
        if is_run_by(&group) && goal > live && goal.minor.saturating_sub(own.minor) > 1 {
            return Err(StepError::fatal(format!(
                "the cluster cannot go from {live} to {goal}, since node group {} has had an \
                 image of its own since {own}, and EKS leaves no group more than one minor \
                 behind. Go one minor at a time, and after each, update the service with a plan \
                 whose ami is for that version.",
                group.nodegroup_name().unwrap_or_default()
            )));
        }
    }
    Ok(Seen::InSync(()))
}

fn minor(version: Option<&str>) -> Result<KubernetesVersion> {
    version.and_then(|text| text.parse().ok()).present("a readable version")
}
