//! One plan of a service.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::message::quoted;
use crate::parameters::plan_table;
use crate::parameters::reader::{PlanNames, Reader};
use crate::plan_settings::compute::ComputeKind;
use crate::plan_settings::costs::Cost;
use crate::plan_settings::ip_family::IpFamily;
use crate::plan_settings::network::Network;
use crate::plan_settings::workload_identities::WorkloadIdentity;
use crate::spec::pins::Pins;
use crate::spec::safeguards::Safeguard;
use crate::spec::terms::Terms;
use crate::values::Parameters;
use crate::values::location::Location;
use crate::values::version::KubernetesVersion;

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
    /// By name, in order of preference. They are none of the terms, since no cluster moves.
    pub accounts: Vec<String>,
    /// Each region of each of those. It is empty until [`Catalog::locate`](super::Catalog::locate).
    pub(crate) locations: Vec<Location>,
    /// How many clusters are kept ready. It is none of the terms, so changing it upgrades nothing.
    pub warm_pool: u16,
    /// In US dollars. It is none of the terms either.
    pub max_monthly_cost: Option<u32>,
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
    pub(crate) fn reader<'a>(&'a self, given: &'a Parameters) -> Reader<'a> {
        let names = PlanNames { name: &self.name, alternatives: &self.alternatives };
        Reader::for_provision(given, &self.terms, self.compute, names)
    }

    /// The author's own, which take the place of an estimate. `None` if Cloud Foundry shows none.
    pub fn own_costs(&self) -> Option<Vec<Cost>> {
        let costs = Vec::<Cost>::deserialize(self.metadata.get("costs")?).ok()?;
        costs.iter().all(Cost::is_shown).then_some(costs)
    }

    /// That of every instance, since no parameter has a say in it.
    pub fn ip_family(&self) -> IpFamily {
        self.reader(&Parameters::new()).value(&plan_table::IP_FAMILY)
    }

    /// Whether its pods reach IPv4 hosts through a NAT gateway's translation.
    pub fn needs_nat64(&self) -> bool {
        self.ip_family() == IpFamily::Ipv6 && self.compute == ComputeKind::ManagedNodes
    }

    /// That of every instance, since no parameter has a say in it.
    pub fn network(&self) -> Network {
        let setting = self.reader(&Parameters::new()).named(&plan_table::NETWORK);
        setting.and_then(|setting| setting.read().ok()).unwrap_or_default()
    }

    pub fn workload_identities(&self) -> Vec<WorkloadIdentity> {
        let named = self.reader(&Parameters::new()).named(&plan_table::WORKLOAD_IDENTITIES);
        named.unwrap_or_default()
    }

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
        match self.maximum_polling_duration.filter(|it| u64::from(*it) < least) {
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
