//! What the broker does with the components: each operation, as a graph or as plain functions.

pub(crate) mod bind;
pub(crate) mod build;
pub(crate) mod cleanup;
pub(crate) mod conflicts;
pub(crate) mod data_loss;
pub(crate) mod doctor;
pub(crate) mod expired_logs;
pub(crate) mod graphs;
pub(crate) mod handover;
pub(crate) mod health;
pub(crate) mod iam_policy;
pub(crate) mod namespace_contents;
pub(crate) mod orphans;
pub(crate) mod ownership;
pub(crate) mod preflight;
pub(crate) mod provisioner;
pub(crate) mod prune;
pub(crate) mod record;
pub(crate) mod rename;
pub(crate) mod settling;
pub(crate) mod setup;
pub(crate) mod takeover;
pub(crate) mod update;
pub(crate) mod upgrade;
