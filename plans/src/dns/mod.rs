//! The instance's hosted zone, its signing, and its place in the parent zone.

pub(crate) mod apex;
pub(crate) mod claim;
pub(crate) mod gate;
pub(crate) mod negative_ttl;
pub(crate) mod parent;
pub(crate) mod probe;
pub(crate) mod records;
pub(crate) mod signing;
pub(crate) mod trust_link;
pub(crate) mod zone;
