//! The names of the steps that the broker itself looks for, or reports a problem at. Stored.

use eks_broker_plans::step_names::{IDENTITY, PARENT_CHAIN, PARENT_ZONE};

/// What is wrong at these would be as wrong for a new cluster.
pub(crate) const SHARED_BY_ALL_CLUSTERS: [&str; 3] = [IDENTITY, PARENT_ZONE, PARENT_CHAIN];

/// In no graph: where a check reports tokens that the database does not know.
pub(crate) const UNKNOWN_TOKENS: &str = "bindings";
/// In no graph: where a preview reports that its request would be refused.
pub(crate) const REQUEST: &str = "request";
