//! Keeping each region's prices at hand, so that no request or page waits for AWS.

use std::collections::BTreeSet;
use std::time::Duration;

use eks_broker_plans::{Estimate, Prices};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Runner;
use crate::cloud::CloudError;
use crate::model::RegionalPrices;
use crate::store::StoreError;

const READ_EVERY: Duration = Duration::from_hours(24);
/// Another replica may have read them, or AWS may answer again.
const LOOK_EVERY: Duration = Duration::from_mins(10);
const READ_LIMIT: Duration = Duration::from_mins(5);
/// A platform fetches the catalog right after a first start, and keeps what it gets.
const FIRST_READ_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub(super) struct PriceBook(watch::Sender<Known>);

#[derive(Clone, Default)]
struct Known {
    prices: RegionalPrices,
    /// The regions whose first prices are being read.
    awaited: BTreeSet<String>,
}

impl PriceBook {
    /// With none, the last ones stay.
    fn set(&self, region: &str, prices: Option<Prices>, is_reading: bool) {
        self.0.send_modify(|known| {
            if let Some(prices) = prices {
                known.prices.set(prices);
            }
            if is_reading && known.prices.of(region).is_none() {
                known.awaited.insert(region.to_owned());
            } else {
                known.awaited.remove(region);
            }
        });
    }
}

impl Runner {
    /// At once. It lacks those that the broker does not have, or not yet.
    pub(crate) fn prices(&self) -> RegionalPrices {
        self.prices.0.borrow().prices.clone()
    }

    /// As [`Self::prices`], but a broker's first read of them is waited for a while.
    pub(crate) async fn awaited_prices(&self) -> RegionalPrices {
        let mut known = self.prices.0.subscribe();
        let read = async { known.wait_for(|known| known.awaited.is_empty()).await.is_ok() };
        let _ = timeout(FIRST_READ_PATIENCE, read).await;
        self.prices()
    }

    /// AWS is never asked about a region of which the operator has their `own`.
    pub(crate) async fn start_prices(&self, own: Vec<Prices>) -> Result<(), StoreError> {
        let regions: BTreeSet<_> = self.cloud.locations().iter().map(|it| &it.region).collect();
        for region in regions {
            if let Some(own) = own.iter().find(|it| it.region == *region) {
                self.store.set_prices(own, false).await?;
                self.warn_of_gaps(own);
                self.prices.set(region, Some(own.clone()), false);
                continue;
            }
            self.prices.set(region, self.store.session().await?.prices(region).await?, true);
            self.spawn_until_stopped(self.clone().renew_prices_for_ever(region.clone()));
        }
        Ok(())
    }

    async fn renew_prices_for_ever(self, region: String) {
        let mut was_failing = false;
        loop {
            let renewed = self.renew_prices(&region).await;
            if let (Err(why), false) = (&renewed, was_failing) {
                tracing::warn!(
                    region,
                    why = format!("{why:#}"),
                    "cannot read AWS's prices; estimates and caps use the last ones, if there \
                     are any. EKS_BROKER_PRICES can name a file of them"
                );
            }
            was_failing = renewed.is_err();
            self.prices.set(&region, renewed.ok(), false);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn renew_prices(&self, region: &str) -> anyhow::Result<Prices> {
        let stored = self.store.session().await?.prices_read_within(region, READ_EVERY).await?;
        if let Some(prices) = stored {
            return Ok(prices);
        }
        let read = timeout(READ_LIMIT, self.cloud.prices(region)).await;
        let prices = read.unwrap_or(Err(CloudError::Timeout))?;
        self.store.set_prices(&prices, true).await?;
        self.warn_of_gaps(&prices);
        Ok(prices)
    }

    fn warn_of_gaps(&self, prices: &Prices) {
        for plan in self.catalog.services().iter().flat_map(|service| &service.plans) {
            let estimate = plan.default_spec().map(|spec| Estimate::of(&spec, None, prices));
            if let Some(estimate) = estimate.filter(|estimate| !estimate.is_complete) {
                tracing::warn!(
                    plan = plan.name,
                    region = prices.region,
                    estimate = estimate.headline(),
                    "a price is missing, so the plan's estimate and caps count too little"
                );
            }
        }
    }
}
