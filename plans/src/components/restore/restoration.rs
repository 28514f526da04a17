//! What a restore is to bring back, read from the backup before anything is built.

use std::sync::Arc;

use aws_sdk_eks::types::Cluster;
use eks_broker_catalog::ClusterSpec;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::{claims, fit};
use crate::aws::Identity;
use crate::components::backups::contents::{ClaimName, Contents, SavedObject, SavedVolume};
use crate::components::backups::listing::Parts;
use crate::components::backups::vault::{Point, is_volume, resource_id};
use crate::components::backups::{BackupState, BackupStore, survey};
use crate::components::control_plane::Stamp;
use crate::scope::{BackupId, Observed, Optional, Result, Seen, StepContext, StepError};

const MAX_NAMED: usize = 5;

/// It is empty where there is nothing to restore.
#[derive(Clone, Default)]
pub(crate) struct Restoration {
    /// Its volumes are only those that have a snapshot and a claim.
    pub contents: Contents,
    /// By the id of the volume that each is of.
    pub snapshots: Vec<(String, String)>,
    /// The ARN of the file system's recovery point.
    pub files: Option<String>,
    /// For the owner of the new instance.
    pub remarks: Vec<String>,
}

/// The first few, and how many more there are.
pub(super) fn named(items: &[String]) -> String {
    let first = items.iter().take(MAX_NAMED).join("; ");
    match items.len().saturating_sub(MAX_NAMED) {
        0 => first,
        more => format!("{first}; and {more} more"),
    }
}

/// In preflight. `existing` is the EKS cluster, if an earlier run has made it.
pub(crate) async fn check(
    cx: StepContext,
    (identity, existing, spec): (Identity, Option<Cluster>, Arc<ClusterSpec>),
) -> Observed<Arc<Restoration>> {
    // The record comes after the restore. Another one would bring back what was deleted since.
    let is_done = existing.as_ref().and_then(Stamp::of).is_some();
    let Some(id) = cx.restore.as_ref().filter(|_| !is_done) else {
        return Ok(Seen::InSync(Arc::default()));
    };
    let store = BackupStore { cluster: &id.cluster, ..BackupStore::of(&cx, &identity.account) };
    let restoration = Restoration::load(store, id).await?.for_cluster(&spec);
    Ok(Seen::InSync(Arc::new(restoration.map_err(StepError::fatal)?)))
}

impl Restoration {
    pub async fn load(store: BackupStore<'_>, id: &BackupId) -> Result<Self> {
        let unusable = |why: &str| StepError::fatal(format!("the backup {id} {why}"));
        let holdings = store.holdings().await?;
        let mut all = holdings.backups(Timestamp::now());
        let place = all.iter().position(|parts| parts.backup.id == *id);
        let place = place.ok_or_else(|| unusable("does not exist, or has expired."))?;
        let parts = all.remove(place);
        // EC2 would accept the request, and the volume would never appear.
        let mut keys = parts.points.iter().filter_map(|point| point.key_arn.as_ref());
        if let Some(key) = keys.find(|key| holdings.unusable_keys.contains(*key)) {
            return Err(StepError::needs_operator(format!(
                "the key of the volumes of {id} is not enabled. The broker's operator must run \
                 `aws kms enable-key --key-id {key}`, and first `cancel-key-deletion` if the key \
                 is being deleted."
            )));
        }
        if parts.backup.state == BackupState::Running {
            return Err(unusable("is still being taken. Try again once it is complete."));
        }
        let packed = match &parts.contents {
            Some(file) => store.read(&file.key).await?,
            None => None,
        };
        let contents = packed.map(|packed| Contents::unpack(&packed)).transpose()?;
        let mut it = Self::of(contents.unwrap_or_default());
        it.remarks.push(format!("It was restored from {id}."));
        if let Some(Parts { backup, .. }) = all[..place].first() {
            it.remarks
                .push(format!("The newest backup is {}, which is {}.", backup.id, backup.state));
        }
        match it.contents.objects_read_at {
            Some(at) if at.duration_since(parts.backup.created_at).abs().as_hours() < 24 => {}
            Some(at) => it.remarks.push(format!("Its objects are as of {at:.0}.")),
            None => it.remarks.push("That has no objects but its claims.".to_owned()),
        }
        let usable = parts.points.into_iter().filter(Point::is_usable);
        let (snapshots, files): (Vec<_>, Vec<_>) =
            usable.partition(|it| is_volume(&it.resource_arn));
        it.files = files.last().map(|point| point.arn.clone());
        if it.files.is_some() && !it.contents.unknown_directories.is_empty() {
            it.remarks.push(format!(
                "Any claim of efs-sc that was newer than its objects is not back. The broker's \
                 operator can reach its files, which are in one of: {}.",
                named(&it.contents.unknown_directories)
            ));
        }
        it.match_volumes(store, snapshots).await?;
        Ok(it)
    }

    /// For a check alone: the volumes are yet to be saved.
    pub fn of(contents: Contents) -> Self {
        Self { contents, ..Self::default() }
    }

