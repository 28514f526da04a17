//! Deleting an instance, from any state, and whether or not its plan is still offered.

use super::{Caller, RequestError, Result, Service};
use crate::model::{InstanceId, Kind, OperationId, Phase, State, Task};
use crate::store::NewOperation;

const STOPPED: &str = "Stopped, because the instance is being deleted.";
const PROTECTED: &str = "The instance has deletion_protection, and is not deleted. To delete it, \
    first run: cf update-service NAME -c '{\"deletion_protection\": false}'";

impl Service {
    /// Returns the operation to poll.
    pub(crate) async fn deprovision(
        &self,
        id: &InstanceId,
        caller: &Caller,
    ) -> Result<OperationId> {
        let mut writer = self.store.writer().await?;
        let Some(instance) = writer.live_instance(id).await? else {
            drop(writer);
            return Err(self.gone_or_unknown(id).await);
        };
        if !caller.can_poll {
            return Err(RequestError::MustPoll);
        }
        if instance.phase == Phase::Deleting {
            return Ok(instance.operation_id);
        }
        let cluster = writer.cluster(&instance.cluster_id).await?;
        if cluster.is_protected() {
            return Err(RequestError::Unsupported(PROTECTED.into()));
        }
        let new = |task| {
            NewOperation::new(&instance.cluster_id, Some(id), task).requested_by(&caller.identity)
        };

        writer.stop_running_on(&instance.cluster_id, STOPPED).await?;
        writer.stop_all(&cluster.identity.name, Kind::Backup, STOPPED).await?;
        // Finished bindings go with the cluster. An unfinished one is revoked as well, since
        // nobody would unbind it if the deletion failed.
        for bind in writer.running(&cluster.identity.name, Kind::Bind).await? {
            writer.stop_operation(&bind, State::Failed, STOPPED).await?;
            if let Task::Bind(target) = writer.operation(&bind).await?.task {
                let revoke = new(Task::Revoke(target)).description("revoking a stopped bind");
                writer.add_operation(revoke).await?;
            }
        }
        let operation_id = writer.add_operation(new(Task::Deprovision)).await?;
        writer.set_latest_operation(id, &operation_id).await?;
        writer.commit().await?;
        tracing::info!(operation_id = operation_id.as_str(), "accepted a deprovision");
        Ok(operation_id)
    }
}
