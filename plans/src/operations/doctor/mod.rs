//! Whether the broker's surroundings are fit for building clusters. It only looks.

mod dns;
mod offers;
mod quotas;
mod rights;

use eks_broker_catalog::{Catalog, Location, Plan};
use futures::StreamExt;
use itertools::Itertools;

use super::provisioner::Provisioner;
use crate::aws::identity;
use crate::components::dns::parent;
use crate::components::kube::helm;
use crate::components::network::existing_vpc;
use crate::scope::StepError;

/// One thing that was checked.
#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    /// `None` for the broker's own account and region, and for what belongs to none.
    pub location: Option<Location>,
    pub verdict: Verdict,
}

#[derive(Debug)]
pub enum Verdict {
    Good(String),
    /// Says what is wrong, and how to fix it.
    Bad(String),
    /// Names the subject that must be fixed first.
    Needs(&'static str),
}

impl Check {
    pub fn new(subject: &'static str, outcome: Result<String, impl ToString>) -> Self {
        let verdict = outcome.map_or_else(|why| Verdict::Bad(why.to_string()), Verdict::Good);
        Self { subject, location: None, verdict }
    }

    pub fn needs(subject: &'static str, other: &'static str) -> Self {
        let verdict = Verdict::Needs(other);
        Self { subject, location: None, verdict }
    }
}

/// The subjects that need the account, in order.
const OF_THE_ACCOUNT: [&str; 8] = [
    "rights",
    "boundary",
    "parent zone",
    "negative TTL",
    "plans",
    "VPC quota",
    "address quota",
    "vCPU quota",
];

const OF_THE_PARENT_ZONE: [&str; 2] = ["parent zone", "negative TTL"];
const LOCATIONS_AT_ONCE: usize = 4;

impl Provisioner {
    /// The subjects of [`Self::check_up_for`] that every catalog has, in order.
    pub fn checks() -> impl Iterator<Item = &'static str> {
        ["identity"].into_iter().chain(OF_THE_ACCOUNT).chain(dns::SUBJECTS).chain(["helm"])
    }

    /// The quotas are held to what the `offered` plans take, and each existing VPC gets a check.
    /// Rights are for the `whole` catalog, since a hidden plan may still have instances.
    pub async fn check_up_for(&self, offered: &Catalog, whole: &Catalog) -> Vec<Check> {
        let (mut checks, dns, helm) =
            tokio::join!(self.account(offered, whole), dns::check(&self.0), helm::version());
        checks.extend(dns);
        checks.push(Check::new("helm", helm));
        let others = self.locations().iter().skip(1);
        let others = others.map(async |location| {
            let own = self.at(location).account(offered, whole).await.into_iter();
            own.map(|check| Check { location: Some(location.clone()), ..check }).collect_vec()
        });
        checks.extend(futures::stream::iter(others).buffered(LOCATIONS_AT_ONCE).concat().await);
        checks
    }

    async fn parent_zone(&self) -> [Check; 2] {
        let [subject, ttl] = OF_THE_PARENT_ZONE;
        let zone = &self.0.settings.parent_zone;
        let parent = parent::signed(&self.0.parent_aws, zone).await;
        let signed = parent.as_ref().map(|it| format!("{zone} ({}) is signed", it.id));
        let negative_ttl = match &parent {
            Ok(parent) => Check::new(ttl, dns::negative_ttl(&self.0, parent).await),
            Err(_) => Check::needs(ttl, subject),
        };
        [Check::new(subject, signed), negative_ttl]
    }

    async fn account(&self, offered: &Catalog, whole: &Catalog) -> Vec<Check> {
        let aws = &self.0.aws;
        let location = aws.location();
        let has_parent_zone = self.locations().first() == Some(&location);
        let id = match identity::of_caller(aws).await {
            Ok(id) => id,
            Err(error) => {
                let advice = if error.is_transient() {
                    ". Check AWS_REGION, AWS_ENDPOINT_URL and the broker's way out to AWS."
                } else {
                    ""
                };
                let failed = Check::new("identity", Err(format!("{error}{advice}")));
                let rest = OF_THE_ACCOUNT
                    .into_iter()
                    .filter(|it| has_parent_zone || !OF_THE_PARENT_ZONE.contains(it))
                    .map(|subject| Check::needs(subject, "identity"));
                return [failed].into_iter().chain(rest).collect();
            }
        };
        let plans: Vec<&Plan> = offered
            .services()
            .iter()
            .flat_map(|it| &it.plans)
            .filter(|plan| plan.admits(&location))
            .collect();
        let who = format!("{} in {}", id.caller_arn, aws.region);
        let mut checks = vec![Check::new("identity", Ok::<_, StepError>(who))];
        checks.extend(rights::check(&self.0, &id, whole).await);

        if has_parent_zone {
            checks.extend(self.parent_zone().await);
        }

        let (buildable, vcpus) = offers::check(self, &plans).await;
        checks.push(buildable);
        checks.extend(quotas::check(self, &plans, vcpus).await);
        if self.locations().len() > 1 {
            checks.extend(quotas::check_for_placement(aws, plans.len().min(1)).await);
        }

        let networks = plans.iter().map(|it| (it.network(), it.ip_family(), it.needs_nat64()));
        for (network, family, needs_nat64) in networks.unique() {
            if let Some(named) = network.existing() {
                let fit =
                    existing_vpc::inspect(aws, named, &network, family, needs_nat64, true).await;
                let fit = fit.map(|_| format!("{} is fit for one more cluster", named.vpc_id));
                checks.push(Check::new("existing VPC", fit));
            }
        }
        checks
    }
}
