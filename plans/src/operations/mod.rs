//! What the broker does with the components: each operation, as a graph or as plain functions.

pub(crate) mod bind;
pub(crate) mod build;
pub(crate) mod cleanup;
pub(crate) mod condition;
pub(crate) mod conflicts;
mod data_loss;
pub(crate) mod doctor;
mod expired_logs;
mod graphs;
mod handover;
pub(crate) mod health;
pub(crate) mod iam_policy;
mod messages;
mod namespace_contents;
pub(crate) mod orphans;
pub(crate) mod ownership;
pub(crate) mod preflight;
pub(crate) mod preview;
pub(crate) mod provisioner;
pub(crate) mod prune;
pub(crate) mod record;
pub(crate) mod rename;
mod settling;
pub(crate) mod setup;
mod takeover;
pub(crate) mod update;
pub(crate) mod upgrade;
