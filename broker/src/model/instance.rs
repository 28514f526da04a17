//! A service instance, and the phase that its latest operation puts it in.

use eks_broker_catalog::Parameters;

use super::{ClusterId, Kind, Labels, OperationId, State};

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
    pub cluster_id: ClusterId,
    /// The latest operation that the platform can see: never a repair, a rename or a refresh.
    pub operation_id: OperationId,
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
