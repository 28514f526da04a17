//! What a deployment has in AWS, found by its marks alone, so that it needs no database.
//!
//! It lists what can outlast the rest of its cluster. What lies in its own VPC or hangs from a
//! control plane goes before those do, and is not listed apart.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use eks_broker_catalog::{Location, quoted};
use futures::StreamExt;
use itertools::Itertools;

use crate::aws::inventory::{Found, Resource, Search};
use crate::aws::{ResourceKind, identity};
use crate::components;
use crate::components::backups::role;
use crate::components::dns::delegation;
use crate::scope::accounts::Accounts;
use crate::scope::cluster::{Cluster, is_cluster_name};
use crate::scope::connections::Connections;
use crate::scope::{Pacing, Result};

const LOCATIONS_AT_ONCE: usize = 4;

/// All that was found of one cluster.
#[derive(Clone, Debug)]
pub struct Holding {
    pub cluster: Cluster,
    pub resources: Vec<Resource>,
    /// The tags that say whose the cluster was. Their values are tenants' text.
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InventoryError(String);

/// What a deployment has in all of its accounts.
pub struct Inventory {
    /// Every cluster of which anything is left, once for each account that has some of it.
    pub holdings: Vec<Holding>,
    /// The locations whose clusters are missing from those, each with the reason.
    pub unread: Vec<(Location, String)>,
}

impl Inventory {
    /// It changes nothing. `labels` are the tags to read, and `only` names the one account to
    /// read. It fails if the parent zone cannot be read, or the broker's own account and region.
    pub async fn take(
        accounts: &Accounts,
        deployment: &str,
        parent_zone: &str,
        labels: &[&str],
        only: Option<&str>,
    ) -> Result<Self, InventoryError> {
        let connections =
            Connections::from_environment(accounts, deployment, &Pacing::default()).await;
        let connections = connections.map_err(|error| InventoryError(error.to_string()))?;
        let is_wanted = |account: &str| only.is_none_or(|name| name == account);
        let locations = connections.locations.iter().filter(|at| is_wanted(&at.account));
        if let (Some(name), None) = (only, locations.clone().next()) {
            return Err(InventoryError(format!(
                "EKS_BROKER_ACCOUNTS has no account {}",
                quoted(name)
            )));
        }
        let delegated = delegation::of_deployment(&connections.own, parent_zone, deployment).await;
        let delegated = delegated.map_err(|error| InventoryError(error.message))?;
        let searches = locations.map(async |location| {
            let search = Search { aws: &connections.at(location), deployment, parent_zone, labels };
            let account_id = accounts.id_of(&location.account);
            let own = delegated.iter().filter(|it| {
                it.account_id.as_deref() == account_id && is_cluster_name(&it.cluster)
            });
            let own =
                own.map(|it| Found::untagged(&it.cluster, ResourceKind::Delegation, &it.domain));
            (location.clone(), holdings(search, own.collect()).await)
        });
        let found: Vec<_> =
            futures::stream::iter(searches).buffered(LOCATIONS_AT_ONCE).collect().await;
        let mut all = Self { holdings: Vec::new(), unread: Vec::new() };
        let mut seen = Vec::new();
        for (location, found) in found {
            match found {
                Ok(holdings) => seen.extend(holdings),
                Err(error) if location == connections.own.location() => {
                    return Err(InventoryError(error.message));
                }
                Err(error) => all.unread.push((location, error.message)),
            }
        }
        let unlisted = delegation::unlisted_accounts(&delegated, accounts).into_iter();
        for (account, why) in unlisted.filter(|(account, _)| is_wanted(account)) {
            all.unread.push((Location { account, region: "any region".to_owned() }, why));
        }
        all.holdings = once_for_each_account(seen);
        Ok(all)
    }

