//! What Prometheus is told. No label holds a tenant's text or an instance's id, so the number of
//! series does not grow with the fleet.

mod fleet;
mod gauges;
mod process;

use std::time::Duration;

use eks_broker_catalog::Catalog;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use self::gauges::gauge;
use crate::store::{Store, StoreError};

pub(crate) use process::{count_stale_catalog, time};

/// Inside Prometheus's default ten seconds, so that a silent database shows as itself.
const STORE_LIMIT: Duration = Duration::from_secs(5);
const WRITE_LIMIT: Duration = Duration::from_secs(2);

/// In Prometheus's text format. Without the database, it gives what this process knows.
pub(crate) async fn scrape(store: &Store, catalog: &Catalog) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("eks_broker");
    let read = fleet::read_store(&mut registry, store, catalog);
    let stored = tokio::time::timeout(STORE_LIMIT, read).await.unwrap_or(Err(StoreError::Timeout));
    if let Err(error) = &stored {
        tracing::warn!(%error, "the metrics leave out the fleet");
    }
    let up = i64::from(stored.is_ok());
    let help = "Whether this scrape could read the database";
    gauge(&mut registry, "database_up", help, up);
    let writable = tokio::time::timeout(WRITE_LIMIT, store.check_writable()).await;
    let writable = writable.unwrap_or(Err(StoreError::Timeout));
    if let Err(error) = &writable {
        tracing::error!(%error, "the database takes no writes");
    }
    let help = "Whether this scrape could write to the database";
    let writable = i64::from(writable.is_ok());
    gauge(&mut registry, "database_writable", help, writable);

    process::describe(&mut registry);

    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}
