//! No `cluster-admin` binding may exist on an instance whose spec does not allow one.
//!
//! Both checks run in the request's transaction, so a bind and an update cannot pass each other.

use eks_broker_catalog::{BindingSpec, Role, quoted};

use super::{RequestError, Result};
use crate::model::{Instance, InstanceId, Phase, StoredCluster, Task};
use crate::store::Session;
use crate::text;

fn forbids_them(task: &Task) -> bool {
    task.update_target().is_some_and(|to| !to.spec.allow_cluster_admin)
}

pub(crate) async fn check_update(
    session: &mut Session,
    instance_id: &InstanceId,
    cluster: &StoredCluster,
    task: &Task,
) -> Result<()> {
    let allowed = cluster.spec.as_ref().is_some_and(|spec| spec.allow_cluster_admin);
    if !(allowed && forbids_them(task)) {
        return Ok(());
    }
    let mut admins = session.binding_reports().await?;
    admins.retain(|b| b.instance_id == *instance_id && b.spec.role == Role::ClusterAdmin);
    if admins.is_empty() {
        return Ok(());
    }
    let named = admins.iter().map(|admin| {
        let pending = admin.pending_revocation.as_ref();
        quoted(&admin.id) + pending.map_or("", |_| " (still being revoked)")
    });

    Err(RequestError::Unsupported(format!(
        "The plan does not have allow_cluster_admin, and these bindings or service keys have the \
         role cluster-admin: {}. Delete them, which ends their access, then update again.",
        text::short_list(named)
    )))
}

pub(super) async fn check_bind(
    session: &mut Session,
    instance: &Instance,
    binding: &BindingSpec,
) -> Result<()> {
    if binding.role == Role::ClusterAdmin
        && instance.phase == Phase::Updating
        && forbids_them(&session.operation(&instance.operation_id).await?.task)
    {
        return Err(RequestError::Invalid(
            "role: the instance is being updated to a plan without allow_cluster_admin. Ask for \
             another role."
                .to_owned(),
        ));
    }
    Ok(())
}
