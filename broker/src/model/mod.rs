//! Instances, bindings and operations, apart from how they travel or are stored.

mod health;
pub(crate) mod labels;
mod report;
mod warm_pool;

use std::collections::BTreeMap;

use eks_broker_catalog::{BindingSpec, ClusterSpec, Parameters};
use eks_broker_plans::trust::Chain;
use eks_broker_plans::{
    BindingRecord, Cluster, Condition, ConditionStatus, InstanceRecord, Intent, Preview, Progress,
    Revision, Support, Target,
};
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use health::{
    Dnssec, Drift, health_in_words, is_blocked, standing_check, support_notice,
};
pub(crate) use report::{BindingReport, Event, InstanceReport};
pub(crate) use warm_pool::{Member, Need, Order, Pool, Standing};

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(crate) struct StoredCluster {
    pub identity: Cluster,
    pub subdomain: String,
    /// The last spec that succeeded.
    pub spec: Option<ClusterSpec>,
}

/// What two provision requests must share to be the same request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InstanceAttributes {
    pub service_id: String,
    pub plan_id: String,
    pub organization_guid: String,
    pub space_guid: String,
    pub parameters: Parameters,
}

#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub cluster_id: String,
    /// The latest operation that the platform can see: never a repair, a rename or a refresh.
    pub operation_id: String,
    pub attributes: InstanceAttributes,
    pub labels: Labels,
    /// The plan's `maintenance_info.version` that it was last brought to, if that is known.
    pub maintenance_version: Option<String>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Phase {
    Creating,
    CreateFailed,
    /// Also after an update that failed.
    Ready,
    Updating,
    Deleting,
    DeleteFailed,
    Deleted,
}

impl Phase {
    /// An instance's phase follows from its latest operation.
    pub(crate) fn after(kind: Kind, state: State) -> Self {
        match (kind, state) {
            (Kind::Deprovision, State::Running) => Self::Deleting,
            (Kind::Deprovision, State::Failed) => Self::DeleteFailed,
            (Kind::Deprovision, State::Succeeded) => Self::Deleted,
            (Kind::Update | Kind::Upgrade, State::Running) => Self::Updating,
            (Kind::Update | Kind::Upgrade, _) => Self::Ready,
            (_, State::Running) => Self::Creating,
            (_, State::Failed) => Self::CreateFailed,
            (_, State::Succeeded) => Self::Ready,
        }
    }
}

/// What two bind requests must share to be the same request.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BindingAttributes {
    pub service_id: String,
    pub plan_id: String,
    pub app_guid: Option<String>,
    pub parameters: Parameters,
    pub predecessor_id: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    /// The latest bind, whose `state` this is.
    pub operation_id: String,
    pub state: State,
    /// The platform was told to poll, so the bind goes on without its request.
    pub promised: bool,
    pub unbound: bool,
    pub created_at: Timestamp,
    pub attributes: BindingAttributes,
    pub spec: BindingSpec,
}

/// What a binding's holder gets. Never stored.
pub(crate) struct Credentials {
    pub kubeconfig: SecretString,
    pub argocd_cluster_secret: Option<SecretString>,
    pub token: SecretString,
    pub certificate_authority_data: String,
    pub server: String,
    pub namespace: String,
    pub domain_name: String,
    pub cluster_name: String,
    pub oidc_issuer: String,
    pub egress_ips: Vec<String>,
    pub workload_roles: std::collections::BTreeMap<String, String>,
    pub expiry: Option<Expiry>,
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub at: Timestamp,
    pub renew_before: Timestamp,
}

impl Expiry {
    /// Renewal is due after four fifths of a token's life, as the kubelet has it for a pod's.
    pub(crate) fn of(binding: &BindingSpec, at: Option<Timestamp>) -> Option<Self> {
        let margin = SignedDuration::from_secs((binding.expires_in? / 5).into());
        Some(Self {
            at: at?,
            renew_before: at?.checked_sub(margin).ok()?,
        })
    }
}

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
    },
    Update(Box<Amendment>),
    /// An update that also takes the plan's current pins and minimum Kubernetes version.
    Upgrade(Box<Amendment>),
    Repair,
    /// Tags for the names that the instance has already been given.
    Rename,
    /// New nodes, with the newest image.
    Refresh,
    Deprovision,
    /// A second cleanup, for what a frozen worker's late call may have made.
    Sweep,
    Bind(Grantee),
    Revoke(Grantee),
    /// Ends each token in the cluster that the database does not know.
    RevokeUnknown,
    /// The instance was taken from its cluster's record. It is stored as done.
    Recover,
}

