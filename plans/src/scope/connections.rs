//! AWS's clients for each account and region.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use aws_credential_types::provider::SharedCredentialsProvider;
use eks_broker_catalog::Location;

use super::accounts::Accounts;
use super::assumed_role::{AssumedRole, NoSession};
use super::clients::{Aws, SetupError, is_govcloud};
use super::error::StepError;
use super::route53_rate::{Route53Ledger, Route53Rate};
use super::settings::Pacing;

pub(crate) struct Connections {
    /// With the broker's own credentials. The parent zone is reached through these.
    pub own: Arc<Aws>,
    /// The broker's own account and region come first.
    pub locations: Vec<Location>,
    /// An account's regions share its session and Route 53's limit.
    sessions: BTreeMap<String, (SharedCredentialsProvider, Route53Rate)>,
    /// Made when they are first needed.
    made: Mutex<HashMap<Location, Arc<Aws>>>,
}

impl Connections {
    /// Reads the AWS SDK's own settings, and makes no call.
    pub async fn from_environment(
        accounts: &Accounts,
        deployment: &str,
        pacing: &Pacing,
    ) -> Result<Self, SetupError> {
        Self::new(Aws::from_environment(pacing).await?, accounts, deployment, pacing)
    }

    pub fn new(
        own: Aws,
        accounts: &Accounts,
        deployment: &str,
        pacing: &Pacing,
    ) -> Result<Self, SetupError> {
        let mut sessions = BTreeMap::new();
        for (name, account) in accounts.iter() {
            if account.is_in_govcloud() != is_govcloud(&own.region) {
                return Err(SetupError::OtherPartition {
                    what: format!("the account {name}"),
                    region: own.region,
                });
            }
            let sts = own.read.sts.clone();
            let role = AssumedRole::new(sts, (name, account), deployment, pacing.poll_interval);
            let rate = Route53Rate::new(name, pacing.route53_rate);
            sessions.insert(name.clone(), (SharedCredentialsProvider::new(role), rate));
        }
        let regions = accounts.regions_of_the_broker(&own.region);
        if let Some(other) = regions.iter().find(|it| is_govcloud(it) != is_govcloud(&own.region)) {
            return Err(SetupError::OtherPartition { what: other.clone(), region: own.region });
        }
        let own_locations = regions.iter().map(|region| Location::in_broker_account(region));
        Ok(Self {
            locations: own_locations.chain(accounts.locations()).collect(),
            own: Arc::new(own),
            sessions,
            made: Mutex::default(),
        })
    }

    /// At a location that the broker does not have, every call fails, and says so.
    pub fn at(&self, location: &Location) -> Arc<Aws> {
        if *location == self.own.location() {
            return self.own.clone();
        }
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        let aws = made.entry(location.clone()).or_insert_with(|| {
            let is_known = self.locations.contains(location);
            Arc::new(match self.sessions.get(&location.account).filter(|_| is_known).cloned() {
                Some((credentials, rate)) => self.own.moved_to(location, credentials, rate),
                None if is_known => self.own.in_region(location),
                None => {
                    let refusal = SharedCredentialsProvider::new(NoSession(self.unknown(location)));
                    self.own.moved_to(location, refusal, self.own.route53_rate.clone())
                }
            })
        });
        aws.clone()
    }

    pub fn share_route53_rate(&self, ledger: &Arc<dyn Route53Ledger>) {
        let others = self.sessions.values().map(|(_, rate)| rate);
        others.chain([&self.own.route53_rate]).for_each(|rate| rate.share_through(ledger.clone()));
    }

    pub fn unknown(&self, location: &Location) -> StepError {
        StepError::needs_operator(if location.is_in_broker_account() {
            format!(
                "this cluster's AWS_REGION is {}, but the broker's is now {}. Run the broker with \
                 the cluster's, or list that under broker_regions in EKS_BROKER_ACCOUNTS.",
                location.region, self.own.region
            )
        } else {
            format!(
                "this cluster is in {location}, which the file in EKS_BROKER_ACCOUNTS does not \
                 list. Put it back there, under that name."
            )
        })
    }
}
