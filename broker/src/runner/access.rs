//! Giving and revoking a binding's access.

use std::time::Duration;

use eks_broker_plans::{AccessError, BindingRecord, Credentials, TokenName};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::{Outcome, Runner, TICK};
use crate::cloud::Access;
use crate::model::{BindingTarget, ClusterId, Operation, StoredCluster};

/// Long enough for EKS to let the broker back in after its addresses changed.
const BIND_LIMIT: SignedDuration = SignedDuration::from_mins(15);
/// An API server goes on accepting a deleted token for about ten seconds.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);
const NO_DATABASE: &str = "the broker's database is out of reach";

impl Runner {
    /// One try at a bind. The caller holds its lease.
    pub(crate) async fn bind(
        &self,
        cluster_id: &ClusterId,
        cluster: &StoredCluster,
        target: &BindingTarget,
        deadline: Instant,
    ) -> Result<Credentials, AccessError> {
        // An earlier binding with this id has the same names in the cluster. Binding before it
        // is revoked would hand out its token again, and then lose it.
        let mut changes = self.store.changes();
        loop {
            let pending = async {
                let mut session = self.store.session().await?;
                session.pending_revocation(cluster_id, &target.binding_id).await
            };
            let why = match pending.await {
                Ok(None) => break,
                Ok(Some(_)) => "an earlier binding with this id is still being revoked",
                Err(_) => NO_DATABASE,
            };
            if Instant::now() >= deadline {
                return Err(AccessError::NotYet(why.to_owned()));
            }
            changes.wait_at_most(TICK).await;
        }
        let records = self.binding_records(cluster_id).await?;
        let record = records.iter().find(|it| it.id == *target.binding_id);
        let record = record.ok_or_else(|| AccessError::Failed("The bind was stopped.".into()))?;
        let access = Access::new(cluster, target)?;
        let patience = deadline.saturating_duration_since(Instant::now());
        self.cloud.bind(access.cluster, access.spec, record, patience).await
    }

    /// A bind reaches the runner when its request has answered 202, or has died.
    pub(super) async fn resume_bind(
        &self,
        operation: &Operation,
        cluster: &StoredCluster,
        target: &BindingTarget,
    ) -> Outcome {
        if !operation.promised {
            return Outcome::Failed(
                "The request ended before the binding was ready. Bind again.".to_owned(),
            );
        }
        let deadline = Instant::now() + PATIENCE;
        match self.bind(&operation.cluster_id, cluster, target, deadline).await {
            Ok(_) => Outcome::bound(),
            Err(error @ (AccessError::NotYet(_) | AccessError::Blocked(_)))
                if Timestamp::now().duration_since(operation.requested_at) < BIND_LIMIT =>
            {
                Outcome::Later(error.to_string())
            }
            Err(error) => Outcome::Failed(error.to_string()),
        }
    }

    pub(super) async fn binding_records(
        &self,
        cluster_id: &ClusterId,
    ) -> Result<Vec<BindingRecord>, AccessError> {
        let read = async {
            let mut session = self.store.session().await?;
            session.binding_records(cluster_id).await
        };
        read.await.map_err(|_| AccessError::NotYet(NO_DATABASE.to_owned()))
    }

    pub(super) async fn revoke(&self, cluster: &StoredCluster, target: &BindingTarget) -> Outcome {
        let name = [TokenName::of_binding(&target.binding_id)];
        match self.cloud.revoke(&cluster.identity, &name, PATIENCE).await {
            Ok(()) => Outcome::Succeeded("The token is revoked.".to_owned()),
            Err(error) => Outcome::Later(format!("The revocation is pending: {error}")),
        }
    }
}

impl Outcome {
    pub(crate) fn bound() -> Self {
        Self::Succeeded("The binding is ready.".to_owned())
    }
}
