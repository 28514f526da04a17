//! A deployment's control planes, OIDC providers and log groups.

use super::retained_logs::Fate;
use super::{log_group, oidc};
use crate::aws::ResourceKind;
use crate::aws::inventory::{Listing, Search};
use crate::scope::Optional;
use crate::scope::cluster::is_cluster_name;

pub(crate) async fn oidc_providers(search: Search<'_>) -> Listing {
    let mut found = Vec::new();
    for (arn, tags) in oidc::all(search.aws).await? {
        found.extend(search.ours(ResourceKind::OidcProvider, Some(&arn), &*tags));
    }
    Ok(found)
}

pub(crate) async fn log_groups(search: Search<'_>) -> Listing {
    let mut found = Vec::new();
    for group in log_group::find(search.aws, "/aws/eks/k8s-").await? {
        // The broker's policy lets it read the tags of no others.
        if let Some(name) = group.log_group_name()
            && name.split('/').nth(3).is_some_and(is_cluster_name)
            && let Some(tags) = log_group::tags(search.aws, &group).await?
        {
            let kind = match Fate::of(Some(&tags)) {
                Fate::GoesWithInstance => ResourceKind::LogGroup,
                Fate::Undecided | Fate::ToBeRetained | Fate::Retained(_) => {
                    ResourceKind::RetainedLogGroup
                }
            };
            found.extend(search.ours(kind, Some(name), Some(&tags)));
        }
    }
    Ok(found)
}

/// By name, since a control plane goes before its role does.
pub(crate) async fn clusters(search: Search<'_>, names: &[String]) -> Listing {
    let mut found = Vec::new();
    for name in names {
        let request = search.aws.read.eks.describe_cluster().name(name);
        if let Some(cluster) = request.send().await.optional()?.and_then(|r| r.cluster) {
            found.extend(search.ours(ResourceKind::ControlPlane, Some(name), cluster.tags()));
        }
    }
    Ok(found)
}
