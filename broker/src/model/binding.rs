//! A service binding, and the credentials that it gives.

use eks_broker_catalog::{BindingSpec, Parameters};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BindingId, OperationId, State};

/// What two bind requests must share to be the same request.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BindingAttributes {
    pub service_id: String,
    pub plan_id: String,
    pub app_guid: Option<String>,
    pub parameters: Parameters,
    pub predecessor_id: Option<BindingId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    /// The latest bind, whose `state` this is.
    pub operation_id: OperationId,
    pub state: State,
    /// The platform was told to poll, so the bind goes on without its request.
    pub promised: bool,
    pub unbound: bool,
    pub created_at: Timestamp,
    pub attributes: BindingAttributes,
    pub spec: BindingSpec,
}

/// Who is given access, and to what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BindingTarget {
    pub binding_id: BindingId,
    pub spec: BindingSpec,
}
