//! Refusing to drop the file system while a claim uses it.

use eks_broker_catalog::ClusterSpec;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Client, ResourceExt};

use super::{efs_driver, file_system};
use crate::components::kube::in_use::{bound_volumes, claim_of, refusal};
use crate::components::kube::listing;
use crate::scope::{Result, StepContext};

pub(crate) fn may_drop(old: &ClusterSpec, new: &ClusterSpec) -> bool {
    old.efs && !new.efs
}

pub(crate) async fn check(cx: &StepContext, client: &Client, spec: &ClusterSpec) -> Result<()> {
    // A claim may name the class where there never was a file system.
    if !spec.efs
        && (cx.had(|old| old.efs) || file_system::exists(cx).await?)
        && let Some(user) = file_system_user(client).await?
    {
        return Err(refusal("the update would delete the file system", &user));
    }
    Ok(())
}

/// For a cluster of which no spec is known.
pub(crate) async fn unasked_for(
    cx: &StepContext,
    spec: &ClusterSpec,
) -> Result<Option<&'static str>> {
    Ok((!spec.efs && file_system::exists(cx).await?).then_some("a file system"))
}

/// A claim that waits for its volume has only a class, and one on Fargate may have none.
async fn file_system_user(client: &Client) -> Result<Option<String>> {
    let mut claims = listing::all(client).await?.into_iter();
    let of_class = |claim: &PersistentVolumeClaim| {
        let class = claim.spec.as_ref().and_then(|s| s.storage_class_name.as_deref());
        class == Some(efs_driver::CLASS)
    };
    if let Some(claim) = claims.find(of_class) {
        let namespace = claim.namespace().unwrap_or_default();
        return Ok(Some(format!("claim {namespace}/{}", claim.name_any())));
    }
    let volumes = bound_volumes(client, efs_driver::DRIVER).await?;
    Ok(volumes.first().map(claim_of))
}
