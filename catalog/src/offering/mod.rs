//! Services and their plans, as a platform sees them.

pub(crate) mod reference;
pub(crate) mod schemas;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::message::refusal::quoted;
use crate::pak::Pak;
use crate::pak::error::LoadError;
use crate::parameters::Parameters;
use crate::spec::safeguards::Safeguard;
use crate::spec::terms::Terms;
use crate::spec::{Compute, Pins};
use crate::values::version::KubernetesVersion;

/// Everything that one broker offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) services: Vec<Service>,
    pub(crate) required_env_variables: Vec<String>,
}

impl Catalog {
    /// The catalog that ships in the binary.
    pub fn built_in() -> Result<Self, LoadError> {
        Ok(Pak::built_in()?.catalog)
    }

    /// Reads a built pak, a manifest, or the `manifest.yml` in a folder.
    pub fn load(manifest: &Path) -> Result<Self, LoadError> {
        Ok(Pak::load(manifest)?.catalog)
    }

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
            let (unknown, offered) = (quoted(unknown), offered.join(", "));
            return Err(format!(
                "there is no plan {unknown}. The plans are {offered}"
            ));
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub id: String,
    pub name: String,
    pub description: String,
    pub display_name: String,
    pub bullets: Vec<String>,
    pub free: bool,
    /// Further fields for a marketplace, such as `costs`.
    pub metadata: Parameters,
    /// Whether an instance can leave this plan, if that is not as its service has it.
    pub plan_updateable: Option<bool>,
    /// In seconds: how long a platform is to poll an operation.
    pub maximum_polling_duration: Option<u32>,
    pub minimum_kubernetes_version: Option<KubernetesVersion>,
    /// How many clusters are kept ready. It is none of the terms, so changing it upgrades nothing.
    pub warm_pool: u16,
    pub(crate) compute: ComputeKind,
    pub(crate) terms: Terms,
    /// What teams are told of a parameter, where the pak says it.
    pub(crate) details: BTreeMap<String, String>,
    pub(crate) pins: Pins,
    /// The service's plans of the other compute kind, so that a refusal can point to them.
    pub(crate) alternatives: Vec<String>,
}

/// The deadlines of the slowest chain of steps, with an hour for resolvers to forget an earlier zone.
const UNBLOCKED_CREATE: Duration = Duration::from_hours(4);

impl Plan {
    /// A semantic version that changes with what an upgrade would bring, and not with the release:
    /// after each change, a platform's creates fail until it has fetched the catalog again.
    pub fn maintenance_version(&self) -> String {
        let mut parts = vec![
            json!(self.pins.as_written()),
            json!(self.minimum_kubernetes_version),
            json!(Safeguard::all()),
        ];
        parts.extend((!self.terms.is_empty()).then(|| json!(self.terms)));
        let digest = hex::encode(Sha256::digest(json!(parts).to_string()));
        format!("0.1.0+{digest:.12}")
    }

    /// When `maximum_polling_duration` runs out on a create, Cloud Foundry deletes the instance.
    /// So it must outlast the steps' deadlines, and the time for which a create may be blocked.
    pub fn check_polling_duration(&self, blocked_limit: Duration) -> Result<(), String> {
        let least = (UNBLOCKED_CREATE + blocked_limit).as_secs();
        match self
            .maximum_polling_duration
            .filter(|it| u64::from(*it) < least)
        {
            None => Ok(()),
            Some(seconds) => Err(format!(
                "plan {} has a maximum_polling_duration of {seconds} seconds, after which Cloud \
                 Foundry deletes an instance that is still being created. A create can take {} \
                 hours, and EKS_BROKER_BLOCKED_LIMIT on top. Leave it out, or make it at least {least}",
                quoted(&self.name),
                UNBLOCKED_CREATE.as_secs() / 3600,
            )),
        }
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

/// Where a plan runs its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ComputeKind {
    Fargate,
    #[default]
    ManagedNodes,
}

impl ComputeKind {
    pub(crate) fn of(compute: &Compute) -> Self {
        match compute {
            Compute::Fargate => Self::Fargate,
            Compute::ManagedNodes(_) | Compute::NodePools { .. } => Self::ManagedNodes,
        }
    }
}
