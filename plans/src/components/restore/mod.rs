//! Filling a new cluster from a backup: its volumes, its files, and then its objects.

mod claims;
mod ebs_volumes;
pub(crate) mod file_system;
mod files;
pub(crate) mod fit;
mod hosts;
mod objects;
pub(crate) mod restoration;

use std::sync::Arc;
use std::time::Duration;

use eks_broker_engine::{Handle, StepId};

pub(crate) use self::restoration::Restoration;
use crate::aws::{KeyArn, RoleArn};
use crate::components::backups::JOB_DEADLINE;
use crate::components::efs::file_system::FileSystem;
use crate::components::kube::Base;
use crate::scope::Stage::{Aws, K8s};
use crate::scope::{Steps, step_names};

pub(crate) type Restoring = Handle<Arc<Restoration>>;

const BUILT: &str = "pods must run, and mount what they claim";

/// Makes the cluster's file system, before the step that would make an empty one.
pub(crate) fn add_file_system(g: &mut Steps, from: &Restoring, role: &Handle<RoleArn>) -> StepId {
    g.step(Aws, step_names::RESTORE_FILE_SYSTEM, (from, role), file_system::ensure)
        .deadline(JOB_DEADLINE)
        .id()
}

/// Gives each restored claim of the file system its volume.
pub(crate) fn add_files(
    g: &mut Steps,
    base: &Base,
    from: &Restoring,
    system: &Handle<FileSystem>,
) -> StepId {
    let built = g.ends();
    let inputs = || (from, &base.kube, system, base.spec());
    let moved = g
        .step(K8s, "restore-files", inputs(), files::move_into_place)
        .after(built, BUILT)
        .deadline(Duration::from_mins(20))
        .id();
    g.step(Aws, "restore-access-points", inputs(), files::ensure_volumes)
        .after([moved], "a mount would make an empty directory in their place")
        .id()
}

pub(crate) fn add_volumes(
    g: &mut Steps,
    base: &Base,
    from: &Restoring,
    key: &Handle<KeyArn>,
    nodes: StepId,
) {
    g.step(Aws, "restore-volumes", (from, &base.kube, key), ebs_volumes::ensure)
        .after([nodes], "a volume must be in a zone that has a node")
        .deadline(Duration::from_mins(20));
}

/// After all else that the build puts in the cluster.
pub(crate) fn add_objects(g: &mut Steps, base: &Base, from: &Restoring) {
    let built = g.ends();
    g.step(K8s, "restore-objects", (from, &base.kube, base.spec()), objects::ensure)
        .after(built, "they need their kinds, and must meet the admission rules")
        .deadline(Duration::from_mins(20));
}
