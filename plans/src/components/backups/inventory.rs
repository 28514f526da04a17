//! A deployment's backup plans, vaults and buckets, by their names.

use super::store::{bucket_name, cluster_of, vault_name};
use super::{bucket, schedule, vault};
use crate::aws::inventory::{Found, Listing, Search};
use crate::aws::{ResourceKind, identity};

pub(crate) async fn list(search: Search<'_>) -> Listing {
    let Search { aws, deployment, .. } = search;
    let (id, plans, vaults, buckets) = tokio::try_join!(
        identity::of_caller(aws),
        schedule::all(aws),
        vault::all(aws),
        bucket::clusters(aws, deployment),
    )?;
    let plans = plans.into_iter().map(|it| (ResourceKind::BackupPlan, it.backup_plan_name));
    let vaults = vaults.into_iter().map(|it| (ResourceKind::BackupVault, it.backup_vault_name));
    let buckets = buckets.iter().map(|cluster| {
        let name = bucket_name(&vault_name(cluster, deployment), &id.account, &aws.region);
        (ResourceKind::BackupBucket, Some(name))
    });
    let ours = plans.chain(vaults).chain(buckets).filter_map(|(kind, name)| {
        let name = name?;
        Some(Found::untagged(cluster_of(&name, deployment)?, kind, &name))
    });
    Ok(ours.collect())
}
