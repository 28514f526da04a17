//! Creating an instance.

use std::time::Duration;

use eks_broker_catalog::{
    ClusterSpec, Parameters, Plan, ProvisionContext, are_from_request, quoted,
};
use tokio::time::Instant;

use super::bind::RECHECK;
use super::restore::Accepted;
use super::{BEING_DELETED, Caller, RequestError, Result, Service, domains, given};
use crate::cloud::placement::{Choice, Rooms};
use crate::model::labels::{self, Names};
use crate::model::{
    Instance, InstanceAttributes, InstanceId, OperationId, Phase, RegionalPrices, Restore, Task,
};
use crate::store::{DomainHolder, NewOperation, Writer};

/// Well within the minute that a platform waits.
const HOLDER_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Provision {
    pub attributes: InstanceAttributes,
    pub names: Names,
    pub maintenance_version: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Provisioned {
    pub dashboard_key: String,
    /// The operation to poll. `None` if the instance is already built.
    pub operation_id: Option<OperationId>,
}

enum Decision {
    Made(Provisioned),
    /// It takes a new cluster, and more must be known of where that fits. Nothing is stored yet.
    NeedsRoom(Box<ClusterSpec>),
}

/// What AWS has said, since no writer may wait for it.
struct Known {
    restore: Option<Accepted>,
    prices: RegionalPrices,
    rooms: Rooms,
}

impl Service {
    pub(crate) async fn provision(
        &self,
        id: &InstanceId,
        request: &Provision,
        caller: &Caller,
    ) -> Result<Provisioned> {
        self.await_a_failed_holder(id, request).await?;
        let is_new = self.store.session().await?.live_instance(id).await?.is_none();
        let restore = match self.plan(&request.attributes) {
            Ok(plan) if is_new => self.check_restore(id, plan, &request.attributes).await?,
            _ => None,
        };
        let prices = self.prices_for_caps().await;
        let plan = self.plan(&request.attributes);
        let locations = plan.map(|plan| plan.locations_for(&request.attributes.parameters));
        let mut known =
            Known { restore, prices, rooms: Rooms::new(&locations.unwrap_or_default()) };
        loop {
            match self.decide(id, request, caller, &known).await? {
                Decision::Made(provisioned) => return Ok(provisioned),
                Decision::NeedsRoom(spec) => known.rooms.ask(&*self.cloud, &spec).await,
            }
        }
    }

    async fn decide(
        &self,
        id: &InstanceId,
        request: &Provision,
        caller: &Caller,
        Known { restore, prices, rooms }: &Known,
    ) -> Result<Decision> {
        let mut attributes = InstanceAttributes {
            parameters: given(&request.attributes.parameters),
            ..request.attributes.clone()
        };
        let mut writer = self.store.writer().await?;
        let existing = writer.live_instance(id).await?;
        // Before the spec is looked at: a repeat stays a repeat after the catalog has changed.
        if let Some(instance) =
            existing.as_ref().filter(|found| is_repeat(&found.attributes, &attributes))
        {
            return Ok(Decision::Made(Provisioned {
                operation_id: repeat(instance, caller)?,
                dashboard_key: writer.dashboard_key(&instance.cluster_id).await?,
            }));
        }
        let plan = self.plan(&attributes)?;
        let maintenance_version = Some(plan.maintenance_version());
        if request.maintenance_version.is_some()
            && request.maintenance_version != maintenance_version
        {
            return Err(RequestError::MaintenanceConflict);
        }
        let spec = match restore {
            Some(restore) => restore.spec.clone(),
            None => self.resolve(id, plan, &request.attributes.parameters)?,
        };
        if existing.is_some() {
            return Err(RequestError::Conflict(
                "An instance with this id exists with another plan, organization, space or parameters.",
            ));
        }
        if !caller.can_poll {
            return Err(RequestError::MustPoll);
        }
        // Its namesake's deletion ended a moment ago, so its backup was not looked for.
        if spec.restore_from.is_some() && restore.is_none() {
            return Err(BEING_DELETED);
        }
        let holders = writer.domain_holders(&spec.subdomain, &self.parent_zone).await?;
        // One that must wait for its name might never get it, so it takes no warm cluster.
        let warm = if holders.is_empty() && restore.is_none() {
            self.find_warm(&mut writer, plan, &request.attributes.parameters).await?
        } else {
            None
        };
        let mut description = check_subdomain(&spec.subdomain, &holders)?;
        let spec = warm.as_ref().map_or(spec, |warm| warm.spec.clone());
        let organization = &attributes.organization_guid;
        self.check_hold(&mut writer, &spec.subdomain, organization).await?;
        domains::check_free(&mut writer, &attributes.space_guid, &[], &spec.domains).await?;
        self.check_limits(&mut writer, organization).await?;
        let location = match (&warm, restore) {
            (Some(warm), _) => warm.location.clone(),
            (None, Some(restore)) => restore.location.clone(),
            (None, None) => match rooms.choose(&mut writer).await? {
                Choice::At(location) => location,
                Choice::Undecided => return Ok(Decision::NeedsRoom(Box::new(spec))),
                // Any other status would have Cloud Foundry delete an instance that never was.
                Choice::NoRoom(why) => {
                    return Err(RequestError::Invalid(format!(
                        "{why} Nothing was built. Try again later, or ask the broker's operator."
                    )));
                }
            },
        };
        let caps = self.caps(prices.of(&location.region));
        caps.check_plan(Some(plan), None, &spec)?;
        caps.check_organization(&mut writer, organization, None, &spec).await?;

        let (cluster_id, from) = match warm {
            Some(warm) => {
                writer.take_from_warm_pool(&warm.cluster_id, &spec.subdomain).await?;
                (warm.cluster_id, Some(Box::new(warm.from)))
            }
            None => {
                (self.add_new_cluster(&mut writer, id, &spec.subdomain, &location).await?, None)
            }
        };
        let restore = match restore {
            Some(accepted) => {
                attributes.parameters = given(&accepted.parameters);
                Some(accepted.begin(&mut writer, caller).await?)
            }
            None => None,
        };
        if let Some(Restore { backup, after: Some(_) }) = &restore {
            description = format!("waiting for the backup {backup}");
        }
        let labels = labels::of_new(id, &attributes, &request.names);
        let task = Task::Provision { spec: Box::new(spec), labels: labels.clone(), from, restore };
        let operation = NewOperation::new(&cluster_id, Some(id), task)
            .description(&description)
            .requested_by(&caller.identity);
        let operation_id = writer.add_operation(operation).await?;
        let instance = Instance {
            cluster_id,
            operation_id,
            attributes,
            labels,
            maintenance_version,
            phase: Phase::Creating,
        };
        writer.add_instance(id, &instance).await?;
        let dashboard_key = writer.dashboard_key(&instance.cluster_id).await?;
        writer.commit().await?;
        tracing::info!(operation_id = instance.operation_id.as_str(), "accepted a provision");
        Ok(Decision::Made(Provisioned { dashboard_key, operation_id: Some(instance.operation_id) }))
    }

    /// Cloud Foundry repeats a failed create as two jobs, in either order: the deletion of the old
    /// instance, and the creation of a new one with the same subdomain.
    async fn await_a_failed_holder(&self, id: &InstanceId, request: &Provision) -> Result<()> {
        let attributes = &request.attributes;
        let spec =
            self.plan(attributes).and_then(|plan| self.resolve(id, plan, &attributes.parameters));
        let Ok(spec) = spec else {
            return Ok(());
        };
        let deadline = Instant::now() + HOLDER_PATIENCE;
        let mut changes = self.store.changes();
        loop {
            let mut session = self.store.session().await?;
            let holders = session.domain_holders(&spec.subdomain, &self.parent_zone).await?;
            if !holders.iter().any(|holder| holder.create_failed)
                || session.live_instance(id).await?.is_some()
                || Instant::now() >= deadline
            {
                return Ok(());
            }
            drop(session);
            changes.wait_at_most(RECHECK).await;
        }
    }

    fn plan(&self, attributes: &InstanceAttributes) -> Result<&Plan> {
        let service = self.catalog.service(&attributes.service_id);
        service
            .ok_or_else(|| RequestError::not_in_catalog("service_id", &attributes.service_id))?
            .plan(&attributes.plan_id)
            .ok_or_else(|| RequestError::not_in_catalog("plan_id", &attributes.plan_id))
    }

    /// The spec that a provision comes to. It stores nothing.
    pub(crate) fn resolve(
        &self,
        instance_id: &str,
        plan: &Plan,
        parameters: &Parameters,
    ) -> Result<ClusterSpec> {
        let context = ProvisionContext {
            instance_id,
            parent_zone: &self.parent_zone,
            egress_cidrs: &self.egress_cidrs,
        };
        plan.resolve(parameters, &context)
            .map_err(|refusal| RequestError::Invalid(refusal.to_string()))
    }

    async fn check_hold(&self, writer: &mut Writer, name: &str, organization: &str) -> Result<()> {
        let zone = &self.parent_zone;
        let hold = writer.held_subdomains().await?.into_iter().find(|held| {
            held.subdomain == name
                && held.parent_zone == *zone
                && held.organization_guid != organization
        });
        let is_anothers = writer.is_anothers_subdomain(name, zone, organization).await?;
        let until = match hold {
            Some(hold) => format!("{:.0}", hold.held_until),
            None if is_anothers => "30 days after its instance is deleted".to_owned(),
            None => return Ok(()),
        };
        Err(RequestError::Invalid(format!(
            "subdomain {} is held for the organization that last had it, until {until}. Choose \
             another, or ask the broker's operator to release it.",
            quoted(name)
        )))
    }

    async fn check_limits(&self, writer: &mut Writer, organization_guid: &str) -> Result<()> {
        for (cap, scope, whose, setting) in [
            (
                self.limits.per_organization,
                Some(organization_guid),
                "This organization",
                "EKS_BROKER_MAX_INSTANCES_PER_ORG",
            ),
            (self.limits.total, None, "This broker", "EKS_BROKER_MAX_INSTANCES"),
        ] {
            if let Some(cap) = cap
                && writer.count_instances(scope).await? >= i64::from(cap)
            {
                return Err(RequestError::Invalid(format!(
                    "{whose} has reached its limit of instances ({cap}), counting failed ones and \
                     those still being deleted. Ask the operator to raise {setting}, or delete one, \
                     which destroys all of its data but its backups."
                )));
            }
        }
        Ok(())
    }
}

fn is_repeat(stored: &InstanceAttributes, request: &InstanceAttributes) -> bool {
    are_from_request(&stored.parameters, &request.parameters)
        && *stored
            == InstanceAttributes { parameters: stored.parameters.clone(), ..request.clone() }
}

/// Returns what the operation says until it starts.
fn check_subdomain(subdomain: &str, holders: &[DomainHolder]) -> Result<String> {
    if let Some(holder) = holders.iter().find(|holder| !holder.being_deleted) {
        let advice = if holder.create_failed {
            ", whose creation failed. Delete that one if it is yours, or choose another"
        } else {
            ". Choose another"
        };
        return Err(RequestError::Invalid(format!(
            "subdomain {} belongs to another instance{advice}.",
            quoted(subdomain)
        )));
    }
    if holders.is_empty() {
        return Ok("waiting to start".to_owned());
    }
    Ok(format!(
        "waiting for the instance that holds the subdomain {} to be deleted",
        quoted(subdomain)
    ))
}

/// Returns the operation to poll, if there is one.
fn repeat(instance: &Instance, caller: &Caller) -> Result<Option<OperationId>> {
    match instance.phase {
        Phase::Ready | Phase::Updating => Ok(None),
        Phase::Creating | Phase::CreateFailed if !caller.can_poll => Err(RequestError::MustPoll),
        // Polling a failed operation tells the sender why it failed.
        Phase::Creating | Phase::CreateFailed => Ok(Some(instance.operation_id.clone())),
        Phase::Deleting => Err(BEING_DELETED),
        Phase::DeleteFailed | Phase::Deleted => Err(RequestError::Conflict(
            "An instance with this id is partly deleted. Delete it again first.",
        )),
    }
}
