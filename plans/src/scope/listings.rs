//! A cluster's part of the lists that AWS gives only for a whole account.
//!
//! In a large account each takes many calls, and an operation needs it in several steps. So one that
//! took several pages serves again, until the cluster has had something made.

use std::time::Duration;

use aws_sdk_kms::types::AliasListEntry;
use aws_sdk_route53::types::HostedZone;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::cluster_scope::StepContext;
use super::error::Result;

/// In settling times: about as long as a deletion takes.
const KEPT_FOR: u32 = 15;

#[derive(Default)]
pub(crate) struct Listings {
    pub roles: Listing<String>,
    pub aliases: Listing<AliasListEntry>,
    pub dnssec_aliases: Listing<AliasListEntry>,
    pub zones: Listing<HostedZone>,
}

pub(crate) struct Listing<T>(Mutex<Option<(Vec<T>, Timestamp)>>);

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

pub(crate) struct Listed<T> {
    pub items: Vec<T>,
    /// Some may have been deleted or changed since.
    pub is_reused: bool,
}

impl<T: Clone> Listing<T> {
    /// Those of `all` that are `wanted`, which must be the same test at each call.
    pub async fn get(
        &self,
        cx: &StepContext,
        page_size: usize,
        all: impl Future<Output = Result<Vec<T>>>,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Listed<T>> {
        let mut kept = self.0.lock().await;
        if let Some((items, _)) = kept.as_ref().filter(|(_, at)| lacks_nothing(cx, *at)) {
            return Ok(Listed { items: items.clone(), is_reused: true });
        }
        let at = Timestamp::now();
        let mut items = all.await?;
        let is_long = items.len() > page_size;
        items.retain(wanted);
        *kept = is_long.then(|| (items.clone(), at));
        Ok(Listed { items, is_reused: false })
    }
}

/// Of a list that was read `at` that time. It may lack what was made just before.
fn lacks_nothing(cx: &StepContext, at: Timestamp) -> bool {
    let settle_time = cx.settings.pacing.settle_time;
    let age = Duration::try_from(Timestamp::now().duration_since(at)).unwrap_or_default();
    age < settle_time * KEPT_FOR
        && cx.history().iter().filter(|it| it.is_create()).all(|it| it.age() > age + settle_time)
}
