//! The operator's settings.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::HeldCharts;
use ipnet::Ipv4Net;

use super::accounts::Accounts;
use super::governance::Governance;

/// What the operator decides for every cluster of a deployment.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Names this deployment in ownership tags.
    pub deployment: String,
    /// In lower case, with no final dot.
    pub parent_zone: String,
    /// Where the broker's own traffic comes from.
    pub egress_cidrs: BTreeSet<Ipv4Net>,
    /// The charts in the pak, which come before any other.
    pub held_charts: HeldCharts,
    /// Holds the Helm charts, in place of their repositories.
    pub charts_dir: Option<PathBuf>,
    /// A host and perhaps a path, with no final slash, that replaces each image's registry.
    pub image_registry: Option<String>,
    pub governance: Governance,
    pub accounts: Arc<Accounts>,
    pub pacing: Pacing,
}

#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    pub poll_interval: Duration,
    /// How long AWS's reads may lag behind a write.
    pub settle_time: Duration,
    /// How long a create or a deletion may be blocked before it fails.
    pub blocked_limit: Duration,
    /// The same for an update or an upgrade, during which a platform refuses a team all else.
    pub update_blocked_limit: Duration,
    /// The TTL of NS and DS records in the parent zone. A deletion waits out each.
    pub delegation_ttl: Duration,
    /// How long a zone has a new key before its DS names it. Resolvers must have forgotten the
    /// keys as they were by then.
    pub key_roll_wait: Duration,
    /// Calls a second in each account, by all replicas. Route 53 allows ten.
    pub route53_rate: NonZeroU32,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(5),
            settle_time: Duration::from_mins(1),
            blocked_limit: Duration::from_hours(24),
            update_blocked_limit: Duration::from_mins(30),
            delegation_ttl: Duration::from_mins(1),
            key_roll_wait: Duration::from_hours(2),
            route53_rate: const { NonZeroU32::new(8).unwrap() },
        }
    }
}
