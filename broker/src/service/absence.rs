//! What the database does not hold may still be in AWS, so nothing is called gone on its word alone.

use std::time::Duration;

use eks_broker_plans::{Cluster, TokenName, Trace};
use tokio::time::timeout;

use super::{RequestError, Result, Service};
use crate::cloud::CloudError;
use crate::cloud::search::anywhere;
use crate::model::{BindingId, InstanceId};

/// A platform waits for a minute, and an unbind may need this three times.
const PATIENCE: Duration = Duration::from_secs(14);

impl Service {
    /// For an instance that the database lacks, or has as deleted.
    async fn trace(&self, instance_id: &InstanceId) -> Result<Option<Trace>> {
        let mut session = self.store.session().await?;
        // What a deletion has just removed can stay in AWS's lists for a while.
        let deleted = match session.instance(instance_id).await? {
            Some(instance) => Some(session.cluster(&instance.cluster_id).await?.identity),
            None => None,
        };
        let thorough = deleted.is_none();
        let held = &session.instances_clusters().await?;
        drop(session);
        let mut locations = self.cloud.locations().to_vec();
        // One that was refused in preflight says nothing of where the instance is.
        if let Some(built) = deleted.filter(|it| it.account.is_some()) {
            locations.retain(|it| *it == built.location);
        }
        let search = |thorough| {
            anywhere(&locations, PATIENCE, move |at| {
                self.cloud.trace(at, instance_id, held, thorough)
            })
        };
        let searches = async {
            // Roles and zones show from every region, and only a control plane from its own.
            if thorough
                && locations.len() > 1
                && let Some(trace) = search(false).await?
            {
                return Ok(Some(trace));
            }
            search(thorough).await
        };
        // A little longer, so that the answer names the account that was slow.
        let found = timeout(PATIENCE + Duration::from_secs(1), searches).await;
        found.unwrap_or(Err(CloudError::Timeout)).map_err(|why| {
            RequestError::Unavailable(format!(
                "The broker's database has no such instance, and AWS could not be asked whether \
                 it is gone: {}. Try again shortly.",
                why.to_string().trim_end_matches('.')
            ))
        })
    }

    /// The answer about an instance that the database does not hold.
    pub(super) async fn gone_or_unknown(&self, instance_id: &InstanceId) -> RequestError {
        match self.trace(instance_id).await {
            Ok(None) => RequestError::Gone,
            Ok(Some(Trace { cluster, resource })) => RequestError::Unavailable(format!(
                "The broker's database does not know this instance, but AWS still has its cluster \
                 {} ({resource}). Nothing was deleted. The broker's operator must run `eks-broker \
                 recover`. Then try again.",
                cluster.name
            )),
            Err(error) => error,
        }
    }

    /// For a binding that the database does not hold. `cluster` is its instance's, if that is known.
    pub(super) async fn unbind_unknown(
        &self,
        instance_id: &InstanceId,
        binding_id: &BindingId,
        cluster: Option<Cluster>,
    ) -> Result<()> {
        let cluster = match cluster {
            Some(cluster) => cluster,
            None => self.trace(instance_id).await?.ok_or(RequestError::Gone)?.cluster,
        };
        let unsure = |error| {
            RequestError::Unavailable(format!(
                "The broker's database has no such binding, but its token may still work. {error}"
            ))
        };
        let name = TokenName::of_binding(binding_id);
        let tokens = self.cloud.tokens(&cluster, true, PATIENCE).await;
        if !tokens.map_err(unsure)?.iter().any(|token| token.name == name) {
            return Err(RequestError::Gone);
        }
        tracing::warn!("revoking a token that the database does not know");
        self.cloud.revoke(&cluster, &[name], PATIENCE).await.map_err(unsure)
    }
}
