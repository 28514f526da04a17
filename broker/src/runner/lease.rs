//! The right to work on one operation, for a while.
//!
//! The database's clock decides when another worker may take over. This worker never compares
//! that clock with its own: it counts the term on its monotonic clock from before it asked,
//! less a margin, so it has always stopped first.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::{Runner, TICK};
use crate::model::OperationId;
use crate::store::{Grant, Session, StoreError};

pub(super) const TERM: Duration = Duration::from_secs(20);
const MARGIN: Duration = Duration::from_secs(2);
const RENEW_AFTER: Duration = Duration::from_secs(4);

/// Dropping it gives the operation back.
pub(crate) struct Lease {
    runner: Runner,
    pub(super) grant: Grant,
    /// When the last claim or renewal that succeeded was sent.
    asked_at: Mutex<Instant>,
    _awaited_at_stop: TaskTrackerToken,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Interrupted {
    #[error("the broker is stopping")]
    Stopping,
    #[error("the operation was stopped or taken over")]
    Lost,
    #[error("the lease could not be renewed in time")]
    Expired,
}

impl Lease {
    pub(crate) async fn claim(
        runner: &Runner,
        session: &mut Session,
        operation_id: &OperationId,
    ) -> Result<Option<Self>, StoreError> {
        let asked_at = Instant::now();
        Ok(session.claim(operation_id, TERM).await?.map(|grant| Self {
            runner: runner.clone(),
            grant,
            asked_at: Mutex::new(asked_at),
            _awaited_at_stop: runner.tasks.token(),
        }))
    }

    /// Runs `work` while the lease lasts, and drops it as soon as it does not.
    pub(crate) async fn hold<T>(&self, work: impl Future<Output = T>) -> Result<T, Interrupted> {
        let mut work = pin!(work);
        // Checked before every poll: a process that wakes from a freeze has its work and its
        // timers ready at once, and the work must not get a turn.
        let guarded = std::future::poll_fn(|context| {
            if self.age() >= TERM - MARGIN {
                return Poll::Ready(Err(Interrupted::Expired));
            }
            work.as_mut().poll(context).map(Ok)
        });
        tokio::select! {
            biased;
            () = self.runner.stopping.cancelled() => Err(Interrupted::Stopping),
            () = self.keep_until_lost() => Err(Interrupted::Lost),
            done = guarded => done,
        }
    }

    fn age(&self) -> Duration {
        self.asked_at.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    async fn keep_until_lost(&self) {
        let mut changes = self.runner.store.changes();
        loop {
            match self.keep().await {
                Ok(()) => {}
                Err(StoreError::LeaseLost) => return,
                Err(error) => tracing::warn!(%error, "cannot confirm the lease"),
            }
            // Another replica's stop shows only at the renewal. The fence holds meanwhile.
            let until_renewal = RENEW_AFTER.saturating_sub(self.age());
            changes.wait_at_most(until_renewal.max(TICK)).await;
        }
    }

    async fn keep(&self) -> Result<(), StoreError> {
        let mut session = self.runner.store.session().await?;
        if self.age() < RENEW_AFTER {
            return session.check_lease(&self.grant).await;
        }
        let asked_at = Instant::now();
        session.renew_lease(&self.grant, TERM).await?;
        *self.asked_at.lock().unwrap_or_else(PoisonError::into_inner) = asked_at;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let store = self.runner.store.clone();
        let grant = self.grant.clone();
        let release = async move {
            if let Err(error) = store.release(&grant).await {
                tracing::warn!(%error, "cannot give the lease back; it will expire");
            }
        };
        self.runner.tasks.spawn_on(release.in_current_span(), &self.runner.runtime);
    }
}
