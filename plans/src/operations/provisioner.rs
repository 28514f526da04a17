//! The crate's front door: operations on a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use eks_broker_catalog::Location;
use eks_broker_dnssec::Validator;
use eks_broker_engine::{Destruction, RunOptions, Stopped};
use jiff::Timestamp;

use super::hibernation::remaining_graphs;
use super::messages::nothing_was_built;
use super::{backups, graphs};
use crate::components::backups::BackupSource;
use crate::scope::attribution::CURRENT_CLUSTER;
use crate::scope::clients::SetupError;
use crate::scope::cluster::Cluster;
use crate::scope::connections::Connections;
use crate::scope::route53_rate::Route53Ledger;
use crate::scope::{
    BackupKind, ClusterJournal, ClusterScope, Environment, Settings, Steps, Target, digest,
};

/// An operation goes to its cluster's location. What has no cluster acts on the provisioner's own,
/// which [`Self::at`] chooses.
#[derive(Clone)]
pub struct Provisioner(pub(crate) Arc<Environment>);

/// One claim on an operation.
pub struct Run {
    pub cluster: Cluster,
    pub requested_at: Timestamp,
    pub journal: Arc<dyn ClusterJournal>,
}

impl Run {
    pub(crate) async fn walk(
        &self,
        steps: &Steps,
        scope: ClusterScope,
        options: RunOptions,
    ) -> Result<(), Stopped> {
        let running = steps.run(Arc::new(scope), self.journal.clone(), options);
        CURRENT_CLUSTER.scope(self.cluster.name.clone(), running).await
    }
}

impl Provisioner {
    /// Reads the AWS SDK's own settings, and makes no call.
    pub async fn new(settings: Settings, validator: Validator) -> Result<Self, SetupError> {
        let Settings { accounts, deployment, pacing, .. } = &settings;
        let connections = Connections::from_environment(accounts, deployment, pacing).await?;
        Ok(Self(Arc::new(Environment::new(settings, connections, validator))))
    }

    pub fn at(&self, location: &Location) -> Self {
        Self(self.0.at(location))
    }

    /// All that the broker has, with its own account and region first.
    pub fn locations(&self) -> &[Location] {
        self.0.locations()
    }

    /// Why clusters that were made there, in the account of that id, are out of the broker's reach.
    pub fn why_out_of_reach(&self, at: &Location, account_id: &str) -> Option<String> {
        if !self.locations().contains(at) {
            return Some(self.0.connections.unknown(at).message);
        }
        self.0.settings.accounts.why_repointed(&at.account, account_id)
    }

    /// From now on the rate is that of every process that has this `ledger`.
    pub fn share_route53_rate(&self, ledger: &Arc<dyn Route53Ledger>) {
        self.0.connections.share_route53_rate(ledger);
    }

    pub fn cluster_for(&self, instance_id: &str) -> Cluster {
        Cluster {
            name: format!("k8s-{}", digest(instance_id, 16)),
            location: self.0.aws.location(),
            account: None,
            parent_zone: self.0.settings.parent_zone.clone(),
            deployment: self.0.settings.deployment.clone(),
        }
    }

    /// Makes the cluster match `target` and returns the message for its owner. Drop the future
    /// to stop, and call again to resume.
    pub async fn provision(&self, run: Run, target: &Target) -> Result<String, Stopped> {
        let mut remarks = BTreeSet::new();
        for steps in remaining_graphs(&run, None, &target.spec).await? {
            let scope = self.scope(&run.cluster).aiming_at(target);
            let findings = scope.findings.clone();
            self.run(&steps, &run, scope).await?;
            remarks.extend(findings.remarks());
        }
        Ok(self.ready_message(&run.cluster, &target.spec, remarks).await)
    }

    /// Removes all that the cluster owns, and returns the message for its owner, which names
    /// whatever stays. It needs no spec and no Kubernetes API. With a `source`, a last backup
    /// comes first.
    pub async fn deprovision(
        &self,
        run: Run,
        source: Option<&BackupSource>,
    ) -> Result<String, Stopped> {
        let mut scope = self.scope(&run.cluster).tearing_down();
        if let Some(source) = source {
            scope = scope.tagging_as(&source.labels, source.spec.as_ref());
        }
        if run.cluster.account.is_none() {
            return Ok(nothing_was_built(&scope).await);
        }
        let findings = scope.findings.clone();
        let order = source.map(|source| backups::order(BackupKind::Final, source, &run));
        self.run(&graphs::deprovision(order.filter(|it| it.days > 0)), &run, scope).await?;
        let mut message = "The cluster and its zone are deleted.".to_owned();
        message.extend(findings.remarks().iter().flat_map(|remark| [" ", remark]));
        message.extend(self.retained_logs_notice(&run.cluster).await);
        let left = findings.left().join(", ");
        if !left.is_empty() {
            message +=
                &format!(" These are named after it but are not the broker's, and stay: {left}.");
        }
        Ok(message)
    }

    async fn run(&self, steps: &Steps, run: &Run, scope: ClusterScope) -> Result<(), Stopped> {
        let options = self.run_options(run.requested_at, run.cluster.account.is_some());
        run.walk(steps, scope, options).await
    }

    pub(crate) fn run_options(&self, requested_at: Timestamp, begun: bool) -> RunOptions {
        let pacing = &self.0.settings.pacing;
        RunOptions {
            poll_interval: pacing.poll_interval,
            settle_time: pacing.settle_time,
            blocked_limit: pacing.blocked_limit,
            requested_at,
            begun,
            destruction: Destruction::Allowed,
        }
    }

    pub(crate) fn scope(&self, cluster: &Cluster) -> ClusterScope {
        ClusterScope::new(&self.0, cluster)
    }
}
