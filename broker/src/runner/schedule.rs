//! Starts the work that nobody asked for: checks, windows, hibernation and the expiry of bindings,
//! logs, backups and operations' steps.
//!
//! Each replica looks for it. Moving a cluster's due time in the one deciding transaction is what
//! gives the work to just one of them.

use std::iter::{chain, repeat};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use eks_broker_catalog::Location;
use eks_broker_plans::in_background;
use futures::FutureExt;

use super::checks::CheckSettings;
use super::{LONGEST_SLEEP, Runner, TICK};
use crate::store::StoreError;

const STEPS_KEPT_FOR: Duration = Duration::from_hours(30 * 24);
const STEPS_PAUSE: Duration = Duration::from_hours(1);

/// These are in settling times. What has expired costs next to nothing, so it can wait.
const FIRST_EXPIRY: u32 = 60;
const EXPIRY_EVERY: u32 = 360;

impl Runner {
    pub(crate) fn start_schedules(&self, checks: CheckSettings) {
        let pause = self.job_pause();
        self.start_checks(checks, checks.check_interval.clamp(TICK, pause));
        self.repeat_job(pause, |runner| async move { runner.open_next_window().await });
        self.repeat_job(pause, |runner| async move { runner.revoke_next_expired().await });
        self.repeat_job(pause, |runner| async move { runner.follow_next_schedule().await });
        self.repeat_job(STEPS_PAUSE, |runner| async move {
            runner.store.session().await?.expire_steps(STEPS_KEPT_FOR).await
        });
        for location in self.cloud.locations() {
            let expiring = in_background(self.clone().expire_for_ever(location.clone()));
            self.spawn_until_stopped(expiring);
        }
    }

    /// What comes due by the clock is timed in minutes or in settling times.
    pub(super) fn job_pause(&self) -> Duration {
        self.pacing.settle_time.clamp(TICK, LONGEST_SLEEP)
    }

    async fn expire_for_ever(self, at: Location) {
        for settle_times in chain([FIRST_EXPIRY], repeat(EXPIRY_EVERY)) {
            tokio::time::sleep(self.settle_times(settle_times)).await;
            if let Err(why) = self.cloud.delete_expired_logs(&at).await {
                tracing::warn!(
                    %at,
                    why = why.to_string(),
                    "cannot look for log groups whose events have expired"
                );
            }
            if let Err(error) = self.expire_backups(&at).await {
                tracing::warn!(%error, "cannot tidy up after expired backups");
            }
        }
    }

    /// Repeats `job` at once while it finds work, and otherwise after `pause`, or as soon as
    /// this process has changed an operation.
    pub(super) fn repeat_job<F>(&self, pause: Duration, job: impl Fn(Self) -> F + Send + 'static)
    where
        F: Future<Output = Result<bool, StoreError>> + Send,
    {
        let runner = self.clone();
        let forever = async move {
            let mut changes = runner.store.changes();
            let mut was_failing = false;
            loop {
                let done = AssertUnwindSafe(job(runner.clone())).catch_unwind().await;
                let found_work = matches!(done, Ok(Ok(true)));
                match &done {
                    Ok(Err(error @ (StoreError::Unreadable(_) | StoreError::Newer(_)))) => {
                        tracing::error!(%error, "cannot look after a cluster");
                    }
                    Ok(Err(error)) if !was_failing => {
                        tracing::error!(%error, "cannot do scheduled work; will keep trying");
                    }
                    Err(_panic) => {
                        tracing::error!("scheduled work panicked; this is a bug in eks-broker")
                    }
                    Ok(_) => {}
                }
                was_failing = matches!(done, Ok(Err(_)));
                if !found_work {
                    changes.wait_at_most(pause).await;
                }
            }
        };
        self.spawn_until_stopped(forever);
    }
}
