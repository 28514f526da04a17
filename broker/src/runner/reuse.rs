//! A restored database can take a cluster for unused that was handed over after the backup. So AWS is
//! asked before a cluster from a pool is handed over or deleted.

use std::time::Duration;

use eks_broker_plans::{Problem, ProblemKind};

use super::{Lease, Outcome, Runner};
use crate::cloud::search::anywhere;
use crate::model::{Operation, StoredCluster, Task};
use crate::store::StoreError;

/// What an account that does not answer can add to a create in another.
const SEARCH_PATIENCE: Duration = Duration::from_secs(14);

const IN_USE: &str = "is tagged as another instance's, which the broker's database does not know. \
    It is left alone, and `eks-broker recover` will list it.";

impl Runner {
    /// The operation's outcome, if it must keep off its cluster.
    pub(super) async fn refuse_if_in_use(
        &self,
        lease: &Lease,
        operation: &Operation,
        cluster: &StoredCluster,
    ) -> Result<Option<Outcome>, StoreError> {
        let identity = &cluster.identity;
        let instance_id = operation.instance_id.as_ref();
        let is_from_a_pool = match (&operation.task, instance_id) {
            (Task::Provision { from, .. }, _) => from.is_some(),
            (Task::Deprovision, Some(id)) => {
                self.cloud.cluster_for(id, &identity.location).name != identity.name
            }
            (Task::Deprovision, None) => {
                let owner = self.store.session().await?.owner(&identity.name).await?;
                owner.is_some_and(|owner| owner.warm_pool_name.is_some())
            }
            // These act only on a cluster that was handed over or checked already.
            (
                Task::Update(_)
                | Task::Upgrade(_)
                | Task::Repair
                | Task::Rename
                | Task::Refresh
                | Task::Domains
                | Task::RollKey
                | Task::RetireZone { .. }
                | Task::Hibernate
                | Task::Wake
                | Task::Backup { .. }
                | Task::Sweep
                | Task::Bind(_)
                | Task::Revoke(_)
                | Task::RevokeUnknown
                | Task::Recover,
                _,
            ) => false,
        };
        if !is_from_a_pool {
            return Ok(None);
        }
        match self.cloud.serves_another(identity, instance_id).await {
            Ok(false) => return Ok(None),
            Ok(true) => {
                let mut session = self.store.session().await?;
                session.forget_account(&lease.grant).await?;
            }
            Err(why) => return Ok(Some(Outcome::Later(why.to_string()))),
        }
        let why = format!("The cluster {} {IN_USE}", identity.name);
        tracing::warn!(why, "a warm cluster is in use");
        if operation.task == Task::Deprovision {
            return Ok(Some(Outcome::Succeeded(why)));
        }
        let why = format!("{why} Delete this instance, and create it again.");
        Ok(Some(Outcome::Failed(why)))
    }

    /// A create that is repeated after the loss of the database would not find by its name a
    /// cluster that came from a pool or is in another location, and would build a second.
    pub(super) async fn refuse_a_second_cluster(
        &self,
        operation: &Operation,
        cluster: &StoredCluster,
    ) -> Result<Option<Outcome>, StoreError> {
        let is_new = matches!(operation.task, Task::Provision { from: None, .. })
            && cluster.identity.account.is_none();
        let Some(id) = operation.instance_id.as_ref().filter(|_| is_new) else {
            return Ok(None);
        };
        let held = self.store.session().await?.instances_clusters().await?;
        let (own, held) = (&cluster.identity, &held);
        let found = anywhere(self.cloud.locations(), SEARCH_PATIENCE, |at| async move {
            if *at != own.location {
                return self.cloud.trace(at, id, held, false).await;
            }
            let found = self.cloud.labelled_for(at, id, held).await?;
            Ok(found.filter(|it| it.cluster.name != own.name))
        });
        // Preflight explains an AWS that cannot be asked, and guards the delegation.
        Ok(found.await.unwrap_or_default().map(|it| {
            Outcome::Failed(format!(
                "This instance already has the cluster {} in {}, which the broker's database does \
                 not know, so nothing was built. The broker's operator can bring it back with \
                 `eks-broker recover`.",
                it.cluster.name, it.cluster.location
            ))
        }))
    }

    /// For the check of a cluster that is in a pool.
    pub(super) async fn in_use_problem(&self, cluster: &StoredCluster) -> Option<Problem> {
        self.cloud.serves_another(&cluster.identity, None).await.unwrap_or(false).then(|| Problem {
            step: eks_broker_plans::step_names::CONTROL_PLANE.to_owned(),
            kind: ProblemKind::Lost,
            message: format!("the cluster {IN_USE}"),
        })
    }
}
