//! Gathering a backup's contents: from the cluster, or without it from the latest daily backup.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::Volume;
use aws_sdk_efs::types::AccessPointDescription;
use eks_broker_catalog::{ClusterSpec, parameters_to_back_up};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolume};
use kube::Client;

use super::bucket::LATEST;
use super::contents::{ClaimName, Contents, Directory, SavedVolume};
use super::export;
use super::sources::Sources;
use super::store::BackupStore;
use crate::components::efs::{efs_driver, file_system};
use crate::components::kube::{listing, namespaces};
use crate::scope::{Result, StepContext, Tagged};

/// The tags by which the EBS driver names a volume's claim.
pub(crate) const CLAIM_NAME: &str = "kubernetes.io/created-for/pvc/name";
pub(crate) const CLAIM_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
/// What EFS reports for a file system with nothing in it. The figure can lag by hours.
pub(super) const EMPTY_BYTES: i64 = 6144;

/// The cluster that a backup is of, as the broker's database has it.
#[derive(Clone, Debug, Default)]
pub struct BackupSource {
    pub subdomain: String,
    /// `None` if it never became ready, or is an orphan.
    pub spec: Option<ClusterSpec>,
    /// Empty if no instance holds it.
    pub labels: BTreeMap<String, String>,
}

impl BackupSource {
    pub(crate) fn of(spec: &ClusterSpec) -> Self {
        Self {
            subdomain: spec.subdomain.clone(),
            spec: Some(spec.clone()),
            labels: BTreeMap::new(),
        }
    }
}

pub(crate) struct Survey {
    pub contents: Contents,
    pub sources: Sources,
    /// Whether anything may have been written to the file system.
    pub has_files: bool,
}

impl Survey {
    pub async fn of_cluster(cx: &StepContext, client: &Client, of: &BackupSource) -> Result<Self> {
        let objects_read_at = Some(Timestamp::now());
        let namespaces = BTreeSet::from_iter(namespaces::staying(client, "tenant").await?);
        let (objects, persistent, sources) = tokio::try_join!(
            export::objects(client, &cx.cluster.name, &namespaces),
            listing::all::<PersistentVolume>(client),
            Sources::find(cx),
        )?;
        let bound: Vec<_> = persistent.iter().filter_map(bound).collect();
        let volumes = sources.volumes.iter().map(|volume| {
            let its = bound.iter().find(|(_, csi)| volume.volume_id() == Some(&csi.volume_handle));
            let is_saved = |claim: &ClaimName| {
                objects.iter().any(|it| it.claim_name().as_ref() == Some(claim))
            };
            SavedVolume {
                claim: its.map(|(claim, _)| claim.clone()).filter(is_saved),
                fs_type: its.and_then(|(_, csi)| csi.fs_type.clone()),
                ..saved(volume)
            }
        });
        let volumes = volumes.collect();
        let points = access_points(cx, &sources).await?;
        let directories = bound.iter().filter_map(|(claim, csi)| {
            let id = efs_driver::access_point_of(&csi.volume_handle)?;
            directory(claim, points.iter().find(|point| point.access_point_id() == Some(id))?)
        });
        // Fargate's stock has volumes that no claim ever had.
        let was_claimed = persistent.iter().filter_map(|it| it.spec.as_ref()).any(|spec| {
            let is_efs = spec.csi.as_ref().is_some_and(|csi| csi.driver == efs_driver::DRIVER);
            is_efs && spec.claim_ref.is_some()
        });
        let contents = Contents {
            namespaces,
            objects_read_at,
            objects,
            volumes,
            directories: directories.collect(),
            ..Contents::default()
        };
        Ok(Self::new(cx, of, contents, sources, was_claimed))
    }

