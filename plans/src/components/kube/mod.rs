//! What every component uses to put things inside a cluster: the client, objects, add-ons and Helm.

pub(crate) mod addon;
pub(crate) mod addon_workloads;
pub(crate) mod admission;
pub(crate) mod connection;
pub(crate) mod errors;
pub(crate) mod helm;
pub(crate) mod image;
pub(crate) mod mutation;
pub(crate) mod namespaces;
pub(crate) mod nodes;
pub(crate) mod objects;
pub(crate) mod parts;
pub(crate) mod placement;
pub(crate) mod quantity;
pub(crate) mod reasons;
pub(crate) mod token;
pub(crate) mod tracked_objects;
pub(crate) mod workloads;
