//! This process's share of the calls that Route 53 allows an account.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::FinalizerInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use tokio::time::Instant;

use super::call_metrics::is_throttled;

/// In seconds' worth of calls. Route 53's own bucket holds five.
const BURST: u32 = 4;
/// In turns. The broker gives way to external-dns and to other replicas, who share the limit.
const BACK_OFF: u32 = 8;

#[derive(Clone, Debug)]
pub(crate) struct Route53Rate {
    interval: Duration,
    burst: Duration,
    /// When the calls so far would have ended, had they been spread evenly.
    spent_until: Arc<Mutex<Instant>>,
}

impl Route53Rate {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self {
            interval: Duration::from_secs(1) / per_second.get(),
            burst: Duration::from_secs(BURST.into()),
            spent_until: Arc::new(Mutex::new(Instant::now())),
        }
    }

    fn spent_until(&self) -> MutexGuard<'_, Instant> {
        self.spent_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn take_turn(&self) {
        let wait = {
            let mut spent_until = self.spent_until();
            let now = Instant::now();
            *spent_until = now.max(*spent_until) + self.interval;
            (*spent_until - now).saturating_sub(self.burst)
        };
        tokio::time::sleep(wait).await;
    }

    /// Gives up what is left of the burst, and some turns more.
    fn back_off(&self) {
        let mut spent_until = self.spent_until();
        *spent_until = (Instant::now() + self.burst + self.interval * BACK_OFF).max(*spent_until);
    }
}

impl Intercept for Route53Rate {
    fn name(&self) -> &'static str {
        "Route53Rate"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if context.response().is_some_and(is_throttled) {
            self.back_off();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_until_route_53_throttles() {
        let rate = Route53Rate::new(NonZeroU32::new(8).unwrap());
        let time_of = async |turns| {
            let start = Instant::now();
            for _ in 0..turns {
                rate.take_turn().await;
            }
            start.elapsed().as_millis()
        };
        assert_eq!(time_of(16).await, 0);
        rate.back_off();
        assert_eq!(time_of(8).await, 2000);
        assert_eq!(time_of(8).await, 1000);
    }
}
