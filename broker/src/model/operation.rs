//! An operation: what it is to do, and how far it has got.

use eks_broker_catalog::{ClusterSpec, Parameters};
use eks_broker_plans::{BackupId, BackupKind, InstanceRecord, Intent, Progress, Revision, Target};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    BindingId, BindingTarget, ClusterId, InstanceId, Labels, OperationId, Phase, StoredCluster,
    Tenant,
};
use crate::text;

/// What an operation is to do. Stored, so its serialised form is a promise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[strum_discriminants(name(Kind), derive(strum::Display, strum::EnumString))]
#[strum_discriminants(derive(strum::EnumIter))]
#[strum_discriminants(strum(serialize_all = "kebab-case"))]
pub(crate) enum Task {
    Provision {
        spec: Box<ClusterSpec>,
        labels: Labels,
        /// What the cluster was built as, if it comes from a warm pool.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<Box<ClusterSpec>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        restore: Option<Restore>,
    },
    Update(Box<UpdateTarget>),
    /// An update that also takes the plan's current pins and minimum Kubernetes version.
    Upgrade(Box<UpdateTarget>),
    Repair,
    /// Tags for the names that the instance has already been given.
    Rename,
    /// New nodes, with the newest image.
    Refresh,
    /// What the team's records have come to allow for its own names.
    Domains,
    /// A new key-signing key for the zone.
    RollKey,
    /// Deletes the zone that the cluster had in its warm pool.
    RetireZone {
        subdomain: String,
    },
    /// These two are the schedule's, and a check may start the first. A team's own is an update.
    Hibernate,
    Wake,
    /// One backup, taken now.
    Backup {
        reason: BackupKind,
    },
    Deprovision,
    /// A second cleanup, for what a frozen worker's late call may have made.
    Sweep,
    Bind(BindingTarget),
    Revoke(BindingTarget),
    /// Ends each token in the cluster that the database does not know.
    RevokeUnknown,
    /// The instance was taken from its cluster's record. It is stored as done.
    Recover,
}

/// The backup that a provision fills its cluster from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub backup: BackupId,
    /// The operation on another instance that is yet to take it.
    pub after: Option<OperationId>,
}

impl Task {
    pub(crate) fn binding_id(&self) -> Option<BindingId> {
        match self {
            Self::Bind(target) | Self::Revoke(target) => Some(target.binding_id.clone()),
            // Like a binding's operation, these run beside the cluster's.
            Self::Backup { .. } | Self::RevokeUnknown => Some(BindingId::none()),
            Self::Provision { .. }
            | Self::Update(_)
            | Self::Upgrade(_)
            | Self::Repair
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone { .. }
            | Self::Hibernate
            | Self::Wake
            | Self::Deprovision
            | Self::Sweep
            | Self::Recover => None,
        }
    }

    /// What the instance becomes, if this is an update of any kind.
    pub(crate) fn update_target(&self) -> Option<&UpdateTarget> {
        match self {
            Self::Update(to) | Self::Upgrade(to) => Some(to),
            Self::Provision { .. }
            | Self::Repair
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone { .. }
            | Self::Hibernate
            | Self::Wake
            | Self::Backup { .. }
            | Self::Deprovision
            | Self::Sweep
            | Self::Bind(_)
            | Self::Revoke(_)
            | Self::RevokeUnknown
            | Self::Recover => None,
        }
    }

    /// What the cluster is to be, if this brings a spec of its own.
    pub(crate) fn spec(&self) -> Option<&ClusterSpec> {
        match self {
            Self::Provision { spec, .. } => Some(spec),
            other => other.update_target().map(|to| &to.spec),
        }
    }

    /// Whether it is to end with no pod running.
    pub(crate) fn hibernates(&self) -> bool {
        *self == Self::Hibernate || self.spec().is_some_and(|spec| spec.hibernated)
    }

    /// What the engine is given to run or to preview this task, if it revises a built cluster.
    pub(crate) fn revision(
        &self,
        cluster: &StoredCluster,
        tenant: Tenant,
    ) -> Option<(Revision, Target)> {
        let from = cluster.spec.as_ref()?;
        let intent = Kind::from(self).intent()?;
        let update_target = self.update_target();
        let revision = Revision {
            from: from.clone(),
            intent,
            set_node_count: update_target.is_some_and(|to| to.set_node_count),
        };
        let mut target = tenant.into_target(from.clone());
        if let Some(to) = update_target {
            target.spec = to.spec.clone();
            target.labels = to.labels.clone();
            target.instance = target.instance.map(|now| InstanceRecord {
                plan_id: to.plan_id.clone(),
                parameters: to.parameters.clone(),
                maintenance_version: to.maintenance_version.clone(),
                ..now
            });
        }
        Some((revision, target))
    }
}

/// What an instance becomes if its update succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UpdateTarget {
    pub plan_id: String,
    pub parameters: Parameters,
    pub labels: Labels,
    pub maintenance_version: Option<String>,
    pub spec: ClusterSpec,
    pub set_node_count: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub set_hibernated: bool,
}

