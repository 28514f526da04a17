//! How a [`ClusterSpec`](eks_broker_catalog::ClusterSpec) becomes a cluster, and how it goes again.
//!
//! Start at `build.rs` and `cleanup.rs`, which show the two graphs whole. `graph/` is the engine
//! that runs them, and `aws/`, `dns/`, `helm/` and `k8s/` hold their steps.

mod access;
mod aws;
mod build;
mod checkup;
mod cleanup;
mod cloud;
mod conditions;
mod dns;
mod error;
mod findings;
mod governance;
mod handover;
mod helm;
mod inventory;
mod k8s;
mod operations;
mod privileges;
mod record;
mod rename;
mod revision;
mod settings;
mod setup;
mod site;
mod step;
mod takeover;
mod upgrade;

pub use access::{AccessError, Credentials, Token, TokenName};
pub use aws::counting::register_aws_calls;
pub use aws::version::Support;
pub use checkup::{Check, Verdict};
pub use cloud::{Cloud, Cluster, Ledger, Run, SetupError, Target};
pub use conditions::{Condition, ConditionKind, ConditionStatus};
pub use dns::probe::Heartbeat;
pub use eks_broker_engine::{
    Attempt, Effect, Journal, JournalError, PlannedChange, Preview, Problem, ProblemKind,
    StepState, Stopped,
};
pub use error::StepError;
pub use governance::Governance;
pub use helm::fetch_chart;
pub use inventory::{Holding, InventoryError, Resource, ResourceKind};
pub use privileges::{Policies, PoliciesError};
pub use record::{BindingRecord, ClusterRecord, InstanceRecord, Recorded, Trace};
pub use revision::{Drift, Intent, Revision, mermaid};
pub use settings::{Pacing, Settings};
pub use setup::{Grantee, Setup, Show};
pub use step::{Progress, Stage, StepTime};
