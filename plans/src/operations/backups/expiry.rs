//! Removing what deleted clusters' backups needed, once AWS has let those expire.

use std::sync::Arc;
use std::time::Duration;

use eks_broker_engine::{NullJournal, RunOptions};
use jiff::Timestamp;

use crate::aws::eks_cluster;
use crate::components::backups::retention::{self, Needs};
use crate::components::backups::sources::Sources;
use crate::components::backups::{BackupStore, store};
use crate::operations::graphs;
use crate::operations::provisioner::{Provisioner, Run};
use crate::scope::cluster::Cluster;
use crate::scope::{Result, StepContext, StepError};

impl Provisioner {
    /// For a cluster that the database does not hold. It leaves alone one that AWS still has, or
    /// that has data.
    pub async fn expire_backups(&self, name: &str) -> Result<()> {
        let mut cluster = Cluster { name: name.to_owned(), ..self.cluster_for("") };
        let account = store::account(&self.scope(&cluster)).await?;
        cluster.account = Some(account.clone());
        let cx = StepContext::outside_a_run(self.scope(&cluster), Vec::new());
        if eks_cluster::find(&cx).await?.is_some() || !Sources::find(&cx).await?.is_empty() {
            return Ok(());
        }
        let store = BackupStore::of(&cx, &account);
        let holdings = store.holdings().await?;
        retention::delete_stuck_points(store, &holdings).await?;
        let steps = graphs::expire_backups(Needs::of(&holdings));
        let journal = Arc::new(NullJournal::default());
        let run = Run { cluster, requested_at: Timestamp::now(), journal };
        // The next round tries again.
        let options = RunOptions {
            blocked_limit: Duration::ZERO,
            ..self.run_options(run.requested_at, true)
        };
        let removal = run.walk(&steps, self.scope(&run.cluster).tearing_down(), options);
        removal.await.map_err(|why| StepError::needs_operator(why.to_string()))
    }
}
