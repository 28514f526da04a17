//! What a deployment has in AWS, found by its marks alone, so that it needs no database.
//!
//! It lists what can outlast the rest of its cluster. What lies in its own VPC or hangs from a
//! control plane goes before those do, and is not listed apart.

mod listings;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::provisioner::Cluster;
use crate::aws::identity;
use crate::components::dns::{delegation, zone};
use crate::scope::aws_errors::Optional;
use crate::scope::clients::Aws;
use crate::scope::error::StepError;
use crate::scope::settings::Pacing;
use crate::scope::tags::{CLUSTER, DEPLOYMENT, Tagged};

/// All that was found of one cluster.
#[derive(Clone, Debug)]
pub struct Holding {
    pub cluster: Cluster,
    pub resources: Vec<Resource>,
    /// The tags that say whose the cluster was. Their values are tenants' text.
    pub labels: BTreeMap<String, String>,
}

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
    FileSystem,
    Volume,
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
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InventoryError(String);

impl Holding {
    /// Every cluster of which anything is left. It changes nothing. `labels` are the tags to read.
    pub async fn find_all(
        deployment: &str,
        parent_zone: &str,
        labels: &[&str],
    ) -> Result<Vec<Self>, InventoryError> {
        let aws = Aws::from_environment(&Pacing::default()).await;
        let search = Search {
            aws: &aws.map_err(|error| InventoryError(error.to_string()))?,
            deployment,
            parent_zone,
            labels,
        };
        (search.run().await).map_err(|fault| InventoryError(fault.message))
    }

    /// Whether all that is left was meant to stay.
    pub fn is_only_retained_logs(&self) -> bool {
        (self.resources.iter()).all(|found| found.kind == ResourceKind::RetainedLogGroup)
    }

    pub fn domain(&self) -> Option<&str> {
        (self
            .ids(ResourceKind::Zone)
            .chain(self.ids(ResourceKind::Delegation)))
        .next()
    }

    /// Why a cleanup from here would do harm: roles and zones show from every region, and a zone
    /// from under every parent, but the rest of the cluster would be out of sight.
    pub fn misplacement(&self) -> Option<String> {
        let (region, parent) = (&self.cluster.region, &self.cluster.parent_zone);
        let here = format!("eks.{region}.");
        if let Some(arn) = (self.ids(ResourceKind::OidcProvider)).find(|arn| !arn.contains(&here)) {
            return Some(format!(
                "its OIDC provider {arn} is not of AWS_REGION {region}"
            ));
        }
        let is_child = |domain: &str| domain.split_once('.').is_some_and(|(_, up)| up == parent);
        let stray = self.ids(ResourceKind::Zone).find(|name| !is_child(name))?;
        Some(format!(
            "its zone {stray} is not directly under AWS_ZONE {parent}"
        ))
    }

    fn ids(&self, kind: ResourceKind) -> impl Iterator<Item = &str> {
        let resources = self
            .resources
            .iter()
            .filter(move |found| found.kind == kind);
        resources.map(|found| &*found.id)
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    aws: &'a Aws,
    deployment: &'a str,
    parent_zone: &'a str,
    labels: &'a [&'a str],
}

/// One resource of the deployment.
struct Found {
    cluster: String,
    resource: Resource,
    labels: BTreeMap<String, String>,
}

impl Found {
    fn untagged(cluster: &str, kind: ResourceKind, id: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            resource: Resource {
                kind,
                id: id.to_owned(),
            },
            labels: BTreeMap::new(),
        }
    }
}

impl Search<'_> {
    async fn run(self) -> Result<Vec<Holding>, StepError> {
        let account = identity::of_caller(self.aws).await?.account;
        let mut found = self.tagged().await?;
        found.extend(self.in_dns(&names(&found)).await?);
        found.extend(self.control_planes(&names(&found)).await?);

        let by_cluster = found.into_iter().into_group_map_by(|f| f.cluster.clone());
        let holdings = by_cluster.into_iter().map(|(name, found)| Holding {
            cluster: Cluster {
                name,
                account: Some(account.clone()),
                region: self.aws.region.clone(),
                parent_zone: self.parent_zone.to_owned(),
                deployment: self.deployment.to_owned(),
            },
            resources: (found.iter().map(|f| f.resource.clone()).sorted().dedup()).collect(),
            labels: found.into_iter().flat_map(|f| f.labels).collect(),
        });
        Ok(holdings.sorted_by_key(|h| h.cluster.name.clone()).collect())
    }

    /// `None` unless its tags make it this deployment's.
    fn ours<'t>(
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

    /// A zone's caller reference proves whose it is, but being a hash it cannot tell. Its comment
    /// can, and so can the cluster's other resources if someone has rewritten that.
    async fn in_dns(self, known: &[String]) -> Result<Vec<Found>, StepError> {
        let mut found = Vec::new();
        for hosted in zone::all(self.aws).await? {
            let domain = hosted.name.trim_end_matches('.');
            if domain == self.parent_zone {
                let parent = zone::id_of(&hosted);
                let claims = delegation::of_deployment(self.aws, &parent, domain, self.deployment);
                for (cluster, domain) in claims.await? {
                    found.push(Found::untagged(&cluster, ResourceKind::Delegation, &domain));
                }
            }
            let comment = hosted.config().and_then(|config| config.comment());
            let named = comment.and_then(|comment| comment.rsplit(' ').next());
            let mut candidates = named.into_iter().chain(known.iter().map(String::as_str));
            let owner = candidates.find(|name| zone::belongs_to(&hosted, self.deployment, name));
            found.extend(owner.map(|name| Found::untagged(name, ResourceKind::Zone, domain)));
        }
        found.retain(|found| is_cluster_name(&found.cluster));
        Ok(found)
    }

    /// By name, since a control plane goes before its role does.
    async fn control_planes(self, names: &[String]) -> Result<Vec<Found>, StepError> {
        let mut found = Vec::new();
        for name in names {
            let request = self.aws.read.eks.describe_cluster().name(name);
            if let Some(cluster) = request.send().await.optional()?.and_then(|r| r.cluster) {
                found.extend(self.ours(ResourceKind::ControlPlane, Some(name), cluster.tags()));
            }
        }
        Ok(found)
    }
}

fn names(found: &[Found]) -> Vec<String> {
    found.iter().map(|f| f.cluster.clone()).unique().collect()
}

/// Whether [`Cloud::cluster_for`](crate::operations::provisioner::Cloud::cluster_for) could have made it.
pub(crate) fn is_cluster_name(name: &str) -> bool {
    name.strip_prefix("k8s-")
        .is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|b| b.is_ascii_hexdigit()))
}
