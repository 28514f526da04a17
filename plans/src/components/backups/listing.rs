//! A cluster's backups, put together from its bucket and its vault. It needs no database.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::bucket::{CONTENTS, File, LATEST, RECOVERY_POINTS};
use super::schedule::day_of;
use super::store::BackupStore;
use super::vault::{self, Job, Outcome, Point, is_volume, resource_id};
use crate::scope::{BackupId, BackupKind, Optional, Result};

/// A backup has no job yet while its vault and role are made.
const STARTING: SignedDuration = SignedDuration::from_mins(10);
const NO_OBJECTS: &str = "its objects are not in the bucket";

/// Its serialised form is stored data, and what `--json` prints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    pub id: BackupId,
    pub kind: BackupKind,
    pub state: BackupState,
    pub created_at: Timestamp,
    /// `None` if someone has taken its lifecycle away.
    pub expires_at: Option<Timestamp>,
    /// As AWS reports it: a volume's whole size, and what was new in a file system.
    pub size_bytes: u64,
    /// The ids of the volumes and the file system that it holds.
    pub resources: Vec<String>,
    /// Why it is partial or has failed.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BackupState {
    Running,
    Complete,
    /// It lacks a volume or its objects, and can still be restored by its id.
    Partial,
    /// It has none of its volumes.
    Failed,
}

/// An item of a backup's list of recovery points. Its serialised form is stored data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub resource: String,
    pub arn: String,
}

/// A backup, with where its parts are.
pub(crate) struct Parts {
    pub backup: Backup,
    pub points: Vec<Point>,
    pub files: Vec<File>,
    /// Its own, or for a day on which the broker saved none, the nearest.
    pub contents: Option<File>,
}

/// All that is in a cluster's bucket and vault.
#[derive(Default)]
pub(crate) struct Holdings {
    pub cluster: String,
    /// `None` if there is no bucket.
    pub files: Option<Vec<File>>,
    pub has_vault: bool,
    pub points: Vec<Point>,
    pub jobs: Vec<Job>,
    /// The ARNs of the volumes' keys that are disabled, or gone.
    pub unusable_keys: BTreeSet<String>,
    /// The lists of recovery points, by their keys.
    pub lists: BTreeMap<String, Vec<Saved>>,
}

impl BackupStore<'_> {
    pub async fn holdings(self) -> Result<Holdings> {
        let has_vault = vault::find(self.aws, &self.vault()).await?.is_some();
        self.holdings_given(has_vault).await
    }

    pub async fn holdings_given(self, has_vault: bool) -> Result<Holdings> {
        let cluster = self.cluster.to_owned();
        let mut all =
            Holdings { cluster, has_vault, files: self.files().await?, ..Holdings::default() };
        if has_vault {
            // In this order, a job that has completed has its point.
            all.jobs = self.jobs().await?;
            all.points = self.points().await?;
        }
        let volumes = all.points.iter().filter(|point| is_volume(&point.resource_arn));
        for arn in BTreeSet::from_iter(volumes.filter_map(|point| point.key_arn.clone())) {
            let key = self.aws.read.kms.describe_key().key_id(&arn).send().await.optional()?;
            if !key.and_then(|key| key.key_metadata).is_some_and(|key| key.enabled) {
                all.unusable_keys.insert(arn);
            }
        }
        let lists = all.files().filter(|it| it.key.ends_with(RECOVERY_POINTS));
        for file in lists.cloned().collect::<Vec<_>>() {
            let json = if file.size > "[]".len() as u64 {
                self.read(&file.key).await?
            } else {
                Some("[]".into())
            };
            if let Some(list) = json.and_then(|json| serde_json::from_slice(&json).ok()) {
                all.lists.insert(file.key.clone(), list);
            }
        }
        Ok(all)
    }
}

impl Holdings {
    pub fn files(&self) -> impl Iterator<Item = &File> + Clone {
        self.files.iter().flatten()
    }

    /// Those that have not expired, newest first.
    pub fn backups(&self, now: Timestamp) -> Vec<Parts> {
        let mut all = self.on_demand(now);
        all.extend(self.daily());
        all.extend(self.strays(&all));
        for Parts { backup, points, .. } in &mut all {
            let mut keys = points.iter().filter_map(|point| point.key_arn.as_ref());
            let unusable = keys.find(|key| self.unusable_keys.contains(*key));
            if let Some(key) = unusable.filter(|_| backup.state == BackupState::Complete) {
                backup.state = BackupState::Partial;
                backup.problem =
                    Some(format!("its volumes cannot be read while the key {key} is not enabled"));
            }
        }
        all.retain(|parts| parts.backup.expires_at.is_none_or(|end| end > now));
        all.sort_by_key(|it| std::cmp::Reverse((it.backup.created_at, it.backup.id.stamp.clone())));
        all
    }

