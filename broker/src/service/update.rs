//! Updating and upgrading an instance.

use std::collections::BTreeSet;

use eks_broker_catalog::{
    Catalog, ChangedValue, Current, Location, Parameters, Plan, ProvisionContext, Unrevisable,
    quoted,
};
use ipnet::Ipv4Net;

use super::{
    BEING_DELETED, BEING_UPDATED, Caller, Caps, NO_INSTANCE, RequestError, Result, Service,
    binding_terms, domains, rename,
};
use crate::model::labels::Names;
use crate::model::{Instance, InstanceId, OperationId, Phase, StoredCluster, Task, UpdateTarget};
use crate::store::{NewOperation, Session, Store, Writer};

const PLAN_GONE: &str = "The instance's plan is no longer offered. Move it to another plan first.";
const PLAN_STAYS: &str = "The catalog lets no instance leave this plan. Create an instance of \
    the other plan, and move your workloads to it.";

/// What is absent stays as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    pub service_id: Option<String>,
    pub plan_id: Option<String>,
    pub parameters: Option<Parameters>,
    pub names: Names,
    pub maintenance_version: Option<String>,
}

/// All that decides an update, apart from what is stored. The operator's commands have no more.
#[derive(Clone, Copy)]
pub(crate) struct Updater<'a> {
    pub catalog: &'a Catalog,
    pub egress_cidrs: &'a BTreeSet<Ipv4Net>,
    pub caps: Caps<'a>,
}

impl Service {
    /// Returns the operation to poll, unless the update is done.
    pub(crate) async fn update(
        &self,
        id: &InstanceId,
        update: &Update,
        caller: &Caller,
    ) -> Result<Option<OperationId>> {
        let prices = self.prices_for_caps().await;
        let mut writer = self.store.writer().await?;
        let instance = writer.live_instance(id).await?.ok_or(NO_INSTANCE)?;
        if let Some(labels) = rename::new_labels(&instance, update) {
            // A newer release's spec is left alone, and so are its names.
            writer.cluster(&instance.cluster_id).await?;
            rename::rename(&mut writer, id, &instance, &labels, caller).await?;
            writer.commit().await?;
            return Ok(None);
        }
        let location = writer.cluster(&instance.cluster_id).await?.identity.location;
        let caps = self.caps(prices.of(&location.region));
        let updater = Updater { catalog: &self.catalog, egress_cidrs: &self.egress_cidrs, caps };
        updater.begin(writer, id, instance, update, caller).await.map(Some)
    }
}

