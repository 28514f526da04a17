//! The names of the steps that the broker itself looks for, or reports a problem at. Stored.

/// The plans crate's. What is wrong at these would be as wrong for a new cluster.
pub(crate) const SHARED_BY_ALL_CLUSTERS: [&str; 3] = ["identity", "parent-zone", "parent-chain"];
/// The plans crate's.
pub(crate) const CONTROL_PLANE: &str = "control-plane";

/// In no graph: where a check reports tokens that the database does not know.
pub(crate) const UNKNOWN_TOKENS: &str = "bindings";
/// In no graph: where a preview reports that its request would be refused.
pub(crate) const REQUEST: &str = "request";