    /// Whether the cluster may be in a region that could not be read, since its roles and zone
    /// show from the account's others.
    pub fn may_lack_part_of(&self, holding: &Holding) -> bool {
        let account = &holding.cluster.location.account;
        self.unread.iter().any(|(location, _)| location.account == *account)
            && holding.ids(ResourceKind::ControlPlane).next().is_none()
    }
}

fn may_be_retained(kind: ResourceKind) -> bool {
    use ResourceKind::{BackupBucket, BackupVault, Key, LogsKey, RetainedLogGroup};
    matches!(kind, BackupBucket | BackupVault | Key | LogsKey | RetainedLogGroup)
}

/// Roles, zones and their keys show from every region, so a cluster's own shows the most.
/// What is retained in another, from an earlier cluster of that name, must not hide it.
fn once_for_each_account(seen: Vec<Holding>) -> Vec<Holding> {
    let identity = |it: &Holding| (it.cluster.name.clone(), it.cluster.account.clone());
    let ranked = seen.into_iter().sorted_by_cached_key(|it| {
        (
            identity(it),
            it.misplacement().is_some(),
            Reverse(it.resources.iter().filter(|it| !may_be_retained(it.kind)).count()),
            Reverse(it.resources.len()),
        )
    });
    ranked.dedup_by(|a, b| identity(a) == identity(b)).collect()
}

impl Holding {
    /// Whether all that is left was meant to stay.
    pub fn is_only_retained(&self) -> bool {
        self.resources.iter().all(|found| match found.kind {
            ResourceKind::RetainedLogGroup | ResourceKind::BackupBucket => true,
            ResourceKind::LogsKey => self.ids(ResourceKind::RetainedLogGroup).next().is_some(),
            ResourceKind::BackupVault | ResourceKind::Key => self.has_backups(),
            ResourceKind::Role => self.has_backups() && found.id.ends_with(role::PURPOSE),
            _ => false,
        })
    }

    pub fn has_backups(&self) -> bool {
        self.ids(ResourceKind::BackupBucket).next().is_some()
    }

    pub fn domain(&self) -> Option<&str> {
        self.ids(ResourceKind::Zone).chain(self.ids(ResourceKind::Delegation)).next()
    }

    /// Why a cleanup from here would do harm: roles and zones show from every region, and a zone
    /// from under every parent, but the rest of the cluster would be out of sight.
    pub fn misplacement(&self) -> Option<String> {
        let region = &self.cluster.location.region;
        let parent = &self.cluster.parent_zone;
        let is_own = self.cluster.location.is_in_broker_account();
        let setting = if is_own { "AWS_REGION" } else { "a listed region, such as" };
        let here = format!("eks.{region}.");
        if let Some(arn) = self.ids(ResourceKind::OidcProvider).find(|arn| !arn.contains(&here)) {
            return Some(format!("its OIDC provider {arn} is not of {setting} {region}"));
        }
        let is_child = |domain: &str| domain.split_once('.').is_some_and(|(_, up)| up == parent);
        let stray = self.ids(ResourceKind::Zone).find(|name| !is_child(name))?;
        Some(format!("its zone {stray} is not directly under AWS_ZONE {parent}"))
    }

    fn ids(&self, kind: ResourceKind) -> impl Iterator<Item = &str> {
        let resources = self.resources.iter().filter(move |found| found.kind == kind);
        resources.map(|found| &*found.id)
    }
}

async fn holdings(search: Search<'_>, delegations: Vec<Found>) -> Result<Vec<Holding>> {
    let account = identity::of_caller(search.aws).await?.account;
    let found = components::inventory(search).await?;
    let by_cluster = found.into_iter().chain(delegations).into_group_map_by(|f| f.cluster.clone());
    let holdings = by_cluster.into_iter().map(|(name, found)| Holding {
        cluster: Cluster {
            name,
            location: search.aws.location(),
            account: Some(account.clone()),
            parent_zone: search.parent_zone.to_owned(),
            deployment: search.deployment.to_owned(),
        },
        resources: found.iter().map(|f| f.resource.clone()).sorted().dedup().collect(),
        labels: found.into_iter().flat_map(|f| f.labels).collect(),
    });
    Ok(holdings.sorted_by_key(|h| h.cluster.name.clone()).collect())
}
