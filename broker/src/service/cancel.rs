//! Ending an instance's running operation from outside.

use jiff::Timestamp;

use super::{Caller, NO_INSTANCE, RequestError, Result};
use crate::model::{InstanceId, OperationId, State};
use crate::store::Store;
use crate::text;

/// Returns the operation, which has failed. What it changed stays, and so does what AWS has begun.
pub(crate) async fn cancel(store: &Store, id: &InstanceId, caller: &Caller) -> Result<OperationId> {
    let mut writer = store.writer().await?;
    let instance = writer.live_instance(id).await?.ok_or(NO_INSTANCE)?;
    let Some(running) = writer.running_on(&instance.cluster_id).await? else {
        return Err(RequestError::Unsupported("No operation is running on the instance.".into()));
    };
    let status = writer.event(&running.id).await?.status;
    let stood =
        status.progress.map_or(status.description, |at| at.describe_as_ended(Timestamp::now()));
    let who = caller.identity.as_deref().unwrap_or("an operator");
    let why = text::description(&format!("Cancelled by {who}, at: {stood}"));
    writer.stop_operation(&running.id, State::Failed, &why).await?;
    writer.note_if_refused(&running).await?;
    writer.hasten_check(&instance.cluster_id).await?;
    writer.commit().await?;
    Ok(running.id)
}
