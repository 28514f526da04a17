//! The instance's hosted zone, its signing, its place in the parent zone, and external-dns.

pub(crate) mod delegation;
pub(crate) mod ds_record;
pub(crate) mod external_dns;
pub(crate) mod external_dns_log;
pub(crate) mod gate;
pub(crate) mod negative_ttl;
pub(crate) mod parent;
pub(crate) mod probe;
pub(crate) mod signing;
pub(crate) mod zone;
