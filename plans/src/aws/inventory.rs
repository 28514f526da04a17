//! What a component uses to list a deployment's resources, by their marks alone.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Filter;
use aws_sdk_kms::types::KeyState;

use super::{KeyKind, iam_role};
use crate::scope::cluster::is_cluster_name;
use crate::scope::tags::{CLUSTER, DEPLOYMENT, NAME};
use crate::scope::{Aws, Optional, Result, Tagged, filter, list_all};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub kind: ResourceKind,
    /// An id, a name or an ARN, as AWS's console would search for it.
    pub id: String,
}

/// Commands print these names, which makes them a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ResourceKind {
    ControlPlane,
    /// A kind that holds tenants' data, by the name that its component gives it.
    #[strum(to_string = "{0}")]
    Data(&'static str),
    Vpc,
    LoadBalancer,
    TargetGroup,
    SecurityGroup,
    ElasticIp,
    InternetGateway,
    LaunchTemplate,
    Zone,
    Delegation,
    Certificate,
    Key,
    Role,
    OidcProvider,
    LogGroup,
    /// No cleanup deletes it.
    RetainedLogGroup,
    /// It stays for as long as a log group.
    LogsKey,
    BackupPlan,
    /// These two stay until the backups in them have expired.
    BackupVault,
    BackupBucket,
}

#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub aws: &'a Aws,
    pub deployment: &'a str,
    pub parent_zone: &'a str,
    pub labels: &'a [&'a str],
}

/// One resource of the deployment.
pub(crate) struct Found {
    pub cluster: String,
    pub resource: Resource,
    pub labels: BTreeMap<String, String>,
}

impl Found {
    pub fn untagged(cluster: &str, kind: ResourceKind, id: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            resource: Resource { kind, id: id.to_owned() },
            labels: BTreeMap::new(),
        }
    }
}

pub(crate) type Listing = Result<Vec<Found>>;

fn kind_of_key(tags: &[aws_sdk_kms::types::Tag]) -> ResourceKind {
    let of_logs = tags.tag(CLUSTER).map(|cluster| format!("{cluster}-{}", KeyKind::Logs));
    if tags.tag(NAME) == of_logs.as_deref() { ResourceKind::LogsKey } else { ResourceKind::Key }
}

impl Search<'_> {
    /// Narrows an EC2 listing to the deployment.
    pub fn filter(self) -> Filter {
        filter(&format!("tag:{DEPLOYMENT}"), [self.deployment])
    }

    /// Reads every key's tags, since one may have no alias yet.
    pub async fn keys(self, kms: &aws_sdk_kms::Client) -> Listing {
        let mut found = Vec::new();
        let request = kms.list_keys().limit(1000);
        for key in list_all!(request).await? {
            let Some(id) = key.key_id() else { continue };
            let request = kms.list_resource_tags().key_id(id);
            if let Some(tags) = list_all!(request).await.unless_hidden()?
            && let Some(ours) = self.ours(kind_of_key(&tags), key.key_arn(), &*tags)
            && let Some(described) = kms.describe_key().key_id(id).send().await.optional()?
            // No more can be done for a key than to schedule its deletion.
            && described.key_metadata
                .is_some_and(|key| key.key_state != Some(KeyState::PendingDeletion))
            {
                found.push(ours);
            }
        }
        Ok(found)
    }

    pub async fn roles(self) -> Listing {
        let mut names = iam_role::names(self.aws).await?;
        names.retain(|name| name.starts_with("k8s-"));
        let roles = iam_role::find_each(self.aws, &names).await?;
        let ours = roles
            .iter()
            .filter_map(|role| self.ours(ResourceKind::Role, Some(&role.role_name), role.tags()));
        Ok(ours.collect())
    }

    /// `None` unless its tags make it this deployment's.
    pub fn ours<'t>(
        self,
        kind: ResourceKind,
        id: Option<&str>,
        tags: impl Tagged<'t>,
    ) -> Option<Found> {
        tags.tag(DEPLOYMENT).filter(|tag| *tag == self.deployment)?;
        let cluster = tags.tag(CLUSTER).filter(|name| is_cluster_name(name))?;
        let label = |key: &&str| Some(((*key).to_owned(), tags.tag(key)?.to_owned()));
        Some(Found {
            labels: self.labels.iter().filter_map(label).collect(),
            ..Found::untagged(cluster, kind, id?)
        })
    }
}
