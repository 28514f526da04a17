//! The calls that Route 53 allows one account, which every replica shares.
//!
//! Each call adds its interval to a backlog that time drains. A caller waits for as long as that is
//! over the burst. Work that nobody waits for adds nothing once half of the burst is spent, so it
//! is never ahead of a user's.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::FinalizerInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use tokio::time::{Instant, sleep};

use super::call_metrics::is_throttled;

/// Route 53's own bucket holds five seconds' worth of calls.
const BURST: Duration = Duration::from_secs(4);
const BACKGROUND_BURST: Duration = Duration::from_secs(2);
const BACKGROUND_PAUSE: Duration = Duration::from_secs(1);
/// In turns. The broker gives way to external-dns, which shares the limit.
const BACK_OFF: u32 = 8;

tokio::task_local! {
    static IN_BACKGROUND: ();
}

/// Runs work whose calls to Route 53 are to give way to all others.
pub async fn in_background<F: Future>(work: F) -> F::Output {
    IN_BACKGROUND.scope((), work).await
}

/// Where each account's backlog is kept.
#[async_trait]
pub trait Route53Ledger: Send + Sync {
    /// Adds `interval` and gives the new backlog, unless it is over `limit` already.
    async fn reserve(&self, account: &str, interval: Duration, limit: Duration)
    -> Option<Duration>;
}

/// This process's own, which also holds for a command, and while the database is away.
struct OwnLedger {
    /// When the calls so far would have ended, had they been spread evenly.
    spent_until: Mutex<Instant>,
}

impl OwnLedger {
    fn spent_until(&self) -> MutexGuard<'_, Instant> {
        self.spent_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Route53Ledger for OwnLedger {
    async fn reserve(&self, _: &str, interval: Duration, limit: Duration) -> Option<Duration> {
        let mut spent_until = self.spent_until();
        let now = Instant::now();
        let backlog = spent_until.saturating_duration_since(now);
        (backlog <= limit).then(|| {
            *spent_until = now + backlog + interval;
            backlog + interval
        })
    }
}

#[derive(Clone, derive_more::Debug)]
pub(crate) struct Route53Rate {
    account: Arc<str>,
    interval: Duration,
    #[debug(skip)]
    own: Arc<OwnLedger>,
    #[debug(skip)]
    shared: Arc<OnceLock<Arc<dyn Route53Ledger>>>,
}

impl Route53Rate {
    pub fn new(account: &str, per_second: NonZeroU32) -> Self {
        Self {
            account: account.into(),
            interval: Duration::from_secs(1) / per_second.get(),
            own: Arc::new(OwnLedger { spent_until: Mutex::new(Instant::now()) }),
            shared: Arc::default(),
        }
    }

    pub fn share_through(&self, ledger: Arc<dyn Route53Ledger>) {
        self.shared.get_or_init(|| ledger);
    }

    pub async fn take_turn(&self) {
        self.take_turn_from(&*self.own).await;
        if let Some(shared) = self.shared.get() {
            self.take_turn_from(&**shared).await;
        }
    }

    async fn take_turn_from(&self, ledger: &dyn Route53Ledger) {
        let limit = IN_BACKGROUND.try_with(|()| BACKGROUND_BURST).unwrap_or(Duration::MAX);
        loop {
            match ledger.reserve(&self.account, self.interval, limit).await {
                Some(backlog) => return sleep(backlog.saturating_sub(BURST)).await,
                None => sleep(BACKGROUND_PAUSE).await,
            }
        }
    }

    /// Gives up what is left of the burst, and some turns more.
    fn back_off(&self) {
        let mut spent_until = self.own.spent_until();
        *spent_until = (Instant::now() + BURST + self.interval * BACK_OFF).max(*spent_until);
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

    fn rate() -> Route53Rate {
        Route53Rate::new("broker", NonZeroU32::new(8).unwrap())
    }

    async fn millis_for(rate: &Route53Rate, turns: u32) -> u128 {
        let start = Instant::now();
        for _ in 0..turns {
            rate.take_turn().await;
        }
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_until_route_53_throttles() {
        let rate = rate();
        assert_eq!(millis_for(&rate, 16).await, 0);
        rate.back_off();
        assert_eq!(millis_for(&rate, 8).await, 2000);
        assert_eq!(millis_for(&rate, 8).await, 1000);
    }

    #[tokio::test(start_paused = true)]
    async fn replicas_share_the_rate_and_a_user_never_queues_behind_checks() {
        let [ledger, checking, serving] = [rate(), rate(), rate()];
        for replica in [&checking, &serving] {
            replica.share_through(ledger.own.clone());
        }
        let (first, second) = tokio::join!(millis_for(&checking, 56), millis_for(&serving, 56));
        assert_eq!(first.max(second), 10_000, "112 calls, less a burst of 32, at 8 a second");

        let checks = (0..20).map(|_| in_background(millis_for(&checking, 10)));
        let user = async {
            sleep(Duration::from_secs(10)).await;
            millis_for(&serving, 12).await
        };
        let (checks, user) = tokio::join!(futures::future::join_all(checks), user);
        assert!(checks.into_iter().max() > Some(20_000));
        assert_eq!(user, 0);
    }
}
