//! Deleting a cluster that no instance holds.
//!
//! It is stored as a cluster with a deprovision, so the runner needs to know nothing of orphans.

use eks_broker_catalog::quoted;
use eks_broker_plans::Cluster;

use super::{Caller, RequestError, Result};
use crate::model::{ClusterId, Kind, OperationId, Task};
use crate::store::{NewOperation, Session, Store};

const RESTARTED: &str = "Stopped, because the deletion was asked for again.";

/// The stored cluster, if this orphan's deletion has begun. Refuses a cluster that is no orphan.
pub(crate) async fn begun_deletion(session: &mut Session, name: &str) -> Result<Option<ClusterId>> {
    let Some(owner) = session.owner(name).await? else {
        return Ok(None);
    };
    if let Some(plan) = owner.warm_pool_name {
        return Err(RequestError::Invalid(format!(
            "{name} is no orphan: it is in the warm pool of plan {}. To delete it, lower that \
             plan's warm_pool.",
            quoted(&plan)
        )));
    }
    match owner.instance_id {
        None => Ok(Some(owner.cluster_id)),
        Some(id) => Err(RequestError::Invalid(format!(
            "{name} is no orphan: it is the cluster of the instance {}. To delete it, delete \
             that instance, which destroys its volumes and files after their last backup.",
            quoted(&id)
        ))),
    }
}

/// Returns the operation. Asked again, it joins a deletion that runs, or resumes one that failed.
pub(crate) async fn delete_orphan(
    store: &Store,
    cluster: &Cluster,
    subdomain: &str,
    caller: &Caller,
) -> Result<OperationId> {
    let mut writer = store.writer().await?;
    let cluster_id = match begun_deletion(&mut writer, &cluster.name).await? {
        Some(id) if writer.cluster(&id).await?.identity == *cluster => id,
        begun => {
            // A try with another region or account than the broker's would never get further.
            if let Some(id) = begun {
                writer.stop_all(&cluster.name, Kind::Deprovision, RESTARTED).await?;
                writer.mark_cluster_deleted(&id).await?;
            }
            writer.stop_all(&cluster.name, Kind::Sweep, RESTARTED).await?;
            writer.add_cluster(cluster, subdomain).await?
        }
    };
    if let Some(running) = writer.running_on(&cluster_id).await? {
        return Ok(running.id);
    }
    let operation =
        NewOperation::new(&cluster_id, None, Task::Deprovision).requested_by(&caller.identity);
    let operation_id = writer.add_operation(operation).await?;
    writer.commit().await?;
    Ok(operation_id)
}
