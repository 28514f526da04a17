//! What components use to refuse an update that would take a tenant's data with it.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Client;

use super::listing;
use crate::scope::{Result, StepError};

pub(crate) fn refusal(what: &str, user: &str) -> StepError {
    StepError::fatal(format!(
        "{what}, and there is still {user}. Delete what you no longer need, then update again. \
         That destroys the data in it, but for what its backups hold."
    ))
}

pub(crate) async fn bound_volumes(client: &Client, driver: &str) -> Result<Vec<PersistentVolume>> {
    let mut volumes = listing::all::<PersistentVolume>(client).await?;
    volumes.retain(|volume| {
        let phase = volume.status.as_ref().and_then(|it| it.phase.as_deref());
        let source = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref());
        phase == Some("Bound") && source.is_some_and(|source| source.driver == driver)
    });
    Ok(volumes)
}

pub(crate) fn claim_of(volume: &PersistentVolume) -> String {
    let claim = volume.spec.as_ref().and_then(|spec| spec.claim_ref.clone()).unwrap_or_default();
    let [namespace, name] = [claim.namespace, claim.name].map(Option::unwrap_or_default);
    format!("claim {namespace}/{name}")
}