    /// The contents of each backup of that sort, oldest first.
    pub fn contents(&self, is_daily: bool) -> Vec<(BackupId, &File)> {
        let named = self.files().filter_map(|file| {
            let (id, name) = file.part_of(&self.cluster)?;
            (name == CONTENTS && (id.kind == BackupKind::Daily) == is_daily).then_some((id, file))
        });
        named.sorted_by_key(|(_, file)| file.saved_at).collect()
    }

    fn files_of(&self, id: &BackupId) -> Vec<File> {
        let is_its = |file: &&File| file.part_of(&self.cluster).is_some_and(|(of, _)| of == *id);
        self.files().filter(is_its).cloned().collect()
    }

    fn list_in(&self, files: &[File]) -> Option<&Vec<Saved>> {
        files.iter().find_map(|file| self.lists.get(&file.key))
    }

    fn on_demand(&self, now: Timestamp) -> Vec<Parts> {
        let contents = self.contents(false);
        let listed: BTreeSet<_> = self.lists.values().flatten().map(|it| &it.arn).collect();
        let parts = contents.iter().enumerate().map(|(index, (id, file))| {
            let files = self.files_of(id);
            let mut points = self.points.clone();
            let mut failure;
            let mut is_running = false;
            if let Some(list) = self.list_in(&files) {
                points.retain(|point| list.iter().any(|saved| saved.arn == point.arn));
                failure = lack(list.iter().map(|it| it.resource.as_str()), &points);
            } else {
                // With no list, only the times tell which jobs were its own.
                let next = contents.get(index + 1).map_or(Timestamp::MAX, |(_, it)| it.saved_at);
                let is_its = |time| (file.saved_at..next).contains(&time);
                points.retain(|it| {
                    !it.is_scheduled && is_its(it.created_at) && !listed.contains(&it.arn)
                });
                let jobs = self.jobs.iter().filter(|it| !it.is_scheduled && is_its(it.created_at));
                let jobs: Vec<_> = jobs.collect();
                failure = failure_in(&jobs, &points);
                is_running = jobs.iter().any(|job| job.outcome == Outcome::Running)
                    || failure.is_none() && now.duration_since(file.saved_at) < STARTING;
                failure.get_or_insert_with(|| "it was stopped before it was complete".to_owned());
            }
            let made = Made { at: file.saved_at, failure, is_running };
            parts(id.clone(), made, points, files, Some((*file).clone()))
        });
        parts.collect()
    }

    /// Recovery points whose contents someone has deleted. Those that began together are one backup.
    fn strays(&self, known: &[Parts]) -> Vec<Parts> {
        let known: BTreeSet<_> = known.iter().flat_map(|it| &it.points).map(|it| &it.arn).collect();
        let strays =
            self.points.iter().filter(|it| !it.is_scheduled && (it.is_usable() || it.is_stuck()));
        let strays = strays.filter(|point| !known.contains(&point.arn));
        let strays: Vec<_> = strays.cloned().sorted_by_key(|point| point.created_at).collect();
        let mut groups: Vec<(Timestamp, Vec<Point>)> = Vec::new();
        for point in strays {
            match groups.last_mut() {
                Some((at, group))
                    if point.created_at.duration_since(*at) < STARTING
                        && group.iter().all(|it| it.resource_arn != point.resource_arn) =>
                {
                    group.push(point);
                }
                _ => groups.push((point.created_at, vec![point])),
            }
        }
        let parts = groups.into_iter().map(|(at, points)| {
            let made = Made { at, failure: Some(NO_OBJECTS.to_owned()), is_running: false };
            let id = BackupId::new(&self.cluster, BackupKind::Manual, at);
            parts(id, made, points, Vec::new(), self.nearest(at).cloned())
        });
        parts.collect()
    }