    /// The volumes and the objects were not saved at the same moment, so they may not all pair up.
    async fn match_volumes(
        &mut self,
        store: BackupStore<'_>,
        mut points: Vec<Point>,
    ) -> Result<()> {
        let known = std::mem::take(&mut self.contents.volumes);
        points.sort_by_key(|point| {
            let place = known.iter().position(|it| it.id == resource_id(&point.resource_arn));
            place.unwrap_or(usize::MAX)
        });
        let mut unclaimed = Vec::new();
        for point in points {
            let (volume, snapshot) = (resource_id(&point.resource_arn), resource_id(&point.arn));
            let found = store.aws.read.ec2.describe_snapshots().snapshot_ids(snapshot).send().await;
            let Some(found) = found.optional()?.and_then(|found| found.snapshots?.pop()) else {
                continue;
            };
            let tagged = || SavedVolume {
                id: volume.to_owned(),
                claim: survey::claim_in(found.tags()),
                ..SavedVolume::default()
            };
            let mut saved = known.iter().find(|it| it.id == volume).cloned().unwrap_or_else(tagged);
            saved.gibibytes = saved.gibibytes.max(found.volume_size.unwrap_or_default());
            if self.contents.objects_read_at.is_none() && known.is_empty() {
                self.contents.namespaces.extend(saved.claim.clone().map(|it| it.namespace));
            }
            let is_tenants =
                |claim: &ClaimName| self.contents.namespaces.contains(&claim.namespace);
            let is_taken = self.contents.volumes.iter().any(|it| it.claim == saved.claim);
            if is_taken || !saved.claim.as_ref().is_some_and(is_tenants) {
                unclaimed.push(snapshot.to_owned());
                continue;
            }
            self.snapshots.push((saved.id.clone(), snapshot.to_owned()));
            self.contents.volumes.push(saved);
        }
        if !unclaimed.is_empty() {
            let unclaimed = named(&unclaimed);
            let remark =
                format!("No claim of yours had these, which stay in the backup: {unclaimed}.");
            self.remarks.push(remark);
        }
        self.note_empty_claims(&known);
        Ok(())
    }

    fn note_empty_claims(&mut self, known: &[SavedVolume]) {
        let contents = &mut self.contents;
        let volumes = known.iter().filter_map(|volume| volume.claim.clone());
        let mut lacking: Vec<_> = volumes.collect();
        lacking.retain(|claim| contents.volumes.iter().all(|it| it.claim.as_ref() != Some(claim)));
        if self.files.is_none() {
            lacking.extend(contents.directories.drain(..).map(|directory| directory.claim));
        }
        lacking.retain(|claim| contents.namespaces.contains(&claim.namespace));
        if !lacking.is_empty() {
            let lacking = named(&lacking.iter().map(ToString::to_string).collect_vec());
            self.remarks.push(format!(
                "These claims start empty, since the backup lacks their data: {lacking}."
            ));
        }
    }

    /// Without what the request leaves out. The error says what such a cluster cannot hold.
    pub fn for_cluster(mut self, spec: &ClusterSpec) -> Result<Self, String> {
        let contents = &mut self.contents;
        let unlisted = contents.volumes.iter().filter(|volume| {
            let is_tenants = |it: &ClaimName| contents.namespaces.contains(&it.namespace);
            volume.claim.as_ref().is_some_and(is_tenants)
                && contents.objects.iter().all(|object| object.claim_name() != volume.claim)
        });
        let unlisted: Vec<_> = unlisted.filter_map(claims::for_volume).collect();
        contents.objects.extend(unlisted);

        let is = |object: &SavedObject, entry: &String| {
            object.namespace() == entry || object.title().eq_ignore_ascii_case(entry)
        };
        let is_known = |entry: &&String| {
            contents.namespaces.contains(*entry) || contents.objects.iter().any(|it| is(it, entry))
        };
        if let Some(entry) = spec.restore_except.iter().find(|entry| !is_known(entry)) {
            return Err(format!(
                "restore_except: the backup has no {}. Give a namespace, or NAMESPACE/KIND/NAME.",
                eks_broker_catalog::quoted(entry)
            ));
        }
        contents.objects.retain(|it| !spec.restore_except.iter().any(|entry| is(it, entry)));
        let wanted: Vec<_> = contents.objects.iter().filter_map(SavedObject::claim_name).collect();
        contents.volumes.retain(|it| it.claim.as_ref().is_some_and(|claim| wanted.contains(claim)));
        contents.directories.retain(|directory| wanted.contains(&directory.claim));
        if !spec.efs {
            self.files = None;
        }
        fit::check(&self.contents, spec)?;
        Ok(self)
    }

    pub fn claim(&self, name: &ClaimName) -> Option<&SavedObject> {
        let mut all = self.contents.objects.iter();
        all.find(|it| it.object.name_any() == name.name && it.claim_name().as_ref() == Some(name))
    }

    /// Those that get their data back.
    pub fn claims_with_data(&self) -> impl Iterator<Item = &ClaimName> {
        let volumes = self.contents.volumes.iter().filter_map(|volume| volume.claim.as_ref());
        volumes.chain(self.contents.directories.iter().map(|directory| &directory.claim))
    }
}
