//! The deployment's backups, in every account and region.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use eks_broker_catalog::Location;
use eks_broker_plans::{Accounts, Backups, ClusterBackups, StepError};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::unread::Unread;
use crate::cli::progress::note;

/// How many clusters AWS is asked about at once.
const AT_ONCE: usize = 4;

pub(super) struct Found {
    pub held: Vec<Held>,
    /// Every location was read. Any other has been told of.
    pub is_whole: bool,
}

/// What one location has of one cluster, which may be nothing.
pub(super) struct Held {
    pub at: Location,
    pub backups: Arc<Backups>,
    pub found: ClusterBackups,
}

impl Found {
    /// Of these `clusters`, or else of all that have backups.
    pub(super) async fn in_aws(
        accounts: &Accounts,
        deployment: &str,
        clusters: Option<&BTreeSet<String>>,
    ) -> Result<Self> {
        let mut all = Self { held: Vec::new(), is_whole: true };
        let everywhere = Backups::everywhere(accounts, deployment).await?;
        let is_only = everywhere.len() == 1;
        for (at, backups) in everywhere {
            match async { held(&at, Arc::new(backups?), clusters).await }.await {
                Ok(held) => all.held.extend(held),
                Err(why) if is_only => return Err(why.into()),
                Err(why) => {
                    note(&Unread::from((at, why.to_string())).text());
                    all.is_whole = false;
                }
            }
        }
        Ok(all)
    }

    /// Tells of a location where the database has a cluster, unless it was read.
    pub(super) fn expect(&mut self, at: &Location) {
        if self.is_whole && self.held.iter().all(|it| it.at != *at) {
            let why = "the instance is there, and EKS_BROKER_ACCOUNTS does not list it.".to_owned();
            note(&Unread::from((at.clone(), why)).text());
            self.is_whole = false;
        }
    }

    pub(super) fn clusters(&self) -> Vec<String> {
        self.held.iter().map(|it| it.found.cluster.clone()).unique().collect()
    }
}

async fn held(
    at: &Location,
    backups: Arc<Backups>,
    clusters: Option<&BTreeSet<String>>,
) -> Result<Vec<Held>, StepError> {
    let clusters = match clusters {
        Some(clusters) => clusters.clone(),
        None => backups.clusters().await?,
    };
    let each = clusters.iter().map(|cluster| backups.of_cluster(cluster)).collect_vec();
    let held = |found| Held { at: at.clone(), backups: backups.clone(), found };
    stream::iter(each).buffered(AT_ONCE).map_ok(held).try_collect().await
}