    /// One for each day on which AWS Backup ran, or the broker saved a cluster that had no volume.
    fn daily(&self) -> Vec<Parts> {
        let contents = self.contents(true);
        let points = self.points.iter().filter(|point| point.is_scheduled);
        let jobs = self.jobs.iter().filter(|job| job.is_scheduled);
        let whole = contents.iter().filter(|(id, _)| self.list_in(&self.files_of(id)).is_some());
        // A day whose points were all deleted, or have expired, is no backup that failed.
        let unfinished = jobs.clone().filter(|job| !matches!(job.outcome, Outcome::Completed(_)));
        let times =
            points.clone().filter(|point| !point.is_being_deleted()).map(|point| point.created_at);
        let times = times.chain(unfinished.map(|job| job.created_at));
        let times = times.chain(whole.map(|(_, file)| file.saved_at));
        let days = times.sorted().unique_by(|time| day_of(*time));
        let parts = days.filter_map(|at| {
            let day = day_of(at);
            let points = points.clone().filter(|it| day_of(it.created_at) == day);
            let points: Vec<_> = points.cloned().collect();
            let jobs: Vec<_> = jobs.clone().filter(|it| day_of(it.created_at) == day).collect();
            let own = contents.iter().filter(|(_, file)| day_of(file.saved_at) == day);
            let files: Vec<_> = own.clone().flat_map(|(id, _)| self.files_of(id)).collect();
            let is_running = jobs.iter().any(|job| job.outcome == Outcome::Running);
            // AWS remembers a failed job for longer than a backup is kept.
            let is_history = points.is_empty()
                && files.is_empty()
                && !is_running
                && self.jobs.iter().any(|it| it.is_scheduled && day_of(it.created_at) > day);
            let resources = jobs.iter().map(|job| resource_id(&job.resource_arn));
            let failure = failure_in(&jobs, &points).or_else(|| lack(resources, &points));
            let stamp = day.strftime("%Y%m%d").to_string();
            let id = BackupId { cluster: self.cluster.clone(), kind: BackupKind::Daily, stamp };
            let contents = own.map(|(_, file)| *file).next_back().or_else(|| self.nearest(at));
            // A volume has a claim, so there were objects to save.
            let lacks_objects =
                contents.is_none() && points.iter().any(|it| is_volume(&it.resource_arn));
            let failure = failure.or_else(|| lacks_objects.then(|| NO_OBJECTS.to_owned()));
            let made = Made { at, failure, is_running };
            (!is_history).then(|| parts(id, made, points, files, contents.cloned()))
        });
        parts.collect()
    }

    /// The newest contents from before `time`, or else the oldest from after it.
    fn nearest(&self, time: Timestamp) -> Option<&File> {
        let all = self.files().filter(|file| file.key == LATEST || file.key.ends_with(CONTENTS));
        all.min_by_key(|file| (file.saved_at > time, file.saved_at.duration_since(time).abs()))
    }
}

struct Made {
    at: Timestamp,
    failure: Option<String>,
    is_running: bool,
}

fn parts(
    id: BackupId,
    made: Made,
    points: Vec<Point>,
    files: Vec<File>,
    contents: Option<File>,
) -> Parts {
    let usable = || points.iter().filter(|point| point.is_usable());
    let state = match &made.failure {
        _ if made.is_running => BackupState::Running,
        None => BackupState::Complete,
        Some(_) if usable().next().is_some() => BackupState::Partial,
        Some(_) => BackupState::Failed,
    };
    let ends =
        points.iter().map(|point| point.expires_at).chain(files.iter().map(File::expires_at));
    let sizes = usable().map(|point| point.size).chain(files.iter().map(|file| file.size));
    let backup = Backup {
        kind: id.kind,
        id,
        state,
        created_at: made.at,
        expires_at: ends.flatten().min(),
        size_bytes: sizes.sum(),
        resources: usable().map(|it| resource_id(&it.resource_arn).to_owned()).sorted().collect(),
        problem: made.failure.filter(|_| !made.is_running),
    };
    Parts { backup, points, files, contents }
}

fn has(points: &[Point], resource: &str) -> bool {
    points.iter().any(|it| it.is_usable() && resource_id(&it.resource_arn) == resource)
}

/// The newest failure that no other job has made up for.
fn failure_in(jobs: &[&Job], points: &[Point]) -> Option<String> {
    jobs.iter().sorted_by_key(|job| job.created_at).rev().find_map(|job| {
        let Outcome::Failed(why) = &job.outcome else { return None };
        let resource = resource_id(&job.resource_arn);
        let is_made_up_for = jobs.iter().any(|it| {
            it.resource_arn == job.resource_arn && matches!(it.outcome, Outcome::Completed(_))
        });
        (!is_made_up_for || !has(points, resource))
            .then(|| format!("AWS Backup could not save {resource} ({why})"))
    })
}

fn lack<'a>(mut resources: impl Iterator<Item = &'a str>, points: &[Point]) -> Option<String> {
    let lacking = resources.find(|resource| !has(points, resource))?;
    Some(format!("its recovery point of {lacking} is gone"))
}
