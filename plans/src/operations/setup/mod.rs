//! Preparing an account, with an administrator's rights: the signed parent zone, the broker's
//! policies and its roles' boundaries. It keeps no journal, since each step finds what it made.

mod parent_zone;
mod policies;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use eks_broker_catalog::Catalog;
use eks_broker_dnssec::Chain;
use eks_broker_engine::{Attempt, Given, Handle, Journal, JournalError, Preview, Stopped};
use jiff::Timestamp;

use self::policies::Managed;
use super::iam_policy::{Policies, PoliciesError};
use super::provisioner::Provisioner;
use crate::aws::{KeyArn, identity};
use crate::components::dns::Zone;
use crate::components::dns::signing::Ds;
use crate::scope::Stage::{self, Aws, Preflight};
use crate::scope::cluster::Cluster;
use crate::scope::{ClusterScope, Governance, Progress, Steps};

/// Stands in the tags where a deployment would, and can be none's name. The broker's policies
/// reach only what has its own, so it cannot touch the parent's key. It is stored data.
const OWNER: (&str, &str) = ("eks-broker:setup", "eks-broker-parent");

/// The broker's IAM principal, by its name.
#[derive(Clone, Debug, strum::Display)]
pub enum Grantee {
    #[strum(to_string = "role {0}")]
    Role(String),
    #[strum(to_string = "user {0}")]
    User(String),
}

pub struct Setup {
    provisioner: Provisioner,
    wanted: Arc<Wanted>,
    policies: Vec<Managed>,
    grantee: Option<Grantee>,
}

/// What the documents are made from.
struct Wanted {
    governance: Governance,
    catalog: Catalog,
}

impl Setup {
    /// With no boundary in the settings, it is named after the deployment.
    pub async fn new(
        provisioner: Provisioner,
        catalog: Catalog,
        grantee: Option<Grantee>,
    ) -> Result<Self, PoliciesError> {
        let id = identity::of_caller(&provisioner.0.aws).await?;
        let settings = &provisioner.0.settings;
        let mut governance = settings.governance.clone();
        let default = id.arn("iam", "", &format!("policy/{}-boundary", settings.deployment));
        let boundary = governance.permissions_boundary.get_or_insert(default).clone();
        id.check_boundary("EKS_BROKER_PERMISSIONS_BOUNDARY", &boundary)?;
        let mut policies = Managed::beside(&id, &settings.deployment, &boundary);
        let of_workloads = governance.boundary_of_workloads();
        if let Some(arn) = of_workloads.filter(|_| !catalog.workload_identities().is_empty()) {
            id.check_boundary("EKS_BROKER_WORKLOAD_BOUNDARY", &arn)?;
            let name = Policies::WORKLOAD_BOUNDARY;
            policies.push(Managed { name, arn });
        }
        Ok(Self {
            wanted: Arc::new(Wanted { governance, catalog }),
            provisioner,
            policies,
            grantee,
        })
    }

    /// Each document's name, as `iam-policy` has it, and its ARN.
    pub fn policies(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.policies.iter().map(|it| (it.name, it.arn.as_str()))
    }

    /// Also gives remarks on what it would leave alone.
    pub async fn preview(&self) -> (Preview, Vec<String>) {
        let scope = Arc::new(self.scope());
        let look = self.provisioner.dry_run_options(Vec::new());
        let preview = self.all_steps(true).0.dry_run(scope.clone(), look).await;
        (preview, scope.findings.remarks().into_iter().collect())
    }

    /// Makes all but the signing, which needs the zone to be delegated. Gives its name servers.
    pub async fn prepare(&self, show: impl Show) -> Result<Vec<String>, Stopped> {
        let mut g = Steps::new();
        let (zone, _) = self.add_preparation(&mut g);
        let zone = self.run(&g, &zone, show).await?;
        Ok(zone.name_servers.into_iter().collect())
    }

    /// Gives the value of the DS record. Unless it `waits`, it fails while the zone is not delegated.
    pub async fn sign(&self, waits: bool, show: impl Show) -> Result<String, Stopped> {
        let (g, ds) = self.all_steps(waits);
        Ok(self.run(&g, &ds, show).await?.0)
    }

    async fn run<T: Clone>(
        &self,
        steps: &Steps,
        output: &Handle<T>,
        show: impl Show,
    ) -> Result<T, Stopped> {
        let options = self.provisioner.run_options(Timestamp::now(), false);
        steps.run(Arc::new(self.scope()), Arc::new(Shown(show)), options).await?;
        output.get().cloned().ok_or_else(|| Stopped::Failed("a step did not finish".to_owned()))
    }

    pub async fn chain_of_trust(&self) -> Chain {
        let environment = &self.provisioner.0;
        environment.validator.check_zone(&environment.settings.parent_zone).await
    }

    fn scope(&self) -> ClusterScope {
        self.provisioner.scope(&Cluster {
            deployment: OWNER.0.to_owned(),
            name: OWNER.1.to_owned(),
            ..self.provisioner.cluster_for("")
        })
    }

    fn all_steps(&self, waits: bool) -> (Steps, Handle<Ds>) {
        let mut g = Steps::new();
        let (zone, key) = self.add_preparation(&mut g);
        let ds = g.step(Aws, "signing", (&zone, &key, Given(waits)), parent_zone::sign);
        let ds = ds.deadline(Duration::from_mins(12)).handle();
        (g, ds)
    }

    fn add_preparation(&self, g: &mut Steps) -> (Handle<Zone>, Handle<KeyArn>) {
        let identity = g.step(Preflight, "identity", (), identity::caller).handle();
        let all = Given(self.policies.clone());
        g.step(Preflight, "policy-names", all, policies::check_names);
        if let Some(grantee) = &self.grantee {
            g.step(Preflight, "principal", Given(grantee.clone()), policies::check_grantee);
        }

        let zone = g.step(Aws, "parent-zone", (), parent_zone::ensure).handle();
        g.step(Aws, "negative-ttl", &zone, parent_zone::shorten_negative_ttl);
        let key = g.step(Aws, "dnssec-key", (&identity, &zone), parent_zone::key).handle();

        for policy in &self.policies {
            let inputs = (&identity, &zone, Given(self.wanted.clone()), Given(policy.clone()));
            let name = format!("policy:{}", policy.name);
            let made = g.step(Aws, &name, inputs, policies::ensure).id();
            if let Some(grantee) = self.grantee.clone().filter(|_| policy.is_the_brokers()) {
                let inputs = (Given(grantee), Given(policy.clone()));
                g.step(Aws, &format!("attachment:{}", policy.name), inputs, policies::attach)
                    .after([made], "it must exist");
            }
        }
        (zone, key)
    }
}

/// Is told of each change in progress.
pub trait Show: Fn(&Progress) + Send + Sync + 'static {}

impl<F: Fn(&Progress) + Send + Sync + 'static> Show for F {}

/// Stores nothing, and passes progress on.
struct Shown<F>(F);

#[async_trait]
impl<F: Show> Journal<Stage> for Shown<F> {
    async fn attempts(&self) -> Result<Vec<Attempt>, JournalError> {
        Ok(Vec::new())
    }

    async fn record(&self, _: &Attempt) -> Result<(), JournalError> {
        Ok(())
    }

    async fn report(&self, progress: &Progress) -> Result<(), JournalError> {
        (self.0)(progress);
        Ok(())
    }
}
