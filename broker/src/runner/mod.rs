//! Takes operations from the store and runs them, each under a [`Lease`].
//!
//! The runner wakes when something is due, or on a signal that carries no data, and then reads the
//! store. So a first run, a restart and a takeover from another replica are one path.

mod access;
mod backups;
mod check_turns;
mod checks;
mod expired_bindings;
mod health;
mod hibernation;
mod journal;
mod lease;
mod maintenance_windows;
mod outcome;
mod prices;
mod reuse;
mod schedule;
mod unknown_tokens;
mod warm_pools;
mod work;

use std::sync::Arc;
use std::time::Duration;

use eks_broker_catalog::Catalog;
use eks_broker_plans::Pacing;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub(crate) use checks::CheckSettings;
pub(crate) use lease::Lease;
pub(crate) use outcome::{Outcome, adopt_spec};
pub(crate) use unknown_tokens::NONE_UNKNOWN;
pub(crate) use work::changes_only_broker_settings;

use crate::cloud::Clusters;
use crate::store::{Store, StoreError};

/// How often the store is read while something waits on another replica, or on the store itself.
const TICK: Duration = Duration::from_secs(1);
/// So every lease is seen before it runs out.
const LONGEST_SLEEP: Duration = lease::TERM;

#[derive(Clone)]
pub(crate) struct Runner {
    store: Store,
    cloud: Arc<dyn Clusters>,
    pacing: Pacing,
    /// For the names in the command that undoes a deletion.
    catalog: Arc<Catalog>,
    prices: prices::PriceBook,
    stopping: CancellationToken,
    tasks: TaskTracker,
    /// HTTP workers have runtimes of their own, which must not own the runner's tasks.
    runtime: Handle,
}

impl Runner {
    pub(crate) fn new(
        store: Store,
        cloud: Arc<dyn Clusters>,
        pacing: Pacing,
        catalog: &Catalog,
    ) -> Self {
        Self {
            store,
            cloud,
            pacing,
            catalog: Arc::new(catalog.clone()),
            prices: prices::PriceBook::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            runtime: Handle::current(),
        }
    }

    pub(crate) fn start(&self) {
        self.spawn_until_stopped(self.store.clone().answer_rings());
        self.tasks.spawn_on(self.clone().claim_until_stopped(), &self.runtime);
    }

    /// Drops all work, and returns once its leases are given back.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.store.ring().await;
    }

    fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.stopping.clone().run_until_cancelled_owned(task), &self.runtime);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    fn settle_times(&self, count: u32) -> Duration {
        self.pacing.settle_time.saturating_mul(count)
    }

    async fn claim_until_stopped(self) {
        let mut changes = self.store.changes();
        let mut failing = false;
        while !self.is_stopping() {
            let claimed = self.claim_due().await;
            match &claimed {
                Err(error) if !failing => {
                    tracing::error!(%error, "cannot look for work; will keep trying")
                }
                Ok(_) if failing => tracing::info!("the database answers again"),
                _ => {}
            }
            failing = claimed.is_err();
            self.stopping.run_until_cancelled(changes.wait_at_most(claimed.unwrap_or(TICK))).await;
        }
    }

    /// Returns how long there is nothing more to claim, unless the store changes.
    async fn claim_due(&self) -> Result<Duration, StoreError> {
        let mut session = self.store.session().await?;
        // First, or what falls due between the two would be in neither.
        let rest = session.until_next_due().await?.unwrap_or(LONGEST_SLEEP);
        let due = session.due_operations().await?;
        // The list has a limit.
        let rest = if due.is_empty() { rest.min(LONGEST_SLEEP) } else { Duration::ZERO };
        for id in due {
            if let Some(lease) = Lease::claim(self, &mut session, &id).await? {
                // At the highest level, so that no setting drops the ids from what is logged.
                let span = tracing::error_span!(
                    "operation",
                    operation_id = id.as_str(),
                    instance_id = tracing::field::Empty,
                    binding_id = tracing::field::Empty,
                    cluster = tracing::field::Empty,
                );
                self.tasks.spawn_on(self.clone().run(lease).instrument(span), &self.runtime);
            }
        }
        Ok(rest)
    }
}
