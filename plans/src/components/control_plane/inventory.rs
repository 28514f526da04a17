//! A deployment's control planes, OIDC providers and log groups.

use super::log_group;
use super::retained_logs::Fate;
use crate::aws::inventory::{Found, Listing, ResourceKind, Search};
use crate::scope::cluster::is_cluster_name;
use crate::scope::{Optional, StepError};

pub(crate) async fn oidc_providers(search: Search<'_>) -> Listing {
    let iam = &search.aws.read.iam;
    let mut found = Vec::new();
    let listed = iam.list_open_id_connect_providers().send().await?;
    for provider in listed.open_id_connect_provider_list() {
        if let Some(arn) = provider.arn().filter(|arn| arn.contains("eks."))
            && let request = iam.get_open_id_connect_provider()
            && let request = request.open_id_connect_provider_arn(arn)
            && let Some(provider) = request.send().await.optional()?
        {
            found.extend(search.ours(ResourceKind::OidcProvider, Some(arn), provider.tags()));
        }
    }
    Ok(found)
}

pub(crate) async fn log_groups(search: Search<'_>) -> Listing {
    let logs = &search.aws.read.logs;
    let mut found = Vec::new();
    let request = logs.describe_log_groups().log_group_name_prefix("/aws/eks/k8s-");
    for group in request.into_paginator().items().send().try_collect().await? {
        // The broker's policy lets it read the tags of no others.
        if let Some(name) = group.log_group_name()
            && name.split('/').nth(3).is_some_and(is_cluster_name)
            && let request = logs.list_tags_for_resource()
            && let request = request.resource_arn(log_group::arn(&group)?)
            && let Some(tagged) = request.send().await.optional()?
        {
            let kind = match Fate::of(tagged.tags()) {
                Fate::GoesWithInstance => ResourceKind::LogGroup,
                Fate::Undecided | Fate::ToBeRetained | Fate::Retained(_) => {
                    ResourceKind::RetainedLogGroup
                }
            };
            found.extend(search.ours(kind, Some(name), tagged.tags()));
        }
    }
    Ok(found)
}

/// By name, since a control plane goes before its role does.
pub(crate) async fn clusters(
    search: Search<'_>,
    names: &[String],
) -> Result<Vec<Found>, StepError> {
    let mut found = Vec::new();
    for name in names {
        let request = search.aws.read.eks.describe_cluster().name(name);
        if let Some(cluster) = request.send().await.optional()?.and_then(|r| r.cluster) {
            found.extend(search.ours(ResourceKind::ControlPlane, Some(name), cluster.tags()));
        }
    }
    Ok(found)
}
