//! Giving restored claims their directories.
//!
//! AWS Backup puts all files under `aws-backup-restore_<time>`, and tells nobody that name. An
//! access point's path is too short to go below it twice, as a restore of a restore would. So a
//! pod moves them back to their paths, before the file system has a policy that keeps root out.

use std::sync::Arc;

use aws_sdk_efs::types::{
    AccessPointDescription, CreationInfo, LifeCycleState, PosixUser, RootDirectory,
};
use eks_broker_catalog::{ClusterSpec, Compute};
use eks_broker_engine::ChangeKey;
use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, Container, PersistentVolume, PersistentVolumeClaim,
    PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource, PersistentVolumeSpec, Pod,
    PodSpec, Volume, VolumeMount, VolumeResourceRequirements,
};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};

use super::{Restoration, claims};
use crate::components::backups::contents::Directory;
use crate::components::efs::efs_driver::{AS_A_ROLE, DRIVER};
use crate::components::efs::file_system::{self, FileSystem};
use crate::components::kube::namespaces::SYSTEM;
use crate::components::kube::parts::{self, named, named_in};
use crate::components::kube::{Kube, Object, Placement, objects, quantity, reasons};
use crate::scope::{Change, Observed, Present, Result, Seen, StepContext, Tags, strings};

/// Of the pod, and of its claim, volume and access point.
const MOVER: &str = "restore-files";
const MOVED: &str = "moved";

/// The newest directory is this restore's. It stays, empty, so that a second run finds it too.
const SCRIPT: &str = r#"set -eu
cd /files
for restored in aws-backup-restore_*; do test -d "$restored"; done
for entry in "$restored"/*; do
  case "${entry#*/}" in
    aws-backup-* | '*') ;;
    *) mv "$entry" . ;;
  esac
done"#;

type Inputs = (Arc<Restoration>, Kube, FileSystem, Arc<ClusterSpec>);

pub(super) async fn move_into_place(
    cx: StepContext,
    (from, kube, system, spec): Inputs,
) -> Observed<()> {
    if from.files.is_none() {
        return Ok(Seen::InSync(()));
    }
    let client = kube.client().await?;
    let points = file_system::access_points(&cx, &system.id).await?;
    let token = format!("{}-{MOVER}", system.id);
    let point = points.iter().find(|point| point.client_token() == Some(&token));
    let pods = Api::<Pod>::namespaced(client.clone(), SYSTEM);
    let pod = pods.get_opt(MOVER).await?;
    let phase = pod.as_ref().map(|pod| pod.status.as_ref().and_then(|it| it.phase.as_deref()));
    if phase == Some(Some("Succeeded")) {
        cx.since_first(MOVED).await?;
    }
    if cx.attempt(MOVED).is_some() {
        return remove_mover(&cx, client, point).await;
    }
    let Some(point) = point else {
        let root = RootDirectory::builder().path("/").build();
        return Seen::needs(access_point(&cx, &system, MOVER, (0, 0), root, cx.tags(MOVER))?);
    };
    if point.life_cycle_state != Some(LifeCycleState::Available) {
        return Seen::waiting("the access point for moving the files");
    }
    let changes = objects::changes(&kube, storage(&system, point)?).await?;
    if !changes.is_empty() {
        return Seen::after(changes, ());
    }
    // Fargate does not try again with a pod that came before its claim was bound.
    let claim = Api::<PersistentVolumeClaim>::namespaced(client.clone(), SYSTEM).get(MOVER).await?;
    if claim.status.and_then(|status| status.phase).as_deref() != Some("Bound") {
        return Seen::waiting("the claim for moving the files");
    }
    match phase {
        None => {
            let apply = mover(&cx, &spec)?.apply(client);
            Seen::needs(Change::update("move", "moving the restored files into place", apply))
        }
        // As after an eviction. Its container is restarted without help.
        Some(Some("Failed")) => {
            Seen::needs(objects::deletion(pods, MOVER.into(), "the failed pod"))
        }
        Some(_) => {
            let why = reasons::latest_warning(&client, SYSTEM, MOVER).await?.unwrap_or_default();
            Seen::waiting_with(format!("the pod {SYSTEM}/{MOVER} to move the files"), &why)
        }
    }
}

fn storage(system: &FileSystem, point: &AccessPointDescription) -> Result<Vec<Object>> {
    let size = || Some([("storage".to_owned(), quantity::mebibytes(1024))].into());
    let modes = || Some(strings(["ReadWriteMany"]));
    let volume =
        PersistentVolumeSpec { capacity: size(), access_modes: modes(), ..source(system, point)? };
    let claim = PersistentVolumeClaimSpec {
        access_modes: modes(),
        resources: Some(VolumeResourceRequirements { requests: size(), limits: None }),
        storage_class_name: Some(String::new()),
        volume_name: Some(MOVER.to_owned()),
        ..PersistentVolumeClaimSpec::default()
    };
    Ok(vec![
        Object::new(PersistentVolume { metadata: named(MOVER), spec: Some(volume), status: None }),
        Object::new(PersistentVolumeClaim {
            metadata: named_in(SYSTEM, MOVER),
            spec: Some(claim),
            status: None,
        }),
    ])
}