impl Task {
    pub(crate) fn binding_id(&self) -> Option<&str> {
        match self {
            Self::Bind(grantee) | Self::Revoke(grantee) => Some(&grantee.binding_id),
            // No binding has this id. Like a binding's operation, it runs beside the cluster's.
            Self::RevokeUnknown => Some(""),
            _ => None,
        }
    }

    /// What the engine is given to run or to preview this task, if it revises a built cluster.
    pub(crate) fn revision(
        &self,
        cluster: &StoredCluster,
        holder: Holder,
    ) -> Option<(Revision, Target)> {
        let from = cluster.spec.as_ref()?;
        let (intent, amendment) = match self {
            Self::Update(amendment) => (Intent::Update, Some(amendment)),
            Self::Upgrade(amendment) => (Intent::Upgrade, Some(amendment)),
            Self::Repair => (Intent::Repair, None),
            _ => return None,
        };
        let revision = Revision {
            from: from.clone(),
            intent,
            set_node_count: amendment.is_some_and(|to| to.set_node_count),
        };
        let mut target = holder.wanting(from.clone());
        if let Some(to) = amendment {
            (target.spec, target.labels) = (to.spec.clone(), to.labels.clone());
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

/// Whose a cluster is. For one in a warm pool it is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holder {
    pub instance: Option<InstanceRecord>,
    pub labels: Labels,
    pub bindings: Vec<BindingRecord>,
}

impl Holder {
    pub(crate) fn wanting(self, spec: ClusterSpec) -> Target {
        Target {
            spec,
            labels: self.labels,
            instance: self.instance,
            bindings: self.bindings,
        }
    }
}

/// What an instance becomes if its update succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub plan_id: String,
    pub parameters: Parameters,
    pub labels: Labels,
    pub maintenance_version: Option<String>,
    pub spec: ClusterSpec,
    pub set_node_count: bool,
}

/// What the latest look at a cluster found. Stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Health {
    pub checked_at: Timestamp,
    /// What a repair would change, and what it could not.
    pub drift: Preview,
    pub chain: Chain,
    pub support: Option<Support>,
    /// Empty in a check by an earlier release.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

impl Health {
    /// A chain that is broken in the instance's own links shows as drift too.
    pub(crate) fn is_repairable(&self) -> bool {
        !self.drift.changes.is_empty()
    }

    pub(crate) fn unhealthy_conditions(&self) -> impl Iterator<Item = &Condition> {
        let conditions = self.conditions.iter();
        conditions.filter(|condition| condition.status == ConditionStatus::Unhealthy)
    }

    /// The worst of its conditions.
    pub(crate) fn status(&self) -> ConditionStatus {
        let each = self.conditions.iter().map(|condition| condition.status);
        each.max().unwrap_or(ConditionStatus::Unknown)
    }
}

/// Who is given access, and to what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grantee {
    pub binding_id: String,
    pub spec: BindingSpec,
}

impl Kind {
    pub(crate) fn revokes(self) -> bool {
        matches!(self, Self::Revoke | Self::RevokeUnknown)
    }

    pub(crate) fn new_operation_id(self) -> String {
        format!("{self}-{}", Uuid::new_v4())
    }

    pub(crate) fn of_operation_id(id: &str) -> Option<Self> {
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

/// An operation as its worker sees it.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub id: String,
    pub cluster_id: String,
    pub instance_id: Option<String>,
    pub task: Task,
    pub requested_at: Timestamp,
    pub promised: bool,
    /// How often it was put off after going wrong.
    pub setbacks: u32,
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
    pub(crate) fn describe(&self) -> String {
        match (self.state, &self.progress) {
            (State::Running, Some(progress)) => progress.describe(Timestamp::now()),
            _ => self.description.clone(),
        }
    }
}
