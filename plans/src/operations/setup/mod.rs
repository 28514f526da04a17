//! Preparing an account, with an administrator's rights: the signed parent zone, the broker's
//! policies and its roles' boundaries. It keeps no journal, since each step finds what it made.

mod account;
mod common;
mod parent_zone;
mod policies;

use std::time::Duration;

use eks_broker_dnssec::Chain;
use eks_broker_engine::{Given, Handle, Preview, Stopped};

pub use self::account::AccountSetup;
use self::common::Common;
pub use self::common::Show;
use super::iam_policy::{PoliciesError, PolicyInputs};
use super::provisioner::Provisioner;
use crate::aws::KeyArn;
use crate::components::dns::Zone;
use crate::components::dns::signing::Ds;
use crate::scope::Stage::{Aws, Preflight};
use crate::scope::Steps;

/// The broker's IAM principal, by its name.
#[derive(Clone, Debug, strum::Display)]
pub enum Grantee {
    #[strum(to_string = "role {0}")]
    Role(String),
    #[strum(to_string = "user {0}")]
    User(String),
}

/// For the broker's own account.
pub struct Setup {
    common: Common,
    grantee: Option<Grantee>,
}

fn output<T: Clone>(of: &Handle<T>) -> Result<T, Stopped> {
    of.get().cloned().ok_or_else(|| Stopped::Failed("a step did not finish".to_owned()))
}

impl Setup {
    pub async fn new(
        provisioner: Provisioner,
        inputs: PolicyInputs,
        grantee: Option<Grantee>,
    ) -> Result<Self, PoliciesError> {
        Ok(Self { common: Common::new(provisioner, inputs).await?, grantee })
    }

    /// Each document's name, as `iam-policy` has it, and its ARN.
    pub fn policies(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.common.policies.iter().map(|it| (it.name, it.arn.as_str()))
    }

    /// Also gives remarks on what it would leave alone.
    pub async fn preview(&self) -> (Preview, Vec<String>) {
        self.common.preview(&self.all_steps(true).0).await
    }

    /// Makes all but the signing, which needs the zone to be delegated. Gives its name servers.
    pub async fn prepare(&self, show: impl Show) -> Result<Vec<String>, Stopped> {
        let mut g = Steps::new();
        let (zone, _) = self.add_preparation(&mut g);
        self.common.run(&g, show).await?;
        let zone = output(&zone)?;
        Ok(zone.name_servers.into_iter().collect())
    }

    /// Gives the value of the DS record. Unless it `waits`, it fails while the zone is not delegated.
    pub async fn sign(&self, waits: bool, show: impl Show) -> Result<String, Stopped> {
        let (g, ds) = self.all_steps(waits);
        self.common.run(&g, show).await?;
        Ok(output(&ds)?.0)
    }

    pub async fn chain_of_trust(&self) -> Chain {
        let environment = &self.common.provisioner.0;
        environment.validator.check_zone(&environment.settings.parent_zone).await
    }

    fn all_steps(&self, waits: bool) -> (Steps, Handle<Ds>) {
        let mut g = Steps::new();
        let (zone, key) = self.add_preparation(&mut g);
        let ds = g.step(Aws, "signing", (&zone, &key, Given(waits)), parent_zone::sign);
        let ds = ds.deadline(Duration::from_mins(12)).handle();
        (g, ds)
    }

    fn add_preparation(&self, g: &mut Steps) -> (Handle<Zone>, Handle<KeyArn>) {
        let identity = self.common.add_checks(g);
        if let Some(grantee) = &self.grantee {
            g.step(Preflight, "principal", Given(grantee.clone()), policies::check_grantee);
        }

        let zone = g.step(Aws, "parent-zone", (), parent_zone::ensure).handle();
        g.step(Aws, "negative-ttl", &zone, parent_zone::shorten_negative_ttl);
        let key = g.step(Aws, "dnssec-key", (&identity, &zone), parent_zone::key).handle();

        // The documents name the zone by its id.
        self.common.add_policies(g, &identity, &zone, self.grantee.as_ref());
        (zone, key)
    }
}
