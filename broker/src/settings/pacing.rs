//! How fast the engine goes, and how long it tries.

use std::num::NonZeroU32;
use std::time::Duration;

use eks_broker_plans::Pacing;

use super::duration;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct PacingArgs {
    /// How often a waiting step looks again [default: 5s]
    #[arg(long, env = "EKS_BROKER_POLL_INTERVAL", value_name = "EKS_BROKER_POLL_INTERVAL", value_parser = duration)]
    poll_interval: Option<Duration>,

    /// How long AWS's reads may lag behind a write [default: 60s]
    #[arg(long, env = "EKS_BROKER_SETTLE_TIME", value_name = "EKS_BROKER_SETTLE_TIME", value_parser = duration)]
    settle_time: Option<Duration>,

    /// How long a create or a deletion may be blocked before it fails [default: 24h]
    #[arg(long, env = "EKS_BROKER_BLOCKED_LIMIT", value_name = "EKS_BROKER_BLOCKED_LIMIT", value_parser = duration)]
    blocked_limit: Option<Duration>,

    /// The same for an update or an upgrade [default: 30m, or that limit if it is less]
    #[arg(long, env = "EKS_BROKER_UPDATE_BLOCKED_LIMIT", value_name = "EKS_BROKER_UPDATE_BLOCKED_LIMIT", value_parser = duration)]
    update_blocked_limit: Option<Duration>,

    /// The TTL of NS and DS records in the parent zone [default: 60s]
    #[arg(long, env = "EKS_BROKER_DELEGATION_TTL", value_name = "EKS_BROKER_DELEGATION_TTL", value_parser = whole_seconds)]
    delegation_ttl: Option<Duration>,

    /// How long a zone has a new key before its DS names it [default: 2h]
    #[arg(long, env = "EKS_BROKER_KEY_ROLL_WAIT", value_name = "EKS_BROKER_KEY_ROLL_WAIT", value_parser = duration)]
    key_roll_wait: Option<Duration>,

    /// Route 53 calls a second in each account, by all replicas together [default: 8]
    #[arg(long, env = "EKS_BROKER_ROUTE53_RATE", value_name = "EKS_BROKER_ROUTE53_RATE")]
    route53_rate: Option<NonZeroU32>,
}

impl PacingArgs {
    pub(crate) fn read(&self) -> Pacing {
        let default = Pacing::default();
        let blocked_limit = self.blocked_limit.unwrap_or(default.blocked_limit);
        Pacing {
            poll_interval: self.poll_interval.unwrap_or(default.poll_interval),
            settle_time: self.settle_time.unwrap_or(default.settle_time),
            blocked_limit,
            update_blocked_limit: self
                .update_blocked_limit
                .unwrap_or(default.update_blocked_limit.min(blocked_limit)),
            delegation_ttl: self.delegation_ttl.unwrap_or(default.delegation_ttl),
            key_roll_wait: self.key_roll_wait.unwrap_or(default.key_roll_wait),
            route53_rate: self.route53_rate.unwrap_or(default.route53_rate),
        }
    }
}

fn whole_seconds(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|ttl| ttl.subsec_nanos() == 0)
        .ok_or("use whole seconds, such as 60s")
}
