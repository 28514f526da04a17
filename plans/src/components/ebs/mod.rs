//! EBS volumes for claims, on nodes.

pub(crate) mod ebs_driver;
pub(crate) mod volume;
pub(crate) mod volume_zones;
