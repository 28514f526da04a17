//! What setting up is for every account: the policies, and running steps with no journal.

use std::sync::Arc;

use async_trait::async_trait;
use eks_broker_engine::{Attempt, Given, Handle, Journal, JournalError, Preview, Stopped};
use jiff::Timestamp;

use super::Grantee;
use super::policies::{self, Managed};
use crate::aws::{Identity, identity};
use crate::operations::iam_policy::{PoliciesError, PolicyInputs};
use crate::operations::provisioner::Provisioner;
use crate::scope::Stage::{self, Aws, Preflight};
use crate::scope::cluster::Cluster;
use crate::scope::{ClusterScope, Progress, Steps};

/// Stands in the tags where a deployment would, and can be none's name. The broker's policies
/// reach only what has its own, so it cannot touch the parent's key. It is stored data.
const OWNER: (&str, &str) = ("eks-broker:setup", "eks-broker-parent");

pub(super) struct Common {
    pub provisioner: Provisioner,
    pub inputs: Arc<PolicyInputs>,
    pub policies: Vec<Managed>,
}

impl Common {
    /// With no boundary in the settings, it is named after the deployment.
    pub async fn new(
        provisioner: Provisioner,
        mut inputs: PolicyInputs,
    ) -> Result<Self, PoliciesError> {
        let id = identity::of_caller(&provisioner.0.aws).await?;
        inputs.check_caller(&id)?;
        let default = id.arn("iam", "", &format!("policy/{}-boundary", inputs.deployment));
        if inputs.account.is_none() {
            inputs.governance.permissions_boundary.get_or_insert(default);
        }
        let policies = Managed::all(&id, &inputs)?;
        Ok(Self { provisioner, inputs: Arc::new(inputs), policies })
    }

    fn scope(&self) -> ClusterScope {
        self.provisioner.scope(&Cluster {
            deployment: OWNER.0.to_owned(),
            name: OWNER.1.to_owned(),
            ..self.provisioner.cluster_for("")
        })
    }

    pub async fn preview(&self, steps: &Steps) -> (Preview, Vec<String>) {
        let scope = Arc::new(self.scope());
        let look = self.provisioner.dry_run_options(Vec::new());
        let preview = steps.dry_run(scope.clone(), look).await;
        (preview, scope.findings.remarks().into_iter().collect())
    }

    pub async fn run(&self, steps: &Steps, show: impl Show) -> Result<(), Stopped> {
        let options = self.provisioner.run_options(Timestamp::now(), false);
        steps.run(Arc::new(self.scope()), Arc::new(Shown(show)), options).await
    }

    pub fn add_checks(&self, g: &mut Steps) -> Handle<Identity> {
        let identity = g.step(Preflight, "identity", (), identity::caller).handle();
        g.step(Preflight, "policy-names", Given(self.policies.clone()), policies::check_names);
        identity
    }

    /// `first` is what they name or are attached to.
    pub fn add_policies<T: Clone + Send + Sync + 'static>(
        &self,
        g: &mut Steps,
        identity: &Handle<Identity>,
        first: &Handle<T>,
        grantee: Option<&Grantee>,
    ) {
        for policy in &self.policies {
            let inputs = (identity, first, Given(self.inputs.clone()), Given(policy.clone()));
            let name = format!("policy:{}", policy.name);
            let made = g
                .step(Aws, &name, inputs, |cx, (id, _, inputs, policy)| {
                    policies::ensure(cx, (id, inputs, policy))
                })
                .id();
            if let Some(grantee) = grantee.filter(|_| policy.is_the_brokers()) {
                let inputs = (Given(grantee.clone()), Given(policy.clone()));
                g.step(Aws, &format!("attachment:{}", policy.name), inputs, policies::attach)
                    .after([made], "it must exist");
            }
        }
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
