//! A cluster's name, and where it lives.

use eks_broker_catalog::Location;

/// A cluster's name and where it lives. No step runs if the broker is somewhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub location: Location,
    /// The account's id. `None` until a preflight has passed, so nothing has been built.
    pub account: Option<String>,
    pub parent_zone: String,
    pub deployment: String,
}

/// Whether the broker could have given it to a cluster.
pub(crate) fn is_cluster_name(name: &str) -> bool {
    name.strip_prefix("k8s-")
        .is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|b| b.is_ascii_hexdigit()))
}
