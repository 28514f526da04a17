//! How a [`ClusterSpec`](eks_broker_catalog::ClusterSpec) becomes a cluster, and how it goes again.
//!
//! Start at `components/mod.rs`, which lists the parts of a cluster, and `operations/cleanup.rs`,
//! which shows how they go. Imports run one way: `operations`, `components`, `aws`, `scope`.

mod aws;
mod components;
mod operations;
#[cfg(test)]
mod rig_for_tests;
mod scope;

pub use eks_broker_engine::{
    Attempt, Effect, Journal, JournalError, PlannedChange, Preview, Problem, ProblemKind,
    StepState, Stopped,
};

pub use aws::bill::{CostLine, LineKind};
pub use aws::dollars::{CostRange, Dollars};
pub use aws::inventory::{Resource, ResourceKind};
pub use aws::prices::Prices;
pub use components::access::log_reader::LogAccess;
pub use components::backups::{Backup, BackupSource, BackupState};
pub use components::control_plane::version::Support;
pub use components::dns::heartbeat::Heartbeat;
pub use components::kube::helm::fetch_chart;
pub use operations::access_review::{AccessEntry, EksAccess, Grant, IdentityProvider};
pub use operations::backups::{BackupCheck, Backups, ClusterBackups, Restorable};
pub use operations::bind::{AccessError, Credentials, Expiry, Token, TokenName};
pub use operations::condition::{Condition, ConditionKind, ConditionStatus};
pub use operations::doctor::{Check, Verdict};
pub use operations::domains::{DomainCheck, DomainRecord, DomainReport, RecordPurpose, RecordType};
pub use operations::estimate::Estimate;
pub use operations::iam_policy::{Policies, PoliciesError, PolicyInputs};
pub use operations::key_roll::SigningKey;
pub use operations::orphans::{Holding, Inventory, InventoryError};
pub use operations::preview::{Drift, mermaid};
pub use operations::provisioner::{Provisioner, Run};
pub use operations::record::{Recorded, Trace};
pub use operations::setup::{AccountSetup, Grantee, Setup, Show};
pub use scope::accounts::Accounts;
pub use scope::backup_id::{BackupId, BackupKind};
pub use scope::call_metrics::register_aws_calls;
pub use scope::clients::SetupError;
pub use scope::cluster::Cluster;
pub use scope::error::StepError;
pub use scope::governance::Governance;
pub use scope::journal::ClusterJournal;
pub use scope::record::{BindingRecord, ClusterRecord, InstanceRecord};
pub use scope::revision::{Intent, Revision};
pub use scope::route53_rate::{Route53Ledger, in_background};
pub use scope::settings::{Pacing, Settings};
pub use scope::step::{Progress, Stage, StepTime};
pub use scope::step_names;
pub use scope::target::Target;
