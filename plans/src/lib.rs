//! How a [`ClusterSpec`](eks_broker_catalog::ClusterSpec) becomes a cluster, and how it goes again.
//!
//! Start at `build.rs` and `cleanup.rs`, which show the two graphs whole. `graph/` is the engine
//! that runs them, and `aws/`, `dns/`, `helm/` and `k8s/` hold their steps.

mod aws;
mod components;
mod operations;
mod scope;

pub use eks_broker_engine::{
    Attempt, Effect, Journal, JournalError, PlannedChange, Preview, Problem, ProblemKind,
    StepState, Stopped,
};

pub use components::control_plane::version::Support;
pub use components::dns::probe::Heartbeat;
pub use components::kube::helm::fetch_chart;
pub use operations::bind::{AccessError, Credentials, Token, TokenName};
pub use operations::doctor::{Check, Verdict};
pub use operations::health::{Condition, ConditionKind, ConditionStatus};
pub use operations::iam_policy::{Policies, PoliciesError};
pub use operations::orphans::{Holding, InventoryError, Resource, ResourceKind};
pub use operations::provisioner::{Cloud, Cluster, Ledger, Run, SetupError, Target};
pub use operations::record::{BindingRecord, ClusterRecord, InstanceRecord, Recorded, Trace};
pub use operations::setup::{Grantee, Setup, Show};
pub use operations::update::{Drift, Intent, Revision, mermaid};
pub use scope::call_metrics::register_aws_calls;
pub use scope::error::StepError;
pub use scope::governance::Governance;
pub use scope::settings::{Pacing, Settings};
pub use scope::step::{Progress, Stage, StepTime};
