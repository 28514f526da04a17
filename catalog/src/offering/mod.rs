//! Services and their plans, as a platform sees them.

mod locations;
pub(crate) mod plan;
pub(crate) mod reference;
mod schemas;

use crate::message::quoted;
use crate::plan_settings::workload_identities::WorkloadIdentity;
use crate::values::Parameters;
use plan::Plan;

/// Everything that one broker offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) services: Vec<Service>,
    pub(crate) required_env_variables: Vec<String>,
}

impl Catalog {
    pub fn services(&self) -> &[Service] {
        &self.services
    }

    pub fn service(&self, id: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.id == id)
    }

    /// Stops offering the plans of these names, and any service that has no other.
    pub fn hide_plans(&mut self, names: &[&str]) -> Result<(), String> {
        let plans = self.services.iter().flat_map(|service| &service.plans);
        let offered: Vec<_> = plans.map(|plan| plan.name.as_str()).collect();
        if let Some(unknown) = names.iter().find(|name| !offered.contains(name)) {
            let unknown = quoted(unknown);
            let offered = offered.join(", ");
            return Err(format!("there is no plan {unknown}. The plans are {offered}"));
        }
        if offered.iter().all(|name| names.contains(name)) {
            return Err("no plan would be left. Leave at least one out of the list".to_owned());
        }
        let shown = |name: &String| !names.contains(&name.as_str());
        for service in &mut self.services {
            service.plans.retain(|plan| shown(&plan.name));
            let is_offered = |id: &str| service.plans.iter().any(|plan| plan.id == id);
            service.examples.retain(|one| is_offered(&one.plan_id));
            for plan in &mut service.plans {
                plan.alternatives.retain(shown);
            }
        }
        self.services.retain(|service| !service.plans.is_empty());
        Ok(())
    }

    /// Those of every plan.
    pub fn workload_identities(&self) -> Vec<WorkloadIdentity> {
        let plans = self.services.iter().flat_map(|s| &s.plans);
        plans.flat_map(Plan::workload_identities).collect()
    }

    /// The settings without which the manifest says that the broker must not start.
    pub fn required_env_variables(&self) -> &[String] {
        &self.required_env_variables
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    pub id: String,
    pub name: String,
    pub description: String,
    pub display_name: String,
    pub provider_display_name: Option<String>,
    pub image_url: Option<String>,
    pub documentation_url: Option<String>,
    pub support_url: Option<String>,
    pub tags: Vec<String>,
    /// Whether an instance can move to another plan.
    pub plan_updateable: bool,
    /// Never empty.
    pub plans: Vec<Plan>,
    pub examples: Vec<Example>,
}

impl Service {
    pub fn plan(&self, id: &str) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.id == id)
    }

    /// Whether an instance of this plan can move to another.
    pub fn lets_leave(&self, plan_id: &str) -> bool {
        let own = self.plan(plan_id).and_then(|plan| plan.plan_updateable);
        own.unwrap_or(self.plan_updateable)
    }
}

/// A request that works, from a service definition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Example {
    pub name: String,
    pub description: String,
    /// Of one of its service's plans.
    pub plan_id: String,
    pub provision_params: Parameters,
    /// `None` if the example makes no binding.
    pub bind_params: Option<Parameters>,
    pub bind_can_fail: bool,
}
