//! Instances, bindings and operations, apart from how they travel or are stored. It does no I/O.

mod binding;
mod cluster;
mod health;
mod ids;
mod instance;
pub(crate) mod labels;
mod operation;
mod report;
pub(crate) mod steps;
mod warm_pool;

pub(crate) use binding::{Binding, BindingAttributes, BindingTarget, Credentials, Expiry};
pub(crate) use cluster::{StoredCluster, Tenant};
pub(crate) use health::{Dnssec, Drift, Health};
pub(crate) use ids::{BindingId, ClusterId, InstanceId, OperationId};
pub(crate) use instance::{Instance, InstanceAttributes, Phase};
pub(crate) use labels::Labels;
pub(crate) use operation::{Kind, Operation, State, Status, Task, UpdateTarget};
pub(crate) use report::{BindingReport, Event, InstanceReport};
pub(crate) use warm_pool::{WarmCluster, WarmPool, WarmPoolAction, WarmPoolConfig, WarmState};
