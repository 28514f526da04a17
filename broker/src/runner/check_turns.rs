//! Which cluster is checked next. Each account has turns of its own, so one that is slow or
//! throttled holds up no other.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use eks_broker_plans::in_background;
use futures::FutureExt;
use itertools::Itertools;

use super::Runner;
use super::checks::{CheckSettings, Turn};
use crate::model::ClusterId;
use crate::store::{Occupied, StoreError};

const AT_ONCE_IN_AN_ACCOUNT: usize = 8;

/// The account of each cluster that this process is checking.
#[derive(Clone, Default)]
struct Running(Arc<Mutex<HashMap<ClusterId, String>>>);

impl Running {
    fn lock(&self) -> MutexGuard<'_, HashMap<ClusterId, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn occupied(&self) -> Occupied {
        let running = self.lock();
        let counts = running.values().counts().into_iter();
        let full = counts.filter(|(_, count)| *count >= AT_ONCE_IN_AN_ACCOUNT);
        Occupied {
            accounts: full.map(|(account, _)| account.clone()).collect(),
            clusters: running.keys().cloned().collect(),
        }
    }
}

impl Runner {
    pub(super) fn start_checks(&self, checks: CheckSettings, pause: Duration) {
        let running = Running::default();
        self.repeat_job(pause, move |runner| {
            let running = running.clone();
            async move {
                let turn = runner.take_turn(checks.check_interval, &running).await?;
                Ok(turn.map(|turn| runner.spawn_check(turn, checks, running)).is_some())
            }
        });
    }

    async fn take_turn(
        &self,
        interval: Duration,
        running: &Running,
    ) -> Result<Option<Turn>, StoreError> {
        let occupied = running.occupied();
        if self.store.session().await?.due_for_check(interval, &occupied).await?.is_none() {
            return Ok(None);
        }
        let mut writer = self.store.writer().await?;
        let Some(due) = writer.due_for_check(interval, &occupied).await? else {
            return Ok(None);
        };
        let operations = writer.operation_count(&due.cluster_id).await?;
        let is_busy = writer.id_running_on(&due.cluster_id).await?.is_some();
        writer.defer_check(&due.cluster_id).await?;
        // Storing a health withdraws this. Until then the look for drift is still owed, as after
        // a restart, or a check that an operation has spoilt.
        writer.check_again_after(&due.cluster_id, Some(self.short_pause())).await?;
        writer.commit().await?;
        Ok(Some(Turn { due, operations, is_busy }))
    }

    fn spawn_check(&self, turn: Turn, checks: CheckSettings, running: Running) {
        let id = turn.due.cluster_id.clone();
        running.lock().insert(id.clone(), turn.due.account_name.clone());
        let runner = self.clone();
        let check = async move {
            match AssertUnwindSafe(in_background(Box::pin(runner.run_check(turn, checks))))
                .catch_unwind()
                .await
            {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::error!(%error, "cannot look after a cluster"),
                Err(_panic) => tracing::error!("a check panicked; this is a bug in eks-broker"),
            }
            running.lock().remove(&id);
            runner.store.announce_change();
        };
        self.spawn_until_stopped(check);
    }
}
