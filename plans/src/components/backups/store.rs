//! Where one cluster's backups are. The names are stored data.
//!
//! Each ends in a hash of the deployment, and only this account can make it. So the name proves
//! that it is ours, also once the cluster is gone, and IAM can hold the broker to it.

use aws_smithy_types::DateTime;
use jiff::Timestamp;

use crate::aws::identity;
use crate::aws::permissions::ANY_CLUSTER;
use crate::aws::{Identity, Principal, Statement, deny};
use crate::scope::cluster::is_cluster_name;
use crate::scope::{Aws, ClusterScope, Result, digest};

#[derive(Clone, Copy)]
pub(crate) struct BackupStore<'a> {
    pub aws: &'a Aws,
    pub deployment: &'a str,
    pub account: &'a str,
    pub cluster: &'a str,
}

impl<'a> BackupStore<'a> {
    pub fn of(scope: &'a ClusterScope, account: &'a str) -> Self {
        let cluster = &scope.cluster;
        Self { aws: &scope.aws, deployment: &cluster.deployment, account, cluster: &cluster.name }
    }

    pub fn vault(self) -> String {
        vault_name(self.cluster, self.deployment)
    }

    pub fn bucket(self) -> String {
        bucket_name(&self.vault(), self.account, &self.aws.region)
    }
}

/// Asks AWS only if no preflight has stored it.
pub(crate) async fn account(scope: &ClusterScope) -> Result<String> {
    match &scope.cluster.account {
        Some(account) => Ok(account.clone()),
        None => Ok(identity::of_caller(&scope.aws).await?.account),
    }
}

/// The backup plan has this name too.
pub(crate) fn vault_name(cluster: &str, deployment: &str) -> String {
    format!("{cluster}-{}", digest(deployment, 8))
}

/// In S3's namespace for the account and region.
pub(crate) fn bucket_name(vault: &str, account: &str, region: &str) -> String {
    format!("{vault}-{account}-{region}-an")
}

/// The cluster that a vault, a plan or a bucket of the deployment is named after.
pub(crate) fn cluster_of<'a>(name: &'a str, deployment: &str) -> Option<&'a str> {
    let cluster = name.get(..ANY_CLUSTER.len()).filter(|it| is_cluster_name(it))?;
    name.starts_with(&vault_name(cluster, deployment)).then_some(cluster)
}

/// A tenant's pods can have such a role, with whatever rights a plan gives it.
pub(crate) fn deny_clusters_roles(id: &Identity, actions: &[&str]) -> Statement {
    let roles = id.arn("iam", "", &format!("role/*{ANY_CLUSTER}-*"));
    let anyone = deny(actions.iter().copied()).to(Principal::Aws("*".to_owned()));
    anyone.when("ArnLike", "aws:PrincipalArn", [roles])
}

pub(crate) fn timestamp(time: Option<&DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(time?.secs()).ok()
}
