//! Taking a backup, or going on without one, at the operator's request.

use eks_broker_plans::BackupKind;

use super::{Caller, NO_INSTANCE, RequestError, Result};
use crate::model::{InstanceId, Kind, OperationId, Task};
use crate::store::{NewOperation, Store, Writer};

/// Returns the operation. It runs beside the platform's own, and stops only for a deletion.
pub(crate) async fn back_up(
    store: &Store,
    id: &InstanceId,
    caller: &Caller,
) -> Result<OperationId> {
    let mut writer = store.writer().await?;
    let operation_id = start_backup(&mut writer, id, BackupKind::Manual, caller).await?;
    writer.commit().await?;
    Ok(operation_id)
}

pub(super) async fn start_backup(
    writer: &mut Writer,
    id: &InstanceId,
    reason: BackupKind,
    caller: &Caller,
) -> Result<OperationId> {
    let instance = writer.live_instance(id).await?.ok_or(NO_INSTANCE)?;
    if !instance.phase.is_in_use() {
        return Err(RequestError::Unsupported(format!(
            "Only an instance that is ready can be backed up, and this one's state is {}.",
            instance.phase
        )));
    }
    let operation = NewOperation::new(&instance.cluster_id, Some(id), Task::Backup { reason });
    Ok(writer.add_operation(operation.requested_by(&caller.identity)).await?)
}

/// For the deletion or update that is running on the cluster, and no later one. Returns that.
pub(crate) async fn waive_backup(
    store: &Store,
    cluster: &str,
    caller: &Caller,
) -> Result<OperationId> {
    let mut writer = store.writer().await?;
    let running = match writer.owner(cluster).await? {
        Some(owner) => writer.running_on(&owner.cluster_id).await?,
        None => None,
    };
    let may_destroy = |kind: Kind| kind == Kind::Deprovision || kind.is_update();
    let Some(running) = running.filter(|it| may_destroy(Kind::from(&it.task))) else {
        return Err(RequestError::Unsupported(
            "No deletion or update is running on it, and a waiver holds only for one that is. If \
             one has failed, ask for it again, and then waive its backup."
                .into(),
        ));
    };
    writer.waive_backup(&running.id, caller.identity.as_deref().unwrap_or("an operator")).await?;
    writer.commit().await?;
    Ok(running.id)
}