/// No match here has a wildcard, so a new kind does not compile until each is decided for it.
impl Kind {
    /// How the engine revises a built cluster for it, if it does.
    pub(crate) fn intent(self) -> Option<Intent> {
        match self {
            Self::Update => Some(Intent::Update),
            Self::Upgrade => Some(Intent::Upgrade),
            Self::Repair => Some(Intent::Repair),
            Self::Provision
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone
            | Self::Hibernate
            | Self::Wake
            | Self::Deprovision
            | Self::Backup
            | Self::Sweep
            | Self::Bind
            | Self::Revoke
            | Self::RevokeUnknown
            | Self::Recover => None,
        }
    }

    /// The instance's phase, while this is the latest operation that its platform can see.
    pub(crate) fn phase(self, state: State) -> Phase {
        let [running, failed, succeeded] = match self {
            Self::Provision | Self::Recover => [Phase::Creating, Phase::CreateFailed, Phase::Ready],
            Self::Update | Self::Upgrade => [Phase::Updating, Phase::Ready, Phase::Ready],
            Self::Deprovision => [Phase::Deleting, Phase::DeleteFailed, Phase::Deleted],
            // A platform sees none of these as its instance's.
            Self::Repair
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone
            | Self::Hibernate
            | Self::Wake
            | Self::Backup
            | Self::Sweep
            | Self::Bind
            | Self::Revoke
            | Self::RevokeUnknown => [Phase::Ready; 3],
        };
        match state {
            State::Running => running,
            State::Failed => failed,
            State::Succeeded => succeeded,
        }
    }

    /// Whether a platform knows it as an update.
    pub(crate) fn is_update(self) -> bool {
        self.phase(State::Running) == Phase::Updating
    }

    /// Whether a page may show it as the latest operation on its cluster.
    pub(crate) fn leads_a_page(self) -> bool {
        match self {
            Self::Provision
            | Self::Update
            | Self::Upgrade
            | Self::Repair
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone
            | Self::Hibernate
            | Self::Wake
            | Self::Deprovision
            | Self::Recover => true,
            Self::Backup | Self::Sweep | Self::Bind | Self::Revoke | Self::RevokeUnknown => false,
        }
    }

    /// Whether a token may work until it has succeeded.
    pub(crate) fn revokes(self) -> bool {
        match self {
            Self::Revoke | Self::RevokeUnknown => true,
            Self::Provision
            | Self::Update
            | Self::Upgrade
            | Self::Repair
            | Self::Rename
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone
            | Self::Hibernate
            | Self::Wake
            | Self::Deprovision
            | Self::Backup
            | Self::Sweep
            | Self::Bind
            | Self::Recover => false,
        }
    }

    /// Whether it goes on when its instance is renamed, and leaves the new tags to its end.
    pub(crate) fn outlasts_a_rename(self) -> bool {
        match self {
            Self::Repair
            | Self::Refresh
            | Self::Domains
            | Self::RollKey
            | Self::RetireZone
            | Self::Hibernate
            | Self::Wake => true,
            Self::Provision
            | Self::Update
            | Self::Upgrade
            | Self::Rename
            | Self::Deprovision
            | Self::Backup
            | Self::Sweep
            | Self::Bind
            | Self::Revoke
            | Self::RevokeUnknown
            | Self::Recover => false,
        }
    }

    pub(crate) fn new_operation_id(self) -> OperationId {
        format!("{self}-{}", Uuid::new_v4()).into()
    }

    pub(crate) fn of_operation_id(id: &OperationId) -> Option<Self> {
        id.split_once('-')?.0.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum State {
    Running,
    Succeeded,
    Failed,
}

impl State {
    /// Cuts the description of an operation in this state to what a platform is sent.
    pub(crate) fn fit(self, description: &str) -> String {
        match self {
            Self::Succeeded => text::result(description),
            Self::Running | Self::Failed => text::description(description),
        }
    }
}

/// An operation as its worker sees it.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub id: OperationId,
    pub cluster_id: ClusterId,
    pub instance_id: Option<InstanceId>,
    pub task: Task,
    pub requested_at: Timestamp,
    pub promised: bool,
    /// How often it was put off after going wrong.
    pub setbacks: u32,
}

impl Operation {
    /// The broker started it, and nobody waits for it.
    pub(crate) fn is_a_chore(&self) -> bool {
        let fills_a_pool =
            self.instance_id.is_none() && matches!(self.task, Task::Provision { .. });
        fills_a_pool || matches!(self.task, Task::Sweep | Task::Refresh | Task::RetireZone { .. })
    }
}

/// An operation as a platform sees it.
#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub kind: Kind,
    pub state: State,
    pub description: String,
    pub progress: Option<Progress>,
}

impl Status {
    pub(crate) fn is_blocked(&self) -> bool {
        self.state == State::Running && self.progress.as_ref().is_some_and(|at| at.blocked)
    }

    pub(crate) fn describe(&self) -> String {
        match (self.state, &self.progress) {
            (State::Running, Some(progress)) => progress.describe(Timestamp::now()),
            _ => self.description.clone(),
        }
    }
}
