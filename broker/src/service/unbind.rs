//! Deleting a binding. With the cluster's API out of reach it succeeds once the revocation is
//! stored, since a platform that cannot unbind cannot delete the instance either. It is refused
//! where the revocation could never succeed by itself.

use std::time::Duration;

use super::bind::RECHECK;
use super::{Caller, RequestError, Result, Service};
use crate::model::{
    Binding, BindingId, BindingTarget, ClusterId, InstanceId, OperationId, State, Task,
};
use crate::store::{NewOperation, Store, Writer};

/// A little over the runner's first try.
const WAIT_LIMIT: Duration = Duration::from_secs(17);
const OBSTACLE_PATIENCE: Duration = Duration::from_secs(5);

impl Service {
    pub(crate) async fn unbind(
        &self,
        instance_id: &InstanceId,
        binding_id: &BindingId,
        caller: &Caller,
    ) -> Result<()> {
        let mut session = self.store.session().await?;
        let Some(instance) = session.live_instance(instance_id).await? else {
            drop(session);
            return self.unbind_unknown(instance_id, binding_id, None).await;
        };
        let cluster = session.cluster(&instance.cluster_id).await?.identity;
        let binding = session.binding(&instance.cluster_id, binding_id).await?;
        drop(session);
        match binding {
            None => {
                return self.unbind_unknown(instance_id, binding_id, Some(cluster)).await;
            }
            Some(binding) if binding.unbound => return Err(RequestError::Gone),
            Some(_) => {}
        }
        if let Some(why) = self.cloud.obstacle(&cluster, OBSTACLE_PATIENCE).await {
            return Err(RequestError::Unavailable(format!("The token still works. {why}")));
        }

        let mut writer = self.store.writer().await?;
        let instance = writer.live_instance(instance_id).await?.ok_or(RequestError::Gone)?;
        let cluster_id = &instance.cluster_id;
        let binding = writer.binding(cluster_id, binding_id).await?;
        let binding = binding.filter(|found| !found.unbound).ok_or(RequestError::Gone)?;

        start_revocation(&mut writer, cluster_id, instance_id, binding_id, binding, caller).await?;
        writer.commit().await?;

        let tried =
            tokio::time::timeout(WAIT_LIMIT, self.first_try_revokes(cluster_id, binding_id)).await;
        if !matches!(tried, Ok(Ok(true))) {
            tracing::warn!(
                "unbound, but the revocation is pending: the token may work until it is done"
            );
        }
        Ok(())
    }

    async fn first_try_revokes(
        &self,
        cluster_id: &ClusterId,
        binding_id: &BindingId,
    ) -> Result<bool> {
        let mut changes = self.store.changes();
        loop {
            let mut session = self.store.session().await?;
            let setbacks = session.pending_revocation(cluster_id, binding_id).await?;
            drop(session);
            match setbacks {
                Some(0) if !self.runner.is_stopping() => changes.wait_at_most(RECHECK).await,
                pending => return Ok(pending.is_none()),
            }
        }
    }
}

/// An operator's unbind, which also hastens a revocation that is pending. Returns that revocation,
/// or `None` if the token is gone already.
pub(crate) async fn revoke(
    store: &Store,
    instance_id: &InstanceId,
    binding_id: &BindingId,
    caller: &Caller,
) -> Result<Option<OperationId>> {
    let mut writer = store.writer().await?;
    let Some(instance) = writer.live_instance(instance_id).await? else {
        return Ok(None);
    };
    let cluster_id = &instance.cluster_id;
    let binding = writer.binding(cluster_id, binding_id).await?;
    if let Some(binding) = binding.filter(|found| !found.unbound) {
        start_revocation(&mut writer, cluster_id, instance_id, binding_id, binding, caller).await?;
    }
    writer.hasten_revocation(cluster_id, binding_id).await?;
    let revocation = writer.running_revocation(cluster_id, binding_id).await?;
    writer.commit().await?;
    Ok(revocation)
}

/// Returns the operation that ends the instance's tokens which the database does not know.
pub(crate) async fn revoke_unknown(
    store: &Store,
    instance_id: &InstanceId,
    caller: &Caller,
) -> Result<Option<OperationId>> {
    let mut writer = store.writer().await?;
    let Some(instance) = writer.live_instance(instance_id).await? else {
        return Ok(None);
    };
    let cluster_id = &instance.cluster_id;
    let filed_under = &BindingId::none();
    writer.hasten_revocation(cluster_id, filed_under).await?;
    let operation_id = match writer.running_revocation(cluster_id, filed_under).await? {
        Some(running) => running,
        None => {
            let operation = NewOperation::new(cluster_id, Some(instance_id), Task::RevokeUnknown)
                .description("looking for tokens that the database does not know")
                .requested_by(&caller.identity);
            writer.add_operation(operation).await?
        }
    };
    writer.commit().await?;
    Ok(Some(operation_id))
}

async fn start_revocation(
    writer: &mut Writer,
    cluster_id: &ClusterId,
    instance_id: &InstanceId,
    binding_id: &BindingId,
    binding: Binding,
    caller: &Caller,
) -> Result<()> {
    writer.mark_unbound(cluster_id, binding_id).await?;
    // A bind that failed has seen to its own revocation.
    if binding.state != State::Failed {
        writer
            .stop_operation(&binding.operation_id, State::Failed, "Stopped by an unbind.")
            .await?;
        let task =
            Task::Revoke(BindingTarget { binding_id: binding_id.clone(), spec: binding.spec });
        let revoke = NewOperation::new(cluster_id, Some(instance_id), task)
            .description("revoking the token")
            .requested_by(&caller.identity);
        let operation_id = writer.add_operation(revoke).await?;
        tracing::Span::current().record("operation_id", operation_id.as_str());
    }
    Ok(())
}
