//! Which accounts and regions a plan's clusters may go to.

use itertools::Itertools;
use serde_json::json;

use super::Catalog;
use super::plan::Plan;
use crate::message::quoted;
use crate::parameters::table::REGION;
use crate::spec::terms::Bound;
use crate::values::Parameters;
use crate::values::location::Location;

impl Catalog {
    /// Gives each plan its share of `all` that the broker has. A pak alone does not know them.
    pub fn locate(&mut self, all: &[Location]) -> Result<(), String> {
        for plan in self.services.iter_mut().flat_map(|service| &mut service.plans) {
            *plan = plan.located(all)?;
        }
        Ok(())
    }

    /// With only the plans that name this account.
    pub fn of_account(&self, account: &str) -> Self {
        let mut own = self.clone();
        for service in &mut own.services {
            service.plans.retain(|plan| plan.accounts.iter().any(|name| name == account));
        }
        own.services.retain(|service| !service.plans.is_empty());
        own
    }
}

impl Plan {
    pub fn located(&self, all: &[Location]) -> Result<Self, String> {
        let name = quoted(&self.name);
        let mut plan = Self { locations: Vec::new(), ..self.clone() };
        for account in &self.accounts {
            let mut own = all.iter().filter(|it| it.account == *account).peekable();
            if own.peek().is_none() {
                let known = all.iter().map(|it| &it.account).unique().join(", ");
                return Err(format!(
                    "plan {name} names the account {account}, and the broker has only {known}. Add \
                     it to the file that EKS_BROKER_ACCOUNTS names, or hide the plan with \
                     EKS_BROKER_HIDDEN_PLANS"
                ));
            }
            plan.locations.extend(own.cloned());
        }
        match plan.region(&Parameters::new()) {
            Some(region) if plan.locations_for(&Parameters::new()).is_empty() => Err(format!(
                "plan {name} has the region {region}, and its accounts have only {}. Change the \
                 plan, or add the region in the file that EKS_BROKER_ACCOUNTS names",
                plan.locations.iter().map(|it| &it.region).unique().join(", ")
            )),
            _ => Ok(plan),
        }
    }

    /// What a request or the plan has chosen, if either has.
    pub fn region(&self, request: &Parameters) -> Option<String> {
        self.reader(request).named(&REGION)
    }

    /// What the request itself gives, if that is a region.
    pub fn region_named_in(request: &Parameters) -> Option<String> {
        REGION.read(request.get(REGION.name)?).ok()
    }

    /// Where a provision's cluster may go, in order of preference.
    pub fn locations_for(&self, request: &Parameters) -> Vec<Location> {
        let region = self.region(request);
        let fits = |it: &&Location| region.as_ref().is_none_or(|region| it.region == *region);
        self.locations.iter().filter(fits).cloned().collect()
    }

    /// Whether some request of this plan could have put a cluster there.
    pub fn admits(&self, location: &Location) -> bool {
        self.accounts.contains(&location.account) && self.admits_region(&location.region)
    }

    fn admits_region(&self, region: &str) -> bool {
        self.terms.fixed.get(REGION.name).is_none_or(|fixed| fixed == region)
            && Bound::admit(self.terms.bounds(REGION.name), &json!(region))
    }

    /// Those that a request can choose. It is empty until the catalog is located.
    pub(crate) fn regions(&self) -> Vec<&str> {
        let regions = self.locations.iter().map(|it| it.region.as_str()).unique();
        regions.filter(|region| self.admits_region(region)).collect()
    }
}
