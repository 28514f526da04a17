//! The control plane, what hangs from it, and what is named after it.

use aws_sdk_eks::types::{Cluster, ClusterStatus};

use super::access_entry::{self, PRINCIPAL_ID};
use super::{log_group, oidc};
use crate::aws::ownership::{Found, Link, Purpose, Search, keys};
use crate::aws::{KeyKind, eks_addons, iam_role};
use crate::scope::tags::DEPLOYMENT;
use crate::scope::{Result, Tagged};

pub(crate) fn role_name(arn: Option<&str>) -> Option<String> {
    Some(arn?.rsplit('/').next()?.to_owned())
}

pub(crate) fn control_plane(cluster: &Cluster) -> Found {
    Found {
        uses: Vec::from_iter(role_name(cluster.role_arn())),
        ..Found::of(cluster, Link::InPlace)
    }
}

/// `cluster` is the EKS cluster, if that seems to be ours.
pub(crate) async fn find(search: &Search<'_>, cluster: Option<&Cluster>) -> Result<Vec<Found>> {
    let (parts, roles, providers, logs, secrets_key, logs_key) = tokio::try_join!(
        addons_and_access_entries(search, cluster),
        roles(search),
        oidc_providers(search, cluster),
        log_groups(search),
        keys::find(search, KeyKind::Secrets),
        keys::find(search, KeyKind::Logs),
    )?;
    Ok([parts, roles, providers, logs, secrets_key, logs_key].into_iter().flatten().collect())
}

/// Nothing hangs from a cluster that is not yet made.
pub(crate) fn can_have_parts(cluster: Option<&Cluster>) -> bool {
    let unmade = [Some(ClusterStatus::Creating), Some(ClusterStatus::Pending)];
    cluster.is_some_and(|cluster| !unmade.contains(&cluster.status))
}

/// Those of every component, since each is named after the cluster.
async fn roles(search: &Search<'_>) -> Result<Vec<Found>> {
    let names = iam_role::named_after_the_cluster(search.cx).await?;
    let roles = iam_role::find_each(&search.cx.aws, &names).await?;
    Ok(roles.iter().map(|role| Found::of(role, Link::Namesake)).collect())
}

async fn addons_and_access_entries(
    search: &Search<'_>,
    cluster: Option<&Cluster>,
) -> Result<Vec<Found>> {
    let cx = search.cx;
    let mut found = Vec::new();
    if search.purpose != Purpose::Change || !can_have_parts(cluster) {
        return Ok(found);
    }
    for addon in eks_addons::all(cx).await? {
        found.push(Found {
            uses: Vec::from_iter(role_name(addon.service_account_role_arn())),
            ..Found::of(&addon, Link::None)
        });
    }
    for principal in access_entry::principals(cx).await? {
        if let Some(entry) = access_entry::find(cx, &principal).await? {
            let link = Link::in_place_if(entry.tag(PRINCIPAL_ID).is_some());
            found.push(Found::of(&entry, link));
        }
    }
    Ok(found)
}

async fn oidc_providers(search: &Search<'_>, cluster: Option<&Cluster>) -> Result<Vec<Found>> {
    let mut arns = search.known_like(|id| id.contains(":oidc-provider/"));
    arns.extend(cluster.and_then(provider_arn).filter(|arn| !search.known.contains(arn)));
    let mut found = Vec::new();
    for arn in &arns {
        if let Some(tags) = oidc::tags(&search.cx.aws, arn).await? {
            found.push(Found::new("OIDC provider", oidc::TAGGER, Some(arn), Link::InPlace, &*tags));
        }
    }
    Ok(found)
}

/// Only those that name another deployment, since EKS makes its group again with no tags.
async fn log_groups(search: &Search<'_>) -> Result<Vec<Found>> {
    let cx = search.cx;
    let mut found = Vec::new();
    for group in log_group::all(cx).await? {
        let arn = log_group::arn(&group)?;
        let tags = log_group::tags(&cx.aws, &group).await?;
        let tags = tags.as_ref();
        if tags.tag(DEPLOYMENT).is_some() && !cx.owns(tags) {
            found.push(Found::new("log group", log_group::TAGGER, Some(arn), Link::Namesake, tags));
        }
    }
    Ok(found)
}

fn provider_arn(cluster: &Cluster) -> Option<String> {
    let issuer = cluster.identity()?.oidc()?.issuer()?.trim_start_matches("https://");
    let mut parts = cluster.arn()?.split(':');
    let partition = parts.nth(1)?;
    let account = parts.nth(2)?;
    Some(format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}"))
}