    /// For a cluster whose API is down, or gone. `had_tenants` is false if it was never that far.
    pub async fn without_cluster(
        cx: &StepContext,
        store: BackupStore<'_>,
        of: &BackupSource,
        had_tenants: bool,
    ) -> Result<Self> {
        let (latest, sources) = tokio::try_join!(store.read(LATEST), Sources::find(cx))?;
        let latest = latest.filter(|_| had_tenants).map(|packed| Contents::unpack(&packed));
        let mut contents = latest.transpose()?.unwrap_or_default();
        let volumes = sources.volumes.iter().map(|volume| {
            let known = contents.volumes.iter().find(|it| volume.volume_id() == Some(&it.id));
            match known.cloned() {
                Some(SavedVolume { claim, fs_type, .. }) => {
                    SavedVolume { claim, fs_type, ..saved(volume) }
                }
                None => saved(volume),
            }
        });
        contents.volumes = volumes.collect();
        match &of.spec {
            Some(spec) => contents.namespaces.extend(spec.namespaces.iter().cloned()),
            None if contents.namespaces.is_empty() => {
                let claims = contents.volumes.iter().filter_map(|volume| volume.claim.clone());
                contents.namespaces = claims.map(|claim| claim.namespace).collect();
            }
            None => {}
        }
        let points = access_points(cx, &sources).await?;
        let paths = points.iter().filter_map(|point| point.root_directory()?.path.clone());
        let unknown = paths.filter(|path| contents.directories.iter().all(|it| it.path != *path));
        contents.unknown_directories = unknown.collect();
        let may_be_claimed = had_tenants && !points.is_empty();
        Ok(Self::new(cx, of, contents, sources, may_be_claimed))
    }

    fn new(
        cx: &StepContext,
        of: &BackupSource,
        mut contents: Contents,
        sources: Sources,
        is_claimed: bool,
    ) -> Self {
        let system = sources.file_system.as_ref();
        let size = system.and_then(|it| it.size_in_bytes()).map_or(0, |size| size.value);
        let parameters =
            parameters_to_back_up(of.spec.as_ref(), &contents.namespaces, system.is_some());
        contents.parameters.extend(parameters);
        contents.domain = format!("{}.{}", of.subdomain, cx.cluster.parent_zone);
        Self {
            has_files: system.is_some() && (is_claimed || size > EMPTY_BYTES),
            contents,
            sources,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.contents.objects.is_empty() && self.sources.volumes.is_empty() && !self.has_files
    }
}

async fn access_points(cx: &StepContext, sources: &Sources) -> Result<Vec<AccessPointDescription>> {
    match &sources.file_system {
        Some(system) => file_system::access_points(cx, system.file_system_id()).await,
        None => Ok(Vec::new()),
    }
}

fn bound(volume: &PersistentVolume) -> Option<(ClaimName, &CSIPersistentVolumeSource)> {
    let spec = volume.spec.as_ref()?;
    let claim = spec.claim_ref.clone()?;
    let claim = ClaimName { namespace: claim.namespace?, name: claim.name? };
    let is_bound = volume.status.as_ref()?.phase.as_deref() == Some("Bound");
    is_bound.then_some((claim, spec.csi.as_ref()?))
}

/// From the tags of a volume, or of its snapshot.
pub(crate) fn claim_in<'a>(tags: impl Tagged<'a>) -> Option<ClaimName> {
    let (namespace, name) = (tags.tag(CLAIM_NAMESPACE)?, tags.tag(CLAIM_NAME)?);
    Some(ClaimName { namespace: namespace.to_owned(), name: name.to_owned() })
}

fn saved(volume: &Volume) -> SavedVolume {
    SavedVolume {
        id: volume.volume_id.clone().unwrap_or_default(),
        claim: claim_in(volume.tags()),
        zone: volume.availability_zone.clone().unwrap_or_default(),
        gibibytes: volume.size.unwrap_or_default(),
        volume_type: volume.volume_type().map(ToString::to_string),
        iops: volume.iops,
        throughput: volume.throughput,
        fs_type: None,
    }
}

fn directory(claim: &ClaimName, point: &AccessPointDescription) -> Option<Directory> {
    let (root, user) = (point.root_directory()?, point.posix_user()?);
    Some(Directory {
        claim: claim.clone(),
        path: root.path.clone()?,
        uid: user.uid,
        gid: user.gid,
        permissions: root.creation_info().map_or("700", |made| &made.permissions).to_owned(),
    })
}
