//! What the database does not hold may still be in AWS, so nothing is called gone on its word alone.

use std::time::Duration;

use eks_broker_plans::{Cluster, TokenName, Trace};
use tokio::time::timeout;

use super::{RequestError, Result, Service};
use crate::cloud::CloudError;
use crate::model::{BindingId, InstanceId};

/// A platform waits for a minute, and an unbind may need this three times.
const PATIENCE: Duration = Duration::from_secs(14);

impl Service {
    /// For an instance that the database lacks, or has as deleted.
    async fn trace(&self, instance_id: &InstanceId) -> Result<Option<Trace>> {
        let mut session = self.store.session().await?;
        // What a deletion has just removed can stay in AWS's lists for a while.
        let thorough = session.instance(instance_id).await?.is_none();
        let held = session.instances_clusters().await?;
        drop(session);
        let found = timeout(PATIENCE, self.cloud.trace(instance_id, &held, thorough)).await;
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