impl Updater<'_> {
    pub(crate) async fn update(
        self,
        store: &Store,
        id: &InstanceId,
        update: &Update,
        caller: &Caller,
    ) -> Result<OperationId> {
        let mut writer = store.writer().await?;
        let instance = writer.live_instance(id).await?.ok_or(NO_INSTANCE)?;
        self.begin(writer, id, instance, update, caller).await
    }

    async fn begin(
        self,
        mut writer: Writer,
        id: &InstanceId,
        instance: Instance,
        update: &Update,
        caller: &Caller,
    ) -> Result<OperationId> {
        check_changeable(instance.phase)?;
        let cluster = writer.cluster(&instance.cluster_id).await?;
        let task = self.resolve(id, &instance, &cluster, update)?;
        self.check(&mut writer, &instance, &cluster, &task).await?;
        if !caller.can_poll {
            return Err(RequestError::MustPoll);
        }
        if instance.phase == Phase::Updating {
            let running = writer.operation(&instance.operation_id).await?;
            return (running.task == task).then_some(running.id).ok_or(BEING_UPDATED);
        }
        let values = self.changed_values(&instance, &cluster, &task);
        let operation_id = start(&mut writer, id, &instance, task, caller).await?;
        writer.set_changed_values(&operation_id, &values).await?;
        writer.set_latest_operation(id, &operation_id).await?;
        writer.commit().await?;
        tracing::info!(operation_id = operation_id.as_str(), "accepted an update");
        Ok(operation_id)
    }

    /// What the instance's bindings, other instances or a cap rule out.
    pub(crate) async fn check(
        self,
        session: &mut Session,
        instance: &Instance,
        cluster: &StoredCluster,
        task: &Task,
    ) -> Result<()> {
        let (Some(from), Some(to)) = (&cluster.spec, task.update_target()) else {
            return Ok(());
        };
        binding_terms::check_update(session, instance, from, &to.spec).await?;
        let now = &instance.attributes;
        domains::check_free(session, &now.space_guid, &from.domains, &to.spec.domains).await?;
        let plan = self.catalog.service(&now.service_id).and_then(|it| it.plan(&to.plan_id));
        // Another plan's cap holds whatever the instance cost before.
        self.caps.check_plan(plan, Some(from).filter(|_| to.plan_id == now.plan_id), &to.spec)?;
        let before = Some((&instance.cluster_id, from));
        self.caps.check_organization(session, &now.organization_guid, before, &to.spec).await
    }

    /// For the preview and the history.
    pub(crate) fn changed_values(
        self,
        instance: &Instance,
        cluster: &StoredCluster,
        task: &Task,
    ) -> Vec<ChangedValue> {
        let (Some(to), Some(from)) = (task.update_target(), &cluster.spec) else {
            return Vec::new();
        };
        let now = &instance.attributes;
        let service = self.catalog.service(&now.service_id);
        let name_of = |id: &str| {
            let plan = service.and_then(|service| service.plan(id));
            plan.map_or(id, |plan| &plan.name).into()
        };
        let plan = (to.plan_id != now.plan_id).then(|| ChangedValue {
            name: "plan".to_owned(),
            before: name_of(&now.plan_id),
            after: name_of(&to.plan_id),
        });
        plan.into_iter().chain(from.changes_to(&to.spec)).collect()
    }

    /// The update or upgrade that a request comes to. It stores nothing.
    pub(crate) fn resolve(
        self,
        id: &InstanceId,
        instance: &Instance,
        cluster: &StoredCluster,
        update: &Update,
    ) -> Result<Task> {
        let now = &instance.attributes;
        if let Some(other) = &update.service_id
            && *other != now.service_id
        {
            return Err(RequestError::Invalid(format!(
                "service_id is {}, but the instance's is {}.",
                quoted(other),
                quoted(&now.service_id)
            )));
        }
        let plan_id = update.plan_id.as_ref().unwrap_or(&now.plan_id);
        let service = self.catalog.service(&now.service_id);
        let plan = service.and_then(|service| service.plan(plan_id));
        let current = Current {
            parameters: &now.parameters,
            spec: cluster.spec.as_ref().ok_or(NO_INSTANCE)?,
        };
        let moves = *plan_id != now.plan_id;
        if moves && service.is_some_and(|service| !service.lets_leave(&now.plan_id)) {
            return Err(RequestError::Unsupported(PLAN_STAYS.into()));
        }
        let parameters = update.parameters.clone().unwrap_or_default();
        let mut maintenance_version = instance.maintenance_version.clone();
        let revised = match plan {
            None if moves => return Err(RequestError::not_in_catalog("plan_id", plan_id)),
            None => current
                .revise_without_plan(&parameters)
                .filter(|_| update.maintenance_version.is_none())
                .ok_or_else(|| RequestError::Unsupported(PLAN_GONE.into()))?,
            Some(plan) => {
                check_location(plan, &cluster.identity.location, &parameters, moves)?;
                let latest = plan.maintenance_version();
                match &update.maintenance_version {
                    Some(asked) if *asked != latest => {
                        return Err(RequestError::MaintenanceConflict);
                    }
                    None if !moves => {}
                    _ => maintenance_version = Some(latest),
                }
                let context = ProvisionContext {
                    instance_id: id,
                    parent_zone: &cluster.identity.parent_zone,
                    egress_cidrs: self.egress_cidrs,
                };
                let upgrade = maintenance_version != instance.maintenance_version;
                plan.revise(current, &parameters, upgrade, &context)?
            }
        };
        let task = if maintenance_version == instance.maintenance_version {
            Task::Update
        } else {
            Task::Upgrade
        };
        let mut labels = instance.labels.clone();
        labels.extend(update.names.labels());
        Ok(task(Box::new(UpdateTarget {
            plan_id: plan_id.clone(),
            parameters: revised.parameters,
            labels,
            maintenance_version,
            spec: revised.spec,
            set_node_count: revised.set_node_count,
            set_hibernated: revised.set_hibernated,
        })))
    }
}

/// A cluster stays where it is, also once its own plan has other accounts or regions.
fn check_location(plan: &Plan, at: &Location, changes: &Parameters, moves: bool) -> Result<()> {
    let advice = "Create another instance, and move your workloads to it.";
    if let Some(region) = Plan::region_named_in(changes).filter(|it| *it != at.region) {
        return Err(RequestError::Unsupported(format!(
            "region cannot change from {} to {region}. {advice}",
            at.region
        )));
    }
    if moves && !plan.admits(at) {
        return Err(RequestError::Unsupported(format!(
            "The cluster is in {at}, where plan {} has none, and a cluster cannot move. {advice}",
            quoted(&plan.name)
        )));
    }
    Ok(())
}

impl From<Unrevisable> for RequestError {
    fn from(refusal: Unrevisable) -> Self {
        match refusal {
            Unrevisable::Parameters(refusal) => Self::Invalid(refusal.to_string()),
            Unrevisable::Impossible(why) => Self::Unsupported(why),
        }
    }
}

/// Takes the place of work for which no platform waits, such as a repair or a roll of the key.
pub(super) async fn start(
    writer: &mut Writer,
    id: &InstanceId,
    instance: &Instance,
    task: Task,
    caller: &Caller,
) -> Result<OperationId> {
    let why = "Stopped, because another operation was asked for.";
    writer.stop_running_on(&instance.cluster_id, why).await?;
    let operation =
        NewOperation::new(&instance.cluster_id, Some(id), task).requested_by(&caller.identity);
    Ok(writer.add_operation(operation).await?)
}

pub(super) fn check_changeable(phase: Phase) -> Result<()> {
    let unusable = |why: &str| {
        Err(RequestError::Unsupported(format!("The instance cannot be changed, because {why}")))
    };
    match phase {
        Phase::Ready | Phase::Updating => Ok(()),
        Phase::Creating => Err(RequestError::Busy(
            "The instance is still being created. Try again once that has succeeded.",
        )),
        Phase::Deleting | Phase::Deleted => Err(BEING_DELETED),
        Phase::CreateFailed => unusable("creating it failed. Delete it and create it again."),
        Phase::DeleteFailed => unusable("it is partly deleted. Delete it again."),
    }
}
