//! The parts of a cluster.

pub(crate) mod compute;
pub(crate) mod control_plane;
pub(crate) mod dns;
pub(crate) mod ebs;
pub(crate) mod efs;
pub(crate) mod extras;
pub(crate) mod ingress;
pub(crate) mod kube;
pub(crate) mod network;
pub(crate) mod tenancy;
