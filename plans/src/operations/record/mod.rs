//! What each cluster says of itself, so that the broker's database is not the only record.
//!
//! The record lies in a ConfigMap, which a cluster's administrator could edit. So its digest is in
//! a tag of the EKS cluster, which no tenant can. The serialised forms here are stored data.

mod reading;
mod writing;

pub use self::reading::{Recorded, Trace};
pub(crate) use self::writing::{ensure, ensure_protection};

/// The ConfigMap's one key.
const KEY: &str = "record.json.gz";
/// Its name goes on with the digest, so that a record stays whole until the next is stamped.
const PREFIX: &str = "eks-broker-record-";
