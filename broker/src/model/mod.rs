//! Instances, bindings and operations, apart from how they travel or are stored. It does no I/O.

mod binding;
mod census;
mod cluster;
mod costs;
mod forecast;
mod health;
mod ids;
mod instance;
pub(crate) mod labels;
mod operation;
mod report;
mod search;
mod standing;
pub(crate) mod steps;
mod warm_pool;

pub(crate) use self::binding::{Binding, BindingAttributes, BindingTarget};
pub(crate) use self::census::{Cohort, Findings};
pub(crate) use self::cluster::{StoredCluster, Tenant};
pub(crate) use self::costs::{Billed, Quote, RegionalPrices};
pub(crate) use self::forecast::{Effort, Forecast, TimeLeft};
pub(crate) use self::health::{Dnssec, Drift, Health};
pub(crate) use self::ids::{BindingId, ClusterId, InstanceId, OperationId};
pub(crate) use self::instance::{Instance, InstanceAttributes, Phase};
pub(crate) use self::labels::Labels;
pub(crate) use self::operation::{Kind, Operation, Restore, State, Status, Task, UpdateTarget};
pub(crate) use self::report::{BindingReport, Event, InstanceReport};
pub(crate) use self::search::{Order, Paging, Search, StateFilter, Term, Totals};
pub(crate) use self::standing::{Concern, Standing};
pub(crate) use self::warm_pool::{
    WarmCluster, WarmPool, WarmPoolAction, WarmPoolConfig, WarmState,
};