/// It is root only through its access point.
fn mover(cx: &StepContext, spec: &ClusterSpec) -> Result<Object> {
    let mount =
        VolumeMount { name: MOVER.into(), mount_path: "/files".into(), ..Default::default() };
    let claim = PersistentVolumeClaimVolumeSource { claim_name: MOVER.into(), read_only: None };
    let pod = PodSpec {
        restart_policy: Some("OnFailure".to_owned()),
        automount_service_account_token: Some(false),
        containers: vec![Container {
            command: Some(strings(["sh", "-c", SCRIPT])),
            volume_mounts: Some(vec![mount]),
            ..parts::container("move", parts::image(cx, spec, "busybox")?, "10m", "32Mi")
        }],
        volumes: Some(vec![Volume {
            name: MOVER.into(),
            persistent_volume_claim: Some(claim),
            ..Volume::default()
        }]),
        ..PodSpec::default()
    };
    let spec = Some(Placement::system(spec).pod(pod));
    Ok(Object::new(Pod { metadata: named_in(SYSTEM, MOVER), spec, status: None }))
}

async fn remove_mover(
    cx: &StepContext,
    client: Client,
    point: Option<&AccessPointDescription>,
) -> Observed<()> {
    let mut changes = Vec::new();
    let mut going = None;
    for (namespace, kind) in [
        (Some(SYSTEM), ApiResource::erase::<Pod>(&())),
        (Some(SYSTEM), ApiResource::erase::<PersistentVolumeClaim>(&())),
        (None, ApiResource::erase::<PersistentVolume>(&())),
    ] {
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind),
            None => Api::all_with(client.clone(), &kind),
        };
        let title = format!("{} {MOVER}", kind.kind);
        match api.get_metadata_opt(MOVER).await? {
            Some(it) if it.metadata.deletion_timestamp.is_some() => going = Some(title),
            Some(_) => changes.push(objects::deletion(api, MOVER.into(), &title)),
            None => {}
        }
    }
    let standing = point.filter(|it| it.life_cycle_state != Some(LifeCycleState::Deleting));
    if let Some(id) = standing.and_then(|it| it.access_point_id()).filter(|_| going.is_none()) {
        let delete = cx.aws.write.efs.delete_access_point().access_point_id(id);
        changes.push(Change::delete("access point", id, delete.send()));
    }
    Seen::gone_after(changes, going)
}

pub(super) async fn ensure_volumes(
    cx: StepContext,
    (from, kube, system, spec): Inputs,
) -> Observed<()> {
    if from.contents.directories.is_empty() {
        return Ok(Seen::InSync(()));
    }
    let client = kube.client().await?;
    let points = file_system::access_points(&cx, &system.id).await?;
    let has_driver = spec.compute != Compute::Fargate;
    let (mut changes, mut waiting) = (Vec::new(), None);
    for Directory { claim, path, uid, gid, permissions } in &from.contents.directories {
        let name = claims::volume_name(claim);
        let token = format!("{}-{name}", system.id);
        match points.iter().find(|point| point.client_token() == Some(&token)) {
            None => {
                // A claim that no pod had mounted has no directory yet.
                let made = CreationInfo::builder().owner_uid(*uid).owner_gid(*gid);
                let made = made.permissions(permissions).build()?;
                let root = RootDirectory::builder().path(path).creation_info(made).build();
                // The driver may delete only those with its tag.
                let tags = cx.tags(&name).with("efs.csi.aws.com/cluster", "true");
                changes.push(access_point(&cx, &system, &name, (*uid, *gid), root, tags)?);
            }
            Some(point) if point.life_cycle_state == Some(LifeCycleState::Available) => {
                let mount_options = has_driver.then(|| strings([AS_A_ROLE]));
                let source = PersistentVolumeSpec { mount_options, ..source(&system, point)? };
                changes.extend(
                    claims::volume_creation(&client, &from, claim, source, has_driver).await?,
                );
            }
            Some(_) => waiting = Some(format!("the access point of claim {claim}")),
        }
    }
    match waiting {
        Some(what) if changes.is_empty() => Seen::waiting(what),
        _ => Seen::after(changes, ()),
    }
}

fn access_point(
    cx: &StepContext,
    system: &FileSystem,
    name: &str,
    (uid, gid): (i64, i64),
    root: RootDirectory,
    tags: Tags,
) -> Result<Change> {
    let token = format!("{}-{name}", system.id);
    let create = cx
        .aws
        .write
        .efs
        .create_access_point()
        .file_system_id(&system.id)
        .client_token(&token)
        .posix_user(PosixUser::builder().uid(uid).gid(gid).build()?)
        .root_directory(root)
        .set_tags(tags.list()?);
    let activity = format!("creating the access point {name}");
    Ok(Change::new(ChangeKey::create(token), activity, create.send()))
}

fn source(system: &FileSystem, point: &AccessPointDescription) -> Result<PersistentVolumeSpec> {
    let point = point.access_point_id().present("the access point's id")?;
    let csi = CSIPersistentVolumeSource {
        driver: DRIVER.to_owned(),
        volume_handle: format!("{}::{point}", system.id),
        ..CSIPersistentVolumeSource::default()
    };
    Ok(PersistentVolumeSpec { csi: Some(csi), ..PersistentVolumeSpec::default() })
}
