//! Looking in several accounts and regions for an instance that the database does not hold.

use std::time::Duration;

use eks_broker_catalog::Location;
use eks_broker_plans::Trace;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::CloudError;

/// The first that is found. It fails only if none is, and some location could not be asked.
pub(crate) async fn anywhere<'a, F>(
    locations: &'a [Location],
    patience: Duration,
    look: impl Fn(&'a Location) -> F,
) -> Result<Option<Trace>, CloudError>
where
    F: Future<Output = Result<Option<Trace>, CloudError>>,
{
    let mut looks = FuturesUnordered::new();
    for location in locations {
        let look = timeout(patience, look(location));
        looks.push(async move { (location, look.await.unwrap_or(Err(CloudError::Timeout))) });
    }
    let mut outcome = Ok(None);
    while let Some((location, found)) = looks.next().await {
        match found {
            Ok(Some(trace)) => return Ok(Some(trace)),
            Ok(None) => {}
            Err(why) if locations.len() == 1 => outcome = Err(why),
            Err(why) => outcome = Err(CloudError::Failed(format!("in {location}, {why}").into())),
        }
    }
    outcome
}
